//! A job's modules with their symbols resolved, as the whole link would resolve them.

use foldhash::{HashMap, HashSet};
use offlink_bitcode::{Bitcode, Global, GlobalKind, Graph, Linkage, Module, Operand, Visibility};
use offlink_formats::Family;
use rayon::prelude::*;

use super::hazards;
use crate::{Job, JobInput};

/// Where LLVM 19 and 20 list NVPTX's kernels.
pub(super) const ANNOTATIONS: &str = "nvvm.annotations";
/// Memory that lives for one work-group: LDS, or `__shared__`.
const GROUP_MEMORY: u64 = 3;
/// Clang defines it alike in each file with a reduction.
const REDUCTION_SCRATCH: &[u8] = b"__openmp_nvptx_data_transfer_temporary_storage";

/// One module.
pub(super) struct Unit<'link> {
    pub source: &'link str,
    pub file: Bitcode<'static>,
    pub module: Module<'static>,
    pub graph: Graph,
    /// Whether it is OpenMP's device runtime.
    pub is_runtime: bool,
    kernels: HashSet<usize>,
    /// For each global that is not local, its index in [`Program::names`].
    names: Vec<Option<usize>>,
}

/// One global of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Node {
    pub unit: usize,
    pub index: usize,
}

impl Node {
    pub fn sibling(self, index: u32) -> Self {
        Self { index: index as usize, ..self }
    }
}

/// What the modules together say about one name.
pub(super) struct Name {
    pub text: &'static [u8],
    pub definitions: Vec<Node>,
    pub winner: Option<Node>,
    /// The strictest of all mentions.
    pub visibility: Visibility,
    /// Whether the image defines it whether or not anything uses it.
    pub is_export: bool,
    address_is_unnamed: bool,
}

pub(super) struct Program<'link> {
    pub family: Family,
    pub units: Vec<Unit<'link>>,
    pub names: Vec<Name>,
}

impl<'link> Unit<'link> {
    fn read(input: &JobInput<'link>) -> Result<Self, String> {
        let source = input.source.name;
        let unreadable = |error| format!("{source}: {error}");
        let file = Bitcode::parse(input.image.bytes()).map_err(unreadable)?;
        let [module] = file
            .modules()
            .map_err(unreadable)?
            .try_into()
            .map_err(|_| format!("{source} has several modules"))?;
        let module: Module = module;
        let graph = module.graph().map_err(unreadable)?;
        let annotated = graph.metadata.get(ANNOTATIONS).unwrap_or_default().iter().filter_map(
            |node| match &node[..] {
                [Operand::Global(index), keys @ ..]
                    if keys.contains(&Operand::Text("kernel".into())) =>
                {
                    Some(*index)
                }
                _ => None,
            },
        );
        let kernels: HashSet<_> = annotated
            .chain((0..module.globals.len()).filter(|&index| module.globals[index].is_kernel()))
            .collect();
        let starts_regions = module
            .globals
            .iter()
            .any(|global| global.name == b"__kmpc_target_init" && global.is_definition());
        let is_runtime =
            starts_regions && kernels.is_empty() && !input.source.code.registers_anything();
        let unit = Self { source, file, module, graph, is_runtime, kernels, names: Vec::new() };
        hazards::in_unit(&unit).map(|()| unit)
    }
}

impl<'link> Program<'link> {
    pub fn read(job: &Job<'link>, registered: &HashSet<&[u8]>) -> Result<Self, String> {
        let units: Vec<_> = job.inputs.par_iter().map(Unit::read).collect();
        let units = units.into_iter().collect::<Result<_, _>>()?;
        let mut program = Self { family: job.target.triple.family(), units, names: Vec::new() };
        program.gather_names();
        for index in 0..program.names.len() {
            let rank = |&&node: &&Node| match program.global(node).linkage() {
                Linkage::External => 0,
                Linkage::Common => 1,
                _ => 2,
            };
            let winner = program.names[index].definitions.iter().min_by_key(rank).copied();
            let is_export = winner
                .is_some_and(|winner| program.is_export(&program.names[index], winner, registered));
            (program.names[index].winner, program.names[index].is_export) = (winner, is_export);
        }
        hazards::in_program(&program).map(|()| program)
    }

