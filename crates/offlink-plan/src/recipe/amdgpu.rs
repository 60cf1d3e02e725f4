//! AMD GPUs: one run of lld, which compiles the bitcode and links a shared object.

use offlink_formats::Arch;

use super::{Recipe, args, bitcode_size, clang, input_args};
use crate::Error;
use crate::step::{Arg, FileId, Tool};

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    let files = recipe.input_files()?;
    let options = &recipe.settings.options;
    if options.untranslated.is_some() {
        return Ok(clang::link(recipe, &files, code_generation(recipe)));
    }
    let mut args = code_generation(recipe);
    args.extend(recipe.lto_options());
    if let Some(count) = options.partitions.as_ref().filter(|_| !recipe.jit) {
        args.push(format!("--lto-partitions={}", count.display()).into());
    }
    args.extend(input_args(&files));
    args.extend(recipe.linker_files());
    args.extend(recipe.user_args(recipe.linker_options()));
    Ok(join(recipe, args, bitcode_size(&files)))
}

/// Adds the step that links `inputs` into the image.
pub(super) fn join(recipe: &mut Recipe, inputs: Vec<Arg>, weight: u64) -> FileId {
    let args =
        args!["--no-undefined", "--no-dependent-libraries", "-shared", "-o", Arg::Output("")];
    recipe.last_step(Tool::Lld, [args, inputs].concat(), weight)
}

/// lld takes neither the processor nor the features from the bitcode.
pub(super) fn code_generation(recipe: &Recipe) -> Vec<Arg> {
    let mut args = Vec::from_iter(
        recipe.settings.options.level.map(|level| format!("--lto-CGO{level}").into()),
    );
    if let Arch::Amdgpu(id) = &recipe.job.target.arch {
        let features: Vec<_> = id.features().map(|(name, sign)| format!("{sign}{name}")).collect();
        args.push(format!("-plugin-opt=mcpu={}", id.processor).into());
        args.extend(
            (!features.is_empty())
                .then(|| format!("-plugin-opt=-mattr={}", features.join(",")).into()),
        );
    }
    args
}
