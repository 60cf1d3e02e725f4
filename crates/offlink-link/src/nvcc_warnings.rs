//! Warns of the GPUs on which some of nvcc's code will not run.

use offlink_formats::{Content, OffloadKind};
use offlink_plan::Job;

use crate::context::Link;
use crate::device_inputs::DeviceInputs;
use crate::diagnostic::{Diagnostic, Result, listed, printable};
use crate::selection::Selection;

/// The warnings as they are printed. They are an error if nvlink's would be.
pub fn of(link: &Link, selection: &Selection, device_inputs: &DeviceInputs) -> Result<Vec<u8>> {
    let is_cuda = |job: &&Job| job.kinds.contains(&OffloadKind::Cuda);
    let jobs = Vec::from_iter(selection.jobs.iter().filter(is_cuda));
    let Some(first) = jobs.first() else { return Ok(Vec::new()) };
    let options = &device_inputs.settings(&first.target.triple).options;
    if ["w", "disable-warnings", "suppress-arch-warning"].iter().any(|it| options.has_flag(it)) {
        return Ok(Vec::new());
    }
    let warnings = if link.options.cuda_archs.is_empty() {
        Vec::from_iter(left_out_gpus(selection, &jobs))
    } else {
        Vec::from_iter(jobs.iter().filter_map(|job| objects_without_code(selection, job)))
    };
    if let Some(warning) = warnings.first().filter(|_| options.has_flag("warning-as-error")) {
        return Err(Diagnostic::new(warning));
    }
    let line = |warning: &String| format!("offlink: warning: {}\n", printable(warning));
    Ok(warnings.iter().map(line).collect::<String>().into())
}

/// As nvlink does, this passes over archive members.
fn objects_without_code(selection: &Selection, job: &Job) -> Option<String> {
    let lacking = selection.units().filter(|unit| {
        let has_code = unit.code.images.iter().any(|image| image.fits(&job.target));
        unit.origin.archive().is_none() && unit.code.nvcc_hook().is_some() && !has_code
    });
    let names = listed(lacking.map(|unit| &unit.origin));
    (!names.is_empty()).then(|| format!("there is no code for {} in {names}", job.target))
}

/// If only archives have kernels, the first may be the program's own, and have had GPUs taken from it
/// because a later one lacks them.
fn left_out_gpus(selection: &Selection, jobs: &[&Job]) -> Option<String> {
    let mut registering = selection.units().filter(|unit| unit.code.registers_anything());
    let first = registering.next().filter(|unit| unit.code.nvcc_hook().is_some())?;
    let library = first.origin.archive()?;
    if registering.any(|unit| unit.origin.archive().is_none()) {
        return None;
    }
    let cubins = first.code.images.iter().filter(|image| image.content() == Content::Elf);
    let left_out = cubins.filter(|image| jobs.iter().all(|job| job.target != image.target));
    let names = listed(left_out.map(|image| &image.target));
    (!names.is_empty()).then(|| {
        format!(
            "{library} has code for {names}, which is left out as another library has none; \
             name the GPUs with --cuda-arch"
        )
    })
}
