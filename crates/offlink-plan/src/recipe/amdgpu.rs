//! AMD GPUs: one run of lld, which compiles the bitcode and links a shared object.

use offlink_formats::Arch;

use super::{Recipe, args, bitcode_size, clang, input_args};
use crate::Error;
use crate::step::{Arg, FileId, Tool};

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    let files = recipe.input_files()?;
    let options = &recipe.settings.options;
    // lld takes neither the processor nor the features from the bitcode.
    let mut target = Vec::new();
    if let Arch::Amdgpu(id) = &recipe.job.target.arch {
        let features: Vec<_> = id.features().map(|(name, sign)| format!("{sign}{name}")).collect();
        target.push(format!("-plugin-opt=mcpu={}", id.processor).into());
        target.extend(
            (!features.is_empty())
                .then(|| format!("-plugin-opt=-mattr={}", features.join(",")).into()),
        );
    }
    if options.untranslated.is_some() {
        return Ok(clang::link(recipe, &files, target));
    }

    let mut args =
        args!["--no-undefined", "--no-dependent-libraries", "-shared", "-o", Arg::Output];
    args.extend(target);
    args.extend(recipe.lto_options());
    args.extend(options.level.map(|level| format!("--lto-CGO{level}").into()));
    if let Some(count) = options.partitions.as_ref().filter(|_| !recipe.jit) {
        args.push(format!("--lto-partitions={}", count.display()).into());
    }
    args.extend(input_args(&files));
    args.extend(recipe.linker_files());
    args.extend(recipe.user_args(recipe.linker_options()));
    Ok(recipe.last_step(Tool::Lld, args, bitcode_size(&files)))
}
