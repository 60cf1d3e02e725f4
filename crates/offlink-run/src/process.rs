//! Runs one command and collects what it says.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use offlink_args::response;
use offlink_plan::Step;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::{Error, Invocation, WorkFolder, real_linker, signals};

const TUNABLES: &str = "GLIBC_TUNABLES";
/// Has a device tool's `malloc` grow in large steps and use huge pages, which saves it up to a tenth.
const FEWER_PAGE_FAULTS: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:glibc.malloc.mmap_threshold=33554432";

/// Which of a tool's output offlink reads. The rest goes where offlink's own goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// None of it.
    Nothing,
    /// Standard error.
    Messages,
    /// Standard error and standard output, apart.
    Separately,
    /// Both as messages. The tool also gets no input, and keeps its temporary files in the work folder.
    Together,
    /// Both, apart, and the command gets no input.
    Launcher,
}

/// What a command left.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output, if that was captured separately.
    pub output: Vec<u8>,
    /// Its messages, with the work folder taken out of file names.
    pub messages: Vec<u8>,
}

/// A tool that has been started.
pub(crate) struct Running {
    pub child: Child,
    output: Option<File>,
    messages: Option<File>,
}

impl Invocation {
    /// Runs the command to its end. The time trace calls it `tool`.
    pub fn run(
        &self,
        tool: &str,
        capture: Capture,
        folder: &WorkFolder,
    ) -> Result<Finished, Error> {
        self.run_beside(tool, capture, folder, || {})
    }

    /// The same, and calls `meanwhile` once the command has started.
    pub fn run_beside(
        &self,
        tool: &str,
        capture: Capture,
        folder: &WorkFolder,
        meanwhile: impl FnOnce(),
    ) -> Result<Finished, Error> {
        let running = self.start(capture, folder, &AtomicBool::new(false))?;
        let _span = tracing::info_span!("process", tool, pid = running.child.id()).entered();
        meanwhile();
        running.finish(self, folder)
    }

    pub(crate) fn start(
        &self,
        capture: Capture,
        folder: &WorkFolder,
        cancelled: &AtomicBool,
    ) -> Result<Running, Error> {
        static OPTION_FILES: AtomicUsize = AtomicUsize::new(0);
        let temporary = if capture == Capture::Together { Some(folder.path()?) } else { None };
        let _starting = signals::STARTING.read();
        if signals::interrupted() || cancelled.load(Ordering::SeqCst) {
            return Err(Error::Interrupted);
        }
        match self.spawn(&self.args, capture, temporary) {
            Err(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
                let name = format!(
                    "offlink-arguments.{}.rsp",
                    OPTION_FILES.fetch_add(1, Ordering::Relaxed)
                );
                let path =
                    folder.write(&name, |file| file.write_all(&response::join(&self.args)))?;
                let mut word = OsString::from(self.options_file_prefix);
                word.push(if self.directory.is_some() { name.as_ref() } else { path.as_os_str() });
                self.spawn(&[word], capture, temporary)
            }
            started => started,
        }
        .map_err(Error::io("cannot run", &self.program))
    }

    fn spawn(
        &self,
        args: &[OsString],
        capture: Capture,
        temporary: Option<&Path>,
    ) -> io::Result<Running> {
        // Unlike a pipe, a file needs no reader, and does not wait for a helper that a tool leaves behind.
        let sink = |wanted: bool| {
            wanted.then(|| memfd_create("output", MemfdFlags::CLOEXEC).map(File::from)).transpose()
        };
        let (output, messages) = (
            sink(matches!(capture, Capture::Separately | Capture::Launcher))?,
            sink(capture != Capture::Nothing)?,
        );
        let mut command = Command::new(&self.program);
        real_linker::mark(command.args(args), &self.program);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        if let Some(file) = &messages {
            command.stderr(file.try_clone()?);
        }
        if let Some(file) =
            output.as_ref().or(messages.as_ref().filter(|_| capture == Capture::Together))
        {
            command.stdout(file.try_clone()?);
        }
        if let Some(folder) = temporary {
            command.env("TMPDIR", folder);
            command.env(TUNABLES, std::env::var_os(TUNABLES).unwrap_or(FEWER_PAGE_FAULTS.into()));
        }
        if matches!(capture, Capture::Together | Capture::Launcher) {
            command.stdin(Stdio::null());
        }
        Ok(Running { child: command.spawn()?, output, messages })
    }
}

impl Running {
    /// As [`Self::finish`], with a lane for `step` in the time trace.
    pub fn finish_step(
        self,
        step: &Step,
        command: &Invocation,
        folder: &WorkFolder,
    ) -> Result<Finished, Error> {
        let (tool, pid) = (step.tool.name(), self.child.id());
        tracing::info_span!("process", tool, target = step.label, pid)
            .in_scope(|| self.finish(command, folder))
    }

    pub fn finish(mut self, command: &Invocation, folder: &WorkFolder) -> Result<Finished, Error> {
        let read = |file: Option<File>| {
            let mut bytes = Vec::new();
            file.map_or(Ok(0), |mut file| {
                file.rewind().and_then(|()| file.read_to_end(&mut bytes))
            })?;
            io::Result::Ok(bytes)
        };
        let finished = self.child.wait().and_then(|status| {
            Ok(Finished {
                status,
                output: read(self.output)?,
                messages: folder.strip_from(&read(self.messages)?),
            })
        });
        match signals::interrupted() {
            true => Err(Error::Interrupted),
            false => finished.map_err(Error::io("cannot wait for", &command.program)),
        }
    }
}

/// What `program` prints when asked with `options`, such as `--version`. Nothing if it cannot be run.
pub fn ask(program: &Path, options: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let mut command = Command::new(program);
    let asked = real_linker::mark(&mut command, program)
        .args(options)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output();
    asked.map(|answer| answer.stdout).unwrap_or_default()
}
