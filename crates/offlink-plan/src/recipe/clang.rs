//! The way for what has no direct recipe: let clang choose and run the linker, as upstream does.

use offlink_formats::{Arch, Family, OffloadKind};

use super::{InputFile, Recipe, args, bitcode_size, input_args};
use crate::step::{Arg, FileId, Tool};

pub(super) fn link(recipe: &mut Recipe, files: &[InputFile], for_linker: Vec<Arg>) -> FileId {
    let (options, target) = (&recipe.settings.options, &recipe.job.target);
    recipe.doubt("a link through clang");
    let weight = bitcode_size(files);
    let mut args =
        args!["--no-default-config", format!("--target={}", target.triple), "-o", Arg::Output("")];
    args.extend(args!["-dumpdir", recipe.report_prefix()]);
    args.extend(match &target.arch {
        Arch::Generic => None,
        // Clang 19 would hand lld the features as part of the processor's name.
        Arch::Amdgpu(id) => Some(format!("-mcpu={}", id.processor).into()),
        arch => Some(format!("-march={arch}").into()),
    });
    match recipe.family() {
        Family::Amdgpu => args.push("-flto".into()),
        Family::Cpu if weight > 0 || options.lto => {
            args.extend(args!["-shared", "-flto", "-fuse-ld=lld"])
        }
        Family::Cpu => args.push("-shared".into()),
        Family::Nvptx => {
            args.extend(recipe.environment.cuda_path.iter().map(|path| {
                Arg::Text(["--cuda-path=".as_ref(), path.as_os_str()].into_iter().collect())
            }));
        }
        Family::Other if recipe.job.kinds.contains(&OffloadKind::Sycl) => {
            let [triple, arch] =
                [format!("-triple={}", target.triple), format!("-arch={}", target.arch)];
            args.extend(args!["--sycl-link", "-Xlinker", triple, "-Xlinker", arch]);
        }
        Family::Other => {}
    }
    args.extend(options.compiler.iter().map(Arg::from));

    let mut linker: Vec<Arg> = Vec::new();
    // It would compile a file that is named `.bc`. For SPIR-V it has to see the inputs itself.
    match recipe.family() {
        Family::Other => args.extend(input_args(files)),
        _ => linker.extend(input_args(files)),
    }
    linker.extend(recipe.linker_files().into_iter().chain(for_linker));
    if weight > 0 && recipe.family() != Family::Other {
        linker.extend(recipe.lto_options());
    }
    linker.extend(recipe.user_args(recipe.linker_options()));
    args.extend(linker.into_iter().flat_map(|arg| ["-Xlinker".into(), arg]));
    recipe.last_step(Tool::Clang, args, weight)
}
