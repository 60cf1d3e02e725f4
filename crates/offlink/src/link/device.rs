//! Plans the device links, finds their tools, and runs them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use foldhash::HashSet;
use offlink_extract::{keep, map_file, release_pages};
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Target, label, offload_binary};
use offlink_plan::{
    Environment, FileId, Job, JobInput, Plan, Planner, Steps, Tool, Way, duplicates,
};
use offlink_run::{Error, Found, Output, Run};

use super::device_inputs::{DeviceInputs, named_file};
use super::selection::Selection;
use super::{Link, explain, host_runtime, splitting};
use crate::diagnostic::{Diagnostic, Result};
use crate::doctor::remedy;

/// The device side of a link, ready to run.
pub struct DeviceLink<'a> {
    pub link: &'a Link<'a>,
    pub selection: &'a Selection<'a>,
    pub planner: Planner<'a>,
    /// The plan in which every job is whole.
    pub whole: Plan,
    pub tools: HashMap<Tool, PathBuf>,
    /// The images of `--override-image`.
    pub overrides: Vec<Image<'static>>,
}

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

impl<'a> DeviceLink<'a> {
    pub fn plan(
        link: &'a Link,
        selection: &'a Selection,
        device_inputs: &'a DeviceInputs,
    ) -> Result<Self> {
        let planner = planner(link, selection, device_inputs)?;
        let whole = planner.plan(&Vec::from_iter(selection.jobs.iter().map(|_| Way::Whole)))?;
        let mut device =
            Self { link, selection, planner, whole, tools: HashMap::new(), overrides: Vec::new() };
        device.add_overrides()?;
        for step in &device.whole.steps.steps {
            if !device.tools.contains_key(&step.tool) {
                let users = device.whole.steps.steps.iter().filter(|other| other.tool == step.tool);
                let jobs: HashSet<usize> = users.filter_map(|step| step.job).collect();
                let jobs =
                    selection.jobs.iter().enumerate().filter(|(index, _)| jobs.contains(index));
                let path = match find_tool(link, step.tool, &step.label, jobs.map(|(_, job)| job)) {
                    Err(_) if link.options.dry_run => step.tool.name().into(),
                    found => found?.path,
                };
                device.tools.insert(step.tool, path);
            }
        }
        Ok(device)
    }

    fn add_overrides(&mut self) -> Result<()> {
        for value in &self.link.options.override_images {
            let (kind, path, bytes) = named_file("--override-image", value)?;
            let bad = |problem: String| {
                Diagnostic::new(format!("--override-image={}: {problem}", value.display()))
            };
            let kind = OffloadKind::from_name(kind).filter(|&kind| kind != OffloadKind::Sycl);
            let kind = kind.ok_or_else(|| bad("the kind must be openmp, cuda or hip".into()))?;
            let target = label::target_of(bytes)
                .map_err(|error| bad(format!("{}: {error}", path.display())))?;
            let target =
                target.unwrap_or(Target { triple: self.link.host.clone(), arch: Arch::Generic });
            self.overrides.push(Image::new(Some(kind), target, bytes));
        }
        let steps = &mut self.whole.steps;
        let cubins =
            self.overrides.iter().filter(|image| image.kind == Some(OffloadKind::Cuda)).enumerate();
        let cubins = cubins.map(|(n, image)| {
            (
                &image.target,
                steps.given(format!("{n}.cubin"), "the override", image.bytes().into()),
                image.size(),
            )
        });
        let cubins = cubins.collect();
        self.whole.cuda_fatbins.extend(steps.add_fatbins(cubins, self.link.options.compress));
        Ok(())
    }

    /// The plan for linking the jobs in these ways; `None` if that is [`Self::whole`].
    pub fn replan(&self, ways: &[Way]) -> Result<Option<Plan>> {
        Ok(ways
            .iter()
            .any(|way| !matches!(way, Way::Whole))
            .then(|| self.planner.plan(ways))
            .transpose()?)
    }

