//! A command as data: to be printed, and to be run.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offlink_plan::{Arg, Step, Steps, Tool};

/// A program with its arguments.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// The executable.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Where it runs, if not in the user's folder.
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

    /// The command for `step`, whose work files are in `folder`.
    pub fn of_step(step: &Step, steps: &Steps, program: &Path, folder: &Path) -> Self {
        Self::placed(step, steps, program, folder, step.tool.is_nvidia())
    }

    /// The same, to be run in that folder.
    pub(crate) fn in_folder(step: &Step, steps: &Steps, program: &Path, folder: &Path) -> Self {
        Self::placed(step, steps, program, folder, true)
    }

    fn placed(step: &Step, steps: &Steps, program: &Path, folder: &Path, in_folder: bool) -> Self {
        let work_file =
            |id: usize| if in_folder { Path::new("") } else { folder }.join(&steps.files[id].name);
        let external = |path: &Path| {
            std::path::absolute(path).ok().filter(|_| in_folder).unwrap_or(path.into())
        };
        let word =
            |prefix: &str, path: PathBuf| [prefix.as_ref(), path.as_os_str()].into_iter().collect();
        let args = step.args.iter().map(|arg| match arg {
            Arg::Text(text) => text.clone(),
            Arg::Input(prefix, id) => word(prefix, work_file(*id)),
            Arg::External(prefix, path) => word(prefix, external(path)),
            Arg::Output(prefix) => word(prefix, work_file(step.output)),
        });
        Self {
            directory: in_folder.then(|| folder.into()),
            ..Self::of_tool(step.tool, program.into(), args.collect())
        }
    }

    /// lld's output does not depend on its threads, and a later option of the user's wins.
    pub(crate) fn limit_threads(&mut self, tool: Tool, threads: usize) {
        self.args.splice(..0, (tool == Tool::Lld).then(|| format!("--threads={threads}").into()));
    }

    /// The same as `clang -###` prints it, with every word in quotes.
    pub fn driver_line(&self) -> Vec<u8> {
        let words =
            [self.program.as_os_str()].into_iter().chain(self.args.iter().map(AsRef::as_ref));
        let quoted = words.map(|word| {
            let mut quoted = vec![b'"'];
            for &c in word.as_bytes() {
                if b"\"\\$`".contains(&c) {
                    quoted.push(b'\\');
                }
                quoted.push(c);
            }
            quoted.push(b'"');
            quoted
        });
        bstr::join(" ", quoted)
    }

    /// A line that a POSIX shell runs as this command.
    pub fn shell_line(&self) -> Vec<u8> {
        let quote = |words: &mut dyn Iterator<Item = &std::ffi::OsStr>| {
            shlex::bytes::Quoter::new()
                .allow_nul(true)
                .join(words.map(OsStrExt::as_bytes))
                .unwrap_or_default()
        };
        let command = quote(
            &mut [self.program.as_os_str()].into_iter().chain(self.args.iter().map(AsRef::as_ref)),
        );
        match &self.directory {
            Some(directory) => [
                b"(cd ",
                &*quote(&mut [directory.as_os_str()].into_iter()),
                b" && ",
                &command,
                b")",
            ]
            .concat(),
            None => command,
        }
    }
}
