//! Reads a file that another machine has written, which may show late or in part.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use blake3::Hash;

use crate::signals;

/// By default, NFS trusts what it knows of a folder for up to a minute.
const PATIENCE: Duration = Duration::from_secs(75);

/// The contents of `path`, once they have this digest.
pub(super) fn await_file(
    path: &Path,
    digest: &Hash,
    cancelled: &AtomicBool,
) -> Result<Vec<u8>, String> {
    let start = Instant::now();
    loop {
        if let Some(bytes) = fs::read(path).ok().filter(|bytes| blake3::hash(bytes) == *digest) {
            return Ok(bytes);
        }
        if start.elapsed() > PATIENCE || signals::interrupted() || cancelled.load(Ordering::SeqCst)
        {
            let node = super::launcher::node_name();
            return Err(format!(
                "{} has not arrived on {node}; is its folder shared?",
                path.display()
            ));
        }
        // Opening a folder has NFS ask the server about it again.
        path.ancestors().skip(1).take(2).for_each(|folder| drop(fs::read_dir(folder)));
        std::thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(500)),
        );
    }
}
