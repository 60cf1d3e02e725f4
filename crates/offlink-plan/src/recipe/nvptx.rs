//! NVIDIA GPUs: bitcode becomes PTX, PTX becomes cubins, and nvlink joins all cubins.
//!
//! lld cannot read NVPTX bitcode, so the first step is `clang-nvlink-wrapper --lto-emit-asm`.
//! A job of cubins alone starts no LLVM program.

use bstr::ByteSlice;
use offlink_formats::{Arch, Content, HostInfo, label};

use super::builder::JobBuilder;
use super::command::InputFile;
use super::inputs::add_input_files;
use super::nvidia_tools::{Compilation, assemble, empty_cubin, finish_link};
use super::{clang, nvptx_lto};
use crate::error::{Error, ImageProblem};
use crate::finish::Finish;
use crate::ids::WorkFileId;
use crate::job::Job;
use crate::step::Contents;

pub(super) fn link(builder: &mut JobBuilder) -> Result<WorkFileId, Error> {
    check_cubins(builder.job)?;
    let compilation = Compilation::of(builder)?;
    let (files, bitcode) = add_input_files(builder)?;
    let (bitcode_files, other_files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.content == Content::Bitcode);
    let needs_clang = builder.settings.options.untranslated.is_some();
    if builder.jit && !needs_clang {
        let command = compilation.lto_command(builder, &bitcode_files, bitcode);
        return Ok(builder.add_last_step(command));
    }

    let mut cubins = Vec::new();
    if !bitcode_files.is_empty() && !needs_clang {
        let origin = describe_lto_output(builder.job);
        cubins.push(compilation.compile(builder, &bitcode_files, bitcode, "lto", origin));
    }
    cubins.extend(assemble_ptx_files(builder, &compilation, other_files));

    if builder.uses_nvidia_lto {
        return nvptx_lto::link(builder, &compilation, cubins);
    }
    if needs_clang {
        let files = [bitcode_files, cubins].concat();
        return Ok(clang::link(builder, &files, bitcode, compilation.ptx_version));
    }
    if cubins.is_empty() {
        // nvlink refuses to run without a file, and a runtime still expects an image.
        cubins.push(empty_cubin(builder));
    }
    add_host_info(builder, &mut cubins)?;
    let mut command = compilation.begin_link(builder);
    command.add_inputs(&cubins);
    builder.add_linker_files(&mut command);
    Ok(finish_link(builder, command))
}

/// Puts each cubin into an object, the first with what the job keeps. Only so does nvlink drop exactly
/// what it drops for nvcc: `--kernels-used` matches parts of names. Unlike nvcc's own objects, these do
/// not change with the host code.
pub(super) fn add_host_info(
    builder: &mut JobBuilder,
    cubins: &mut [InputFile],
) -> Result<(), Error> {
    let (Some(kept), &Arch::Nvptx(sm)) = (&builder.job.kept, &builder.job.target.arch) else {
        return Ok(());
    };
    for (number, cubin) in cubins.iter_mut().enumerate() {
        let info = if number == 0 { kept.clone() } else { HostInfo::default() };
        let finish = Finish::WithHostInfo(info, sm);
        let name = builder.file_name(&format!("{number}.o"));
        let file = &mut builder.steps.files[cubin.id];
        // The file of an input may be another job's too.
        if let Contents::Given(bytes) = &file.contents {
            let origin = file.origin.clone();
            let object = finish.apply(bytes).map_err(|error| {
                Error::in_image(&origin, &builder.job.target, ImageProblem::Unfinished(error))
            })?;
            cubin.id = builder.steps.given(name, &origin, object.into());
        } else {
            (file.name, file.contents) = (name, Contents::Produced(Some(finish)));
        }
    }
    Ok(())
}

/// `files`, with a cubin in the place of each file of PTX that has any code or data.
fn assemble_ptx_files(
    builder: &mut JobBuilder,
    compilation: &Compilation,
    mut files: Vec<InputFile>,
) -> Vec<InputFile> {
    let mut ptx_images = Vec::new();
    for input in &builder.job.inputs {
        if input.image.content() == Content::Ptx && !builder.is_nvidia_lto_input(input) {
            ptx_images.push(input.image);
        }
    }
    // The files of PTX are in the order of their inputs.
    let ptx_files = files.iter_mut().enumerate().filter(|(_, file)| file.content == Content::Ptx);
    for ((number, file), image) in ptx_files.zip(ptx_images) {
        if !is_only_a_header(image.bytes()) {
            let options = compilation.ptxas_options(builder, image.ptxas_options);
            *file = assemble(builder, *file, &format!("ptx{number}.cubin"), options);
        }
    }
    files.retain(|file| file.content != Content::Ptx);
    files
}

/// nvcc writes such PTX for each file without device code, which is not worth a start of ptxas.
fn is_only_a_header(ptx: &[u8]) -> bool {
    ptx.lines().all(|line| match Vec::from_iter(line.fields_with(char::is_whitespace))[..] {
        [] | [b".version" | b".target" | b".address_size", _] => true,
        [first, ..] => first.starts_with(b"//"),
    })
}

fn describe_lto_output(job: &Job) -> String {
    let mut sources = job.inputs.iter().filter(|input| input.image.content() == Content::Bitcode);
    let first = sources.next().map_or_default(|input| input.source.name());
    match sources.count() {
        0 => first.into(),
        others => format!("LTO of {first} and {others} more"),
    }
}

/// nvlink passes over a damaged cubin, and over ELF for another processor, and still succeeds.
fn check_cubins(job: &Job) -> Result<(), Error> {
    for input in job.inputs.iter().filter(|input| input.image.content() == Content::Elf) {
        input.symbols()?;
        match label::target_of(input.image.bytes()) {
            Ok(Some(label)) if label.triple == job.target.triple => {}
            _ => return Err(input.unusable(ImageProblem::NotCubin)),
        }
    }
    Ok(())
}
