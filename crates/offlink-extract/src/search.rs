//! Turns the name of an input into a path, as the host linker does.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use object::elf;
use offlink_args::script::{self, Command};
use offlink_args::{LinkerLine, Meaning, os};
use offlink_files::map_file;
use offlink_formats::Content;
use offlink_formats::archive::{self, Location};
use offlink_formats::elf::Identity;

use crate::listings::Listings;
use crate::seen::Seen;
use crate::{Flavor, HostLinker};

pub(crate) struct Search<'link> {
    pub linker: &'link dyn HostLinker,
    pub directories: Vec<PathBuf>,
    sysroot: &'link OsStr,
    use_defaults: bool,
    pub is_coff: bool,
    pub seen: Seen,
    found: RefCell<HashMap<Vec<OsString>, PathBuf>>,
    listings: RefCell<Listings>,
}

impl<'link> Search<'link> {
    pub fn new(line: &'link LinkerLine, linker: &'link dyn HostLinker) -> Self {
        let sysroot = line.last(Meaning::Sysroot).unwrap_or_default();
        let use_defaults = !line.has(Meaning::NoDefaultDirectories);
        let mut search = Self {
            linker,
            directories: Vec::new(),
            sysroot,
            use_defaults,
            is_coff: line.is_coff,
            seen: Seen::default(),
            found: RefCell::default(),
            listings: RefCell::default(),
        };
        // Each -L applies to every -l, also to an earlier one.
        for directory in line.values(Meaning::SearchDirectory) {
            search.add_directory(directory);
        }
        if line.is_coff {
            let listed = std::env::var_os("LIB").unwrap_or_default();
            for directory in listed.as_bytes().split(|&c| c == b';') {
                search.add_directory(os(directory));
            }
        }
        search
    }

    pub fn add_directory(&mut self, directory: &OsStr) {
        self.found.get_mut().clear();
        self.directories.push(self.rooted(directory));
    }

    /// The file for `-lNAME`: in each directory a shared library, then an archive.
    pub fn library(&self, name: &OsStr, static_only: bool) -> Option<PathBuf> {
        let named = |suffix: &str| ["lib".as_ref(), name, suffix.as_ref()].into_iter().collect();
        if self.is_coff {
            let with_extension = || self.script(&Path::new(name).with_added_extension("lib"));
            return self.script(name.as_ref()).or_else(with_extension);
        }
        match name.as_bytes().strip_prefix(b":") {
            Some(exact) => self.in_directories(&[os(exact).into()]),
            None if static_only => self.in_directories(&[named(".a")]),
            None => self.in_directories(&[named(".so"), named(".a")]),
        }
    }

    /// The file for `#pragma comment(lib, NAME)`.
    pub fn dependent_library(&self, name: &OsStr, static_only: bool) -> Option<PathBuf> {
        let found = self.library(name, static_only).or_else(|| self.in_directories(&[name.into()]));
        found.or_else(|| self.existing(name.into()))
    }

    /// The file for `-T` or `INCLUDE`.
    pub fn script(&self, name: &Path) -> Option<PathBuf> {
        self.existing(name.into()).or_else(|| self.in_directories(&[name.into()]))
    }

    /// The file that `script` names in `INPUT` or `GROUP`.
    pub fn named_by_script(&self, name: &Path, script: &Path) -> Option<PathBuf> {
        let rooted = self.rooted(name.as_ref());
        if rooted != name {
            return self.existing(rooted);
        }
        if name.is_absolute() {
            let root = if self.is_in_sysroot(script) { self.sysroot } else { OsStr::new("") };
            return self.existing([root, name.as_ref()].into_iter().collect::<OsString>().into());
        }
        let beside = self.existing(script.parent().unwrap_or(script).join(name));
        // gold alone does not look beside the script, but the flavour may cost a process to learn.
        let is_searched = |path: &Path| {
            self.script(name).is_some_and(|found| self.seen.id(&found) == self.seen.id(path))
        };
        beside
            .filter(|path| is_searched(path) || self.linker.flavor() != Flavor::Gold)
            .or_else(|| self.script(name))
    }

    /// `path`, with a leading `=` or `$SYSROOT` replaced.
    pub fn rooted(&self, path: &OsStr) -> PathBuf {
        let bytes = path.as_bytes();
        match bytes.strip_prefix(b"=").or(bytes.strip_prefix(b"$SYSROOT")) {
            Some(rest) => [self.sysroot, os(rest)].into_iter().collect::<OsString>().into(),
            None => path.into(),
        }
    }

    fn existing(&self, path: PathBuf) -> Option<PathBuf> {
        if self.seen.id(&path).is_some() { Some(path) } else { None }
    }

    fn is_in_sysroot(&self, path: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        real(self.sysroot.as_ref())
            .is_some_and(|root| real(path).is_some_and(|path| path.starts_with(root)))
    }

    /// A driver names some libraries several times, and each search may take a dozen system calls.
    fn in_directories(&self, names: &[OsString]) -> Option<PathBuf> {
        if let Some(path) = self.found.borrow().get(names) {
            return Some(path.clone());
        }
        let path = self.search_directories(names)?;
        self.found.borrow_mut().insert(names.into(), path.clone());
        Some(path)
    }

    fn search_directories(&self, names: &[OsString]) -> Option<PathBuf> {
        let find = |directory: &Path| {
            let mut paths = names.iter().filter_map(|name| self.existing(directory.join(name)));
            paths.find(|path| !self.is_skipped(path))
        };
        let candidates = self.listings.borrow_mut().candidates(&self.directories, names);
        candidates.into_iter().find_map(|place| find(&self.directories[place])).or_else(|| {
            let defaults = if self.use_defaults { self.linker.default_directories() } else { &[] };
            defaults.iter().find_map(|directory| find(&self.rooted(directory)))
        })
    }

    /// All linkers but lld pass over a library for another processor, and search on.
    fn is_skipped(&self, path: &Path) -> bool {
        let Some(wanted) = self.linker.machine() else { return false };
        let differs =
            |id: Identity| id.machine != wanted || wanted == elf::EM_X86_64 && !id.is_64_little;
        let is_foreign = self.seen.contents(path).is_ok_and(|bytes| match Content::of(bytes) {
            Content::Archive => first_member_identity(path, bytes).is_some_and(differs),
            Content::Other if wanted == elf::EM_X86_64 => script::parse(bytes).iter().any(|command| {
                matches!(command, Command::OutputFormat(name) if !name.starts_with(b"elf64-x86-64"))
            }),
            _ => Identity::of(bytes).is_some_and(differs),
        });
        is_foreign && self.linker.flavor() != Flavor::Lld
    }
}

fn first_member_identity(path: &Path, archive: &[u8]) -> Option<Identity> {
    let member = archive::members(archive).next()?.ok()?;
    match member.location {
        Location::Inside(bytes) => Identity::of(bytes),
        _ => Identity::of(map_file(&path.with_file_name("").join(os(member.name))).ok()?),
    }
}
