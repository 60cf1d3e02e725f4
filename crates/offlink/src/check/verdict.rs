//! Compares what one file registers with its images.

use std::path::Path;

use indexmap::IndexSet;
use offlink_files::{keep, map_file};
use offlink_formats::elf::Elf;
use offlink_formats::entries::OffloadEntry;
use offlink_formats::program::{self, DeviceLink, DeviceLinker};
use offlink_formats::{Family, HostInfo, Image, OffloadKind, Target, mark};
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::{Contents, TargetContents};

/// The verdict on one file.
pub struct Verdict {
    /// How many kernels and variables it registers, without those that are excused.
    pub entries: usize,
    pub targets: Vec<TargetVerdict>,
    pub nowhere: Vec<OffloadEntry<'static>>,
    /// Those that a correct program registers and has in no image.
    pub excused: Vec<(OffloadEntry<'static>, Excuse)>,
    /// The runtimes whose kernels were counted in the images, as the host code could not be read.
    pub counted_in_images: Vec<OffloadKind>,
    pub device_links: Vec<DeviceLink>,
}

pub struct TargetVerdict {
    pub kind: Option<OffloadKind>,
    pub target: Target,
    pub registered: usize,
    pub missing: Vec<OffloadEntry<'static>>,
    /// Those of them that its GPU would find in an older or generic image, if this one were not there.
    pub hidden: Vec<OffloadEntry<'static>>,
}

/// Why an entry may be in no image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    /// Clang registers a variable in a team's memory, for which a GPU's image has no symbol. All that a
    /// finished program shows of that is that the variable has no initial value.
    TeamVariable,
    /// nvlink drops what the host code of nvcc's objects registers and never uses.
    DroppedByNvlink,
}

impl Verdict {
    pub fn hidden(&self) -> usize {
        self.targets.iter().map(|target| target.hidden.len()).sum()
    }

    pub fn is_good(&self) -> bool {
        self.nowhere.is_empty() && self.hidden() == 0
    }

    pub fn is_linked_by_offlink(&self) -> bool {
        !self.device_links.is_empty()
            && self.device_links.iter().all(|link| link.linker == DeviceLinker::Offlink)
    }
}

pub fn judge(path: &Path) -> Result<Verdict> {
    if !path.metadata()?.is_file() {
        return Err(Diagnostic::new("it is not a regular file"));
    }
    let bytes = map_file(path)?;
    let images = program::images(bytes, &keep)?;
    let registered = program::registered(bytes)?
        .ok_or_else(|| Diagnostic::new("it is not an ELF or Windows program or shared library"))?;
    if Elf::parse(bytes).is_ok_and(|file| file.is_relocatable()) && !registered.own.is_empty() {
        return Err(Diagnostic::new("it is an object whose device code has not been linked yet"));
    }
    let in_tables: IndexSet<_> = registered.own.iter().chain(&registered.sealed).copied().collect();
    let mut entries = in_tables.clone();
    entries.extend(program::registered_by_calls(bytes, &images)?);
    let counted_in_images = add_unread_kernels(&mut entries, &images)?;
    let device_links = program::device_links(bytes, &images, &registered)?;

    let contents = Contents::of(&images)?;
    let (mut nowhere, mut excused) = (Vec::new(), Vec::new());
    let by_nvcc = device_links.iter().any(|link| link.linker == DeviceLinker::Nvcc);
    // The host linker may have collected the host information as garbage.
    let host_uses =
        mark::has_unused_dropped(bytes).then(|| HostInfo::read(bytes).unwrap_or_default());
    for &entry in entries.iter().filter(|entry| !contents.hold(entry)) {
        // What is in a table is clang's, which offlink never lets nvlink drop.
        let is_unnamed = host_uses.as_ref().is_some_and(|uses| !uses.names(&entry));
        let may_be_unused = by_nvcc || is_unnamed && !in_tables.contains(&entry);
        match excuse(&entry, &contents, may_be_unused) {
            Some(excuse) => excused.push((entry, excuse)),
            None => nowhere.push(entry),
        }
    }
    let entries = &entries - &IndexSet::<_>::from_iter(excused.iter().map(|(entry, _)| *entry));
    let targets = contents.targets().iter().map(|own| {
        let served = || entries.iter().filter(|entry| own.serves(entry));
        TargetVerdict {
            kind: own.kind,
            target: own.target.clone(),
            registered: served().count(),
            missing: served().filter(|entry| !own.holds(entry)).copied().collect(),
            hidden: hidden_by(own, &registered.own, &contents, &images),
        }
    });
    Ok(Verdict {
        entries: entries.len(),
        targets: targets.collect(),
        nowhere,
        excused,
        counted_in_images,
        device_links,
    })
}

/// Adds the kernels in the images of each runtime that seems to register nothing, and returns those runtimes.
fn add_unread_kernels(
    entries: &mut IndexSet<OffloadEntry<'static>>,
    images: &[Image<'static>],
) -> Result<Vec<OffloadKind>> {
    let mut unread = Vec::new();
    for kind in [OffloadKind::Cuda, OffloadKind::Hip] {
        if entries.iter().any(|entry| entry.kind.is_none_or(|own| own == kind)) {
            continue;
        }
        let count = entries.len();
        for image in images.iter().filter(|image| image.kind == Some(kind)) {
            for kernel in image.kernels()? {
                entries.insert(OffloadEntry::new(kernel.name, image.kind, Some(true)));
            }
        }
        if entries.len() > count {
            unread.push(kind);
        }
    }
    Ok(unread)
}

fn excuse(entry: &OffloadEntry, contents: &Contents, may_be_unused: bool) -> Option<Excuse> {
    let targets = || contents.targets().iter().filter(|target| target.serves(entry));
    if entry.kind == Some(OffloadKind::OpenMp)
        && entry.is_uninitialized
        && targets().next().is_some()
        && targets().all(|own| own.target.triple.family() != Family::Cpu)
    {
        return Some(Excuse::TeamVariable);
    }
    if entry.kind.is_none_or(|kind| kind == OffloadKind::Cuda) && may_be_unused {
        return Some(Excuse::DroppedByNvlink);
    }
    None
}

/// The `entries` that are not in the image `own`, but in another that runs on its GPU.
fn hidden_by(
    own: &TargetContents,
    entries: &[OffloadEntry<'static>],
    contents: &Contents,
    images: &[Image],
) -> Vec<OffloadEntry<'static>> {
    let &TargetContents { kind, target, .. } = own;
    let entries = entries.iter().filter(|entry| own.serves(entry));
    let (present, mut missing): (Vec<OffloadEntry>, Vec<_>) =
        entries.partition(|entry| own.holds(entry));
    // An image with only other kernels is from another device link, and is registered by itself.
    let has_kernels = |image: &Image| image.kernels().is_ok_and(|kernels| !kernels.is_empty());
    if present.is_empty()
        && images
            .iter()
            .any(|image| image.kind == kind && image.target == *target && has_kernels(image))
    {
        return Vec::new();
    }
    missing.retain(|entry| {
        let mut others = contents.targets().iter();
        others.any(|other| other.kind == kind && other.target.fits(target) && other.holds(entry))
    });
    missing
}
