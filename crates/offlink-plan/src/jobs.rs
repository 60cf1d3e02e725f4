//! Decides which images each job links.
//!
//! A job has the images of everything that the host linker takes, and then the members that its
//! device code needs: a runtime library, or a `__device__` function that no host code refers to.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use offlink_formats::amdgpu::TargetId;
use offlink_formats::entries::Entry;
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Symbol, Target};
use rayon::prelude::*;

use crate::closest::{closest_images, drop_superseded};
use crate::targets::{job_targets, wishes};
use crate::{DeviceOptions, Error, Source};

/// The OpenMP host runtime writes this variable by name, so its member is needed without a reference.
const OPENMP_RUNTIME_ROOT: &[u8] = b"__omp_rtl_device_environment";

/// One device link.
#[derive(Clone, Debug)]
pub struct Job<'link> {
    /// What it links for.
    pub target: Target,
    /// The runtimes that its image is registered with.
    pub kinds: BTreeSet<OffloadKind>,
    /// Its images, in link order.
    pub inputs: Vec<JobInput<'link>>,
}

/// An image in a job.
#[derive(Clone, Copy, Debug)]
pub struct JobInput<'link> {
    /// The index of its source.
    pub index: usize,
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
    pub fn registered(&self) -> Result<Vec<Entry<'static>>, Error> {
        Ok([&self.source.code.entries[..], &self.self_registered()?].concat())
    }

    /// Those of them that are in no table.
    pub fn self_registered(&self) -> Result<Vec<Entry<'static>>, Error> {
        self.source.code.self_registered(self.image).map_err(|error| self.unusable(error))
    }

    pub(crate) fn unusable(&self, problem: impl std::fmt::Display) -> Error {
        Error::in_image(self.source.name, &self.image.target, problem)
    }

    /// Whether its object also has NVIDIA's LTO IR for `job`.
    pub(crate) fn has_nvidia_ir(&self, job: &Target) -> bool {
        let is_ir = |image: &Image| image.content() == Content::NvidiaIr && image.fits(job);
        self.image.is_foreign && self.source.code.images.iter().any(is_ir)
    }

    /// The target of `job`'s processor that the image fits, if it does not fit `job`.
    fn narrower_target(&self, job: &Target) -> Option<Target> {
        match (&self.image.target.arch, &job.arch) {
            (Arch::Amdgpu(own), Arch::Amdgpu(id)) if !own.fits(id) => {
                let arch = Arch::Amdgpu(TargetId { settings: own.settings, ..id.clone() });
                Some(Target { triple: job.triple.clone(), arch })
            }
            _ => None,
        }
    }

    fn readable_symbols(&self) -> &'link [Symbol<'static>] {
        self.image.symbols().unwrap_or_default()
    }
}

/// The jobs for `sources`, which are in link order.
///
/// `requested` holds the architectures named at link time, and `roots` gives the symbols that a
/// job's options ask for.
pub fn plan_jobs<'link>(
    sources: &[Source<'link>],
    requested: &[String],
    roots: &dyn Fn(&Target) -> Vec<Vec<u8>>,
) -> Result<Vec<Job<'link>>, Error> {
    let _span = tracing::info_span!("plan jobs").entered();
    let wishes = wishes(sources, requested);
    let mut narrowing = IndexSet::new();
    loop {
        let mut jobs = Vec::new();
        for (target, kinds) in job_targets(&wishes, &narrowing) {
            let mut job = Job { target, kinds, inputs: Vec::new() };
            let candidates = job.add_what_the_host_takes(sources)?;
            job.add_what_the_device_needs(&candidates, roots(&job.target))?;
            jobs.push(job);
        }
        // A member for `gfx90a:xnack+` must not be in an image that is labelled `gfx90a`.
        let known = narrowing.len();
        for job in &jobs {
            narrowing
                .extend(job.inputs.iter().filter_map(|input| input.narrower_target(&job.target)));
        }
        if narrowing.len() == known {
            jobs.retain(|job| !job.kinds.is_empty());
            return Ok(jobs);
        }
    }
}

