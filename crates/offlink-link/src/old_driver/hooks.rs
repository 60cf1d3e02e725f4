//! Corrects the object in which the old driver hands its fat binary to the host link.
//!
//! That object has to define the [hooks](Hook) of just those files whose device code is in the fat binary.
//! The driver finds the two by different rules:
//!
//! | A file that is | Has its code linked | Has its hooks defined |
//! | --- | --- | --- |
//! | compiled with `-flto`, or found by `-l` up to clang 19 | yes | no |
//! | named behind `-Wl,`, or compiled for other GPUs | no | yes, so that its kernels are lost |
//!
//! The images tell which files they have: each leaves its id there. Once the hooks agree with that, the
//! rest of the link sees which device code is still to be linked.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use object::write::{Object, Symbol, SymbolSection};
use object::{BinaryFormat, Object as _, SectionKind, SymbolFlags, SymbolKind, SymbolScope};
use offlink_args::{LinkerLine, Meaning};
use offlink_files::{keep, map_file};
use offlink_formats::containers::{self, Container};
use offlink_formats::{Content, Hook, Image, bundle, program, read_symbols};

use super::names::split_temporary;
use crate::diagnostic::{Diagnostic, Result, listed};
use crate::files;

/// Each of these is followed by the same id in one file.
const ID_MARK: &[u8] = b"__hip_cuid";
const FAT_BINARY_HOOK: &[u8] = b"__hip_fatbin";
const HANDLE_HOOK: &[u8] = b"__hip_gpubin_handle";

/// Up to clang 18, all files share one hook, so no image can show that it is not needed.
const NO_ID: &[u8] = b"";

const HANDLE_SIZE: usize = 8;

/// What the old driver has made of its device link. It removes the object after the host link.
pub struct DriverObject<'line> {
    path: &'line Path,
    bytes: &'static [u8],
    fat_binary: Container<'static>,
    pub images: Vec<Image<'static>>,
}

/// Rewrites that object, if `line` has it and its hooks are not those of its images.
pub fn correct_hooks(line: &LinkerLine) -> Result<()> {
    let Some(object) = DriverObject::find(line) else { return Ok(()) };
    let defined = ids_in(object.bytes, FAT_BINARY_HOOK);
    let mut linked = IndexSet::new();
    for image in &object.images {
        linked.extend(ids_in(image.bytes(), ID_MARK));
    }
    if linked.is_empty() && object.has_code() {
        // The files have no ids, or a version script has hidden them.
        linked.extend(defined.iter().copied().chain([NO_ID]));
    }
    linked.extend(defined.get(NO_ID).copied());
    if linked == defined {
        return Ok(());
    }
    check_unbundled_files(line, &object, &(&defined - &linked))?;
    let corrected = object.with_hooks(&linked)?;
    files::replace(object.path, &corrected.into())
}

