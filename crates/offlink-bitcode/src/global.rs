//! The records that declare a module's variables, functions and aliases.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::bits::slice;
use crate::codes::*;
use crate::stream::Record;

/// On GPUs, the address space of memory that lives for one work-group: LDS, or `__shared__`.
pub const GROUP_MEMORY: u64 = 3;

/// What a global is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalKind {
    /// A variable or constant.
    Variable,
    /// A function.
    Function,
    /// Another name for a global.
    Alias,
    /// A function that is chosen at load time.
    Ifunc,
}

impl GlobalKind {
    pub(crate) fn code(self) -> u64 {
        match self {
            Self::Variable => MODULE_CODE_GLOBALVAR,
            Self::Function => MODULE_CODE_FUNCTION,
            Self::Alias => MODULE_CODE_ALIAS,
            Self::Ifunc => MODULE_CODE_IFUNC,
        }
    }
}

/// LLVM's linkage types, by their numbers in bitcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)] // named as in LLVM's language reference
pub enum Linkage {
    External = 0,
    Appending = 2,
    Internal = 3,
    ExternWeak = 7,
    Common = 8,
    Private = 9,
    AvailableExternally = 12,
    Weak = 16,
    WeakOdr = 17,
    LinkOnce = 18,
    LinkOnceOdr = 19,
}

impl Linkage {
    const ALL: [Self; 11] = [
        Self::External,
        Self::Appending,
        Self::Internal,
        Self::ExternWeak,
        Self::Common,
        Self::Private,
        Self::AvailableExternally,
        Self::Weak,
        Self::WeakOdr,
        Self::LinkOnce,
        Self::LinkOnceOdr,
    ];

    /// Whether the name means nothing outside its module.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Internal | Self::Private)
    }

    /// Whether a strong definition takes precedence, or a reference may stay undefined.
    pub fn is_weak(self) -> bool {
        use Linkage::*;
        matches!(self, ExternWeak | Weak | WeakOdr | LinkOnce | LinkOnceOdr)
    }

    /// The same linkage, but not to be discarded when unused.
    pub fn kept(self) -> Self {
        match self {
            Self::LinkOnce => Self::Weak,
            Self::LinkOnceOdr => Self::WeakOdr,
            other => other,
        }
    }
}

/// LLVM's visibility styles, by their numbers in bitcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visibility {
    /// Exported, and open to interposition.
    Default = 0,
    /// Not exported.
    Hidden = 1,
    /// Exported, but references from inside stay inside.
    Protected = 2,
}

/// A property that a record holds at a position that depends on its kind.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Linkage,
    Alignment,
    Section,
    Visibility,
    UnnamedAddress,
    Comdat,
    DsoLocal,
    ThreadLocal,
    ExternallyInitialized,
    Attributes,
    Prologue,
    Prefix,
    Personality,
    GarbageCollector,
    FunctionAddressSpace,
    ValueType,
    /// A variable's initialiser plus one, or what an alias stands for.
    Content,
    /// Where the string table has the name of its partition.
    PartitionOffset,
    PartitionSize,
}

/// One variable, function or alias.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global<'data> {
    /// What it is.
    pub kind: GlobalKind,
    /// Its name in the IR.
    pub name: &'data [u8],
    pub(crate) fields: Vec<u64>,
    new_name: Option<Vec<u8>>,
    /// What a slice is to say of it, in place of what its attributes do.
    pub(crate) may_recurse: Option<bool>,
}

impl<'data> Global<'data> {
    // The fields that every kind of global has in the same place.
    const NAME_OFFSET: usize = 0;
    const NAME_SIZE: usize = 1;
    const VALUE_TYPE: usize = 2;
    /// A variable's flags, a function's calling convention, or an alias's address space.
    const FLAGS: usize = 3;
    /// A variable's initialiser plus one, or whether a function is only declared.
    const CONTENT: usize = 4;
    const LINKAGE: usize = 5;

