//! Compiles the simulator's two libraries on first use, once for each state of their sources.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::{Sandbox, repository, toolchains};

/// The directory of `libsimulator.so`, which stands in for AMD's kernel driver and GPU.
pub(super) fn amd() -> &'static Path {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    DIRECTORY.get_or_init(|| {
        let include = toolchains::hip_runtime().join("include");
        // The kernel's kfd_ioctl.h includes <drm/drm.h>, which Debian does not install with it.
        // All files are one unit, since the standard headers take longer than most of them.
        let script = format!(
            "ln -s {include:?}/libdrm drm && ln -s {include:?}/hsa hsa && \
             printf '#include \"%s\"\\n' *.cpp | clang++ -x c++ - -std=c++23 -O2 -Wall -Werror \
             -ffp-contract=off -fno-strict-aliasing -isystem . \
             -fPIC -shared -fuse-ld=lld -o libsimulator.so"
        );
        build_once("amd", &["cpp", "hpp"], &script)
    })
}

/// The directory of the stand-in for `libcudart.so`.
pub(super) fn nvidia() -> &'static Path {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    DIRECTORY.get_or_init(|| {
        let script = "clang -Wall -Werror -fPIC -shared -fuse-ld=lld cudart.c -o libcudart.so \
            $(python3-config --embed --includes --ldflags)";
        build_once("nvidia", &["c"], script)
    })
}

/// Runs `script` beside a copy of the vendor's sources, unless any process has done so before.
fn build_once(vendor: &str, extensions: &[&str], script: &str) -> PathBuf {
    let sources = read_sources(vendor, extensions);
    let digest = blake3::hash(format!("{script:?}{sources:?}").as_bytes()).to_hex();
    let builds = toolchains::root().join("simulator");
    let directory = builds.join(format!("{vendor}-{}", &digest[..16]));

    fs::create_dir_all(&builds).expect("the toolchains' directory can be written");
    let lock = File::create(directory.with_extension("lock")).expect("the lock can be made");
    lock.lock().expect("the lock can be taken");
    if !directory.join(".complete").exists() {
        if directory.exists() {
            fs::remove_dir_all(&directory).expect("an interrupted build can be removed");
        }
        let sandbox = Sandbox::at(&directory);
        for (name, text) in sources {
            sandbox.write(name, text);
        }
        sandbox.write("build.sh", script);
        sandbox.ok("sh build.sh");
        sandbox.write(".complete", "");
    }
    directory
}

/// The name and text of each source file, sorted.
fn read_sources(vendor: &str, extensions: &[&str]) -> Vec<(String, String)> {
    let directory = repository().join("tests/simulator").join(vendor);
    let mut sources = Vec::new();
    for entry in fs::read_dir(&directory).expect("the simulator is in the repository") {
        let name = entry.expect("it can be listed").file_name().to_string_lossy().into_owned();
        if name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension)) {
            let text = fs::read_to_string(directory.join(&name)).expect("it is text");
            sources.push((name, text));
        }
    }
    sources.sort();
    sources
}
