//! Decides which targets a program is linked for.
//!
//! The objects on the line decide. A library is often built for more GPUs than the program, and an
//! image for one of those would lack the program's own kernels, so members only join. They decide
//! when nothing else does, as in a program whose kernels are all in archives.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use offlink_formats::amdgpu::{Setting, TargetId};
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Target};

use crate::{Role, Source};

/// That a runtime is to be given an image which code for this target fits.
pub(crate) type Wish = (OffloadKind, Target);

/// What the sources ask for. `requested` holds the architectures named at link time.
pub(crate) fn wishes<'link>(sources: &[Source<'link>], requested: &[String]) -> IndexSet<Wish> {
    let wish = |image: &Image| Some((image.kind?, image.target.clone()));
    let with_role = |role| sources.iter().filter(move |source| source.role == role);
    let named: IndexSet<Wish> =
        with_role(Role::Named).flat_map(deciding_images).filter_map(wish).collect();
    let is_requested = |image: &&Image| {
        let mut targets = requested
            .iter()
            .filter_map(|arch| Target::parse(image.target.triple.as_str(), arch).ok());
        image.target.arch != Arch::Generic
            && targets.any(|target| {
                image.target.could_fit(&target) && !image.target.is_for_other_gpu(&target)
            })
    };

    let mut all = named.clone();
    for kind in OffloadKind::ALL {
        let registering = |role| with_role(role).filter(|source| source.code.registers_anything());
        let images_of = |source: &Source<'link>| -> Vec<&'link Image<'static>> {
            deciding_images(source).filter(|image| image.kind == Some(kind)).collect()
        };
        let members: Vec<_> = registering(Role::Taken).map(images_of).collect();
        all.extend(members.iter().flatten().copied().filter(is_requested).filter_map(wish));

        let chosen: Vec<Target> =
            all.iter().filter(|wish| wish.0 == kind).map(|wish| wish.1.clone()).collect();
        if registering(Role::Named).all(|source| images_of(source).is_empty()) {
            let joins = |image: &&Image| chosen.iter().any(|target| image.target.could_fit(target));
            let left_out = members.iter().filter(|images| !images.iter().any(joins));
            all.extend(left_out.flatten().copied().filter_map(wish));
        }
        // nvcc's members are in a program even if nothing refers to them, and nothing else has kernels.
        if kind == OffloadKind::Cuda && all.iter().all(|wish| wish.0 != kind) {
            let forced =
                registering(Role::Forced).filter(|source| source.code.nvcc_hook().is_some());
            all.extend(forced.flat_map(images_of).filter_map(wish));
        }
    }
    all
}

/// The PTX beside the cubins of a fat binary is for GPUs that the program does not name.
fn deciding_images<'link>(
    source: &Source<'link>,
) -> impl Iterator<Item = &'link Image<'static>> + use<'link> {
    source.code.images.chunk_by(|a, b| a.module == b.module).flat_map(|images| {
        let has_cubin =
            images[0].module > 0 && images.iter().any(|image| image.content() == Content::Elf);
        images.iter().filter(move |image| !has_cubin || image.content() == Content::Elf)
    })
}

/// One target per job, with the runtimes that get its image.
///
/// `narrowing` holds the ids of members that a job needs and that set a feature which it leaves open.
pub(crate) fn job_targets(
    wishes: &IndexSet<Wish>,
    narrowing: &IndexSet<Target>,
) -> Vec<(Target, BTreeSet<OffloadKind>)> {
    let wanted: IndexSet<&Target> = wishes.iter().map(|wish| &wish.1).chain(narrowing).collect();
    let ids: BTreeSet<&TargetId> = wanted
        .iter()
        .filter_map(|target| match &target.arch {
            Arch::Amdgpu(id) => Some(id),
            _ => None,
        })
        .collect();
    let complete = complete_ids(ids);

    let mut targets = IndexSet::new();
    for &target in &wanted {
        let with = |arch| Target { triple: target.triple.clone(), arch };
        match &target.arch {
            Arch::Amdgpu(id) => {
                targets.extend(
                    complete
                        .iter()
                        .filter(|job| is_served_by(id, job))
                        .cloned()
                        .map(Arch::Amdgpu)
                        .map(with),
                );
            }
            // No GPU runs code for no processor, and where one is named, this joins it.
            Arch::Generic if matches!(target.triple.family(), Family::Amdgpu | Family::Nvptx) => {}
            Arch::Generic if wanted.iter().any(|&other| other != target && target.fits(other)) => {}
            _ => drop(targets.insert(target.clone())),
        }
    }
    let with_kinds = |target: Target| {
        let served = |code: &Target| code.fits(&target) && !code.is_for_other_gpu(&target);
        let kinds = wishes.iter().filter(|wish| served(&wish.1)).map(|wish| wish.0).collect();
        (target, kinds)
    };
    targets.into_iter().map(with_kinds).collect()
}

/// A job for one processor of a generic one's family does not spare it a job of its own.
fn is_served_by(id: &TargetId, job: &TargetId) -> bool {
    id.processor == job.processor && id.fits(job)
}

/// The fewest ids such that each of `ids` fits one, and all ids of a processor set the same features.
/// A runtime cannot choose between `gfx90a` and `gfx90a:xnack+`.
fn complete_ids(ids: BTreeSet<&TargetId>) -> BTreeSet<TargetId> {
    let mut most_specific_first: Vec<_> = ids.iter().collect();
    most_specific_first.sort_by_key(|id| std::cmp::Reverse(id.features().count()));
    let mut jobs = BTreeSet::new();
    for &id in most_specific_first {
        if jobs.iter().any(|job| is_served_by(id, job)) {
            continue;
        }
        let choices = |feature: usize| -> BTreeSet<Setting> {
            let relatives = ids.iter().filter(|other| other.processor == id.processor);
            let set: BTreeSet<_> = relatives
                .map(|other| other.settings[feature])
                .filter(|&s| s != Setting::Any)
                .collect();
            match id.settings[feature] {
                Setting::Any if !set.is_empty() => set,
                own => [own].into(),
            }
        };
        for sramecc in choices(0) {
            jobs.extend(
                choices(1)
                    .into_iter()
                    .map(|xnack| TargetId { settings: [sramecc, xnack], ..id.clone() }),
            );
        }
    }
    jobs
}
