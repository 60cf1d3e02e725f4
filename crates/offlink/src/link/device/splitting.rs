//! Chooses for each job whether it is linked whole, in pieces, or not at all.
//!
//! Cutting a job means reading all its code, even if each piece is then found in the cache. So the
//! image of a job that may be cut is also cached as one, under a key that takes no reading.

use std::collections::HashMap;
use std::time::Duration;

use offlink_extract::keep;
use offlink_plan::split::{self, may_cut};
use offlink_plan::{FileId, Plan, Way};
use offlink_run::{Key, Part};

use super::DeviceLink;

/// For each job that may be cut, its key and the image that the cache has under it.
#[derive(Default)]
pub struct Shortcuts(HashMap<usize, (Key, Option<&'static [u8]>)>);

impl Shortcuts {
    pub fn look_up(device: &DeviceLink) -> Self {
        let entry = |job| {
            let key = key(device, job)?;
            let image = device.link.cache()?.recall(&key).map(keep);
            Some((job, (key, image)))
        };
        Self(
            (0..device.planner.jobs.len())
                .filter(|&job| hindrance(device, job).is_ok())
                .filter_map(entry)
                .collect(),
        )
    }

    pub fn store(
        &self,
        device: &DeviceLink,
        image: impl Fn(usize) -> &'static [u8],
        duration: Duration,
    ) {
        let Some(cache) = device.link.cache().filter(|_| !self.0.is_empty()) else { return };
        // An input or a tool may have changed meanwhile.
        let missed = self.0.iter().filter(|&(&job, (before, found))| {
            found.is_none() && key(device, job).as_ref() == Some(before)
        });
        missed.for_each(|(&job, (key, _))| {
            cache.keep(key, image(job), duration / self.0.len() as u32)
        });
    }
}

/// All that the whole link would read, and all that the cut depends on besides.
fn key(device: &DeviceLink, index: usize) -> Option<Key> {
    let _span = tracing::info_span!("key of job").entered();
    let job = device.planner.jobs[index].0;
    let mut key = device.runner(&device.whole.steps).key_of_job(index)?;
    key.add(Part::Option, "OFFLINK_SPLIT", &[device.link.settings.split as u8]);
    key.add(Part::Option, "the number of targets", &[is_only_job(device).into()]);
    key.add(Part::Input, "the names of the files", split::stable_names(job).join("\0").as_bytes());
    let registers = job.inputs.iter().map(|input| u8::from(input.source.code.registers_anything()));
    key.add(Part::Input, "the files that register anything", &registers.collect::<Vec<_>>());
    let names =
        device.selection.units().flat_map(|unit| &unit.code.entries).map(|entry| entry.name);
    key.add(Part::Input, "the registered names", &bstr::join("\0", names));
    Some(key)
}

fn is_only_job(device: &DeviceLink) -> bool {
    device.planner.jobs.len() == 1
}

fn hindrance(device: &DeviceLink, index: usize) -> Result<(), String> {
    let (job, settings) = device.planner.jobs[index];
    may_cut(job, settings, &device.planner.environment, device.link.settings.split)
}

/// Each job's way, with the reason if it stays whole.
pub fn ways(device: &DeviceLink, shortcuts: &Shortcuts) -> Vec<(Way, Option<String>)> {
    let way = |(index, (job, _)): (usize, &(&offlink_plan::Job, _))| {
        if let Some(&(_, Some(image))) = shortcuts.0.get(&index) {
            return (Way::Linked(image), None);
        }
        match hindrance(device, index).and_then(|()| {
            split::cut(
                job,
                is_only_job(device),
                &device.planner.registered,
                device.link.settings.split,
            )
        }) {
            Ok(cut) => {
                tracing::info!("{}: cut into {} pieces", job.target, cut.pieces.len());
                (Way::Cut(cut), None)
            }
            Err(reason) => {
                tracing::info!("{}: stays whole because {reason}", job.target);
                (Way::Whole, Some(reason))
            }
        }
    };
    device.planner.jobs.iter().enumerate().map(way).collect()
}

/// The first job whose pieces did not come out as planned, and how.
pub fn broken_contract(
    ways: &[Way],
    plan: &Plan,
    produced: &HashMap<FileId, &[u8]>,
) -> Option<(usize, String)> {
    ways.iter().zip(&plan.objects).enumerate().find_map(|(job, (way, objects))| match way {
        Way::Cut(cut) => Some((
            job,
            cut.contract
                .check(&objects.iter().map(|file| produced[file]).collect::<Vec<_>>())
                .err()?,
        )),
        _ => None,
    })
}
