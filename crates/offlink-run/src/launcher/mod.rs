//! The command that starts a step elsewhere.

mod srun;

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use offlink_plan::Step;

use crate::command::Invocation;

/// Steps at once where no allocation says how many fit. Each is a job in the cluster's queue.
const DEFAULT_LIMIT: usize = 64;

/// `OFFLINK_LAUNCHER`.
#[derive(Clone, Debug)]
pub struct Launcher {
    program: PathBuf,
    args: Vec<OsString>,
    offlink: PathBuf,
    /// The most steps at once.
    pub(crate) limit: usize,
}

impl Launcher {
    /// `None` unless `text` is a command, quoted as for a shell.
    pub fn new(text: &[u8], limit: Option<NonZeroUsize>) -> Option<Self> {
        let mut args = shlex::bytes::split(text)?.into_iter().map(OsString::from_vec);
        let program = args.next()?;
        let limit = match limit {
            Some(limit) => limit.get(),
            None => srun::allocation().map_or(DEFAULT_LIMIT, |cpus| cpus.iter().sum()),
        };
        Some(Self {
            program: program.into(),
            args: args.collect(),
            offlink: env::current_exe().ok()?,
            limit,
        })
    }

    pub(crate) fn is_srun(&self) -> bool {
        self.program.ends_with("srun")
    }

    /// The command that runs `offlink run-step` with `operands`, for a step that was lost
    /// `losses` times.
    pub(crate) fn command(
        &self,
        step: &Step,
        losses: u32,
        unfit_nodes: &[&str],
        operands: [OsString; 3],
    ) -> Invocation {
        let mut args = if self.is_srun() {
            srun::options(&self.args, step, losses, unfit_nodes)
        } else {
            self.args.clone()
        };
        args.push(self.offlink.clone().into());
        args.push("run-step".into());
        args.extend(operands);
        Invocation::new(self.program.clone(), args)
    }

    /// Where the work directory goes. Other machines see the build's directories, and seldom `TMPDIR`.
    pub fn work_parent(output: &Path) -> PathBuf {
        match output.parent() {
            Some(parent) if !parent.starts_with("/dev") && !parent.is_empty() => parent.into(),
            _ => ".".into(),
        }
    }
}

/// What the launcher calls this machine.
pub(crate) fn node_name() -> String {
    env::var("SLURMD_NODENAME")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into())
}
