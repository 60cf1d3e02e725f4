//! Decides what is in the link, for the host and the device together.
//!
//! The host linker's choice gives the jobs their inputs. Device code may then need a member that
//! the host leaves out; if that member registers anything, the host is made to take it with `-u`,
//! which may bring further members. So it is with all members from nvcc, as `nvcc -dlink` takes them
//! whether or not anything refers to them. This repeats until nothing is added.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashSet;
use indexmap::IndexSet;
use offlink_args::{LinkerLine, Meaning, WrapperOptions, os};
use offlink_extract::{HostLinker as _, Inputs, Resolver, Unit, UnitId, Why};
use offlink_files::keep;
use offlink_formats::{DeviceCode, OffloadKind, Target};
use offlink_plan::{Job, Requested, Role, Source, SourceId, kept, plan_jobs};
use typed_index_collections::TiVec;

use crate::context::{Link, Purpose};
use crate::device_inputs::DeviceInputs;
use crate::diagnostic::{Diagnostic, Result};
use crate::unreachable::{self, Marking};
use crate::{compatibility, host_uses};

/// What earlier attempts have learnt of the host linker.
#[derive(Clone)]
pub struct Corrections {
    /// Against the prediction: whether it takes each of these units.
    pub taken: BTreeMap<UnitId, bool>,
    /// Whether it has to be asked for a trace of the files that it takes.
    pub wants_trace: bool,
    /// Symbols that it exports, although no input gave a reason.
    pub exported: Vec<&'static [u8]>,
}

impl Corrections {
    pub fn initial(purpose: Purpose, line: &LinkerLine, inputs: &Inputs) -> Self {
        let mut taken = BTreeMap::new();
        if purpose == Purpose::DeviceOnly {
            // Any member may turn out to be taken, and an image too many does no harm. Only device
            // code has a use for cudadevrt.
            for (id, unit) in inputs.units.iter_enumerated() {
                if !unit.required
                    && unit.code.registers_anything()
                    && !unit.code.is_cuda_device_runtime()
                {
                    taken.insert(id, true);
                }
            }
        }
        Self {
            taken,
            wants_trace: inputs.needs_trace() && !line.uses_standard_output(),
            exported: Vec::new(),
        }
    }

    pub fn with(&self, mispredictions: Vec<(UnitId, bool)>) -> Self {
        let mut corrections = self.clone();
        corrections.taken.extend(mispredictions);
        corrections
    }
}

/// What the host linker is expected to do.
pub struct Prediction {
    /// The units that it takes, of those that matter to the device link.
    pub taken: HashSet<UnitId>,
    /// The options that make it take the members that device code needs.
    pub forcing_options: Vec<OsString>,
}

/// A prediction under which there can be no device link.
pub struct Rejected {
    pub prediction: Prediction,
    pub error: Diagnostic,
}

pub struct Selection<'link> {
    pub inputs: &'link Inputs,
    /// What the host linker takes, of the units that matter to the device link, in link order.
    /// These are also the first sources of the jobs.
    pub taken: TiVec<SourceId, (&'link Unit, Why)>,
    /// The symbols by which the host linker is made to take further members.
    pub forced: IndexSet<&'static [u8]>,
    pub jobs: Vec<Job<'link>>,
    /// Whether the CUDA images are marked as having debug information.
    pub is_for_cuda_debugger: bool,
    /// The device names of the registered kernels that no host code can launch.
    pub unreachable_kernels: unreachable::Kernels,
    /// What those were found from, if there are any.
    pub marking: Option<Marking<'link>>,
    /// The ids of `taken`, then those of the other units that matter: one for each source of the host's.
    source_units: TiVec<SourceId, UnitId>,
}

