//! NVIDIA GPUs: bitcode becomes PTX, PTX becomes cubins, and nvlink joins all cubins.
//!
//! lld cannot read NVPTX bitcode, so the first step is `clang-nvlink-wrapper --lto-emit-asm`.
//! A job of cubins alone starts no LLVM program.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use offlink_formats::{Content, Target, label};

use super::{InputFile, Recipe, args, bitcode_size, clang, input_args, user_options};
use crate::step::{Arg, FileId, Step, Steps, Tool};
use crate::{Error, JobInput};

/// How the device linker's options start that are for LTO, and not for nvlink.
const LTO_OPTIONS: [&str; 4] = ["plugin-opt", "mllvm", "lto-", "save-temps"];

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    check_cubins(recipe)?;
    let for_debugging = is_for_debugging(recipe);
    let (bitcode, others): (Vec<_>, Vec<_>) =
        recipe.input_files()?.into_iter().partition(|file| file.content == Content::Bitcode);
    let mut cubins = Vec::new();
    for (number, file) in others.into_iter().enumerate() {
        cubins.push(match file.content {
            Content::Ptx => assemble(recipe, file, &format!("ptx{number}.cubin"), for_debugging),
            _ => file,
        });
    }
    let version = ptx_version_option(recipe)?;
    if recipe.settings.options.untranslated.is_some() {
        return Ok(clang::link(recipe, &[bitcode, cubins].concat(), version));
    }

    let arch = recipe.job.target.to_string();
    let (for_lto, for_nvlink): (Vec<_>, Vec<_>) =
        recipe.linker_options().into_iter().partition(|words| is_for_lto(words));

    if !bitcode.is_empty() || recipe.jit {
        let mut args = args!["-arch", &arch, "-o", Arg::Output];
        args.extend(
            version
                .into_iter()
                .chain(recipe.lto_options())
                .chain(recipe.user_args(for_lto))
                .chain(input_args(&bitcode)),
        );
        let size = bitcode_size(&bitcode);
        if recipe.jit {
            return Ok(recipe.last_step(Tool::NvlinkWrapper, args, size));
        }
        args.push("--lto-emit-asm".into());
        let origin = describe_lto_output(recipe);
        let id = recipe.step(Tool::NvlinkWrapper, "lto.ptx", origin, args, size);
        cubins.insert(
            0,
            assemble(
                recipe,
                InputFile { id, content: Content::Ptx, size },
                "lto.cubin",
                for_debugging,
            ),
        );
    }
    if cubins.is_empty() {
        // nvlink refuses to run without a file, and a runtime still expects an image.
        let text =
            format!(".version 8.0\n.target sm_52\n.address_size 64\n// for {arch}\n").into_bytes();
        let id = recipe.steps.given(recipe.file_name("empty.ptx"), "an empty module", text.into());
        cubins.push(assemble(
            recipe,
            InputFile { id, content: Content::Ptx, size: 0 },
            "empty.cubin",
            for_debugging,
        ));
    }
    let mut args = args!["-arch", arch, "-o", Arg::Output];
    args.extend(for_debugging.then(|| "-g".into()));
    args.extend(
        input_args(&cubins).chain(recipe.linker_files()).chain(recipe.user_args(for_nvlink)),
    );
    Ok(recipe.last_step(Tool::Nvlink, args, 0))
}

