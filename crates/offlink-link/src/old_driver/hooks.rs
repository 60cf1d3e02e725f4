//! Completes the object in which the old driver hands its fat binary to the host link.
//!
//! That object has to define the [hooks](Hook) of all others. The driver cannot read those that were
//! compiled with `-flto`, and leaves their hooks out. If all were, it leaves out the fat binary too,
//! which is then only in the temporary file beside the object.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use offlink_args::{CommandLine, LinkerLine, Meaning};
use offlink_extract::Inputs;
use offlink_files::map_file;
use offlink_formats::{Content, Hook, HookKind, OffloadKind, read_symbols};
use offlink_register::{Host, Payload, Registration};

use super::names::split_temporary;
use crate::diagnostic::Result;
use crate::host::triple;
use crate::{Purpose, Settings, files, host_linker};

/// Rewrites that object, if `command_line` has it and it lacks a hook. The driver removes it after the link.
pub fn define_missing_hooks(command_line: &CommandLine, settings: &Settings) -> Result<()> {
    let line = &command_line.host;
    let Some((object, mut hooks)) = object_of_driver(line) else { return Ok(()) };
    let triple = triple::of_emulation(line).unwrap_or_else(triple::native);
    let linker = host_linker(command_line, settings, Some(&triple), Purpose::Linker)?;
    let defined = hooks.len();
    // The link itself will report what is wrong with its inputs.
    for unit in Inputs::load(line, &linker).unwrap_or_default().units {
        if Content::of(unit.bytes) == Content::Bitcode {
            let needed = Hook::needed_by(unit.bytes).unwrap_or_default();
            hooks.extend(needed.into_iter().filter(|hook| hook.kind != HookKind::CudaModule));
        }
    }
    if hooks.len() == defined {
        return Ok(());
    }
    let (Some(host), Some(fat_binary)) = (Host::of(&triple), fat_binary_of(object)) else {
        return Ok(());
    };
    let complete = offlink_register::build(Registration {
        host,
        payloads: vec![Payload::FatBinary(OffloadKind::Hip, files::read(&fat_binary)?.into())],
        tables: Vec::new(),
        entry_symbols: Vec::new(),
        managed: Vec::new(),
        hooks: Vec::from_iter(hooks),
        needs_modules: false,
        relocatable: false,
        large_section: None,
    })?;
    files::replace(object, &complete.encode()?)
}

/// The last temporary object of `line`, if it has no symbols but hooks, and those hooks.
fn object_of_driver(line: &LinkerLine) -> Option<(&Path, IndexSet<Hook<'static>>)> {
    let is_temporary = |path: &&Path| split_temporary(&path.to_string_lossy()).is_some();
    let path = line.values(Meaning::File).map(Path::new).filter(is_temporary).last()?;
    let bytes = map_file(path).ok().filter(|bytes| Content::of(bytes) == Content::Elf)?;
    let (symbols, hooks) = (read_symbols(bytes).ok()??, Hook::needed_by(bytes).ok()?);
    (hooks.len() == symbols.len()).then(|| (path, IndexSet::from_iter(hooks)))
}

/// The one file `STEM-XXXXXX.hipfb` beside `STEM.o` that has its owner. Others may write there too.
fn fat_binary_of(object: &Path) -> Option<PathBuf> {
    let (stem, owner) = (object.file_stem()?.to_str()?, object.metadata().ok()?.uid());
    let is_its_own = |entry: &fs::DirEntry| {
        split_temporary(&entry.file_name().to_string_lossy()) == Some((stem, "hipfb"))
            && entry.metadata().is_ok_and(|file| file.is_file() && file.uid() == owner)
    };
    let mut found = fs::read_dir(object.with_file_name(".")).ok()?.flatten().filter(is_its_own);
    let first = found.next()?;
    found.next().is_none().then(|| first.path())
}