    // In a variable's flags.
    const IS_CONSTANT: u64 = 1;
    const ADDRESS_SPACE_SHIFT: u32 = 2;

    // The values of `Field::UnnamedAddress`, besides 0.
    const UNNAMED_ADDR: u64 = 1;
    const LOCAL_UNNAMED_ADDR: u64 = 2;

    /// How many fields of a function's record precede its address space.
    const FUNCTION_ADDRESS_SPACE: usize = 18;

    /// `None` if the record declares no global.
    pub(crate) fn read(record: &Record, strings: &'data [u8]) -> Result<Option<Self>> {
        use GlobalKind::*;
        let kinds = [Variable, Function, Alias, Ifunc];
        let Some(kind) = kinds.into_iter().find(|&kind| kind.code() == record.code) else {
            return Ok(None);
        };
        // Every record reaches this far.
        record.operand(Self::LINKAGE)?;
        let name =
            slice(strings, record.operand(Self::NAME_OFFSET)?, record.operand(Self::NAME_SIZE)?)?;
        Ok(Some(Self {
            kind,
            name,
            fields: record.operands.clone(),
            new_name: None,
            may_recurse: None,
        }))
    }

    /// The declaration of one of LLVM's own functions, which LLVM gives its attributes.
    pub(crate) fn of_intrinsic(name: &'data [u8], signature: u64) -> Self {
        let mut fields = vec![0; Self::FUNCTION_ADDRESS_SPACE + 1];
        (fields[Self::VALUE_TYPE], fields[Self::CONTENT]) = (signature, 1);
        Self { kind: GlobalKind::Function, name, fields, new_name: None, may_recurse: None }
    }

    fn position(&self, field: Field) -> Option<usize> {
        use GlobalKind::*;
        Some(match (field, self.kind) {
            (Field::Linkage, _) => Self::LINKAGE,
            (Field::ValueType, _) => Self::VALUE_TYPE,
            (Field::Content, Variable | Alias) => Self::CONTENT,
            (Field::PartitionOffset, Variable) => 16,
            (Field::PartitionOffset, Function) => 19,
            (Field::PartitionOffset, Alias) => 11,
            (Field::PartitionSize, _) => self.position(Field::PartitionOffset)? + 1,
            (Field::Alignment, Variable) => 6,
            (Field::Alignment, Function) => 7,
            (Field::Section, Variable) => 7,
            (Field::Section, Function) => 8,
            (Field::Visibility, Variable) => 8,
            (Field::Visibility, Function) => 9,
            (Field::Visibility, Alias | Ifunc) => 6,
            (Field::UnnamedAddress, Variable) => 10,
            (Field::UnnamedAddress, Function) => 11,
            (Field::UnnamedAddress, Alias) => 9,
            (Field::Comdat, Variable) => 13,
            (Field::Comdat, Function) => 14,
            (Field::DsoLocal, Variable) => 15,
            (Field::DsoLocal, Function) => 17,
            (Field::DsoLocal, Alias) => 10,
            (Field::DsoLocal, Ifunc) => 7,
            (Field::ThreadLocal, Variable) => 9,
            (Field::ExternallyInitialized, Variable) => 11,
            (Field::Attributes, Variable) => 14,
            (Field::Attributes, Function) => 6,
            (Field::GarbageCollector, Function) => 10,
            (Field::FunctionAddressSpace, Function) => Self::FUNCTION_ADDRESS_SPACE,
            (Field::Prologue, Function) => 12,
            (Field::Prefix, Function) => 15,
            (Field::Personality, Function) => 16,
            _ => return None,
        })
    }

    pub(crate) fn get(&self, field: Field) -> u64 {
        self.position(field).and_then(|at| self.fields.get(at)).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, field: Field, value: u64) {
        let Some(at) = self.position(field) else { return };
        if self.get(field) == value {
            return;
        }
        // A plain variable's record stops early; LLVM reads the longer form only up to here or more.
        let length = self.position(Field::DsoLocal).unwrap_or(at) + 1;
        self.fields.resize(length.max(self.fields.len()), 0);
        self.fields[at] = value;
    }

