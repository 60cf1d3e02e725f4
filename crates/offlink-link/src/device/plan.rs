//! Plans the steps of all jobs, and finds their tools.

use std::collections::HashMap;
use std::path::PathBuf;

use foldhash::HashSet;
use offlink_files::release_pages;
use offlink_formats::{Arch, Content, Family, Image, OffloadKind, Target, label};
use offlink_plan::split::WholeReason;
use offlink_plan::{
    CudaOrigin, Environment, Job, JobId, Plan, Planner, Steps, Strategy, Tool, duplicates,
};
use offlink_run::{Flaw, Run};
use typed_index_collections::{TiSlice, TiVec};

use crate::context::Link;
use crate::device::guard::catching_panics;
use crate::device::request::Request;
use crate::device::{explain, host_runtime, unused};
use crate::device_inputs::{DeviceInputs, named_file};
use crate::diagnostic::{Diagnostic, Result};
use crate::selection::Selection;
use crate::{names, record, tools};

/// The device side of a link, ready to run.
pub struct DeviceLink<'a> {
    pub(super) link: &'a Link<'a>,
    pub(super) selection: &'a Selection<'a>,
    pub(super) planner: Planner<'a>,
    /// For each job, what the splitter is to be given, or why nothing is.
    pub(super) requests: TiVec<JobId, std::result::Result<Request<'a>, WholeReason>>,
    /// The plan in which each job that may be cut is only outlined, and the others are whole.
    pub(super) outline: Plan,
    pub(super) tools: HashMap<Tool, PathBuf>,
    /// The images of `--override-image`.
    pub(super) overrides: Vec<Image<'static>>,
}

impl<'a> DeviceLink<'a> {
    pub fn plan(
        link: &'a Link,
        selection: &'a Selection,
        device_inputs: &'a DeviceInputs,
    ) -> Result<Self> {
        let cuda_origin = tools::cuda_origin(selection.inputs, &selection.jobs);
        let planner = planner(link, selection, device_inputs, &cuda_origin)?;
        let request =
            |job| catching_panics("judging", || Request::new(&planner, job, link.settings.split));
        let requests = TiVec::<JobId, _>::from_iter(planner.jobs.keys().map(request));
        let strategy =
            |job: JobId| if requests[job].is_ok() { Strategy::Outline } else { Strategy::Whole };
        let outline = planner.plan(&TiVec::from_iter(planner.jobs.keys().map(strategy)))?;
        let (tools, overrides) = Default::default();
        let mut device = Self { link, selection, planner, requests, outline, tools, overrides };
        device.add_overrides()?;
        device.tools = tools::find_all(link, &device.outline.steps, &selection.jobs, &cuda_origin)?;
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
        let steps = &mut self.outline.steps;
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
        self.outline.cuda_fatbins.extend(steps.add_fatbins(cubins, self.link.options.compress));
        Ok(())
    }

    pub(super) fn job(&self, id: JobId) -> &'a Job<'a> {
        let (job, _) = self.planner.jobs[id];
        job
    }

    /// The plan for linking the jobs by these strategies; `None` if that is [`Self::outline`].
    pub(super) fn replan(&self, strategies: &TiSlice<JobId, Strategy>) -> Result<Option<Plan>> {
        let is_as_outlined = |(job, strategy): (JobId, _)| {
            matches!(strategy, &Strategy::Whole) && self.requests[job].is_err()
        };
        if strategies.iter_enumerated().all(is_as_outlined) {
            return Ok(None);
        }
        Ok(Some(self.planner.plan(strategies)?))
    }

    pub(super) fn runner<'b>(&'b self, steps: &'b Steps) -> Run<'b> {
        runner(self.link, &self.tools, steps)
    }
}

pub(super) fn runner<'a>(
    link: &'a Link,
    tools: &'a HashMap<Tool, PathBuf>,
    steps: &'a Steps,
) -> Run<'a> {
    Run {
        steps,
        tools,
        directory: &link.directory,
        cache: link.cache(),
        jobs: link.settings.jobs,
        launcher: link.settings.launcher.as_ref(),
        verbose: link.options.verbose,
        show_progress: !link.options.verbose && !link.settings.is_logging,
        release_memory: release_pages,
        check_output,
        kernels_in: record::kernels::in_file,
        readable: names::readable,
    }
}

pub(super) fn planner<'a>(
    link: &Link,
    selection: &'a Selection,
    device_inputs: &'a DeviceInputs,
    cuda_origin: &CudaOrigin,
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
    let nvlink_wrapper = nvptx_lto()
        .next()
        .and_then(|_| tools::find(link, Tool::NvlinkWrapper, "", nvptx_lto()).ok());
    let has_cpu_job = selection.jobs.iter().any(|job| job.target.triple.family() == Family::Cpu);
    let in_tables = selection.units().flat_map(|unit| &unit.code.entries);
    let mut registered: HashSet<_> = in_tables.map(|entry| entry.name).collect();
    for input in selection.jobs.iter().flat_map(|job| &job.inputs) {
        registered.extend(input.self_registered()?.iter().map(|entry| entry.name));
    }
    let needs_nvvm =
        |job: &Job| job.uses_nvidia_lto(&device_inputs.settings(&job.target.triple).options);
    let nvvm = if selection.jobs.iter().any(needs_nvvm) {
        tools::nvvm_directory(link, cuda_origin)?
    } else {
        None
    };
    Ok(Planner {
        jobs: selection
            .jobs
            .iter()
            .map(|job| (job, device_inputs.settings(&job.target.triple)))
            .collect(),
        registered,
        droppable: unused::droppable(link, selection),
        environment: Environment {
            nvlink_wrapper_version: nvlink_wrapper.and_then(|found| found.version),
            cuda_path: selection
                .jobs
                .iter()
                .find(is_nvptx)
                .and_then(|_| link.toolchain().ok()?.cuda_root(cuda_origin)),
            nvvm,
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

fn check_output(tool: Tool, output: &[u8]) -> std::result::Result<(), Flaw> {
    match Content::of(output) {
        // Only clang links for targets whose formats offlink does not know.
        Content::Other if tool != Tool::Clang => Err("it is in no known format".into()),
        content => Ok(content.check_complete(output)?),
    }
}
