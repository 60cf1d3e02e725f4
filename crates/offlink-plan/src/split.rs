//! Decides whether a job can be cut at all, and hands its code to the splitter.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use offlink_formats::{Content, Family, archive, read_symbols};
pub use offlink_split::{Cut, Piece, SplitMode, WholeReason};
use offlink_split::{Input, Settings, StableName};

use crate::environment::{Environment, HostRuntime, JobSettings};
use crate::job::Job;
use crate::recipe::{check_options, optimises};
use crate::source::Role;

/// A job with less bitcode than this is linked before its pieces would have started.
const SMALLEST_JOB: u64 = 48 << 10;

/// How the archives start that hold the routines which code generators call. Their members override
/// nothing and share no variable with a program.
const COMPILER_ARCHIVES: [&str; 4] =
    ["libgcc.a", "libgcc_eh.a", "libclang_rt.builtins", "libc_nonshared.a"];

/// Fails if the job stays whole for a cause that takes no reading of its code.
pub fn may_cut(
    job: &Job,
    settings: &JobSettings,
    environment: &Environment,
    mode: SplitMode,
) -> Result<(), WholeReason> {
    if mode == SplitMode::Off {
        return Err(WholeReason::Off);
    }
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
    // For NVPTX, the whole link too is given just the members that the job has.
    if let Some(name) = job.contested_name
        && job.target.triple.family() != Family::Nvptx
    {
        return Err(WholeReason::ContestedName(name.to_str_lossy().into()));
    }
    if job.size() < SMALLEST_JOB && (mode == SplitMode::Auto || job.inputs.len() < 2) {
        return Err(WholeReason::Small);
    }
    Ok(())
}

/// Cuts a job that passed [`may_cut`], or says why it stays whole.
pub fn cut(
    job: &Job,
    settings: &JobSettings,
    environment: &Environment,
    registered: &HashSet<&[u8]>,
    mode: SplitMode,
    is_only_job: bool,
) -> Result<Cut, WholeReason> {
    let _span = tracing::info_span!("cut", target = %job.target).entered();
    let family = job.target.triple.family();
    let mut inputs = Vec::new();
    for (input, name) in job.inputs.iter().zip(stable_names(job)) {
        inputs.push(Input {
            origin: input.source.name(),
            name,
            bytes: input.image.bytes(),
            registers_anything: input.source.code.registers_anything(),
            // For NVPTX, the whole link too is given just the members that the job has.
            is_from_device_library: input.source.role == Role::DeviceLibrary
                && family != Family::Nvptx,
        });
    }
    let mut in_archives = HashSet::default();
    if family == Family::Cpu {
        in_archives = names_in_archives(&environment.host_runtime)?;
    }
    let optimises = optimises(settings);
    let settings = Settings { family, mode, is_only_job, optimises, registered, in_archives };
    offlink_split::cut(&inputs, &settings)
}

/// What the program's own archives define. Fails if a shared library would bring in a member of one.
fn names_in_archives(runtime: &HostRuntime) -> Result<HashSet<&'static [u8]>, WholeReason> {
    let mut names = HashSet::default();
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

/// A name for each input that is unique in the job and has no directory in it.
pub fn stable_names(job: &Job) -> Vec<StableName> {
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let (mut names, mut counts) = (Vec::new(), HashMap::default());
    for input in &job.inputs {
        let archive = input.source.origin.archive().map_or_default(file_name);
        let file = file_name(input.source.origin.name());
        let number = counts.entry((archive.clone(), file.clone())).or_insert(0);
        *number += 1;
        names.push(StableName { archive, file, number: *number });
    }
    names
}
