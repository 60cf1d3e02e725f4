//! Lets one of many links do a step while the others wait for its result.
//!
//! A claim is a file beside the entry-to-be, made exclusively. It names its holder, who touches it
//! every second. A waiter takes over at once if it can see that the holder is dead, and otherwise
//! when the file has stood still for a while by the waiter's own clock, as other machines' clocks
//! differ. At worst two links do the same step, which costs only time.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use blake3::Hash;
use rustix::process::Pid;

use super::own_files::CLAIM_EXTENSION;
use super::stamps::BOOT_ID;
use super::store::{Store, touch};
use crate::signals::is_running;

const HEARTBEAT: Duration = Duration::from_secs(1);
const ABANDONED: Duration = Duration::from_secs(10);

/// Process ids can be compared between processes that agree on this.
static PID_SPACE: LazyLock<String> = LazyLock::new(|| {
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{} {} ", *BOOT_ID, namespace.display())
});

/// The right to do a step. It ends when dropped.
pub struct Claim {
    /// `None` if the cache cannot be written, so that nobody waits.
    held: Option<(PathBuf, File)>,
    touched: Instant,
}

/// What a waiter has seen of another link's claim, and since when.
#[derive(Default)]
pub struct Watch(Option<(SystemTime, Instant)>);

impl Claim {
    pub(super) fn take(store: &Store, name: &Hash, watch: &mut Watch) -> Option<Self> {
        let unheld = || Self { held: None, touched: Instant::now() };
        if store.read_only {
            return Some(unheld());
        }
        let path = store.path(name).with_extension(CLAIM_EXTENSION);
        match store.create(&path) {
            Ok(mut file) => {
                file.write_all(format!("{}{}\n", *PID_SPACE, std::process::id()).as_bytes()).ok();
                return Some(Self { held: Some((path, file)), touched: Instant::now() });
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(_) => return Some(unheld()),
        }
        // Opening it, unlike a plain look, makes NFS fetch its present times.
        if let Ok(claim) = File::open(&path) {
            if !watch.shows_abandoned(claim) {
                return None;
            }
            if fs::remove_file(&path).is_ok() {
                return None;
            }
        }
        // One that can be neither read nor removed must not hold links up for ever.
        if path.symlink_metadata().is_ok() { Some(unheld()) } else { None }
    }

    /// Shows waiters that the step is still going on.
    pub fn keep_alive(&mut self) {
        if let Some((_, file)) = &self.held
            && self.touched.elapsed() >= HEARTBEAT
        {
            touch(file);
            self.touched = Instant::now();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // After a takeover the path is another link's claim.
        let inode =
            |metadata: std::io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
        if let Some((path, _)) = self
            .held
            .as_ref()
            .filter(|(path, file)| inode(fs::metadata(path)) == inode(file.metadata()))
        {
            fs::remove_file(path).ok();
        }
    }
}

impl Watch {
    fn shows_abandoned(&mut self, claim: File) -> bool {
        let touched = claim
            .metadata()
            .and_then(|metadata| metadata.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let seen = self.0.filter(|seen| seen.0 == touched).unwrap_or((touched, Instant::now()));
        self.0 = Some(seen);
        let holder = std::io::read_to_string(claim).unwrap_or_default();
        let pid = holder
            .strip_prefix(&*PID_SPACE)
            .and_then(|pid| Pid::from_raw(pid.strip_suffix('\n')?.parse().ok()?));
        pid.is_some_and(|pid| !is_running(pid)) || seen.1.elapsed() > ABANDONED
    }
}
