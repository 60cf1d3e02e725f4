//! Refuses objects that would link and then fail at run time.

use foldhash::HashSet;
use indexmap::IndexMap;
use offlink_args::Meaning;
use offlink_extract::{Inputs, Unit, Why};
use offlink_formats::entries::{Layout, Table};
use offlink_formats::{Foreign, OffloadKind, read_symbols};

use super::Link;
use crate::diagnostic::{Diagnostic, Result};
use crate::names::readable;

/// Checks the units that the host linker takes.
pub fn check_units(link: &Link, inputs: &Inputs, taken: &[(&Unit, Why)]) -> Result<()> {
    let units = || taken.iter().map(|&(unit, _)| unit);
    units().try_for_each(Unit::check)?;
    check_foreign(link, inputs, units().filter(|unit| unit.code.foreign.is_some()).collect())?;

    let mut first_users: IndexMap<(OffloadKind, Table), &Unit> = IndexMap::new();
    for unit in units() {
        for used in unit.code.tables_by_kind() {
            first_users.entry(used).or_insert(unit);
        }
        if let Some(variable) = unit.code.managed.iter().find(|variable| variable.is_static) {
            let message = format!(
                "{}: the static __managed__ variable {} cannot be registered",
                unit.origin,
                readable(variable.pointer)
            );
            return Err(Diagnostic::new(message)
                .note("clang 19 leaves its address out of the table of kernels and variables")
                .help("drop `static`, or compile with clang 20 or later"));
        }
    }
    for (index, (&(kind, table), unit)) in first_users.iter().enumerate() {
        // The linker joins sections by name, and a table cannot have two sizes of entry.
        let clashes =
            |other: &Table| other.section == table.section && other.layout != table.layout;
        if let Some(((_, other_table), other)) =
            first_users[..index].iter().find(|user| clashes(&user.0.1))
        {
            let message = format!(
                "{} is from {} and {} is from {}, which list their kernels in incompatible ways",
                other.origin, other_table.layout, unit.origin, table.layout
            );
            return Err(
                Diagnostic::new(message).help("compile both with the same version of clang")
            );
        }
        if kind == OffloadKind::OpenMp && table.layout != Layout::Llvm19 {
            check_openmp_runtime(inputs, unit, table)?;
        }
    }
    Ok(())
}

/// LLVM 19's runtime crashes on the longer entries.
fn check_openmp_runtime(inputs: &Inputs, unit: &Unit, table: Table) -> Result<()> {
    let is_old = |name: &[u8]| name.starts_with(b"libomptarget.so.1");
    match inputs.libraries.iter().find(|library| library.soname().is_some_and(is_old)) {
        Some(library) => {
            let message = format!(
                "{} is from {}, but {} is from an older LLVM",
                unit.origin,
                table.layout,
                library.path.display()
            );
            Err(Diagnostic::new(message)
                .help("link with the OpenMP runtime of the clang that compiled it"))
        }
        None => Ok(()),
    }
}

/// Such an object refers to symbols that its own device link defines. If they are there, it is done.
fn check_foreign(link: &Link, inputs: &Inputs, foreign: Vec<&Unit>) -> Result<()> {
    if foreign.is_empty() {
        return Ok(());
    }
    let hooks = |bytes: &'static [u8]| {
        let is_hook = |name: &[u8]| {
            name.starts_with(b"__cudaRegisterLinkedBinary") || name.starts_with(b"__hip_fatbin")
        };
        read_symbols(bytes)
            .ok()
            .flatten()
            .unwrap_or_default()
            .into_iter()
            .filter(move |symbol| is_hook(symbol.name))
    };
    let shared =
        inputs.libraries.iter().filter(|library| library.shared).map(|library| library.bytes);
    let files = inputs.units.iter().map(|unit| unit.bytes).chain(shared);
    let defined: HashSet<_> = files
        .flat_map(hooks)
        .filter(|symbol| symbol.provides())
        .map(|symbol| symbol.name)
        .collect();
    for unit in foreign {
        let mut own = hooks(unit.bytes).peekable();
        let is_linked = own.peek().is_some() && own.all(|symbol| defined.contains(symbol.name));
        let (maker, help) = match unit.code.foreign {
            _ if is_linked => continue,
            // That code passes through a relocatable link whole, for a later device link.
            Some(Foreign::Nvcc) if link.line.has(Meaning::Relocatable) => continue,
            Some(Foreign::Nvcc) => (
                "nvcc -dc, or clang's old CUDA driver",
                "add the object that `nvcc -dlink` makes of it, or compile it with clang --offload-new-driver",
            ),
            _ => ("clang's old offload driver", "compile it with --offload-new-driver"),
        };
        let message =
            format!("{}: its device code is from {maker}, which offlink cannot link", unit.origin);
        return Err(Diagnostic::new(message).help(help));
    }
    Ok(())
}