    pub fn run(&self, warnings: &mut Vec<u8>) -> Result<Linked> {
        let start = Instant::now();
        let shortcuts = splitting::Shortcuts::look_up(self);
        let mut ways =
            splitting::ways(self, &shortcuts).into_iter().map(|(way, _)| way).collect::<Vec<_>>();
        loop {
            let replanned = self.replan(&ways)?;
            let plan = replanned.as_ref().unwrap_or(&self.whole);
            // Whatever goes wrong with pieces, the whole link has the right verdict and message.
            let (job, problem) = match self.execute(plan) {
                Ok((produced, messages)) => {
                    match splitting::broken_contract(&ways, plan, &produced) {
                        Some(broken) => broken,
                        None => {
                            *warnings = messages;
                            let linked = self.collect(plan, &produced)?;
                            if warnings.is_empty() {
                                shortcuts.store(
                                    self,
                                    |job| produced[&plan.images[job]],
                                    start.elapsed(),
                                );
                            }
                            return Ok(linked);
                        }
                    }
                }
                Err(Error::Step { step, output, .. })
                    if let Some(job) = plan.steps.steps[step]
                        .job
                        .filter(|&job| matches!(ways[job], Way::Cut(_))) =>
                {
                    (
                        job,
                        format!("a step failed: {}", String::from_utf8_lossy(output.trim_ascii())),
                    )
                }
                Err(error) => return Err(explain::failed_step(error, &plan.steps, self.selection)),
            };
            tracing::info!(
                "{}: linking again, whole, because {problem}",
                self.selection.jobs[job].target
            );
            ways[job] = Way::Whole;
        }
    }

    pub fn runner<'b>(&'b self, steps: &'b Steps) -> Run<'b> {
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

fn planner<'a>(
    link: &Link,
    selection: &'a Selection,
    device_inputs: &'a DeviceInputs,
) -> Result<Planner<'a>> {
    let is_nvptx = |job: &&Job| job.target.triple.family() == Family::Nvptx;
    let has_bitcode =
        |job: &&Job| job.inputs.iter().any(|input| input.image.content() == Content::Bitcode);
    let nvptx_lto = || selection.jobs.iter().filter(is_nvptx).filter(has_bitcode);
    for job in &selection.jobs {
        device_inputs.check_found(&job.target.triple)?;
    }
    // This linker silently takes the first of two definitions in bitcode.
    if let Some(job) = nvptx_lto().find(|job| !duplicates(job).is_empty()) {
        return Err(explain::duplicate_symbols(job));
    }
    let nvlink_wrapper =
        nvptx_lto().next().and_then(|_| find_tool(link, Tool::NvlinkWrapper, "", nvptx_lto()).ok());
    let has_cpu_job = selection.jobs.iter().any(|job| job.target.triple.family() == Family::Cpu);
    let in_tables = selection.units().flat_map(|unit| unit.code.entries.iter().copied());
    let inputs = selection.jobs.iter().flat_map(|job| &job.inputs);
    let by_calls = inputs.flat_map(|input| input.source.code.self_registered(input.image));
    Ok(Planner {
        jobs: selection
            .jobs
            .iter()
            .map(|job| (job, device_inputs.settings(&job.target.triple)))
            .collect(),
        registered: in_tables.chain(by_calls).map(|entry| entry.name).collect(),
        environment: Environment {
            nvlink_wrapper_version: nvlink_wrapper.and_then(|found| found.version),
            cuda_path: selection
                .jobs
                .iter()
                .find(is_nvptx)
                .and_then(|_| link.toolchain().ok()?.cuda_root()),
            host: link.host.clone(),
            host_runtime: if has_cpu_job {
                host_runtime::of(link, selection)
            } else {
                Default::default()
            },
            output: link.line.output().into(),
            embed_bitcode: link.options.embed_bitcode,
            compress: link.options.compress,
            save_temps: link.options.save_temps,
        },
    })
}

/// Finds `tool`, new enough for all the bitcode of `jobs`.
fn find_tool<'a>(
    link: &Link,
    tool: Tool,
    label: &str,
    jobs: impl Iterator<Item = &'a Job<'a>>,
) -> Result<Found> {
    let version = |input: &'a JobInput| Some((input.image.llvm_version()?, input.source.name));
    let newest = jobs
        .flat_map(|job| &job.inputs)
        .filter(|_| !tool.is_nvidia())
        .filter_map(version)
        .max_by_key(|found| found.0);
    link.toolchain()?.find(tool, newest.map(|found| found.0)).map_err(|problem| {
        let need = newest.map_or(String::new(), |(version, source)| {
            format!(" {version} or later, as {source} is from LLVM {version}")
        });
        Diagnostic::new(format!("the device link for {label} needs {}{need}", tool.name()))
            .note(problem)
            .help(remedy(tool, newest.map(|found| found.0)))
            .help("`offlink doctor` shows the tools that are found")
    })
}
