//! The cache's directory: `offlink-v2/XX/NAME` for each entry, and two journals.
//!
//! What offlink makes is private to the user, unless the directory that it is given is writable by its
//! group (or by all, without the sticky bit). Then it is shared with the same people.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blake3::Hash;
use libc::{S_IRUSR, S_IRWXG, S_IRWXO, S_IRWXU, S_ISGID, S_ISVTX, S_IWUSR};
use rayon::prelude::*;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW, futimens};
use tempfile::NamedTempFile;

use super::entry::CacheEntry;
use super::own_files::{self, Kind, TEMPORARY_PREFIX, VERSION_DIRECTORY};

/// The bits of a mode that allow writing, for any class of users.
const WRITE_BITS: u32 = 0o222;
const READ_WRITE_BITS: u32 = 0o666;
const BLOCK_SIZE: u64 = 4096;

pub(super) struct Store {
    root: PathBuf,
    directory_mode: u32,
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
    pub fn open(directory: &Path, read_only: bool) -> io::Result<Self> {
        if !read_only && !directory.is_dir() {
            DirBuilder::new().recursive(true).mode(S_IRWXU).create(directory)?;
        }
        let mode = fs::metadata(directory)?.mode();
        let is_sticky = mode & S_ISVTX != 0;
        let mut directory_mode = S_IRWXU | (mode & S_ISGID);
        for class in [S_IRWXG, S_IRWXO] {
            if !is_sticky && mode & class & WRITE_BITS != 0 {
                directory_mode |= class;
            }
        }
        let store = Self { root: directory.join(VERSION_DIRECTORY), directory_mode, read_only };
        if !read_only {
            store.make_directory(&store.root)?;
        }
        // In a directory like /tmp, anyone could have put entries there first.
        if is_sticky
            && fs::symlink_metadata(&store.root)?.uid() != rustix::process::geteuid().as_raw()
        {
            return Err(io::Error::other("another user owns it"));
        }
        Ok(store)
    }

    pub fn path(&self, name: &Hash) -> PathBuf {
        let hex = name.to_hex();
        let (first_byte, rest) = hex.split_at(2);
        self.root.join(first_byte).join(rest)
    }

    /// Reading an entry marks it as used.
    pub fn read(&self, name: &Hash) -> Result<CacheEntry, Unusable> {
        let file = File::open(self.path(name)).map_err(|_| Unusable::Absent)?;
        let entry = CacheEntry::read(name, &file).ok_or(Unusable::Damaged)?;
        if !self.read_only {
            touch(&file);
        }
        Ok(entry)
    }

    /// Returns the disk space that the entry takes.
    pub fn write(&self, name: &Hash, entry: &CacheEntry) -> io::Result<u64> {
        self.replace(&self.path(name), |file| entry.write(name, file))
    }

    /// Writes over an entry that is there, which is far quicker than making a file. Whoever reads it
    /// meanwhile finds it damaged.
    pub fn write_in_place(&self, name: &Hash, entry: &CacheEntry) -> io::Result<()> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut file = File::options().write(true).custom_flags(flags).open(self.path(name))?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.nlink() != 1 {
            return Err(io::Error::other("it may be somebody's file"));
        }
        entry.write(name, &mut file)?;
        let length = file.stream_position()?;
        file.set_len(length)
    }

    /// Writes aside and renames, so that no reader sees part of a file.
    pub fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<u64> {
        let directory = path.parent().unwrap_or(&self.root);
        let mut aside = self.in_directory(directory, || {
            NamedTempFile::with_prefix_in(TEMPORARY_PREFIX, directory)
        })?;
        self.share(aside.as_file());
        write(aside.as_file_mut())?;
        let file = aside.persist(path)?;
        Ok(file.metadata()?.len().next_multiple_of(BLOCK_SIZE))
    }

    /// Makes a file that must not exist yet.
    pub fn create(&self, path: &Path) -> io::Result<File> {
        let create =
            || File::options().append(true).create_new(true).mode(S_IRUSR | S_IWUSR).open(path);
        let file = self.in_directory(path.parent().unwrap_or(&self.root), create)?;
        self.share(&file);
        Ok(file)
    }

    pub fn journal(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Adds a record to a journal in one write, and returns the journal's new size.
    pub fn append(&self, journal: &Path, record: &[u8]) -> io::Result<u64> {
        let open = || File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(journal);
        // Another link may make the journal between the first two of these.
        let mut file = open().or_else(|_| self.create(journal)).or_else(|_| open())?;
        file.write_all(record)?;
        Ok(file.metadata()?.len())
    }

    /// Every entry, with what killed links have left between them.
    pub fn files(&self) -> Vec<StoredFile> {
        (0..=u8::MAX).into_par_iter().flat_map_iter(|directory| self.files_in(directory)).collect()
    }

    /// Those whose names start with this byte.
    pub fn files_in(&self, directory: u8) -> Vec<StoredFile> {
        let describe = |(file, kind): (fs::DirEntry, Kind)| {
            let metadata = file.metadata().ok()?;
            Some(StoredFile {
                path: file.path(),
                kind,
                size: metadata.len().next_multiple_of(BLOCK_SIZE),
                used: metadata.modified().ok()?,
            })
        };
        own_files::list(&self.root.join(format!("{directory:02x}"))).filter_map(describe).collect()
    }

    /// Calls `create`, and again after making `directory` if that is missing.
    fn in_directory<T>(
        &self,
        directory: &Path,
        create: impl Fn() -> io::Result<T>,
    ) -> io::Result<T> {
        match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.make_directory(&self.root)?;
                self.make_directory(directory)?;
                create()
            }
            result => result,
        }
    }

    fn make_directory(&self, path: &Path) -> io::Result<()> {
        match DirBuilder::new().mode(S_IRWXU).create(path) {
            // Set apart from the creation, which the umask would restrict.
            Ok(()) => fs::set_permissions(path, Permissions::from_mode(self.directory_mode)),
            Err(_) if path.is_dir() => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn share(&self, file: &File) {
        if self.directory_mode & (S_IRWXG | S_IRWXO) != 0 {
            file.set_permissions(Permissions::from_mode(self.directory_mode & READ_WRITE_BITS))
                .ok();
        }
    }
}

/// Setting both times to "now" needs no ownership, only the right to write.
pub(super) fn touch(file: &File) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    futimens(file, &Timestamps { last_access: now, last_modification: now }).ok();
}
