//! Decides what is in the link, for the host and the device together.
//!
//! The host linker's choice gives the jobs their inputs. Device code may then need a member that
//! the host leaves out; if that member registers anything, the host is made to take it with `-u`,
//! which may bring further members. So it is with all members from nvcc, as `nvcc -dlink` takes them
//! whether or not anything refers to them. This repeats until nothing is added.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use foldhash::HashSet;
use indexmap::IndexSet;
use offlink_args::{LinkerLine, Meaning, os};
use offlink_extract::{HostLinker as _, Inputs, Resolver, Unit, UnitId, Why, keep};
use offlink_formats::{DeviceCode, OffloadKind, Target};
use offlink_plan::{Job, Role, Source, plan_jobs};

use super::device::DeviceInputs;
use super::{Link, compatibility};
use crate::diagnostic::Result;

/// What the host linker has reported against the prediction: whether it takes each of these units.
pub type Corrections = BTreeMap<UnitId, bool>;

pub struct Selection<'link> {
    pub inputs: &'link Inputs,
    /// What the host linker takes, of the units that matter to the device link, in link order.
    /// These are also the first sources of the jobs.
    pub taken: Vec<(&'link Unit, Why)>,
    /// The symbols by which the host linker is made to take further members.
    pub forced: IndexSet<&'static [u8]>,
    pub jobs: Vec<Job<'link>>,
}

impl<'link> Selection<'link> {
    /// Records in `expected` which units the host linker will take, also if one is unusable.
    pub fn new(
        link: &Link,
        inputs: &'link Inputs,
        device_inputs: &'link DeviceInputs,
        corrections: &Corrections,
        expected: &mut Vec<bool>,
    ) -> Result<Self> {
        let resolver = inputs
            .has_optional_device_code()
            .then(|| Resolver::new(inputs, link.line, link.linker.flavor()));
        let mut forced = IndexSet::new();
        loop {
            let predicted = match &resolver {
                Some(resolver) => resolver.predict(&Vec::from_iter(forced.iter().copied())),
                None => inputs.required().map(|unit| (unit, Why::Named)).collect(),
            };
            let order = corrected(predicted, corrections, inputs);
            *expected = vec![false; inputs.units.len()];
            order.iter().for_each(|&(unit, _)| expected[unit] = true);
            let taken: Vec<_> =
                order.iter().map(|&(unit, why)| (&inputs.units[unit], why)).collect();
            compatibility::check_units(inputs, &taken)?;

            let left = (0..inputs.units.len())
                .filter(|&unit| !expected[unit] && inputs.units[unit].matters());
            let units: Vec<UnitId> = order.iter().map(|&(unit, _)| unit).chain(left).collect();
            let by_force = order
                .iter()
                .filter(|(_, why)| matches!(why, Why::Defines(name) if forced.contains(name)));
            let is_forced: HashSet<UnitId> = by_force.map(|&(unit, _)| unit).collect();
            let source = |&id: &UnitId| {
                let unit = &inputs.units[id];
                let role = match (expected[id], unit.required) {
                    (true, true) => Role::Named,
                    (true, false) if is_forced.contains(&id) => Role::Forced,
                    (true, false) => Role::Taken,
                    (false, _) => Role::Available,
                };
                Source { name: &unit.origin, code: &unit.code, role }
            };
            let sources: Vec<_> = units.iter().map(source).chain(device_inputs.sources()).collect();
            let roots = |target: &Target| {
                let options = &device_inputs.settings(&target.triple).options;
                options
                    .linker
                    .values(Meaning::Undefined)
                    .map(|name| name.as_bytes().into())
                    .collect()
            };
            let jobs = match link.options.override_images.is_empty() {
                true => plan_jobs(&sources, &link.options.should_extract, &roots)?,
                false => Vec::new(),
            };

            let known = forced.len();
            let needed = jobs
                .iter()
                .flat_map(|job| &job.inputs)
                .filter(|input| input.source.role == Role::Available);
            for input in needed.filter(|input| input.source.code.registers_anything()) {
                match resolver
                    .as_ref()
                    .and_then(|resolver| resolver.unique_symbol(units[input.index]))
                {
                    Some(name) => drop(forced.insert(name)),
                    // Then whichever member has these entries first serves as well.
                    None => forced.extend(input.source.code.entry_symbols.iter().copied()),
                }
            }
            if let Some(resolver) = &resolver {
                let left = units[order.len()..].iter().map(|&unit| &inputs.units[unit].code);
                forced.extend(nvcc_members(left, &jobs, resolver));
            }
            if forced.len() == known {
                return Ok(Self { inputs, taken, forced, jobs });
            }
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
    let reported =
        corrections.iter().filter(|(_, taken)| **taken).map(|(&unit, _)| (unit, Why::Reported));
    let kept = predicted.into_iter().filter(|(unit, _)| !corrections.contains_key(unit));
    let mut order: Vec<_> =
        kept.chain(reported).filter(|&(unit, _)| inputs.units[unit].matters()).collect();
    // The order of weak definitions is the host's. But among members it follows their archives, so
    // that a change in which host function calls which does not change the device link.
    for members in order.split_mut(|&(_, why)| why == Why::Named) {
        members.sort_by_key(|&(unit, _)| unit);
    }
    order
}
