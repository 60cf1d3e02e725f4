//! The libraries of an OpenMP link for a GPU. Clang's driver names them on the line; no other driver does.

use std::path::PathBuf;

use indexmap::IndexMap;
use offlink_extract::Inputs;
use offlink_formats::{Family, Image, OffloadKind, Triple};

use crate::context::Link;
use crate::diagnostic::Result;

/// From LLVM 21 on, the runtime is an archive of device code.
const RUNTIME: &str = "libompdevice.a";
/// LLVM 19 and 20 have one archive of host objects for all GPUs.
const OLD_RUNTIME: &str = "libomptarget.devicertl.a";
/// In the order of the driver, which adds each that is installed.
const DEVICE_ARCHIVES: [&str; 5] =
    [RUNTIME, "libc.a", "libm.a", "libclang_rt.builtins.a", "libflang_rt.runtime.a"];

/// What the driver would add.
#[derive(Default)]
pub struct Libraries {
    /// Archives of host objects with device code.
    pub host_archives: Vec<PathBuf>,
    /// Archives for the device linker.
    pub device_archives: IndexMap<Triple, Vec<PathBuf>>,
}

/// Those that the LLVM which compiled `inputs` has for each of their GPU triples, if they use OpenMP.
pub fn find(link: &Link, inputs: &Inputs) -> Result<Libraries> {
    let is_for_gpu = |image: &&Image| {
        image.kind == Some(OffloadKind::OpenMp) && image.target.triple.family() != Family::Cpu
    };
    let mut triples = IndexMap::new();
    for unit in &inputs.units {
        for image in unit.code.images.iter().filter(is_for_gpu) {
            triples.entry(&image.target.triple).or_insert_with(|| unit.code.producer());
        }
    }
    let names_old_runtime = inputs.libraries.iter().any(|named| named.path.ends_with(OLD_RUNTIME));
    let mut found = Libraries::default();
    for (triple, producer) in triples {
        let toolchain = link.toolchain()?;
        let directories = toolchain.device_library_directories(&triple.directory_names(), producer);
        let installed =
            |name| directories.iter().map(|directory| directory.join(name)).find(|it| it.is_file());
        if installed(RUNTIME).is_none()
            && !names_old_runtime
            && let Some(path) = toolchain.llvm_libraries(producer).map(|lib| lib.join(OLD_RUNTIME))
            && path.is_file()
            && !found.host_archives.contains(&path)
        {
            found.host_archives.push(path);
        }
        let archives = DEVICE_ARCHIVES.into_iter().filter_map(installed).collect();
        found.device_archives.insert(triple.clone(), archives);
    }
    Ok(found)
}
