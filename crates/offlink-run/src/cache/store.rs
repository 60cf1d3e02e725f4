//! The cache's directory: `offlink-v2/XX/NAME` for each entry, and two journals.
//!
//! What offlink makes is private to the user, unless the folder that it is given is writable by its
//! group (or by all, without the sticky bit). Then it is shared with the same people.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blake3::Hash;
use rayon::prelude::*;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};
use tempfile::NamedTempFile;

use super::Entry;
use super::own_files::{self, Kind, TEMPORARY_PREFIX, VERSION_DIRECTORY};

const STICKY: u32 = 0o1000;
const SET_GROUP: u32 = 0o2000;
const BLOCK_SIZE: u64 = 4096;

pub(super) struct Store {
    root: PathBuf,
    folder_mode: u32,
    pub read_only: bool,
}

pub(super) enum Unusable {
    Absent,
    Damaged,
}

pub(super) struct StoredFile {
    pub path: PathBuf,
    pub kind: Kind,
    pub size: u64,
    pub used: SystemTime,
}

impl Store {
    pub fn open(folder: &Path, read_only: bool) -> io::Result<Self> {
        if !read_only && !folder.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let mode = fs::metadata(folder)?.mode();
        let shared =
            |class: u32| if mode & STICKY == 0 && mode & class & 0o222 != 0 { class } else { 0 };
        let folder_mode = 0o700 | shared(0o070) | shared(0o007) | mode & SET_GROUP;
        let store = Self { root: folder.join(VERSION_DIRECTORY), folder_mode, read_only };
        if !read_only {
            store.make_folder(&store.root)?;
        }
        // In a folder like /tmp, anyone could have put entries there first.
        if mode & STICKY != 0
            && fs::symlink_metadata(&store.root)?.uid() != rustix::process::geteuid().as_raw()
        {
            return Err(io::Error::other("another user owns it"));
        }
        Ok(store)
    }

    pub fn path(&self, name: &Hash) -> PathBuf {
        let hex = name.to_hex();
        self.root.join(&hex[..2]).join(&hex[2..])
    }

    /// Reading an entry marks it as used.
    pub fn read(&self, name: &Hash) -> Result<Entry, Unusable> {
        let file = File::open(self.path(name)).map_err(|_| Unusable::Absent)?;
        let entry = Entry::read(name, &file).ok_or(Unusable::Damaged)?;
        if !self.read_only {
            touch(&file);
        }
        Ok(entry)
    }

    /// Returns the disk space that the entry takes.
    pub fn write(&self, name: &Hash, entry: &Entry) -> io::Result<u64> {
        self.replace(&self.path(name), |file| entry.write(name, file))
    }

    /// Writes aside and renames, so that no reader sees part of a file.
    pub fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<u64> {
        let folder = path.parent().unwrap_or(&self.root);
        let mut aside =
            self.in_folder(folder, || NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, folder))?;
        self.share(aside.as_file());
        write(aside.as_file_mut())?;
        Ok(aside.persist(path)?.metadata()?.len().next_multiple_of(BLOCK_SIZE))
    }

    /// Makes a file that must not exist yet.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let create = || File::options().append(true).create_new(true).mode(0o600).open(path);
        self.in_folder(path.parent().unwrap_or(&self.root), create).inspect(|file| self.share(file))
    }

    pub fn journal(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Adds a record to a journal in one write, and returns the journal's new size.
    pub fn append(&self, journal: &Path, record: &[u8]) -> io::Result<u64> {
        let open = || File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(journal);
        let mut file = open().or_else(|_| self.create(journal)).or_else(|_| open())?;
        file.write_all(record)?;
        Ok(file.metadata()?.len())
    }

    /// Every entry, with what killed links have left between them.
    pub fn files(&self) -> Vec<StoredFile> {
        (0..=u8::MAX).into_par_iter().flat_map_iter(|folder| self.files_in(folder)).collect()
    }

    /// Those whose names start with this byte.
    pub fn files_in(&self, folder: u8) -> Vec<StoredFile> {
        let describe = |(file, kind): (fs::DirEntry, Kind)| {
            let metadata = file.metadata().ok()?;
            Some(StoredFile {
                path: file.path(),
                kind,
                size: metadata.len().next_multiple_of(BLOCK_SIZE),
                used: metadata.modified().ok()?,
            })
        };
        own_files::list(&self.root.join(format!("{folder:02x}"))).filter_map(describe).collect()
    }

    fn in_folder<T>(&self, folder: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => self
                .make_folder(&self.root)
                .and_then(|()| self.make_folder(folder))
                .and_then(|()| create()),
            result => result,
        }
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        match DirBuilder::new().mode(0o700).create(path) {
            // Set apart from the creation, which the umask would restrict.
            Ok(()) => fs::set_permissions(path, Permissions::from_mode(self.folder_mode)),
            Err(_) if path.is_dir() => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn share(&self, file: &File) {
        if self.folder_mode & 0o077 != 0 {
            file.set_permissions(Permissions::from_mode(self.folder_mode & 0o666)).ok();
        }
    }
}

/// Setting both times to "now" needs no ownership, only the right to write.
pub(super) fn touch(file: &File) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    futimens(file, &Timestamps { last_access: now, last_modification: now }).ok();
}
