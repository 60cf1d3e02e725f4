//! Turns a file of bitcode into a module of the graph, and the plans of slices into bitcode.
//!
//! Both are remembered by the file's digest, so a link parses only the files that have changed and those
//! that a piece which missed the cache has a slice of.

mod digests;
mod summary;
mod unseen;
mod write;

use std::sync::{Arc, OnceLock};

use blake3::Hash;
use offlink_bitcode::{Bitcode, Source};
use serde::{Deserialize, Serialize};

pub use self::digests::SliceFile;
pub(crate) use self::digests::digest_slices;
use crate::graph::Module;
use crate::reason::WholeReason;
use crate::request::{Code, Input, digest_of};

/// A smaller file is parsed sooner than what is known of it is stored.
const SMALLEST_REMEMBERED: usize = 16 << 10;

/// Where the splitter keeps what it has worked out. It must not be shared between builds of offlink.
pub trait Memo: Sync {
    /// What was last kept under `name`.
    fn recall(&self, name: &Hash) -> Option<&'static [u8]>;
    /// Keeps `bytes`, or not.
    fn keep(&self, name: &Hash, bytes: Vec<u8>);
}

/// An input, which is parsed when that is first needed.
pub(crate) struct File {
    origin: String,
    code: Code,
    source: OnceLock<Result<Source<'static>, WholeReason>>,
}

impl File {
    fn source(&self) -> Result<&Source<'static>, WholeReason> {
        let parse = || {
            let modules = self.bitcode()?.modules().map_err(|error| self.unreadable(error))?;
            let Ok([module]) = <[_; 1]>::try_from(modules) else {
                return Err(WholeReason::SeveralModules(self.origin.clone()));
            };
            Source::read(module).map_err(|error| self.unreadable(error))
        };
        self.source.get_or_init(parse).as_ref().map_err(Clone::clone)
    }

    fn bitcode(&self) -> Result<Bitcode<'static>, WholeReason> {
        Bitcode::parse(self.code.bytes).map_err(|error| self.unreadable(error))
    }

    fn unreadable(&self, error: offlink_bitcode::Error) -> WholeReason {
        WholeReason::Unreadable { file: self.origin.clone(), error }
    }

    /// The result of `compute`, which must follow from this file's bytes and `question` alone.
    fn remembered<Answer: Serialize + Deserialize<'static>>(
        &self,
        memo: Option<&dyn Memo>,
        question: &impl Serialize,
        compute: impl FnOnce() -> Result<Answer, WholeReason>,
    ) -> Result<Answer, WholeReason> {
        let Some(memo) = memo.filter(|_| self.code.bytes.len() >= SMALLEST_REMEMBERED) else {
            return compute();
        };
        let name = digest_of(&(self.code.digest, question));
        if let Some(bytes) = memo.recall(&name)
            && let Ok(answer) = postcard::from_bytes(bytes)
        {
            return Ok(answer);
        }
        let answer = compute()?;
        // Somebody may have rewritten the mapped file meanwhile.
        if blake3::hash(self.code.bytes) == self.code.digest
            && let Ok(bytes) = postcard::to_vec(&answer)
        {
            memo.keep(&name, bytes);
        }
        Ok(answer)
    }
}

pub(crate) fn read<'link>(
    input: &Input<'link>,
    memo: Option<&dyn Memo>,
) -> Result<(Module<'link>, Arc<File>), WholeReason> {
    let file = File { origin: input.origin.into(), code: input.code, source: OnceLock::new() };
    let module = file.remembered(memo, &"graph", || summary::of(&file))?;
    let module = Module {
        origin: input.origin,
        archive: input.archive,
        is_runtime: module.is_runtime && !input.registers_anything,
        is_from_device_library: input.is_from_device_library,
        ..module
    };
    Ok((module, Arc::new(file)))
}
