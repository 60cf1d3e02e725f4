//! Gives each slice its digest, which is all that a piece needs to be found in the cache.
//!
//! The digest is that of the slice's bytes, so nothing can be missing from it. The bytes are dropped at
//! once, and are written again only for a piece that has to be compiled.

use std::sync::Arc;

use blake3::Hash;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::{File, Memo, write};
use crate::Cut;
use crate::partition::Partition;
use crate::reason::WholeReason;
use crate::request::digest_of;
use crate::slices::SlicePlan;

/// A file of bitcode that has not been written.
#[derive(Clone)]
pub struct SliceFile {
    /// The BLAKE3 digest of its bytes.
    pub digest: Hash,
    /// Their number.
    pub size: u64,
    file: Arc<File>,
    plan: Arc<SlicePlan>,
}

impl SliceFile {
    /// Its bytes.
    pub fn write(&self) -> Result<Vec<u8>, WholeReason> {
        write::slice(&self.file, &self.plan)
    }
}

impl std::fmt::Debug for SliceFile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "a slice of {}", self.file.origin)
    }
}

/// The different slices of one file, by the digests of their plans.
type Plans = IndexMap<Hash, Arc<SlicePlan>>;

pub(crate) fn digest_slices(
    partition: Partition<SlicePlan>,
    files: &[Arc<File>],
    memo: Option<&dyn Memo>,
) -> Result<Cut, WholeReason> {
    let _span = tracing::info_span!("digest slices").entered();
    let mut plans = vec![Plans::new(); files.len()];
    let numbered = partition.map(|module, plan| {
        let entry = plans[module.0].entry(digest_of(&plan));
        let position = entry.index();
        entry.or_insert_with(|| Arc::new(plan));
        position
    });
    let slices: Vec<_> =
        files.par_iter().zip(plans).map(|(file, plans)| slices_of(file, plans, memo)).collect();
    let slices = slices.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(numbered.map(|module, position| slices[module.0][position].clone()))
}

fn slices_of(
    file: &Arc<File>,
    plans: Plans,
    memo: Option<&dyn Memo>,
) -> Result<Vec<SliceFile>, WholeReason> {
    if plans.is_empty() {
        return Ok(Vec::new());
    }
    let (names, plans): (Vec<_>, Vec<_>) = plans.into_iter().unzip();
    let measure = |plan: &Arc<SlicePlan>| {
        write::slice(file, plan).map(|bytes| (blake3::hash(&bytes), bytes.len() as u64))
    };
    let measured: Vec<(Hash, u64)> = file.remembered(memo, &("slices", names), || {
        let results: Vec<_> = plans.par_iter().map(measure).collect();
        results.into_iter().collect()
    })?;
    let slice = |(plan, (digest, size))| SliceFile { digest, size, file: file.clone(), plan };
    Ok(plans.into_iter().zip(measured).map(slice).collect())
}
