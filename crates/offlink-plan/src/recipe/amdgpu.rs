//! AMD GPUs: one run of lld, which compiles the bitcode and links a shared object.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_formats::amdgpu::FEATURES;
use offlink_formats::{Arch, CompileSettings, Content};

use super::{Recipe, args, bitcode_size, clang, compile_settings, input_args};
use crate::step::{Arg, FileId, Tool};
use crate::{Error, Job, JobInput};

const WAVE_SIZE: &str = "+wavefrontsize";

pub(super) fn link(recipe: &mut Recipe) -> Result<FileId, Error> {
    check_generic_objects(recipe.job)?;
    let files = recipe.input_files()?;
    let options = &recipe.settings.options;
    if options.untranslated.is_some() {
        return Ok(clang::link(recipe, &files, code_generation(recipe)));
    }
    let mut args = code_generation(recipe);
    args.extend(recipe.lto_options());
    if let Some(count) = options.partitions.as_ref().filter(|_| !recipe.jit) {
        args.push(format!("--lto-partitions={}", count.display()).into());
    }
    args.extend(input_args(&files));
    args.extend(recipe.linker_files());
    args.extend(recipe.user_args(recipe.linker_options()));
    Ok(join(recipe, args, bitcode_size(&files)))
}

/// Adds the step that links `inputs` into the image.
pub(super) fn join(recipe: &mut Recipe, inputs: Vec<Arg>, weight: u64) -> FileId {
    let args =
        args!["--no-undefined", "--no-dependent-libraries", "-shared", "-o", Arg::Output("")];
    recipe.last_step(Tool::Lld, [args, inputs].concat(), weight)
}

/// lld takes neither the processor nor the features from the bitcode.
pub(super) fn code_generation(recipe: &Recipe) -> Vec<Arg> {
    let mut args = Vec::from_iter(
        recipe.settings.options.level.map(|level| format!("--lto-CGO{level}").into()),
    );
    if let Arch::Amdgpu(id) = &recipe.job.target.arch {
        args.push(format!("-plugin-opt=mcpu={}", id.processor).into());
    }
    if !recipe.features.is_empty() {
        args.push(format!("-plugin-opt=-mattr={}", recipe.features.join(",")).into());
    }
    args
}

/// lld joins machine code for one processor only. Bitcode is compiled for each function's own.
fn check_generic_objects(job: &Job) -> Result<(), Error> {
    let target = &job.target;
    for input in &job.inputs {
        if input.image.content() == Content::Elf && input.image.target.is_for_other_gpu(target) {
            return Err(input.unusable(format!(
                "a {target} would load only the image for {target}, which generic machine code cannot join; \
                 rebuild it for {target}, or as bitcode"
            )));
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
    let shared: BTreeSet<String> = (inputs.iter())
        .filter(|(input, _)| is_the_program_s(input))
        .filter_map(|(_, settings)| settings.features.clone())
        .reduce(|all, own| &all & &own)
        .unwrap_or_default();
    let shared = CompileSettings { features: Some(shared), ..Default::default() };
    let wave_size = wave_size_of_constructors(&inputs, job)?.or(shared.wave_size());
    if let Some(size) = wave_size.filter(|&size| size != id.default_wave_size()) {
        features.push(format!("{WAVE_SIZE}{size}"));
    }
    let is_settled = |feature: &str| {
        feature.starts_with(WAVE_SIZE) || FEATURES.contains(&feature.trim_prefix("+"))
    };
    features.extend(shared.features.into_iter().flatten().filter(|feature| !is_settled(feature)));
    Ok(features)
}

/// False for libraries, whose code may serve any mode.
fn is_the_program_s(input: &JobInput) -> bool {
    input.needed_for.is_none() && input.image.target.arch != Arch::Generic
}

/// Kernels of both wave sizes can share an image, but LLVM would also compile a call from one to the other.
fn check_calls_across_wave_sizes(
    inputs: &[(&JobInput, &CompileSettings)],
    job: &Job,
) -> Result<(), Error> {
    let sized: Vec<_> = (inputs.iter())
        .filter(|(input, _)| is_the_program_s(input))
        .filter_map(|&(input, settings)| Some((input, settings.wave_size()?)))
        .collect();
    if sized.iter().all(|(_, size)| *size == sized[0].1) {
        return Ok(());
    }
    let mut functions = HashMap::default();
    for &(input, size) in &sized {
        for symbol in input
            .symbols()?
            .iter()
            .filter(|symbol| symbol.function && symbol.is_strong_definition())
        {
            functions.insert(symbol.name, (input.source.name, size));
        }
    }
    for &(input, size) in &sized {
        for symbol in input.symbols()?.iter().filter(|symbol| symbol.needs()) {
            if let Some(&(owner, other_size)) = functions.get(symbol.name)
                && other_size != size
            {
                return Err(Error(format!(
                    "{} has a wave size of {size} on {}, but calls {} of {owner}, which has one of \
                     {other_size}; compile both with -mwavefrontsize64, or neither",
                    input.source.name,
                    job.target,
                    String::from_utf8_lossy(symbol.name),
                )));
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
    let mut sizes = (inputs.iter())
        .filter(|(_, settings)| settings.has_constructors)
        .filter_map(|(input, settings)| Some((input.source.name, settings.wave_size()?)));
    let Some((first, size)) = sizes.next() else { return Ok(None) };
    match sizes.find(|other| other.1 != size) {
        Some((other, other_size)) => Err(Error(format!(
            "one kernel runs all device constructors and destructors for {}, but {first} has a wave size of \
             {size} and {other} of {other_size}; compile both with -mwavefrontsize64, or neither",
            job.target
        ))),
        None => Ok(Some(size)),
    }
}
