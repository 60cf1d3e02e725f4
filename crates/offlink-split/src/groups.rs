//! Decides which kernels share a piece.
//!
//! A piece costs a process, so small kernels go together. Yet a change to one must leave the other pieces
//! alone, so there is no packing by a running total. Instead a set that is too large is halved by a bit that
//! is drawn from names, and so on. A new kernel changes the piece that it falls into, and at worst halves it.
//!
//! Kernels are told apart first by the large function that they share, then by their source file, and
//! last by their own names. Groups never span archives, so a library has the same pieces in every program.

use std::collections::BTreeMap;

use crate::graph::{GlobalId, ModuleId};
use crate::names::{stable_hash, without_volatile_parts};
use crate::program::Program;
use crate::request::SplitMode;
use crate::roots::Unit;

/// A set is parted only if its own work is this many times what both parts would have to repeat.
const OWN_PER_SHARED: u64 = 3;
/// The number of draws by which units are told apart.
const LEVELS: usize = 3;

/// What one piece is to own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    /// Drawn from what it owns, so that an edit of the code does not change it.
    pub name: String,
    /// In an order that does not depend on where in their files they are.
    pub roots: Vec<GlobalId>,
    /// The modules whose data it owns.
    pub data_of: Vec<ModuleId>,
    /// The function that is its only root, if other pieces get a stand-in for that.
    pub probed: Option<GlobalId>,
}

impl Group {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn of(mut units: Vec<&Unit>) -> Self {
        units.sort_by_key(|unit| (unit.source, unit.identity));
        let first = units.iter().map(|unit| unit.identity).min().unwrap_or(0);
        Self {
            name: format!("{first:016x}"),
            roots: units.iter().flat_map(|unit| &unit.roots).copied().collect(),
            data_of: units.iter().filter(|unit| unit.is_data).map(|unit| unit.module).collect(),
            probed: None,
        }
    }

    fn of_probed(program: &Program, function: GlobalId) -> Self {
        let name = format!("{:016x}", stable_hash(&[program.graph[function].name]));
        Self { name, roots: vec![function], data_of: Vec::new(), probed: Some(function) }
    }

    /// The modules that it has roots of, in the order of those.
    pub fn home(&self) -> Vec<ModuleId> {
        let modules: indexmap::IndexSet<_> = self.roots.iter().map(|id| id.module).collect();
        modules.into_iter().collect()
    }

    pub fn absorb(&mut self, other: Self) {
        self.roots.extend(other.roots);
        self.data_of.extend(other.data_of);
    }
}

/// What each piece owns. The functions that are compiled once come first. Data that needs no code comes last, apart
/// from all code.
pub(crate) fn group(program: &Program, units: &[Unit], piece_size: u64) -> Vec<Group> {
    let mut kept_apart: BTreeMap<_, Vec<&Unit>> = BTreeMap::new();
    for unit in units {
        let place =
            if unit.has_code { (false, compartment(program, unit.module)) } else { (true, 0) };
        kept_apart.entry(place).or_default().push(unit);
    }
    let probed = program.compiled_once.iter().map(|&function| Group::of_probed(program, function));
    let mut divider = Divider { program, piece_size, groups: probed.collect() };
    for units in kept_apart.into_values() {
        divider.divide(units, 0);
    }
    divider.groups
}

/// Only modules with the same number share a group.
pub(crate) fn compartment(program: &Program, module: ModuleId) -> usize {
    match program.settings.mode {
        SplitMode::Max => module.0,
        SplitMode::Auto | SplitMode::Off => program.graph[module].archive,
    }
}

struct Divider<'a> {
    program: &'a Program<'a>,
    piece_size: u64,
    groups: Vec<Group>,
}

impl Divider<'_> {
    /// The work of `units`, and the most that they may have and stay together.
    fn work_and_limit<'u>(&self, units: impl IntoIterator<Item = &'u &'u Unit>) -> (u64, u64) {
        let (mut work, mut limit) = (0, self.piece_size);
        for unit in units {
            work += unit.load.own;
            limit = limit.max(OWN_PER_SHARED * unit.load.shared);
        }
        (work, limit)
    }

    fn draw(&self, unit: &Unit, level: usize) -> u64 {
        match (level, unit.load.largest_shared) {
            (0, Some(function)) if OWN_PER_SHARED * unit.load.shared > self.piece_size => {
                stable_hash(&[&without_volatile_parts(self.program.graph[function].name)])
            }
            (0, _) => 0,
            (1, _) => unit.source,
            _ => unit.identity,
        }
    }

    /// Those with one draw at this level stay together, unless they are too large by themselves.
    fn divide(&mut self, units: Vec<&Unit>, level: usize) {
        let (work, mut limit) = self.work_and_limit(&units);
        // A large function is no reason to keep its callers with the kernels that do not call it.
        if level == 0 {
            limit = self.piece_size;
        }
        if work <= limit || level == LEVELS {
            self.groups.push(Group::of(units));
            return;
        }
        let mut clusters: BTreeMap<u64, Vec<&Unit>> = BTreeMap::new();
        for unit in units {
            clusters.entry(self.draw(unit, level)).or_default().push(unit);
        }
        let mut small = Vec::new();
        for (draw, cluster) in clusters {
            let (work, limit) = self.work_and_limit(&cluster);
            if 2 * work > limit {
                self.divide(cluster, level + 1);
            } else {
                small.push((draw, cluster));
            }
        }
        self.halve(&small, 1 << (u64::BITS - 1));
    }

    /// `clusters` are sorted by their draws, which agree above `bit`.
    fn halve(&mut self, clusters: &[(u64, Vec<&Unit>)], bit: u64) {
        let units = || clusters.iter().flat_map(|(_, cluster)| cluster);
        let (work, limit) = self.work_and_limit(units());
        if work > limit && clusters.len() > 1 {
            let (low, high) =
                clusters.split_at(clusters.partition_point(|(draw, _)| draw & bit == 0));
            self.halve(low, bit >> 1);
            self.halve(high, bit >> 1);
        } else if !clusters.is_empty() {
            self.groups.push(Group::of(units().copied().collect()));
        }
    }
}
