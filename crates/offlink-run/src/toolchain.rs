//! Finds the device tools.
//!
//! The driver never says which clang it is. So LLVM's tools are looked for beside `OFFLINK_CLANG`,
//! else beside the clang that started offlink, else among the installed versions, where the one that
//! wrote the bitcode is preferred. A tool that is older than the bitcode is never chosen.

mod cuda;
pub mod nvcc;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_plan::{CudaOrigin, Tool};

use self::cuda::CudaTool;
use crate::process::ask;
use crate::process_tree::calling_driver;
use crate::search::{LLVM_VERSIONS, debian_directory, in_directory, on_path, real_directory};

/// Why a tool cannot be had. The text says what is there.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ToolchainError {
    #[error("OFFLINK_CLANG is {}, which is not a program", .0.display())]
    BadClang(PathBuf),
    #[error("there is no ld on PATH")]
    NoSystemLinker,
    #[error("there is no {name} on PATH, in CUDA_PATH or in /usr/local/cuda")]
    NoCudaTool { name: &'static str },
    #[error("--cuda-path is {}, which has no bin/{name}", root.display())]
    NotInCudaPath { root: PathBuf, name: &'static str },
    #[error("there is no {name} beside clang or on PATH")]
    NoLlvmTool { name: String },
    #[error("{} is from LLVM {version}, and OFFLINK_CLANG chooses it", path.display())]
    ChosenIsTooOld { path: PathBuf, version: u32 },
    #[error("{} is from LLVM {version}, and no newer one was found", path.display())]
    NewestIsTooOld { path: PathBuf, version: u32 },
}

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
pub struct FoundTool {
    /// Its absolute path. It keeps its name, from which lld takes its mode.
    pub path: PathBuf,
    /// The major version of an LLVM tool.
    pub version: Option<u32>,
}

/// The places to look.
#[derive(Debug)]
pub struct Toolchain {
    hints: Hints,
    /// The directory of the clang that was chosen, or that started offlink.
    driver_directory: Option<PathBuf>,
}

impl Toolchain {
    /// Fails if `OFFLINK_CLANG` names no program.
    pub fn new(hints: Hints) -> Result<Self, ToolchainError> {
        let clang = match &hints.clang {
            Some(clang) => {
                Some(which::which(clang).map_err(|_| ToolchainError::BadClang(clang.clone()))?)
            }
            None => calling_driver(),
        };
        Ok(Self { driver_directory: clang.as_deref().and_then(real_directory), hints })
    }

    /// Finds `tool`, able to read bitcode of LLVM `producer`.
    pub fn find(&self, tool: Tool, producer: Option<u32>) -> Result<FoundTool, ToolchainError> {
        let path = if tool == Tool::SystemLinker {
            on_path("ld")
                .or_else(|| in_directory("/usr/bin".as_ref(), "ld"))
                .ok_or(ToolchainError::NoSystemLinker)?
        } else if tool.is_nvidia() {
            self.find_in_cuda(tool, &CudaOrigin::default())?.path
        } else {
            return self.find_in_llvm(tool.name(), producer);
        };
        Ok(FoundTool { path, version: None })
    }

    /// The major version of the clang that was chosen, or that started offlink.
    pub fn driver_version(&self) -> Option<u32> {
        llvm_version(&self.driver_directory.as_ref()?.join("clang"))
    }

    /// Finds another of LLVM's programs.
    pub fn find_program(&self, name: &str) -> Result<PathBuf, ToolchainError> {
        Ok(self.find_in_llvm(name, None)?.path)
    }

    /// The root of the CUDA toolkit for inputs of `origin`.
    pub fn cuda_root(&self, origin: &CudaOrigin) -> Option<PathBuf> {
        let nvlink = self.find_in_cuda(Tool::Nvlink, origin).ok()?.path;
        let bin = nvlink.parent()?;
        Some(bin.parent()?.into())
    }

    /// The `lib` directory of the LLVM whose device libraries are used.
    pub fn llvm_libraries(&self, producer: Option<u32>) -> Option<PathBuf> {
        let installed = || real_directory(&self.find(Tool::Clang, producer).ok()?.path);
        Some(self.driver_directory.clone().or_else(installed)?.with_file_name("lib"))
    }

    /// The directories in which that LLVM's driver has libraries for a device searched, given the
    /// device's `names`: the runtimes and libc are in the first kind, and compiler-rt in the second.
    pub fn device_library_directories(
        &self,
        names: &[&str],
        producer: Option<u32>,
    ) -> Vec<PathBuf> {
        let Some(lib) = self.llvm_libraries(producer) else { return Vec::new() };
        let version = llvm_version(&lib.with_file_name("bin").join("clang"));
        let resources = version.map(|version| lib.join(format!("clang/{version}/lib")));
        let mut directories = Vec::new();
        for parent in std::iter::once(lib).chain(resources) {
            directories.extend(names.iter().map(|name| parent.join(name)));
        }
        directories
    }

    /// Finds one of NVIDIA's tools, for inputs of `origin`.
    pub fn find_in_cuda(
        &self,
        tool: Tool,
        origin: &CudaOrigin,
    ) -> Result<CudaTool, ToolchainError> {
        let name = tool.name();
        let Some(root) = &self.hints.cuda_path else {
            return cuda::find(name, origin).ok_or(ToolchainError::NoCudaTool { name });
        };
        let path = in_directory(&root.join("bin"), name)
            .ok_or_else(|| ToolchainError::NotInCudaPath { root: root.clone(), name })?;
        Ok(CudaTool { path, other_release: None })
    }

    fn find_in_llvm(&self, name: &str, producer: Option<u32>) -> Result<FoundTool, ToolchainError> {
        let is_new_enough = |tool: &FoundTool| tool.version.is_none() || tool.version >= producer;
        let mut others = Vec::new();
        if let Some(directory) = &self.driver_directory
            && let Some(path) = in_directory(directory, name)
        {
            let own = FoundTool::of_llvm(path);
            if is_new_enough(&own) {
                return Ok(own);
            }
            if self.hints.clang.is_some() {
                let version = own.version.unwrap_or_default();
                return Err(ToolchainError::ChosenIsTooOld { path: own.path, version });
            }
            others.push(own);
        }

        for path in self.installed(name, producer) {
            let tool = FoundTool::of_llvm(path);
            let is_supported = tool.version >= Some(*LLVM_VERSIONS.start());
            if tool.version == producer || (producer.is_none() && is_supported) {
                return Ok(tool);
            }
            others.push(tool);
        }
        if let Some(tool) = others.iter().find(|tool| is_new_enough(tool)) {
            return Ok(tool.clone());
        }
        match others.into_iter().max_by_key(|tool| tool.version) {
            Some(FoundTool { path, version }) => {
                Err(ToolchainError::NewestIsTooOld { path, version: version.unwrap_or_default() })
            }
            None => Err(ToolchainError::NoLlvmTool { name: name.into() }),
        }
    }

    /// The copies of LLVM's program `name`, the likeliest first.
    fn installed(&self, name: &str, producer: Option<u32>) -> impl Iterator<Item = PathBuf> {
        let beside = move |clang: &str| in_directory(&real_directory(&on_path(clang)?)?, name);
        let of_version = move |version| {
            in_directory(&debian_directory(version), name)
                .or_else(|| beside(&format!("clang-{version}")))
        };
        let neighbours = self.hints.neighbours.iter();
        neighbours
            .filter_map(move |program| in_directory(program.parent()?, name))
            .chain(producer.and_then(of_version))
            .chain(beside("clang"))
            .chain(on_path(name))
            .chain(in_directory("/opt/rocm/llvm/bin".as_ref(), name))
            .chain(LLVM_VERSIONS.rev().filter_map(of_version))
    }
}

impl FoundTool {
    fn of_llvm(path: PathBuf) -> Self {
        Self { version: llvm_version(&path), path }
    }
}

/// The version in the name of clang's resource directory, which costs no process; else the one that
/// the tool prints.
fn llvm_version(tool: &Path) -> Option<u32> {
    let major = |text: &[u8]| text.split_str(".").next()?.to_str().ok()?.parse::<u32>().ok();
    let resources = real_directory(tool)?.with_file_name("lib").join("clang");
    let mut versions = BTreeSet::new();
    if let Ok(entries) = fs::read_dir(resources) {
        for entry in entries.flatten() {
            versions.extend(major(entry.file_name().as_encoded_bytes()));
        }
    }
    if versions.len() == 1 {
        return versions.pop_first();
    }
    ask(tool, &["--version"]).split_str(" ").filter(|word| word.contains(&b'.')).find_map(major)
}
