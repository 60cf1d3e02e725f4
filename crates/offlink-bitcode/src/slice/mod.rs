//! Writes some of a module's globals as a fresh module, with what they reach and nothing else.
//!
//! Types, attributes, constants and metadata are numbered in order of first use, so the bytes do not
//! depend on what else the source holds, or where. Records keep the form of the LLVM that wrote them.
//!
//! These are left out, as they change no code:
//!
//! | What | Why it would change |
//! | --- | --- |
//! | The names of struct types and of local values | A lambda's type is named after its line |
//! | The source's path, outside debug information | Each checkout has its own |
//! | The checksums of source files | Any edit changes them |
//! | What a compile unit lists and no member reaches | Any code in the file adds to it |
//! | `!srcloc`, OpenMP's list of regions, and the numbers of atom groups | They count through the file |
//! | COMDAT groups and summaries | The caller has resolved the symbols |

mod code;
mod field;
mod metadata;
mod stand_in;
mod tables;
mod write;

use bstr::Finder;

use self::code::Body;
use self::field::Attached;
use self::metadata::Nodes;
pub use self::stand_in::{Reservation, StandIn};
use self::tables::NewTables;
use crate::global::{Field, Global, GlobalKind};
use crate::source::Source;
use crate::tables::Scope;
use crate::{Error, Result};

const LACKS_A_GLOBAL: Error = Error::Unsupported("a use of a global that its slice lacks");
const TRAP: &[u8] = b"llvm.trap";

/// What to write of a module.
#[derive(Clone, Debug, Default)]
pub struct Slice<'data> {
    /// Its globals, in their new order. They include all that those with a body or value use.
    pub members: Vec<Member<'data>>,
    /// Texts to replace in the strings of metadata, each with its replacement.
    pub substitutions: Vec<(Vec<u8>, Vec<u8>)>,
    /// Whether it describes, for a debugger, the enums, types and constants that no code needs to reach.
    pub has_loose_descriptions: bool,
}

impl Slice<'_> {
    fn position_of(&self, name: &[u8]) -> Option<usize> {
        self.members.iter().position(|member| member.global.name == name)
    }
}

/// One global of a slice.
#[derive(Clone, Debug)]
pub struct Member<'data> {
    /// Its index in the source.
    pub index: u32,
    /// A copy of the source's, which may have been edited or made a declaration.
    pub global: Global<'data>,
    /// What becomes of the metadata of a variable or a declaration.
    pub description: Description,
    /// Whether it is a function that gets a trap in place of its code.
    pub only_traps: bool,
}

/// What becomes of a global's metadata, which mostly describes it for a debugger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Description {
    /// It is left out.
    Dropped,
    /// It stays as it is.
    Kept,
    /// It stays, and calls a `static` external. From another compile unit, a debugger would otherwise find
    /// the host's variable of that name first.
    External,
}

/// A slice while it is being numbered.
struct Slicer<'a> {
    source: &'a Source<'a>,
    slice: &'a Slice<'a>,
    substitutions: Vec<(Finder<'a>, &'a [u8])>,
    tables: NewTables<'a>,
    nodes: Nodes,
    /// The members' records, with the new numbers.
    globals: Vec<Global<'a>>,
    /// Each member's position, with what is attached to it.
    attachments: Vec<(u64, Attached)>,
    bodies: Vec<Body>,
}

impl Source<'_> {
    /// The bitcode of `slice`.
    pub fn write(&self, slice: &Slice) -> Result<Vec<u8>> {
        // If a member calls it anyway, LLVM would rename a second declaration.
        let declares_trap = slice.members.iter().any(|member| member.only_traps)
            && slice.position_of(TRAP).is_none();
        let indices = slice.members.iter().map(|member| member.index);
        let mut slicer = Slicer::new(self, slice, indices.chain(declares_trap.then_some(u32::MAX)));
        let trap = slice.position_of(TRAP).unwrap_or(slice.members.len()) as u32;
        for member in &slice.members {
            slicer.add_member(member, trap)?;
        }
        if declares_trap {
            let signature = slicer.signature_of_trap();
            slicer.globals.push(Global::of_intrinsic(TRAP, signature));
        }
        slicer.add_lists()?;
        Ok(slicer.write())
    }
}

impl<'a> Slicer<'a> {
    /// `globals` has the index in the source of each global that will be added.
    fn new(source: &'a Source, slice: &'a Slice, globals: impl Iterator<Item = u32>) -> Self {
        let substitutions = slice.substitutions.iter();
        Self {
            source,
            slice,
            substitutions: substitutions.map(|(old, new)| (Finder::new(old), &new[..])).collect(),
            tables: NewTables::new(&source.tables, globals),
            nodes: Nodes::new(source.tables.metadata.len()),
            globals: Vec::new(),
            attachments: Vec::new(),
            bodies: Vec::new(),
        }
    }

    fn module_scope(&self) -> Scope<'a> {
        Scope { tables: &self.source.tables, function: None }
    }

    /// `trap` is the position of [`TRAP`].
    fn add_member(&mut self, member: &Member<'a>, trap: u32) -> Result<()> {
        let record = self.renumbered(&member.global)?;
        let position = self.globals.len() as u64;
        self.globals.push(record);
        let attached = self.source.tables.metadata.attachments.get(&member.index.into());
        if let Some(pairs) = attached.filter(|_| member.description != Description::Dropped) {
            let attachments = self.attached(pairs, self.module_scope())?;
            if member.description == Description::External {
                for &(_, node) in &attachments {
                    self.nodes.describe_as_external(node);
                }
            }
            self.attachments.push((position, attachments));
        }
        if member.only_traps {
            self.add_trap(&member.global, trap)?;
        } else if member.global.kind == GlobalKind::Function && member.global.is_definition() {
            let function = self.source.function(member.index as usize)?;
            self.add_body(&function.ok_or(Error::Malformed("a function has no body"))?)?;
        }
        Ok(())
    }

    fn renumbered(&mut self, global: &Global<'a>) -> Result<Global<'a>> {
        let mut record = global.clone();
        record.set(Field::ValueType, self.tables.type_id(global.value_type())?);
        let attributes = match (global.get(Field::Attributes), global.may_recurse) {
            (list, None) => self.tables.attributes(list)?,
            (list, may_recurse) => self.tables.edited_attributes(list, may_recurse)?,
        };
        record.set(Field::Attributes, attributes);
        record.set(Field::Comdat, 0);
        record.set(Field::PartitionOffset, 0);
        if let Some(name) = self.source.module.section_of(global) {
            record.set(Field::Section, self.tables.sections.insert_full(name).0 as u64 + 1);
        }
        let (field, first) = match global.kind {
            GlobalKind::Variable => (Field::Content, 1),
            GlobalKind::Function => (Field::Personality, 1),
            GlobalKind::Alias | GlobalKind::Ifunc => (Field::Content, 0),
        };
        if let Some(value) = global.get(field).checked_sub(first) {
            let value = self.tables.constant(value, self.module_scope())?;
            record.set(field, u64::from(value.ok_or(LACKS_A_GLOBAL)?) + first);
        }
        Ok(record)
    }
}
