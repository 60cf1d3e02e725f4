//! What a tool is: its code, its shared libraries' code, and the variables that it obeys. Cache keys
//! hold this, and another machine has to agree on it before it may run a step.
//!
//! Debian's `ld.lld` is a small program whose code generator is in `libLLVM.so`, so the dynamic
//! loader is asked what it would load. Its answer is remembered until a file that it loaded, or a
//! directory that it looked in, changes.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use blake3::{Hash, Hasher};
use bstr::ByteSlice;
use offlink_args::os;
use offlink_plan::Tool;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::bypass::Bypass;
use crate::cache::{Cache, Stamps};
use crate::process::answer_of;
use crate::work_files::map;

const ELF_MAGIC: &[u8] = b"\x7fELF";
/// Changes with [`RememberedCode`].
const FACT_VERSION: &str = "offlink tool 3";
/// The loader reads these without saying so.
const LOADER_CONFIGURATION: [&str; 2] = ["/etc/ld.so.cache", "/etc/ld.so.preload"];

/// How the names of variables start that change what a tool writes or says. A test compares this list
/// with the variables that the tools really ask for.
const OBEYED: &[&str] = &[
    "LLD_",
    "LLVM_",
    "AMDGPU_",
    "PTXAS",
    "NVLINK",
    "NVVM",
    "NV_NVVM",
    "LIBNVVM",
    "SOURCE_DATE_EPOCH",
];
const OBEYED_BY_GNU_LD: &[&str] = &[
    "LDEMULATION",
    "GNUTARGET",
    "LD_RUN_PATH",
    "COLLECT_NO_DEMANGLE",
    "LIBCTF_",
    "LANG",
    "LC_ALL",
    "LC_MESSAGES",
    "MOLD_",
];
/// Variables that make a tool write another file, or fail on purpose.
const WITH_SIDE_EFFECTS: &[&str] =
    &["LLD_REPRODUCE", "MOLD_REPRO", "FORCE_LLD_DIAGNOSTICS_CRASH", "DUMP_KNOBS_TO_FILE"];

/// The digest of a file's contents, or of a variable's setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NamedDigest {
    pub name: OsString,
    pub digest: Hash,
}

/// All that has to be alike for two runs of a tool to make the same of the same inputs.
#[derive(Debug)]
pub(crate) struct Fingerprint {
    /// The program and its shared libraries.
    pub files: Vec<NamedDigest>,
    pub variables: Vec<NamedDigest>,
    stamps: Stamps,
}

impl Fingerprint {
    /// Fails if `program` may do something that its fingerprint would not cover.
    pub fn of(cache: &Cache, tool: Tool, program: &Path) -> Result<Self, Bypass> {
        let fact_name = fact_name(program);
        let code = match recall_code(cache, &fact_name) {
            Some(code) => code,
            None => read_code(cache, &fact_name, tool, program)?,
        };
        Ok(Self { files: code.files, stamps: code.stamps, variables: obeyed_variables(tool)? })
    }

    /// Whether its files have stayed the same since it was taken.
    pub fn is_current(&self) -> bool {
        self.stamps.are_current()
    }

    /// Its files and variables, named as in a message.
    pub fn into_list(self) -> Vec<NamedDigest> {
        let mut list = self.files;
        for NamedDigest { name, digest } in self.variables {
            let name = format!("the variable {}", name.display()).into();
            list.push(NamedDigest { name, digest });
        }
        list
    }
}

fn obeyed_variables(tool: Tool) -> Result<Vec<NamedDigest>, Bypass> {
    if let Some(name) = WITH_SIDE_EFFECTS.iter().find(|name| env::var_os(name).is_some()) {
        return Err(Bypass::Variable(name));
    }
    let own = if tool == Tool::SystemLinker { OBEYED_BY_GNU_LD } else { &[] };
    let is_obeyed =
        |name: &[u8]| OBEYED.iter().chain(own).any(|start| name.starts_with(start.as_bytes()));
    let mut digests = Vec::new();
    for (name, value) in variables(is_obeyed) {
        let digest = blake3::hash(&[name.as_bytes(), b"=", value.as_bytes()].concat());
        digests.push(NamedDigest { name, digest });
    }
    Ok(digests)
}

fn variables(is_wanted: impl Fn(&[u8]) -> bool) -> BTreeSet<(OsString, OsString)> {
    env::vars_os().filter(|(name, _)| is_wanted(name.as_bytes())).collect()
}

