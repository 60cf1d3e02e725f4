//! Objects from `nvcc -dc` and clang's old driver. They have no table of kernels: a constructor in
//! each registers its own, by way of symbols that the device link has to define.

use bstr::ByteSlice;

use crate::entries::Entry;
use crate::{DeviceCode, Image, OffloadKind, Result, SymbolState, read_symbols};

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

    fn module_id(&self) -> Option<&'data [u8]> {
        self.name.strip_prefix(CUDA_MODULE.as_bytes())
    }

    /// The symbol by which a linker finds the object of a CUDA module.
    pub fn module_record(&self) -> Option<Vec<u8>> {
        Some([b"__fatbinwrap", self.module_id()?].concat())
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
        // SYCL's runtime takes the names of the kernels from the image.
        let has_sycl = || self.images.iter().any(|image| image.kind == Some(OffloadKind::Sycl));
        !self.entries.is_empty() || !self.hooks.is_empty() || has_sycl()
    }

    /// Whether it is cudadevrt, which kernels need to launch kernels.
    pub fn is_cuda_device_runtime(&self) -> bool {
        self.hooks
            .iter()
            .filter_map(Hook::module_id)
            .any(|id| id.contains_str(DEVICE_RUNTIME_SOURCE))
    }

    /// The hook of its first module, if nvcc compiled it.
    pub fn nvcc_hook(&self) -> Option<&Hook<'data>> {
        let is_nvcc_s = |id: &[u8]| !id.starts_with(CLANG_MODULE_ID.as_bytes());
        self.hooks.iter().find(|hook| hook.module_id().is_some_and(is_nvcc_s))
    }

    /// Whether it has static constructors besides those that call its hooks.
    pub fn has_own_constructors(&self) -> bool {
        self.constructors > self.hooks.len() as u64
    }

    /// The kernels and variables that it registers by its own calls, as one of its images shows them.
    pub fn self_registered(&self, image: &Image<'data>) -> Result<Vec<Entry<'data>>> {
        let is_sycl = image.kind == Some(OffloadKind::Sycl);
        if !is_sycl && (self.hooks.is_empty() || !image.is_foreign) {
            return Ok(Vec::new());
        }
        let entry = |name, is_kernel| Entry { name, kind: image.kind, is_kernel: Some(is_kernel) };
        let variables = image.symbols()?.iter().filter(|symbol| {
            !is_sycl
                && symbol.state == SymbolState::Defined
                && !(symbol.function || symbol.hidden || symbol.weak)
        });
        let kernels = image.kernels()?.into_iter().map(|kernel| entry(kernel.name, true));
        Ok(kernels.chain(variables.map(|symbol| entry(symbol.name, false))).collect())
    }
}
