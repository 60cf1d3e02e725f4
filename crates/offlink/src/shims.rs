//! `offlink shims`: a folder in which clang finds offlink under the names of LLVM's tools.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use offlink_run::Error;

use crate::diagnostic::{Diagnostic, Result};

/// Whose job offlink does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Wrapper,
    Bundler,
    Packager,
}

const NAMES: [(&str, Role); 4] = [
    ("clang-linker-wrapper", Role::Wrapper),
    ("clang-offload-bundler", Role::Bundler),
    ("clang-offload-packager", Role::Packager),
    ("llvm-offload-binary", Role::Packager),
];

impl Role {
    /// The role of a program of this name, which may have a triple before it and a version behind.
    pub fn of(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_string_lossy();
        NAMES.iter().find(|known| name.contains(known.0)).map(|known| known.1)
    }
}

pub fn install(folder: &Path) -> Result<()> {
    let offlink = std::env::current_exe().map_err(Error::io("cannot find", "offlink itself"))?;
    let mut missing = Vec::new();
    for shim in NAMES.map(|(name, _)| folder.join(name)) {
        match fs::read_link(&shim) {
            Ok(target) if target == offlink => {}
            Ok(target) if target.ends_with("offlink") => missing.push(shim),
            Err(error) if error.kind() == ErrorKind::NotFound => missing.push(shim),
            _ => {
                let error = Diagnostic::new(format!(
                    "{} exists and is not a link to offlink",
                    shim.display()
                ));
                return Err(error.help("give a folder of its own, and pass that to clang with -B"));
            }
        }
    }
    fs::create_dir_all(folder).map_err(Error::io("cannot make the folder", folder))?;
    for shim in missing {
        fs::remove_file(&shim).ok();
        std::os::unix::fs::symlink(&offlink, &shim).map_err(Error::io("cannot make", &shim))?;
    }
    Ok(())
}
