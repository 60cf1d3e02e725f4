//! One pass from the inputs to the output, and the verdict on its prediction.

use foldhash::HashSet;
use offlink_extract::{HostLinker as _, Inputs, Trace, Unit, UnitId};
use offlink_files::release_pages;

use crate::context::{Link, Purpose};
use crate::device::dry_run::{self, DryRun};
use crate::device::plan::DeviceLink;
use crate::device::scan;
use crate::device_inputs::DeviceInputs;
use crate::diagnostic::{Diagnostic, Result, listed};
use crate::host::run::{self as host, HostLink};
use crate::linked::Linked;
use crate::old_driver::leftovers;
use crate::selection::{Corrections, Prediction, Rejected, Selection};
use crate::verify::{self, OutputCheck};
use crate::{files, nvcc_warnings, payloads, unreachable};

pub enum Attempt {
    /// The output is written, and has the device code of all that the host linker took.
    Confirmed {
        has_registration: bool,
    },
    /// The host linker takes other files than were predicted.
    Retry(Corrections),
    DryRun(DryRun),
}

pub fn attempt(link: &Link, inputs: &mut Inputs, corrections: &Corrections) -> Result<Attempt> {
    let device_inputs = DeviceInputs::load(link, inputs)?;
    let selection = match select(link, inputs, &device_inputs, corrections) {
        Ok(selection) => selection,
        Err(Rejected { prediction, error }) => {
            return reconsider(link, inputs, corrections, &prediction, error);
        }
    };
    let prediction = selection.prediction(link.line);
    if link.options.dry_run {
        let device = DeviceLink::plan(link, &selection, &device_inputs)?;
        return Ok(Attempt::DryRun(dry_run::describe(&device)?));
    }
    let linked = match link_devices(link, &selection, &device_inputs) {
        Ok(linked) => linked,
        Err(error) => return reconsider(link, inputs, corrections, &prediction, error),
    };
    if link.options.emit_fatbin_only || link.purpose == Purpose::DeviceOnly {
        link.console.messages(&linked.warnings);
        write_device_code_alone(link, &selection, &linked)?;
        return Ok(Attempt::Confirmed { has_registration: false });
    }
    let (host_link, check) = link_host(link, &selection, &linked, corrections.wants_trace)
        .inspect_err(|_| link.console.messages(&linked.warnings))?;
    let missed = unreachable::missed_exports(link, &selection)?;
    if !missed.is_empty() {
        let exported = [&corrections.exported[..], &missed].concat();
        return Ok(Attempt::Retry(Corrections { exported, ..corrections.clone() }));
    }
    drop(selection);
    confirm(link, inputs, corrections, &prediction, &linked, host_link, check)
}

/// Where an object has only LTO IR, it takes a job's tools to learn what else the job needs, and
/// that may be another such object.
fn select<'link>(
    link: &Link,
    inputs: &'link Inputs,
    device_inputs: &'link DeviceInputs,
    corrections: &Corrections,
) -> std::result::Result<Selection<'link>, Rejected> {
    loop {
        let selection = Selection::new(link, inputs, device_inputs, corrections)?;
        if !scan::give_symbols(link, &selection, device_inputs) {
            return Ok(selection);
        }
    }
}

fn link_devices(
    link: &Link,
    selection: &Selection,
    device_inputs: &DeviceInputs,
) -> Result<Linked> {
    leftovers::check_apart(link.line, &selection.jobs)?;
    let warnings = nvcc_warnings::of(link, selection, device_inputs)?;
    let mut linked = DeviceLink::plan(link, selection, device_inputs)?.run()?;
    linked.warnings.splice(..0, warnings);
    Ok(linked)
}

fn write_device_code_alone(link: &Link, selection: &Selection, linked: &Linked) -> Result<()> {
    if link.options.emit_fatbin_only {
        payloads::write_fat_binary(link, selection, linked)
    } else {
        files::replace(link.line.output(), &payloads::registration(link, selection, linked)?)
    }
}

fn link_host(
    link: &Link,
    selection: &Selection,
    linked: &Linked,
    wants_trace: bool,
) -> Result<(HostLink, OutputCheck)> {
    let registration = payloads::write_registration(link, selection, linked)?;
    release_pages();
    let host_link = link
        .recorder
        .time_host_link(|| host::link(link, selection, registration.as_deref(), wants_trace))?;
    Ok((host_link, verify::output(link, selection, linked)?))
}

/// Compares what the host linker did with the prediction. The tools' warnings have been held back
/// until now, as another attempt would repeat them.
fn confirm(
    link: &Link,
    inputs: &mut Inputs,
    corrections: &Corrections,
    prediction: &Prediction,
    linked: &Linked,
    host_link: HostLink,
    check: OutputCheck,
) -> Result<Attempt> {
    if let Some(trace) = &host_link.trace {
        let mispredictions = read_trace(link, inputs, trace, prediction, &check.registered)?;
        if !mispredictions.is_empty() {
            return Ok(Attempt::Retry(corrections.with(mispredictions)));
        }
    } else if check.mismatch.is_some() && !corrections.wants_trace {
        return Ok(Attempt::Retry(Corrections { wants_trace: true, ..corrections.clone() }));
    }
    link.console.messages(&linked.warnings);
    link.console.messages(&host_link.warnings);
    match check.mismatch {
        Some(mismatch) => Err(mismatch),
        None => Ok(Attempt::Confirmed { has_registration: host_link.has_registration }),
    }
}

/// The device link failed with `error`. The fault may lie in a member that the host linker would not
/// have taken, so the first time, it is asked.
fn reconsider(
    link: &Link,
    inputs: &mut Inputs,
    corrections: &Corrections,
    prediction: &Prediction,
    error: Diagnostic,
) -> Result<Attempt> {
    let runs_linker = !link.options.dry_run && !link.options.emit_fatbin_only;
    if !runs_linker || !corrections.wants_trace || !corrections.taken.is_empty() {
        return Err(error);
    }
    let Some(trace) = host::probe(link, inputs, &prediction.forcing_options) else {
        return Err(error);
    };
    let mispredictions = read_trace(link, inputs, &trace, prediction, &HashSet::default())?;
    if mispredictions.is_empty() {
        return Err(error);
    }
    Ok(Attempt::Retry(corrections.with(mispredictions)))
}

/// The units that the linker took or left against the prediction, with whether it took them. If there
/// are none, the rest of the linker's output is passed on. Files that only it found join `inputs`.
fn read_trace(
    link: &Link,
    inputs: &mut Inputs,
    text: &[u8],
    prediction: &Prediction,
    registered: &HashSet<&[u8]>,
) -> Result<Vec<(UnitId, bool)>> {
    let trace = Trace::read(text, inputs, link.linker.flavor())?;
    let is_in_output =
        |unit: &Unit| unit.code.entries.iter().all(|entry| registered.contains(entry.name));
    let mispredictions =
        trace.mispredictions(inputs, |unit| prediction.taken.contains(&unit), is_in_output);
    if mispredictions.is_empty() {
        link.console.output(&trace.other_output);
    } else {
        let names = listed(mispredictions.iter().map(|&(unit, _)| &inputs.units[unit].origin));
        tracing::info!("linking again: the host linker chose otherwise for {names}");
    }
    Ok(mispredictions)
}
