//! Takes the code out of the kernels that the program can never launch.
//!
//! The host launches a kernel only by a handle that it has registered, and device code only by naming it. The link
//! says what the host can do, and a kernel that any device code names stays, whether or not that code can run.

use std::collections::BTreeSet;

use foldhash::HashMap;
use offlink_bitcode::Node;
use serde::Serialize;

use crate::graph::{Global, Graph, Kind, ModuleId};
use crate::group_memory;
use crate::names::is_of_a_static_kernel;
use crate::request::Settings;

/// The kernels that the host side of a link has no use for.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Droppable {
    /// Whether a kernel that is private to its file, and not registered, never will be.
    pub private_kernels: bool,
    /// The registered kernels whose handles no reachable host code refers to.
    pub unreachable_kernels: BTreeSet<&'static [u8]>,
}

/// Why a kernel cannot be launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Disuse {
    /// The image lacks it.
    #[error("it is private to its file, and not registered")]
    Unregistered,
    /// The runtime has to find it, so the image has it with a body that traps.
    #[error("no reachable host code refers to it")]
    Unreachable,
}

/// A kernel that is not compiled.
#[derive(Clone, Copy, Debug)]
pub struct UnusedKernel {
    /// Its symbol.
    pub name: &'static [u8],
    /// The first input that defines it.
    pub module: ModuleId,
    /// Why it is not.
    pub disuse: Disuse,
}

/// Marks and empties each definition of an unused kernel. Returns those kernels, in link order.
pub(crate) fn empty_kernels(graph: &mut Graph, settings: &Settings) -> Vec<UnusedKernel> {
    let mut unused = HashMap::default();
    for global in graph.modules.iter().flat_map(|module| &module.globals) {
        if let Some(disuse) = disuse_by_host(global, settings) {
            unused.insert(global.name, disuse);
        }
    }
    if unused.is_empty() {
        return Vec::new();
    }
    keep_those_that_device_code_names(graph, &mut unused);
    let is_unused = |global: &Global| is_visible_kernel(global) && unused.contains_key(global.name);
    for name in group_memory::indispensable_kernels(graph, settings, is_unused) {
        unused.remove(name);
    }

    let (mut kernels, mut listed) = (Vec::new(), BTreeSet::new());
    for (index, module) in graph.modules.iter_mut().enumerate() {
        for global in module.globals.iter_mut().filter(|global| is_visible_kernel(global)) {
            let Some(&disuse) = unused.get(global.name) else { continue };
            global.disuse = Some(disuse);
            global.body = Node::default();
            if listed.insert(global.name) {
                kernels.push(UnusedKernel { name: global.name, module: ModuleId(index), disuse });
            }
        }
    }
    kernels
}

fn is_visible_kernel(global: &Global) -> bool {
    global.kind == Kind::Kernel && global.is_definition && !global.linkage.is_local()
}

fn disuse_by_host(global: &Global, settings: &Settings) -> Option<Disuse> {
    if !is_visible_kernel(global) {
        return None;
    }
    if settings.registered.contains(global.name) {
        let is_unreachable = settings.droppable.unreachable_kernels.contains(global.name);
        return is_unreachable.then_some(Disuse::Unreachable);
    }
    let is_private = settings.droppable.private_kernels && is_of_a_static_kernel(global.name);
    is_private.then_some(Disuse::Unregistered)
}

/// It goes by names, as LLVM 19 does not mark the declaration of an NVPTX kernel.
fn keep_those_that_device_code_names(graph: &Graph, unused: &mut HashMap<&[u8], Disuse>) {
    for module in &graph.modules {
        let disuse_of = |global: &Global| unused.get(global.name).copied();
        let disuses = Vec::from_iter(module.globals.iter().map(disuse_of));
        for user in &module.globals {
            let needs_only_symbols = user.needs_only_symbols();
            for &(index, _) in &user.body.uses {
                match disuses[index as usize] {
                    None => {}
                    Some(Disuse::Unreachable) if needs_only_symbols => {}
                    Some(_) => drop(unused.remove(module.globals[index as usize].name)),
                }
            }
        }
    }
}
