//! Objects from `nvcc -dc` and clang's old driver. They have no table of kernels: a constructor in
//! each registers its own, by way of symbols that the device link has to define.

use crate::entries::Entry;
use crate::{DeviceCode, Image, Result, SymbolState, read_symbols};

/// What a [`Hook`] has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HookKind {
    /// The linked HIP fat binary.
    HipFatBinary,
    /// A variable for the handle that the HIP runtime gives that fat binary.
    HipHandle,
    /// A function that the object's constructor calls to join the CUDA fat binary.
    CudaModule,
}

/// A symbol that such an object leaves to the device link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hook<'data> {
    /// What it has to be.
    pub kind: HookKind,
    /// Its name, which ends in an id of the compilation.
    pub name: &'data [u8],
    /// False if the object has a weak definition, as those of LLVM 17 and earlier have of the handle.
    pub is_required: bool,
}

impl<'data> Hook<'data> {
    /// What a symbol of this name would be.
    fn kind_of(name: &[u8]) -> Option<HookKind> {
        let starts = |start: &str| name.starts_with(start.as_bytes());
        match () {
            () if starts("__cudaRegisterLinkedBinary") => Some(HookKind::CudaModule),
            () if starts("__hip_gpubin_handle") => Some(HookKind::HipHandle),
            () if starts("__hip_fatbin") => Some(HookKind::HipFatBinary),
            () => None,
        }
    }

    pub(crate) fn needed_by(object: &'data [u8]) -> Result<Vec<Self>> {
        let symbols = read_symbols(object)?.unwrap_or_default();
        let hooks = symbols.iter().filter_map(|symbol| {
            let (kind, name) = (Self::kind_of(symbol.name)?, symbol.name);
            let is_required = !(symbol.weak && symbol.provides());
            Some(Self { kind, name, is_required })
        });
        Ok(hooks.collect())
    }
}

impl<'data> DeviceCode<'data> {
    /// Whether the program will look up any kernel or variable on its behalf.
    pub fn registers_anything(&self) -> bool {
        !self.entries.is_empty() || !self.hooks.is_empty()
    }

    /// The kernels and variables that it registers by its own calls, as one of its images shows them.
    pub fn self_registered(&self, image: &Image<'data>) -> Vec<Entry<'data>> {
        if self.hooks.is_empty() || !image.is_foreign {
            return Vec::new();
        }
        let entry = |name, is_kernel| Entry { name, kind: image.kind, is_kernel: Some(is_kernel) };
        let variables = image.symbols().unwrap_or_default().iter().filter(|symbol| {
            symbol.state == SymbolState::Defined
                && !(symbol.function || symbol.hidden || symbol.weak)
        });
        let kernels =
            image.kernels().unwrap_or_default().into_iter().map(|kernel| entry(kernel.name, true));
        kernels.chain(variables.map(|symbol| entry(symbol.name, false))).collect()
    }
}
