//! The list of the CUDA modules that a device link has had. nvlink leaves those alone, so that nvcc can
//! link the output of a device link with its inputs.

use bstr::ByteSlice;

use crate::elf::Elf;

/// The section that has the id of each module, and `def ID` for each that has been linked.
pub const SECTION: &str = "__nv_module_id";

const LINKED: &[u8] = b"def ";
/// These ids are of no module. They stand around offlink's part of a program's list.
const OWN_START: &[u8] = b"_offlink_start";
const OWN_END: &[u8] = b"_offlink_end";

/// The contents of the section for the modules `ids`.
pub fn write(ids: &[&[u8]]) -> Vec<u8> {
    [&[OWN_START], ids, &[OWN_END]]
        .concat()
        .iter()
        .flat_map(|id| [LINKED, id, b"\0"].concat())
        .collect()
}

/// Whether `nvcc -dlink` has linked device code in `file`.
pub(crate) fn has_any_of_nvcc(file: &Elf) -> bool {
    let text = file.contents_by_name(SECTION).unwrap_or_default();
    let mut is_own = false;
    for id in text.split_str("\0").filter_map(|entry| entry.strip_prefix(LINKED)) {
        match id {
            OWN_START => is_own = true,
            OWN_END => is_own = false,
            _ if !is_own => return true,
            _ => {}
        }
    }
    false
}
