//! A command as data: to be printed, and to be run.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offlink_plan::{Arg, Step, Steps, Tool, WorkFileId};

/// A program with its arguments.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// The executable.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Where it runs, if not in the user's directory.
    pub directory: Option<PathBuf>,
    /// What stands before the name of a file of arguments, should they be too many for the kernel.
    pub(crate) options_file_prefix: &'static str,
}

impl Invocation {
    /// A command that takes `@FILE`.
    pub fn new(program: PathBuf, args: Vec<OsString>) -> Self {
        Self { program, args, directory: None, options_file_prefix: "@" }
    }

    pub(crate) fn of_tool(tool: Tool, program: PathBuf, args: Vec<OsString>) -> Self {
        let options_file_prefix = if tool == Tool::Nvlink { "--options-file=" } else { "@" };
        Self { options_file_prefix, ..Self::new(program, args) }
    }

    /// The command for `step`, whose work files are in `directory`.
    pub fn of_step(step: &Step, steps: &Steps, program: &Path, directory: &Path) -> Self {
        if step.tool.is_nvidia() {
            return Self::in_directory(step, steps, program, directory);
        }
        let work_file = |id: WorkFileId| directory.join(&steps.files[id].name);
        Self::of_tool(step.tool, program.into(), arguments(step, work_file, Path::to_owned))
    }

    /// The same, to be run in that directory.
    pub(crate) fn in_directory(
        step: &Step,
        steps: &Steps,
        program: &Path,
        directory: &Path,
    ) -> Self {
        let work_file = |id: WorkFileId| PathBuf::from(&steps.files[id].name);
        let external = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
        let args = arguments(step, work_file, external);
        Self { directory: Some(directory.into()), ..Self::of_tool(step.tool, program.into(), args) }
    }

    /// lld's output does not depend on its threads, and a later option of the user's wins.
    pub(crate) fn limit_threads(&mut self, tool: Tool, threads: usize) {
        if tool == Tool::Lld {
            self.args.insert(0, format!("--threads={threads}").into());
        }
    }

    /// The same as `clang -###` prints it, with every argument in quotes.
    pub fn driver_line(&self) -> Vec<u8> {
        bstr::join(" ", self.argv().map(double_quoted))
    }

    /// A line that a POSIX shell runs as this command.
    pub fn shell_line(&self) -> Vec<u8> {
        let command = shell_quoted(self.argv());
        let Some(directory) = &self.directory else { return command };
        let directory = shell_quoted([directory.as_os_str()]);
        [b"(cd ", &directory[..], b" && ", &command, b")"].concat()
    }

    fn argv(&self) -> impl Iterator<Item = &OsStr> {
        std::iter::once(self.program.as_os_str()).chain(self.args.iter().map(OsString::as_os_str))
    }
}

/// The arguments of `step`, with the paths that the two functions give its files.
fn arguments(
    step: &Step,
    work_file: impl Fn(WorkFileId) -> PathBuf,
    external: impl Fn(&Path) -> PathBuf,
) -> Vec<OsString> {
    let joined =
        |prefix: &str, path: PathBuf| OsString::from_iter([prefix.as_ref(), path.as_os_str()]);
    let argument = |arg: &Arg| match arg {
        Arg::Text(text) => text.clone(),
        Arg::Input(prefix, id) => joined(prefix, work_file(*id)),
        Arg::External(prefix, path) => joined(prefix, external(path)),
        Arg::Output(prefix) => joined(prefix, work_file(step.output)),
    };
    step.args.iter().map(argument).collect()
}

fn double_quoted(argument: &OsStr) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in argument.as_bytes() {
        if b"\"\\$`".contains(&byte) {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}

fn shell_quoted<'a>(arguments: impl IntoIterator<Item = &'a OsStr>) -> Vec<u8> {
    let quoter = shlex::bytes::Quoter::new().allow_nul(true);
    quoter.join(arguments.into_iter().map(OsStrExt::as_bytes)).unwrap_or_default()
}