    fn gather_names(&mut self) {
        let mut indices = HashMap::default();
        for (unit_index, unit) in self.units.iter_mut().enumerate() {
            for (index, global) in unit.module.globals.iter().enumerate() {
                if global.linkage().is_local() || global.name.starts_with(b"llvm.") {
                    unit.names.push(None);
                    continue;
                }
                let at = *indices.entry(global.name).or_insert(self.names.len());
                if at == self.names.len() {
                    let (visibility, text) = (Visibility::Default, global.name);
                    self.names.push(Name {
                        text,
                        definitions: Vec::new(),
                        winner: None,
                        visibility,
                        is_export: false,
                        address_is_unnamed: true,
                    });
                }
                let name = &mut self.names[at];
                if name.visibility != Visibility::Hidden
                    && global.visibility() != Visibility::Default
                {
                    name.visibility = global.visibility();
                }
                name.address_is_unnamed &= global.has_unnamed_address();
                if global.is_definition() && global.linkage() != Linkage::AvailableExternally {
                    name.definitions.push(Node { unit: unit_index, index });
                }
                unit.names.push(Some(at));
            }
        }
    }

    fn is_export(&self, name: &Name, winner: Node, registered: &HashSet<&[u8]>) -> bool {
        let is_omittable = name.definitions.iter().all(|&node| self.global(node).is_omittable());
        self.is_kernel(winner)
            || registered.contains(name.text)
            || name.visibility != Visibility::Hidden
                && !is_omittable
                && !self.is_group_memory(winner)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        (0..self.units.len()).flat_map(|unit| self.nodes_of(unit))
    }

    pub fn nodes_of(&self, unit: usize) -> impl Iterator<Item = Node> + use<> {
        (0..self.units[unit].module.globals.len()).map(move |index| Node { unit, index })
    }

    pub fn global(&self, node: Node) -> &Global<'static> {
        &self.units[node.unit].module.globals[node.index]
    }

    pub fn body(&self, node: Node) -> &offlink_bitcode::Node {
        &self.units[node.unit].graph.nodes[node.index]
    }

    pub fn name_of(&self, node: Node) -> Option<&Name> {
        self.units[node.unit].names[node.index].map(|index| &self.names[index])
    }

    /// The definition that `node` stands for in the whole link: itself, or its name's winner.
    pub fn resolve(&self, node: Node) -> Option<Node> {
        self.name_of(node)
            .and_then(|name| name.winner)
            .or(self.global(node).is_definition().then_some(node))
    }

    /// Whether `node` is the definition of an export.
    pub fn exports(&self, node: Node) -> bool {
        self.name_of(node).is_some_and(|name| name.is_export && name.winner == Some(node))
    }

    pub fn is_kernel(&self, node: Node) -> bool {
        self.units[node.unit].kernels.contains(&node.index)
    }

    pub fn is_code(&self, node: Node) -> bool {
        self.global(node).kind != GlobalKind::Variable
    }

    /// A list such as `llvm.used`.
    pub fn is_list(&self, node: Node) -> bool {
        !self.is_code(node) && self.global(node).name.starts_with(b"llvm.")
    }

    fn is_group_memory(&self, node: Node) -> bool {
        self.family != Family::Cpu && self.global(node).address_space() == GROUP_MEMORY
    }

    /// Whether a piece may have a copy of its own of this resolved definition.
    pub fn is_copyable(&self, node: Node) -> bool {
        let global = self.global(node);
        let is_anonymous = self.name_of(node).map_or(global.has_unnamed_address(), |name| {
            name.address_is_unnamed && !name.is_export
        });
        // A kernel's whole call tree is in one piece, and so is every use of its group's memory.
        self.is_code(node) && !self.is_kernel(node)
            || self.is_group_memory(node)
            || global.is_fixed() && is_anonymous
    }

    /// Whether `copy` does what the `winner` of its name does, so that a piece need not depend on
    /// the winner's file. This trusts the one-definition rule, but not across a file's own state.
    pub fn can_stand_in(&self, copy: Node, winner: Node) -> bool {
        let is_odr =
            |node| matches!(self.global(node).linkage(), Linkage::LinkOnceOdr | Linkage::WeakOdr);
        match (self.body(copy).integer, self.body(winner).integer) {
            (None, None) if self.global(copy).name == REDUCTION_SCRATCH => true,
            (None, None) => {
                [copy, winner].into_iter().all(|node| is_odr(node) && !self.uses_file_state(node))
            }
            (own, winning) => own == winning && self.global(copy).is_fixed(),
        }
    }

    /// Whether `start` reaches a `static` that is not just a copy, through `static`s alone.
    fn uses_file_state(&self, start: Node) -> bool {
        let (mut pending, mut seen) = (vec![start], HashSet::default());
        while let Some(node) = pending.pop() {
            for &(index, how) in &self.body(node).uses {
                let used = node.sibling(index);
                if self.global(used).linkage().is_local() {
                    let has_identity = self.is_code(used) && how != offlink_bitcode::Use::Call
                        || self.is_group_memory(used);
                    if has_identity || !self.is_copyable(used) {
                        return true;
                    }
                    pending.extend(seen.insert(index).then_some(used));
                }
            }
        }
        false
    }
}
