//! Finds the nvcc that offlink stands in front of, and its toolkit.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use offlink_args::os;
use offlink_plan::Tool;

use super::cuda::USUAL_ROOTS;
use crate::search::{directories_in, in_directory, real_directory};

/// Where a toolkit has its libraries: as NVIDIA installs it, and as conda and Debian do.
const LIBRARY_DIRECTORIES: [&str; 2] = ["lib64", "lib"];
const DEVICE_RUNTIME: &str = "libcudadevrt.a";

/// The nvccs that a build may have run, the likeliest first.
pub fn all() -> impl Iterator<Item = PathBuf> {
    let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
    let homes = Vec::from_iter(homes.map(|root| Path::new(&root).join("bin")));
    let mut places = [directories_in("PATH"), homes];
    // PyTorch looks in the other order.
    if env::var_os("PYTORCH_NVCC").is_some() {
        places.reverse();
    }
    let usual = USUAL_ROOTS.map(|root| Path::new(root).join("bin"));
    let directories = places.into_iter().flatten().chain(usual);
    directories.filter_map(|directory| in_directory(&directory, "nvcc"))
}

/// The root of the toolkit of `nvcc`, which may be a link or a script.
pub fn toolkit(nvcc: &Path) -> Option<PathBuf> {
    let root_above = |bin: PathBuf| {
        in_directory(&bin, Tool::Nvlink.name())?;
        Some(bin.parent()?.to_owned())
    };
    let nvcc = which::which(nvcc).ok()?;
    real_directory(&nvcc).and_then(root_above).or_else(|| root_above(stated_directory(&nvcc)?))
}

/// The directory that nvcc says it is in.
fn stated_directory(nvcc: &Path) -> Option<PathBuf> {
    let mut command = Command::new(nvcc);
    command.args(["--dryrun", "-E", "-x", "cu", "/dev/null"]).stdin(Stdio::null());
    let said = command.output().ok()?.stderr;
    let directory = said.lines().find_map(|line| line.strip_prefix(b"#$ _HERE_="))?;
    Path::new(os(directory)).canonicalize().ok()
}

/// The directory of the toolkit at `root` that has cudadevrt.
pub fn library_directory(root: &Path) -> Option<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let names = LIBRARY_DIRECTORIES.into_iter().chain([&*multiarch]);
    names.map(|name| root.join(name)).find(|directory| directory.join(DEVICE_RUNTIME).is_file())
}
