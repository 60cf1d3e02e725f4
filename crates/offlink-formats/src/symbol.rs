//! One description of a symbol for ELF, COFF, bitcode, PTX and SPIR-V, for host and device code alike.

/// What a file says about a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolState {
    /// It refers to it.
    Undefined,
    /// It defines it unless another file does.
    Common,
    /// It defines it.
    Defined,
    /// It defines it for itself. Listed only for NVIDIA code and SPIR-V, whose drivers find such names too.
    Local,
}

/// A symbol that other files or the runtime can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'data> {
    /// The name, as mangled.
    pub name: &'data [u8],
    /// Whether the file defines it.
    pub state: SymbolState,
    /// Whether another definition may win, or a reference may stay undefined.
    pub weak: bool,
    /// Whether the linked image or library will not export it.
    pub hidden: bool,
    /// Whether LTO may drop it although it is not hidden.
    pub omittable: bool,
    /// Whether it is code.
    pub function: bool,
    /// Whether it is marked as a kernel, which only cubins, PTX and SPIR-V do here.
    pub kernel: bool,
}

impl<'data> Symbol<'data> {
    /// An ordinary reference to `name`.
    pub fn reference(name: &'data [u8]) -> Self {
        let state = SymbolState::Undefined;
        Self {
            name,
            state,
            weak: false,
            hidden: false,
            omittable: false,
            function: false,
            kernel: false,
        }
    }

    /// Whether it can satisfy a reference from another file.
    pub fn provides(&self) -> bool {
        matches!(self.state, SymbolState::Defined | SymbolState::Common)
    }

    /// Whether it is a reference that must be satisfied.
    pub fn needs(&self) -> bool {
        self.state == SymbolState::Undefined && !self.weak
    }

    /// Whether a second such definition is an error.
    pub fn is_strong_definition(&self) -> bool {
        self.state == SymbolState::Defined && !self.weak
    }
}
