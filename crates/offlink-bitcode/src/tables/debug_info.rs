//! Which operands of a metadata record name other metadata, and what a compile unit's lists hold.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::metadata::{Entry, MetadataTable};
use crate::codes::*;
use crate::{Error, Result};

/// The list that names a module's compile units.
pub const UNIT_LIST: &[u8] = b"llvm.dbg.cu";

// The positions of fields in the records.
pub const UNIT_ENUMS: usize = 9;
pub const UNIT_RETAINED_TYPES: usize = 10;
pub const UNIT_VARIABLES: usize = 12;
pub const UNIT_IMPORTS: usize = 13;
pub const UNIT_NAME_INDEX: usize = 18;
/// The value of that field for a unit that has no index.
pub const NO_NAME_INDEX: u64 = 2;
pub const FILE_CHECKSUM: [usize; 2] = [3, 4];
pub const LOCATION_ATOM_GROUP: usize = 6;
pub const IMPORT_LINE: usize = 4;
pub const VARIABLE_IS_LOCAL: usize = 7;
pub const DESCRIBED_VARIABLE: usize = 1;
const IMPORT_TAG: usize = 1;
const IMPORT_ENTITY: usize = 3;
const VARIABLE_EXPRESSION: usize = 2;

const DW_TAG_IMPORTED_MODULE: u64 = 0x3a;
/// The expressions of AMD's fork have another version, and name types.
const EXPRESSION_VERSION: u64 = 3;

/// What one operand of a record is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Literal,
    /// Metadata, counted from 1. 0 is none.
    Optional,
    /// Metadata, counted from 0.
    Required,
}

/// The roles in one record.
#[derive(Clone, Copy)]
pub struct Schema {
    /// A letter for each leading operand: `R` is optional metadata and `!` is required. `S` is a size, which
    /// later versions hold as metadata.
    leading: &'static [u8],
    /// The role of any that follow.
    rest: Role,
    has_sizes_as_metadata: bool,
    pub is_distinct: bool,
}

impl Schema {
    /// Later versions of LLVM append fields, so one schema serves all.
    pub fn of(code: u64, operands: &[u64]) -> Result<Self> {
        use Role::*;
        let flags = operands.first().copied().unwrap_or(0);
        let (leading, rest): (&[u8], _) = match code {
            METADATA_NODE | METADATA_DISTINCT_NODE => (b"", Some(Optional)),
            METADATA_ARG_LIST => (b"", Some(Required)),
            METADATA_GENERIC_DEBUG => (b"...", Some(Optional)),
            METADATA_ENUMERATOR => (b"..R", Some(Literal)),
            METADATA_EXPRESSION if flags >> 1 == EXPRESSION_VERSION => (b"", Some(Literal)),
            METADATA_LOCATION => (b"...!R...", None),
            METADATA_SUBRANGE | METADATA_GENERIC_SUBRANGE => (b".RRRR", None),
            METADATA_BASIC_TYPE => (b"..RS.....R.R", None),
            METADATA_STRING_TYPE => (b"..RRRRS..", None),
            METADATA_DERIVED_TYPE => (b"..RR.RRS.S.R.R.", None),
            METADATA_COMPOSITE_TYPE => (b"..RR.RRS.S.R.RRRRRRRRR.R.R", None),
            METADATA_SUBRANGE_TYPE => (b".RR.RS..RRRRR", None),
            METADATA_SUBROUTINE_TYPE => (b"..R.", None),
            METADATA_FILE => (b".RR.RR", None),
            METADATA_COMPILE_UNIT => (b"..RR.R.R.RR.RR.R....RR..", None),
            METADATA_SUBPROGRAM => (b".RRRR.R.R...RRRR.RRR.", None),
            METADATA_LEXICAL_BLOCK => (b".RR..", None),
            METADATA_LEXICAL_BLOCK_FILE | METADATA_TEMPLATE_TYPE => (b".RR.", None),
            METADATA_COMMON_BLOCK => (b".RRRR.", None),
            METADATA_NAMESPACE | METADATA_GLOBAL_VAR_EXPR => (b".RR", None),
            METADATA_MACRO | METADATA_MACRO_FILE => (b"...RR", None),
            METADATA_MODULE => (b".RRRRRR..", None),
            METADATA_ASSIGN_ID => (b".", None),
            METADATA_TEMPLATE_VALUE => (b"..RR.R", None),
            METADATA_GLOBAL_VAR => (b".RRRR.R..RR.R", None),
            METADATA_LOCAL_VAR => (b".RRR.R...R", None),
            METADATA_LABEL => (b".RRR...", None),
            METADATA_IMPORTED_ENTITY => (b"..RR.RRR", None),
            _ => return Err(Error::UnknownRecord { what: "a metadata", code }),
        };
        // A zero means the same in any role.
        if rest.is_none() && operands.iter().skip(leading.len()).any(|&operand| operand != 0) {
            return Err(Error::UnknownRecord { what: "a longer metadata", code });
        }
        let size_flag = if code == METADATA_COMPOSITE_TYPE { 0b100 } else { 0b10 };
        Ok(Self {
            leading,
            rest: rest.unwrap_or(Literal),
            has_sizes_as_metadata: flags & size_flag != 0,
            is_distinct: match code {
                METADATA_NODE | METADATA_ARG_LIST => false,
                METADATA_DISTINCT_NODE => true,
                _ => flags & 1 == 1,
            },
        })
    }

