//! Remembers what the file system has said of the inputs.
//!
//! A library is looked for, judged and then read, and drivers name some several times. On a network
//! file system each of these would be a round trip.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use offlink_files::map_file;
use rayon::prelude::*;

use crate::file_id::FileId;

#[derive(Default)]
pub(crate) struct Seen {
    /// Without the paths that lead nowhere: a search tries one for each library in each folder.
    ids: RefCell<HashMap<PathBuf, FileId>>,
    contents: RefCell<HashMap<FileId, &'static [u8]>>,
}

impl Seen {
    /// As [`FileId::of`].
    pub fn id(&self, path: &Path) -> Option<FileId> {
        let known = self.ids.borrow().get(path).copied();
        known.or_else(|| {
            Some(*self.ids.borrow_mut().entry(path.into()).or_insert(FileId::of(path)?))
        })
    }

    /// Asks for many ids at once.
    pub fn look_up(&mut self, paths: &[&Path]) {
        let found = paths
            .par_iter()
            .with_min_len(16)
            .filter_map(|&path| Some((path.into(), FileId::of(path)?)));
        self.ids.get_mut().par_extend(found);
    }

    /// As [`map_file`].
    pub fn contents(&self, path: &Path) -> io::Result<&'static [u8]> {
        let id = self.id(path).ok_or(io::ErrorKind::NotFound)?;
        if let Some(bytes) = self.contents.borrow().get(&id) {
            return Ok(bytes);
        }
        let bytes = map_file(path)?;
        self.contents.borrow_mut().insert(id, bytes);
        Ok(bytes)
    }
}
