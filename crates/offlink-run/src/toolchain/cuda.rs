//! Finds NVIDIA's tools. Machines often have several toolkits, and a newer one than the program's
//! writes images that its runtime and its users' drivers may not load.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_plan::{CudaOrigin, CudaRelease};

use super::in_folder;
use crate::process::ask;

const USUAL_ROOTS: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"];
/// `cuda.h` states its version within this many bytes.
const HEADER_START: u64 = 32 << 10;

/// One of NVIDIA's tools.
#[derive(Clone, Debug)]
pub struct CudaTool {
    /// Its absolute path.
    pub path: PathBuf,
    /// Its release, if that is of another major version than the inputs, and the user did not choose it.
    pub other_release: Option<CudaRelease>,
}

/// Finds `name` in the toolkit that suits `origin` best.
pub(super) fn find(name: &str, origin: &CudaOrigin) -> Option<CudaTool> {
    let mut found = directories(origin).filter_map(|directory| in_folder(&directory, name));
    let Some(wanted) = origin.release else {
        return found.next().map(|path| CudaTool { path, other_release: None });
    };
    let mut others = Vec::new();
    for path in found {
        match release_of(&path) {
            Some(release) if release != wanted => others.push((path, release)),
            _ => return Some(CudaTool { path, other_release: None }),
        }
    }
    // A toolkit reads no code of a later one.
    let (path, release) = others
        .into_iter()
        .min_by_key(|&(_, release)| (release < wanted, release.major != wanted.major))?;
    let other_release = if release.major == wanted.major { None } else { Some(release) };
    Some(CudaTool { path, other_release })
}

/// Where tools may be, the likeliest first.
fn directories(origin: &CudaOrigin) -> impl Iterator<Item = PathBuf> {
    // A runtime is in ROOT/lib64, ROOT/lib/TRIPLE or ROOT/targets/HOST/lib.
    let of_runtimes =
        origin.runtimes.iter().flat_map(|library| library.ancestors().skip(2).take(3));
    let on_path =
        env::var_os("PATH").map_or_default(|path| Vec::from_iter(env::split_paths(&path)));
    let named = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let versioned = origin.release.map(|release| format!("/usr/local/cuda-{release}").into());
    let installed = named.chain(USUAL_ROOTS.map(PathBuf::from)).chain(versioned);
    of_runtimes
        .map(|root| root.join("bin"))
        .chain(on_path)
        .chain(installed.map(|root| root.join("bin")))
}

/// The version in the toolkit's header, which costs no process; else the tool's word.
fn release_of(tool: &Path) -> Option<CudaRelease> {
    let in_header = || {
        let mut text = Vec::new();
        let header = File::open(tool.parent()?.with_file_name("include").join("cuda.h")).ok()?;
        header.take(HEADER_START).read_to_end(&mut text).ok()?;
        let digits = text
            .split_once_str("#define CUDA_VERSION")?
            .1
            .fields_with(char::is_whitespace)
            .next()?;
        let number: u32 = digits.to_str().ok()?.parse().ok()?;
        Some(CudaRelease { major: number / 1000, minor: number % 1000 / 10 })
    };
    in_header()
        .or_else(|| CudaRelease::parse(ask(tool, &["--version"]).split_once_str("release ")?.1))
}
