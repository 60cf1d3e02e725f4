//! What a link did and why, kept in the cache for `offlink explain`. `docs/json.md` describes each field.
//!
//! Invariant: nothing that a link writes depends on a record.

mod advice;
pub(crate) mod kernels;
mod recorder;

use std::path::Path;

use offlink_run::CacheSettings;
use serde::{Deserialize, Serialize};

pub(crate) use self::recorder::{Ending, Recorder};
use crate::NamedUnusedKernel;

/// One link. Under clang's old HIP driver, that is all runs of offlink for one command.
#[derive(Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Record {
    pub output: String,
    pub succeeded: bool,
    /// In seconds since 1970.
    pub finished_at: u64,
    pub seconds: f64,
    /// The part of `seconds` in which steps were looked up and run.
    pub device_seconds: f64,
    pub host_seconds: f64,
    /// What the cache's hits took when they ran.
    pub seconds_saved: f64,
    pub jobs: Vec<JobRecord>,
    /// What has made offlink leave a link of the old HIP driver to the real lld.
    pub left_to_lld: Option<Obstacle>,
    /// Why each registered kernel was compiled, if a change could spare some.
    pub all_kernels_kept: Option<Obstacle>,
    /// The first few of `left_out_count`.
    pub left_out: Vec<LeftOut>,
    pub left_out_count: usize,
}

/// One device link.
#[derive(Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct JobRecord {
    pub triple: String,
    pub arch: String,
    /// 0 if it was whole, or if its image came from the cache.
    pub pieces: usize,
    pub whole: Option<Obstacle>,
    /// What kept steps out of the cache.
    pub uncached: Vec<Obstacle>,
    /// Those that ran, the slowest first.
    pub steps: Vec<StepRecord>,
    /// The slowest first.
    pub slowest_kernels: Vec<KernelRecord>,
    /// The first few of `unused_kernel_count`.
    pub unused_kernels: Vec<NamedUnusedKernel>,
    pub unused_kernel_count: usize,
}

/// What kept a job whole or uncached.
#[derive(Debug, Serialize, Deserialize)]
pub struct Obstacle {
    /// It follows "because".
    pub because: String,
    /// The change that would help, if there is one.
    pub help: Option<String>,
}

/// One run of a tool.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct StepRecord {
    pub tool: String,
    /// The files of its piece, or what it made.
    pub subject: String,
    pub seconds: f64,
    pub kernels: usize,
    /// Why it did not come from the cache.
    pub why: String,
}

/// A kernel that was compiled.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct KernelRecord {
    pub name: String,
    pub symbol: String,
    pub file: String,
    pub seconds: f64,
    /// Whether it shared a step with other kernels, so that `seconds` is an estimate.
    pub estimated: bool,
}

/// A file whose device code is in no job.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LeftOut {
    pub name: String,
    /// It follows "because".
    pub because: String,
}

/// A record as the cache has it.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// The process of the old HIP driver, if that may have more to link.
    driver: Option<u32>,
    record: Record,
}

impl Record {
    /// That of the last link of `output`, or else of this user's last link.
    pub fn find(cache: &CacheSettings, output: Option<&Path>) -> Option<Self> {
        Some(Stored::parse(&cache.record(output)?)?.record)
    }
}

impl JobRecord {
    /// Its target, as messages name it.
    pub fn name(&self) -> &str {
        if self.arch.is_empty() { &self.triple } else { &self.arch }
    }

    /// The time of all its steps.
    pub fn seconds(&self) -> f64 {
        self.steps.iter().fold(0.0, |sum, step| sum + step.seconds)
    }

    fn has_target_of(&self, other: &Self) -> bool {
        (&self.triple, &self.arch) == (&other.triple, &other.arch)
    }
}

impl Stored {
    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}
