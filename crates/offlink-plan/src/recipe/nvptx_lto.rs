//! LTO of nvcc's objects: one run of `nvlink -dlto`, which also joins the job's other cubins.
//!
//! nvlink is given the host objects, as by nvcc. Given their fat binaries beside any cubin, that of
//! CUDA 13.2 leaves out all optimised code and still succeeds.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::nvptx::{self, Compilation};
use super::{InputFile, Recipe, args, input_args};
use crate::step::{Arg, FileId};
use crate::{Error, JobInput, Role};

/// The optimiser that nvlink loads, below the toolkit's `nvvm` directory.
pub const LIBNVVM: &str = "lib64/libnvvm.so";
/// nvlink expects this in the name of its last input, and leaves that out if nothing launches a kernel.
const DEVICE_RUNTIME: &str = "libcudadevrt";

/// Whether `input` reaches nvlink inside its host object.
pub(super) fn takes(recipe: &Recipe, input: &JobInput) -> bool {
    recipe.uses_nvidia_lto && input.has_nvidia_ir(&recipe.job.target)
}

/// Adds the step that links the objects with IR, and `cubins`, into the image.
pub(super) fn link(
    recipe: &mut Recipe,
    compilation: &Compilation,
    mut cubins: Vec<InputFile>,
) -> Result<FileId, Error> {
    let mut objects: Vec<_> =
        recipe.job.inputs.iter().filter(|input| takes(recipe, input)).collect();
    objects.dedup_by_key(|input| input.index);
    if let Some(option) = &recipe.settings.options.untranslated {
        return Err(objects[0].unusable(format!(
            "NVIDIA's LTO cannot be done through clang, which the option {} needs",
            option.display()
        )));
    }

    // Other objects' kernels are not in the host information, so nvlink would take them for unused.
    let mut args = args!["-dlto", "--ignore-host-info"];
    let mut plugins = Vec::new();
    let names_nvvm = |word: &std::ffi::OsString| word.as_bytes().contains_str("-nvvmpath");
    if !recipe.settings.options.linker.words.iter().any(names_nvvm) {
        let nvvm: &Path = recipe.environment.nvvm.as_deref().ok_or_else(|| {
            objects[0].unusable(format!(
                "its LTO needs nvvm/{LIBNVVM}, which the CUDA toolkit of nvlink lacks; name another with --cuda-path"
            ))
        })?;
        args.push(Arg::Text(["-nvvmpath=".as_ref(), nvvm.as_os_str()].into_iter().collect()));
        plugins.push(nvvm.join(LIBNVVM));
    }
    let mut weight = 0;
    for (number, input) in objects.iter().enumerate() {
        let name = recipe.file_name(&format!("{number}.lto.o"));
        let id = recipe.steps.given(name, input.source.name, input.source.code.object.into());
        args.push(Arg::Input(String::new(), id));
        weight += input.image.size();
    }
    let runtime = device_runtime(recipe, &mut cubins);
    args.extend(input_args(&cubins).chain(recipe.linker_files()).chain(input_args(&[runtime])));

    let image = compilation.join(recipe, args);
    if let Some(step) = recipe.steps.steps.last_mut() {
        (step.weight, step.plugins) = (weight, plugins);
    }
    Ok(image)
}

/// Takes cudadevrt out of `cubins` if device code needs it; else gives an empty cubin in its place. The
/// toolkit's own would let nvlink add code that the program does not register.
fn device_runtime(recipe: &mut Recipe, cubins: &mut Vec<InputFile>) -> InputFile {
    let is_runtime = |input: &&JobInput| {
        input.source.role == Role::Forced && input.source.code.is_cuda_device_runtime()
    };
    let origin = recipe.job.inputs.iter().find(is_runtime).map(|input| input.source.name);
    let position =
        cubins.iter().position(|cubin| Some(&*recipe.steps.files[cubin.id].origin) == origin);
    let cubin = match position {
        Some(position) => cubins.remove(position),
        None => nvptx::empty_cubin(recipe),
    };
    recipe.steps.files[cubin.id].name = recipe.file_name(&format!("{DEVICE_RUNTIME}.cubin"));
    cubin
}
