//! Tells the splitter which kernels the host side has no use for, and names those that it has not compiled.

use offlink_args::Meaning;
use offlink_extract::Unit;
use offlink_formats::Content;
use offlink_plan::split::{Droppable, UnusedKernel};
use offlink_plan::{Job, Strategy};
use serde::{Deserialize, Serialize};

use crate::context::{Link, Purpose};
use crate::names::readable;
use crate::selection::Selection;

/// A kernel that is not compiled, as the user knows it.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct NamedUnusedKernel {
    pub name: String,
    pub symbol: String,
    pub file: String,
    /// It follows "because".
    pub because: String,
}

pub(super) fn droppable(link: &Link, selection: &Selection) -> Droppable {
    Droppable {
        private_kernels: link.settings.drops_unused_kernels
            && registers_only_by_tables(link, selection),
        unreachable_kernels: selection.unreachable_kernels.clone().unwrap_or_default(),
    }
}

/// Whether the tables of the objects that offlink has read are all that will ever be registered for the images.
fn registers_only_by_tables(link: &Link, selection: &Selection) -> bool {
    let is_final = matches!(link.purpose, Purpose::Wrapper | Purpose::Linker)
        && !link.options.emit_fatbin_only
        && !link.line.has(Meaning::Relocatable);
    // An object that registers by its own calls is covered: all kernels of its images count as registered.
    let has_readable_table = |unit: &Unit| Content::of(unit.bytes) == Content::Elf;
    is_final && !link.line.has(Meaning::Script) && selection.units().all(has_readable_table)
}

/// The kernels of `job` that `strategy` does not compile.
pub fn kernels<'a>(
    job: &'a Job,
    strategy: &'a Strategy,
) -> impl ExactSizeIterator<Item = NamedUnusedKernel> {
    strategy.unused_kernels().iter().map(|&UnusedKernel { name, module, disuse }| {
        NamedUnusedKernel {
            name: readable(name),
            symbol: String::from_utf8_lossy(name).into(),
            file: job.inputs[module.0].source.name().into(),
            because: disuse.to_string(),
        }
    })
}
