//! Objects from `nvcc -dc` and clang's old driver. They have no table of kernels: a constructor in
//! each registers its own, by way of symbols that the device link has to define.

use bstr::ByteSlice;

use crate::{Result, read_symbols};

const CUDA_MODULE: &str = "__cudaRegisterLinkedBinary";
/// How clang starts the id of a module. nvcc makes it of a hash and the name of the source file.
const CLANG_MODULE_ID: &str = "__nv_";
const DEVICE_RUNTIME_SOURCE: &str = "_cuda_device_runtime_";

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
        let kinds = [
            (CUDA_MODULE, HookKind::CudaModule),
            ("__hip_gpubin_handle", HookKind::HipHandle),
            ("__hip_fatbin", HookKind::HipFatBinary),
        ];
        kinds
            .into_iter()
            .find(|(start, _)| name.starts_with(start.as_bytes()))
            .map(|(_, kind)| kind)
    }

    /// The id by which nvlink knows its module, if it is CUDA's.
    pub fn module_id(&self) -> Option<&'data [u8]> {
        self.name.strip_prefix(CUDA_MODULE.as_bytes())
    }

    pub(crate) fn is_from_cuda_device_runtime(&self) -> bool {
        self.module_id().is_some_and(|id| id.contains_str(DEVICE_RUNTIME_SOURCE))
    }

    pub(crate) fn is_from_nvcc(&self) -> bool {
        self.module_id().is_some_and(|id| !id.starts_with(CLANG_MODULE_ID.as_bytes()))
    }

    /// The symbol by which a linker finds the object of a CUDA module.
    pub fn module_record(&self) -> Option<Vec<u8>> {
        Some([b"__fatbinwrap", self.module_id()?].concat())
    }

    /// The hooks among the symbols of `object`.
    pub fn needed_by(object: &'data [u8]) -> Result<Vec<Self>> {
        let symbols = read_symbols(object)?.unwrap_or_default();
        let hooks = symbols.iter().filter_map(|symbol| {
            let (kind, name) = (Self::kind_of(symbol.name)?, symbol.name);
            let is_required = !(symbol.weak && symbol.provides());
            Some(Self { kind, name, is_required })
        });
        Ok(hooks.collect())
    }
}
