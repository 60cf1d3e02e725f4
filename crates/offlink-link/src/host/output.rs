//! The output file: finished after the host link, and removed if the link fails after all.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use offlink_files::map_file;
use offlink_formats::archive;
use offlink_run::{Error, signals};

use crate::diagnostic::{Diagnostic, Result};
use crate::files::replace;

/// An output that is removed when this is dropped, unless it is finished or was never touched.
pub struct PendingOutput<'a> {
    path: &'a Path,
    before: Cell<Option<Stamp>>,
}

/// What shows that a file has been written.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl<'a> PendingOutput<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, before: stamp(path).into() }
    }

    /// What the host linker wrote; nothing if the output is a device, or was left alone.
    pub fn contents(&self) -> Result<&'static [u8]> {
        if !self.is_written() {
            return Ok(&[]);
        }
        Ok(map_file(self.path).map_err(Error::io("cannot read", self.path))?)
    }

    fn is_written(&self) -> bool {
        stamp(self.path).is_some_and(|now| Some(now) != self.before.get())
    }

    /// Keeps the output. With `seal`, it is a relocatable one that registers device code.
    pub fn finish(&self, seal: bool, as_archive: bool) -> Result<()> {
        if seal && self.is_written() {
            let _span = tracing::info_span!("seal").entered();
            let sealed = offlink_register::seal(self.contents()?)
                .map_err(|error| Diagnostic::new(format!("{}: {error}", self.path.display())))?;
            replace(self.path, &sealed)?;
        }
        if as_archive && self.is_written() {
            let name = Path::new(self.path.file_name().unwrap_or_default()).with_extension("o");
            let member = archive::NewMember::new(
                name.into_os_string().into_encoded_bytes(),
                self.contents()?,
            );
            replace(self.path, &archive::write(vec![member]))?;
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
    Some(Stamp {
        inode: metadata.ino(),
        size: metadata.len(),
        changed_seconds: metadata.ctime(),
        changed_nanoseconds: metadata.ctime_nsec(),
    })
}
