//! Tells from a file's metadata that its contents are the same as before, where that is sound.
//!
//! A stamp is the device, inode, size, modification time and change time. No program can set the
//! last, so on an ordinary file system equal stamps mean equal contents. But all of it is data in an
//! image: two versions of a container, built reproducibly and mounted in turn, have equal stamps
//! for different files. So each stamp has a [`Scope`], outside which it means nothing.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use blake3::{Hash, Hasher};
use rustix::fs::{AtFlags, CWD, StatxFlags, major, minor, statfs, statx};

/// The clock of change times is coarse, so a second change within this time might not show.
const SETTLED: Duration = Duration::from_secs(2);
/// Asks for an id that no other mount has until the next boot. Linux has it from 6.8 on.
const STATX_MNT_ID_UNIQUE: u32 = 0x4000;

pub(super) static BOOT_ID: LazyLock<String> = LazyLock::new(|| {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
});

/// The metadata of some paths, present or not, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: FileTime,
    changed: FileTime,
    has_birth_time: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FileTime {
    seconds: i64,
    nanoseconds: i64,
}

/// Where equal stamps mean equal contents.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Scope {
    /// The change time is a reading of a clock, taken when these contents were written.
    Everywhere,
    /// While this mount lasts, its files change only in ways that show.
    Mount(String),
    /// Nothing can be said beyond the assumption of every linker, that files hold still while it runs.
    ThisProcess,
}

/// The name under which something that was learnt from files can be remembered.
pub struct Identity {
    pub digest: Hash,
    /// Whether other processes may rely on it.
    pub is_lasting: bool,
}

impl Stamps {
    pub fn of(paths: Vec<PathBuf>) -> Self {
        let with_stamp = |path: PathBuf| {
            let stamp = Stamp::of(&path);
            (path, stamp)
        };
        Self(paths.into_iter().map(with_stamp).collect())
    }

    pub fn are_current(&self) -> bool {
        self.0.iter().all(|(path, before)| Stamp::of(path) == *before)
    }

    pub fn total_size(&self) -> u64 {
        self.present().map(|stamp| stamp.size).sum()
    }

    /// Whether a further change to any of them would be sure to show.
    pub(super) fn are_settled(&self) -> bool {
        let limit = (SystemTime::now() - SETTLED).duration_since(SystemTime::UNIX_EPOCH);
        let limit = limit.unwrap_or_default().as_secs() as i64;
        self.present().all(|stamp| stamp.changed.seconds < limit)
    }

    pub fn identity(&self) -> Identity {
        let mut hasher = Hasher::new_derive_key("offlink stamps 2");
        let mut is_lasting = true;
        for (path, stamp) in &self.0 {
            let scope = stamp.map_or(Scope::Everywhere, |stamp| stamp.scope(path));
            hasher.update(format!("{stamp:?} {scope:?}").as_bytes());
            if scope != Scope::Everywhere {
                // The layers of an overlay may use the same inode numbers.
                hasher.update(path.canonicalize().unwrap_or(path.clone()).as_os_str().as_bytes());
            }
            hasher.update(b"\0");
            if scope == Scope::ThisProcess {
                is_lasting = false;
            }
        }
        Identity { digest: hasher.finalize(), is_lasting }
    }

