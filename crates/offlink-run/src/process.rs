//! Runs one command and collects what it says.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use offlink_args::response;
use offlink_plan::Step;
use offlink_threads::limits;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::process::Pid;
use tracing::Span;

use crate::command::Invocation;
use crate::directory::WorkDirectory;
use crate::error::Error;
use crate::{recursion, signals};

/// Linux takes no more bytes of arguments than this, whatever the limits say.
const LONGEST_LINE: usize = 6 << 20;
/// How long offlink waits for other programs to leave it a process.
const PATIENCE: Duration = Duration::from_secs(5);
/// What tools, C++ and shells say when they are refused a thread, a process or memory.
const REFUSALS: [&str; 6] = [
    "resource temporarily unavailable",
    "cannot fork",
    "thread_create",
    "cannot allocate memory",
    "out of memory",
    "bad_alloc",
];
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
    /// Both as messages. The tool also gets no input, and keeps its temporary files in the work directory.
    Together,
    /// Both, apart, and the command gets no input.
    Answer,
}

/// What a command left.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output, if that was captured separately.
    pub output: Vec<u8>,
    /// Its messages, with the work directory taken out of file names.
    pub messages: Vec<u8>,
}

impl Finished {
    /// Whether it has failed, and says that it was refused a thread, a process or memory.
    pub(crate) fn was_refused_resources(&self) -> bool {
        if self.status.success() {
            return false;
        }
        let messages = self.messages.to_ascii_lowercase();
        REFUSALS.iter().any(|refusal| messages.contains_str(refusal))
    }
}

/// A command that has been started.
pub(crate) struct Running {
    child: Child,
    program: PathBuf,
    output: Option<File>,
    messages: Option<File>,
    /// Its lane in the time trace.
    span: Span,
}

impl Invocation {
    /// Runs the command to its end. The time trace calls it `tool`.
    pub fn run(
        &self,
        tool: &str,
        capture: Capture,
        directory: &WorkDirectory,
    ) -> Result<Finished, Error> {
        self.run_beside(tool, capture, directory, || {})
    }

    /// The same, and calls `meanwhile` once the command has started.
    pub fn run_beside(
        &self,
        tool: &str,
        capture: Capture,
        directory: &WorkDirectory,
        meanwhile: impl FnOnce(),
    ) -> Result<Finished, Error> {
        let mut running = patiently(|| self.start(capture, directory))?;
        running.span = tracing::info_span!("process", tool, pid = running.child.id());
        meanwhile();
        let mut finished = running.wait()?;
        finished.messages = directory.strip_from(&finished.messages);
        Ok(finished)
    }

    /// Starts the command that does `step`.
    pub(crate) fn start_step(
        &self,
        step: &Step,
        capture: Capture,
        directory: &WorkDirectory,
    ) -> Result<Running, Error> {
        let mut running = self.start(capture, directory)?;
        let (tool, pid) = (step.tool.name(), running.child.id());
        running.span = tracing::info_span!(
            "process",
            tool,
            target = step.label,
            pid,
            reads = ?Vec::from_iter(step.inputs().map(usize::from)),
            writes = ?Vec::from_iter(step.products().map(usize::from)),
        );
        Ok(running)
    }

    fn start(&self, capture: Capture, directory: &WorkDirectory) -> Result<Running, Error> {
        static OPTION_FILES: AtomicUsize = AtomicUsize::new(0);
        let temporary = if capture == Capture::Together { Some(directory.path()?) } else { None };
        // Trying would take another copy of a line that may have millions of arguments.
        if self.args.iter().map(|argument| argument.len()).sum::<usize>() < LONGEST_LINE {
            match spawn(&mut self.command(&self.args, temporary), capture) {
                Err(Error::Io { error, .. })
                    if error.kind() == io::ErrorKind::ArgumentListTooLong => {}
                started => return started,
            }
        }
        let name =
            format!("offlink-arguments.{}.rsp", OPTION_FILES.fetch_add(1, Ordering::Relaxed));
        let mut parts = self.args.chunks(1024).map(response::join);
        let path =
            directory.write(&name, |file| parts.try_for_each(|part| file.write_all(&part)))?;
        let mut argument = OsString::from(self.options_file_prefix);
        argument.push(if self.directory.is_some() { name.as_ref() } else { path.as_os_str() });
        spawn(&mut self.command(&[argument], temporary), capture)
    }

