//! With `-flto`, clang's old driver writes an object as a bundle, which no host linker reads. The
//! linker is given the host code in its place, and a copy of each archive that has such members.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use indexmap::IndexMap;
use offlink_args::{LinkerLine, Meaning};
use offlink_extract::{Inputs, file_or_members};
use offlink_files::{keep, map_file};
use offlink_formats::archive::{self, NewMember};
use offlink_formats::{Chunks, Content, bundle};
use offlink_run::{Error, WorkDirectory};

use crate::diagnostic::Result;
use crate::files::{self, in_file};

/// The user's files, each with the one that takes its place.
#[derive(Default)]
pub struct StandIns {
    paths: IndexMap<PathBuf, PathBuf>,
    /// What makes `-l` find them first.
    search_options: Vec<OsString>,
}

impl StandIns {
    pub fn write(line: &LinkerLine, inputs: &Inputs, directory: &WorkDirectory) -> Result<Self> {
        let mut stand_ins = Self::default();
        if !inputs.units.iter().any(|unit| unit.is_bundled) {
            return Ok(stand_ins);
        }
        for path in line.values(Meaning::File) {
            stand_ins.add(path.as_ref(), directory)?;
        }
        for library in inputs.libraries.iter().filter(|library| library.searched) {
            if let Some(folder) = stand_ins.add(&library.path, directory)? {
                stand_ins.search_options.extend(["-L".into(), folder.into()]);
            }
        }
        Ok(stand_ins)
    }

    /// Returns the folder of the stand-in, which has the file's name, if the file needs one.
    fn add(&mut self, path: &Path, directory: &WorkDirectory) -> Result<Option<PathBuf>> {
        let Some(contents) = without_bundles(path)? else { return Ok(None) };
        let number = self.paths.get_index_of(path).unwrap_or(self.paths.len());
        let folder = directory.path()?.join(format!("offlink-host-code.{number}"));
        fs::create_dir_all(&folder).map_err(Error::io("cannot make the directory", &folder))?;
        let stand_in = folder.join(path.file_name().unwrap_or_default());
        directory.write(&stand_in, |file| contents.write_to(file))?;
        self.paths.insert(path.into(), stand_in);
        Ok(Some(folder))
    }

    pub fn put_into(&self, arguments: &mut Vec<OsString>) {
        for argument in arguments.iter_mut() {
            if let Some(stand_in) = self.paths.get(Path::new(argument)) {
                *argument = stand_in.into();
            }
        }
        arguments.splice(..0, self.search_options.iter().cloned());
    }

    /// What the linker has written, as if it had read the user's files.
    pub fn with_user_names(&self, mut text: Vec<u8>) -> Vec<u8> {
        for (path, stand_in) in &self.paths {
            text = text.replace(stand_in.as_os_str().as_bytes(), path.as_os_str().as_bytes());
        }
        text
    }

    /// The same for the list that `--dependency-file` writes.
    pub fn mend_dependency_file(&self, line: &LinkerLine) -> Result<()> {
        match line.last(Meaning::DependencyFile).map(Path::new) {
            Some(path) if !self.paths.is_empty() && path.is_file() => {
                files::replace(path, &self.with_user_names(files::read(path)?.into()).into())
            }
            _ => Ok(()),
        }
    }
}

/// `None` if the file neither is a bundle nor holds one. One that cannot be read is the linker's to report.
fn without_bundles(path: &Path) -> Result<Option<Chunks<'static>>> {
    let Ok(bytes) = map_file(path) else { return Ok(None) };
    let host_code = |bytes| bundle::host_object(bytes, &keep).ok().flatten();
    if Content::of(bytes) != Content::Archive {
        return Ok(host_code(bytes).map(Chunks::from));
    }
    let members = file_or_members(path, bytes)?;
    let mut contents = members.iter().filter_map(|member| member.bytes.as_ref().ok());
    if !contents.any(|bytes| Content::of(bytes) == Content::Bundle) {
        return Ok(None);
    }
    let mut copies = Vec::new();
    for member in members {
        let bytes = member.bytes.map_err(in_file(member.origin.as_str()))?;
        let name = member.member.unwrap_or_default().into();
        copies.push(NewMember::new(name, host_code(bytes).unwrap_or(bytes)));
    }
    Ok(Some(archive::write(copies)))
}