    fn present(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().filter_map(|&(_, stamp)| stamp)
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata: Metadata = fs::metadata(path).ok()?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: FileTime { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() },
            changed: FileTime { seconds: metadata.ctime(), nanoseconds: metadata.ctime_nsec() },
            has_birth_time: metadata.created().is_ok(),
        })
    }

    fn scope(self, path: &Path) -> Scope {
        let file_system = FileSystem::of(path, self.device);
        if self.is_from_a_clock(file_system) {
            return Scope::Everywhere;
        }
        if file_system != FileSystem::Unknown
            && !BOOT_ID.is_empty()
            && let Some(mount) = unique_mount(path).or_else(|| unique_disk(self.device))
        {
            return Scope::Mount(format!("{} {mount}", *BOOT_ID));
        }
        Scope::ThisProcess
    }

    fn is_from_a_clock(self, file_system: FileSystem) -> bool {
        // The tools that fill an image of an ordinary file system write whole seconds.
        let has_fraction = self.changed.nanoseconds != 0;
        match file_system {
            FileSystem::Lustre => true,
            FileSystem::Ordinary => has_fraction,
            // It shows the times of a layer without saying what that is. squashfs and erofs have
            // one time for each file, and no birth time.
            FileSystem::Overlay => {
                has_fraction && self.has_birth_time && self.changed != self.modified
            }
            FileSystem::Image | FileSystem::Unknown => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FileSystem {
    /// Its kernel or server keeps a change time.
    Ordinary,
    /// The same in whole seconds. It is never an image, and never uses an inode number again.
    Lustre,
    Overlay,
    /// It serves files that were made elsewhere, and that do not change under it.
    Image,
    /// FAT, SMB, 9p, sshfs and the like, which may report any time.
    Unknown,
}

const EXT4_SUPER_MAGIC: u32 = 0xef53;
const XFS_SUPER_MAGIC: u32 = 0x5846_5342;
const BTRFS_SUPER_MAGIC: u32 = 0x9123_683e;
const F2FS_SUPER_MAGIC: u32 = 0xf2f5_2010;
const ZFS_SUPER_MAGIC: u32 = 0x2fc1_2fc1;
const TMPFS_MAGIC: u32 = 0x0102_1994;
const NFS_SUPER_MAGIC: u32 = 0x6969;
const CEPH_SUPER_MAGIC: u32 = 0x00c3_6400;
const GPFS_SUPER_MAGIC: u32 = 0x4750_4653;
const BEEGFS_MAGIC: u32 = 0x1983_0326;
const LL_SUPER_MAGIC: u32 = 0x0bd0_0bd0;
const OVERLAYFS_SUPER_MAGIC: u32 = 0x794c_7630;
const SQUASHFS_MAGIC: u32 = 0x7371_7368;
const EROFS_SUPER_MAGIC_V1: u32 = 0xe0f5_e1e2;
const FUSE_SUPER_MAGIC: u32 = 0x6573_5546;
/// How the types of the FUSE mounts start that serve an image, or layers of them.
const FUSE_IMAGES: [&str; 3] = ["fuse.squashfuse", "fuse.erofsfuse", "fuse.fuse-overlayfs"];

impl FileSystem {
    /// Asks once for each device, as on a network that is a round trip.
    fn of(path: &Path, device: u64) -> Self {
        static KNOWN: Mutex<BTreeMap<u64, FileSystem>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        *known.entry(device).or_insert_with(|| {
            match statfs(path).map(|about| about.f_type as u32) {
                Ok(
                    EXT4_SUPER_MAGIC | XFS_SUPER_MAGIC | BTRFS_SUPER_MAGIC | F2FS_SUPER_MAGIC
                    | ZFS_SUPER_MAGIC | TMPFS_MAGIC | NFS_SUPER_MAGIC | CEPH_SUPER_MAGIC
                    | GPFS_SUPER_MAGIC | BEEGFS_MAGIC,
                ) => Self::Ordinary,
                Ok(LL_SUPER_MAGIC) => Self::Lustre,
                Ok(OVERLAYFS_SUPER_MAGIC) => Self::Overlay,
                Ok(SQUASHFS_MAGIC | EROFS_SUPER_MAGIC_V1) => Self::Image,
                Ok(FUSE_SUPER_MAGIC) if is_fuse_image(device) => Self::Image,
                _ => Self::Unknown,
            }
        })
    }
}

fn is_fuse_image(device: u64) -> bool {
    // A line has the mount's id, its parent's id, its device and more, then ` - ` and its type.
    const DEVICE_FIELD: usize = 2;
    let number = device_number(device);
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mount = mounts.lines().find(|line| line.split(' ').nth(DEVICE_FIELD) == Some(&number));
    let Some((_, kind)) = mount.and_then(|line| line.split_once(" - ")) else { return false };
    FUSE_IMAGES.iter().any(|start| kind.starts_with(start))
}

fn device_number(device: u64) -> String {
    format!("{}:{}", major(device), minor(device))
}

fn unique_mount(path: &Path) -> Option<String> {
    let wanted = StatxFlags::from_bits_retain(STATX_MNT_ID_UNIQUE);
    let answer = statx(CWD, path, AtFlags::empty(), wanted).ok()?;
    if answer.stx_mask & STATX_MNT_ID_UNIQUE == 0 {
        return None;
    }
    Some(format!("mount {}", answer.stx_mnt_id))
}

/// From Linux 5.15 on, a loop device gets a new number with each image that is attached to it.
fn unique_disk(device: u64) -> Option<String> {
    let number = fs::read_to_string(format!("/sys/dev/block/{}/diskseq", device_number(device)));
    Some(format!("disk {}", number.ok()?.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_time_that_no_image_builder_writes_is_trusted_everywhere() {
        use FileSystem::*;
        let trusted_on = |(seconds, nanoseconds), has_birth_time| {
            let modified = FileTime { seconds: 9, nanoseconds: 5 };
            let changed = FileTime { seconds, nanoseconds };
            let stamp = Stamp { device: 1, inode: 2, size: 3, modified, changed, has_birth_time };
            let all = [Ordinary, Lustre, Overlay, Image, Unknown].into_iter();
            Vec::from_iter(all.filter(|&file_system| stamp.is_from_a_clock(file_system)))
        };
        assert_eq!(trusted_on((10, 7), true), [Ordinary, Lustre, Overlay]);
        assert_eq!(trusted_on((10, 7), false), [Ordinary, Lustre]);
        assert_eq!(trusted_on((9, 5), true), [Ordinary, Lustre]);
        assert_eq!(trusted_on((10, 0), true), [Lustre]);
    }

    #[test]
    fn nothing_lasting_is_learnt_from_an_unknown_file_system() {
        assert!(!Stamps::of(vec!["/proc/version".into()]).identity().is_lasting);
    }
}