impl<'link> Selection<'link> {
    pub fn new(
        link: &Link,
        inputs: &'link Inputs,
        device_inputs: &'link DeviceInputs,
        corrections: &Corrections,
    ) -> std::result::Result<Self, Rejected> {
        let resolver = inputs
            .has_optional_device_code()
            .then(|| Resolver::new(inputs, link.line, link.linker.flavor()));
        let mut forced = IndexSet::new();
        loop {
            let predicted = match &resolver {
                Some(resolver) => resolver.predict(&Vec::from_iter(forced.iter().copied())),
                None => inputs.required().map(|unit| (unit, Why::Named)).collect(),
            };
            let mut selection =
                Self::without_jobs(inputs, &corrected(predicted, corrections, inputs), forced);
            selection.jobs =
                selection.plan_jobs(link.options, device_inputs).map_err(|error| Rejected {
                    prediction: Prediction {
                        taken: selection.taken_ids(),
                        forcing_options: Vec::new(),
                    },
                    error,
                })?;
            let needed = selection.symbols_to_force(resolver.as_ref());
            if needed.iter().all(|name| selection.forced.contains(name)) {
                (selection.unreachable_kernels, selection.marking) =
                    unreachable::find(link, &selection, resolver, &corrections.exported);
                return match selection.decide_what_is_kept(link, device_inputs) {
                    Ok(()) => Ok(selection),
                    Err(error) => {
                        Err(Rejected { prediction: selection.prediction(link.line), error })
                    }
                };
            }
            forced = selection.forced;
            forced.extend(needed);
        }
    }

    fn without_jobs(
        inputs: &'link Inputs,
        order: &[(UnitId, Why)],
        forced: IndexSet<&'static [u8]>,
    ) -> Self {
        let mut source_units = TiVec::from_iter(order.iter().map(|&(id, _)| id));
        let is_taken = HashSet::from_iter(source_units.iter().copied());
        for (id, unit) in inputs.units.iter_enumerated() {
            if unit.matters() && !is_taken.contains(&id) {
                source_units.push(id);
            }
        }
        let taken = order.iter().map(|&(id, why)| (&inputs.units[id], why)).collect();
        Self {
            inputs,
            taken,
            forced,
            jobs: Vec::new(),
            is_for_cuda_debugger: false,
            unreachable_kernels: Ok(BTreeSet::new()),
            marking: None,
            source_units,
        }
    }

