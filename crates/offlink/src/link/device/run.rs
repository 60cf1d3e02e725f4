//! Runs the device links. A job whose pieces fail in any way is linked again, whole, as that link
//! has the right verdict and message.

use std::collections::HashMap;
use std::time::Instant;

use offlink_extract::{keep, map_file, release_pages};
use offlink_formats::{Image, OffloadKind, label, offload_binary};
use offlink_plan::{FileId, Plan, Steps, Way};
use offlink_run::{Error, Output, Run};

use super::splitting::{self, Shortcuts};
use super::{DeviceLink, explain};
use crate::diagnostic::{Diagnostic, Result};

/// What the device links have made.
#[derive(Default)]
pub struct Linked {
    /// One for each job and runtime.
    pub images: Vec<Image<'static>>,
    /// Those of a registration object that is among the inputs.
    pub earlier: Vec<Image<'static>>,
    /// What SYCL's linker has written for each job. Its images are also among the others.
    pub sycl_binaries: Vec<&'static [u8]>,
    /// A fat binary for each of CUDA's.
    pub cuda_fatbins: Vec<&'static [u8]>,
}

/// The contents of the files that a plan was to produce.
type Produced = HashMap<FileId, &'static [u8]>;

/// What has come of running one plan.
enum Round {
    Finished { produced: Produced, warnings: Vec<u8> },
    PiecesFailed { job: usize, problem: String },
}

impl DeviceLink<'_> {
    /// Also returns the tools' warnings.
    pub fn run(&self) -> Result<(Linked, Vec<u8>)> {
        let (start, shortcuts) = (Instant::now(), Shortcuts::look_up(self));
        let mut ways =
            Vec::from_iter(splitting::ways(self, &shortcuts).into_iter().map(|(way, _)| way));
        loop {
            let replanned = self.replan(&ways)?;
            let plan = replanned.as_ref().unwrap_or(&self.whole);
            match self.round(plan, &ways)? {
                Round::Finished { produced, warnings } => {
                    let linked = self.collect(plan, &produced)?;
                    if warnings.is_empty() {
                        shortcuts.store(self, |job| produced[&plan.images[job]], start.elapsed());
                    }
                    return Ok((linked, warnings));
                }
                Round::PiecesFailed { job, problem } => {
                    let target = &self.selection.jobs[job].target;
                    tracing::info!("{target}: linking again, whole, because {problem}");
                    ways[job] = Way::Whole;
                }
            }
        }
    }

    fn round(&self, plan: &Plan, ways: &[Way]) -> Result<Round> {
        let cut_job_of = |step: usize| {
            plan.steps.steps[step].job.filter(|&job| matches!(ways[job], Way::Cut(_)))
        };
        match self.execute(plan) {
            Ok((produced, warnings)) => {
                Ok(match splitting::broken_contract(ways, plan, &produced) {
                    Some((job, problem)) => Round::PiecesFailed { job, problem },
                    None => Round::Finished { produced, warnings },
                })
            }
            Err(Error::Step { step, output, .. }) if let Some(job) = cut_job_of(step) => {
                let problem =
                    format!("a step failed: {}", String::from_utf8_lossy(output.trim_ascii()));
                Ok(Round::PiecesFailed { job, problem })
            }
            Err(error) => Err(explain::failed_step(error, &plan.steps, self.selection)),
        }
    }

    pub(super) fn runner<'b>(&'b self, steps: &'b Steps) -> Run<'b> {
        let link = self.link;
        Run {
            steps,
            tools: &self.tools,
            folder: &link.folder,
            cache: link.cache(),
            jobs: link.settings.jobs,
            launcher: link.settings.launcher.as_ref(),
            verbose: link.options.verbose,
            show_progress: !link.options.verbose && link.settings.log.is_none(),
            release_memory: release_pages,
        }
    }

    /// Also returns the tools' warnings. A file that a tool did not write is empty.
    fn execute(&self, plan: &Plan) -> std::result::Result<(Produced, Vec<u8>), Error> {
        let wanted: Vec<FileId> = plan
            .images
            .iter()
            .chain(plan.objects.iter().flatten())
            .chain(&plan.cuda_fatbins)
            .copied()
            .collect();
        if wanted.is_empty() {
            return Ok(Default::default());
        }
        let (outputs, warnings) = self.runner(&plan.steps).all(&wanted)?;
        let contents = outputs.into_iter().map(|output| match output {
            Output::Bytes(bytes) => keep(bytes),
            Output::File(path) => map_file(&path).unwrap_or_default(),
        });
        Ok((wanted.into_iter().zip(contents).collect(), warnings))
    }

    fn collect(&self, plan: &Plan, produced: &Produced) -> Result<Linked> {
        let read = |file: FileId| {
            let missing = || {
                Diagnostic::new(format!(
                    "the device tools succeeded but did not write {}",
                    plan.steps.files[file].origin
                ))
            };
            Some(produced[&file]).filter(|bytes| !bytes.is_empty()).ok_or_else(missing)
        };
        let (mut images, mut sycl_binaries) = (self.overrides.clone(), Vec::new());
        for (job, &file) in self.selection.jobs.iter().zip(&plan.images) {
            let bytes = read(file)?;
            if job.kinds.contains(&OffloadKind::Sycl) {
                let parts = offload_binary::read(bytes)?.into_iter();
                images.extend(parts.map(|part| {
                    Image::new(Some(OffloadKind::Sycl), job.target.clone(), part.stored)
                }));
                sycl_binaries.push(bytes);
                continue;
            }
            label::check(bytes, &job.target).map_err(|problem| {
                Diagnostic::new(format!("the image that was linked for {} is wrong: {problem}", job.target))
                    .note(explain::linked_from(job))
                    .help("look for a device linker option that sets the processor, or an input that was packaged under the wrong name")
            })?;
            images.extend(
                job.kinds.iter().map(|&kind| Image::new(Some(kind), job.target.clone(), bytes)),
            );
        }
        Ok(Linked {
            images,
            earlier: Vec::new(),
            sycl_binaries,
            cuda_fatbins: plan.cuda_fatbins.iter().copied().map(read).collect::<Result<_>>()?,
        })
    }
}
