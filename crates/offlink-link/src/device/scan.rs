//! Has nvlink show what is in each file of NVIDIA's LTO IR, which nothing else can read.
//!
//! The PTX that it writes is many times the size of the IR, so the cache keeps only its summary.

use std::cell::RefCell;
use std::path::PathBuf;

use blake3::{Hash, Hasher};
use foldhash::HashMap;
use offlink_formats::{Content, Target};
use offlink_plan::nvidia_ir::{IrFile, Summary};
use offlink_plan::split::{Memo, WholeReason};
use offlink_plan::{Job, JobId, JobInput, Planner, Steps, Tool};
use offlink_run::{Cache, Cause, Goal, Output, Run, StepRun};
use rayon::prelude::*;

use crate::context::Link;
use crate::device::plan;
use crate::device_inputs::DeviceInputs;
use crate::selection::Selection;
use crate::tools;

/// Why a file is scanned.
const IS_NEW: &str = "its LTO IR is new";

/// The summaries that a link has, by their job's target and their file's digest.
#[derive(Default)]
pub struct Scans(RefCell<HashMap<(Target, Hash), &'static Summary>>);

/// All that it takes to scan the files of one job.
pub struct Scanner<'a> {
    pub link: &'a Link<'a>,
    pub planner: &'a Planner<'a>,
    pub tools: &'a std::collections::HashMap<Tool, PathBuf>,
    pub job: JobId,
}

/// Whether `input` has no PTX or cubin that shows its symbols, and has not been scanned for them.
fn lacks_symbols(input: &&JobInput) -> bool {
    input.image.content() == Content::NvidiaIr && !input.image.has_given_symbols()
}

/// Gives such inputs their symbols, and returns whether any has got them. Whatever goes wrong here also goes
/// wrong in the whole link, which says why.
pub fn give_symbols(link: &Link, selection: &Selection, device_inputs: &DeviceInputs) -> bool {
    if !selection.jobs.iter().flat_map(|job| &job.inputs).any(|input| lacks_symbols(&input)) {
        return false;
    }
    let origin = tools::cuda_origin(selection.inputs, &selection.jobs);
    let (Ok(planner), Ok(nvlink)) =
        (plan::planner(link, selection, device_inputs, &origin), tools::nvlink(link, &origin))
    else {
        return false;
    };
    let tools = [(Tool::Nvlink, nvlink)].into();
    let mut has_given_any = false;
    for (id, (job, _)) in planner.jobs.iter_enumerated() {
        let inputs = Vec::from_iter(job.inputs.iter().filter(lacks_symbols));
        let file =
            |input: &&JobInput| IrFile::new(input.source.name(), input.image.whole_fat_binary);
        let scanner = Scanner { link, planner: &planner, tools: &tools, job: id };
        let summaries = scanner.summaries(&Vec::from_iter(inputs.iter().map(file)));
        for (input, summary) in inputs.iter().zip(summaries.unwrap_or_default()) {
            input.image.give_symbols(summary.symbols());
            has_given_any = true;
        }
    }
    has_given_any
}

impl Scanner<'_> {
    fn job(&self) -> &Job<'_> {
        self.planner.jobs[self.job].0
    }

    fn runner<'b>(&'b self, steps: &'b Steps) -> Run<'b> {
        plan::runner(self.link, self.tools, steps)
    }

    /// A summary of each of `files`.
    pub fn summaries(&self, files: &[IrFile]) -> Result<Vec<&'static Summary>, WholeReason> {
        let _span = tracing::info_span!("scan LTO IR").entered();
        if self.link.options.dry_run {
            return Err(WholeReason::NotScanned);
        }
        let key = |file: &IrFile| (self.job().target.clone(), file.digest);
        let mut known = self.link.scans.0.borrow_mut();
        let unknown = Vec::from_iter(files.iter().filter(|file| !known.contains_key(&key(file))));
        if !unknown.is_empty() {
            for (file, summary) in unknown.iter().zip(self.recall_or_scan(&unknown)?) {
                // Symbols borrow their names for as long as the inputs are mapped.
                known.insert(key(file), Box::leak(summary.into()));
            }
        }
        Ok(files.iter().map(|file| known[&key(file)]).collect())
    }

    fn recall_or_scan(&self, files: &[&IrFile]) -> Result<Vec<Summary>, WholeReason> {
        let Some((memo, tools)) = self.link.cache().and_then(Cache::memo).zip(self.key_of_tools())
        else {
            return self.scan(files);
        };
        let key = |file: &IrFile| {
            Hasher::new().update(tools.as_bytes()).update(file.digest.as_bytes()).finalize()
        };
        let recall = |file: &&IrFile| Summary::from_bytes(memo.recall(&key(file))?);
        let recalled = Vec::from_par_iter(files.par_iter().map(recall));
        let missed = files.iter().zip(&recalled).filter(|(_, summary)| summary.is_none());
        let missed = Vec::from_iter(missed.map(|(&file, _)| file));
        if missed.is_empty() {
            return Ok(recalled.into_iter().flatten().collect());
        }
        for file in &missed {
            let (target, origin) = (&self.job().target, &file.origin);
            tracing::info!("{target} ({origin}): nvlink: cache miss: {IS_NEW}");
        }

        let scanned = self.scan(&missed)?;
        // A tool or an input may have been replaced meanwhile.
        if self.key_of_tools() == Some(tools) {
            for (file, summary) in
                missed.iter().zip(&scanned).filter(|(file, _)| file.is_unchanged())
            {
                memo.keep(&key(file), summary.to_bytes());
            }
        }
        let mut scanned = scanned.into_iter();
        Ok(recalled.into_iter().filter_map(|summary| summary.or_else(|| scanned.next())).collect())
    }

    /// The key of the scan of an empty file.
    fn key_of_tools(&self) -> Option<Hash> {
        let (steps, _) = self.planner.plan_scans(self.job, &[&IrFile::new("", b"")]).ok()?;
        Some(self.runner(&steps).key_of_job(self.job)?.digest())
    }

    /// Warnings are dropped, as the pieces give them again. So are errors, which the whole link reports.
    fn scan(&self, files: &[&IrFile]) -> Result<Vec<Summary>, WholeReason> {
        let failed = |file: &IrFile| WholeReason::ScanFailed(file.origin.clone());
        let (steps, outputs) =
            self.planner.plan_scans(self.job, files).map_err(|_| failed(files[0]))?;
        let goal = |&file| Goal { files: vec![file], is_tentative: true, takes_hits: false };
        let run = Run { cache: None, ..self.runner(&steps) };
        let (recorder, goals) = (&self.link.recorder, Vec::from_iter(outputs.iter().map(goal)));
        let (mut outcomes, _) =
            recorder.time_device_steps(|| run.reach(&goals)).map_err(|_| failed(files[0]))?;
        let runs = outcomes.iter_mut().flat_map(|outcome| outcome.runs.drain(..));
        let runs = runs.map(|run| StepRun { cause: Some(Cause::Missed(IS_NEW.into())), ..run });
        recorder.add_runs(self.job(), &steps, &Vec::from_iter(runs));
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
        let summaries = Vec::from_par_iter(summaries).into_iter().zip(files);
        summaries.map(|(summary, file)| summary.ok_or_else(|| failed(file))).collect()
    }
}
