//! Decides which targets a program is linked for.
//!
//! The objects on the command line decide. A library is often built for more GPUs than the program,
//! and an image for one of those would lack the program's own kernels, so members only join. They
//! decide when nothing else does, as in a program whose kernels are all in archives. nvcc's
//! `-arch` and `-gencode` take the place of all that for CUDA.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use offlink_formats::amdgpu::{Setting, TargetId};
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Target};

use crate::source::{Role, Source};

/// The architectures that are named at link time.
#[derive(Clone, Copy, Debug)]
pub struct Requested<'a> {
    /// Those that archive members may start a job for.
    pub for_members: &'a [String],
    /// Those that CUDA code is linked for, if any are named.
    pub for_cuda: &'a [String],
}

/// The runtime `kind` has to get an image that code for `target` fits.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct RequiredTarget {
    kind: OffloadKind,
    target: Target,
}

impl RequiredTarget {
    fn of(image: &Image) -> Option<Self> {
        Some(Self { kind: image.kind?, target: image.target.clone() })
    }
}

/// What the command line and the sources ask for.
pub(crate) fn required_targets(
    sources: &[Source],
    requested: Requested,
) -> IndexSet<RequiredTarget> {
    let mut required = targets_of_sources(sources, requested.for_members);
    let is_cuda = |required: &RequiredTarget| {
        required.kind == OffloadKind::Cuda && required.target.triple.family() == Family::Nvptx
    };
    if requested.for_cuda.is_empty() || !required.iter().any(is_cuda) {
        return required;
    }
    let named = requested.for_cuda.iter().filter_map(|arch| Target::parse("nvptx64", arch).ok());
    required.retain(|required| !is_cuda(required));
    required.extend(named.map(|target| RequiredTarget { kind: OffloadKind::Cuda, target }));
    required
}

fn targets_of_sources(sources: &[Source], requested: &[String]) -> IndexSet<RequiredTarget> {
    let with_role = |role| sources.iter().filter(move |source| role_for_targets(source) == role);
    let registering = |role| with_role(role).filter(|source| source.code.registers_anything());
    let mut required: IndexSet<_> =
        with_role(Role::Named).flat_map(deciding_images).filter_map(RequiredTarget::of).collect();

    for kind in OffloadKind::ALL {
        let members: Vec<_> =
            registering(Role::Taken).map(|source| deciding_images_of(source, kind)).collect();
        for image in members.iter().flatten() {
            if is_requested(image, requested) {
                required.extend(RequiredTarget::of(image));
            }
        }

        let do_objects_decide =
            registering(Role::Named).any(|source| !deciding_images_of(source, kind).is_empty());
        if !do_objects_decide {
            let of_kind = required.iter().filter(|required| required.kind == kind);
            let chosen: Vec<Target> = of_kind.map(|required| required.target.clone()).collect();
            let joins = |image: &&Image| chosen.iter().any(|target| image.could_fit(target));
            let common = if kind == OffloadKind::Cuda && chosen.is_empty() {
                common_to_nvcc_libraries(registering(Role::Taken))
            } else {
                Vec::new()
            };
            required.extend(common.iter().copied().filter_map(RequiredTarget::of));
            for images in members.iter().filter(|_| common.is_empty()) {
                if !images.iter().any(joins) {
                    required.extend(images.iter().copied().filter_map(RequiredTarget::of));
                }
            }
        }

        // nvcc's members are in a program even if nothing refers to them, and nothing else has kernels.
        if kind == OffloadKind::Cuda && required.iter().all(|required| required.kind != kind) {
            let forced = || registering(Role::Forced).filter(|it| it.code.nvcc_hook().is_some());
            let mut images = common_to_nvcc_libraries(forced());
            if images.is_empty() {
                images.extend(forced().flat_map(|source| deciding_images_of(source, kind)));
            }
            required.extend(images.into_iter().filter_map(RequiredTarget::of));
        }
    }
    required
}

/// To `nvcc -dlink` every archive is a whole one, so taking all of a vendor's adds no target.
fn role_for_targets(source: &Source) -> Role {
    let is_nvcc_member = source.origin.archive().is_some() && source.code.nvcc_hook().is_some();
    if source.role == Role::Named && is_nvcc_member { Role::Taken } else { source.role }
}

/// Nothing tells a program's own library from a vendor's. So these are the images of the first library
/// for whose targets all libraries have code. Empty if there are none, or a member is not from nvcc.
fn common_to_nvcc_libraries<'a, 'link: 'a>(
    members: impl Iterator<Item = &'a Source<'link>>,
) -> Vec<&'link Image<'static>> {
    let mut libraries: IndexMap<_, Vec<&Source>> = IndexMap::new();
    for member in members {
        if member.code.nvcc_hook().is_none() {
            return Vec::new();
        }
        libraries.entry(member.origin.archive()).or_default().push(member);
    }
    let serves = |library: &Vec<&Source>, target: &Target| {
        library.iter().flat_map(|member| &member.code.images).any(|image| image.fits(target))
    };
    for library in libraries.values() {
        let own = library.iter().flat_map(|member| deciding_images_of(member, OffloadKind::Cuda));
        let by_target = IndexMap::<_, _>::from_iter(own.map(|image| (&image.target, image)));
        let mut images = Vec::from_iter(by_target.into_values());
        images.retain(|image| libraries.values().all(|other| serves(other, &image.target)));
        if !images.is_empty() {
            return images;
        }
    }
    Vec::new()
}

