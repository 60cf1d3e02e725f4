//! Reads the files that a command is given, and writes its outputs so that none is ever half there.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use offlink_extract::{Streamed, read_any};
use offlink_formats::Chunks;
use offlink_run::{Error, signals};
use tempfile::TempPath;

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
    pending.into_iter().try_for_each(|(aside, path)| {
        aside.persist(&path).map_err(|failure| in_file(&path)(failure.error))
    })
}

/// Returns the file that has the contents, and where it belongs; nothing if `path` is a stream.
fn write_aside(path: &Path, contents: &Chunks) -> io::Result<Option<(TempPath, PathBuf)>> {
    if path == "-" {
        return write(io::stdout().lock(), contents).map(|()| None);
    }
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) || path.starts_with("/dev/stdout")
    {
        return write(fs::File::options().append(true).open(path)?, contents).map(|()| None);
    }
    let path =
        if path.is_symlink() { path.canonicalize().unwrap_or(path.into()) } else { path.into() };
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let aside =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder);
    // The library's message would name the temporary file.
    let (file, aside) =
        aside.map_err(|error| folder.metadata().err().unwrap_or(error.kind().into()))?.into_parts();
    write_file(&file, contents)?;
    Ok(Some((aside, path)))
}

/// Fills a new file.
pub fn write_file(file: &fs::File, contents: &Chunks) -> io::Result<()> {
    offlink_run::reserve(file, contents.size());
    write(file, contents)
}

fn write(file: impl Write, contents: &Chunks) -> io::Result<()> {
    let mut file =
        BufWriter::with_capacity(contents.size().min(256 << 10) as usize, Streamed(file));
    contents.write_to(&mut file)?;
    file.flush()
}