impl<'link> Job<'link> {
    /// The bytes of its images.
    pub fn size(&self) -> u64 {
        self.inputs.iter().map(|input| input.image.size()).sum()
    }

    /// Whether nvlink optimises across its inputs: if asked to, or if one can be linked in no other way.
    pub fn uses_nvidia_lto(&self, options: &DeviceOptions) -> bool {
        self.inputs.iter().any(|input| {
            input.image.content() == Content::NvidiaIr
                || options.nvidia_lto && input.has_nvidia_ir(&self.target)
        })
    }

    /// Returns the images of the other sources, by source, those that suit the job best first.
    fn add_what_the_host_takes(
        &mut self,
        sources: &[Source<'link>],
    ) -> Result<Vec<Vec<JobInput<'link>>>, Error> {
        let mut candidates = Vec::new();
        for (index, &source) in sources.iter().enumerate() {
            let inputs = closest_images(source, &self.target)?.into_iter().map(|image| JobInput {
                index,
                source,
                image,
                needed_for: None,
            });
            let follows_host = |input: &JobInput| {
                source.role.follows_host()
                    && input.image.kind.is_none_or(|kind| self.kinds.contains(&kind))
            };
            let (joining, others): (Vec<_>, Vec<_>) = inputs.partition(follows_host);
            self.inputs.extend(joining);
            if !others.is_empty() {
                candidates.push(others);
            }
        }
        drop_superseded(&mut self.inputs, &self.target)?;
        candidates.sort_by_key(|inputs| {
            let target = &inputs[0].image.target;
            let is_generic =
                target.triple.family() == Family::Amdgpu && target.is_for_other_gpu(&self.target);
            (is_generic, !inputs[0].image.fits(&self.target))
        });
        Ok(candidates)
    }

    fn add_what_the_device_needs(
        &mut self,
        candidates: &[Vec<JobInput<'link>>],
        roots: Vec<Vec<u8>>,
    ) -> Result<(), Error> {
        if candidates.is_empty() {
            return Ok(());
        }
        self.inputs.par_iter().with_min_len(8).for_each(|input| drop(input.symbols()));
        let mut defined = HashSet::default();
        let mut needed: Vec<&[u8]> = roots.iter().map(Vec::as_slice).collect();
        if self.kinds.contains(&OffloadKind::OpenMp) && self.target.triple.family() != Family::Cpu {
            needed.push(OPENMP_RUNTIME_ROOT);
        }
        // Reading what the candidates define is put off, as most jobs need none of them.
        let mut providers = None;
        let (mut next_input, mut next_name) = (0, 0);
        let followers = self.inputs.len();
        loop {
            for input in &self.inputs[next_input..] {
                let symbols = input.symbols()?;
                defined.extend(symbols.iter().filter(|s| s.provides()).map(|s| s.name));
                needed.extend(symbols.iter().filter(|s| s.needs()).map(|s| s.name));
            }
            next_input = self.inputs.len();
            let Some(name) = needed.get(next_name) else { break };
            next_name += 1;
            if !defined.contains(name)
                && let Some((&name, &candidate)) = providers
                    .get_or_insert_with(|| first_providers(candidates))
                    .get_key_value(*name)
            {
                self.inputs.extend(
                    candidates[candidate]
                        .iter()
                        .map(|&input| JobInput { needed_for: Some(name), ..input }),
                );
            }
        }
        self.inputs[followers..].sort_by_key(|input| input.index);
        Ok(())
    }
}

/// For each symbol, the first candidate that defines it. One that cannot be read defines nothing.
fn first_providers(candidates: &[Vec<JobInput>]) -> HashMap<&'static [u8], usize> {
    candidates.par_iter().with_min_len(8).flatten().for_each(|input| drop(input.symbols()));
    let mut providers = HashMap::default();
    for (index, inputs) in candidates.iter().enumerate().rev() {
        let symbols = inputs.iter().flat_map(JobInput::readable_symbols);
        providers
            .extend(symbols.filter(|symbol| symbol.provides()).map(|symbol| (symbol.name, index)));
    }
    providers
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
            sources.entry(symbol.name).or_default().push(input.source.name);
        }
    }
    sources
}