    /// How the name is resolved. Numbers that LLVM stopped writing long ago read as external.
    pub fn linkage(&self) -> Linkage {
        let number = self.get(Field::Linkage);
        Linkage::ALL.into_iter().find(|&l| l as u64 == number).unwrap_or(Linkage::External)
    }

    /// Who sees the name.
    pub fn visibility(&self) -> Visibility {
        match self.get(Field::Visibility) {
            1 => Visibility::Hidden,
            2 => Visibility::Protected,
            _ => Visibility::Default,
        }
    }

    /// Whether this module has its body or initial value.
    pub fn is_definition(&self) -> bool {
        match self.kind {
            GlobalKind::Variable => self.fields[Self::CONTENT] != 0,
            GlobalKind::Function => self.fields[Self::CONTENT] == 0,
            GlobalKind::Alias | GlobalKind::Ifunc => true,
        }
    }

    /// Whether it is a variable that is never written.
    pub fn is_constant(&self) -> bool {
        self.kind == GlobalKind::Variable && self.fields[Self::FLAGS] & Self::IS_CONSTANT != 0
    }

    /// Whether its calling convention marks it as a GPU kernel. LLVM 19 does not mark NVPTX kernels.
    pub fn is_kernel(&self) -> bool {
        self.kind == GlobalKind::Function
            && [PTX_Kernel, SPIR_KERNEL, AMDGPU_KERNEL].contains(&self.flags())
    }

    /// Its alignment in bytes, if it has one.
    pub fn alignment(&self) -> Option<u64> {
        // The field is 0, or the logarithm plus one.
        let logarithm = self.get(Field::Alignment).checked_sub(1)?;
        1u64.checked_shl(logarithm.try_into().ok()?)
    }

    /// Whether every user has its own copy and nobody compares its address.
    pub fn is_omittable(&self) -> bool {
        let writable = self.kind == GlobalKind::Variable && !self.is_constant();
        let unnamed = self.get(Field::UnnamedAddress);
        self.linkage() == Linkage::LinkOnceOdr
            && (unnamed == Self::UNNAMED_ADDR || unnamed == Self::LOCAL_UNNAMED_ADDR && !writable)
    }

    /// Whether it is a constant that may share its address with any equal one.
    pub fn is_mergeable(&self) -> bool {
        self.is_fixed() && self.get(Field::UnnamedAddress) == Self::UNNAMED_ADDR
    }

    /// The index of its COMDAT group in the module.
    pub(crate) fn comdat(&self) -> Option<usize> {
        (self.get(Field::Comdat) as usize).checked_sub(1)
    }

    /// The index of its section's name in the module.
    pub(crate) fn section(&self) -> Option<usize> {
        (self.get(Field::Section) as usize).checked_sub(1)
    }

    /// The value number of a variable's initialiser.
    pub(crate) fn initializer(&self) -> Option<u64> {
        if self.kind != GlobalKind::Variable {
            return None;
        }
        self.fields[Self::CONTENT].checked_sub(1)
    }

    /// Whether each thread has its own.
    pub fn is_thread_local(&self) -> bool {
        self.get(Field::ThreadLocal) != 0
    }

    /// Whether it is a constant whose initial value is its value for good. The host may fill others.
    pub fn is_fixed(&self) -> bool {
        self.is_constant() && self.get(Field::ExternallyInitialized) == 0
    }

    /// A variable's address space.
    pub fn address_space(&self) -> u64 {
        if self.kind == GlobalKind::Variable {
            self.fields[Self::FLAGS] >> Self::ADDRESS_SPACE_SHIFT
        } else {
            0
        }
    }

    pub(crate) fn value_type(&self) -> u64 {
        self.fields[Self::VALUE_TYPE]
    }

