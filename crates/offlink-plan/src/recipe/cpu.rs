//! A CPU as the device: the image is a shared library, linked against the program's own libraries.

use offlink_formats::{Arch, Triple};

use super::builder::JobBuilder;
use super::clang;
use super::command::{Command, args, bitcode_size, external, joined};
use super::inputs::add_input_files;
use crate::environment::HostRuntime;
use crate::error::Error;
use crate::ids::WorkFileId;
use crate::step::{Arg, Tool};

/// `-Bsymbolic` keeps the image's variables apart from the program's own.
const OPTIONS: [&str; 3] = ["--no-undefined", "-shared", "-Bsymbolic"];

pub(super) fn link(builder: &mut JobBuilder) -> Result<WorkFileId, Error> {
    let (files, bitcode) = add_input_files(builder)?;
    let options = &builder.settings.options;
    let environment = builder.environment;
    let runtime = &environment.host_runtime;
    let is_host = builder.job.target.triple == environment.host;
    if !is_host || runtime.start_files.is_none() || options.untranslated.is_some() {
        let mut for_linker = Vec::from(OPTIONS.map(Arg::from));
        if is_host {
            for_linker.extend(libraries(runtime));
            // A command line that is not a whole program's lacks what compiled OpenMP code calls.
            if let Some(directory) = &runtime.openmp_directory {
                for_linker.extend(args!["-L", directory, "--as-needed", "-lomp", "-lm"]);
            }
        }
        return Ok(clang::link(builder, &files, bitcode, for_linker));
    }

    let weight = bitcode_size(&files);
    // The system's linker knows only the processor that it runs on.
    let is_cross = environment.host.architecture() != Triple::native_architecture();
    let tool = if weight > 0 || options.lto || is_cross { Tool::Lld } else { Tool::SystemLinker };
    let mut command = begin_link(builder, tool);
    command.weight = weight;
    command.note_bitcode(bitcode);
    command.add_inputs(&files);
    builder.add_linker_files(&mut command);
    if tool == Tool::Lld {
        command.args.extend(code_generation(builder));
        builder.add_lto_options(&mut command);
    }
    Ok(finish_link(builder, command))
}

pub(super) fn code_generation(builder: &JobBuilder) -> Vec<Arg> {
    match &builder.job.target.arch {
        Arch::Generic => Vec::new(),
        arch => args![format!("-plugin-opt=mcpu={arch}")],
    }
}

/// The command that links the image, up to where its inputs go.
pub(super) fn begin_link(builder: &JobBuilder, tool: Tool) -> Command {
    let args = args!["--hash-style=gnu", "--build-id", "--eh-frame-hdr", "-o", Arg::Output("")];
    let mut command = Command::new(tool, args);
    command.args.extend(OPTIONS.map(Arg::from));
    if tool == Tool::Lld {
        command.push("--no-dependent-libraries");
    }
    if let Some([crti, crtbegin, _, _]) = &builder.environment.host_runtime.start_files {
        command.args.extend([external(crti), external(crtbegin)]);
    }
    command
}

/// Adds what follows the inputs to the command from [`begin_link`], and makes it the last step.
pub(super) fn finish_link(builder: &mut JobBuilder, mut command: Command) -> WorkFileId {
    let runtime = &builder.environment.host_runtime;
    command.args.extend(libraries(runtime));
    if let Some(reason) = &runtime.uncacheable {
        command.mark_uncacheable(reason.clone());
    }
    command.add_user_options(builder.linker_options());
    if let Some([_, _, crtend, crtn]) = &runtime.start_files {
        command.args.extend([external(crtend), external(crtn)]);
    }
    builder.add_last_step(command)
}

/// Members are taken on demand only: the host's copy of a device function would clash.
fn libraries(runtime: &HostRuntime) -> Vec<Arg> {
    let mut args = Vec::new();
    for path in &runtime.rpaths {
        args.extend(args!["-rpath", path]);
    }
    args.push("--start-group".into());
    for library in &runtime.libraries {
        if runtime.nameless.contains(library)
            && let Some(directory) = library.parent()
            && let Some(name) = library.file_name()
        {
            // Given by path, it would be recorded with that path.
            args.extend(args!["-L", directory, "-l", joined(":", name)]);
        } else {
            args.push(external(library));
        }
    }
    args.push("--end-group".into());
    args
}
