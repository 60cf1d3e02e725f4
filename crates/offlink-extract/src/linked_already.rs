//! Leaves alone the device code that `nvcc -dlink`, clang's old driver or offlink itself has linked.
//!
//! An object still carries its device code then. What shows that it is done is another object, which
//! defines the symbols that it leaves to the device link, or walks the table of kernels.

use foldhash::HashSet;
use offlink_formats::entries::SectionName;
use offlink_formats::{DeviceCode, read_symbols};

use crate::error::Problem;
use crate::unit::{ByUnit, Unit, UnitId};

/// Takes away the images that are done with. Returns the object that walks the table, if there is one.
pub(crate) fn retire(units: &mut ByUnit<Unit>) -> Option<UnitId> {
    if !units.iter().any(|unit| unit.code.matters()) {
        return None;
    }
    let mut defined = HashSet::default();
    let mut registration = None;
    for (id, unit) in units.iter_enumerated().filter(|(_, unit)| unit.code.has_finished_code) {
        for symbol in read_symbols(unit.bytes).ok().flatten().unwrap_or_default() {
            if symbol.provides() {
                defined.insert(symbol.name);
            } else if unit.required && SectionName::bounded_by(symbol.name).is_some() {
                registration = Some(id);
            }
        }
    }
    for unit in units.iter_mut() {
        let required = || unit.code.hooks.iter().filter(|hook| hook.is_required);
        let done = required().filter(|hook| defined.contains(hook.name)).count();
        if done > 0 && done < required().count() {
            unit.damage = Some(Problem::PartlyLinked);
        } else if done > 0 {
            let DeviceCode { images, hooks, has_finished_code, .. } = &mut unit.code;
            // The images of the new driver, which `ld -r` may have put beside them, are still to do.
            images.retain(|image| !image.is_foreign);
            hooks.clear();
            *has_finished_code = true;
        }
        if registration.is_some() {
            unit.code.images.retain(|image| image.is_foreign);
        }
    }
    registration
}
