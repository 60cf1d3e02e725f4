//! Decides which images each job links.
//!
//! A job has the images of everything that the host linker takes, and then the members that its
//! device code needs: a runtime library, or a `__device__` function that no host code refers to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use offlink_formats::{Family, OffloadKind, Target};
use rayon::prelude::*;

use crate::closest::{closest_images, drop_superseded};
use crate::error::Error;
use crate::job::{Job, JobInput};
use crate::source::{Role, Source};
use crate::targets::{Requested, job_targets, required_targets};

/// The OpenMP host runtime writes this variable by name, so its member is needed without a reference.
const OPENMP_RUNTIME_ROOT: &[u8] = b"__omp_rtl_device_environment";

/// The images of one source, which join a job together if it needs one of their symbols. Never empty.
type Candidate<'link> = Vec<JobInput<'link>>;

/// The jobs for `sources`, which are in link order.
///
/// `roots` gives the symbols that a job's options ask for.
pub fn plan_jobs<'link>(
    sources: &[Source<'link>],
    requested: Requested,
    roots: &dyn Fn(&Target) -> Vec<Vec<u8>>,
) -> Result<Vec<Job<'link>>, Error> {
    let _span = tracing::info_span!("plan jobs").entered();
    let required = required_targets(sources, requested);
    let mut narrowing = IndexSet::new();
    loop {
        let mut jobs = Vec::new();
        for (target, kinds) in job_targets(&required, &narrowing) {
            let mut job =
                Job { target, kinds, inputs: Vec::new(), contested_name: None, kept: None };
            let candidates = add_what_the_host_takes(&mut job, sources)?;
            let roots = roots(&job.target);
            add_what_the_device_needs(&mut job, &candidates, &roots)?;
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

/// Returns the other sources' images, those that suit the job best first.
fn add_what_the_host_takes<'link>(
    job: &mut Job<'link>,
    sources: &[Source<'link>],
) -> Result<Vec<Candidate<'link>>, Error> {
    let mut candidates = Vec::new();
    for (index, &source) in sources.iter().enumerate() {
        let mut candidate = Candidate::new();
        for image in closest_images(source, &job.target)? {
            let input = JobInput { source_id: index.into(), source, image, needed_for: None };
            let is_for_job_runtime = image.kind.is_none_or(|kind| job.kinds.contains(&kind));
            // The host takes cudadevrt for the sake of the jobs that need it.
            let is_on_demand = source.role == Role::Forced && source.code.is_cuda_device_runtime();
            if source.role.follows_host() && is_for_job_runtime && !is_on_demand {
                job.inputs.push(input);
            } else {
                candidate.push(input);
            }
        }
        if !candidate.is_empty() {
            candidates.push(candidate);
        }
    }
    drop_superseded(&mut job.inputs, &job.target)?;
    candidates.sort_by_key(|candidate| {
        let image = candidate[0].image;
        let is_generic = image.target.triple.family() == Family::Amdgpu
            && image.target.is_for_other_gpu(&job.target);
        let narrows_job = !image.fits(&job.target);
        (is_generic, narrows_job)
    });
    Ok(candidates)
}

fn add_what_the_device_needs<'link>(
    job: &mut Job<'link>,
    candidates: &[Candidate<'link>],
    roots: &[Vec<u8>],
) -> Result<(), Error> {
    if candidates.is_empty() {
        return Ok(());
    }
    job.inputs.par_iter().with_min_len(8).for_each(preload_symbols);
    let mut defined = HashSet::default();
    let mut needed: Vec<&[u8]> = roots.iter().map(Vec::as_slice).collect();
    if job.kinds.contains(&OffloadKind::OpenMp) && job.target.triple.family() != Family::Cpu {
        needed.push(OPENMP_RUNTIME_ROOT);
    }
    // Reading what the candidates define is put off, as most jobs need none of them.
    let mut providers = None;
    let first_added = job.inputs.len();
    let mut next_input = 0;
    // As in a linker, the earliest candidate that is needed comes first. A later one, which may have a
    // weak definition of the same name, must not settle that name before it.
    let mut wanted = BinaryHeap::new();
    let mut asked = 0;
    loop {
        for input in &job.inputs[next_input..] {
            for symbol in input.symbols()? {
                if symbol.provides() {
                    defined.insert(symbol.name);
                }
                if symbol.needs() {
                    needed.push(symbol.name);
                }
            }
        }
        next_input = job.inputs.len();

        for name in needed.drain(..).filter(|name| !defined.contains(name)) {
            let providers = providers.get_or_insert_with(|| first_providers(candidates));
            if let Some((&name, &position)) = providers.get_key_value(name) {
                asked += 1;
                wanted.push(Reverse((position, asked, name)));
            }
        }
        let Some(Reverse((position, _, name))) = wanted.pop() else { break };
        if !defined.contains(name) {
            for &input in &candidates[position] {
                job.inputs.push(JobInput { needed_for: Some(name), ..input });
            }
        }
    }
    job.inputs[first_added..].sort_by_key(|input| input.source_id);
    job.contested_name = contested_name(job, candidates);
    Ok(())
}

/// A name that the job needs from a device library, and that several members define. Which of them a
/// linker takes then depends on the order in which it meets the references.
fn contested_name(job: &Job, candidates: &[Candidate]) -> Option<&'static [u8]> {
    let is_member = |input: &&JobInput| input.source.role == Role::DeviceLibrary;
    job.inputs.iter().find(is_member)?;
    let (mut offered, mut contested) = (HashSet::default(), HashSet::default());
    for symbol in candidates.iter().flatten().filter(is_member).flat_map(JobInput::readable_symbols)
    {
        if symbol.provides() && !offered.insert(symbol.name) {
            contested.insert(symbol.name);
        }
    }
    let own_inputs = job.inputs.iter().filter(|input| input.needed_for.is_none());
    for symbol in own_inputs.flat_map(JobInput::readable_symbols).filter(|symbol| symbol.provides())
    {
        contested.remove(symbol.name);
    }
    let mut symbols = job.inputs.iter().flat_map(JobInput::readable_symbols);
    Some(symbols.find(|symbol| symbol.needs() && contested.contains(symbol.name))?.name)
}

/// For each symbol, the position of the first candidate that defines it. One that cannot be read defines nothing.
fn first_providers(candidates: &[Candidate]) -> HashMap<&'static [u8], usize> {
    candidates.par_iter().with_min_len(8).flatten().for_each(preload_symbols);
    let mut providers = HashMap::default();
    for (position, candidate) in candidates.iter().enumerate() {
        for symbol in candidate.iter().flat_map(JobInput::readable_symbols) {
            if symbol.provides() {
                providers.entry(symbol.name).or_insert(position);
            }
        }
    }
    providers
}

/// The image keeps the result, so an error is reported later, in link order.
fn preload_symbols(input: &JobInput) {
    input.symbols().ok();
}
