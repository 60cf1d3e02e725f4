//! The command line of `offlink inspect`.

use std::path::PathBuf;

use super::diff::Figure;

#[derive(clap::Args)]
pub struct Options {
    /// Objects, archives, bundles, fat binaries, libraries or programs
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
    /// List each image's kernels, with their registers, shared memory and scratch
    #[arg(long)]
    pub kernels: bool,
    /// Show only what takes the space: by target, by archive member, and with --kernels by kernel
    #[arg(long)]
    pub sizes: bool,
    /// Take only the images for this architecture, such as sm_90 or gfx90a; may be repeated
    #[arg(long, value_name = "ARCH")]
    pub arch: Vec<String>,
    /// Write each image, decompressed, to DIR/FILE.NUMBER.ARCH.EXTENSION
    #[arg(long, value_name = "DIR")]
    pub extract: Option<PathBuf>,
    /// Take two files as OLD and NEW, and list the kernels whose figures differ
    #[arg(long, conflicts_with_all = ["sizes", "extract"])]
    pub diff: bool,
    /// With --diff, fail if one of these has grown in any kernel
    #[arg(long, value_name = "FIGURES", value_delimiter = ',', requires = "diff")]
    pub fail_on: Vec<Figure>,
    /// The growth that --fail-on allows
    #[arg(long, value_name = "PERCENT", default_value_t = 0, requires = "fail_on")]
    pub tolerance: u32,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