/// What follows `prefix` in the symbols of `file`: an underscore and an id, or nothing.
fn ids_in(file: &'static [u8], prefix: &[u8]) -> IndexSet<&'static [u8]> {
    let symbols = read_symbols(file).ok().flatten().unwrap_or_default();
    let ids = symbols.iter().filter_map(|symbol| symbol.name.strip_prefix(prefix));
    ids.map(|id| if id == b"_" { NO_ID } else { id }).collect()
}

/// The host link has only the host code of the files that the driver has unbundled. So it is too late for
/// one whose id is among the `lost`.
fn check_unbundled_files(
    line: &LinkerLine,
    driver: &DriverObject,
    lost: &IndexSet<&[u8]>,
) -> Result<()> {
    if lost.is_empty() {
        return Ok(());
    }
    let mut names = Vec::new();
    for path in temporary_files(line).filter(|&path| path != driver.path) {
        let ids = ids_in(map_file(path).unwrap_or_default(), FAT_BINARY_HOOK);
        if ids.iter().any(|id| lost.contains(id)) {
            let path = path.to_string_lossy();
            names.extend(split_temporary(&path).map(|(stem, _)| format!("{stem}.o")));
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    let gpus = listed(driver.images.iter().map(|image| &image.target));
    Err(Diagnostic::new(format!("the kernels of {} are in no device image", listed(names)))
        .note(format!("clang has linked for {gpus}, and found no such code there"))
        .help("give the link command the --offload-arch= of the compile commands"))
}

fn temporary_files(line: &LinkerLine) -> impl Iterator<Item = &Path> {
    let paths = line.values(Meaning::File).map(Path::new);
    paths.filter(|path| split_temporary(&path.to_string_lossy()).is_some())
}

impl<'line> DriverObject<'line> {
    /// The last temporary object of `line`, if it has no symbols but hooks that it defines.
    pub fn find(line: &'line LinkerLine) -> Option<Self> {
        let path = temporary_files(line).last()?;
        let bytes = map_file(path).ok().filter(|bytes| Content::of(bytes) == Content::Elf)?;
        let (symbols, hooks) = (read_symbols(bytes).ok()??, Hook::needed_by(bytes).ok()?);
        if hooks.len() != symbols.len() || !symbols.iter().all(|symbol| symbol.provides()) {
            return None;
        }
        let container_in = |file| containers::find(file, &keep).ok()?.pop();
        // A driver that has found no hook leaves out the fat binary too.
        let fat_binary = container_in(bytes)
            .or_else(|| container_in(map_file(&fat_binary_beside(path)?).ok()?))?;
        Some(Self { path, bytes, fat_binary, images: fat_binary.images(&keep).ok()? })
    }

    /// False if the driver has linked nothing but empty files.
    pub fn has_code(&self) -> bool {
        self.images.iter().any(|image| !image.symbols().is_ok_and(<[_]>::is_empty))
    }

    fn with_hooks(&self, ids: &IndexSet<&[u8]>) -> Result<Vec<u8>> {
        let old = object::File::parse(self.bytes)?;
        let mut new = Object::new(BinaryFormat::Elf, old.architecture(), old.endianness());
        new.flags = old.flags();
        new.add_section(Vec::new(), ".note.GNU-stack".into(), SectionKind::Other);
        let mut add = |name: &str, kind, contents, alignment, hook: &[u8]| {
            let section = new.add_section(Vec::new(), name.into(), kind);
            new.set_section_data(section, contents, alignment);
            for &id in ids {
                new.add_symbol(Symbol {
                    name: [hook, id].concat(),
                    value: 0,
                    size: 0,
                    kind: SymbolKind::Data,
                    scope: SymbolScope::Linkage,
                    weak: false,
                    section: SymbolSection::Section(section),
                    flags: SymbolFlags::None,
                });
            }
        };
        let (code, handle) = (self.fat_binary.bytes, &[0; HANDLE_SIZE][..]);
        let read_only = SectionKind::ReadOnlyData;
        add(bundle::HIP_SECTION, read_only, code, bundle::HIP_ALIGNMENT, FAT_BINARY_HOOK);
        add(
            program::OLD_DRIVER_SECTION,
            SectionKind::Data,
            handle,
            HANDLE_SIZE as u64,
            HANDLE_HOOK,
        );
        Ok(new.write()?)
    }
}

/// The one file `STEM-XXXXXX.hipfb` beside `STEM.o` that has its owner. Others may write there too.
fn fat_binary_beside(object: &Path) -> Option<PathBuf> {
    let (stem, owner) = (object.file_stem()?.to_str()?, object.metadata().ok()?.uid());
    let is_its_own = |entry: &fs::DirEntry| {
        split_temporary(&entry.file_name().to_string_lossy()) == Some((stem, "hipfb"))
            && entry.metadata().is_ok_and(|file| file.is_file() && file.uid() == owner)
    };
    let mut found = fs::read_dir(object.with_file_name(".")).ok()?.flatten().filter(is_its_own);
    let first = found.next()?;
    found.next().is_none().then(|| first.path())
}
