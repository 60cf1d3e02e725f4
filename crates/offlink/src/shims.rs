//! `offlink shims`: a directory in which clang finds offlink under the names of LLVM's tools.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::{collect2, files};
use offlink_run::Error;

use crate::{as_lld, nvcc};

/// Whose job offlink does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramRole {
    Wrapper,
    Bundler,
    Packager,
    Linker,
    Lld,
    Nvcc,
}

const NAMES: [(&str, ProgramRole); 4] = [
    ("clang-linker-wrapper", ProgramRole::Wrapper),
    ("clang-offload-bundler", ProgramRole::Bundler),
    ("clang-offload-packager", ProgramRole::Packager),
    ("llvm-offload-binary", ProgramRole::Packager),
];

const LINKERS: [&str; 6] = ["ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", collect2::NAME];
const CMAKE_MODULE: &str = "offlink.cmake";
/// How that module starts, in every version.
const CMAKE_MODULE_START: &[u8] = b"# Has offlink do the device link";

impl ProgramRole {
    /// The role of a program of this name, which may have a triple before it and a version behind.
    pub fn of(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_string_lossy();
        if let Some(&(_, role)) = NAMES.iter().find(|(known, _)| name.contains(known)) {
            Some(role)
        } else if name == as_lld::NAME {
            Some(Self::Lld)
        } else if name == nvcc::NAME {
            Some(Self::Nvcc)
        } else if name.split('-').any(|part| LINKERS.contains(&part)) {
            Some(Self::Linker)
        } else {
            None
        }
    }
}

pub fn install(directory: &Path, as_linker: bool) -> Result<()> {
    let offlink = std::env::current_exe().map_err(Error::io("cannot find", "offlink itself"))?;
    let mut names = Vec::from(NAMES.map(|(name, _)| name));
    names.push(as_lld::NAME);
    if as_linker {
        names.extend(LINKERS);
        names.push(nvcc::NAME);
    }
    let mut missing = Vec::new();
    for name in names {
        let shim = directory.join(name);
        match fs::read_link(&shim) {
            Ok(target) if target == offlink => {}
            Ok(target) if target.ends_with("offlink") => missing.push(shim),
            Err(error) if error.kind() == ErrorKind::NotFound => missing.push(shim),
            _ => {
                let error = Diagnostic::new(format!(
                    "{} exists and is not a link to offlink",
                    shim.display()
                ));
                return Err(
                    error.help("give a directory of its own, and pass that to clang with -B")
                );
            }
        }
    }
    let module = directory.join(CMAKE_MODULE);
    if as_linker && fs::read(&module).is_ok_and(|old| !old.starts_with(CMAKE_MODULE_START)) {
        let error = Diagnostic::new(format!("{} exists and is not offlink's", module.display()));
        return Err(error.help("rename it, or give the shims a directory of their own"));
    }
    fs::create_dir_all(directory).map_err(Error::io("cannot make the directory", directory))?;
    for shim in missing {
        fs::remove_file(&shim).ok();
        std::os::unix::fs::symlink(&offlink, &shim).map_err(Error::io("cannot make", &shim))?;
    }
    // Left alone if it is current, or every build that includes it would be configured again.
    let text = include_bytes!("offlink.cmake");
    if as_linker && !fs::read(&module).is_ok_and(|old| old == text) {
        files::replace(&module, &text.into())?;
    }
    Ok(())
}
