//! Module flags. LTO merges those of all modules, and applies the result to all code.

use std::collections::BTreeMap;

use offlink_bitcode::Operand;

use crate::graph::{Graph, ModuleId};
use crate::reason::WholeReason;

/// Flags that a piece may see otherwise than the whole link.
const FREE_FLAGS: [&str; 12] = [
    // They only turn on OpenMP's optimisations, and each module with OpenMP code has them.
    "openmp",
    "openmp-device",
    // The linker's `-shared` overrides them.
    "PIC Level",
    "PIE Level",
    // Defaults for functions that LLVM makes itself; all others have attributes.
    "uwtable",
    "frame-pointer",
    // They change only debug information.
    "Dwarf Version",
    "Debug Info Version",
    "debug-info-assignment-tracking",
    // They describe the module's summary, which a piece does not have.
    "EnableSplitLTOUnit",
    "ThinLTO",
    "UnifiedLTO",
];

/// Each flag that all pieces must see, with the first module that has it.
pub(crate) struct ModuleFlags<'link>(Vec<(&'link [u8], ModuleId)>);

impl<'link> ModuleFlags<'link> {
    /// Fails if two modules disagree: the whole link then decides, or reports it.
    pub fn new(graph: &'link Graph) -> Result<Self, WholeReason> {
        let mut values: BTreeMap<&[u8], (&Operand, ModuleId)> = BTreeMap::new();
        for module in graph.module_ids() {
            for (key, value) in &graph[module].flags {
                if FREE_FLAGS.iter().any(|free| free.as_bytes() == key) {
                    continue;
                }
                let (expected, first) = *values.entry(key).or_insert((value, module));
                if expected != value {
                    return Err(WholeReason::ModuleFlag {
                        first: graph[first].origin.into(),
                        second: graph[module].origin.into(),
                        flag: String::from_utf8_lossy(key).into(),
                    });
                }
            }
        }
        Ok(Self(values.into_iter().map(|(key, (_, first))| (key, first)).collect()))
    }

    /// The modules that a piece made of `modules` needs only for their flags. A library's module, for
    /// one, leaves the version of the code object to the program's.
    pub fn missing_from(&self, graph: &Graph, modules: &[ModuleId]) -> Vec<ModuleId> {
        let has =
            |module: ModuleId, key: &[u8]| graph[module].flags.iter().any(|flag| flag.0 == key);
        let missing =
            self.0.iter().filter(|(key, _)| !modules.iter().any(|&module| has(module, key)));
        missing.map(|&(_, first)| first).collect()
    }
}
