//! Finds the names that a link exports.
//!
//! A program exports what a shared library refers to, and also what one defines: the loader then
//! gives the library the program's copy. GNU ld counts the libraries that those need, too.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use foldhash::HashSet;
use indexmap::IndexSet;
use object::elf;
use offlink_args::{LinkerLine, Meaning, os};
use offlink_files::map_file;
use offlink_formats::elf::{Elf, Identity};
use offlink_formats::{Origin, read_symbols};
use typed_index_collections::ti_vec;

use super::Doubt;
use super::names::Names;
use crate::inode::Inode;
use crate::resolve::BySymbol;
use crate::{Flavor, HostLinker, Inputs, Resolver};

/// For each name, whether a definition that is not hidden may be exported.
pub(super) fn exported_names(
    resolver: &Resolver,
    line: &LinkerLine,
    linker: &dyn HostLinker,
    names: &Names,
) -> Result<BySymbol<bool>, Doubt> {
    if line.exports_symbols() {
        return Ok(ti_vec![true; names.count()]);
    }
    let mut is_exported = ti_vec![false; names.count()];
    let mut libraries = Vec::new();
    for (id, library) in resolver.inputs.libraries.iter_enumerated().filter(|(_, it)| it.shared) {
        libraries.push(Shared::read(&library.path, library.bytes)?);
        for symbol in resolver.symbols.of_library(id) {
            is_exported[names.unversioned(symbol.id)] = true;
        }
    }
    if linker.flavor() == Flavor::Bfd {
        for library in needed_by(libraries, resolver.inputs, line, linker)? {
            let unreadable = || Doubt::Unreadable(Origin::file(&library.path));
            let symbols = read_symbols(library.bytes).ok().flatten().ok_or_else(unreadable)?;
            for id in symbols.iter().filter_map(|symbol| names.id(symbol.name)) {
                is_exported[id] = true;
            }
        }
    }
    Ok(is_exported)
}

struct Shared {
    path: PathBuf,
    bytes: &'static [u8],
    soname: Option<&'static [u8]>,
    needed: Vec<&'static [u8]>,
    /// Lists of directories.
    run_paths: Vec<&'static [u8]>,
}

impl Shared {
    fn read(path: &Path, bytes: &'static [u8]) -> Result<Self, Doubt> {
        let read = || {
            let file = Elf::parse(bytes).ok()?;
            if file.symbols(elf::SHT_DYNSYM).ok()?.is_empty() {
                return None;
            }
            let (mut needed, mut run_paths) = (Vec::new(), Vec::new());
            let table = file.sections.dynamic_table(object::LittleEndian, bytes).ok()?;
            for entry in table.iter() {
                match entry.tag {
                    elf::DT_NEEDED => needed.push(table.string(entry).ok()?),
                    elf::DT_RPATH | elf::DT_RUNPATH => run_paths.push(table.string(entry).ok()?),
                    _ => {}
                }
            }
            Some(Self { path: path.into(), bytes, soname: file.soname(), needed, run_paths })
        };
        read().ok_or_else(|| Doubt::Unreadable(Origin::file(path)))
    }
}

/// The further libraries that GNU ld may open for `libraries`. It takes the first file of a name that
/// suits it; here all count.
fn needed_by(
    mut libraries: Vec<Shared>,
    inputs: &Inputs,
    line: &LinkerLine,
    linker: &dyn HostLinker,
) -> Result<Vec<Shared>, Doubt> {
    let direct = libraries.len();
    let on_the_line: HashSet<_> = libraries.iter().filter_map(|library| library.soname).collect();
    let sysroot = line.last(Meaning::Sysroot).unwrap_or_default();
    let search_path = search_path(line, sysroot);
    let (mut asked, mut opened) = (HashSet::default(), HashSet::default());
    let mut next = 0;
    while let Some(library) = libraries.get(next) {
        next += 1;
        let lists = search_path.iter().map(Vec::as_slice).chain(library.run_paths.iter().copied());
        let directories = directories(lists, &library.path, sysroot)?;
        let mut found = Vec::new();
        for &name in library.needed.iter().filter(|name| !on_the_line.contains(*name)) {
            if !asked.insert((name, directories.clone())) {
                continue;
            }
            let mut files = suitable_files(name, &directories, linker);
            if files.is_empty() {
                let defaults = linker.default_directories().iter();
                let defaults = defaults.map(|it| it.as_bytes().trim_start_with(|c| c == '='));
                let mut last = self::directories(defaults, &library.path, sysroot)?;
                last.extend(inputs.search_directories.iter().cloned());
                files = suitable_files(name, &last, linker);
            }
            if files.is_empty() {
                let (name, user) = (name.as_bstr(), library.path.display());
                return Err(Doubt::NotFound(format!("{name}, which {user} needs,")));
            }
            for (path, bytes) in files {
                if opened.insert(Inode::of(&path)) {
                    found.push(Shared::read(&path, bytes)?);
                }
            }
        }
        libraries.extend(found);
    }
    Ok(libraries.split_off(direct))
}

