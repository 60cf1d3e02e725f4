//! All that a cut depends on.

use std::collections::BTreeSet;

use blake3::Hash;
use offlink_formats::Family;
use serde::Serialize;

use crate::unused::Droppable;

/// When jobs are cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum SplitMode {
    /// Never.
    Off,
    /// Where it is safe and pays.
    Auto,
    /// Wherever it is safe, into a piece per file at least.
    Max,
}

/// A job that is to be cut.
#[derive(Clone, Debug, Serialize)]
pub struct Request<'link> {
    /// Its files, in link order.
    pub inputs: Vec<Input<'link>>,
    /// How it is cut.
    pub settings: Settings<'link>,
}

impl Request<'_> {
    /// Requests with one digest give the same cut.
    pub fn digest(&self) -> Hash {
        digest_of(self)
    }
}

/// One file of a job.
#[derive(Clone, Debug, Serialize)]
pub struct Input<'link> {
    /// The file as the user knows it. Only messages have it.
    #[serde(skip)]
    pub origin: &'link str,
    /// Which of the job's archives it is in, from 1; 0 if it is in none.
    pub archive: usize,
    /// Its bitcode.
    pub code: Code,
    /// Whether its host code registers any kernel or variable.
    pub registers_anything: bool,
    /// Whether the whole link leaves it to the device linker to take it from an archive.
    pub is_from_device_library: bool,
}

/// Bitcode, with its digest.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Code {
    #[serde(skip)]
    pub(crate) bytes: &'static [u8],
    pub(crate) digest: Hash,
}

impl Code {
    /// Hashes `bytes`.
    pub fn new(bytes: &'static [u8]) -> Self {
        Self { bytes, digest: blake3::hash(bytes) }
    }
}

/// How one job is cut.
#[derive(Clone, Debug, Serialize)]
pub struct Settings<'link> {
    /// The kind of target.
    pub family: Family,
    /// Whether a cut has to pay.
    pub mode: SplitMode,
    /// Whether the job would be linked before its pieces had started.
    pub is_small: bool,
    /// Whether the link has no other job to keep the cores busy.
    pub is_only_job: bool,
    /// Whether LTO runs at `-O2` or above, and so drops the values that a piece is only shown.
    pub optimises: bool,
    /// Whether a job that is one piece is given `--lto-partitions`.
    pub has_partitions: bool,
    /// Whether names can be changed in the objects once they are compiled.
    pub allows_placeholders: bool,
    /// Whether a kernel can be copied in them, in place of compiling an equal one.
    pub allows_twins: bool,
    /// The names that the program will look up in the image.
    pub registered: BTreeSet<&'link [u8]>,
    /// The kernels that it cannot launch.
    pub droppable: Droppable,
    /// The names for which the last link would take a member of the program's own archives.
    pub in_archives: BTreeSet<&'static [u8]>,
}

/// The digest of all of `value` that is not marked to be skipped.
pub fn digest_of(value: &impl Serialize) -> Hash {
    blake3::hash(&postcard::to_vec(value).expect("plain data can be serialised"))
}
