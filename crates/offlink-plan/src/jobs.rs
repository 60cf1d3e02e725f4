//! Decides which images each job links.
//!
//! A job has the images of everything that the host linker takes, and then the members that its
//! device code needs: a runtime library, or a `__device__` function that no host code refers to.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use offlink_formats::entries::Entry;
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Symbol, Target};
use rayon::prelude::*;

use crate::targets::{job_targets, wishes};
use crate::{Error, Role, Source};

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
        self.image
            .symbols()
            .map_err(|error| Error::in_image(self.source.name, &self.image.target, error))
    }

    /// The kernels and variables that its source registers.
    pub fn registered(&self) -> impl Iterator<Item = Entry<'static>> + use<'link> {
        let code = self.source.code;
        code.entries.iter().copied().chain(code.self_registered(self.image))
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
            let candidates = job.add_what_the_host_takes(sources);
            job.add_what_the_device_needs(&candidates, roots(&job.target))?;
            jobs.push(job);
        }
        // A member for `gfx90a:xnack+` must not be in an image that is labelled `gfx90a`.
        let known = narrowing.len();
        for job in &jobs {
            let narrower = job.inputs.iter().filter(|input| !input.image.fits(&job.target));
            narrowing.extend(narrower.map(|input| input.image.target.clone()));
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

    /// Returns the images of the other sources, by source, those that fit as they are first.
    fn add_what_the_host_takes(&mut self, sources: &[Source<'link>]) -> Vec<Vec<JobInput<'link>>> {
        let mut candidates = Vec::new();
        for (index, &source) in sources.iter().enumerate() {
            let inputs = closest_images(source, &self.target).map(|image| JobInput {
                index,
                source,
                image,
                needed_for: None,
            });
            let follows_host = |input: &JobInput| {
                matches!(source.role, Role::Named | Role::Taken | Role::Forced)
                    && input.image.kind.is_none_or(|kind| self.kinds.contains(&kind))
            };
            let (joining, others): (Vec<_>, Vec<_>) = inputs.partition(follows_host);
            self.inputs.extend(joining);
            candidates.extend(Some(others).filter(|others| !others.is_empty()));
        }
        self.drop_superseded_cubins();
        candidates.sort_by_key(|inputs| !inputs[0].image.fits(&self.target));
        candidates
    }

    /// `sm_80` code joins an `sm_86` job, unless the program has another file in its place there.
    fn drop_superseded_cubins(&mut self) {
        let older = |input: &JobInput| match (&input.image.target.arch, &self.target.arch) {
            (Arch::Nvptx(own), Arch::Nvptx(job)) if own != job => Some(std::cmp::Reverse(*own)),
            _ => None,
        };
        if self.inputs.iter().all(|input| older(input).is_none()) {
            return;
        }
        let strong = |input: &JobInput<'link>| {
            input.readable_symbols().iter().filter(|s| s.is_strong_definition())
        };
        let mut best = HashMap::default();
        for input in &self.inputs {
            for symbol in strong(input) {
                let rank = best.entry(symbol.name).or_insert(older(input));
                *rank = older(input).min(*rank);
            }
        }
        self.inputs.retain(|input| strong(input).all(|symbol| best[symbol.name] == older(input)));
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

/// The images of `source` that suit `job` best. After `ld -r` a source has several per target.
fn closest_images<'link>(
    source: Source<'link>,
    job: &Target,
) -> impl Iterator<Item = &'link Image<'static>> {
    source.code.images.chunk_by(|a, b| a.module == b.module).flat_map(move |images| {
        let any_fits = images.iter().any(|image| image.fits(job));
        let rank = move |image: &Image| match image.target.arch {
            Arch::Nvptx(sm) if image.fits(job) => {
                // A fat binary has the same code in several forms, of which cubins are ready to link.
                let form = [Content::Ptx, Content::Elf]
                    .iter()
                    .position(|&form| image.module > 0 && form == image.content());
                Some((form, image.target.arch == job.arch, sm))
            }
            _ => None,
        };
        let best = images.iter().filter_map(rank).max();
        images.iter().filter(move |image| match image.target.arch {
            Arch::Nvptx(_) => best.is_some() && rank(image) == best,
            _ if any_fits => image.fits(job),
            // What a named object sets has gone into the choice of targets already.
            _ => source.role != Role::Named && image.target.could_fit(job),
        })
    })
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
