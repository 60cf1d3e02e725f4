//! LTO of nvcc's objects: one run of `nvlink -dlto`, which also joins the job's other cubins.
//!
//! nvlink is given the host objects, as by nvcc. Given their fat binaries beside any cubin, that of
//! CUDA 13.2 leaves out all optimised code and still succeeds.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use super::builder::JobBuilder;
use super::command::{InputFile, args, joined};
use super::nvidia_tools::{Compilation, empty_cubin, finish_link};
use crate::environment::LIBNVVM;
use crate::error::{Error, ImageProblem};
use crate::ids::WorkFileId;
use crate::source::Role;
use crate::step::Arg;

/// nvlink expects this in the name of its last input, and leaves that out if nothing launches a kernel.
const DEVICE_RUNTIME: &str = "libcudadevrt";

/// Adds the step that links the objects with IR, and `cubins`, into the image.
pub(super) fn link(
    builder: &mut JobBuilder,
    compilation: &Compilation,
    mut cubins: Vec<InputFile>,
) -> Result<WorkFileId, Error> {
    let options = &builder.settings.options;
    let mut objects: Vec<_> =
        builder.job.inputs.iter().filter(|input| builder.is_nvidia_lto_input(input)).collect();
    objects.dedup_by_key(|input| input.source_id);
    if let Some(option) = options.untranslated.clone() {
        return Err(objects[0].unusable(ImageProblem::NvidiaLtoThroughClang { option }));
    }

    let mut command = compilation.begin_link(builder);
    // Other objects' kernels are not in the host information, so nvlink would take them for unused.
    command.args.extend(args!["-dlto", "--ignore-host-info"]);
    let user_names_nvvm = options
        .linker
        .arguments
        .iter()
        .any(|argument| argument.as_bytes().contains_str("-nvvmpath"));
    if !user_names_nvvm {
        let Some(nvvm) = &builder.environment.nvvm else {
            return Err(objects[0].unusable(ImageProblem::MissingNvvm { library: LIBNVVM }));
        };
        command.push(joined("-nvvmpath=", nvvm));
        command.plugins.push(nvvm.join(LIBNVVM));
    }
    for (number, input) in objects.iter().enumerate() {
        let object = input.source.code.object.into();
        let id = builder.add_file(&format!("{number}.lto.o"), input.source.name(), object);
        command.push(Arg::Input(String::new(), id));
        command.weight += input.image.size();
    }
    let runtime = take_device_runtime(builder, &mut cubins);
    command.add_inputs(&cubins);
    builder.add_linker_files(&mut command);
    command.add_inputs(&[runtime]);
    Ok(finish_link(builder, command))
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
    let cubin = match position {
        Some(position) => cubins.remove(position),
        None => empty_cubin(builder),
    };
    builder.steps.files[cubin.id].name = builder.file_name(&format!("{DEVICE_RUNTIME}.cubin"));
    cubin
}
