//! LTO of nvcc's objects as a whole: one run of `nvlink -dlto`, which also joins the job's other cubins.
//!
//! nvlink is given objects with just a fat binary and host information, so that no host code is in the key.
//! Given bare fat binaries beside any cubin, that of CUDA 13.2 leaves out all optimised code and still succeeds.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use indexmap::IndexSet;

use super::builder::JobBuilder;
use super::command::{Command, InputFile, joined};
use super::nvidia_tools::{Compilation, empty_cubin, finish_link};
use super::nvptx::add_host_info;
use crate::environment::LIBNVVM;
use crate::error::{Error, ImageProblem};
use crate::ids::WorkFileId;
use crate::job::JobInput;
use crate::source::Role;
use crate::step::Arg;

/// nvlink expects this in the name of its last input, and leaves that out if nothing launches a kernel.
const DEVICE_RUNTIME: &str = "libcudadevrt";

/// Adds the step that links the inputs with IR, and `cubins`, into the image.
pub(super) fn link(
    builder: &mut JobBuilder,
    compilation: &Compilation,
    mut cubins: Vec<InputFile>,
) -> Result<WorkFileId, Error> {
    let options = &builder.settings.options;
    if let Some(option) = options.untranslated.clone() {
        return Err(refusal(builder, ImageProblem::NvidiaLtoThroughClang { option }));
    }
    let mut command = compilation.begin_link(builder);
    add_optimiser(builder, &mut command)?;
    for option in &options.ptxas {
        command.push(joined("-Xptxas=", option));
    }
    let mut kept = builder.job.kept.clone();
    if kept.is_none() && !options.has_flag("ignore-host-info") {
        command.push("--ignore-host-info");
    }
    let mut files = Vec::new();
    for (number, input) in inputs_with_ir(builder).into_iter().enumerate() {
        // The first object has the information of all.
        let object = kept.take().unwrap_or_default().object_with(input.image.whole_fat_binary);
        let object = object.map_err(|error| input.unusable(error))?;
        let id = builder.add_file(&format!("{number}.lto.o"), input.source.name(), object.into());
        files.push(id);
        command.weight += input.image.size();
    }
    let runtime = take_device_runtime(builder, &mut cubins);
    cubins.push(runtime);
    // One bare cubin would have nvlink ignore all host information.
    add_host_info(builder, &mut cubins)?;
    let (others, runtime) = cubins.split_at(cubins.len() - 1);
    let extension = if builder.job.kept.is_some() { "o" } else { "cubin" };
    builder.steps.files[runtime[0].id].name =
        builder.file_name(&format!("{DEVICE_RUNTIME}.{extension}"));
    files.extend(others.iter().map(|cubin| cubin.id));
    sort_into_link_order(builder, &mut files);
    command.args.extend(files.into_iter().map(|id| Arg::Input(String::new(), id)));
    builder.add_linker_files(&mut command);
    command.add_inputs(runtime);
    Ok(finish_link(builder, command))
}

/// Has the nvlink of `command` optimise, with the library that belongs to it unless the user names one.
pub(super) fn add_optimiser(builder: &JobBuilder, command: &mut Command) -> Result<(), Error> {
    command.push("-dlto");
    let mut arguments = builder.settings.options.linker.arguments.iter();
    if arguments.any(|argument| argument.as_bytes().contains_str("-nvvmpath")) {
        return Ok(());
    }
    let Some(nvvm) = &builder.environment.nvvm else {
        return Err(refusal(builder, ImageProblem::MissingNvvm { library: LIBNVVM }));
    };
    command.push(joined("-nvvmpath=", nvvm));
    command.plugins.push(nvvm.join(LIBNVVM));
    Ok(())
}

/// Of several weak definitions nvlink takes the first, whether that is IR or machine code.
fn sort_into_link_order(builder: &JobBuilder, files: &mut [WorkFileId]) {
    let origins: IndexSet<_> = builder.job.inputs.iter().map(|input| input.source.name()).collect();
    files.sort_by_key(|&id| origins.get_index_of(builder.steps.files[id].origin.as_str()));
}

fn inputs_with_ir<'a>(builder: &JobBuilder<'a>) -> Vec<&'a JobInput<'a>> {
    builder.job.inputs.iter().filter(|input| builder.is_nvidia_lto_input(input)).collect()
}

fn refusal(builder: &JobBuilder, problem: ImageProblem) -> Error {
    inputs_with_ir(builder)[0].unusable(problem)
}

/// Takes cudadevrt out of `cubins` if device code needs it; else gives an empty cubin in its place. The
/// toolkit's own would let nvlink add code that the program does not register.
fn take_device_runtime(builder: &mut JobBuilder, cubins: &mut Vec<InputFile>) -> InputFile {
    let mut sources = builder.job.inputs.iter().map(|input| input.source);
    let runtime =
        sources.find(|source| source.role == Role::Forced && source.code.is_cuda_device_runtime());
    let position = runtime.and_then(|runtime| {
        cubins.iter().position(|cubin| builder.steps.files[cubin.id].origin == runtime.name())
    });
    match position {
        Some(position) => cubins.remove(position),
        None => empty_cubin(builder),
    }
}
