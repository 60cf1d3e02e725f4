//! OpenMP's runtime for GPUs. Clang's driver names it on the line; no other driver does.

use std::path::PathBuf;

use offlink_extract::Inputs;
use offlink_formats::{Family, Image, OffloadKind};

use crate::context::Link;
use crate::diagnostic::Result;

/// From LLVM 21 on it is an archive of device code, in a folder for each triple.
pub const FOR_DEVICE_LINKER: &str = "libompdevice.a";

/// Where the LLVM that compiled the inputs has that runtime for each of their GPU triples, if they use it.
pub fn find(link: &Link, inputs: &Inputs) -> Result<Vec<PathBuf>> {
    let is_for_gpu = |image: &&Image| {
        image.kind == Some(OffloadKind::OpenMp) && image.target.triple.family() != Family::Cpu
    };
    let mut triples = indexmap::IndexMap::new();
    for unit in &inputs.units {
        for image in unit.code.images.iter().filter(is_for_gpu) {
            triples.entry(image.target.triple.as_str()).or_insert_with(|| unit.code.producer());
        }
    }
    let mut found = indexmap::IndexSet::new();
    for (triple, producer) in triples {
        let Some(folder) = link.toolchain()?.llvm_libraries(producer) else { continue };
        // LLVM 19 and 20 have one archive of host objects for all GPUs.
        let paths =
            [folder.join(triple).join(FOR_DEVICE_LINKER), folder.join("libomptarget.devicertl.a")];
        found.extend(paths.into_iter().find(|path| path.is_file()));
    }
    Ok(found.into_iter().collect())
}
