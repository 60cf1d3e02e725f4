//! AMD GPUs: one run of lld, which compiles the bitcode and links a shared object.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_formats::amdgpu::FEATURES;
use offlink_formats::{Arch, CompileSettings, Content};

use super::builder::{JobBuilder, compile_settings};
use super::clang;
use super::command::{Command, InputFile, args, bitcode_size};
use super::inputs::add_input_files;
use crate::error::{Error, ImageProblem};
use crate::ids::WorkFileId;
use crate::job::{Job, JobInput};
use crate::step::{Arg, Tool};

const WAVE_SIZE: &str = "+wavefrontsize";

pub(super) fn link(builder: &mut JobBuilder) -> Result<WorkFileId, Error> {
    check_generic_objects(builder.job)?;
    let (files, bitcode) = add_input_files(builder)?;
    let options = &builder.settings.options;
    if options.untranslated.is_some() {
        return Ok(clang::link(builder, &files, bitcode, code_generation(builder)));
    }
    let mut command = compile_and_link(builder, &files);
    command.note_bitcode(bitcode);
    builder.add_linker_files(&mut command);
    Ok(finish_link(builder, command))
}

/// The command that turns `files` into the image, for [`finish_link`].
pub(super) fn compile_and_link(builder: &JobBuilder, files: &[InputFile]) -> Command {
    let mut command = link_command();
    command.weight = bitcode_size(files);
    command.args.extend(code_generation(builder));
    builder.add_lto_options(&mut command);
    if let Some(count) = &builder.settings.options.partitions
        && !builder.jit
    {
        command.push(format!("--lto-partitions={}", count.display()));
    }
    command.add_inputs(files);
    command
}

/// The start of the command that links the image.
pub(super) fn link_command() -> Command {
    let args =
        args!["--no-undefined", "--no-dependent-libraries", "-shared", "-o", Arg::Output("")];
    Command::new(Tool::Lld, args)
}

/// Adds the user's options to the command from [`link_command`], and makes it the last step.
pub(super) fn finish_link(builder: &mut JobBuilder, mut command: Command) -> WorkFileId {
    command.add_user_options(builder.linker_options());
    builder.add_last_step(command)
}

/// lld takes neither the processor nor the features from the bitcode.
pub(super) fn code_generation(builder: &JobBuilder) -> Vec<Arg> {
    let mut args = Vec::new();
    if let Some(level) = builder.settings.options.level {
        args.push(format!("--lto-CGO{level}").into());
    }
    if let Arch::Amdgpu(id) = &builder.job.target.arch {
        args.push(format!("-plugin-opt=mcpu={}", id.processor).into());
    }
    if !builder.features.is_empty() {
        args.push(format!("-plugin-opt=-mattr={}", builder.features.join(",")).into());
    }
    args
}

/// lld joins machine code for one processor only. Bitcode is compiled for each function's own.
fn check_generic_objects(job: &Job) -> Result<(), Error> {
    let target = &job.target;
    for input in &job.inputs {
        if input.image.content() == Content::Elf && input.image.target.is_for_other_gpu(target) {
            let job = Box::new(target.clone());
            return Err(input.unusable(ImageProblem::GenericMachineCode { job }));
        }
    }
    Ok(())
}

/// The features for code that has none of its own: the kernels that the back end writes to run
/// constructors, and libraries that were built for no processor.
pub(super) fn features(job: &Job) -> Result<Vec<String>, Error> {
    let Arch::Amdgpu(id) = &job.target.arch else { return Ok(Vec::new()) };
    let mut features: Vec<_> = id.features().map(|(name, sign)| format!("{sign}{name}")).collect();
    let inputs = compile_settings(job)?;
    check_calls_across_wave_sizes(&inputs, job)?;

    // That code may be called from any of the program's files, so it gets only what all of them have.
    let shared: BTreeSet<String> = inputs
        .iter()
        .filter(|(input, _)| is_program_code(input))
        .filter_map(|(_, settings)| settings.features.clone())
        .reduce(|all, own| &all & &own)
        .unwrap_or_default();
    let shared = CompileSettings { features: Some(shared), ..Default::default() };
    let wave_size = wave_size_of_constructors(&inputs, job)?.or(shared.wave_size());
    if let Some(size) = wave_size
        && size != id.default_wave_size()
    {
        features.push(format!("{WAVE_SIZE}{size}"));
    }
    let is_settled = |feature: &str| {
        feature.starts_with(WAVE_SIZE) || FEATURES.contains(&feature.trim_prefix("+"))
    };
    features.extend(shared.features.into_iter().flatten().filter(|feature| !is_settled(feature)));
    Ok(features)
}

/// False for libraries, whose code may serve any mode.
fn is_program_code(input: &JobInput) -> bool {
    input.needed_for.is_none() && input.image.target.arch != Arch::Generic
}

/// Kernels of both wave sizes can share an image, but LLVM would also compile a call from one to the other.
fn check_calls_across_wave_sizes(
    inputs: &[(&JobInput, &CompileSettings)],
    job: &Job,
) -> Result<(), Error> {
    let mut sized = Vec::new();
    for &(input, settings) in inputs {
        if is_program_code(input)
            && let Some(size) = settings.wave_size()
        {
            sized.push((input, size));
        }
    }
    if sized.array_windows().all(|[(_, size), (_, next_size)]| size == next_size) {
        return Ok(());
    }
    let mut functions = HashMap::default();
    for &(input, size) in &sized {
        for symbol in input.symbols()?.iter().filter(|it| it.function && it.provides()) {
            // Without a strong definition, the first weak one prevails.
            if symbol.is_strong_definition() || !functions.contains_key(symbol.name) {
                functions.insert(symbol.name, (input.source.name(), size));
            }
        }
    }
    for &(input, size) in &sized {
        for symbol in input.symbols()?.iter().filter(|symbol| symbol.needs()) {
            if let Some(&(owner, other_size)) = functions.get(symbol.name)
                && other_size != size
            {
                return Err(Error::CallAcrossWaveSizes {
                    job: Box::new(job.target.clone()),
                    caller: input.source.name().into(),
                    caller_size: size,
                    function: String::from_utf8_lossy(symbol.name).into(),
                    callee: owner.into(),
                    callee_size: other_size,
                });
            }
        }
    }
    Ok(())
}

/// One kernel calls all constructors, and a function must run at the wave size that it was built for.
fn wave_size_of_constructors(
    inputs: &[(&JobInput, &CompileSettings)],
    job: &Job,
) -> Result<Option<u32>, Error> {
    let mut sizes = inputs
        .iter()
        .filter(|(_, settings)| settings.has_constructors)
        .filter_map(|(input, settings)| Some((input.source.name(), settings.wave_size()?)));
    let Some((first, first_size)) = sizes.next() else { return Ok(None) };
    if let Some((other, other_size)) = sizes.find(|&(_, size)| size != first_size) {
        return Err(Error::ConstructorWaveSizes {
            job: Box::new(job.target.clone()),
            first: first.into(),
            first_size,
            other: other.into(),
            other_size,
        });
    }
    Ok(Some(first_size))
}
