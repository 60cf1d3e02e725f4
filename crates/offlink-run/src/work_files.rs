//! The contents of a plan's files, which reach the disk only when a tool needs them there.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use blake3::{Hash, Hasher};
use memmap2::Mmap;
use offlink_files::reserve;
use offlink_plan::{Contents, Finish, Step, Steps, WorkFileId};
use rayon::prelude::*;
use typed_index_collections::TiVec;

use crate::cache::CacheEntry;
use crate::directory::WorkDirectory;
use crate::error::Error;

/// How much of a large file is written before its memory is given back.
const STRIDE: usize = 32 << 20;

/// Where the result of a step is.
#[derive(Debug)]
pub enum Output {
    /// In memory, as it came from or went to the cache.
    Bytes(Vec<u8>),
    /// In the work directory.
    File(PathBuf),
}

pub(crate) struct WorkFiles<'link> {
    steps: &'link Steps,
    directory: &'link WorkDirectory,
    files: TiVec<WorkFileId, FileState>,
}

#[derive(Default)]
struct FileState {
    produced: OnceLock<Vec<u8>>,
    digest: OnceLock<Option<Hash>>,
    is_on_disk: Mutex<bool>,
}

impl<'link> WorkFiles<'link> {
    pub fn new(steps: &'link Steps, directory: &'link WorkDirectory) -> Self {
        Self { steps, directory, files: steps.files.iter().map(|_| FileState::default()).collect() }
    }

    fn bytes(&self, id: WorkFileId) -> Option<&[u8]> {
        match &self.steps.files[id].contents {
            Contents::Given(bytes) => Some(bytes),
            Contents::Slice(_) => None,
            Contents::Produced(_) => self.files[id].produced.get().map(Vec::as_slice),
        }
    }

    pub fn path(&self, id: WorkFileId) -> Result<PathBuf, Error> {
        Ok(self.directory.path()?.join(&self.steps.files[id].name))
    }

    pub fn size(&self, id: WorkFileId) -> u64 {
        if let Contents::Slice(slice) = &self.steps.files[id].contents {
            return slice.size;
        }
        let on_disk = || Some(self.path(id).ok()?.metadata().ok()?.len());
        self.bytes(id).map(|bytes| bytes.len() as u64).or_else(on_disk).unwrap_or(0)
    }

    pub fn digest(&self, id: WorkFileId) -> Option<Hash> {
        if let Contents::Slice(slice) = &self.steps.files[id].contents {
            return Some(slice.digest);
        }
        *self.files[id]
            .digest
            .get_or_init(|| self.bytes(id).map(blake3::hash).or_else(|| self.digest_on_disk(id)))
    }

    /// Whether the tool was given what the key says. Somebody may have rewritten a mapped input.
    pub fn match_their_digests(&self, step: &Step) -> bool {
        let is_given =
            |&id: &WorkFileId| !matches!(self.steps.files[id].contents, Contents::Produced(_));
        let given = step.inputs().filter(is_given);
        given.collect::<Vec<_>>().par_iter().all(|&id| self.digest_on_disk(id) == self.digest(id))
    }

    fn digest_on_disk(&self, id: WorkFileId) -> Option<Hash> {
        digest_of_file(&self.path(id).ok()?)
    }

    /// Writes the inputs of `step` that are not on disk yet.
    pub fn provide(&self, step: &Step, release_memory: fn()) -> Result<(), Error> {
        let _span = tracing::info_span!("write images").entered();
        self.directory.path()?;
        let inputs: Vec<_> = step.inputs().collect();
        // Collected in two stages, so that the error does not depend on the threads' timing.
        let results: Vec<_> = inputs
            .into_par_iter()
            .with_min_len(16)
            .map(|id| self.write_once(id, release_memory))
            .collect();
        results.into_iter().collect()
    }

