//! NVIDIA GPUs: bitcode becomes PTX, PTX becomes cubins, and nvlink joins all cubins.
//!
//! lld cannot read NVPTX bitcode, so the first step is `clang-nvlink-wrapper --lto-emit-asm`.
//! A job of cubins alone starts no LLVM program.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use offlink_args::os;
use offlink_formats::{Arch, Content, Target, label};

use super::{
    InputFile, Recipe, args, bitcode_size, clang, compile_settings, input_args, nvptx_lto,
    user_options,
};
use crate::Error;
use crate::step::{Arg, FileId, Step, Steps, Tool};

/// How the device linker's options start that are for LTO, and not for nvlink.
const LTO_OPTIONS: [&str; 4] = ["plugin-opt", "mllvm", "lto-", "save-temps"];

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    check_cubins(recipe)?;
    let compilation = Compilation::of(recipe)?;
    let (bitcode, others): (Vec<_>, Vec<_>) =
        recipe.input_files()?.into_iter().partition(|file| file.content == Content::Bitcode);
    if recipe.settings.options.untranslated.is_none() && recipe.jit {
        let args = compilation.lto_args(recipe, &bitcode);
        return Ok(recipe.last_step(Tool::NvlinkWrapper, args, bitcode_size(&bitcode)));
    }
    let mut cubins = Vec::new();
    if recipe.settings.options.untranslated.is_none() && !bitcode.is_empty() {
        cubins.push(compilation.compile(recipe, &bitcode, "lto", describe_lto_output(recipe)));
    }
    // The files of PTX are in the order of their inputs.
    let ptx_inputs = (recipe.job.inputs.iter())
        .filter(|input| input.image.content() == Content::Ptx && !nvptx_lto::takes(recipe, input));
    let mut recorded =
        Vec::from_iter(ptx_inputs.map(|input| input.image.ptxas_options)).into_iter();
    for (number, file) in others.into_iter().enumerate() {
        if file.content == Content::Ptx {
            let options = ptxas_options(
                recipe,
                recorded.next().unwrap_or_default(),
                compilation.for_debugging,
            );
            cubins.push(assemble(recipe, file, &format!("ptx{number}.cubin"), options));
        } else {
            cubins.push(file);
        }
    }
    if recipe.uses_nvidia_lto {
        return nvptx_lto::link(recipe, &compilation, cubins);
    }
    if recipe.settings.options.untranslated.is_some() {
        return Ok(clang::link(recipe, &[bitcode, cubins].concat(), compilation.ptx_version));
    }
    if cubins.is_empty() {
        // nvlink refuses to run without a file, and a runtime still expects an image.
        cubins.push(empty_cubin(recipe));
    }
    let inputs = input_args(&cubins).chain(recipe.linker_files()).collect();
    Ok(compilation.join(recipe, inputs))
}

pub(super) fn empty_cubin(recipe: &mut Recipe) -> InputFile {
    let text: &[u8] = b".version 7.0\n.target sm_52\n.address_size 64\n";
    let id = recipe.steps.given(recipe.file_name("empty.ptx"), "an empty module", text.into());
    assemble(recipe, InputFile { id, content: Content::Ptx, size: 0 }, "empty.cubin", Vec::new())
}

/// What all code of a job is compiled with.
pub(super) struct Compilation {
    ptx_version: Vec<Arg>,
    for_debugging: bool,
}

impl Compilation {
    pub fn of(recipe: &Recipe) -> Result<Self, Error> {
        Ok(Self {
            ptx_version: ptx_version_option(recipe)?,
            for_debugging: is_for_debugging(recipe),
        })
    }

    fn lto_args(&self, recipe: &mut Recipe, bitcode: &[InputFile]) -> Vec<Arg> {
        let own = recipe.linker_options().into_iter().filter(|words| is_for_lto(words));
        // With one output file, each partition would overwrite the one before.
        let own = own
            .filter(|words| {
                !words.iter().any(|word| word.as_bytes().contains_str("lto-partitions"))
            })
            .collect();
        let args = args!["-arch", recipe.job.target.to_string(), "-o", Arg::Output("")];
        [
            args,
            self.ptx_version.clone(),
            recipe.lto_options(),
            recipe.user_args(own),
            input_args(bitcode).collect(),
        ]
        .concat()
    }

