//! A directed graph with numbered nodes, and what its roots lead to.

#[derive(Default)]
pub(super) struct Graph {
    /// For each node, its newest edge.
    newest: Vec<Option<u32>>,
    edges: Vec<Edge>,
    roots: Vec<usize>,
}

struct Edge {
    to: u32,
    /// The edge before it from the same node.
    previous: Option<u32>,
}

pub(super) struct Marks(Vec<bool>);

impl Graph {
    /// Returns the number of the first.
    pub fn add_nodes(&mut self, count: usize) -> usize {
        let first = self.newest.len();
        self.newest.resize(first + count, None);
        first
    }

    pub fn add_edge(&mut self, from: usize, to: usize) {
        let previous = self.newest[from].replace(self.edges.len() as u32);
        self.edges.push(Edge { to: to as u32, previous });
    }

    pub fn add_root(&mut self, node: usize) {
        self.roots.push(node);
    }

    pub fn mark(self) -> Marks {
        let mut marks = vec![false; self.newest.len()];
        let mut pending = self.roots;
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut marks[node], true) {
                continue;
            }
            let mut next = self.newest[node];
            while let Some(number) = next {
                let edge = &self.edges[number as usize];
                pending.push(edge.to as usize);
                next = edge.previous;
            }
        }
        Marks(marks)
    }
}

impl Marks {
    pub fn has(&self, node: usize) -> bool {
        self.0[node]
    }
}