    #[inline]
    pub fn role(&self, position: usize) -> Role {
        match self.leading.get(position) {
            None => self.rest,
            Some(b'R') => Role::Optional,
            Some(b'S') if self.has_sizes_as_metadata => Role::Optional,
            Some(b'!') => Role::Required,
            Some(_) => Role::Literal,
        }
    }
}

/// The compile units, by their numbers.
pub type Units = BTreeMap<u64, Unit>;

/// The entries of a compile unit's lists, by their numbers.
#[derive(Default)]
pub struct Unit {
    pub enums: Vec<u64>,
    pub retained_types: Vec<u64>,
    /// The descriptions of its globals.
    pub variables: HashSet<u64>,
    /// Those of constants that have a value and no global.
    pub constants: Vec<u64>,
    /// Its `using namespace` directives and aliases of namespaces.
    pub imported_namespaces: Vec<u64>,
}

impl Unit {
    /// The number of entries that no code needs to reach.
    pub fn loose_count(&self) -> usize {
        self.enums.len() + self.retained_types.len() + self.constants.len()
    }
}

pub fn units(table: &MetadataTable) -> Units {
    let pairs = table.attachments.values().flat_map(|pairs| pairs.as_chunks().0);
    let attached: HashSet<u64> = pairs.map(|&[_kind, node]| node).collect();
    let field = |node: u64, position: usize| {
        table.operands_of(node.wrapping_add(1)).get(position).copied().unwrap_or(0)
    };
    let mut units = Units::new();
    for &id in table.lists.iter().filter(|(name, _)| name == UNIT_LIST).flat_map(|(_, ids)| ids) {
        let entries = |position: usize| {
            table.operands_of(field(id, position)).iter().filter_map(|entry| entry.checked_sub(1))
        };
        // An expression's first operand holds its flags.
        let has_value = |&node: &u64| table.operands_of(field(node, VARIABLE_EXPRESSION)).len() > 1;
        let is_namespace = |&node: &u64| {
            let entity = table.get(field(node, IMPORT_ENTITY).wrapping_sub(1));
            field(node, IMPORT_TAG) == DW_TAG_IMPORTED_MODULE
                || matches!(entity, Some(Entry::Node { code: METADATA_NAMESPACE, .. }))
        };
        units.entry(id).or_insert_with(|| Unit {
            enums: entries(UNIT_ENUMS).collect(),
            retained_types: entries(UNIT_RETAINED_TYPES).collect(),
            variables: entries(UNIT_VARIABLES).filter(|node| attached.contains(node)).collect(),
            constants: entries(UNIT_VARIABLES)
                .filter(|node| !attached.contains(node))
                .filter(has_value)
                .collect(),
            imported_namespaces: entries(UNIT_IMPORTS).filter(is_namespace).collect(),
        });
    }
    units
}
