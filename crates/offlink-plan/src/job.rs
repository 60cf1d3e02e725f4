//! A job: the images that are linked into one image for one target.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use offlink_formats::amdgpu::TargetId;
use offlink_formats::entries::OffloadEntry;
use offlink_formats::{Arch, Content, HostInfo, Image, OffloadKind, Symbol, Target};

use crate::error::{Error, ImageProblem};
use crate::ids::SourceId;
use crate::options::DeviceOptions;
use crate::source::Source;

/// One device link.
#[derive(Clone, Debug)]
pub struct Job<'link> {
    /// What it links for.
    pub target: Target,
    /// The runtimes that its image is registered with.
    pub kinds: BTreeSet<OffloadKind>,
    /// Its images, in link order.
    pub inputs: Vec<JobInput<'link>>,
    /// A name for which the device linker may take another member of a library than `inputs` has.
    pub contested_name: Option<&'static [u8]>,
    /// The kernels and variables that its image must keep, with or without LTO; `None` for all of them.
    /// The rest may go unless device code uses them. [`kept`](crate::kept) decides.
    pub kept: Option<HostInfo>,
}

/// An image in a job.
#[derive(Clone, Copy, Debug)]
pub struct JobInput<'link> {
    /// Which source it is from.
    pub source_id: SourceId,
    /// That source.
    pub source: Source<'link>,
    /// The image.
    pub image: &'link Image<'static>,
    /// The device symbol that it is here for, unless it follows its host code.
    pub needed_for: Option<&'static [u8]>,
}

impl<'link> JobInput<'link> {
    /// The image's symbols.
    pub fn symbols(&self) -> Result<&'link [Symbol<'static>], Error> {
        self.image.symbols().map_err(|error| self.unusable(error))
    }

    /// The kernels and variables that its source registers.
    pub fn registered(&self) -> Result<Vec<OffloadEntry<'static>>, Error> {
        Ok([&self.source.code.entries[..], &self.self_registered()?].concat())
    }

    /// Those of them that are in no table.
    pub fn self_registered(&self) -> Result<Vec<OffloadEntry<'static>>, Error> {
        self.source.code.self_registered(self.image).map_err(|error| self.unusable(error))
    }

    /// Whether nvcc compiled it.
    pub fn is_from_nvcc(&self) -> bool {
        let code = self.source.code;
        self.image.fat_binary.is_some() && code.nvcc_hook().is_some() && code.is_only_from_nvcc()
    }

    pub(crate) fn unusable(&self, problem: impl Into<ImageProblem>) -> Error {
        Error::in_image(self.source.name(), &self.image.target, problem)
    }

    /// The LTO IR for `job` in the fat binary of its image. Of several, nvlink takes that for the latest GPU.
    pub(crate) fn nvidia_ir(&self, job: &Target) -> Option<&'link Image<'static>> {
        let is_ir = |image: &&Image| {
            image.content() == Content::NvidiaIr
                && image.fat_binary == self.image.fat_binary
                && image.fits(job)
        };
        let sm = |image: &&Image| match image.target.arch {
            Arch::Nvptx(sm) => Some(sm),
            _ => None,
        };
        if !self.image.is_foreign {
            return None;
        }
        self.source.code.images.iter().filter(is_ir).max_by_key(sm)
    }

    /// The target of `job`'s processor that the image fits, if it does not fit `job`.
    pub(crate) fn narrower_target(&self, job: &Target) -> Option<Target> {
        match (&self.image.target.arch, &job.arch) {
            (Arch::Amdgpu(own), Arch::Amdgpu(id)) if !own.fits(id) => {
                let arch = Arch::Amdgpu(TargetId { settings: own.settings, ..id.clone() });
                Some(Target { triple: job.triple.clone(), arch })
            }
            _ => None,
        }
    }

    pub(crate) fn readable_symbols(&self) -> &'link [Symbol<'static>] {
        self.image.symbols().unwrap_or_default()
    }
}

impl Job<'_> {
    /// The bytes of its images.
    pub fn size(&self) -> u64 {
        self.inputs.iter().map(|input| input.image.size()).sum()
    }

    /// Whether its image must have `entry`, if an input defines that.
    pub fn keeps(&self, entry: &OffloadEntry) -> bool {
        self.kept.as_ref().is_none_or(|kept| kept.names(entry))
    }

    /// Whether it is linked as by `nvcc -G`: if asked to, or else if nvcc compiled an input so.
    pub fn is_for_cuda_debugger(&self, options: &DeviceOptions) -> bool {
        let was_compiled_so =
            |input: &JobInput| input.image.is_marked_for_debugger && input.is_from_nvcc();
        let by_inputs =
            || self.inputs.iter().any(was_compiled_so) && !self.uses_nvidia_lto(options);
        self.kinds.contains(&OffloadKind::Cuda) && options.cuda_debug.unwrap_or_else(by_inputs)
    }

    /// Whether nvlink optimises across its inputs: if asked to, or if one can be linked in no other way.
    pub fn uses_nvidia_lto(&self, options: &DeviceOptions) -> bool {
        self.inputs.iter().any(|input| {
            input.image.content() == Content::NvidiaIr
                || options.nvidia_lto && input.nvidia_ir(&self.target).is_some()
        })
    }
}

/// The symbols that `job` needs and does not define, each with the sources that need it.
pub fn undefined<'link>(job: &Job<'link>) -> IndexMap<&'static [u8], Vec<&'link str>> {
    let mut needed = sources_by_symbol(job, Symbol::needs);
    let defined = sources_by_symbol(job, Symbol::provides);
    needed.retain(|name, _| !defined.contains_key(name));
    needed
}

/// The symbols that `job` defines more than once, each with the sources that define it.
pub fn duplicates<'link>(job: &Job<'link>) -> IndexMap<&'static [u8], Vec<&'link str>> {
    let mut defined = sources_by_symbol(job, Symbol::is_strong_definition);
    defined.retain(|_, sources| sources.len() > 1);
    defined
}

fn sources_by_symbol<'link>(
    job: &Job<'link>,
    wanted: fn(&Symbol<'static>) -> bool,
) -> IndexMap<&'static [u8], Vec<&'link str>> {
    let mut sources: IndexMap<_, Vec<_>> = IndexMap::new();
    for input in &job.inputs {
        for symbol in input.readable_symbols().iter().filter(|symbol| wanted(symbol)) {
            sources.entry(symbol.name).or_default().push(input.source.name());
        }
    }
    sources
}
