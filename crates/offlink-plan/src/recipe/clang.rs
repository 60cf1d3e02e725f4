//! The recipe for what has no direct one: let clang choose and run the linker, as upstream does.

use offlink_formats::{Arch, Family, OffloadKind};

use super::builder::JobBuilder;
use super::command::{BitcodeTraits, Command, InputFile, args, bitcode_size, joined};
use crate::ids::WorkFileId;
use crate::step::{Arg, Tool};
use crate::uncacheable::Uncacheable;

pub(super) fn link(
    builder: &mut JobBuilder,
    files: &[InputFile],
    bitcode: BitcodeTraits,
    for_linker: Vec<Arg>,
) -> WorkFileId {
    let triple = format!("--target={}", builder.job.target.triple);
    let mut clang =
        Command::new(Tool::Clang, args!["--no-default-config", triple, "-o", Arg::Output("")]);
    clang.weight = bitcode_size(files);
    clang.note_bitcode(bitcode);
    clang.mark_uncacheable(Uncacheable::ThroughClang);
    clang.args.extend(args!["-dumpdir", builder.report_prefix()]);
    add_target_options(builder, &mut clang);
    clang.args.extend(builder.settings.options.compiler.iter().map(Arg::from));

    // Only the arguments of this command are used.
    let mut linker = Command::new(Tool::Lld, Vec::new());
    // Clang would compile a file that is named `.bc`. For SPIR-V it has to see the inputs itself.
    if builder.family() == Family::Other {
        clang.add_inputs(files);
    } else {
        linker.add_inputs(files);
    }
    builder.add_linker_files(&mut linker);
    linker.args.extend(for_linker);
    if clang.weight > 0 && builder.family() != Family::Other {
        builder.add_lto_options(&mut linker);
    }
    linker.add_user_options(builder.linker_options());
    for arg in linker.args {
        clang.push("-Xlinker");
        clang.push(arg);
    }
    builder.add_last_step(clang)
}

fn add_target_options(builder: &JobBuilder, clang: &mut Command) {
    let target = &builder.job.target;
    match &target.arch {
        Arch::Generic => {}
        // Clang 19 would hand lld the features as part of the processor's name.
        Arch::Amdgpu(id) => clang.push(format!("-mcpu={}", id.processor)),
        arch => clang.push(format!("-march={arch}")),
    }
    match builder.family() {
        Family::Amdgpu => clang.push("-flto"),
        Family::Cpu => {
            clang.push("-shared");
            if clang.weight > 0 || builder.settings.options.lto {
                clang.args.extend(args!["-flto", "-fuse-ld=lld"]);
            }
        }
        Family::Nvptx => {
            if let Some(path) = &builder.environment.cuda_path {
                clang.push(joined("--cuda-path=", path));
            }
        }
        Family::Other => {
            if builder.job.kinds.contains(&OffloadKind::Sycl) {
                let triple = format!("-triple={}", target.triple);
                let arch = format!("-arch={}", target.arch);
                clang.args.extend(args!["--sycl-link", "-Xlinker", triple, "-Xlinker", arch]);
            }
        }
    }
}
