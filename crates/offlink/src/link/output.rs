//! The output file: finished after the host link, and removed if the link fails after all.

use std::cell::Cell;
use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use offlink_extract::map_file;
use offlink_formats::Chunks;
use offlink_run::{Error, signals};

use crate::diagnostic::{Diagnostic, Result};

/// An output that is removed when this is dropped, unless it is finished or was never touched.
pub struct PendingOutput<'a> {
    path: &'a Path,
    before: Cell<Option<Stamp>>,
}

/// The inode, the size and the time of the last change.
type Stamp = (u64, u64, i64, i64);

impl<'a> PendingOutput<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, before: stamp(path).into() }
    }

    /// What the host linker wrote; nothing if the output is a device, or was left alone.
    pub fn contents(&self) -> Result<&'static [u8]> {
        match self.is_written() {
            true => Ok(map_file(self.path).map_err(Error::io("cannot read", self.path))?),
            false => Ok(&[]),
        }
    }

    fn is_written(&self) -> bool {
        stamp(self.path).is_some_and(|now| Some(now) != self.before.get())
    }

    /// Keeps the output. With `seal`, it is a relocatable one that registers device code.
    pub fn finish(&self, seal: bool) -> Result<()> {
        if seal && self.is_written() {
            let _span = tracing::info_span!("seal").entered();
            let sealed = offlink_register::seal(self.contents()?)
                .map_err(|error| Diagnostic::new(format!("{}: {error}", self.path.display())))?;
            replace(self.path, &sealed)?;
        }
        if signals::interrupted() {
            return Err(Error::Interrupted.into());
        }
        self.before.set(stamp(self.path));
        Ok(())
    }
}

impl Drop for PendingOutput<'_> {
    fn drop(&mut self) {
        // A link such as `/dev/stdout` is not ours to remove.
        if self.is_written() && !self.path.is_symlink() {
            fs::remove_file(self.path).ok();
        }
    }
}

/// `None` unless it is a regular file.
fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}

/// Gives `path` these contents, so that no reader ever sees part of them.
pub fn replace(path: &Path, contents: &Chunks) -> Result<()> {
    let write = |file: &fs::File| {
        let mut file = BufWriter::new(file);
        contents.write_to(&mut file)?;
        file.flush()
    };
    let written = if path.metadata().is_ok_and(|metadata| !metadata.is_file())
        || path.starts_with("/dev/stdout")
    {
        fs::File::options().append(true).open(path).and_then(|file| write(&file))
    } else {
        let folder =
            path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let aside = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder);
        aside.and_then(|aside| {
            write(aside.as_file())?;
            aside.persist(path).map(drop).map_err(|failure| failure.error)
        })
    };
    Ok(written.map_err(Error::io("cannot write", path))?)
}
