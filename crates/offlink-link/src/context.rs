//! What stays the same throughout a link.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::time::Instant;

use offlink_args::{CommandLine, LinkerLine, WrapperOptions, response};
use offlink_formats::Triple;
use offlink_plan::DeviceOptions;
use offlink_run::{Cache, Hints, Launcher, Toolchain, WorkDirectory};

use crate::device::scan::Scans;
use crate::diagnostic::Result;
use crate::host::linker::HostLinker;
use crate::host::output::PendingOutput;
use crate::old_driver::names;
use crate::record::{Ending, Recorder};
use crate::settings::Settings;

/// All that a link is given.
pub struct Request<'a> {
    /// The path by which offlink was started.
    pub program: &'a Path,
    /// Its own options, and the host linker's arguments.
    pub command_line: &'a CommandLine,
    /// Why it links.
    pub purpose: Purpose,
    /// What the user has chosen.
    pub settings: Settings,
    /// Where the tools' words go.
    pub console: &'a dyn Console,
}

/// Why offlink links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Clang's driver has asked it to.
    Wrapper,
    /// It stands in for the linker, under a driver that may know nothing of device code.
    Linker,
    /// The output is the registration object, for a host link that offlink does not see.
    DeviceOnly,
    /// The output is one object with the host code too, or an archive of that.
    Library,
    /// It stands in for the lld of clang's old HIP driver. The output is the image for one GPU.
    Image,
}

/// Takes what a link has to say while it runs.
pub trait Console {
    /// What a tool wrote to its standard output.
    fn output(&self, text: &[u8]);
    /// What a tool wrote to its standard error, and the commands of `--verbose`.
    fn messages(&self, text: &[u8]);
    /// A warning of offlink's own.
    fn warning(&self, message: String);
    /// Advice for somebody who has waited for the link. A build log does not get it.
    fn hint(&self, message: String);
}

pub(crate) struct Link<'a> {
    pub purpose: Purpose,
    pub options: &'a WrapperOptions,
    pub line: &'a LinkerLine,
    pub settings: Settings,
    pub console: &'a dyn Console,
    pub host: Triple,
    pub linker: HostLinker,
    pub directory: WorkDirectory,
    pub output: PendingOutput<'a>,
    pub recorder: Recorder,
    pub scans: Scans,
    /// Each attempt finds its tools anew.
    pub has_warned_of_toolkit: Cell<bool>,
    program: &'a Path,
    /// The output, or what the driver makes of it if it is a temporary file.
    subject: PathBuf,
    toolchain: OnceCell<Toolchain>,
    cache: OnceCell<Option<Cache>>,
}

impl<'a> Link<'a> {
    pub fn new(request: Request<'a>, host: Triple, linker: HostLinker) -> Self {
        let Request { program, command_line, purpose, settings, console } = request;
        let (options, line) = (&command_line.wrapper, &command_line.host);
        let subject = if purpose == Purpose::Image || options.emit_fatbin_only {
            names::of_output(line.output())
        } else {
            line.output().into()
        };
        // Saved files go beside the real output.
        let beside = if options.save_temps { line.output() } else { &subject };
        Self {
            directory: work_directory(beside, options, &settings),
            output: PendingOutput::new(line.output()),
            recorder: Recorder::default(),
            scans: Scans::default(),
            has_warned_of_toolkit: Cell::new(false),
            purpose,
            options,
            line,
            settings,
            console,
            host,
            linker,
            program,
            subject,
            toolchain: OnceCell::new(),
            cache: OnceCell::new(),
        }
    }

    /// The cache, unless it is off or unusable.
    pub fn cache(&self) -> Option<&Cache> {
        // Saved files have to be real.
        if !self.settings.use_cache || self.options.save_temps {
            return None;
        }
        let settings = self.settings.cache.as_ref()?;
        self.cache.get_or_init(|| Cache::open(settings, &self.subject)).as_ref()
    }

    /// Leaves the record of a link that began at `start`, and finishes with the cache.
    pub fn finish(&self, start: Instant, succeeded: bool) {
        self.recorder.mention_slow_options(self.console);
        if let Some(Some(cache)) = self.cache.get() {
            let ending = Ending { succeeded, duration: start.elapsed() };
            self.recorder.store(cache, &self.subject, ending, self.purpose == Purpose::Image);
        }
        self.finish_cache();
    }

    /// Records the statistics and evicts, if the cache has been used.
    pub fn finish_cache(&self) {
        if let Some(Some(cache)) = self.cache.get() {
            cache.finish();
        }
    }

    /// The device tools. Most links without device code never need them.
    pub fn toolchain(&self) -> Result<&Toolchain> {
        if let Some(toolchain) = self.toolchain.get() {
            return Ok(toolchain);
        }
        let offlink = if self.options.no_canonical_prefixes {
            which::which(self.program).ok()
        } else {
            std::env::current_exe().ok()
        };
        let for_compiler =
            DeviceOptions::new(self.options, &Triple::new("nvptx64"), response::expand)?.cuda_path;
        let toolchain = Toolchain::new(Hints {
            clang: self.settings.clang.clone(),
            cuda_path: self.options.cuda_path.clone().or(for_compiler),
            neighbours: offlink.into_iter().chain(self.options.linker_path.clone()).collect(),
        });
        let toolchain = toolchain?;
        Ok(self.toolchain.get_or_init(|| toolchain))
    }
}

fn work_directory(output: &Path, options: &WrapperOptions, settings: &Settings) -> WorkDirectory {
    if !options.save_temps {
        let has_launcher = settings.launcher.is_some();
        WorkDirectory::temporary(has_launcher.then(|| Launcher::work_parent(output)))
    } else if output.starts_with("/dev") {
        WorkDirectory::kept("a.out.offlink".into())
    } else {
        WorkDirectory::kept(output.with_added_extension("offlink"))
    }
}
