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

use super::own_files::CLAIM_EXTENSION;
use super::stamps::BOOT_ID;
use super::store::{Store, touch};
use crate::process_tree::{is_running, parse_pid};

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
pub struct Watch(Option<Heartbeat>);

#[derive(Clone, Copy)]
struct Heartbeat {
    /// The claim's modification time, by its holder's clock.
    touched: SystemTime,
    first_seen: Instant,
}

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
        let Some((path, file)) = &self.held else { return };
        let own_inode = file.metadata().ok().map(|metadata| metadata.ino());
        let present_inode = fs::metadata(path).ok().map(|metadata| metadata.ino());
        // After a takeover the path is another link's claim.
        if present_inode == own_inode {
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
        let heartbeat = match self.0 {
            Some(last) if last.touched == touched => last,
            _ => Heartbeat { touched, first_seen: Instant::now() },
        };
        self.0 = Some(heartbeat);
        is_holder_dead(claim) || heartbeat.first_seen.elapsed() > ABANDONED
    }
}

/// False if that cannot be seen from here.
fn is_holder_dead(claim: File) -> bool {
    let holder = std::io::read_to_string(claim).unwrap_or_default();
    let Some(digits) = holder.strip_circumfix(&*PID_SPACE, '\n') else { return false };
    parse_pid(digits.as_bytes()).is_some_and(|pid| !is_running(pid))
}