/// The lists of directories that GNU ld searches for any library's needs, ahead of its own.
fn search_path(line: &LinkerLine, sysroot: &OsStr) -> Vec<Vec<u8>> {
    let options = line.collection().library_paths.into_iter().map(Vec::from);
    let variables = ["LD_RUN_PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(std::env::var_os);
    let mut lists = Vec::from_iter(options.chain(variables.map(|it| it.into_encoded_bytes())));
    let mut files = IndexSet::<PathBuf>::default();
    for file in ["/etc/ld.so.conf", "/usr/etc/ld.so.conf"] {
        files.insert([sysroot, file.as_ref()].into_iter().collect::<std::ffi::OsString>().into());
    }
    let mut next = 0;
    while let Some(file) = files.get_index(next).cloned() {
        next += 1;
        for text in std::fs::read(&file).unwrap_or_default().lines() {
            let mut words =
                text.split_str("#").next().unwrap_or_default().fields_with(char::is_whitespace);
            match words.next() {
                Some(b"include") => {
                    for pattern in words.map(|word| file.with_file_name(os(word))) {
                        let matches = glob::glob(&pattern.to_string_lossy()).into_iter().flatten();
                        files.extend(matches.flatten().filter_map(|it| it.canonicalize().ok()));
                    }
                }
                Some(directory) => lists.push(directory.into()),
                None => {}
            }
        }
    }
    lists
}

/// The directories in `lists`, as they are meant for the needs of `library`.
fn directories<'text>(
    lists: impl Iterator<Item = &'text [u8]>,
    library: &Path,
    sysroot: &OsStr,
) -> Result<Vec<PathBuf>, Doubt> {
    let origin = Path::new(".").join(library.with_file_name(""));
    let mut directories = IndexSet::<PathBuf>::default();
    for text in lists.flat_map(|list| list.split_str(":")) {
        let rest = text.replace("${ORIGIN}", "$ORIGIN");
        if rest.replace("$ORIGIN", "").contains(&b'$') {
            return Err(Doubt::NotFound(format!("the directory {}", text.as_bstr())));
        }
        let directory = rest.replace("$ORIGIN", origin.as_os_str().as_bytes());
        directories.insert(os(&directory).into());
        directories.insert(os(&[sysroot.as_bytes(), &directory].concat()).into());
    }
    Ok(Vec::from_iter(directories))
}

fn suitable_files(
    name: &[u8],
    directories: &[PathBuf],
    linker: &dyn HostLinker,
) -> Vec<(PathBuf, &'static [u8])> {
    let suits = |id: Identity| {
        id.is_shared && id.is_64_little && linker.machine().is_none_or(|it| it == id.machine)
    };
    let mut paths = Vec::from_iter(directories.iter().map(|directory| directory.join(os(name))));
    paths.extend(name.contains(&b'/').then(|| os(name).into()));
    let (mut files, mut seen) = (Vec::new(), HashSet::default());
    for path in paths {
        if Inode::of(&path).is_some_and(|id| seen.insert(id))
            && let Ok(bytes) = map_file(&path)
            && Identity::of(bytes).is_some_and(suits)
        {
            files.push((path, bytes));
        }
    }
    files
}
