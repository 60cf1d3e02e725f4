//! Runs the device links, and checks each job's image before it is believed.
//!
//! A job that goes wrong in any way is linked again, alone, by the next surer strategy:
//!
//! | It was | It is then linked |
//! | --- | --- |
//! | cut into pieces | whole, as that link has the right result, verdict and warnings |
//! | made from anything in the cache | whole, without hits |
//! | whole, without hits | not again: the failure is the link's |

use std::time::Instant;

use offlink_files::{keep, map_file};
use offlink_formats::{Image, OffloadKind, label, offload_binary, program};
use offlink_plan::split::{Doubts, WholeReason};
use offlink_plan::{JobId, Plan, Strategy, WorkFileId};
use offlink_run::{Error, Goal, Made, Output, UsedEntries};
use typed_index_collections::{TiSlice, TiVec};

use crate::device::fallback::{Failure, plan_guarded};
use crate::device::plan::DeviceLink;
use crate::device::splitting::{self, Shortcuts};
use crate::device::{explain, warnings};
use crate::diagnostic::{Diagnostic, Result};
use crate::linked::Linked;
use crate::verify;

/// How far the link of one job has come.
struct JobLink {
    strategy: Strategy,
    whole_because: Option<String>,
    takes_hits: bool,
    /// False after a failure that another link may not have. Its whole image is then not what the
    /// same inputs always give.
    is_repeatable: bool,
    /// The entries of pieces that failed. They are to blame only if the whole link succeeds.
    suspects: UsedEntries,
    done: Option<LinkedJob>,
}

/// The result of a job, which has passed its checks.
struct LinkedJob {
    file: &'static [u8],
    images: Vec<Image<'static>>,
    /// Each with its place among all.
    fatbins: Vec<(usize, &'static [u8])>,
    warnings: Vec<u8>,
}

impl DeviceLink<'_> {
    pub fn run(&self) -> Result<Linked> {
        let (start, shortcuts) = (Instant::now(), Shortcuts::look_up(self));
        let (mut strategies, reasons): (TiVec<JobId, _>, Vec<_>) =
            splitting::strategies(self, &shortcuts).into_iter().unzip();
        let mut plan = plan_guarded(self, &mut strategies)?;
        let mut jobs = TiVec::from_iter(strategies.into_iter().zip(reasons).map(JobLink::new));
        let mut launcher_warnings = Vec::new();
        loop {
            let current = plan.as_ref().unwrap_or(&self.outline);
            launcher_warnings.extend(self.round(current, &mut jobs, &shortcuts)?);
            if jobs.iter().all(|job| job.done.is_some()) {
                break;
            }
            let next = |job: &JobLink| match &job.done {
                Some(done) => Strategy::Linked(done.file),
                None => Strategy::Whole,
            };
            plan = self.replan(&TiVec::from_iter(jobs.iter().map(next)))?;
        }

        let done = || jobs.iter().filter_map(|job| job.done.as_ref());
        let mut linked = self.collect(done())?;
        linked.warnings.extend(launcher_warnings);
        self.pack_overrides(&mut linked)?;
        verify::images(self.link, self.selection, &linked)?;
        for (id, job) in jobs.iter_enumerated() {
            let Some(done) = job.done.as_ref().filter(|_| job.is_repeatable) else { continue };
            match (&job.strategy, &job.whole_because) {
                // Only the pieces' own entries can replay their warnings.
                (strategy, _) if strategy.is_cut() && done.warnings.is_empty() => {
                    let duration = start.elapsed() / jobs.len() as u32;
                    shortcuts.store_image(self, id, done.file, duration);
                }
                (Strategy::Whole, Some(reason)) => shortcuts.store_reason(self, id, reason),
                _ => {}
            }
        }
        self.link.recorder.set_selection(self.selection, self.link.cache());
        Ok(linked)
    }

