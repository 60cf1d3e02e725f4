//! Makes one symbol of the equal literals of several files.
//!
//! The whole link merges them, and programs rely on it: with `inline constexpr const char *RED = "red"`
//! in a header, each file has its own literal and expects one address. So they are named after their
//! contents, and then resolved like an inline variable.

use foldhash::HashMap;
use offlink_bitcode::{Linkage, Visibility};

use crate::graph::{Global, Graph};

const NAME_PREFIX: &str = "__offlink_literal_";

pub(crate) fn name_by_contents(graph: &mut Graph) {
    let mut by_contents: HashMap<u128, Vec<(usize, usize)>> = HashMap::default();
    for (module_index, module) in graph.modules.iter().enumerate() {
        for (index, global) in module.globals.iter().enumerate() {
            let Some(digest) = contents_of_literal(global) else { continue };
            let equals = by_contents.entry(digest).or_default();
            match equals.last_mut() {
                // A module can define a name only once.
                Some((last_module, chosen)) if *last_module == module_index => {
                    if is_text_of_the_source(global) {
                        *chosen = index;
                    }
                }
                _ => equals.push((module_index, index)),
            }
        }
    }
    for (digest, equals) in by_contents.into_iter().filter(|(_, equals)| equals.len() > 1) {
        let name = format!("{NAME_PREFIX}{digest:032x}").into_bytes().leak();
        for (module_index, index) in equals {
            let global = &mut graph.modules[module_index].globals[index];
            global.name = name;
            global.linkage = Linkage::LinkOnceOdr;
            global.visibility = Visibility::Hidden;
        }
    }
}

/// Clang makes one of these per file and text. Its other constants, such as the initial value of a local
/// array, have no address that a program can compare.
pub(crate) fn is_text_of_the_source(global: &Global) -> bool {
    const PREFIXES: [&str; 5] =
        [".str", NAME_PREFIX, "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"];
    PREFIXES.iter().any(|prefix| global.name.starts_with(prefix.as_bytes()))
}

fn contents_of_literal(global: &Global) -> Option<u128> {
    // An alignment that is not stated cannot be compared with the others.
    if !global.is_literal || global.alignment.is_none() || !global.body.uses.is_empty() {
        return None;
    }
    Some(global.body.fingerprint.as_ref()?.digest)
}
