//! The phases of a link, from the inputs to the output.
//!
//! Which archive members the host linker takes is predicted, so that their device code can be linked
//! before it runs. Its trace then confirms the prediction. If it does not, the link is repeated with
//! what the linker reported.

use std::ffi::OsString;

use foldhash::HashSet;
use offlink_args::Meaning;
use offlink_extract::{HostLinker as _, Inputs, Trace, Unit, UnitId, release_pages};
use offlink_run::signals;

use super::device::{self, DeviceInputs, DeviceLink, Linked};
use super::selection::{Corrections, Selection};
use super::{Link, Purpose, dependency_file, payloads, verify};
use crate::diagnostic::{Diagnostic, Result, listed, print, print_messages};
use crate::files;

/// One correction can uncover another, as members need members; real links need none or one.
const MAX_ATTEMPTS: usize = 5;

/// One pass from the inputs to the output.
#[derive(Default)]
pub struct Attempt {
    /// For each unit, whether the host linker was expected to take it.
    pub expected: Vec<bool>,
    /// The options that make it take the members that device code needs.
    pub forced: Vec<OsString>,
    /// The host linker's trace, if it was asked for one.
    pub trace: Option<Vec<u8>>,
    /// The kernels and variables that the output registers.
    pub registered: HashSet<&'static [u8]>,
    /// The tools' warnings. They are held back, as another attempt may follow.
    pub warnings: Vec<u8>,
    /// Whether the host linker was given a registration object.
    pub has_registration: bool,
    /// Whether the output shows that the linker took device code from somewhere else.
    pub has_strangers: bool,
}

/// Links until the host linker has taken what was expected.
pub fn until_confirmed(link: &Link, mut inputs: Inputs) -> Result<()> {
    signals::watch()?;
    let mut corrections = Corrections::default();
    if link.purpose == Purpose::DeviceOnly {
        // Any member may turn out to be taken, and an image too many does no harm. Only device code
        // has a use for cudadevrt.
        let is_optional = |unit: &Unit| {
            !unit.required && unit.code.registers_anything() && !unit.code.is_cuda_device_runtime()
        };
        let optional = (0..inputs.units.len()).filter(|&id| is_optional(&inputs.units[id]));
        corrections.extend(optional.map(|id| (id, true)));
    }
    let mut traced = inputs.needs_trace() && !link.line.uses_standard_output();
    for _ in 0..MAX_ATTEMPTS {
        let mut attempt = Attempt::default();
        let result = attempt.run(link, &inputs, &corrections, traced);
        if let Some(text) = &attempt.trace {
            let trace = Trace::read(text, &mut inputs, link.linker.flavor())?;
            let surprises = attempt.surprises(&trace, &inputs);
            if !surprises.is_empty() {
                let names = listed(surprises.iter().map(|&(unit, _)| &inputs.units[unit].origin));
                tracing::info!("linking again: the host linker chose otherwise for {names}");
                corrections.extend(surprises);
                continue;
            }
            print(trace.other_output);
        } else if attempt.has_strangers && !std::mem::replace(&mut traced, true) {
            continue;
        }
        print_messages(attempt.warnings);
        result.and(dependency_file::clean(link))?;
        let seal = attempt.has_registration && link.line.has(Meaning::Relocatable);
        let is_archive = link.line.output().extension().is_some_and(|extension| extension == "a");
        return link.output.finish(seal, is_archive && link.purpose == Purpose::Library);
    }
    Err(Diagnostic::new("the host linker keeps taking other archive members than offlink expects")
        .help("name the objects that have device code directly, or use --whole-archive"))
}

impl Attempt {
    fn run(
        &mut self,
        link: &Link,
        inputs: &Inputs,
        corrections: &Corrections,
        traced: bool,
    ) -> Result<()> {
        let device_inputs = DeviceInputs::load(link, inputs)?;
        let linked = Selection::new(link, inputs, &device_inputs, corrections, &mut self.expected)
            .and_then(|selection| {
                Ok((self.link_devices(link, &selection, &device_inputs)?, selection))
            });
        // The fault may lie in a member that the linker would not have taken.
        let runs_linker = !link.options.dry_run && !link.options.emit_fatbin_only;
        if linked.is_err() && traced && runs_linker && corrections.is_empty() {
            self.trace = link.linker.probe(link, inputs, &self.forced);
        }
        let (Some(linked), selection) = linked? else { return Ok(()) };
        if link.options.emit_fatbin_only {
            payloads::write_fat_binary(link, &selection, &linked)
        } else if link.purpose == Purpose::DeviceOnly {
            files::replace(link.line.output(), &payloads::registration(link, &selection, &linked)?)
        } else {
            self.link_host(link, &selection, &linked, traced)
        }
    }

    /// `None` after a dry run.
    fn link_devices(
        &mut self,
        link: &Link,
        selection: &Selection,
        device_inputs: &DeviceInputs,
    ) -> Result<Option<Linked>> {
        self.forced = selection.forcing_options(link.line).collect();
        let device = DeviceLink::plan(link, selection, device_inputs)?;
        if link.options.dry_run {
            return device::print_plan(&device).map(|()| None);
        }
        let linked;
        (linked, self.warnings) = device.run()?;
        Ok(Some(linked))
    }

    fn link_host(
        &mut self,
        link: &Link,
        selection: &Selection,
        linked: &Linked,
        traced: bool,
    ) -> Result<()> {
        let registration = payloads::write_registration(link, selection, linked)?;
        self.has_registration = registration.is_some();
        release_pages();
        link.linker.link(link, selection, registration, traced, self)?;
        verify::output(link, selection, linked, self)
    }

    /// The units that the linker took or left against the prediction, with whether it took them.
    fn surprises(&self, trace: &Trace, inputs: &Inputs) -> Vec<(UnitId, bool)> {
        let is_in_output = |unit: &Unit| {
            unit.code.entries.iter().all(|entry| self.registered.contains(entry.name))
        };
        trace.surprises(inputs, |unit| self.expected.get(unit) == Some(&true), is_in_output)
    }
}
