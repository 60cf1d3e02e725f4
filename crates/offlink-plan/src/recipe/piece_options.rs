//! Which of the user's options let a job be cut, and which of those its pieces are given.

use offlink_formats::Arch;
use offlink_split::WholeReason;

use super::builder::JobBuilder;
use super::command::Command;
use super::{amdgpu, cpu};
use crate::environment::{Environment, JobSettings};
use crate::user_options::{Effect, UserOption};

/// Fails if an option keeps the job whole.
pub(crate) fn check_options(
    settings: &JobSettings,
    environment: &Environment,
) -> Result<(), WholeReason> {
    let options = &settings.options;
    let keeps_whole =
        |option: &UserOption| matches!(option.effect, Effect::Symbols | Effect::Unknown);
    let first = options.user_options().find(keeps_whole).map(|option| option.text);
    if let Some(option) = first.as_ref().or(options.untranslated.as_ref()) {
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
    let options = &settings.options;
    !matches!(options.level, Some(0 | 1))
        && !options.user_options().any(|option| option.may_lower_optimisation())
}

/// Adds all options that bear on code to the run of lld that compiles a piece.
pub(super) fn add_to_piece(builder: &JobBuilder, command: &mut Command) {
    match builder.job.target.arch {
        Arch::Amdgpu(_) => command.args.extend(amdgpu::code_generation(builder)),
        _ => command.args.extend(cpu::code_generation(builder)),
    }
    builder.add_own_lto_options(command);
    for option in builder.settings.options.user_options() {
        if option.effect == Effect::Code {
            command.add_user_option(option);
        }
    }
}
