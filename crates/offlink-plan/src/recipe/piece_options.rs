//! Which of the user's options let a job be cut, and which of those its pieces are given.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use offlink_args::Meaning;
use offlink_formats::Arch;
use offlink_split::WholeReason;

use super::builder::JobBuilder;
use super::command::Command;
use super::{amdgpu, cpu};
use crate::environment::{Environment, JobSettings};

/// The one option for code generation that a cut job takes from the device linker's too.
const CODE_OBJECT_VERSION: &str = "amdhsa-code-object-version=";

/// Any other option may change how symbols resolve or what LTO assumes, or ask for one report.
const HARMLESS_OPTIONS: [&str; 3] = ["lto-partitions=", CODE_OBJECT_VERSION, "-no-undefined"];

/// Fails if an option keeps the job whole.
pub(crate) fn check_options(
    settings: &JobSettings,
    environment: &Environment,
) -> Result<(), WholeReason> {
    let options = &settings.options;
    let is_harmless = |argument: &OsString| {
        HARMLESS_OPTIONS.iter().any(|name| argument.as_bytes().contains_str(name))
    };
    for (meaning, arguments) in options.linker.options() {
        let names_input =
            matches!(meaning, Meaning::File | Meaning::Library | Meaning::SearchDirectory);
        if !names_input && !arguments.iter().any(is_harmless) {
            return Err(WholeReason::Option(arguments[0].display().to_string()));
        }
    }
    let for_llvm = options.llvm.iter().find(|option| !is_harmless(option));
    if let Some(option) = for_llvm.or(options.untranslated.as_ref()) {
        return Err(WholeReason::Option(option.display().to_string()));
    }
    if environment.embed_bitcode {
        return Err(WholeReason::BitcodeImage);
    }
    if options.record_format.is_some() {
        return Err(WholeReason::OptimisationRecord);
    }
    if !settings.other_files.is_empty() {
        return Err(WholeReason::Script);
    }
    Ok(())
}

/// Whether LTO is sure to remove what a piece only looks at.
pub(crate) fn optimises(settings: &JobSettings) -> bool {
    !matches!(settings.options.level, Some(0 | 1))
}

/// Adds all options that bear on code to the run of lld that compiles a piece.
pub(super) fn add_to_piece(builder: &JobBuilder, command: &mut Command) {
    match builder.job.target.arch {
        Arch::Amdgpu(_) => command.args.extend(amdgpu::code_generation(builder)),
        _ => command.args.extend(cpu::code_generation(builder)),
    }
    builder.add_lto_options(command);
    // A job with any other option that bears on code is not cut.
    let for_code = |option: &&[OsString]| {
        option.iter().any(|part| part.as_bytes().contains_str(CODE_OBJECT_VERSION))
    };
    command.add_user_options(builder.linker_options().into_iter().filter(for_code));
}
