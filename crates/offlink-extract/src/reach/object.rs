//! One object's part of the graph: what its sections refer to, and what it defines and registers.

use foldhash::HashSet;

use super::graph::Graph;
use crate::resolve::{BySymbol, SymbolId};

/// A section's index, or a higher number for a part of one.
pub(super) type Node = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Own(Node),
    Name(SymbolId),
}

impl Target {
    /// Its number in the graph of the link, where the object's nodes start at `first`.
    pub fn node(self, first: usize) -> usize {
        match self {
            Self::Own(node) => first + node as usize,
            Self::Name(name) => name.into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Object {
    pub node_count: Node,
    pub edges: Vec<(Node, Target)>,
    pub roots: Vec<Target>,
    pub definitions: Vec<Definition>,
    /// The device name of each entry, with the handle if it is a kernel's.
    pub entries: Vec<(&'static [u8], Option<Target>)>,
    /// The sections of those entries. They lead nowhere.
    pub tables: Vec<Node>,
}

/// A global symbol in a section.
pub(super) struct Definition {
    pub name: SymbolId,
    pub node: Node,
    pub can_be_exported: bool,
}

impl Object {
    /// The handles that are global symbols.
    pub fn named_handles(&self) -> impl Iterator<Item = SymbolId> {
        self.entries.iter().filter_map(|(_, handle)| match handle {
            Some(Target::Name(name)) => Some(*name),
            _ => None,
        })
    }

    /// Returns the number of its first node.
    pub fn add_to(
        &self,
        graph: &mut Graph,
        is_exported: &BySymbol<bool>,
        named_handles: &HashSet<SymbolId>,
    ) -> usize {
        let first = graph.add_nodes(self.node_count as usize);
        for &(from, to) in &self.edges {
            graph.add_edge(Target::Own(from).node(first), to.node(first));
        }
        for root in &self.roots {
            graph.add_root(root.node(first));
        }
        for &Definition { name, node, can_be_exported } in &self.definitions {
            let node = Target::Own(node).node(first);
            graph.add_edge(name.into(), node);
            // A handle may be reached under another name, or from within its section.
            if named_handles.contains(&name) {
                graph.add_edge(node, name.into());
            }
            if can_be_exported && is_exported[name] {
                graph.add_root(node);
            }
        }
        first
    }

    pub fn add_node(&mut self) -> Node {
        self.node_count += 1;
        self.node_count - 1
    }
}
