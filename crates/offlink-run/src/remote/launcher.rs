//! The command that starts a step elsewhere.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use offlink_plan::Step;

use super::srun;
use crate::Invocation;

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
        let mut words =
            shlex::bytes::split(text)?.into_iter().map(std::os::unix::ffi::OsStringExt::from_vec);
        let program: OsString = words.next()?;
        let allocated = || Some(srun::allocation()?.iter().sum());
        let limit = limit.map(Into::into).or_else(allocated).unwrap_or(DEFAULT_LIMIT);
        Some(Self {
            program: program.into(),
            args: words.collect(),
            offlink: env::current_exe().ok()?,
            limit,
        })
    }

    pub(crate) fn is_srun(&self) -> bool {
        self.program.ends_with("srun")
    }

    /// The command that runs `offlink run-step` with `words`, for a step that was lost `losses` times.
    pub(crate) fn command(
        &self,
        step: &Step,
        losses: u32,
        unfit_nodes: &[&str],
        words: [OsString; 3],
    ) -> Invocation {
        let mut args = match self.is_srun() {
            true => srun::options(&self.args, step, losses, unfit_nodes),
            false => self.args.clone(),
        };
        args.extend([self.offlink.clone().into(), "run-step".into()].into_iter().chain(words));
        Invocation::new(self.program.clone(), args)
    }

    /// Where the work folder goes. Other machines see the build's folders, and seldom `TMPDIR`.
    pub fn work_parent(output: &Path) -> PathBuf {
        let folder =
            output.parent().filter(|folder| !folder.starts_with("/dev") && !folder.is_empty());
        folder.unwrap_or(".".as_ref()).into()
    }
}

/// What the launcher calls this machine.
pub(crate) fn node_name() -> String {
    env::var("SLURMD_NODENAME")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into())
}
