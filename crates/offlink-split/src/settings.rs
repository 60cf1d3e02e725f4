//! All that a cut depends on besides the job's code.

use foldhash::HashSet;
use offlink_formats::Family;

/// When jobs are cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitMode {
    /// Never.
    Off,
    /// Where it is safe and pays.
    Auto,
    /// Wherever it is safe, into a piece per file at least.
    Max,
}

/// How one job is cut.
#[derive(Clone, Debug)]
pub struct Settings<'link> {
    /// The kind of target.
    pub family: Family,
    /// Whether a cut has to pay.
    pub mode: SplitMode,
    /// Whether the link has no other job to keep the cores busy.
    pub is_only_job: bool,
    /// Whether LTO runs at `-O2` or above, and so drops the values that a piece is only shown.
    pub optimises: bool,
    /// The names that the program will look up in the image.
    pub registered: &'link HashSet<&'link [u8]>,
    /// The names for which the last link would take a member of the program's own archives.
    pub in_archives: HashSet<&'static [u8]>,
}
