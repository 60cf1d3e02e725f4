//! Writes a file beside its place, and then renames it.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use offlink_formats::Chunks;
use tempfile::TempPath;

use crate::map::Streamed;

const SMALLEST_RESERVED: u64 = 1 << 20;
const LARGEST_BUFFER: u64 = 256 << 10;

/// A complete file that is not in its place yet. It is removed when this is dropped.
pub struct Aside {
    file: TempPath,
    /// Where it belongs.
    pub destination: PathBuf,
}

impl Aside {
    /// Puts it in its place.
    pub fn commit(self) -> io::Result<()> {
        Ok(self.file.persist(self.destination)?)
    }
}

/// Writes `contents` beside `path`. A stream, or `-` for standard output, is written at once instead.
pub fn write_aside(path: &Path, contents: &Chunks) -> io::Result<Option<Aside>> {
    if path == "-" {
        write(io::stdout().lock(), contents)?;
        return Ok(None);
    }
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) || path.starts_with("/dev/stdout")
    {
        write(File::options().append(true).open(path)?, contents)?;
        return Ok(None);
    }
    let mut destination = path.to_owned();
    if path.is_symlink() {
        destination = path.canonicalize().unwrap_or(destination);
    }
    let directory =
        destination.parent().filter(|parent| !parent.is_empty()).unwrap_or(".".as_ref());
    let created =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory);
    // The library's message would name the temporary file.
    let created =
        created.map_err(|error| directory.metadata().err().unwrap_or(error.kind().into()))?;
    write_file(created.as_file(), contents)?;
    Ok(Some(Aside { file: created.into_temp_path(), destination }))
}

/// Fills a new file.
pub fn write_file(file: &File, contents: &Chunks) -> io::Result<()> {
    reserve(file, contents.size());
    write(file, contents)
}

/// Has the file system allocate `size` bytes of a large file at once, which halves the time to write it.
pub fn reserve(file: &File, size: u64) {
    if size >= SMALLEST_RESERVED {
        rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, size).ok();
    }
}

fn write(file: impl Write, contents: &Chunks) -> io::Result<()> {
    let capacity = contents.size().min(LARGEST_BUFFER) as usize;
    let mut file = BufWriter::with_capacity(capacity, Streamed(file));
    contents.write_to(&mut file)?;
    file.flush()
}
