//! Decides whether this link may leave out kernels, and asks which ones no host code can launch.
//!
//! The answer rests on which symbols the output exports. GNU ld also exports those of the libraries
//! that shared libraries need, wherever it finds them. offlink does not search for those: it reads the
//! exports of the output, and links again if one of them leads to a kernel that it left out.

use std::collections::BTreeSet;

use offlink_extract::{Additions, Doubt, HostLinker as _, Reach, Resolver};
use offlink_files::keep;
use offlink_formats::{Content, program};
use offlink_register::Host;

use crate::context::{Link, Purpose};
use crate::diagnostic::Result;
use crate::selection::Selection;

/// The device names of the registered kernels that cannot be launched, or why that is not known.
pub type Kernels = std::result::Result<BTreeSet<&'static [u8]>, Doubt>;

/// What an answer was found from.
pub struct Marking<'link> {
    resolver: Resolver<'link>,
    additions: Additions,
    reach: Reach,
}

/// There are none if no job has bitcode, as nothing could be saved. `exported` is from earlier attempts.
pub fn find<'link>(
    link: &Link,
    selection: &Selection<'link>,
    resolver: Option<Resolver<'link>>,
    exported: &[&'static [u8]],
) -> (Kernels, Option<Marking<'link>>) {
    match mark(link, selection, resolver, exported) {
        Ok(marking) => {
            let kernels = marking.as_ref().map_or_default(|it| registered(&it.reach, selection));
            tracing::info!("registered kernels that cannot be launched: {}", kernels.len());
            let marking = marking.filter(|_| !kernels.is_empty());
            (Ok(kernels), marking)
        }
        Err(doubt) => {
            tracing::info!("every registered kernel is kept, because {doubt}");
            (Err(doubt), None)
        }
    }
}

/// The symbols that the output exports against expectation, if they change the answer.
pub fn missed_exports(link: &Link, selection: &Selection) -> Result<Vec<&'static [u8]>> {
    let Some(Marking { resolver, additions, reach }) = &selection.marking else {
        return Ok(Vec::new());
    };
    // An output that cannot be read is a device, such as /dev/null.
    let exports = program::exports(link.output.contents()?).unwrap_or_default();
    let missed = exports.into_iter().filter(|name| !reach.expects_export(resolver, name));
    // The next attempt overwrites the output.
    let missed = Vec::from_iter(missed.map(|name| keep(name.into())));
    if missed.is_empty() {
        return Ok(missed);
    }
    let mut additions = additions.clone();
    additions.exported.extend(&missed);
    let reach = Reach::new(resolver, link.line, link.linker.flavor(), &additions);
    if reach.map(|reach| registered(&reach, selection)) == selection.unreachable_kernels {
        return Ok(Vec::new());
    }
    tracing::info!("linking again: the host linker exports a symbol that leads to a kernel");
    Ok(missed)
}

fn mark<'link>(
    link: &Link,
    selection: &Selection<'link>,
    resolver: Option<Resolver<'link>>,
    exported: &[&'static [u8]],
) -> std::result::Result<Option<Marking<'link>>, Doubt> {
    if !link.settings.drops_unused_kernels {
        return Err(Doubt::TurnedOff);
    }
    if !matches!(link.purpose, Purpose::Wrapper | Purpose::Linker) || link.options.emit_fatbin_only
    {
        return Err(Doubt::NotFinal);
    }
    let host = Host::of(&link.host).filter(|host| !host.is_coff).ok_or(Doubt::NotElf)?;
    Reach::check(link.line, selection.inputs)?;
    let mut inputs = selection.jobs.iter().flat_map(|job| &job.inputs);
    if !inputs.any(|input| input.image.content() == Content::Bitcode) {
        return Ok(None);
    }
    let flavor = link.linker.flavor();
    let resolver = resolver.unwrap_or_else(|| Resolver::new(selection.inputs, link.line, flavor));
    let additions = Additions {
        taken: Vec::from_iter(selection.taken_ids()),
        forced: Vec::from_iter(selection.forced.iter().copied()),
        called: host.imports(),
        exported: exported.into(),
    };
    let reach = Reach::new(&resolver, link.line, flavor, &additions)?;
    Ok(Some(Marking { resolver, additions, reach }))
}

/// The unreachable kernels, without those of members that the linker could take and is not expected to.
fn registered(reach: &Reach, selection: &Selection) -> BTreeSet<&'static [u8]> {
    let unreachable = reach.unreachable_kernels();
    let names = selection.units().flat_map(|unit| &unit.code.entries).map(|entry| entry.name);
    names.filter(|name| unreachable.contains(name)).collect()
}
