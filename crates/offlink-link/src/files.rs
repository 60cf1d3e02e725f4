//! Reads the files that a command is given, and writes its outputs so that none is ever half there.

use std::path::Path;

use offlink_files::{read_any, write_aside};
use offlink_formats::Chunks;
use offlink_run::{Error, signals};

use crate::diagnostic::{Diagnostic, Result};

/// The contents of `path`; `-` is standard input.
pub fn read(path: &Path) -> Result<&'static [u8]> {
    read_any(path).map_err(in_file(path))
}

/// For `map_err`: names the file as LLVM's tools do.
pub fn in_file<Problem: std::fmt::Display>(
    path: impl AsRef<Path>,
) -> impl FnOnce(Problem) -> Diagnostic {
    move |problem| Diagnostic::new(format!("'{}': {problem}", path.as_ref().display()))
}

/// Gives `path` these contents; `-` is standard output.
pub fn replace(path: &Path, contents: &Chunks) -> Result<()> {
    replace_all([(path, contents)])
}

/// The same for several files, none of which changes unless all can be written.
pub fn replace_all<'a>(
    outputs: impl IntoIterator<Item = (&'a Path, &'a Chunks<'a>)>,
) -> Result<()> {
    signals::watch()?;
    let mut pending = Vec::new();
    for (path, contents) in outputs {
        pending.extend(write_aside(path, contents).map_err(in_file(path))?);
    }
    if signals::interrupted() {
        return Err(Error::Interrupted.into());
    }
    for aside in pending {
        let destination = aside.destination.clone();
        aside.commit().map_err(in_file(destination))?;
    }
    Ok(())
}