    /// Runs the jobs that are not done, and returns warnings about the launcher.
    fn round(
        &self,
        plan: &Plan,
        jobs: &mut TiSlice<JobId, JobLink>,
        shortcuts: &Shortcuts,
    ) -> Result<Vec<u8>> {
        let pending = Vec::from_iter(jobs.keys().filter(|&job| jobs[job].done.is_none()));
        let goal = |&job: &JobId| {
            let fatbins = fatbins_of(plan, job).map(|(_, file)| file);
            let objects = plan.objects[job].iter().copied();
            Goal {
                files: [plan.images[job]].into_iter().chain(fatbins).chain(objects).collect(),
                is_tentative: !matches!(jobs[job].strategy, Strategy::Whole),
                takes_hits: jobs[job].takes_hits,
            }
        };
        let (recorder, goals) = (&self.link.recorder, Vec::from_iter(pending.iter().map(goal)));
        let (outcomes, launcher_warnings) = recorder
            .time_device_steps(|| self.runner(&plan.steps).reach(&goals))
            .map_err(|error| self.explain(error, plan))?;

        for (id, outcome) in pending.into_iter().zip(outcomes) {
            let job = &mut jobs[id];
            recorder.add_runs(self.job(id), &plan.steps, &outcome.runs);
            recorder.set_strategy(self.job(id), &job.strategy, job.whole_because.as_deref());
            let entries = match job.strategy {
                Strategy::Linked(_) => shortcuts.entry(id),
                _ => outcome.entries,
            };
            let result = outcome.result.map_err(Failure::Run);
            match result.and_then(|made| self.checked(plan, id, &job.strategy, made)) {
                Ok(done) => {
                    self.discard(&job.suspects);
                    job.done = Some(done);
                }
                Err(failure) => self.fall_back(plan, id, job, failure, entries)?,
            }
        }
        if jobs.iter().any(|job| job.done.is_none()) {
            // What went wrong may be that they filled the disk.
            self.link.directory.remove_device_files();
        }
        Ok(launcher_warnings)
    }

    /// Sets `job` up for the next surer strategy, or fails if there is none.
    fn fall_back(
        &self,
        plan: &Plan,
        id: JobId,
        job: &mut JobLink,
        failure: Failure,
        entries: UsedEntries,
    ) -> Result<()> {
        let (target, reason) = (&self.job(id).target, failure.reason());
        if std::mem::replace(&mut job.strategy, Strategy::Whole).is_cut() {
            tracing::info!("{target}: linking again, whole, because {reason}");
            job.is_repeatable = failure.is_repeatable(entries.has_hits);
            job.whole_because = Some(WholeReason::FailedBefore.to_string());
            match failure {
                // They are right, and tell the next link at once that it has to be whole.
                Failure::Warning(_) => {}
                Failure::Run(_) => job.suspects = entries,
                _ => self.discard(&entries),
            }
            return Ok(());
        }
        self.discard(&entries);
        if entries.has_hits {
            tracing::info!("{target}: linking again without the cache, because {reason}");
            (job.takes_hits, job.is_repeatable) = (false, false);
            return Ok(());
        }
        Err(match failure {
            Failure::Run(error) => self.explain(error, plan),
            Failure::Image(diagnostic) => diagnostic,
            Failure::Contract(_) | Failure::Warning(_) | Failure::Panic(_) => {
                Diagnostic::new(reason)
            }
        })
    }

    fn checked(
        &self,
        plan: &Plan,
        id: JobId,
        strategy: &Strategy,
        made: Made,
    ) -> std::result::Result<LinkedJob, Failure> {
        let mut files = read(made.files).map_err(Failure::Run)?.into_iter();
        let file = files.next().unwrap_or_default();
        let fatbins = fatbins_of(plan, id).map(|(place, _)| place).zip(&mut files).collect();
        let of_whole_job =
            |doubts| warnings::of_whole_job(&made.warnings, doubts).map_err(Failure::Warning);
        let checked_images = || {
            let images = self.images_in(id, file).map_err(Failure::Image)?;
            verify::job(self.job(id), &images).map_err(Failure::Image)?;
            Ok::<_, Failure>(images)
        };
        let (warnings, images) = match strategy {
            Strategy::Cut(cut) => {
                splitting::check_contract(cut, files.as_slice())?;
                (of_whole_job(cut.doubts)?, checked_images()?)
            }
            Strategy::CutIr(..) => {
                let warnings = of_whole_job(Doubts::ALL)?;
                let images = checked_images()?;
                splitting::check_stacks(&images)?;
                (warnings, images)
            }
            Strategy::Whole | Strategy::Outline | Strategy::Linked(_) => {
                (made.warnings, checked_images()?)
            }
        };
        Ok(LinkedJob { file, images, fatbins, warnings })
    }