fn is_requested(image: &Image, requested: &[String]) -> bool {
    let own = &image.target;
    if own.arch == Arch::Generic {
        return false;
    }
    requested
        .iter()
        .filter_map(|arch| Target::parse(own.triple.as_str(), arch).ok())
        .any(|target| own.could_fit(&target) && !own.is_for_other_gpu(&target))
}

/// The PTX beside the cubins of a fat binary is for GPUs that the program does not name.
fn deciding_images<'link>(
    source: &Source<'link>,
) -> impl Iterator<Item = &'link Image<'static>> + use<'link> {
    source.code.images.chunk_by(|a, b| a.fat_binary == b.fat_binary).flat_map(|images| {
        let is_fat_binary = images[0].fat_binary.is_some();
        let has_cubin = is_fat_binary && images.iter().any(|image| image.content() == Content::Elf);
        images.iter().filter(move |image| !has_cubin || image.content() == Content::Elf)
    })
}

fn deciding_images_of<'link>(
    source: &Source<'link>,
    kind: OffloadKind,
) -> Vec<&'link Image<'static>> {
    deciding_images(source).filter(|image| image.kind == Some(kind)).collect()
}

/// One target per job, with the runtimes that get its image.
///
/// `narrowing` holds the ids of members that a job needs and that set a feature which it leaves open.
pub(crate) fn job_targets(
    required: &IndexSet<RequiredTarget>,
    narrowing: &IndexSet<Target>,
) -> Vec<(Target, BTreeSet<OffloadKind>)> {
    let wanted: IndexSet<&Target> =
        required.iter().map(|required| &required.target).chain(narrowing).collect();
    let mut ids = BTreeSet::new();
    for target in &wanted {
        if let Arch::Amdgpu(id) = &target.arch {
            ids.insert(id);
        }
    }
    let complete = complete_ids(&ids);

    let mut targets = IndexSet::new();
    for &target in &wanted {
        match &target.arch {
            Arch::Amdgpu(id) => {
                for job in complete.iter().filter(|job| is_served_by(id, job)) {
                    let arch = Arch::Amdgpu(job.clone());
                    targets.insert(Target { triple: target.triple.clone(), arch });
                }
            }
            // No GPU runs code for no processor, and where one is named, this joins it.
            Arch::Generic if matches!(target.triple.family(), Family::Amdgpu | Family::Nvptx) => {}
            Arch::Generic if wanted.iter().any(|&other| other != target && target.fits(other)) => {}
            _ => {
                targets.insert(target.clone());
            }
        }
    }

    let mut jobs = Vec::new();
    for job in targets {
        let mut kinds = BTreeSet::new();
        for RequiredTarget { kind, target } in required {
            if target.fits(&job) && !target.is_for_other_gpu(&job) {
                kinds.insert(*kind);
            }
        }
        jobs.push((job, kinds));
    }
    jobs
}

/// A job for one processor of a generic one's family does not spare it a job of its own.
fn is_served_by(id: &TargetId, job: &TargetId) -> bool {
    id.processor == job.processor && id.fits(job)
}

/// The fewest ids such that each of `ids` fits one, and all ids of a processor set the same features.
/// A runtime cannot choose between `gfx90a` and `gfx90a:xnack+`.
fn complete_ids(ids: &BTreeSet<&TargetId>) -> BTreeSet<TargetId> {
    let mut most_specific_first: Vec<_> = ids.iter().collect();
    most_specific_first.sort_by_key(|id| std::cmp::Reverse(id.features().count()));
    let mut jobs = BTreeSet::new();
    for &id in most_specific_first {
        if jobs.iter().any(|job| is_served_by(id, job)) {
            continue;
        }
        let [sramecc_settings, xnack_settings] =
            std::array::from_fn(|feature| settings_to_link(id, feature, ids));
        for &sramecc in &sramecc_settings {
            for &xnack in &xnack_settings {
                jobs.insert(TargetId { settings: [sramecc, xnack], ..id.clone() });
            }
        }
    }
    jobs
}

/// A feature that `id` leaves open takes each setting that other ids of its processor give it.
fn settings_to_link(id: &TargetId, feature: usize, ids: &BTreeSet<&TargetId>) -> BTreeSet<Setting> {
    let of_relatives: BTreeSet<_> = ids
        .iter()
        .filter(|other| other.processor == id.processor)
        .map(|other| other.settings[feature])
        .filter(|&setting| setting != Setting::Any)
        .collect();
    match id.settings[feature] {
        Setting::Any if !of_relatives.is_empty() => of_relatives,
        own => BTreeSet::from([own]),
    }
}
