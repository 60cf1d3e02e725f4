//! Leaves alone the device code that `nvcc -dlink`, clang's old driver or offlink itself has linked.
//!
//! An object still carries its device code then. What shows that it is done is another object, which
//! defines the symbols that it leaves to the device link, or walks the table of kernels.

use foldhash::HashMap;
use offlink_formats::entries::SectionName;
use offlink_formats::{DeviceCode, read_symbols};

use crate::error::Problem;
use crate::unit::{ByUnit, Unit, UnitId};

/// Takes away the images that are done with. Returns the object that walks the table, if there is one.
pub(crate) fn retire(units: &mut ByUnit<Unit>) -> Option<UnitId> {
    if !units.iter().any(|unit| unit.code.matters()) {
        return None;
    }
    let mut defined = HashMap::default();
    let mut registration = None;
    for (id, unit) in units.iter_enumerated().filter(|(_, unit)| unit.code.has_finished_code) {
        for symbol in read_symbols(unit.bytes).ok().flatten().unwrap_or_default() {
            if symbol.provides() {
                defined.insert(symbol.name, id);
            } else if unit.required && SectionName::bounded_by(symbol.name).is_some() {
                registration = Some(id);
            }
        }
    }
    for id in Vec::from_iter(units.keys()) {
        let required = || units[id].code.hooks.iter().filter(|hook| hook.is_required);
        let linkers = Vec::from_iter(required().filter_map(|hook| defined.get(hook.name)));
        let is_complete = linkers.len() == required().count();
        let linker = linkers.first().map(|&&linker| units[linker].origin.clone());
        let unit = &mut units[id];
        if linker.is_some() && !is_complete {
            unit.damage = Some(Problem::PartlyLinked);
        } else if let Some(linker) = linker {
            let DeviceCode { images, hooks, has_finished_code, linked_before, .. } = &mut unit.code;
            // The images of the new driver, which `ld -r` may have put beside them, are still to do.
            let done = images.extract_if(.., |image| image.is_foreign).collect();
            *linked_before = Some((linker, done));
            hooks.clear();
            *has_finished_code = true;
        }
        if registration.is_some() {
            unit.code.images.retain(|image| image.is_foreign);
        }
    }
    registration
}
