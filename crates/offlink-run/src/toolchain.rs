//! Finds the device tools.
//!
//! The driver never says which clang it is. So LLVM's tools are looked for beside `OFFLINK_CLANG`,
//! else beside the clang that started offlink, else among the installed versions, where the one that
//! wrote the bitcode is preferred. A tool that is older than the bitcode is never chosen.

mod cuda;

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_plan::{CudaOrigin, Tool};

use self::cuda::CudaTool;
use crate::process::ask;
use crate::real_linker::is_offlink;
use crate::signals::parent_if_running;

/// The LLVM versions whose Debian-style folders are looked for.
const VERSIONS: std::ops::RangeInclusive<u32> = 19..=40;

/// What the user and the command line say about where tools are.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// `OFFLINK_CLANG`.
    pub clang: Option<PathBuf>,
    /// `--cuda-path`.
    pub cuda_path: Option<PathBuf>,
    /// Executables that LLVM's tools may stand beside, such as offlink itself and the host linker.
    pub neighbours: Vec<PathBuf>,
}

/// A tool that can be run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// Its absolute path. It keeps its name, from which lld takes its mode.
    pub path: PathBuf,
    /// The major version of an LLVM tool.
    pub version: Option<u32>,
}

/// The places to look.
#[derive(Debug)]
pub struct Toolchain {
    hints: Hints,
    /// The folder of the clang that was chosen, or that started offlink.
    driver_folder: Option<PathBuf>,
}

impl Toolchain {
    /// Fails if `OFFLINK_CLANG` names no program.
    pub fn new(hints: Hints) -> Result<Self, String> {
        let clang = match &hints.clang {
            Some(clang) => Some(which::which(clang).map_err(|_| {
                format!("OFFLINK_CLANG is {}, which is not a program", clang.display())
            })?),
            None => calling_driver(),
        };
        Ok(Self { driver_folder: clang.as_deref().and_then(real_folder), hints })
    }

    /// Finds `tool`, able to read bitcode of LLVM `producer`. The error says what is there.
    pub fn find(&self, tool: Tool, producer: Option<u32>) -> Result<Found, String> {
        let unversioned = |path| Found { path, version: None };
        match tool {
            Tool::SystemLinker => {
                let path = on_path("ld").or_else(|| in_folder("/usr/bin".as_ref(), "ld"));
                path.map(unversioned).ok_or("there is no ld on PATH".into())
            }
            _ if tool.is_nvidia() => {
                Ok(unversioned(self.find_in_cuda(tool, &CudaOrigin::default())?.path))
            }
            _ => self.find_in_llvm(tool.name(), producer),
        }
    }

    /// The major version of the clang that was chosen, or that started offlink.
    pub fn driver_version(&self) -> Option<u32> {
        llvm_version(&self.driver_folder.as_ref()?.join("clang"))
    }

    /// Finds another of LLVM's programs.
    pub fn find_program(&self, name: &str) -> Result<PathBuf, String> {
        Ok(self.find_in_llvm(name, None)?.path)
    }

    /// The root of the CUDA toolkit for inputs of `origin`.
    pub fn cuda_root(&self, origin: &CudaOrigin) -> Option<PathBuf> {
        Some(self.find_in_cuda(Tool::Nvlink, origin).ok()?.path.parent()?.parent()?.into())
    }

    /// The `lib` folder of the LLVM whose device libraries are used.
    pub fn llvm_libraries(&self, producer: Option<u32>) -> Option<PathBuf> {
        let installed = || real_folder(&self.find(Tool::Clang, producer).ok()?.path);
        Some(self.driver_folder.clone().or_else(installed)?.with_file_name("lib"))
    }

    /// Finds one of NVIDIA's tools, for inputs of `origin`.
    pub fn find_in_cuda(&self, tool: Tool, origin: &CudaOrigin) -> Result<CudaTool, String> {
        let name = tool.name();
        let Some(root) = &self.hints.cuda_path else {
            return cuda::find(name, origin)
                .ok_or(format!("there is no {name} on PATH, in CUDA_PATH or in /usr/local/cuda"));
        };
        let path = in_folder(&root.join("bin"), name)
            .ok_or(format!("--cuda-path is {}, which has no bin/{name}", root.display()))?;
        Ok(CudaTool { path, other_release: None })
    }

