//! A job's graph with its symbols resolved, as the whole link would resolve them.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use indexmap::IndexSet;
use offlink_bitcode::{GROUP_MEMORY, Linkage, Use, Visibility};
use offlink_formats::Family;

use crate::graph::{GlobalId, Graph, Kind};
use crate::openmp;
use crate::request::Settings;
use crate::unused::Disuse;

/// What the modules together say about one name.
pub(crate) struct Symbol {
    pub name: &'static [u8],
    /// In link order.
    pub definitions: Vec<GlobalId>,
    pub winner: Option<GlobalId>,
    /// The strictest of all mentions.
    pub visibility: Visibility,
    /// The greatest of all mentions.
    pub alignment: Option<u64>,
    /// Whether the image defines it whether or not anything uses it.
    pub is_export: bool,
}

pub(crate) struct Program<'link> {
    pub graph: &'link Graph<'link>,
    pub settings: &'link Settings<'link>,
    pub symbols: Vec<Symbol>,
    /// The functions that get a piece of their own if the job is cut, and a stand-in in the others.
    pub compiled_once: IndexSet<GlobalId>,
    /// For each global of each module, its index in `symbols`. Local ones and LLVM's own have none.
    symbol_indices: Vec<Vec<Option<usize>>>,
}

impl<'link> Program<'link> {
    pub fn resolve_symbols(graph: &'link Graph, settings: &'link Settings) -> Self {
        let symbol_indices = vec![Vec::new(); graph.modules.len()];
        let (symbols, compiled_once) = Default::default();
        let mut program = Self { graph, settings, symbols, compiled_once, symbol_indices };
        let mut by_name = HashMap::default();
        for id in graph.global_ids() {
            let index = program.add_mention(id, &mut by_name);
            program.symbol_indices[id.module.0].push(index);
        }
        for index in 0..program.symbols.len() {
            program.symbols[index].winner = program.winner_of(&program.symbols[index]);
            program.symbols[index].is_export = program.is_export(&program.symbols[index]);
        }
        program
    }

    fn add_mention(
        &mut self,
        id: GlobalId,
        by_name: &mut HashMap<&'static [u8], usize>,
    ) -> Option<usize> {
        let global = &self.graph[id];
        if global.linkage.is_local() || global.name.starts_with(b"llvm.") {
            return None;
        }
        let index = *by_name.entry(global.name).or_insert(self.symbols.len());
        if index == self.symbols.len() {
            self.symbols.push(Symbol {
                name: global.name,
                definitions: Vec::new(),
                winner: None,
                visibility: Visibility::Default,
                alignment: None,
                is_export: false,
            });
        }
        let symbol = &mut self.symbols[index];
        if symbol.visibility != Visibility::Hidden && global.visibility != Visibility::Default {
            symbol.visibility = global.visibility;
        }
        symbol.alignment = symbol.alignment.max(global.alignment);
        if global.is_definition && !global.is_on_loan() {
            symbol.definitions.push(id);
        }
        Some(index)
    }

    /// The strong definition, else the first common one, else the first.
    fn winner_of(&self, symbol: &Symbol) -> Option<GlobalId> {
        symbol.definitions.iter().copied().min_by_key(|&id| match self.graph[id].linkage {
            Linkage::External => 0,
            Linkage::Common => 1,
            _ => 2,
        })
    }

    fn is_export(&self, symbol: &Symbol) -> bool {
        let Some(winner) = symbol.winner else { return false };
        if self.graph[winner].disuse == Some(Disuse::Unregistered) {
            return false;
        }
        if self.graph[winner].kind == Kind::Kernel || self.settings.registered.contains(symbol.name)
        {
            return true;
        }
        let is_omittable = symbol.definitions.iter().all(|&id| self.graph[id].is_omittable);
        symbol.visibility != Visibility::Hidden && !is_omittable && !self.is_group_memory(winner)
    }

    pub fn symbol_of(&self, id: GlobalId) -> Option<&Symbol> {
        let index = self.symbol_indices[id.module.0][id.index as usize]?;
        Some(&self.symbols[index])
    }

    /// The definition that `id` stands for in the whole link: its name's winner, or itself.
    pub fn resolve(&self, id: GlobalId) -> Option<GlobalId> {
        if let Some(Symbol { winner: Some(winner), .. }) = self.symbol_of(id) {
            return Some(*winner);
        }
        self.graph[id].is_definition.then_some(id)
    }

    /// The definitions that `user` uses.
    pub fn targets_of(&self, user: GlobalId) -> impl Iterator<Item = GlobalId> {
        let uses = self.graph[user].body.uses.iter();
        uses.filter_map(move |&(index, _)| self.resolve(user.sibling(index)))
    }

    /// Whether `id` is the definition of an export.
    pub fn exports(&self, id: GlobalId) -> bool {
        self.symbol_of(id).is_some_and(|symbol| symbol.is_export && symbol.winner == Some(id))
    }

    /// Whether it is an export or a list: what the image has even if nothing uses it.
    pub fn is_root(&self, id: GlobalId) -> bool {
        (self.exports(id) || self.graph[id].is_list()) && !self.is_merged_by_linker(id)
    }

    pub fn roots(&self) -> impl Iterator<Item = GlobalId> {
        self.graph.global_ids().filter(|&id| self.is_root(id))
    }

    /// Whether each piece that still uses it after optimisation defines it, for the last link to choose one.
    /// It is weak and exported, so no piece can take its copy for the one that counts.
    pub fn is_merged_by_linker(&self, id: GlobalId) -> bool {
        let global = &self.graph[id];
        global.name == openmp::RPC_CLIENT
            && self.graph[id.module].is_runtime
            && global.linkage == Linkage::Weak
            && self.exports(id)
    }

    /// For each definition that one of `starts` reaches, the first of them that does.
    pub fn first_to_reach(
        &self,
        starts: impl Iterator<Item = GlobalId>,
    ) -> HashMap<GlobalId, GlobalId> {
        self.first_to_reach_without(starts, |_| false)
    }

    /// The same, as if the definitions that `is_absent` picks did not exist.
    pub fn first_to_reach_without(
        &self,
        starts: impl Iterator<Item = GlobalId>,
        is_absent: impl Fn(GlobalId) -> bool,
    ) -> HashMap<GlobalId, GlobalId> {
        let mut first = HashMap::default();
        for start in starts {
            let mut pending = vec![start];
            while let Some(id) = pending.pop() {
                if !is_absent(id)
                    && let Entry::Vacant(entry) = first.entry(id)
                {
                    entry.insert(start);
                    pending.extend(self.targets_of(id));
                }
            }
        }
        first
    }

    /// Whether `user` gives OpenMP's runtime a function that the compiler outlined for it.
    pub fn hands_to_openmp(&self, user: GlobalId, how: Use) -> bool {
        let Use::Argument { callee, position } = how else { return false };
        openmp::takes_outlined_function(self.graph[user.sibling(callee)].name, position)
    }

    pub fn is_group_memory(&self, id: GlobalId) -> bool {
        self.settings.family != Family::Cpu && self.graph[id].address_space == GROUP_MEMORY
    }
}
