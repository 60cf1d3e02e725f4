//! The steps of a job that is cut: LTO for each piece, and then a link of their objects.

use offlink_formats::{Content, Family};
use offlink_split::{Cut, Piece};

use super::builder::JobBuilder;
use super::command::{BitcodeTraits, Command, InputFile, args, bitcode_size};
use super::nvidia_tools::{self, Compilation};
use super::{amdgpu, cpu, piece_options};
use crate::error::Error;
use crate::ids::WorkFileId;
use crate::job::Job;
use crate::step::{Arg, Tool};

/// Returns the pieces' objects, and the image.
///
/// The device libraries are not passed to the last link: their members are in the pieces already,
/// and a second copy would have variables of its own.
pub(super) fn link(
    builder: &mut JobBuilder,
    cut: &Cut,
) -> Result<(Vec<WorkFileId>, WorkFileId), Error> {
    let nvptx = match builder.family() {
        Family::Nvptx => Some(Compilation::of(builder)?),
        _ => None,
    };
    let mut objects = Vec::new();
    for piece in &cut.pieces {
        objects.push(compile(builder, piece, nvptx.as_ref()));
    }

    let image = if let Some(compilation) = &nvptx {
        let mut command = compilation.begin_link(builder);
        command.add_inputs(&objects);
        nvidia_tools::finish_link(builder, command)
    } else if builder.family() == Family::Amdgpu {
        let mut command = amdgpu::link_command();
        command.add_inputs(&objects);
        hide_shared_names(builder, cut, &mut command);
        amdgpu::finish_link(builder, command)
    } else {
        let mut command = cpu::begin_link(builder, Tool::Lld);
        command.add_inputs(&objects);
        hide_shared_names(builder, cut, &mut command);
        cpu::finish_link(builder, command)
    };
    Ok((objects.iter().map(|object| object.id).collect(), image))
}

/// Adds the steps from the modules of `piece` to its object.
fn compile(builder: &mut JobBuilder, piece: &Piece, nvptx: Option<&Compilation>) -> InputFile {
    let mut modules = Vec::new();
    for (number, (input, bytes)) in piece.modules.iter().enumerate() {
        let suffix = format!("{}.{number}.bc", piece.name);
        let origin = builder.job.inputs[*input].source.name();
        let id = builder.add_file(&suffix, origin, bytes.clone().into());
        modules.push(InputFile { id, content: Content::Bitcode, size: bytes.len() as u64 });
    }
    let origin = describe(builder.job, piece);
    let first_step = builder.steps.steps.next_key();
    let object = match nvptx {
        Some(compilation) => {
            let bitcode = BitcodeTraits::default();
            compilation.compile(builder, &modules, bitcode, &piece.name, origin.clone())
        }
        None => compile_with_lld(builder, &modules, &piece.name, origin.clone()),
    };
    for step in &mut builder.steps.steps[first_step..] {
        step.piece = Some(origin.clone());
    }
    object
}

fn describe(job: &Job, piece: &Piece) -> String {
    let [first, others @ ..] = &piece.home[..] else { return "the constructors".into() };
    let first = job.inputs[*first].source.name();
    match others.len() {
        0 => first.into(),
        count => format!("{first} and {count} more"),
    }
}

fn compile_with_lld(
    builder: &mut JobBuilder,
    modules: &[InputFile],
    name: &str,
    origin: String,
) -> InputFile {
    // lld writes nothing there, but names the files of --save-temps after it.
    let output = if builder.environment.save_temps { Arg::Output("") } else { "/dev/null".into() };
    // The first option stops lld after LTO, before it would reject references to other pieces.
    let args = args![
        "--thinlto-index-only",
        "--no-dependent-libraries",
        "-shared",
        "-o",
        output,
        Arg::Output("--lto-obj-path=")
    ];
    let size = bitcode_size(modules);
    let mut command = Command::new(Tool::Lld, args);
    command.weight = size;
    piece_options::add_to_piece(builder, &mut command);
    command.add_inputs(modules);
    let id = builder.add_step(command, &format!("{name}.o"), origin);
    InputFile { id, content: Content::Elf, size }
}

/// Gives lld a version script that keeps the image from exporting what only its pieces share.
fn hide_shared_names(builder: &mut JobBuilder, cut: &Cut, command: &mut Command) {
    if cut.hidden.is_empty() {
        return;
    }
    let mut script = b"{ local:\n".to_vec();
    for name in &cut.hidden {
        script.extend_from_slice(b"  \"");
        script.extend_from_slice(name);
        script.extend_from_slice(b"\";\n");
    }
    script.extend_from_slice(b"};\n");
    let id = builder.add_file("hidden.txt", "the names that pieces share", script.into());
    command.push(Arg::Input("--version-script=".into(), id));
}
