//! `--dry-run`: the jobs, why each input is in them, and the commands.

use std::collections::BTreeSet;
use std::path::PathBuf;

use offlink_extract::Why;
use offlink_formats::{OffloadKind, Target};
use offlink_plan::split::Piece;
use offlink_plan::{Job, JobId, JobInput, Role, Strategy};
use offlink_run::Invocation;
use typed_index_collections::TiVec;

use crate::context::Purpose;
use crate::device::plan::DeviceLink;
use crate::device::unused::{self, NamedUnusedKernel};
use crate::device::{fallback, splitting};
use crate::diagnostic::Result;
use crate::host;
use crate::names::readable;
use crate::payloads::REGISTRATION_OBJECT;
use crate::selection::Selection;

/// What a link would do.
#[derive(Debug)]
pub struct DryRun {
    /// Its device links.
    pub jobs: Vec<PlannedJob>,
    /// The commands that pack their images.
    pub packing: Vec<Invocation>,
    /// The file that the images end up in, if there are any.
    pub packed_into: Option<PathBuf>,
    /// The host link, if there is one.
    pub host: Option<Invocation>,
}

/// One device link.
#[derive(Debug)]
pub struct PlannedJob {
    /// What it links for.
    pub target: Target,
    /// The runtimes that get its image.
    pub kinds: Vec<OffloadKind>,
    /// Its inputs, in link order.
    pub inputs: Vec<PlannedInput>,
    /// The files in each of its pieces.
    pub pieces: Vec<Vec<String>>,
    /// Why it has no pieces.
    pub whole_because: Option<String>,
    /// The kernels that it does not compile.
    pub unused_kernels: Vec<NamedUnusedKernel>,
    /// Its commands.
    pub commands: Vec<Invocation>,
}

/// A file or archive member in a job.
#[derive(Debug)]
pub struct PlannedInput {
    /// As the user knows it.
    pub name: String,
    /// Why an archive member is in the job.
    pub reason: Option<String>,
}

pub fn describe(device: &DeviceLink) -> Result<DryRun> {
    let DeviceLink { link, selection, .. } = device;
    let (mut strategies, reasons): (TiVec<JobId, _>, Vec<_>) =
        splitting::strategies(device, &Default::default()).into_iter().unzip();
    let replanned = fallback::plan_guarded(device, &mut strategies)?;
    let steps = &replanned.as_ref().unwrap_or(&device.outline).steps;
    let folder = link.directory.planned_path();
    let commands = |job: Option<JobId>| -> Vec<Invocation> {
        let of_job = steps.steps.iter().filter(|step| step.job == job);
        of_job
            .map(|step| Invocation::of_step(step, steps, &device.tools[&step.tool], &folder))
            .collect()
    };
    let mut jobs = Vec::new();
    for (id, whole_because) in strategies.keys().zip(reasons) {
        let job = device.job(id);
        let input = |input: &JobInput| PlannedInput {
            name: input.source.name().to_string(),
            reason: reason(input, selection),
        };
        jobs.push(PlannedJob {
            target: job.target.clone(),
            kinds: job.kinds.iter().copied().collect(),
            inputs: job.inputs.iter().map(input).collect(),
            pieces: files_of_pieces(job, &strategies[id]),
            whole_because,
            unused_kernels: unused::kernels(job, &strategies[id]).collect(),
            commands: commands(Some(id)),
        });
    }
    let packing = commands(None);
    if link.options.emit_fatbin_only || link.purpose == Purpose::DeviceOnly {
        return Ok(DryRun {
            jobs,
            packing,
            packed_into: Some(link.line.output().into()),
            host: None,
        });
    }
    let has_images = !jobs.is_empty() || !device.overrides.is_empty();
    let registration = has_images.then(|| folder.join(REGISTRATION_OBJECT));
    let host = host::run::command(link, selection, registration.as_deref());
    Ok(DryRun { jobs, packing, packed_into: registration, host: Some(host) })
}

fn files_of_pieces(job: &Job, strategy: &Strategy) -> Vec<Vec<String>> {
    let Strategy::Cut(cut) = strategy else { return Vec::new() };
    if cut.one_piece_because.is_some() {
        return Vec::new();
    }
    let files = |piece: &Piece| {
        let modules = BTreeSet::from_iter(piece.slices.iter().map(|(module, _)| module.0));
        modules.into_iter().map(|input| job.inputs[input].source.name().to_string()).collect()
    };
    cut.pieces.iter().map(files).collect()
}

/// Why an archive member is in a job.
fn reason(input: &JobInput, selection: &Selection) -> Option<String> {
    if let Some(name) = input.needed_for {
        return Some(format!("device code needs {}", readable(name)));
    }
    if input.source.role == Role::Forced
        && input.source.code.nvcc_hook().is_some()
        && !input.source.code.is_cuda_device_runtime()
    {
        return Some("it is from nvcc, which takes all such members".into());
    }
    if input.source.role == Role::Forced {
        return Some("device code needs it, and it registers kernels or variables".into());
    }
    if input.source.role != Role::Taken {
        return None;
    }
    match selection.taken.get(input.source_id)?.1 {
        Why::Defines(name) => Some(format!("the host needs {}", readable(name))),
        Why::Named | Why::Reported => None,
    }
}