    fn command(&self, args: &[OsString], temporary: Option<&Path>) -> Command {
        let mut command = Command::new(&self.program);
        recursion::mark(command.args(args), &self.program);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        if let Some(directory) = temporary {
            command.env("TMPDIR", directory);
            // Growing in large steps takes address space that the tool may need.
            if std::env::var_os(TUNABLES).is_none() && limits::address_space().is_none() {
                command.env(TUNABLES, FEWER_PAGE_FAULTS);
            }
        }
        command
    }
}

/// Starts `command`, if need be in the place of offlink's own threads.
fn spawn(command: &mut Command, capture: Capture) -> Result<Running, Error> {
    if signals::interrupted() {
        return Err(Error::Interrupted);
    }
    let program = PathBuf::from(command.get_program());
    let error = match try_spawn(command, capture) {
        Ok(running) => return Ok(running),
        Err(error) => error,
    };
    match Errno::from_io_error(&error) {
        Some(Errno::AGAIN | Errno::NOMEM) => {
            let freed_threads = offlink_threads::stop_workers();
            if freed_threads {
                spawn(command, capture)
            } else {
                Err(Error::NoProcess { program, error })
            }
        }
        Some(Errno::MFILE) => Err(Error::NoProcess { program, error }),
        _ => Err(Error::io("cannot run", program)(error)),
    }
}

fn try_spawn(command: &mut Command, capture: Capture) -> io::Result<Running> {
    // Unlike a pipe, a file needs no reader, and does not wait for a helper that a tool leaves behind.
    let sink = || memfd_create("output", MemfdFlags::CLOEXEC).map(File::from);
    let mut output = None;
    let mut messages = None;
    if capture != Capture::Nothing {
        let file = sink()?;
        command.stderr(file.try_clone()?);
        if capture == Capture::Together {
            command.stdout(file.try_clone()?);
        }
        messages = Some(file);
    }
    if matches!(capture, Capture::Separately | Capture::Answer) {
        let file = sink()?;
        command.stdout(file.try_clone()?);
        output = Some(file);
    }
    if matches!(capture, Capture::Together | Capture::Answer) {
        command.stdin(Stdio::null());
    }
    let program = command.get_program().into();
    Ok(Running { child: command.spawn()?, program, output, messages, span: Span::none() })
}

/// Calls `start` until the system allows a process. In a parallel build, others end all the time.
pub(crate) fn patiently<Process>(
    mut start: impl FnMut() -> Result<Process, Error>,
) -> Result<Process, Error> {
    let since = Instant::now();
    loop {
        match start() {
            Err(Error::NoProcess { .. }) if since.elapsed() < PATIENCE => signals::pause(),
            result => return result,
        }
    }
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// What it has left, if it has ended.
    pub fn poll(&mut self, directory: &WorkDirectory) -> Result<Option<Finished>, Error> {
        let Some(status) = self.child.try_wait().transpose() else { return Ok(None) };
        let mut finished = self.collect(status)?;
        finished.messages = directory.strip_from(&finished.messages);
        Ok(Some(finished))
    }

    fn wait(mut self) -> Result<Finished, Error> {
        while signals::is_watching() && self.child.try_wait().is_ok_and(|status| status.is_none()) {
            if signals::interrupted() {
                signals::stop_tools();
                return Err(Error::Interrupted);
            }
            signals::pause();
        }
        let status = self.child.wait();
        self.collect(status)
    }

    fn collect(&mut self, status: io::Result<ExitStatus>) -> Result<Finished, Error> {
        self.span = Span::none();
        if signals::interrupted() {
            signals::stop_tools();
            return Err(Error::Interrupted);
        }
        let read = |file: Option<File>| {
            let mut bytes = Vec::new();
            if let Some(mut file) = file {
                file.rewind()?;
                file.read_to_end(&mut bytes)?;
            }
            io::Result::Ok(bytes)
        };
        let finished = status.and_then(|status| {
            let output = read(self.output.take())?;
            let messages = read(self.messages.take())?;
            Ok(Finished { status, output, messages })
        });
        finished.map_err(Error::io("cannot wait for", &self.program))
    }
}

/// Runs a command that only answers a question.
pub(crate) fn answer_of(command: &mut Command) -> Result<Finished, Error> {
    patiently(|| spawn(command, Capture::Answer))?.wait()
}

/// What `program` prints when asked with `options`, such as `--version`. Nothing if it cannot be run.
pub fn ask(program: &Path, options: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let mut command = Command::new(program);
    recursion::mark(&mut command, program).args(options).env("LC_ALL", "C");
    answer_of(&mut command).map_or_default(|answer| answer.output)
}
