//! Remembers what the file system has said of the inputs.
//!
//! A library is looked for, judged and then read, and drivers name some several times. On a network
//! file system each of these would be a round trip.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use offlink_files::map_file_in_passing;
use rayon::prelude::*;

use crate::inode::Inode;

#[derive(Default)]
pub(crate) struct Seen {
    /// Without the paths that lead nowhere: a search tries one for each library in each directory.
    ids: RefCell<HashMap<PathBuf, Inode>>,
    contents: RefCell<HashMap<Inode, &'static [u8]>>,
}

impl Seen {
    /// As [`Inode::of`].
    pub fn id(&self, path: &Path) -> Option<Inode> {
        if let Some(&id) = self.ids.borrow().get(path) {
            return Some(id);
        }
        let id = Inode::of(path)?;
        self.ids.borrow_mut().insert(path.into(), id);
        Some(id)
    }

    /// Asks for many ids at once.
    pub fn look_up(&mut self, paths: &[&Path]) {
        let found = paths
            .par_iter()
            .with_min_len(16)
            .filter_map(|&path| Some((path.into(), Inode::of(path)?)));
        self.ids.get_mut().par_extend(found);
    }

    /// As [`map_file_in_passing`].
    pub fn contents(&self, path: &Path) -> io::Result<&'static [u8]> {
        let id = self.id(path).ok_or(io::ErrorKind::NotFound)?;
        if let Some(bytes) = self.contents.borrow().get(&id) {
            return Ok(bytes);
        }
        let bytes = map_file_in_passing(path)?;
        self.contents.borrow_mut().insert(id, bytes);
        Ok(bytes)
    }
}
