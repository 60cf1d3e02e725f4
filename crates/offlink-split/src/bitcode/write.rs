//! Writes the bitcode that the plan of a slice describes.

use offlink_bitcode::{Global, Member, Slice, StandIn};
use offlink_formats::stand_in::PROBE;

use super::File;
use crate::edit::{Edit, Fate};
use crate::reason::WholeReason;
use crate::slices::SlicePlan;

pub(super) fn slice(file: &File, plan: &SlicePlan) -> Result<Vec<u8>, WholeReason> {
    let source = file.source()?;
    if let Some(index) = plan.probe_of {
        let probe = StandIn { index, reservation: None, probe: Some(PROBE.as_bytes()) };
        return source.write_stand_in(probe).map_err(|error| file.unreadable(error));
    }
    let mut members = Vec::with_capacity(plan.members.len());
    for &(index, ref edit) in &plan.members {
        let mut global = source.module.globals[index as usize].clone();
        apply(edit, &mut global);
        let (description, only_traps) = (edit.description, edit.only_traps);
        members.push(Member { index, global, description, only_traps });
    }
    let slice = Slice {
        members,
        substitutions: plan.substitutions.clone(),
        has_loose_descriptions: plan.has_loose_descriptions,
    };
    source.write(&slice).map_err(|error| file.unreadable(error))
}

fn apply(edit: &Edit, global: &mut Global) {
    if edit.fate == Fate::Declared && global.is_definition() {
        global.declare();
    }
    if let Some(name) = &edit.name {
        global.rename(name.clone());
    }
    if let Some(linkage) = edit.linkage {
        global.set_linkage(linkage);
    }
    if let Some(visibility) = edit.visibility {
        global.set_visibility(visibility);
    }
    if let Some(alignment) = edit.alignment {
        global.set_alignment(alignment);
    }
    if edit.is_seen_outside {
        global.name_address();
    }
    if edit.becomes_writable {
        global.make_writable();
    }
    if edit.never_recurses {
        global.rule_out_recursion();
    }
    if edit.only_traps {
        global.remove_personality();
    }
    if edit.becomes_ptx_kernel {
        global.mark_ptx_kernel();
    }
}
