//! Plans the device links, finds their tools, and runs them.

use std::collections::HashMap;
use std::path::PathBuf;

use foldhash::HashSet;
use offlink_extract::{Inputs, keep, map_file, release_pages};
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Target, label};
use offlink_plan::{Environment, FileId, Job, JobInput, Plan, Tool, duplicates, plan_steps};
use offlink_run::{Found, Output, Run};

use super::device_inputs::{DeviceInputs, named_file};
use super::selection::Selection;
use super::{Link, explain, host_runtime};
use crate::diagnostic::{Diagnostic, Result};
use crate::doctor::remedy;

/// The device side of a link, ready to run.
#[derive(Default)]
pub struct DeviceLink {
    pub plan: Plan,
    pub tools: HashMap<Tool, PathBuf>,
    /// The images of `--override-image`.
    pub overrides: Vec<Image<'static>>,
}

/// What the device links have made.
#[derive(Default)]
pub struct Linked {
    /// One for each job and runtime.
    pub images: Vec<Image<'static>>,
    pub cuda_fatbin: Option<&'static [u8]>,
}

impl DeviceLink {
    pub fn plan(
        link: &Link,
        inputs: &Inputs,
        selection: &Selection,
        device_inputs: &DeviceInputs,
    ) -> Result<Self> {
        let mut device = Self::default();
        if !link.options.override_images.is_empty() {
            device.add_overrides(link)?;
        } else if !selection.jobs.is_empty() {
            device.plan = plan_jobs(link, inputs, selection, device_inputs)?;
        }
        for step in &device.plan.steps.steps {
            if !device.tools.contains_key(&step.tool) {
                let users = device.plan.steps.steps.iter().filter(|other| other.tool == step.tool);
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

    fn add_overrides(&mut self, link: &Link) -> Result<()> {
        for value in &link.options.override_images {
            let (kind, path, bytes) = named_file("--override-image", value)?;
            let bad = |problem: String| {
                Diagnostic::new(format!("--override-image={}: {problem}", value.display()))
            };
            let kind = OffloadKind::from_name(kind).filter(|&kind| kind != OffloadKind::Sycl);
            let kind = kind.ok_or_else(|| bad("the kind must be openmp, cuda or hip".into()))?;
            let target = label::target_of(bytes)
                .map_err(|error| bad(format!("{}: {error}", path.display())))?;
            let target =
                target.unwrap_or(Target { triple: link.host.clone(), arch: Arch::Generic });
            self.overrides.push(Image::new(Some(kind), target, bytes));
        }
        let steps = &mut self.plan.steps;
        let cubins =
            self.overrides.iter().filter(|image| image.kind == Some(OffloadKind::Cuda)).enumerate();
        let cubins = cubins.map(|(n, image)| {
            (&image.target, steps.given(format!("{n}.cubin"), "the override", image.bytes.into()))
        });
        let cubins = cubins.collect();
        self.plan.cuda_fatbin = steps.add_fatbin(cubins);
        Ok(())
    }

    pub fn run(self, link: &Link, selection: &Selection, warnings: &mut Vec<u8>) -> Result<Linked> {
        let steps = &self.plan.steps;
        let wanted: Vec<FileId> =
            self.plan.images.iter().copied().chain(self.plan.cuda_fatbin).collect();
        let mut outputs = Vec::new();
        if !wanted.is_empty() {
            let run = Run {
                steps,
                tools: &self.tools,
                folder: &link.folder,
                cache: link.cache(),
                jobs: link.settings.jobs,
                verbose: link.options.verbose,
                show_progress: !link.options.verbose && link.settings.log.is_none(),
                before_tool: release_pages,
            };
            (outputs, *warnings) =
                run.all(&wanted).map_err(|error| explain::failed_step(error, steps, selection))?;
        }
        let read = |(output, &file): (Output, &FileId)| {
            let bytes = match output {
                Output::Bytes(bytes) => Some(keep(bytes)),
                Output::File(path) => map_file(&path).ok().filter(|bytes| !bytes.is_empty()),
            };
            bytes.ok_or_else(|| {
                Diagnostic::new(format!(
                    "the device tools succeeded but did not write {}",
                    steps.files[file].origin
                ))
            })
        };
        let mut outputs = outputs.into_iter().zip(&wanted).map(read).collect::<Result<Vec<_>>>()?;
        let cuda_fatbin = self.plan.cuda_fatbin.and_then(|_| outputs.pop());
        let mut linked = Linked { images: self.overrides, cuda_fatbin };
        for (job, bytes) in selection.jobs.iter().zip(outputs) {
            label::check(bytes, &job.target).map_err(|problem| {
                Diagnostic::new(format!("the image that was linked for {} is wrong: {problem}", job.target))
                    .note(explain::linked_from(job))
                    .help("look for a device linker option that sets the processor, or an input that was packaged under the wrong name")
            })?;
            linked.images.extend(
                job.kinds.iter().map(|&kind| Image::new(Some(kind), job.target.clone(), bytes)),
            );
        }
        Ok(linked)
    }
}

fn plan_jobs(
    link: &Link,
    inputs: &Inputs,
    selection: &Selection,
    device_inputs: &DeviceInputs,
) -> Result<Plan> {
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
    let environment = Environment {
        nvlink_wrapper_version: nvlink_wrapper.and_then(|found| found.version),
        cuda_path: selection
            .jobs
            .iter()
            .find(is_nvptx)
            .and_then(|_| link.toolchain().ok()?.cuda_root()),
        host: link.host.clone(),
        host_runtime: if has_cpu_job {
            host_runtime::of(link.line, inputs)
        } else {
            Default::default()
        },
        output: link.line.output().into(),
        embed_bitcode: link.options.embed_bitcode,
        save_temps: link.options.save_temps,
    };
    let registered =
        selection.units().flat_map(|unit| &unit.code.entries).map(|entry| entry.name).collect();
    let jobs: Vec<_> = selection
        .jobs
        .iter()
        .map(|job| (job, device_inputs.settings(&job.target.triple)))
        .collect();
    Ok(plan_steps(&jobs, &registered, &environment)?)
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