    /// A variable's constness and address space, or a function's calling convention.
    pub(crate) fn flags(&self) -> u64 {
        self.fields[Self::FLAGS]
    }

    /// The value number of what an alias stands for.
    pub(crate) fn aliasee(&self) -> u64 {
        self.fields[Self::CONTENT]
    }

    /// Turns a definition into a declaration. An alias must be of a function.
    pub fn declare(&mut self) {
        if self.kind == GlobalKind::Alias {
            // A function's record has the address space last, and an alias's has it fourth.
            let (visibility, space) = (self.get(Field::Visibility), self.fields[Self::FLAGS]);
            self.kind = GlobalKind::Function;
            self.fields.truncate(Self::FLAGS);
            self.fields.resize(Self::FUNCTION_ADDRESS_SPACE, 0);
            self.fields.push(space);
            self.set(Field::Visibility, visibility);
        }
        self.fields[Self::CONTENT] = (self.kind == GlobalKind::Function).into();
        for field in
            [Field::Linkage, Field::Section, Field::Comdat, Field::Attributes, Field::Personality]
        {
            self.set(field, 0);
        }
    }

    /// Makes a function's record that of a definition, with this calling convention.
    pub(crate) fn define(&mut self, convention: u64) {
        (self.fields[Self::CONTENT], self.fields[Self::FLAGS]) = (0, convention);
    }

    /// Has a slice say that this function never leads to a call of itself.
    pub fn rule_out_recursion(&mut self) {
        self.may_recurse = Some(false);
    }

    /// Says that a function handles no exception.
    pub fn remove_personality(&mut self) {
        self.set(Field::Personality, 0);
    }

    /// Gives it another name in the copy.
    pub fn rename(&mut self, name: Vec<u8>) {
        self.new_name = Some(name);
    }

    /// Appends its new name, if it has one, to the string table, and makes the record point there.
    pub(crate) fn store_new_name(&mut self, strings: &mut Vec<u8>) {
        if let Some(name) = self.new_name.take() {
            self.fields[Self::NAME_OFFSET] = strings.len() as u64;
            self.fields[Self::NAME_SIZE] = name.len() as u64;
            strings.extend(name);
        }
    }

    /// Appends its name, new or old, to the string table, and makes the record point there.
    pub(crate) fn store_name(&mut self, strings: &mut Vec<u8>) {
        self.new_name.get_or_insert_with(|| self.name.into());
        self.store_new_name(strings);
    }

    /// Sets how the name is resolved.
    pub fn set_linkage(&mut self, linkage: Linkage) {
        self.set(Field::Linkage, linkage as u64);
    }

    /// Sets who sees the name. LLVM then knows that it is in the same image, unless it is `Default`.
    pub fn set_visibility(&mut self, visibility: Visibility) {
        self.set(Field::Visibility, visibility as u64);
    }

    /// Sets its alignment to a power of two.
    pub fn set_alignment(&mut self, bytes: u64) {
        self.set(Field::Alignment, u64::from(bytes.trailing_zeros()) + 1);
    }

    /// Says that code elsewhere may compare its address.
    pub fn name_address(&mut self) {
        self.set(Field::UnnamedAddress, 0);
    }

    /// Says that a variable may be written.
    pub fn make_writable(&mut self) {
        if self.kind == GlobalKind::Variable {
            self.fields[Self::FLAGS] &= !Self::IS_CONSTANT;
        }
    }

    /// Makes LTO keep this definition under its name, whether or not the IR uses it.
    pub fn export(&mut self) {
        self.set(Field::Linkage, self.linkage().kept() as u64);
        if self.visibility() == Visibility::Hidden {
            self.set(Field::Visibility, Visibility::Protected as u64);
        }
    }

    /// Gives a function the calling convention of an NVPTX kernel.
    pub fn mark_ptx_kernel(&mut self) {
        if self.kind == GlobalKind::Function {
            self.fields[Self::FLAGS] = PTX_Kernel;
        }
    }
}
