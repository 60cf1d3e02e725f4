//! Chooses for each job whether it is linked whole, in pieces, or not at all.
//!
//! Cutting a job means reading all its code, even if each piece is then found in the cache. So the
//! image of a job that may be cut is also cached as one, under a key that takes no reading.

use std::collections::HashMap;
use std::time::Duration;

use foldhash::HashSet;
use offlink_files::keep;
use offlink_plan::split::{self, Cut, WholeReason, may_cut};
use offlink_plan::{JobId, Planner, Strategy};
use offlink_run::{Key, KeyField, UsedEntries};

use crate::device::fallback::{Failure, guarded};
use crate::device::plan::DeviceLink;

/// Stands in the cache for the image of a whole job that warns. Only its steps' own entries can replay
/// the warnings with the present names of the files.
const HAS_WARNINGS: &[u8] = b"whole";

/// For each job that may be cut, its key and what the cache has under it.
#[derive(Default)]
pub struct Shortcuts(HashMap<JobId, (Key, Option<&'static [u8]>)>);

impl Shortcuts {
    pub fn look_up(device: &DeviceLink) -> Self {
        let mut shortcuts = Self::default();
        for job in device.planner.jobs.keys() {
            if hindrance(device, job).is_ok()
                && let Some(cache) = device.link.cache()
                && let Some(key) = key(device, job)
            {
                let found = cache.recall(&key).map(keep);
                shortcuts.0.insert(job, (key, found));
            }
        }
        shortcuts
    }

    /// The entry that the image of `job` came from.
    pub fn entry(&self, job: JobId) -> UsedEntries {
        self.0.get(&job).map_or_default(|(key, _)| UsedEntries::of_hit(key))
    }

    /// Stores the image of `job`, which has passed all checks.
    pub fn store(
        &self,
        device: &DeviceLink,
        job: JobId,
        image: &[u8],
        has_warnings: bool,
        duration: Duration,
    ) {
        let (Some((before, None)), Some(cache)) = (self.0.get(&job), device.link.cache()) else {
            return;
        };
        // An input or a tool may have changed meanwhile.
        if key(device, job).as_ref() != Some(before) {
            return;
        }
        if has_warnings {
            cache.keep(before, HAS_WARNINGS, Duration::ZERO);
        } else {
            cache.keep(before, image, duration);
        }
    }
}

/// All that the whole link would read, with offlink itself, and all else that [`split::cut`] is given.
fn key(device: &DeviceLink, id: JobId) -> Option<Key> {
    let _span = tracing::info_span!("key of job").entered();
    let job = device.job(id);
    let mut key = device.runner(&device.whole.steps).key_of_job(id)?;
    key.add(KeyField::Option, "OFFLINK_SPLIT", &[device.link.settings.split as u8]);
    key.add(KeyField::Option, "the number of targets", &[is_only_job(device).into()]);
    key.add(KeyField::Option, "the runtimes", format!("{:?}", job.kinds).as_bytes());
    let names = split::stable_names(job).into_iter().map(|name| name.to_string());
    key.add(KeyField::Input, "the names of the files", &bstr::join("\0", names));
    let mut registered = Vec::from_iter(device.planner.registered.iter().copied());
    registered.sort_unstable();
    key.add(KeyField::Input, "the registered names", &bstr::join("\0", registered));

    // The whole link reads some images only after an edit, or as members of a library.
    let steps = &device.whole.steps;
    let files =
        steps.steps.iter().filter(|step| step.job == Some(id)).flat_map(|step| step.inputs());
    let covered: HashSet<_> = files
        .filter_map(|file| Some(steps.files[file].contents.as_ref()?.as_ptr_range()))
        .collect();
    let mut parts = Vec::new();
    let mut uncovered = Vec::new();
    for input in &job.inputs {
        let (code, bytes) = (input.source.code, input.image.bytes());
        let flags = [input.needed_for.is_some(), code.registers_anything()].map(u8::from);
        parts.extend([input.source.role as u8].into_iter().chain(flags));
        parts.extend([bytes.len(), code.entries.len()].map(usize::to_le_bytes).as_flattened());
        for text in code.entries.iter().map(|entry| entry.name).chain([input.image.features]) {
            parts.extend(text.iter().chain(b"\0"));
        }
        if !covered.contains(&bytes.as_ptr_range()) {
            uncovered.push(bytes);
        }
    }
    key.add(KeyField::Input, "how each file takes part", &parts);
    key.add_all(KeyField::Input, "the images", uncovered.into_iter());
    Some(key)
}

fn is_only_job(device: &DeviceLink) -> bool {
    device.planner.jobs.len() == 1
}

fn hindrance(device: &DeviceLink, id: JobId) -> Result<(), WholeReason> {
    let (job, settings) = device.planner.jobs[id];
    let (environment, mode) = (&device.planner.environment, device.link.settings.split);
    guarded("judging", || may_cut(job, settings, environment, mode))
        .map_err(|panic| WholeReason::Panic(panic.to_string()))?
}

fn cut(device: &DeviceLink, id: JobId) -> Result<Cut, WholeReason> {
    hindrance(device, id)?;
    let Planner { jobs, registered, environment } = &device.planner;
    let ((job, settings), mode) = (jobs[id], device.link.settings.split);
    let cut = || split::cut(job, settings, environment, registered, mode, is_only_job(device));
    guarded("cutting", cut).map_err(|panic| WholeReason::Panic(panic.to_string()))?
}

/// Each job's strategy, with the reason if it stays whole.
pub fn strategies(device: &DeviceLink, shortcuts: &Shortcuts) -> Vec<(Strategy, Option<String>)> {
    let strategy = |id: JobId| {
        let target = &device.job(id).target;
        let cut = match shortcuts.0.get(&id) {
            Some((_, Some(HAS_WARNINGS))) => Err(WholeReason::Warnings),
            Some(&(_, Some(image))) => return (Strategy::Linked(image), None),
            _ => cut(device, id),
        };
        match cut {
            Ok(cut) => {
                tracing::info!("{target}: cut into {} pieces", cut.pieces.len());
                (Strategy::Cut(cut), None)
            }
            Err(reason) => {
                tracing::info!("{target}: stays whole because {reason}");
                (Strategy::Whole, Some(reason.to_string()))
            }
        }
    };
    device.planner.jobs.keys().map(strategy).collect()
}

/// Checks that the `objects` of the pieces came out as planned.
pub fn check_contract(cut: &Cut, objects: &[&[u8]]) -> Result<(), Failure> {
    let checked = guarded("checking", || cut.contract.check(objects)).map_err(Failure::Panic)?;
    checked.map_err(|problem| Failure::Contract(problem.to_string()))
}