/// The files that hold a tool's code.
struct Code {
    files: Vec<NamedDigest>,
    stamps: Stamps,
}

/// What the cache keeps of [`Code`].
#[derive(Serialize, Deserialize)]
struct RememberedCode {
    files: Vec<NamedDigest>,
    /// Those files, and the other paths that decide which the loader takes.
    watched: Vec<OsString>,
    /// The digest of the stamps that `watched` had.
    identity: Hash,
}

/// The name of the [`RememberedCode`] for `program` in the present environment.
fn fact_name(program: &Path) -> Hash {
    let mut hasher = Hasher::new_derive_key(FACT_VERSION);
    hasher.update(program.as_os_str().as_bytes());
    for (name, value) in variables(|name| name.starts_with(b"LD_") || name == b"GLIBC_TUNABLES") {
        hasher.update(&[b"\0", name.as_bytes(), b"=", value.as_bytes()].concat());
    }
    hasher.finalize()
}

/// `None` if nothing is remembered, or it no longer holds.
fn recall_code(cache: &Cache, fact_name: &Hash) -> Option<Code> {
    let RememberedCode { files, watched, identity } =
        postcard::from_bytes(&cache.recall_fact(fact_name)?).ok()?;
    let stamps = Stamps::of(files.iter().map(|file| PathBuf::from(&file.name)).collect());
    let watched = Stamps::of(watched.into_iter().map(PathBuf::from).collect());
    if watched.identity().digest != identity {
        return None;
    }
    Some(Code { files, stamps })
}

fn read_code(cache: &Cache, fact_name: &Hash, tool: Tool, program: &Path) -> Result<Code, Bypass> {
    let executable = map(program).map_err(|_| Bypass::WrappedTool(tool))?;
    if !executable.starts_with(ELF_MAGIC) || !executable.contains_str(tool.signature()) {
        return Err(Bypass::WrappedTool(tool));
    }
    let LoaderReport { loaded, searched } = ask_loader(program).ok_or(Bypass::WrappedTool(tool))?;
    let watched: Vec<PathBuf> = loaded.iter().cloned().chain(searched).collect();
    let stamps = Stamps::of(watched.clone());
    let identity = stamps.identity();

    let hash =
        |path: &PathBuf| Some(NamedDigest { name: path.into(), digest: cache.code_digest(path)? });
    let files: Option<Vec<_>> = loaded.par_iter().map(hash).collect();
    let remembered = RememberedCode {
        files: files.ok_or(Bypass::UnreadableLibrary(tool))?,
        watched: watched.into_iter().map(OsString::from).collect(),
        identity: identity.digest,
    };
    if let Ok(fact) = postcard::to_vec(&remembered) {
        cache.remember_fact(&stamps, &identity, fact_name, fact);
    }
    Ok(Code { files: remembered.files, stamps: Stamps::of(loaded) })
}

struct LoaderReport {
    /// The program and its shared libraries.
    loaded: Vec<PathBuf>,
    /// The other paths on which that list depends.
    searched: BTreeSet<PathBuf>,
}

fn ask_loader(program: &Path) -> Option<LoaderReport> {
    // A static program runs instead, and only prints its version.
    let mut command = Command::new(program);
    command
        .arg("--version")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_DEBUG", "libs")
        .env_remove("LD_DEBUG_OUTPUT");
    let answer = answer_of(&mut command).ok()?;

    let mut loaded = vec![program.to_owned()];
    loaded.extend(answer.output.lines().filter_map(loaded_library));
    let mut searched = BTreeSet::from(LOADER_CONFIGURATION.map(PathBuf::from));
    for line in answer.messages.lines() {
        if let Some((_, file)) = line.split_once_str("trying file=")
            && let Some(directory) = Path::new(os(file)).parent()
        {
            searched.insert(directory.into());
        }
    }
    Some(LoaderReport { loaded, searched })
}

/// The path in a line such as `\tlibc.so.6 => /lib/libc.so.6 (0x7f00)`. The vDSO has none.
fn loaded_library(line: &[u8]) -> Option<PathBuf> {
    let (library, _address) = line.strip_prefix(b"\t")?.rsplit_once_str(" (0x")?;
    let path = match library.split_once_str(" => ") {
        Some((_soname, path)) => path,
        None => library,
    };
    if path.contains(&b'/') { Some(os(path).into()) } else { None }
}
