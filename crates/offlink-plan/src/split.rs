//! Decides whether a job can be cut at all, and gathers what the splitter needs for it.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use indexmap::IndexSet;
use offlink_formats::{Content, Family, archive, read_symbols};
use offlink_split::{Code, Input, Settings};
pub use offlink_split::{
    Cut, Doubts, Droppable, Memo, Piece, Request, SplitMode, UnusedKernel, WholeReason, cut,
};
use rayon::prelude::*;

use crate::environment::{Environment, HostRuntime, JobSettings};
use crate::ids::JobId;
use crate::job::Job;
use crate::recipe::{Planner, check_options, is_for_debugging, optimises};
use crate::source::Role;

/// A job with less bitcode than this is linked before its pieces would have started.
const SMALLEST_CUT: u64 = 48 << 10;
/// With less than this, it takes little longer than lld takes to start, and is not even sliced.
const SMALLEST_SLICED: u64 = 16 << 10;

/// How the archives start that hold the routines which code generators call. Their members override
/// nothing and share no variable with a program.
const COMPILER_ARCHIVES: [&str; 4] =
    ["libgcc.a", "libgcc_eh.a", "libclang_rt.builtins", "libc_nonshared.a"];

/// What the splitter is to be given for a job. Fails for a cause that takes no reading of its code.
pub fn request<'link>(
    planner: &Planner<'link>,
    id: JobId,
    mode: SplitMode,
) -> Result<Request<'link>, WholeReason> {
    let ((job, settings), environment) = (planner.jobs[id], &planner.environment);
    check_may_cut(job, settings, environment)?;
    let _span = tracing::info_span!("hash images").entered();
    let family = job.target.triple.family();
    let is_small = job.size() < SMALLEST_CUT && (mode == SplitMode::Auto || job.inputs.len() < 2);
    // One piece takes a second run of lld: always for a CPU, and for AMDGPU if it has placeholders.
    if is_small && (job.size() < SMALLEST_SLICED || family == Family::Cpu) {
        return Err(WholeReason::Small);
    }
    let mut in_archives = BTreeSet::new();
    if family == Family::Cpu {
        in_archives = names_in_archives(&environment.host_runtime)?;
    }
    let settings = Settings {
        family,
        mode,
        is_small,
        is_only_job: planner.jobs.len() == 1,
        optimises: optimises(settings),
        has_partitions: family == Family::Amdgpu && settings.options.partitions.is_some(),
        // A cubin for a debugger has the names in the midst of its debug information.
        allows_placeholders: family != Family::Nvptx || !is_for_debugging(job, &settings.options),
        allows_twins: family == Family::Amdgpu && !asks_for_remarks(settings),
        registered: planner.registered.iter().copied().collect(),
        droppable: planner.droppable.clone(),
        in_archives,
    };
    Ok(Request { inputs: inputs(job), settings })
}

/// Remarks are made only of what is compiled.
fn asks_for_remarks(settings: &JobSettings) -> bool {
    settings.options.user_options().any(|option| option.text.as_bytes().contains_str("remarks"))
}

fn inputs<'link>(job: &'link Job) -> Vec<Input<'link>> {
    let images = job.inputs.par_iter().with_min_len(4).map(|input| input.image.bytes());
    let codes: Vec<_> = images.map(Code::new).collect();
    let (mut inputs, mut archives) = (Vec::new(), IndexSet::new());
    for (input, code) in job.inputs.iter().zip(codes) {
        let source = input.source;
        inputs.push(Input {
            origin: source.name(),
            archive: source.origin.archive().map_or(0, |path| archives.insert_full(path).0 + 1),
            code,
            registers_anything: source.code.registers_anything(),
            is_from_device_library: source.role == Role::DeviceLibrary && linker_takes_members(job),
        });
    }
    inputs
}

/// Whether the whole link has the device linker search libraries. For NVPTX, it is given just the members
/// that the job has.
fn linker_takes_members(job: &Job) -> bool {
    job.target.triple.family() != Family::Nvptx
}

fn check_may_cut(
    job: &Job,
    settings: &JobSettings,
    environment: &Environment,
) -> Result<(), WholeReason> {
    if let Some(input) = job.inputs.iter().find(|input| input.image.content() != Content::Bitcode) {
        return Err(WholeReason::MachineCode(input.source.name().into()));
    }
    check_options(settings, environment)?;
    let is_through_clang = match job.target.triple.family() {
        Family::Amdgpu | Family::Nvptx => false,
        Family::Cpu => {
            job.target.triple != environment.host || environment.host_runtime.start_files.is_none()
        }
        Family::Other => true,
    };
    if is_through_clang {
        return Err(WholeReason::ThroughClang);
    }
    // The last link is given no device library. On AMDGPU, a piece that needs one then fails; on a
    // CPU, a library of the host's could silently stand in for it.
    if job.target.triple.family() != Family::Amdgpu && !settings.libraries.is_empty() {
        return Err(WholeReason::DeviceLibrary);
    }
    if let Some(name) = job.contested_name
        && linker_takes_members(job)
    {
        return Err(WholeReason::ContestedName(name.to_str_lossy().into()));
    }
    Ok(())
}

/// What the program's own archives define. Fails if a shared library would bring in a member of one.
fn names_in_archives(runtime: &HostRuntime) -> Result<BTreeSet<&'static [u8]>, WholeReason> {
    let mut names = BTreeSet::new();
    for (path, bytes) in &runtime.archives {
        let file_name = path.file_name().unwrap_or_default().as_bytes();
        if COMPILER_ARCHIVES.iter().any(|start| file_name.starts_with(start.as_bytes())) {
            continue;
        }
        match archive::index_names(bytes) {
            Some(index) => names.extend(index.split_str("\0")),
            None if archive::members(bytes).next().is_none() => {}
            None => return Err(WholeReason::ArchiveWithoutIndex(path.display().to_string())),
        }
    }
    if names.is_empty() {
        return Ok(names);
    }
    for library in &runtime.shared_libraries {
        // The linker refuses one that cannot be read, whole or in pieces.
        let symbols = read_symbols(library).ok().flatten().unwrap_or_default();
        if let Some(symbol) =
            symbols.iter().find(|symbol| symbol.needs() && names.contains(symbol.name))
        {
            return Err(WholeReason::ArchiveMember(symbol.name.to_str_lossy().into()));
        }
    }
    Ok(names)
}
