//! What the caller hands over to have steps run.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use offlink_plan::{Steps, Tool};

use crate::cache::Cache;
use crate::command::Invocation;
use crate::directory::WorkDirectory;
use crate::error::Flaw;
use crate::launcher::Launcher;

/// A plan's steps with all that is needed to run them.
pub struct Run<'link> {
    /// What to run.
    pub steps: &'link Steps,
    /// Where each tool is.
    pub tools: &'link HashMap<Tool, PathBuf>,
    /// Where the work files go.
    pub directory: &'link WorkDirectory,
    /// The cache, unless it is off.
    pub cache: Option<&'link Cache>,
    /// The most tools at once. `None` leaves it to the jobserver or the number of cores.
    pub jobs: Option<NonZeroUsize>,
    /// What starts long steps on other machines.
    pub launcher: Option<&'link Launcher>,
    /// Whether each command is printed as it starts.
    pub verbose: bool,
    /// Whether progress may be shown.
    pub show_progress: bool,
    /// Called before each tool starts and while files are written, when the caller can give back memory.
    pub release_memory: fn(),
    /// Judges each output before it is stored or used. Entries have a checksum, so hits need no second look.
    pub check_output: fn(Tool, &[u8]) -> Result<(), Flaw>,
    /// The kernels that a work file defines.
    pub kernels_in: fn(&[u8]) -> Vec<KernelCode>,
    /// A symbol as people know it.
    pub readable: fn(&[u8]) -> String,
}

/// A kernel in a work file.
#[derive(Debug)]
pub struct KernelCode {
    /// Its symbol.
    pub symbol: Vec<u8>,
    /// The size of its machine code, if it has any yet.
    pub size: Option<u64>,
}

impl Run<'_> {
    pub(crate) fn announce(&self, command: &Invocation) {
        if self.verbose {
            std::io::stderr().write_all(&[&command.shell_line(), &b"\n"[..]].concat()).ok();
        }
    }
}
