//! Finds NVIDIA's tools. Machines often have several toolkits, and a newer one than the program's
//! writes images that its runtime and its users' drivers may not load.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_plan::{CudaOrigin, CudaRelease};

use crate::process::ask;
use crate::search::{directories_in, in_directory};

pub(super) const USUAL_ROOTS: [&str; 3] = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"];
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
    let mut found = directories(origin).filter_map(|directory| in_directory(&directory, name));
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
    let on_path = directories_in("PATH");
    let named = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let versioned = origin.release.map(|release| format!("/usr/local/cuda-{release}").into());
    let installed = named.chain(USUAL_ROOTS.map(PathBuf::from)).chain(versioned);
    of_runtimes
        .map(|root| root.join("bin"))
        .chain(on_path)
        .chain(installed.map(|root| root.join("bin")))
}

/// The version in the toolkit's header, which costs no process; else the one that the tool prints.
fn release_of(tool: &Path) -> Option<CudaRelease> {
    if let Some(release) = release_in_header(tool) {
        return Some(release);
    }
    let printed = ask(tool, &["--version"]);
    let (_, release) = printed.split_once_str("release ")?;
    CudaRelease::parse(release)
}

fn release_in_header(tool: &Path) -> Option<CudaRelease> {
    let header = File::open(tool.parent()?.with_file_name("include").join("cuda.h")).ok()?;
    let mut text = Vec::new();
    header.take(HEADER_START).read_to_end(&mut text).ok()?;
    let (_, rest) = text.split_once_str("#define CUDA_VERSION")?;
    let digits = rest.fields_with(char::is_whitespace).next()?;
    // 12.4 is 12040.
    let number: u32 = digits.to_str().ok()?.parse().ok()?;
    Some(CudaRelease { major: number / 1000, minor: number % 1000 / 10 })
}
