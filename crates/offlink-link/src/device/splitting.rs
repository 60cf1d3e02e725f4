//! Chooses for each job whether it is linked whole, in pieces, or not at all.
//!
//! Cutting a job means going through all its symbols, even if each piece is then found in the cache. So the
//! image of a job that may be cut is also cached as one, under a key that takes no reading: the digest of the
//! very request that the splitter is given, and the commands that any cut of the job would run.

use std::time::Duration;

use offlink_files::keep;
use offlink_formats::{Image, Target};
use offlink_plan::split::{self, Cut, Memo, WholeReason};
use offlink_plan::{JobId, Strategy};
use offlink_run::{Cache, Key, KeyField, UsedEntries};
use typed_index_collections::TiVec;

use crate::device::fallback::Failure;
use crate::device::guard::{catching_panics, guarded};
use crate::device::plan::DeviceLink;
use crate::device::request::Request;
use crate::device::scan::Scanner;
use crate::names::readable;

/// Stands in the cache for the image of a job that was linked whole, followed by the reason. That link reads
/// more than the key has, and only its steps' own entries can replay its warnings.
const STAYS_WHOLE: &[u8] = b"whole, because ";

/// One for each job that may be cut and cached.
#[derive(Default)]
pub struct Shortcuts(TiVec<JobId, Option<Shortcut>>);

struct Shortcut {
    key: Key,
    /// What the cache has under it.
    found: Option<&'static [u8]>,
}

impl Shortcuts {
    pub fn look_up(device: &DeviceLink) -> Self {
        let look_up = |(job, request): (JobId, &Result<Request, _>)| {
            let key = key(device, job, request.as_ref().ok()?)?;
            let found = device.link.cache()?.recall(&key).map(keep);
            Some(Shortcut { key, found })
        };
        Self(device.requests.iter_enumerated().map(look_up).collect())
    }

    fn get(&self, job: JobId) -> Option<&Shortcut> {
        self.0.get(job)?.as_ref()
    }

    /// The entry that the image of `job` came from.
    pub fn entry(&self, job: JobId) -> UsedEntries {
        self.get(job).map_or_default(|shortcut| UsedEntries::of_hit(&shortcut.key))
    }

    /// Stores the image of the pieces of `job`, which has passed all checks.
    pub fn store_image(&self, device: &DeviceLink, job: JobId, image: &[u8], duration: Duration) {
        let (Some(Shortcut { key: before, found: None }), Some(cache)) =
            (self.get(job), device.link.cache())
        else {
            return;
        };
        // An input or a tool may have changed meanwhile.
        let request = Request::new(&device.planner, job, device.link.settings.split);
        if request.ok().and_then(|request| key(device, job, &request)).as_ref() == Some(before) {
            cache.keep(before, image, duration);
        }
    }

    /// Spares the next link of the same inputs an attempt to cut `job`.
    pub fn store_reason(&self, device: &DeviceLink, job: JobId, reason: &str) {
        self.store_image(device, job, &[STAYS_WHOLE, reason.as_bytes()].concat(), Duration::ZERO);
    }
}

fn key(device: &DeviceLink, job: JobId, request: &Request) -> Option<Key> {
    let _span = tracing::info_span!("key of job").entered();
    let mut key = device.runner(&device.outline.steps).key_of_job(job)?;
    key.add(KeyField::Input, "the code", request.digest().as_bytes());
    Some(key)
}

fn cut(device: &DeviceLink, job: JobId) -> Result<Strategy, WholeReason> {
    let request = device.requests[job].as_ref().map_err(Clone::clone)?;
    let _span = tracing::info_span!("cut", target = %device.job(job).target).entered();
    catching_panics("cutting", || match request {
        Request::Bitcode(request) => {
            let memo = device.link.cache().and_then(Cache::memo);
            split::cut(request, memo.as_ref().map(|memo| memo as &dyn Memo)).map(Strategy::Cut)
        }
        Request::NvidiaIr(request) => {
            let DeviceLink { link, planner, tools, .. } = device;
            let scanner = Scanner { link, planner, tools, job };
            let cut = request.cut(&scanner.summaries(&request.files)?)?;
            Ok(Strategy::CutIr(request.clone(), cut))
        }
    })
}

/// Each job's strategy, with the reason if it is not cut.
pub fn strategies(device: &DeviceLink, shortcuts: &Shortcuts) -> Vec<(Strategy, Option<String>)> {
    let strategy = |id: JobId| {
        let target = &device.job(id).target;
        let cut = match shortcuts.get(id).and_then(|shortcut| shortcut.found) {
            Some(found) if let Some(reason) = found.strip_prefix(STAYS_WHOLE) => {
                Err(String::from_utf8_lossy(reason).into_owned())
            }
            Some(image) => return (Strategy::Linked(image), None),
            None => cut(device, id).map_err(|reason| reason.to_string()),
        };
        let reason = match &cut {
            Ok(Strategy::Cut(cut)) => cut.one_piece_because.as_ref().map(WholeReason::to_string),
            Ok(_) => None,
            Err(reason) => Some(reason.clone()),
        };
        if let Some(reason) = &reason {
            tracing::info!("{target}: stays whole because {reason}");
        } else if let Some(count) = cut.as_ref().ok().and_then(Strategy::piece_count) {
            tracing::info!("{target}: cut into {count} pieces");
        }
        if let Ok(Strategy::Cut(cut)) = &cut {
            log_savings(target, cut);
        }
        (cut.unwrap_or(Strategy::Whole), reason)
    };
    device.planner.jobs.keys().map(strategy).collect()
}

fn log_savings(target: &Target, cut: &Cut) {
    if !cut.unused_kernels.is_empty() {
        tracing::info!("{target}: unused kernels: {}", cut.unused_kernels.len());
    }
    let twins: usize = cut.pieces.iter().map(|piece| piece.twins.len()).sum();
    if twins > 0 {
        tracing::info!("{target}: kernels copied from equal ones: {twins}");
    }
}

/// Checks that the `objects` of the pieces came out as planned. A job whose only piece is compiled straight
/// to its image has none, and no library that could stand in for a definition.
pub fn check_contract(cut: &Cut, objects: &[&[u8]]) -> Result<(), Failure> {
    if objects.is_empty() {
        return Ok(());
    }
    let checked = guarded("checking", || cut.contract.check(objects)).map_err(Failure::Panic)?;
    checked.map_err(|problem| Failure::Contract(problem.to_string()))
}

/// For a kernel that may recurse, NVIDIA's whole LTO link records a least size of the stack. Pieces record none,
/// and the driver's default may not even hold the kernel's own frame.
pub fn check_stacks(images: &[Image]) -> Result<(), Failure> {
    for image in images {
        let kernels = image.kernels().map_err(|error| Failure::Contract(error.to_string()))?;
        if let Some(kernel) = kernels.iter().find(|kernel| kernel.scratch.is_none()) {
            let warning = format!("the stack of {} has no known size", readable(kernel.name));
            return Err(Failure::Warning(warning.into()));
        }
    }
    Ok(())
}
