//! Narrows the search for a library, where many are looked for in many directories.
//!
//! Trying each name in each directory takes time in their product. So once that would have cost more than
//! listing the directories, they are listed. A listing only rules directories out: what it has is still tried.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

/// Listing a directory costs about as much as this many searches of it.
const SEARCHES_PER_LISTING: usize = 32;
/// With fewer directories than this, a search costs little more than reading what it finds.
const FEWEST_LISTED: usize = 32;

#[derive(Default)]
pub(crate) struct Listings {
    searches: usize,
    /// How many of the directories have been listed. A script can add more.
    listed: usize,
    /// The places of the directories that have each name. Names are in lower case, as a file system may
    /// ignore case.
    places: HashMap<OsString, Vec<usize>>,
    /// Those that may be searched but not read.
    unlisted: Vec<usize>,
}

impl Listings {
    /// The places among `directories`, in order, of all that may have one of `names`.
    pub fn candidates(&mut self, directories: &[PathBuf], names: &[OsString]) -> Vec<usize> {
        self.searches += 1;
        if self.searches <= SEARCHES_PER_LISTING
            || directories.len() < FEWEST_LISTED
            || !names.iter().all(|name| is_plain(name))
        {
            return (0..directories.len()).collect();
        }
        for (place, directory) in directories.iter().enumerate().skip(self.listed) {
            if self.add(place, directory).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                self.unlisted.push(place);
            }
        }
        self.listed = directories.len();
        let mut places = self.unlisted.clone();
        for name in names {
            places.extend(self.places.get(&name.to_ascii_lowercase()).into_iter().flatten());
        }
        places.sort_unstable();
        places.dedup();
        places
    }

    fn add(&mut self, place: usize, directory: &Path) -> io::Result<()> {
        // An empty path stands for the working directory.
        for entry in std::fs::read_dir(directory.join("."))? {
            self.places.entry(entry?.file_name().to_ascii_lowercase()).or_default().push(place);
        }
        Ok(())
    }
}

/// Whether a listing shows the file by just this name, but for its case.
fn is_plain(name: &OsStr) -> bool {
    name.is_ascii() && !name.as_encoded_bytes().contains(&b'/')
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn no_directory_that_has_a_name_is_ruled_out() {
        let root = tempfile::tempdir().unwrap();
        let mut directories = Vec::from_iter((0..40).map(|n| root.path().join(n.to_string())));
        for (place, name) in [(3, "libk.a"), (7, "libk.so"), (9, "sub/libk.a"), (20, "libz.a")] {
            let path = directories[place].join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let (mut listings, names) = (Listings::default(), ["libk.so".into(), "libk.a".into()]);
        for _ in 0..SEARCHES_PER_LISTING {
            assert_eq!(listings.candidates(&directories, &names).len(), 40);
        }
        assert_eq!(listings.candidates(&directories, &names), [3, 7]);
        assert_eq!(listings.candidates(&directories, &["sub/libk.a".into()]).len(), 40);
        directories.extend([root.path().join("9/sub"), root.path().join("3/libk.a")]);
        assert_eq!(listings.candidates(&directories, &names), [3, 7, 40, 41]);
    }
}