    fn write_once(&self, id: WorkFileId, release_memory: fn()) -> Result<(), Error> {
        let mut is_on_disk =
            self.files[id].is_on_disk.lock().unwrap_or_else(PoisonError::into_inner);
        if *is_on_disk {
            return Ok(());
        }
        let slice = match &self.steps.files[id].contents {
            Contents::Slice(slice) => {
                Some(slice.write().map_err(|error| self.unusable(id, error))?)
            }
            Contents::Given(_) | Contents::Produced(_) => None,
        };
        if let Some(bytes) = slice.as_deref().or(self.bytes(id)) {
            self.directory.write(&self.steps.files[id].name, |file| {
                reserve(file.get_ref(), bytes.len() as u64);
                for chunk in bytes.chunks(STRIDE) {
                    file.write_all(chunk)?;
                    if chunk.len() == STRIDE {
                        release_memory();
                    }
                }
                Ok(())
            })?;
        }
        *is_on_disk = true;
        Ok(())
    }

    fn unusable(&self, id: WorkFileId, problem: impl ToString) -> Error {
        let path = PathBuf::from(&self.steps.files[id].name);
        Error::io("cannot make", path)(std::io::Error::other(problem.to_string()))
    }

    /// What [`Self::set`] has to do to the file that a step writes.
    pub fn finish_of(&self, id: WorkFileId) -> Option<&Finish> {
        match &self.steps.files[id].contents {
            Contents::Produced(finish) => finish.as_ref(),
            Contents::Given(_) | Contents::Slice(_) => None,
        }
    }

    /// Takes a step's output from a cache entry, and returns the entry's messages.
    pub fn set(&self, step: &Step, entry: CacheEntry, is_on_disk: bool) -> Result<Vec<u8>, Error> {
        let mut finished = Vec::new();
        for id in step.products() {
            if let Some(finish) = self.finish_of(id) {
                let bytes =
                    finish.apply(&entry.output).map_err(|error| self.unusable(id, error))?;
                finished.push((id, blake3::hash(&bytes), bytes, false));
            }
        }
        if self.finish_of(step.output).is_none() {
            finished.push((step.output, entry.digest, entry.output, is_on_disk));
        }
        for (id, digest, bytes, is_on_disk) in finished {
            let file = &self.files[id];
            file.digest.set(Some(digest)).ok();
            file.produced.set(bytes).ok();
            if let Ok(mut flag) = file.is_on_disk.lock() {
                *flag = is_on_disk;
            }
        }
        Ok(entry.messages)
    }

    /// `messages` with real names, and with each work file called by where its contents came from.
    pub fn with_user_names(&self, step: &Step, messages: &[u8]) -> Vec<u8> {
        if messages.is_empty() {
            return Vec::new();
        }
        let messages = match self.finish_of(step.output) {
            Some(finish) => finish.apply_to_messages(messages),
            None => messages.into(),
        };
        let files = step.inputs().chain([step.output]).map(|id| &self.steps.files[id]);
        let origins: HashMap<_, _> =
            files.map(|file| (file.name.as_bytes(), file.origin.as_bytes())).collect();
        let in_name = |c: &u8| c.is_ascii_alphanumeric() || b"_.+-".contains(c);
        let words = messages.chunk_by(|a, b| in_name(a) == in_name(b));
        words.flat_map(|word| origins.get(word).copied().unwrap_or(word)).copied().collect()
    }

    /// The results that are asked for.
    pub fn take_outputs(&mut self, wanted: &[WorkFileId]) -> Result<Vec<Output>, Error> {
        let mut outputs = Vec::new();
        for &id in wanted {
            if let Some(bytes) = self.files[id].produced.take() {
                outputs.push(Output::Bytes(bytes));
            } else if let Contents::Given(bytes) = &self.steps.files[id].contents {
                outputs.push(Output::Bytes(bytes.to_vec()));
            } else {
                outputs.push(Output::File(self.path(id)?));
            }
        }
        Ok(outputs)
    }
}

pub(crate) fn map(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: like every linker, offlink relies on nobody changing a file while it reads it.
    unsafe { Mmap::map(&std::fs::File::open(path)?) }
}

pub(crate) fn digest_of_file(path: &Path) -> Option<Hash> {
    Some(Hasher::new().update_mmap(path).ok()?.finalize())
}
