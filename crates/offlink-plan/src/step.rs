//! A device link as data: commands, and the files that pass between them.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use foldhash::HashMap;
use offlink_split::SliceFile;
use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

use crate::error::Error;
use crate::finish::Finish;
use crate::ids::{JobId, StepId, WorkFileId};
use crate::uncacheable::Uncacheable;

/// An outside program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tool {
    /// LLVM's linker, which also generates code from bitcode.
    Lld,
    /// The system's `ld`, for a CPU that serves as a device.
    SystemLinker,
    /// LLVM's front end to nvlink, used only to turn NVPTX bitcode into PTX.
    NvlinkWrapper,
    /// NVIDIA's assembler.
    Ptxas,
    /// NVIDIA's linker.
    Nvlink,
    /// NVIDIA's packer.
    Fatbinary,
    /// The compiler driver, for what has no direct recipe.
    Clang,
}

impl Tool {
    /// Every tool.
    pub const ALL: [Self; 7] = [
        Self::Clang,
        Self::Lld,
        Self::NvlinkWrapper,
        Self::Ptxas,
        Self::Nvlink,
        Self::Fatbinary,
        Self::SystemLinker,
    ];

    /// The name of its executable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lld => "ld.lld",
            Self::SystemLinker => "ld",
            Self::NvlinkWrapper => "clang-nvlink-wrapper",
            Self::Ptxas => "ptxas",
            Self::Nvlink => "nvlink",
            Self::Fatbinary => "fatbinary",
            Self::Clang => "clang",
        }
    }

    /// The name of an option that its executable holds, and a script or launcher for it does not.
    pub fn signature(self) -> &'static str {
        match self {
            Self::Lld | Self::SystemLinker => "no-undefined",
            Self::NvlinkWrapper => "lto-emit-asm",
            Self::Ptxas => "dont-merge-basicblocks",
            Self::Nvlink => "register-link-binaries",
            Self::Fatbinary => "image3",
            Self::Clang => "no-default-config",
        }
    }

    /// Whether it is part of the CUDA toolkit. Those split file names at commas, so they are run in
    /// the work directory and given bare names.
    pub fn is_nvidia(self) -> bool {
        matches!(self, Self::Ptxas | Self::Nvlink | Self::Fatbinary)
    }
}

/// A file in the work directory.
#[derive(Clone, Debug)]
pub struct WorkFile {
    /// Its name there, which does not depend on where the user's files are.
    pub name: String,
    /// What messages call it.
    pub origin: String,
    /// Where its bytes come from.
    pub contents: Contents,
}

/// Where the bytes of a work file come from.
#[derive(Clone, Debug)]
pub enum Contents {
    /// They are known.
    Given(Cow<'static, [u8]>),
    /// Their digest is known. They are made only if a tool has to read them.
    Slice(SliceFile),
    /// A step writes them.
    Produced(Option<Finish>),
}

/// One argument of a command. A file's path follows the text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arg {
    /// An argument that names no file that the tool reads.
    Text(OsString),
    /// A work file that the tool reads.
    Input(String, WorkFileId),
    /// A file of the user's or the system's that the tool reads.
    External(String, PathBuf),
    /// The file that the tool writes.
    Output(&'static str),
}

impl<Text: AsRef<OsStr>> From<Text> for Arg {
    fn from(text: Text) -> Self {
        Self::Text(text.as_ref().into())
    }
}

/// One run of one tool.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its job; `None` if it only packs an image.
    pub job: Option<JobId>,
    /// What it works on, such as `gfx90a`.
    pub label: String,
    /// The piece of its job that it works on, by its files.
    pub piece: Option<String>,
    /// The program.
    pub tool: Tool,
    /// Its arguments.
    pub args: Vec<Arg>,
    /// The libraries that the tool loads as it runs, which neither its arguments nor the loader name.
    pub plugins: Vec<PathBuf>,
    /// The file that it writes.
    pub output: WorkFileId,
    /// A second file that offlink makes of what it writes.
    pub by_product: Option<WorkFileId>,
    /// The bytes of code that it has to compile: a measure of its time and memory.
    pub weight: u64,
    /// Whether the tool has work for several threads, as in ThinLTO.
    pub is_threaded: bool,
    /// Why its result cannot be cached: it may read or write what its arguments do not show.
    pub uncacheable: Option<Uncacheable>,
}

impl Step {
    /// What logs call it, such as `gfx90a (k.o): ld.lld`.
    pub fn name(&self) -> String {
        match &self.piece {
            Some(piece) => format!("{} ({piece}): {}", self.label, self.tool.name()),
            None => format!("{}: {}", self.label, self.tool.name()),
        }
    }

    /// The work files that exist once it is done.
    pub fn products(&self) -> impl Iterator<Item = WorkFileId> + use<> {
        [self.output].into_iter().chain(self.by_product)
    }

    /// The work files that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = WorkFileId> {
        self.args.iter().filter_map(|arg| match arg {
            Arg::Input(_, file) => Some(*file),
            _ => None,
        })
    }
}

/// Steps, each after those whose outputs it reads.
#[derive(Clone, Debug, Default)]
pub struct Steps {
    /// All work files.
    pub files: TiVec<WorkFileId, WorkFile>,
    /// All steps.
    pub steps: TiVec<StepId, Step>,
    /// The files with borrowed contents, by their address and length.
    by_address: HashMap<(usize, usize), WorkFileId>,
}

impl Steps {
    /// Adds a file with known contents. An image that is in several jobs is added once.
    pub fn given(
        &mut self,
        name: String,
        origin: &str,
        contents: Cow<'static, [u8]>,
    ) -> WorkFileId {
        if let Cow::Borrowed(bytes) = contents {
            let address = (bytes.as_ptr().addr(), bytes.len());
            if let Some(&id) = self.by_address.get(&address) {
                return id;
            }
            self.by_address.insert(address, self.files.next_key());
        }
        self.add_file(name, origin.into(), Contents::Given(contents))
    }

    pub(crate) fn add_file(
        &mut self,
        name: String,
        origin: String,
        contents: Contents,
    ) -> WorkFileId {
        self.files.push_and_get_key(WorkFile { name, origin, contents })
    }

    /// Fails if two files have one name. A tool would be given one in place of the other.
    pub(crate) fn check_names(&self) -> Result<(), Error> {
        let mut origins = HashMap::default();
        for WorkFile { name, origin, .. } in &self.files {
            if let Some(first) = origins.insert(name, origin) {
                return Err(Error::WorkFileClash {
                    first: first.clone(),
                    second: origin.clone(),
                    name: name.clone(),
                });
            }
        }
        Ok(())
    }

    /// Adds a file that a step will write.
    pub(crate) fn produced(&mut self, name: String, origin: String) -> WorkFileId {
        self.add_file(name, origin, Contents::Produced(None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_files_with_one_name_are_refused() {
        let (mut steps, image): (_, &[u8]) = (Steps::default(), b"image");
        steps.given("a".into(), "first", image.into());
        steps.given("a".into(), "the same for another job", image.into());
        steps.produced("b".into(), "second".into());
        std::assert_matches!(steps.check_names(), Ok(()));
        steps.produced("a".into(), "third".into());
        let error = steps.check_names().unwrap_err().to_string();
        assert_eq!(error, "first and third would both be the work file a");
    }
}
