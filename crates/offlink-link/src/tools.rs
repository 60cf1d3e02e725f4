//! Finds the programs that a plan's steps run.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use offlink_args::{CommandLine, WrapperOptions};
use offlink_extract::Inputs;
use offlink_formats::{Image, OffloadKind};
use offlink_plan::{CudaOrigin, Job, JobId, JobInput, LIBNVVM, Steps, Tool};
use offlink_run::{Capture, FoundTool, Hints, Invocation, Toolchain, ToolchainError, nvcc};

use crate::context::Link;
use crate::device_inputs::DeviceLinker;
use crate::diagnostic::{Diagnostic, Result};

/// The oldest LLVM whose tools offlink uses.
pub const OLDEST_LLVM: u32 = 19;

/// A dry run shows a missing tool by its name.
pub fn find_all(
    link: &Link,
    steps: &Steps,
    jobs: &[Job],
    origin: &CudaOrigin,
) -> Result<HashMap<Tool, PathBuf>> {
    let mut paths = HashMap::new();
    for step in &steps.steps {
        if paths.contains_key(&step.tool) {
            continue;
        }
        let users = steps.steps.iter().filter(|other| other.tool == step.tool);
        let served: BTreeSet<JobId> = users.filter_map(|step| step.job).collect();
        let served = served.into_iter().map(|job| &jobs[usize::from(job)]);
        let found = if step.tool.is_nvidia() {
            find_in_cuda(link, step.tool, &step.label, origin)
        } else {
            find(link, step.tool, &step.label, served).map(|found| found.path)
        };
        let path = match found {
            Err(_) if link.options.dry_run => step.tool.name().into(),
            found => found?,
        };
        paths.insert(step.tool, path);
    }
    Ok(paths)
}

/// Finds `tool`, new enough for all the bitcode of `jobs`.
pub fn find<'a>(
    link: &Link,
    tool: Tool,
    label: &str,
    jobs: impl Iterator<Item = &'a Job<'a>>,
) -> Result<FoundTool> {
    let version = |input: &'a JobInput| Some((input.image.llvm_version()?, input.source.name()));
    let newest = jobs.flat_map(|job| &job.inputs).filter_map(version).max_by_key(|found| found.0);
    let found = link.toolchain()?.find(tool, newest.map(|found| found.0));
    found.map_err(|problem| missing(tool, label, newest, &problem))
}

/// `newest` is the LLVM version that it has to read, with an input of that version.
fn missing(
    tool: Tool,
    label: &str,
    newest: Option<(u32, &str)>,
    problem: &ToolchainError,
) -> Diagnostic {
    let need = newest.map_or(String::new(), |(version, source)| {
        format!(" {version} or later, as {source} is from LLVM {version}")
    });
    Diagnostic::new(format!("the device link for {label} needs {}{need}", tool.name()))
        .note(problem.to_string())
        .help(remedy(tool, newest.map(|found| found.0)))
        .help("`offlink doctor` shows the tools that are found")
}

fn find_in_cuda(link: &Link, tool: Tool, label: &str, origin: &CudaOrigin) -> Result<PathBuf> {
    let found = link
        .toolchain()?
        .find_in_cuda(tool, origin)
        .map_err(|problem| missing(tool, label, None, &problem))?;
    if tool == Tool::Nvlink
        && let Some((release, wanted)) = found.other_release.zip(origin.release)
        && !link.has_warned_of_toolkit.replace(true)
    {
        link.console.warning(format!(
            "the objects are from CUDA {wanted}, but no such toolkit was found, and {} is from CUDA {release}; \
             choose the toolkit with --cuda-path",
            found.path.display()
        ));
    }
    Ok(found.path)
}

/// What `inputs`, and the images in `jobs`, show of their CUDA toolkit.
pub fn cuda_origin(inputs: &Inputs, jobs: &[Job]) -> CudaOrigin {
    CudaOrigin::new(jobs, inputs.libraries.iter().map(|library| &library.path))
}

/// Where nvcc would find cudadevrt for a device link of `command_line`. `None` if that has no CUDA code.
pub fn cuda_library_directory(command_line: &CommandLine) -> Result<Option<PathBuf>> {
    if let Some(root) = &command_line.wrapper.cuda_path {
        return Ok(nvcc::library_directory(root));
    }
    let inputs = Inputs::load(&command_line.host, &DeviceLinker(Vec::new()))?;
    let images = inputs.units.iter().flat_map(|unit| &unit.code.images);
    let mut images = images.filter(|image| image.kind == Some(OffloadKind::Cuda)).peekable();
    if images.peek().is_none() {
        return Ok(None);
    }
    let release = images.find_map(Image::cuda_release);
    let origin = CudaOrigin { release, ..cuda_origin(&inputs, &[]) };
    let root = Toolchain::new(Hints::default())?.cuda_root(&origin);
    Ok(root.and_then(|root| nvcc::library_directory(&root)))
}

/// The nvlink that does LTO.
pub fn nvlink(link: &Link, origin: &CudaOrigin) -> Result<PathBuf> {
    let found = link.toolchain()?.find_in_cuda(Tool::Nvlink, origin);
    Ok(found.map_err(|problem| missing(Tool::Nvlink, "LTO", None, &problem))?.path)
}

/// The directory of the optimiser that belongs to nvlink, which may be a link into its toolkit.
pub fn nvvm_directory(link: &Link, origin: &CudaOrigin) -> Result<Option<PathBuf>> {
    let nvlink = nvlink(link, origin)?;
    let mut directories = [nvlink.canonicalize().unwrap_or_default(), nvlink]
        .into_iter()
        .filter_map(|nvlink| Some(nvlink.parent()?.with_file_name("nvvm")));
    Ok(directories.find(|directory| directory.join(LIBNVVM).is_file()))
}

/// How to get `tool`, from LLVM `version` if that matters.
pub fn remedy(tool: Tool, version: Option<u32>) -> String {
    let package = match tool {
        Tool::SystemLinker => return "install binutils".into(),
        Tool::Ptxas | Tool::Nvlink | Tool::Fatbinary => {
            return "install the CUDA toolkit, and pass --cuda-path=DIR or put its bin on PATH"
                .into();
        }
        Tool::Clang => "clang",
        Tool::Lld => "lld",
        Tool::NvlinkWrapper => "clang-tools",
    };
    format!(
        "install {package} {} or later, or set OFFLINK_CLANG to a clang that has it",
        version.unwrap_or(OLDEST_LLVM)
    )
}

/// Whether the user asks for `-mllvm --help`.
pub fn is_asked_for_llvm_help(options: &WrapperOptions) -> bool {
    let mut options = options.llvm_options.iter();
    options.any(|option| option.to_string_lossy().trim_start_matches('-').starts_with("help"))
}

pub fn print_llvm_help(link: &Link) -> Result<()> {
    let lld = link.toolchain()?.find(Tool::Lld, None)?.path;
    let options = link.options.llvm_options.iter();
    let arguments = options.flat_map(|option| ["-mllvm".into(), option.clone()]).collect();
    Invocation::new(lld, arguments).run(Tool::Lld.name(), Capture::Nothing, &link.directory)?;
    Ok(())
}
