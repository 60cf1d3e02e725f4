//! Decides whether this link may leave out kernels, and asks which ones no host code can launch.

use std::collections::BTreeSet;

use offlink_extract::{Additions, Doubt, HostLinker as _, Reach, Resolver};
use offlink_formats::Content;
use offlink_register::Host;

use crate::context::{Link, Purpose};
use crate::selection::Selection;

/// The device names of the kernels that `selection` registers and cannot launch. It is empty if no
/// job has bitcode, as nothing could be saved.
pub fn kernels(
    link: &Link,
    selection: &Selection,
    resolver: Option<&Resolver>,
) -> Result<BTreeSet<&'static [u8]>, Doubt> {
    let kernels = find(link, selection, resolver);
    match &kernels {
        Ok(names) => tracing::info!("registered kernels that cannot be launched: {}", names.len()),
        Err(doubt) => tracing::info!("every registered kernel is kept, because {doubt}"),
    }
    kernels
}

fn find(
    link: &Link,
    selection: &Selection,
    resolver: Option<&Resolver>,
) -> Result<BTreeSet<&'static [u8]>, Doubt> {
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
        return Ok(BTreeSet::new());
    }
    let resolver = match resolver {
        Some(resolver) => resolver,
        None => &Resolver::new(selection.inputs, link.line, link.linker.flavor()),
    };
    let additions = Additions {
        taken: Vec::from_iter(selection.taken_ids()),
        forced: Vec::from_iter(selection.forced.iter().copied()),
        called: host.imports(),
    };
    let unreachable =
        Reach::new(resolver, link.line, &link.linker, &additions)?.unreachable_kernels();
    // The others are of members that the linker could take, and is not expected to.
    let registered = selection.units().flat_map(|unit| &unit.code.entries).map(|entry| entry.name);
    Ok(registered.filter(|name| unreachable.contains(name)).collect())
}