    fn plan_jobs(
        &self,
        options: &WrapperOptions,
        device_inputs: &'link DeviceInputs,
    ) -> Result<Vec<Job<'link>>> {
        compatibility::check_units(self.inputs, &self.taken.raw)?;
        if !options.override_images.is_empty() {
            return Ok(Vec::new());
        }
        let mut sources = Vec::new();
        for (source_id, &id) in self.source_units.iter_enumerated() {
            let unit = &self.inputs.units[id];
            let role = match self.taken.get(source_id) {
                None => Role::Available,
                Some(_) if unit.required => Role::Named,
                Some((_, Why::Defines(name))) if self.forced.contains(name) => Role::Forced,
                Some(_) => Role::Taken,
            };
            sources.push(Source { origin: &unit.origin, code: &unit.code, role });
        }
        sources.extend(device_inputs.sources());
        let roots = |target: &Target| {
            let linker_line = &device_inputs.settings(&target.triple).options.linker;
            linker_line.values(Meaning::Undefined).map(|name| name.as_bytes().into()).collect()
        };
        let requested =
            Requested { for_members: &options.should_extract, for_cuda: &options.cuda_archs };
        Ok(plan_jobs(&sources, requested, &roots)?)
    }

    fn decide_what_is_kept(&mut self, link: &Link, device_inputs: &DeviceInputs) -> Result<()> {
        let uses = OnceCell::new();
        for job in &mut self.jobs {
            let options = &device_inputs.settings(&job.target.triple).options;
            let find = || host_uses::find(link, self.inputs, options);
            job.kept = kept(job, options, || uses.get_or_init(find).clone())?;
            self.is_for_cuda_debugger |= job.is_for_cuda_debugger(options);
        }
        Ok(())
    }

    /// A symbol for each member that the host leaves out, and whose host code must come with its device code.
    fn symbols_to_force(&self, resolver: Option<&Resolver>) -> Vec<&'static [u8]> {
        let mut symbols = Vec::new();
        for input in self.jobs.iter().flat_map(|job| &job.inputs) {
            if input.source.role != Role::Available || !input.source.code.registers_anything() {
                continue;
            }
            match resolver
                .and_then(|resolver| resolver.unique_symbol(self.source_units[input.source_id]))
            {
                Some(name) => symbols.push(name),
                // Then whichever member has these entries first serves as well.
                None => symbols.extend(input.source.code.entry_symbols.iter().copied()),
            }
        }
        if let Some(resolver) = resolver {
            let left = self.source_units[self.taken.next_key()..].iter();
            symbols.extend(nvcc_members(
                left.map(|&id| &self.inputs.units[id].code),
                &self.jobs,
                resolver,
            ));
        }
        symbols
    }

    pub fn taken_ids(&self) -> HashSet<UnitId> {
        self.source_units[..self.taken.next_key()].iter().copied().collect()
    }

    pub fn prediction(&self, line: &LinkerLine) -> Prediction {
        Prediction {
            taken: self.taken_ids(),
            forcing_options: self.forcing_options(line).collect(),
        }
    }

    pub fn units(&self) -> impl Iterator<Item = &'link Unit> {
        self.taken.iter().map(|&(unit, _)| unit)
    }

    /// The newest LLVM that the inputs are known to be from.
    pub fn producer(&self) -> Option<u32> {
        self.units().filter_map(|unit| unit.code.producer()).max()
    }

    /// The host linker's options for [`Self::forced`].
    pub fn forcing_options(&self, line: &LinkerLine) -> impl Iterator<Item = OsString> {
        self.forced.iter().flat_map(|name| line.option_to_need(os(name)))
    }
}

/// A symbol for each of the members `left` that `nvcc -dlink` would bring into the program.
fn nvcc_members<'link>(
    left: impl Iterator<Item = &'link DeviceCode<'static>>,
    jobs: &[Job],
    resolver: &Resolver,
) -> Vec<&'static [u8]> {
    let cuda_jobs: Vec<_> =
        jobs.iter().filter(|job| job.kinds.contains(&OffloadKind::Cuda)).collect();
    // A program without CUDA may use the other members of such an archive, and has no `nvcc -dlink`.
    if cuda_jobs.is_empty() && !resolver.is_defined(b"__cudaRegisterFatBinary") {
        return Vec::new();
    }
    // A member for other GPUs would fail the link, and is missed only if it would have run by itself.
    let is_wanted = |code: &&DeviceCode| {
        let fits = |job: &&Job| code.images.iter().any(|image| image.fits(&job.target));
        cuda_jobs.is_empty() || cuda_jobs.iter().any(fits) || code.has_own_constructors()
    };
    left.filter(|code| !code.is_cuda_device_runtime())
        .filter(is_wanted)
        .filter_map(|code| code.nvcc_hook()?.module_record().map(keep))
        .collect()
}

/// The units of `predicted` that matter, with `corrections` applied.
fn corrected(
    predicted: Vec<(UnitId, Why)>,
    corrections: &Corrections,
    inputs: &Inputs,
) -> Vec<(UnitId, Why)> {
    let reported = corrections
        .taken
        .iter()
        .filter(|(_, taken)| **taken)
        .map(|(&unit, _)| (unit, Why::Reported));
    let kept = predicted.into_iter().filter(|(unit, _)| !corrections.taken.contains_key(unit));
    let mut order: Vec<_> =
        kept.chain(reported).filter(|&(unit, _)| inputs.units[unit].matters()).collect();
    // The order of weak definitions is the host's. But among members it follows their archives, so
    // that a change in which host function calls which does not change the device link.
    for members in order.split_mut(|&(_, why)| why == Why::Named) {
        members.sort_by_key(|&(unit, _)| unit);
    }
    order
}
