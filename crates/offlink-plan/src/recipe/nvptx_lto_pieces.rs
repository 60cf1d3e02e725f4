//! The steps of a job of NVIDIA's LTO IR that is cut: nvlink's optimiser and ptxas for each piece, and then a
//! link of their cubins.

use std::ffi::OsString;

use offlink_formats::Content;
use offlink_formats::elf::Placeholders;

use super::builder::JobBuilder;
use super::command::{Command, InputFile, args};
use super::nvidia_tools::{self, Compilation};
use super::nvptx_lto::add_optimiser;
use crate::error::Error;
use crate::finish::Finish;
use crate::ids::WorkFileId;
use crate::nvidia_ir::{IrFile, Piece, PieceOptions, Request};
use crate::step::{Arg, Contents, Tool};
use crate::user_options::Effect;

/// The bytes of bitcode that cost as much as one instruction, so that all steps' weights can be compared.
const WEIGHT_PER_INSTRUCTION: u64 = 24;
/// In spite of `-r`, CUDA 12 would make all functions and weak variables local, and drop those that no kernel uses.
const KEEP_LINKAGE: &str = "-Xnvvm=--force-device-c";
/// Without `--kernels-used`, nvlink keeps all kernels. No name has a dot.
const NO_KERNEL: &str = "no.kernel";

/// Adds the step that writes all of `file` as PTX. Without optimisation that is quick, and hides no reference.
pub(super) fn scan(builder: &mut JobBuilder, file: &IrFile) -> Result<WorkFileId, Error> {
    let mut command = emit_ptx(builder)?;
    command.args.extend(args!["-r", "-Xnvvm=-opt=0", KEEP_LINKAGE, fat_binary(builder, file)]);
    command.weight = file.fat_binary.len() as u64;
    Ok(builder.add_step(command, &format!("{}.ptx", short_digest(file)), file.origin.clone()))
}

pub(super) fn link(
    builder: &mut JobBuilder,
    request: &Request,
    pieces: &[Piece],
) -> Result<WorkFileId, Error> {
    let cubins = pieces.iter().map(|piece| compile(builder, request, piece));
    let cubins = cubins.collect::<Result<Vec<_>, _>>()?;
    join(builder, &cubins)
}

/// Adds steps with the tools and the user's options of [`link`], and no code.
pub(super) fn outline(builder: &mut JobBuilder) -> Result<WorkFileId, Error> {
    let command = emit_ptx(builder)?;
    let id = builder.add_step(command, "outline.ptx", builder.image_origin());
    let ptx = InputFile { id, content: Content::Ptx, size: 0 };
    let options =
        PieceOptions { ptxas: builder.settings.options.ptxas.clone(), ..Default::default() };
    let cubin = assemble(builder, ptx, "outline", &options);
    join(builder, &[cubin])
}

fn join(builder: &mut JobBuilder, cubins: &[InputFile]) -> Result<WorkFileId, Error> {
    let mut command = Compilation::of(builder)?.begin_link(builder);
    command.add_inputs(cubins);
    for option in builder.settings.options.user_options() {
        if option.effect == Effect::Image {
            command.add_user_option(option);
        }
    }
    Ok(builder.add_last_step(command))
}

fn compile(builder: &mut JobBuilder, request: &Request, piece: &Piece) -> Result<InputFile, Error> {
    let origin = describe(request, piece);
    let size = piece.size * WEIGHT_PER_INSTRUCTION;
    let first_step = builder.steps.steps.next_key();

    let mut command = emit_ptx(builder)?;
    command.weight = size;
    if let Some(count) = &request.options.max_registers {
        command.push(format!("-maxrregcount={count}"));
    }
    // The names of templates are too long for a command line.
    let kept =
        builder.add_file(&format!("{}.txt", piece.name), "what is kept", kept_names(piece).into());
    command.push(Arg::Input("--options-file=".into(), kept));
    for &file in &piece.files {
        command.push(fat_binary(builder, &request.files[file]));
    }
    let id = builder.add_step(command, &format!("{}.ptx", piece.name), origin.clone());
    builder.steps.files[id].contents = Contents::Produced(Some(Finish::IrPtx(piece.edit.clone())));

    let ptx = InputFile { id, content: Content::Ptx, size };
    let cubin = assemble(builder, ptx, &piece.name, &request.options);
    builder.steps.files[cubin.id].contents =
        Contents::Produced(Some(Finish::Cubin(Placeholders::default())));
    for step in &mut builder.steps.steps[first_step..] {
        step.piece = Some(origin.clone());
    }
    Ok(cubin)
}

fn emit_ptx(builder: &JobBuilder) -> Result<Command, Error> {
    let args = args!["-arch", builder.job.target.to_string(), "-o", Arg::Output(""), "--emit-ptx"];
    let mut command = Command::new(Tool::Nvlink, args);
    add_optimiser(builder, &mut command)?;
    Ok(command)
}

fn assemble(
    builder: &mut JobBuilder,
    ptx: InputFile,
    name: &str,
    options: &PieceOptions,
) -> InputFile {
    let mut arguments: Vec<OsString> = Vec::new();
    if options.has_lines {
        arguments.push("-lineinfo".into());
    }
    if let Some(count) = &options.max_registers {
        arguments.push(format!("-maxrregcount={count}").into());
    }
    arguments.extend_from_slice(&options.ptxas);
    // With `-c`, every call would follow the ABI, which takes more registers than the whole link does.
    nvidia_tools::assemble_as(builder, "-ewp", ptx, &format!("{name}.cubin"), arguments)
}

fn kept_names(piece: &Piece) -> Vec<u8> {
    let mut text = format!("--kernels-used {NO_KERNEL}\n");
    for kernel in &piece.kernels {
        text += &format!("--kernels-used {kernel}\n");
    }
    for variable in &piece.protected {
        text += &format!("--variables-used {variable}\n");
    }
    text.into()
}

/// It is named by its contents, so that its place in the link is in no key.
fn fat_binary(builder: &mut JobBuilder, file: &IrFile) -> Arg {
    let name = format!("{}.fatbin", short_digest(file));
    Arg::Input(String::new(), builder.steps.given(name, &file.origin, file.fat_binary.into()))
}

fn short_digest(file: &IrFile) -> String {
    file.digest.to_hex()[..16].into()
}

fn describe(request: &Request, piece: &Piece) -> String {
    let first = &request.files[piece.home[0]].origin;
    match piece.home.len() - 1 {
        _ if piece.kernels.is_empty() => format!("data of {first}"),
        0 => first.clone(),
        others => format!("{first} and {others} more"),
    }
}
