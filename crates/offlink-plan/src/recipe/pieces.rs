//! The steps of a job that is cut: LTO for each piece, and then a link of their objects.

use offlink_formats::{Content, Family, stand_in};
use offlink_split::{Cut, ModuleId, Piece};

use super::builder::JobBuilder;
use super::command::{BitcodeTraits, Command, InputFile, args, bitcode_size};
use super::nvidia_tools::{self, Compilation};
use super::{amdgpu, cpu, piece_options};
use crate::error::Error;
use crate::finish::Finish;
use crate::ids::WorkFileId;
use crate::job::Job;
use crate::step::{Arg, Contents, Tool};

/// Returns the pieces' objects, and the image.
///
/// The device libraries are not passed to the last link: their members are in the pieces already,
/// and a second copy would have variables of its own.
pub(super) fn link(
    builder: &mut JobBuilder,
    cut: &Cut,
) -> Result<(Vec<WorkFileId>, WorkFileId), Error> {
    if let [piece] = &cut.pieces[..]
        && piece.placeholders.is_empty()
        && piece.twins.is_empty()
        && builder.family() == Family::Amdgpu
    {
        let slices = add_slices(builder, piece);
        let command = amdgpu::compile_and_link(builder, &slices);
        return Ok((Vec::new(), amdgpu::finish_link(builder, command)));
    }
    compile_and_join(builder, &cut.pieces, &cut.hidden)
}

/// Adds steps with all the options that [`link`] may use, and no code.
pub(super) fn outline(builder: &mut JobBuilder) -> Result<WorkFileId, Error> {
    if builder.family() == Family::Amdgpu {
        let command = amdgpu::compile_and_link(builder, &[]);
        builder.add_step(command, "outline", builder.image_origin());
    }
    let (_, image) = compile_and_join(builder, &[Piece::default()], &[])?;
    Ok(image)
}

fn compile_and_join(
    builder: &mut JobBuilder,
    pieces: &[Piece],
    hidden: &[Vec<u8>],
) -> Result<(Vec<WorkFileId>, WorkFileId), Error> {
    let nvptx = match builder.family() {
        Family::Nvptx => Some(Compilation::of(builder)?),
        _ => None,
    };
    let mut command = match &nvptx {
        Some(compilation) => compilation.begin_link(builder),
        None if builder.family() == Family::Amdgpu => amdgpu::link_command(),
        None => cpu::begin_link(builder, Tool::Lld),
    };
    let mut objects = Vec::new();
    let mut stand_ins = Vec::new();
    for piece in pieces {
        let mut modules = add_slices(builder, piece);
        modules.extend(piece.stand_ins.iter().filter_map(|&position| stand_ins[position]));
        let stood_in = Vec::from_iter(piece.stand_ins.iter().filter_map(|&at| pieces[at].probed));
        let object = compile(builder, piece, &modules, &stood_in, nvptx.as_ref());
        stand_ins.push(piece.probed.map(|_| add_stand_in(builder, piece)));
        objects.push(object.id);
        if piece.is_optional {
            command.args.extend(args![
                "--start-lib",
                Arg::Input(String::new(), object.id),
                "--end-lib"
            ]);
        } else {
            command.add_inputs(&[object]);
        }
    }
    if nvptx.is_some() {
        return Ok((objects, nvidia_tools::finish_link(builder, command)));
    }
    hide_shared_names(builder, hidden, &mut command);
    let image = match builder.family() {
        Family::Amdgpu => amdgpu::finish_link(builder, command),
        _ => cpu::finish_link(builder, command),
    };
    Ok((objects, image))
}

fn add_slices(builder: &mut JobBuilder, piece: &Piece) -> Vec<InputFile> {
    let mut files = Vec::new();
    for (number, (module, slice)) in piece.slices.iter().enumerate() {
        let name = builder.file_name(&format!("{}.{number}.bc", piece.name));
        let origin = builder.job.inputs[module.0].source.name().into();
        let id = builder.steps.add_file(name, origin, Contents::Slice(slice.clone()));
        files.push(InputFile { id, content: Content::Bitcode, size: slice.size });
    }
    files
}

/// Adds the steps from the `modules` of `piece` to its object. They have stand-ins for the functions `stood_in`.
fn compile(
    builder: &mut JobBuilder,
    piece: &Piece,
    modules: &[InputFile],
    stood_in: &[&'static [u8]],
    nvptx: Option<&Compilation>,
) -> InputFile {
    let origin = describe(builder.job, piece);
    let first_step = builder.steps.steps.next_key();
    let object = match nvptx {
        Some(compilation) => {
            let bitcode = BitcodeTraits::default();
            compilation.compile(builder, modules, bitcode, &piece.name, origin.clone())
        }
        None => compile_with_lld(builder, modules, &piece.name, origin.clone()),
    };
    for step in &mut builder.steps.steps[first_step..] {
        step.piece = Some(origin.clone());
        let names = piece.placeholders.clone();
        let finish = match step.tool {
            Tool::NvlinkWrapper => Finish::Ptx(names),
            Tool::Ptxas => Finish::Cubin(names),
            _ if piece.probed.is_some() => Finish::Probed(names),
            _ => Finish::Object { names, stood_in: stood_in.into(), twins: piece.twins.clone() },
        };
        builder.steps.files[step.output].contents = Contents::Produced(Some(finish));
    }
    object
}

/// Follows the step that compiles the probed `piece`. Returns the bitcode that its callers get.
fn add_stand_in(builder: &mut JobBuilder, piece: &Piece) -> InputFile {
    const ORIGIN: &str = "a stand-in";
    let bitcode = |id| InputFile { id, content: Content::Bitcode, size: 1 };
    let (real, name) = (builder.steps.steps.len() - 1, format!("{}.stand-in", piece.name));
    let contents = Contents::Produced(Some(Finish::Trial));
    let file_name = builder.file_name(&format!("{name}.bc"));
    let trial = builder.steps.add_file(file_name, ORIGIN.into(), contents);
    let stand_in = compile_with_lld(builder, &[bitcode(trial)], &name, ORIGIN.into()).id;
    builder.steps.files[stand_in].contents = Contents::Produced(Some(Finish::StandIn));

    let [real, tried] = &mut builder.steps.steps.raw[real..] else {
        unreachable!("one step was added")
    };
    real.by_product = Some(trial);
    tried.piece = Some(ORIGIN.into());
    for step in [real, tried] {
        step.args.push(stand_in::KEEP_BITCODE.into());
    }
    bitcode(stand_in)
}

fn describe(job: &Job, piece: &Piece) -> String {
    let name = |module: &ModuleId| job.inputs[module.0].source.name();
    match &piece.home[..] {
        _ if !piece.has_code => "data".into(),
        [] => "the constructors".into(),
        [only] => name(only).into(),
        [first, others @ ..] => format!("{} and {} more", name(first), others.len()),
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
fn hide_shared_names(builder: &mut JobBuilder, hidden: &[Vec<u8>], command: &mut Command) {
    if hidden.is_empty() {
        return;
    }
    let mut script = b"{ local:\n".to_vec();
    for name in hidden {
        script.extend_from_slice(b"  \"");
        script.extend_from_slice(name);
        script.extend_from_slice(b"\";\n");
    }
    script.extend_from_slice(b"};\n");
    let id = builder.add_file("hidden.txt", "the names that pieces share", script.into());
    command.push(Arg::Input("--version-script=".into(), id));
}
