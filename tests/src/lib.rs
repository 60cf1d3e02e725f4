//! What the end-to-end tests, the benchmark and the demo share: where the toolchains are, and a
//! folder in which to compile, link and run.

pub mod generator;
pub mod kernels;
pub mod programs;
mod sandbox;
pub mod simulator;
pub mod slurm;
pub mod stencils;
mod test_files;
pub mod toolchains;

use std::path::{Path, PathBuf};

pub use sandbox::{Ran, Sandbox, build_offlink};
pub use test_files::TestFiles;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the repository")
}

/// Where Cargo builds.
pub fn target_folder() -> PathBuf {
    repository().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}