    /// Adds the steps from `bitcode` to the cubin `name`.
    pub fn compile(
        &self,
        recipe: &mut Recipe,
        bitcode: &[InputFile],
        name: &str,
        origin: String,
    ) -> InputFile {
        let (args, size) = (
            [self.lto_args(recipe, bitcode), args!["--lto-emit-asm"]].concat(),
            bitcode_size(bitcode),
        );
        let id = recipe.step(Tool::NvlinkWrapper, &format!("{name}.ptx"), origin, args, size);
        let options = ptxas_options(recipe, b"", self.for_debugging);
        assemble(
            recipe,
            InputFile { id, content: Content::Ptx, size },
            &format!("{name}.cubin"),
            options,
        )
    }

    pub fn join(&self, recipe: &mut Recipe, inputs: Vec<Arg>) -> FileId {
        let mut args = args!["-arch", recipe.job.target.to_string(), "-o", Arg::Output("")];
        args.extend(self.for_debugging.then(|| "-g".into()));
        let own = recipe.linker_options().into_iter().filter(|words| !is_for_lto(words)).collect();
        args.extend(inputs.into_iter().chain(recipe.user_args(own)));
        recipe.last_step(Tool::Nvlink, args, 0)
    }
}

fn is_for_lto(words: &[OsString]) -> bool {
    let word = words[0].as_bytes();
    let name = word.strip_prefix(b"--").or(word.strip_prefix(b"-")).unwrap_or_default();
    LTO_OPTIONS.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// The back end would write the oldest PTX that the GPU allows, whatever the functions ask for.
fn ptx_version_option(recipe: &Recipe) -> Result<Vec<Arg>, Error> {
    let inputs = compile_settings(recipe.job)?;
    let mut newest = inputs.iter().filter_map(|(_, settings)| settings.ptx_version()).max();
    // The only bitcode may be a library for any GPU, whose version is older than this one.
    if let Arch::Nvptx(sm) = recipe.job.target.arch {
        newest = newest.map(|version| version.max(sm.oldest_ptx()));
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
        if !label::target_of(input.image.bytes())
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

/// What nvcc has `recorded` beside PTX takes the place of the link's level and debug options, as in nvlink.
fn ptxas_options(recipe: &Recipe, recorded: &[u8], for_debugging: bool) -> Vec<OsString> {
    let options = &recipe.settings.options;
    let mut words: Vec<OsString> = Vec::new();
    if !recorded.is_empty() {
        words.extend(
            recorded
                .fields_with(char::is_whitespace)
                .filter(|word| *word != b"--compile-only")
                .map(|word| os(word).into()),
        );
    } else if for_debugging {
        words.extend(["-g", "--dont-merge-basicblocks", "--return-at-end"].map(Into::into));
    } else {
        words.push(format!("-O{}", options.level.unwrap_or(3)).into());
        if options.debug {
            words.push("-lineinfo".into());
        }
    }
    words.extend_from_slice(&options.ptxas);
    words
}

fn assemble(
    recipe: &mut Recipe,
    ptx: InputFile,
    suffix: &str,
    options: Vec<OsString>,
) -> InputFile {
    let mut args =
        args!["-m64", "-c", "-arch", recipe.job.target.to_string(), "-o", Arg::Output("")];
    args.extend(options.iter().map(Arg::from).chain(input_args(&[ptx])));
    if let Some(word) =
        options.iter().find(|word| !user_options::is_ptxas_word_understood(word.as_bytes()))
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
    /// Adds the steps that pack `cubins`, each with a guess at its size, and returns their fat binaries, to be
    /// joined. With one each, they are compressed in parallel and cached apart.
    pub fn add_fatbins(
        &mut self,
        mut cubins: Vec<(&Target, FileId, u64)>,
        compress: bool,
    ) -> Vec<FileId> {
        // Upstream's order.
        cubins.sort_by_cached_key(|(target, ..)| std::cmp::Reverse(target.to_string()));
        let pack = |(target, cubin, size): (&Target, FileId, u64)| {
            let mut args = args!["-64", "--create", Arg::Output("")];
            args.extend(compress.then(|| "--compress-all".into()));
            // CUDA 13 dropped the older `--image`.
            let sm = target.to_string().replace("sm_", "");
            args.push(Arg::Input(format!("--image3=kind=elf,sm={sm},file="), cubin));
            let name = format!("{}.fatbin", self.files[cubin].name);
            let output = self.produced(name, format!("the CUDA fat binary for {target}"));
            // Compressing a byte takes a small part of the work of compiling one.
            let weight = if compress { size.div_ceil(8) } else { 0 };
            self.steps.push(Step {
                weight,
                ..Step::new(target.to_string(), Tool::Fatbinary, args, output)
            });
            output
        };
        cubins.into_iter().map(pack).collect()
    }
}
