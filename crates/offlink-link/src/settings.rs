//! The settings of a link, which options and environment variables choose.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use offlink_plan::split::SplitMode;
use offlink_run::{CacheSettings, Launcher};

/// What the user has chosen, or the defaults.
#[derive(Debug)]
pub struct Settings {
    /// The clang whose device tools are used.
    pub clang: Option<PathBuf>,
    /// The real linker, when offlink runs as one.
    pub linker: Option<PathBuf>,
    /// Tools and threads at once. `None` leaves it to the machine.
    pub jobs: Option<NonZeroUsize>,
    /// `None` if there is no directory for it.
    pub cache: Option<CacheSettings>,
    /// Whether the cache is on.
    pub use_cache: bool,
    /// What runs long steps on other machines.
    pub launcher: Option<Launcher>,
    /// When jobs are cut.
    pub split: SplitMode,
    /// Whether kernels that the program cannot launch go uncompiled.
    pub drops_unused_kernels: bool,
    /// Whether a log is written, which a progress bar would garble.
    pub is_logging: bool,
}
