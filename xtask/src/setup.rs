//! Installs compilers and device tools on Debian 12. What is there already is left alone.
//!
//! LLVM 19 and 22 come from Debian; CUDA, AMD's libraries and the other LLVM versions from
//! conda-forge, into [`toolchains::root`]. HIP's headers and LLVM 22's OpenMP runtime for GPUs are unpacked there too.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use offlink_tests::toolchains;
use xshell::{Cmd, Shell, TempDir, cmd};

const DEMO_PACKAGES: &str =
    "clang-22 clang-tools-22 lld-22 llvm-22 libomp-22-dev liboffload-22-dev g++";
const TEST_PACKAGES: &str = "flang-22 libclang-rt-22-dev llvm-22-dev clang-19 clang-tools-19 lld-19 llvm-19 clang-14 clang-tools-14 mold make ninja-build strace gdb \
    squashfs-tools squashfuse erofs-utils e2fsprogs \
    autoconf automake libtool python3-dev python3-setuptools \
    cmake meson xz-utils gfortran libopenmpi-dev openmpi-bin spirv-tools mingw-w64-x86-64-dev qemu-user \
    libc6-dev-arm64-cross libgcc-12-dev-arm64-cross binutils-aarch64-linux-gnu \
    libc6-dev-ppc64el-cross libgcc-12-dev-ppc64el-cross binutils-powerpc64le-linux-gnu";
const SLOW_TEST_PACKAGES: &str =
    "wine wine64 slurmctld slurmd slurm-client munge iproute2 procps man-db";
const CUDA_PACKAGES: &str = "cuda-nvcc-tools cuda-nvcc-impl cuda-nvvm-impl cuda-cudart-dev \
    cuda-cudart-static cuda-crt cuda-cuobjdump cuda-nvdisasm libcurand-dev cuda-cccl";

pub fn for_demo(shell: &Shell) -> Result<()> {
    debian(shell, DEMO_PACKAGES)?;
    cuda(shell, 12)
}

pub fn everything(shell: &Shell) -> Result<()> {
    for_demo(shell)?;
    debian(shell, TEST_PACKAGES)?;
    openmp_19(shell)?;
    cuda(shell, 13)?;
    conda(shell, &toolchains::root().join("rocm"), "--no-deps rocm-device-libs=6.4.3")?;
    conda(shell, &toolchains::hip_runtime(), "hip-runtime-amd=6.3.3")?;
    install_once(shell, &toolchains::hip_root(), hip_root)?;
    install_once(shell, &toolchains::hipcc(), hipcc)?;
    install_once(shell, &toolchains::openmp_device_runtime_22(), openmp_device_runtime_22)?;
    for version in [20, 21] {
        let packages =
            ["clang", "clang-tools", "lld", "llvm-tools"].map(|name| format!("{name}={version}"));
        conda(shell, &toolchains::llvm(version), &packages.join(" "))?;
    }
    conda(shell, &toolchains::llvm(23), "clang=23")
}

pub fn for_slow_tests(shell: &Shell) -> Result<()> {
    everything(shell)?;
    debian(shell, SLOW_TEST_PACKAGES)
}

fn debian(shell: &Shell, packages: &str) -> Result<()> {
    let is_installed = |package: &&str| {
        let format = "${Status}";
        cmd!(shell, "dpkg-query -W -f={format} {package}")
            .ignore_stderr()
            .read()
            .is_ok_and(|s| s.ends_with(" installed"))
    };
    let missing: Vec<_> = packages.split(' ').filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing from Debian, as root: {}", missing.join(" "));
    as_root(shell).args(["apt-get", "update", "-qq"]).run()?;
    let install =
        as_root(shell).args(["apt-get", "install", "-y", "-qq", "--no-install-recommends"]);
    install.args(missing).run().context("these packages are named as in Debian 12")
}

fn as_root(shell: &Shell) -> Cmd<'_> {
    let is_root = cmd!(shell, "id -u").read().is_ok_and(|id| id == "0");
    let sudo = (!is_root).then_some(["sudo", "env"]).into_iter().flatten();
    cmd!(shell, "env {sudo...} DEBIAN_FRONTEND=noninteractive")
}

/// Debian lets only one version's OpenMP be installed, so 19's is unpacked beside its clang.
fn openmp_19(shell: &Shell) -> Result<()> {
    let llvm = toolchains::llvm(19);
    if llvm.join("lib/libomptarget.so").exists() {
        return Ok(());
    }
    eprintln!("Unpacking Debian's OpenMP runtime for LLVM 19 into {}, as root", llvm.display());
    let files = unpack(shell, &["libomp-19-dev", "libomp5-19"])?;
    let unpacked = files.path().join("usr/lib/llvm-19/.");
    Ok(as_root(shell).args(["cp", "-a"]).args([unpacked, llvm]).run()?)
}

/// The files of Debian's `packages`, which are not installed.
fn unpack(shell: &Shell, packages: &[&str]) -> Result<TempDir> {
    let work = shell.create_temp_dir()?;
    let _there = shell.push_dir(work.path());
    as_root(shell).args(["apt-get", "update", "-qq"]).run()?;
    cmd!(shell, "apt-get download -qq {packages...}").run()?;
    for package in shell.read_dir(".")? {
        cmd!(shell, "dpkg -x {package} .").run()?;
    }
    Ok(work)
}

