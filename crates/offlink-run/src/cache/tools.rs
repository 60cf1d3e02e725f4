//! What a tool is, for a cache key: its code, its shared libraries' code, and its environment.
//!
//! Debian's `ld.lld` is a small program whose code generator is in `libLLVM.so`, so the dynamic
//! loader is asked what it would load. Its answer is remembered until a file that it loaded, or a
//! folder that it looked in, changes.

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

use super::{Cache, Stamps};
use crate::process::answer_of;
use crate::work_files::map;

/// How the names of variables start that change what a tool writes or says. A test holds this list
/// against the variables that the tools really ask for.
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

/// The variables that belong in a key for `tool`, or the reason to do without the cache.
pub fn environment(tool: Tool) -> Result<Vec<(OsString, OsString)>, String> {
    if let Some(name) = WITH_SIDE_EFFECTS.iter().find(|name| env::var_os(name).is_some()) {
        return Err(format!("the variable {name}"));
    }
    let own = if tool == Tool::SystemLinker { OBEYED_BY_GNU_LD } else { &[] };
    Ok(variables(|name| OBEYED.iter().chain(own).any(|start| name.starts_with(start.as_bytes()))))
}

fn variables(wanted: impl Fn(&[u8]) -> bool) -> Vec<(OsString, OsString)> {
    env::vars_os()
        .filter(|(name, _)| wanted(name.as_bytes()))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

/// The files that hold a tool's code.
#[derive(Debug)]
pub struct ToolIdentity {
    pub files: Vec<(PathBuf, Hash)>,
    /// Shows whether they are still the same after a step has run.
    pub stamps: Stamps,
}

impl Cache {
    /// Fails, with the reason, if `program` may run code that the answer would not cover.
    pub(crate) fn identify(&self, tool: Tool, program: &Path) -> Result<ToolIdentity, String> {
        let mut name = Hasher::new_derive_key("offlink tool 1");
        name.update(program.as_os_str().as_bytes());
        let for_loader = variables(|name| name.starts_with(b"LD_") || name == b"GLIBC_TUNABLES");
        for (variable, value) in &for_loader {
            name.update(&[b"\0", variable.as_bytes(), b"=", value.as_bytes()].concat());
        }
        let name = name.finalize();
        if let Some(identity) = self.recall_fact(&name).and_then(|fact| decode(&fact)) {
            return Ok(identity);
        }

        let unknown = || format!("a script or launcher in place of {}", tool.name());
        let code = map(program).map_err(|_| unknown())?;
        if !code.starts_with(b"\x7fELF") || !code.contains_str(tool.signature()) {
            return Err(unknown());
        }
        let (files, folders) = ask_loader(program).ok_or_else(unknown)?;
        let watched = [files.clone(), folders].concat();
        let stamps = Stamps::of(watched.clone());
        let identity = stamps.identity();
        let digests: Option<Vec<_>> = files.par_iter().map(|file| self.file_digest(file)).collect();
        let digests = digests.ok_or_else(|| format!("an unreadable library of {}", tool.name()))?;
        self.remember_fact(&stamps, &identity, &name, encode(&identity.digest, &digests, &watched));
        Ok(ToolIdentity {
            stamps: Stamps::of(files.clone()),
            files: files.into_iter().zip(digests).collect(),
        })
    }
}

/// The files that running `program` loads, and the other paths on which that depends.
fn ask_loader(program: &Path) -> Option<(Vec<PathBuf>, Vec<PathBuf>)> {
    // A static program runs instead, and only prints its version.
    let mut command = Command::new(program);
    command
        .arg("--version")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_DEBUG", "libs")
        .env_remove("LD_DEBUG_OUTPUT");
    let answer = answer_of(&mut command).ok()?;
    let loaded = answer.output.lines().filter_map(|line| {
        let path = line.strip_prefix(b"\t")?.rsplit_once_str(" (0x")?.0;
        Some(path.split_once_str(" => ").map_or(path, |parts| parts.1))
            .filter(|path| path.contains(&b'/'))
    });
    let tried = answer
        .messages
        .lines()
        .filter_map(|line| Path::new(os(line.split_once_str("trying file=")?.1)).parent());
    let folders: BTreeSet<_> =
        tried.chain(["/etc/ld.so.cache", "/etc/ld.so.preload"].map(Path::new)).collect();
    let files = [program.into()].into_iter().chain(loaded.map(|path| os(path).into()));
    Some((files.collect(), folders.into_iter().map(PathBuf::from).collect()))
}

/// The digest of the stamps, the number of files, their digests, and the paths of all that is watched.
fn encode(identity: &Hash, digests: &[Hash], watched: &[PathBuf]) -> Vec<u8> {
    let mut bytes = [&identity.as_bytes()[..], &(digests.len() as u32).to_le_bytes()].concat();
    bytes.extend(digests.iter().flat_map(Hash::as_bytes));
    bytes.extend(bstr::join("\0", watched.iter().map(|path| path.as_os_str().as_bytes())));
    bytes
}

/// `None` if what was remembered no longer holds.
fn decode(bytes: &[u8]) -> Option<ToolIdentity> {
    let (digest, rest) = bytes.split_first_chunk::<32>()?;
    let (count, rest) = rest.split_first_chunk()?;
    let (digests, paths) = rest.split_at_checked(u32::from_le_bytes(*count) as usize * 32)?;
    let watched: Vec<PathBuf> = paths.split_str("\0").map(|path| os(path).into()).collect();
    let files: Vec<_> = watched
        .iter()
        .cloned()
        .zip(digests.as_chunks().0.iter().copied().map(Hash::from_bytes))
        .collect();
    let stamps = Stamps::of(files.iter().map(|file| file.0.clone()).collect());
    (Stamps::of(watched).identity().digest == *digest).then_some(ToolIdentity { files, stamps })
}
