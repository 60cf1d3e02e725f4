//! Has nvlink show what is in each file of NVIDIA's LTO IR, which nothing else can read.
//!
//! The PTX that it writes is many times the size of the IR, so the cache keeps only its summary.

use blake3::{Hash, Hasher};
use offlink_plan::JobId;
use offlink_plan::nvidia_ir::{IrFile, Request, Summary};
use offlink_plan::split::{Memo, WholeReason};
use offlink_run::{Cache, Goal, Output, Run};
use rayon::prelude::*;

use crate::device::plan::DeviceLink;

/// A summary of each file of `request`.
pub fn summaries(
    device: &DeviceLink,
    job: JobId,
    request: &Request,
) -> Result<Vec<Summary>, WholeReason> {
    let _span = tracing::info_span!("scan LTO IR").entered();
    if device.link.options.dry_run {
        return Err(WholeReason::NotScanned);
    }
    let key_of_tools = || Some(device.runner(&device.outline.steps).key_of_job(job)?.digest());
    let tools = key_of_tools();
    let memo = device.link.cache().and_then(Cache::memo).zip(tools);
    let recall = |file: &IrFile| {
        let (memo, tools) = memo.as_ref()?;
        Summary::from_bytes(memo.recall(&key(tools, file))?)
    };
    let known = Vec::from_par_iter(request.files.par_iter().map(recall));
    let unknown = request.files.iter().zip(&known).filter(|(_, summary)| summary.is_none());
    let unknown = Vec::from_iter(unknown.map(|(file, _)| file));
    if unknown.is_empty() {
        return Ok(known.into_iter().flatten().collect());
    }
    if memo.is_some() {
        for file in &unknown {
            let target = &device.job(job).target;
            tracing::info!("{target} ({}): nvlink: cache miss: its LTO IR is new", file.origin);
        }
    }

    let scanned = scan(device, job, &unknown)?;
    // A tool may have been replaced meanwhile.
    if let Some((memo, tools)) = &memo
        && key_of_tools().as_ref() == Some(tools)
    {
        for (file, summary) in unknown.iter().zip(&scanned) {
            if file.is_unchanged() {
                memo.keep(&key(tools, file), summary.to_bytes());
            }
        }
    }
    let mut scanned = scanned.into_iter();
    Ok(known.into_iter().filter_map(|summary| summary.or_else(|| scanned.next())).collect())
}

fn key(tools: &Hash, file: &IrFile) -> Hash {
    Hasher::new().update(tools.as_bytes()).update(file.digest.as_bytes()).finalize()
}

/// Warnings are dropped, as the pieces give them again. So are errors, which the whole link reports.
fn scan(device: &DeviceLink, job: JobId, files: &[&IrFile]) -> Result<Vec<Summary>, WholeReason> {
    let failed = |file: &IrFile| WholeReason::ScanFailed(file.origin.clone());
    let (steps, outputs) = device.planner.plan_scans(job, files).map_err(|_| failed(files[0]))?;
    let goal = |&file| Goal { files: vec![file], is_tentative: true, takes_hits: false };
    let run = Run { cache: None, ..device.runner(&steps) };
    let (outcomes, _) =
        run.reach(&Vec::from_iter(outputs.iter().map(goal))).map_err(|_| failed(files[0]))?;
    let read = |output: &Output| match output {
        Output::Bytes(text) => Some(Summary::of(text)),
        Output::File(path) => {
            let text = std::fs::read(path).ok()?;
            std::fs::remove_file(path).ok();
            Some(Summary::of(&text))
        }
    };
    let summaries =
        outcomes.par_iter().map(|outcome| read(outcome.result.as_ref().ok()?.files.first()?));
    let summaries = Vec::from_par_iter(summaries);
    summaries
        .into_iter()
        .zip(files)
        .map(|(summary, file)| summary.ok_or_else(|| failed(file)))
        .collect()
}