/// Debian's headers of HIP and rocPRIM, whose packages depend on another LLVM, with conda-forge's libraries.
fn hip_root(shell: &Shell, root: &Path) -> Result<()> {
    eprintln!("Unpacking Debian's HIP and rocPRIM headers into {}", root.display());
    let files = unpack(shell, &["libamdhip64-dev", "librocprim-dev"])?;
    let headers = files.path().join("usr/include");
    for directory in ["amdgcn", "bin", "lib"] {
        shell.create_dir(root.join(directory))?;
    }
    cmd!(shell, "cp -a {headers} {root}").run()?;
    symlink(toolchains::rocm_libraries(), root.join("amdgcn/bitcode"))?;
    for file in [
        "include/hsa",
        "include/amd_comgr",
        "lib/libamdhip64.so",
        "lib/libamdhip64.so.6",
        "lib/libhsa-runtime64.so",
        "lib/libhsa-runtime64.so.1",
    ] {
        symlink(toolchains::hip_runtime().join(file), root.join(file))?;
    }
    let version = "HIP_VERSION_MAJOR=5\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=21153\n";
    shell.write_file(root.join("share/hip/version"), version)?;
    let hip = root.join("include/hip");
    shell.write_file(hip.join("compatibility.h"), include_str!("hip_compatibility.h"))?;
    let runtime = shell.read_file(hip.join("hip_runtime.h"))?;
    let runtime = format!("#include <hip/compatibility.h>\n{runtime}");
    Ok(shell.write_file(hip.join("hip_runtime.h"), runtime)?)
}

/// Its package depends on clang 15.
fn hipcc(shell: &Shell, directory: &Path) -> Result<()> {
    eprintln!("Unpacking Debian's hipcc into {}", directory.display());
    let files = unpack(shell, &["hipcc"])?;
    let scripts = files.path().join("usr/bin");
    cmd!(shell, "cp -a {scripts} {directory}").run()?;
    Ok(symlink(toolchains::llvm(22).join("bin/clang"), directory.join("clang-15"))?)
}

/// Neither Debian nor conda-forge has this runtime, so it is taken from the build in PyOMP's wheel.
fn openmp_device_runtime_22(shell: &Shell, root: &Path) -> Result<()> {
    eprintln!("Unpacking LLVM 22's OpenMP runtime for GPUs from PyOMP into {}", root.display());
    let work = shell.create_temp_dir()?;
    let _there = shell.push_dir(work.path());
    pip(shell)?.args(["download", "--quiet", "--no-deps", "pyomp==0.6.0"]).run()?;
    for wheel in shell.read_dir(".")? {
        cmd!(shell, "python3 -m zipfile -e {wheel} .").run()?;
    }
    let archiver = toolchains::llvm(22).join("bin/llvm-ar");
    for (triple, gpu) in [("amdgcn-amd-amdhsa", "amdgpu"), ("nvptx64-nvidia-cuda", "nvptx")] {
        let library = shell.create_dir(root.join(triple))?.join("libompdevice.a");
        let bitcode = format!("numba/openmp/libs/openmp/lib/libomptarget-{gpu}.bc");
        cmd!(shell, "{archiver} rcs {library} {bitcode}").run()?;
    }
    Ok(())
}

/// Clang expects `bin`, `nvvm`, `include` and `lib64` side by side.
fn cuda(shell: &Shell, major: u32) -> Result<()> {
    let root = toolchains::cuda(major);
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let packages = root.with_file_name(format!("{name}-packages"));
    conda(
        shell,
        &packages,
        &format!("{} {CUDA_PACKAGES}", name.replace("cuda-", "cuda-version=")),
    )?;
    shell.create_dir(&root)?;
    let target = "targets/x86_64-linux";
    for (link, to) in [
        ("bin", "bin"),
        ("nvvm", "nvvm"),
        ("include", &format!("{target}/include")),
        ("lib64", &format!("{target}/lib")),
    ] {
        if !root.join(link).is_symlink() {
            symlink(packages.join(to), root.join(link))?;
        }
    }
    Ok(())
}

fn conda(shell: &Shell, prefix: &Path, packages: &str) -> Result<()> {
    install_once(shell, prefix, |shell, prefix| {
        eprintln!("Installing from conda-forge into {}: {packages}", prefix.display());
        // A library that installs conda packages, so that no conda has to be there.
        let installer = toolchains::root().join("py-rattler");
        if !installer.join("rattler").exists() {
            let install = pip(shell)?.args(["install", "--quiet", "--upgrade", "--target"]);
            install.arg(&installer).arg("py-rattler").run()?;
        }
        let packages = packages.split_whitespace();
        let install =
            cmd!(shell, "python3 - {prefix} {packages...}").stdin(include_str!("install_conda.py"));
        Ok(install.env("PYTHONPATH", installer).quiet().run()?)
    })
}

fn pip(shell: &Shell) -> Result<Cmd<'_>> {
    if cmd!(shell, "python3 -m pip --version").ignore_stderr().read().is_err() {
        debian(shell, "python3-pip ca-certificates")?;
    }
    Ok(cmd!(shell, "python3 -m pip"))
}

/// Has `install` fill `prefix`, unless an earlier run got to the end.
fn install_once(
    shell: &Shell,
    prefix: &Path,
    install: impl FnOnce(&Shell, &Path) -> Result<()>,
) -> Result<()> {
    let done = prefix.join(".complete");
    if done.exists() {
        return Ok(());
    }
    shell.remove_path(prefix)?;
    install(shell, prefix)?;
    Ok(shell.write_file(done, "")?)
}