    fn find_in_llvm(&self, name: &str, producer: Option<u32>) -> Result<Found, String> {
        let describe = |path: PathBuf| Found { version: llvm_version(&path), path };
        let is_new_enough = |found: &Found| found.version.is_none() || found.version >= producer;
        let too_old = |found: &Found| {
            format!("{} is from LLVM {}", found.path.display(), found.version.unwrap_or_default())
        };
        let own =
            self.driver_folder.as_ref().and_then(|folder| in_folder(folder, name)).map(describe);
        match own {
            Some(found) if is_new_enough(&found) => return Ok(found),
            Some(found) if self.hints.clang.is_some() => {
                return Err(too_old(&found) + ", and OFFLINK_CLANG chooses it");
            }
            _ => {}
        }

        let beside =
            self.hints.neighbours.iter().filter_map(|program| in_folder(program.parent()?, name));
        let of_version = |version| {
            let beside_clang =
                || in_folder(&real_folder(&on_path(&format!("clang-{version}"))?)?, name);
            in_folder(&debian_folder(version), name).or_else(beside_clang)
        };
        let paths = (beside.chain(producer.and_then(of_version)))
            .chain(on_path("clang").and_then(|clang| in_folder(&real_folder(&clang)?, name)))
            .chain(on_path(name))
            .chain(in_folder("/opt/rocm/llvm/bin".as_ref(), name))
            .chain(VERSIONS.rev().filter_map(of_version));
        let mut others = Vec::from_iter(own);
        for found in paths.map(describe) {
            if found.version == producer
                || producer.is_none() && found.version >= Some(*VERSIONS.start())
            {
                return Ok(found);
            }
            others.push(found);
        }
        match others.iter().find(|found| is_new_enough(found)) {
            Some(found) => Ok(found.clone()),
            None => Err(match others.iter().max_by_key(|found| found.version) {
                Some(newest) => too_old(newest) + ", and no newer one was found",
                None => format!("there is no {name} beside clang or on PATH"),
            }),
        }
    }
}

/// The programs of offlink's parent, its parent, and so on.
pub(crate) fn ancestors(count: usize) -> impl Iterator<Item = PathBuf> {
    let pids = std::iter::successors(rustix::process::getppid(), |&pid| parent_if_running(pid));
    pids.take(count)
        .filter_map(|pid| fs::read_link(format!("/proc/{}/exe", pid.as_raw_nonzero())).ok())
}

/// The compiler driver that ran offlink, perhaps through a script.
pub(crate) fn calling_driver() -> Option<PathBuf> {
    ancestors(2).find(|program| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("clang") || name.starts_with("flang") || name == "llvm"
    })
}

/// Where Debian would have each LLVM, the newest first.
pub(crate) fn debian_folders() -> impl Iterator<Item = PathBuf> {
    VERSIONS.rev().map(debian_folder)
}

fn debian_folder(version: u32) -> PathBuf {
    format!("/usr/lib/llvm-{version}/bin").into()
}

/// The version in the name of clang's resource folder, which costs no process; else the tool's word.
fn llvm_version(tool: &Path) -> Option<u32> {
    let major = |text: &[u8]| text.split_str(".").next()?.to_str().ok()?.parse::<u32>().ok();
    let folders = fs::read_dir(real_folder(tool)?.with_file_name("lib").join("clang"))
        .into_iter()
        .flatten()
        .flatten();
    let versions: BTreeSet<u32> =
        folders.filter_map(|entry| major(entry.file_name().as_encoded_bytes())).collect();
    match versions.first() {
        Some(&version) if versions.len() == 1 => Some(version),
        _ => ask(tool, &["--version"])
            .split_str(" ")
            .filter(|word| word.contains(&b'.'))
            .find_map(major),
    }
}

fn real_folder(program: &Path) -> Option<PathBuf> {
    Some(program.canonicalize().ok()?.parent()?.into())
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|folder| in_folder(&folder, name))
}

/// The program `name`, unless it is offlink's stand-in for it.
pub(crate) fn in_folder(folder: &Path, name: impl AsRef<Path>) -> Option<PathBuf> {
    let path = Some(std::path::absolute(folder.join(name)).ok()?).filter(|path| path.is_file())?;
    which::which(path).ok().filter(|path| !is_offlink(path))
}
