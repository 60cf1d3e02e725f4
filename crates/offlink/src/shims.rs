//! `offlink shims`: a folder in which clang finds offlink under the names of LLVM's tools.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use offlink_run::Error;

use crate::diagnostic::{Diagnostic, Result};

pub const WRAPPER: &str = "clang-linker-wrapper";

pub fn install(folder: &Path) -> Result<()> {
    let offlink = std::env::current_exe().map_err(Error::io("cannot find", "offlink itself"))?;
    fs::create_dir_all(folder).map_err(Error::io("cannot make the folder", folder))?;
    let shim = folder.join(WRAPPER);
    match fs::read_link(&shim) {
        Ok(target) if target == offlink => return Ok(()),
        Ok(target) if target.ends_with("offlink") => {
            fs::remove_file(&shim).map_err(Error::io("cannot replace", &shim))?
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        _ => {
            let error =
                Diagnostic::new(format!("{} exists and is not a link to offlink", shim.display()));
            return Err(error.help("give a folder of its own, and pass that to clang with -B"));
        }
    }
    Ok(std::os::unix::fs::symlink(offlink, &shim).map_err(Error::io("cannot make", &shim))?)
}