    /// What the runtimes get of the file that was linked for a job.
    fn images_in(&self, id: JobId, file: &'static [u8]) -> Result<Vec<Image<'static>>> {
        let job = self.job(id);
        let image = |kind, bytes| Image::new(Some(kind), job.target.clone(), bytes);
        if job.kinds.contains(&OffloadKind::Sycl) {
            let parts = offload_binary::read(file)?.into_iter();
            return Ok(parts.map(|part| image(OffloadKind::Sycl, part.stored)).collect());
        }
        label::check(file, &job.target).map_err(|problem| {
            Diagnostic::new(format!("the image that was linked for {} is wrong: {problem}", job.target))
                .note(explain::linked_from(job))
                .help("look for a device linker option that sets the processor, or an input that was packaged under the wrong name")
        })?;
        Ok(job.kinds.iter().map(|&kind| image(kind, file)).collect())
    }

    fn collect<'a>(&self, done: impl Iterator<Item = &'a LinkedJob>) -> Result<Linked> {
        let mut linked = Linked { images: self.overrides.clone(), ..Linked::default() };
        let mut fatbins = Vec::new();
        for (job, done) in self.selection.jobs.iter().zip(done) {
            linked.images.extend(done.images.iter().cloned());
            linked.warnings.extend(&done.warnings);
            fatbins.extend(&done.fatbins);
            if job.kinds.contains(&OffloadKind::Sycl) {
                linked.sycl_binaries.push(done.file);
            }
        }
        fatbins.sort_by_key(|&(place, _)| place);
        linked.cuda_fatbins = fatbins.into_iter().map(|(_, fatbin)| fatbin).collect();
        if let Some(unit) = self.selection.inputs.registration {
            linked.earlier = program::images(self.selection.inputs.units[unit].bytes, &keep)?;
        }
        Ok(linked)
    }

    /// With `--override-image` there are no jobs, and the only steps pack its cubins.
    fn pack_overrides(&self, linked: &mut Linked) -> Result<()> {
        let plan = &self.outline;
        if self.overrides.is_empty() || plan.cuda_fatbins.is_empty() {
            return Ok(());
        }
        let goal = Goal { files: plan.cuda_fatbins.clone(), is_tentative: false, takes_hits: true };
        let explain = |error| self.explain(error, plan);
        for outcome in self.runner(&plan.steps).reach(&[goal]).map_err(explain)?.0 {
            let made = outcome.result.map_err(explain)?;
            linked.cuda_fatbins.extend(read(made.files)?);
            linked.warnings.extend(made.warnings);
        }
        Ok(())
    }

    fn discard(&self, entries: &UsedEntries) {
        if let Some(cache) = self.link.cache() {
            cache.discard(entries);
        }
    }

    fn explain(&self, error: Error, plan: &Plan) -> Diagnostic {
        explain::failed_step(error, &plan.steps, self.selection)
    }
}

impl JobLink {
    fn new((strategy, whole_because): (Strategy, Option<String>)) -> Self {
        Self {
            strategy,
            whole_because,
            takes_hits: true,
            is_repeatable: true,
            suspects: UsedEntries::default(),
            done: None,
        }
    }
}

/// The fat binaries that hold the image of `job`, each with its place among all.
fn fatbins_of(plan: &Plan, job: JobId) -> impl Iterator<Item = (usize, WorkFileId)> {
    let holds_image = move |&(_, file): &(usize, WorkFileId)| {
        let packing = plan.steps.steps.iter().rfind(|step| step.output == file);
        packing.is_some_and(|step| step.inputs().any(|input| input == plan.images[job]))
    };
    plan.cuda_fatbins.iter().copied().enumerate().filter(holds_image)
}

fn read(outputs: Vec<Output>) -> std::result::Result<Vec<&'static [u8]>, Error> {
    let contents = |output| match output {
        Output::Bytes(bytes) => Ok(keep(bytes)),
        Output::File(path) => map_file(&path).map_err(Error::io("cannot read", &path)),
    };
    outputs.into_iter().map(contents).collect()
}
