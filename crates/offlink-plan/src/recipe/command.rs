//! One run of a tool, while its arguments are being gathered.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use offlink_formats::Content;

use crate::ids::{JobId, WorkFileId};
use crate::step::{Arg, Step, Tool};
use crate::uncacheable::Uncacheable;
use crate::user_options::{Effect, UserOption};

/// A `Vec<Arg>` of values of any types that convert to [`Arg`].
macro_rules! args {
    ($($arg:expr),* $(,)?) => { vec![$($crate::step::Arg::from($arg)),*] };
}
pub(super) use args;

/// An input as a tool gets it.
#[derive(Clone, Copy)]
pub(super) struct InputFile {
    pub id: WorkFileId,
    pub content: Content,
    pub size: u64,
}

/// What some bitcode means for the command that compiles it.
#[derive(Clone, Copy, Default)]
pub(super) struct BitcodeTraits {
    pub uses_thin_lto: bool,
    /// Whether its assembly code reads a file.
    pub includes_a_file: bool,
}

/// A [`Step`] that has no job and no output file yet. The fields mean the same.
pub(super) struct Command {
    pub tool: Tool,
    pub args: Vec<Arg>,
    pub plugins: Vec<PathBuf>,
    pub weight: u64,
    is_threaded: bool,
    uncacheable: Option<Uncacheable>,
}

impl Command {
    /// A command that compiles nothing and can be cached.
    pub fn new(tool: Tool, args: Vec<Arg>) -> Self {
        Self { tool, args, plugins: Vec::new(), weight: 0, is_threaded: false, uncacheable: None }
    }

    pub fn push(&mut self, arg: impl Into<Arg>) {
        self.args.push(arg.into());
    }

    pub fn add_inputs(&mut self, files: &[InputFile]) {
        for file in files {
            self.push(Arg::Input(String::new(), file.id));
        }
    }

    /// Adds linker options of the user's, each with its value.
    pub fn add_user_options<'a>(&mut self, options: impl IntoIterator<Item = &'a [OsString]>) {
        for option in options {
            self.add_user_option(UserOption::of_linker(option));
        }
    }

    pub fn add_user_option(&mut self, option: UserOption) {
        if option.effect == Effect::Unknown {
            self.mark_uncacheable(Uncacheable::UnknownOption(option.text));
        }
        self.args.extend(option.args);
    }

    pub fn note_bitcode(&mut self, bitcode: BitcodeTraits) {
        self.is_threaded = bitcode.uses_thin_lto;
        if bitcode.includes_a_file {
            self.mark_uncacheable(Uncacheable::AssemblyInclude);
        }
    }

    /// Of several reasons, the first is reported.
    pub fn mark_uncacheable(&mut self, reason: Uncacheable) {
        if self.uncacheable.is_none() {
            self.uncacheable = Some(reason);
        }
    }

    pub fn into_step(self, job: Option<JobId>, label: String, output: WorkFileId) -> Step {
        let Self { tool, args, plugins, weight, is_threaded, uncacheable } = self;
        Step {
            job,
            label,
            piece: None,
            tool,
            args,
            plugins,
            output,
            by_product: None,
            weight,
            is_threaded,
            uncacheable,
        }
    }
}

/// A file of the user's or the system's, as an argument of its own.
pub(super) fn external(path: impl Into<PathBuf>) -> Arg {
    Arg::External(String::new(), path.into())
}

/// One argument of `prefix` and `value`, such as `--cuda-path=DIR`.
pub(super) fn joined(prefix: &str, value: impl AsRef<OsStr>) -> Arg {
    Arg::Text(OsString::from_iter([prefix.as_ref(), value.as_ref()]))
}

pub(super) fn bitcode_size(files: &[InputFile]) -> u64 {
    files.iter().filter(|file| file.content == Content::Bitcode).map(|file| file.size).sum()
}
