//! Finds the device tools and runs a plan's steps with them.
//!
//! Invariant: nothing here knows an object format that holds device code, and no child process or
//! temporary file outlives the call that made it.

mod bypass;
mod cache;
mod command;
mod directory;
mod error;
mod fingerprint;
mod keys;
mod launcher;
mod memory;
mod process;
mod process_tree;
pub mod real_linker;
mod recursion;
mod remote;
mod run;
mod schedule;
mod search;
pub mod signals;
mod toolchain;
mod work_files;

pub use cache::{Cache, CacheSettings, Key, KeyField, Stats, Summary, UsedEntries};
pub use command::Invocation;
pub use directory::{WorkDirectory, remove_temporary_directories};
pub use error::{Error, Flaw};
pub use launcher::Launcher;
pub use process::{Capture, Finished, ask};
pub use process_tree::{calling_nvcc, driver_arguments};
pub use remote::run_step;
pub use run::{KernelCode, Run};
pub use schedule::{Cause, Goal, Made, Outcome, StepRun, join_jobserver};
pub use toolchain::{FoundTool, Hints, Toolchain, ToolchainError, nvcc};
pub use work_files::Output;
