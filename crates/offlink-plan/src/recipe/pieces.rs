//! The steps of a job that is cut: LTO for each piece, and then a link of their objects.

use offlink_formats::{Arch, Content, Family};

use super::{InputFile, Recipe, amdgpu, args, bitcode_size, cpu, input_args, nvptx};
use crate::Error;
use crate::split::{Cut, Piece};
use crate::step::{Arg, FileId, Tool};

/// Returns the pieces' objects, and the image.
pub(super) fn link(recipe: &mut Recipe, cut: &Cut) -> Result<(Vec<FileId>, FileId), Error> {
    let for_nvptx =
        (recipe.family() == Family::Nvptx).then(|| nvptx::Compilation::of(recipe)).transpose()?;
    let mut objects = Vec::new();
    for piece in &cut.pieces {
        let (modules, origin) = (module_files(recipe, piece), describe(recipe, piece));
        let first_step = recipe.steps.steps.len();
        objects.push(match &for_nvptx {
            Some(compilation) => compilation.compile(recipe, &modules, &piece.name, origin.clone()),
            None => compile_with_lld(recipe, &modules, &piece.name, origin.clone()),
        });
        recipe.steps.steps[first_step..]
            .iter_mut()
            .for_each(|step| step.piece = Some(origin.clone()));
    }

    // The device libraries are not passed again: their members are in the pieces already, and a
    // second copy would have variables of its own.
    let mut inputs: Vec<Arg> = input_args(&objects).collect();
    if !cut.hidden.is_empty() && for_nvptx.is_none() {
        let names = cut.hidden.iter().flat_map(|name| [b"  \"", &name[..], b"\";\n"].concat());
        let script =
            b"{ local:\n".iter().copied().chain(names).chain(*b"};\n").collect::<Vec<u8>>();
        let id = recipe.steps.given(
            recipe.file_name("hidden.txt"),
            "the names that pieces share",
            script.into(),
        );
        inputs.push(Arg::Input("--version-script=".into(), id));
    }
    let image = match (recipe.family(), &for_nvptx) {
        (_, Some(compilation)) => compilation.join(recipe, inputs),
        (Family::Amdgpu, _) => amdgpu::join(recipe, inputs, 0),
        _ => cpu::join(recipe, Tool::Lld, inputs, 0),
    };
    Ok((objects.iter().map(|object| object.id).collect(), image))
}

fn module_files(recipe: &mut Recipe, piece: &Piece) -> Vec<InputFile> {
    let file = |(number, (input, bytes)): (usize, &(usize, Vec<u8>))| {
        let name = recipe.file_name(&format!("{}.{number}.bc", piece.name));
        let id =
            recipe.steps.given(name, recipe.job.inputs[*input].source.name, bytes.clone().into());
        InputFile { id, content: Content::Bitcode, size: bytes.len() as u64 }
    };
    piece.modules.iter().enumerate().map(file).collect()
}

fn describe(recipe: &Recipe, piece: &Piece) -> String {
    match piece.home[..] {
        [] => "the constructors".into(),
        [only] => recipe.job.inputs[only].source.name.into(),
        [first, ..] => {
            format!("{} and {} more", recipe.job.inputs[first].source.name, piece.home.len() - 1)
        }
    }
}

fn compile_with_lld(
    recipe: &mut Recipe,
    modules: &[InputFile],
    name: &str,
    origin: String,
) -> InputFile {
    // The first option stops lld after LTO, before it would reject references to other pieces.
    let mut args = args![
        "--thinlto-index-only",
        "--no-dependent-libraries",
        "-shared",
        "-o",
        "/dev/null",
        Arg::Output("--lto-obj-path=")
    ];
    args.extend(recipe.lto_options());
    args.extend(match recipe.job.target.arch {
        Arch::Amdgpu(_) => amdgpu::code_generation(recipe),
        _ => cpu::code_generation(recipe),
    });
    args.extend(input_args(modules));
    let size = bitcode_size(modules);
    InputFile {
        id: recipe.step(Tool::Lld, &format!("{name}.o"), origin, args, size),
        content: Content::Elf,
        size,
    }
}
