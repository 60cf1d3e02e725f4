//! Refuses objects that would link and then fail at run time.

use indexmap::IndexMap;
use offlink_extract::{Inputs, Unit, Why};
use offlink_formats::entries::{Layout, Table};
use offlink_formats::{Family, Image, OffloadKind};

use crate::diagnostic::{Diagnostic, Result};
use crate::names::readable;

/// Checks the units that the host linker takes.
pub fn check_units(inputs: &Inputs, taken: &[(&Unit, Why)]) -> Result<()> {
    let units = || taken.iter().map(|&(unit, _)| unit);
    units().try_for_each(Unit::check)?;
    units().try_for_each(check_old_openmp)?;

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
            first_users[..index].iter().find(|((_, other), _)| clashes(other))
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

/// Such code was built for a device runtime whose interface has changed since.
fn check_old_openmp(unit: &Unit) -> Result<()> {
    let is_old = |image: &&Image| image.is_foreign && image.kind == Some(OffloadKind::OpenMp);
    match unit
        .code
        .images
        .iter()
        .filter(is_old)
        .find(|image| image.target.triple.family() != Family::Cpu)
    {
        Some(image) => {
            let message = format!(
                "{}: its OpenMP code for {} is from clang's old driver, and today's runtime cannot load it",
                unit.origin, image.target
            );
            Err(Diagnostic::new(message).help("compile it again with clang 19 or later"))
        }
        None => Ok(()),
    }
}
