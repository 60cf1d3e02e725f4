//! The self-checking programs in `tests/programs`, which the simulator and the GPU pack both run.
//!
//! Each is a directory of sources. Lines of the form `//@ name: value` in them say how it is built;
//! `tests/programs/README.md` lists those.

use std::fs;
use std::path::{Path, PathBuf};

use crate::simulator::Language;
use crate::{Sandbox, repository};

const NVCC_FLAGS: &str = "-x cu -O2 -arch=sm_90 -Xcompiler -fPIC -dc";

/// A directory of `tests/programs`.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The directory's name.
    pub name: String,
    /// What it can be compiled as.
    pub languages: Vec<Language>,
    /// When the simulator cannot execute it.
    pub pack_only: Conditions,
    /// Lines that its kernels print, which it cannot check itself.
    pub prints: Vec<String>,
    /// When upstream is known to make no working program of it.
    pub upstream_fails: Conditions,
    /// When the splitter's rules leave it in one piece.
    pub stays_whole: Conditions,
    /// When CI runs it on all GPUs, since what it guards against shows only on some.
    pub every_gpu: Conditions,
    /// Whether nvcc cannot build it.
    pub needs_clang: bool,
    link_flags: String,
    sources: Vec<Source>,
}

#[derive(Clone, Debug, Default)]
struct Source {
    path: PathBuf,
    flags: String,
    is_archived: bool,
    wants_nvcc: bool,
}

fn directory() -> PathBuf {
    repository().join("tests/programs")
}

fn sorted_entries(directory: &Path) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(directory).unwrap_or_else(|error| panic!("{}: {error}", directory.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("it can be listed").path()).collect();
    paths.sort();
    paths
}

impl Program {
    /// All of them, by name.
    pub fn all() -> Vec<Self> {
        let entries = sorted_entries(&directory());
        entries.iter().filter(|path| path.is_dir()).map(|path| Self::read(path)).collect()
    }

    /// The one in the directory of that name.
    pub fn named(name: &str) -> Self {
        Self::read(&directory().join(name))
    }

    fn read(directory: &Path) -> Self {
        let name = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut program = Self { name, ..Self::default() };
        for path in sorted_entries(directory) {
            if path.extension().is_some_and(|extension| extension == "cpp") {
                program.add_source(path);
            }
        }
        assert!(!program.languages.is_empty(), "{} names no languages", directory.display());
        program
    }

    fn add_source(&mut self, path: PathBuf) {
        let text = fs::read_to_string(&path).expect("a source is text");
        let mut source = Source { path, ..Source::default() };
        for directive in text.lines().filter_map(|line| line.strip_prefix("//@ ")) {
            let directive = directive.split_once(", because ").map_or(directive, |parts| parts.0);
            let (name, value) = directive.split_once(": ").unwrap_or((directive, ""));
            match name {
                "languages" => self.languages = value.split(' ').map(language).collect(),
                "pack only" => self.pack_only = Conditions::parse(value),
                "stays whole" => self.stays_whole = Conditions::parse(value),
                "every gpu" => self.every_gpu = Conditions::parse(value),
                "upstream fails" => self.upstream_fails = Conditions::parse(value),
                "prints" => self.prints.push(value.into()),
                "needs clang" => self.needs_clang = true,
                "link" => self.link_flags = value.into(),
                "compile" => source.flags = value.into(),
                "archive" => source.is_archived = true,
                "nvcc" => source.wants_nvcc = true,
                _ => panic!("{}: unknown directive: {directive}", source.path.display()),
            }
        }
        self.sources.push(source);
    }

    /// Whether clang has no part in it when it is CUDA.
    pub fn is_all_nvcc(&self) -> bool {
        self.sources.iter().all(|source| source.wants_nvcc)
    }

    /// Compiles it into the sandbox's directory of its name, and returns the arguments that link it.
    /// `flags` are clang's for `language`. Sources that ask for nvcc are compiled for sm_90.
    pub fn compile(&self, sandbox: &Sandbox, language: Language, flags: &str) -> String {
        self.compile_by(sandbox, |source| {
            if source.wants_nvcc && language == Language::Cuda {
                format!("{} {NVCC_FLAGS} {}", sandbox.nvcc_driver(), source.flags)
            } else {
                format!("{} {flags} -c {}", sandbox.clang(), source.flags)
            }
        })
    }

    /// The same, with all sources compiled to nvcc's LTO IR for sm_90. Their flags are for clang, and left out.
    pub fn compile_to_nvidia_ir(&self, sandbox: &Sandbox) -> String {
        self.compile_by(sandbox, |_| {
            format!("{} {NVCC_FLAGS} -w -dlto --extended-lambda", sandbox.nvcc_driver())
        })
    }

    fn compile_by(&self, sandbox: &Sandbox, compiler: impl Fn(&Source) -> String) -> String {
        let name = &self.name;
        sandbox.ok(&format!("rm -rf {name}"));
        sandbox.ok(&format!("mkdir {name}"));
        let (mut objects, mut members) = (Vec::new(), Vec::new());
        for source in &self.sources {
            let path = &source.path;
            let object = format!("{name}/{}.o", path.file_stem().unwrap_or_default().display());
            sandbox.ok(&format!("{} -I{:?} {path:?} -o {object}", compiler(source), directory()));
            if source.is_archived {
                members.push(object);
            } else {
                objects.push(object);
            }
        }
        if !members.is_empty() {
            sandbox.ok(&format!("llvm-ar rc {name}/lib.a {}", members.join(" ")));
            objects.push(format!("{name}/lib.a"));
        }
        format!("{} {}", objects.join(" "), self.link_flags)
    }
}

/// Some combinations of a language and an LLVM release.
#[derive(Clone, Debug, Default)]
pub struct Conditions(Vec<(Language, Option<u32>)>);

impl Conditions {
    /// Reads `cuda hip-19`, in which a language alone stands for all releases.
    fn parse(text: &str) -> Self {
        let condition = |word: &str| match word.split_once('-') {
            Some((name, llvm)) => (language(name), Some(llvm.parse().expect("a release follows"))),
            None => (language(word), None),
        };
        Self(text.split(' ').map(condition).collect())
    }

    /// Whether this combination is among them.
    pub fn hold(&self, language: Language, llvm: u32) -> bool {
        self.0.contains(&(language, None)) || self.0.contains(&(language, Some(llvm)))
    }
}

fn language(name: &str) -> Language {
    match name {
        "hip" => Language::Hip,
        "cuda" => Language::Cuda,
        "openmp" => Language::OpenMp,
        _ => panic!("unknown language: {name}"),
    }
}