fn is_for_lto(words: &[OsString]) -> bool {
    let word = words[0].as_bytes();
    let name = word.strip_prefix(b"--").or(word.strip_prefix(b"-")).unwrap_or_default();
    LTO_OPTIONS.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// The back end would write the oldest PTX that the GPU allows, whatever the functions ask for.
fn ptx_version_option(recipe: &Recipe) -> Result<Vec<Arg>, Error> {
    let mut newest = None;
    for JobInput { source, image, .. } in &recipe.job.inputs {
        let version = image
            .ptx_version()
            .map_err(|error| Error::in_image(source.name, &image.target, error))?;
        newest = newest.max(version);
    }
    Ok(match newest {
        None => Vec::new(),
        // Each version silently ignores the other's spelling.
        Some(version) if recipe.environment.nvlink_wrapper_version == Some(19) => {
            args!["--feature", format!("+ptx{version}")]
        }
        Some(version) => args![format!("-plugin-opt=-mattr=+ptx{version}")],
    })
}

fn describe_lto_output(recipe: &Recipe) -> String {
    let mut sources =
        recipe.job.inputs.iter().filter(|input| input.image.content() == Content::Bitcode);
    let first = sources.next().map_or("", |input| input.source.name);
    match sources.count() {
        0 => first.into(),
        others => format!("LTO of {first} and {others} more"),
    }
}

/// Whether the code is to be debugged. ptxas then refuses to optimise it, whatever the link says.
fn is_for_debugging(recipe: &Recipe) -> bool {
    let options = &recipe.settings.options;
    options.debug && options.level == Some(0)
        || recipe.job.inputs.iter().any(|input| input.image.is_debug_ptx() == Ok(true))
}

/// nvlink passes over a damaged cubin, and over ELF for another processor, and still succeeds.
fn check_cubins(recipe: &Recipe) -> Result<(), Error> {
    for input in recipe.job.inputs.iter().filter(|input| input.image.content() == Content::Elf) {
        input.symbols()?;
        if !label::target_of(input.image.bytes)
            .is_ok_and(|label| label.is_some_and(|label| label.triple == recipe.job.target.triple))
        {
            return Err(Error::in_image(
                input.source.name,
                &input.image.target,
                "it is not a cubin",
            ));
        }
    }
    Ok(())
}

fn assemble(recipe: &mut Recipe, ptx: InputFile, suffix: &str, for_debugging: bool) -> InputFile {
    let options = &recipe.settings.options;
    let mut args = args!["-m64", "-c", "-arch", recipe.job.target.to_string(), "-o", Arg::Output];
    if for_debugging {
        args.extend(args!["-g", "--dont-merge-basicblocks", "--return-at-end"]);
    } else {
        args.push(format!("-O{}", options.level.unwrap_or(3)).into());
        args.extend(options.debug.then(|| "-lineinfo".into()));
    }
    args.extend(input_args(&[ptx]).chain(options.ptxas.iter().map(Arg::from)));
    if let Some(word) =
        options.ptxas.iter().find(|word| !user_options::is_ptxas_word_understood(word.as_bytes()))
    {
        recipe.doubt_option(word);
    }
    let origin = recipe.steps.files[ptx.id].origin.clone();
    InputFile {
        id: recipe.step(Tool::Ptxas, suffix, origin, args, ptx.size),
        content: Content::Elf,
        ..ptx
    }
}

impl Steps {
    /// Adds the step that packs `cubins` for the CUDA runtime, unless there are none.
    pub fn add_fatbin(&mut self, mut cubins: Vec<(&Target, FileId)>) -> Option<FileId> {
        if cubins.is_empty() {
            return None;
        }
        // Upstream's order.
        cubins.sort_by_cached_key(|(target, _)| std::cmp::Reverse(target.to_string()));
        let mut args = args!["-64", "--create", Arg::Output];
        args.extend(cubins.into_iter().map(|(target, file)| {
            // CUDA 13 dropped the older `--image`.
            let sm = target.to_string().replace("sm_", "");
            Arg::Input(format!("--image3=kind=elf,sm={sm},file="), file)
        }));
        let output = self.produced("cuda.fatbin".into(), "the CUDA fat binary".into());
        self.steps.push(Step {
            job: None,
            label: "CUDA".into(),
            tool: Tool::Fatbinary,
            args,
            output,
            weight: 0,
            is_threaded: false,
            doubt: None,
        });
        Some(output)
    }
}
