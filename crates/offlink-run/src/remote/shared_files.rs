//! Reads a file that another machine has written, which may show late or in part.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use blake3::Hash;

use crate::launcher::node_name;
use crate::signals;

/// By default, NFS trusts what it knows of a directory for up to a minute.
const PATIENCE: Duration = Duration::from_secs(75);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A file that is expected to have a certain digest.
pub(super) struct Awaited {
    path: PathBuf,
    digest: Hash,
    since: Instant,
    next_look: Instant,
}

#[derive(Debug, thiserror::Error)]
#[error("{} has not arrived on {node}; is its directory shared?", path.display())]
pub(super) struct NotArrived {
    path: PathBuf,
    node: String,
}

impl Awaited {
    pub fn new(path: PathBuf, digest: Hash) -> Self {
        Self { path, digest, since: Instant::now(), next_look: Instant::now() }
    }

    /// Its contents, if they are there by now.
    pub fn poll(&mut self) -> Result<Option<Vec<u8>>, NotArrived> {
        if Instant::now() < self.next_look {
            return Ok(None);
        }
        if let Ok(bytes) = fs::read(&self.path)
            && blake3::hash(&bytes) == self.digest
        {
            return Ok(Some(bytes));
        }
        if self.since.elapsed() > PATIENCE || signals::interrupted() {
            return Err(NotArrived { path: self.path.clone(), node: node_name() });
        }
        // Opening a directory has NFS ask the server about it again.
        for directory in self.path.ancestors().skip(1).take(2) {
            fs::read_dir(directory).ok();
        }
        self.next_look = Instant::now() + (self.since.elapsed() / 4).min(LONGEST_PAUSE);
        Ok(None)
    }

    pub fn wait(mut self) -> Result<Vec<u8>, NotArrived> {
        loop {
            if let Some(bytes) = self.poll()? {
                return Ok(bytes);
            }
            signals::pause();
        }
    }
}
