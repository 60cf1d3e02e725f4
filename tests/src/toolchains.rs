//! Where `cargo xtask setup` puts the compilers.

use std::env;
use std::path::PathBuf;

/// The folder of everything that Debian does not package.
pub fn root() -> PathBuf {
    let default =
        || env::home_dir().expect("there is a home folder").join(".cache/offlink-toolchains");
    env::var_os("OFFLINK_TOOLCHAINS").map_or_else(default, PathBuf::from)
}

/// The root of an LLVM, from 19 to 23.
pub fn llvm(version: u32) -> PathBuf {
    match version {
        19 | 22 => format!("/usr/lib/llvm-{version}").into(),
        _ => root().join(format!("llvm-{version}")),
    }
}

/// The root of CUDA 12 or 13.
pub fn cuda(major: u32) -> PathBuf {
    root().join(if major == 12 { "cuda-12.4" } else { "cuda-13.2" })
}

/// AMD's device libraries.
pub fn rocm_libraries() -> PathBuf {
    root().join("rocm/lib/amdgcn/bitcode")
}

/// The root of AMD's HIP runtime, which has no headers.
pub fn hip_runtime() -> PathBuf {
    root().join("hip-6.3")
}

/// For `--rocm-path`: the headers of HIP and rocPRIM, with that runtime and the device libraries.
pub fn hip_root() -> PathBuf {
    root().join("hip-root")
}

/// The directory of Debian's hipcc, with clang 22 under the name by which that runs clang.
pub fn hipcc() -> PathBuf {
    root().join("hipcc")
}

/// LLVM 22's OpenMP runtime for GPUs, as `TRIPLE/libompdevice.a`.
pub fn openmp_device_runtime_22() -> PathBuf {
    root().join("openmp-device-22")
}

/// The flags that compile with the device libraries.
pub fn rocm_flags() -> String {
    format!("-mcode-object-version=5 --rocm-device-lib-path={:?}", rocm_libraries())
}
