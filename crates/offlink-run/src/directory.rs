//! The directory that a link's intermediate files are in.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use bstr::ByteSlice;
use tempfile::TempDir;

use crate::error::Error;

const PREFIX: &str = "offlink-";

/// The temporary directories that this process has made.
static TEMPORARY: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A directory that is made on first use and, unless it is to be kept, removed when dropped.
#[derive(Debug)]
pub struct WorkDirectory {
    kept: Option<PathBuf>,
    /// Where a temporary one goes, if not into `TMPDIR`.
    parent: Option<PathBuf>,
    made: OnceLock<OnDisk>,
}

#[derive(Debug)]
enum OnDisk {
    Kept(PathBuf),
    Temporary(TempDir),
}

impl OnDisk {
    fn path(&self) -> &Path {
        match self {
            Self::Kept(path) => path,
            Self::Temporary(directory) => directory.path(),
        }
    }
}

impl WorkDirectory {
    /// One that stays.
    pub fn kept(path: PathBuf) -> Self {
        Self { kept: Some(path), ..Self::temporary(None) }
    }

    /// A temporary one in `parent`, or else in `TMPDIR`.
    pub fn temporary(parent: Option<PathBuf>) -> Self {
        Self { kept: None, parent, made: OnceLock::new() }
    }

    fn parent(&self) -> PathBuf {
        if let Some(parent) = &self.parent {
            return parent.clone();
        }
        let usual = std::env::temp_dir();
        if usual.is_empty() { "/tmp".into() } else { usual }
    }

    /// Its absolute path. Makes it if need be.
    pub fn path(&self) -> Result<&Path, Error> {
        if let Some(made) = self.made.get() {
            return Ok(made.path());
        }
        let made = match &self.kept {
            Some(path) => make_kept(path).map_err(Error::io("cannot make the directory", path))?,
            None => {
                let parent = self.parent();
                make_temporary(&parent).map_err(Error::io(
                    "cannot make a temporary directory (see TMPDIR) in",
                    parent,
                ))?
            }
        };
        Ok(self.made.get_or_init(|| made).path())
    }

    /// What its path would be like, without making it.
    pub fn planned_path(&self) -> PathBuf {
        self.kept.clone().unwrap_or_else(|| self.parent().join(format!("{PREFIX}XXXXXX")))
    }

    /// Its path, if it exists and will be removed.
    pub fn doomed_path(&self) -> Option<&Path> {
        match self.made.get()? {
            OnDisk::Temporary(directory) => Some(directory.path()),
            OnDisk::Kept(_) => None,
        }
    }

    /// Makes the file `name` with what `write` writes, and returns its path.
    pub fn write(
        &self,
        name: impl AsRef<Path>,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<PathBuf, Error> {
        let path = self.path()?.join(name);
        let written = create_anew(&path).map(BufWriter::new).and_then(|mut file| {
            write(&mut file)?;
            file.flush()
        });
        written.map_err(Error::io("cannot write", &path))?;
        Ok(path)
    }

    /// Removes the device tools' files from a temporary directory, so that this need not wait for the
    /// end. The names of the host link's files start with `offlink-`.
    pub fn remove_device_files(&self) {
        let Some(Ok(files)) = self.doomed_path().map(fs::read_dir) else { return };
        for file in files.flatten() {
            if !file.file_name().as_bytes().starts_with(PREFIX.as_bytes()) {
                fs::remove_file(file.path()).ok();
            }
        }
    }

    /// A tool's `output` without this directory in the names of files.
    pub fn strip_from(&self, output: &[u8]) -> Vec<u8> {
        match self.made.get() {
            Some(made) => output.replace(made.path().join("").as_os_str().as_bytes(), ""),
            None => output.into(),
        }
    }
}

fn make_kept(path: &Path) -> io::Result<OnDisk> {
    fs::create_dir_all(path)?;
    Ok(OnDisk::Kept(std::path::absolute(path)?))
}

fn make_temporary(parent: &Path) -> io::Result<OnDisk> {
    // The user's code is in it, on what may be a shared machine.
    let private = fs::Permissions::from_mode(libc::S_IRWXU);
    let directory =
        tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
    if let Ok(mut all) = TEMPORARY.lock() {
        all.push(directory.path().into());
    }
    Ok(OnDisk::Temporary(directory))
}

/// Removes every temporary [`WorkDirectory`], for a process that has to end without unwinding.
pub fn remove_temporary_directories() {
    let Ok(all) = TEMPORARY.try_lock() else { return };
    for path in all.iter() {
        fs::remove_dir_all(path).ok();
    }
}

/// Makes a work file. In a kept directory its name may be a link to another file, which must not change.
pub(crate) fn create_anew(path: &Path) -> io::Result<File> {
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path)?;
            File::create_new(path)
        }
        result => result,
    }
}
