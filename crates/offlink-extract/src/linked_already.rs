//! Leaves alone the objects that `nvcc -dlink`, clang's old driver or an earlier `-r` has linked.
//!
//! Such an object still carries its device code. What shows that it is done is that another object
//! defines the symbols that it leaves to the device link.

use foldhash::HashSet;
use offlink_formats::{DeviceCode, read_symbols};

use crate::inputs::Unit;

pub(crate) fn retire(units: &mut [Unit]) {
    if units.iter().all(|unit| unit.code.hooks.is_empty()) {
        return;
    }
    let finished = units.iter().filter(|unit| unit.code.has_finished_code);
    let symbols =
        finished.flat_map(|unit| read_symbols(unit.bytes).ok().flatten().unwrap_or_default());
    let defined: HashSet<_> =
        symbols.filter(|symbol| symbol.provides()).map(|symbol| symbol.name).collect();
    for unit in units {
        let required = || unit.code.hooks.iter().filter(|hook| hook.is_required);
        let done = required().filter(|hook| defined.contains(hook.name)).count();
        if done > 0 && done < required().count() {
            unit.damage = Some("only part of its device code is linked already; link the objects that it was made of".into());
        } else if done > 0 {
            let DeviceCode { images, hooks, has_finished_code, .. } = &mut unit.code;
            // The images of the new driver, which `ld -r` may have put beside them, are still to do.
            images.retain(|image| !image.is_foreign);
            hooks.clear();
            *has_finished_code = true;
        }
    }
}
