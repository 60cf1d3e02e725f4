//! The work on files before and after a step's tool. It is done for several steps at once.

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use offlink_plan::{Step, StepId};

use crate::cache::CacheEntry;
use crate::error::Error;
use crate::keys::{Keys, StepKey};
use crate::run::{KernelCode, Run};
use crate::work_files::{WorkFiles, map};

pub(super) struct Worker<'link> {
    pub run: &'link Run<'link>,
    pub files: WorkFiles<'link>,
    pub keys: Option<Keys<'link>>,
}

impl<'link> Worker<'link> {
    pub fn new(run: &'link Run<'link>) -> Self {
        Self {
            run,
            files: WorkFiles::new(run.steps, run.directory),
            keys: run.cache.map(|cache| Keys::new(cache, run.steps, run.tools)),
        }
    }

    /// Takes a step's output from the cache, and returns the tool's messages.
    pub fn take_from_cache(&self, step: &Step, key: Option<&StepKey>) -> Option<Vec<u8>> {
        let entry = self.run.cache?.get(&key?.key)?;
        self.files.set(step, entry, false).ok()
    }

    pub fn prepare(&self, step: &Step) -> Result<(), Error> {
        self.files.provide(step, self.run.release_memory)?;
        // What an earlier attempt left must not pass for this one's result.
        fs::remove_file(self.files.path(step.output)?).ok();
        Ok(())
    }

    /// Checks and stores the output of a tool that has reported success. Returns what it has compiled.
    pub fn accept(
        &self,
        id: StepId,
        key: Option<&StepKey>,
        messages: &[u8],
        duration: Duration,
    ) -> Result<Vec<KernelCode>, Error> {
        let step = &self.run.steps.steps[id];
        let path = self.files.path(step.output)?;
        let output = match map(&path) {
            Ok(output) if !output.is_empty() => output,
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(Error::io("cannot read", path)(error));
            }
            _ => return Err(Error::Incomplete { step: id, flaw: None }),
        };
        (self.run.check_output)(step.tool, &output)
            .map_err(|flaw| Error::Incomplete { step: id, flaw: Some(flaw) })?;
        let storage = self.keys.as_ref().zip(key);
        let storage =
            storage.filter(|(keys, key)| keys.may_store(step, key, &self.files, messages));
        if storage.is_some() || self.files.finish_of(step.output).is_some() {
            let entry = CacheEntry::new(output.to_vec(), messages.into(), duration);
            if let Some((keys, key)) = storage {
                keys.cache.put(&key.key, &entry);
            }
            self.files.set(step, entry, true)?;
        }
        let has_compiled = step.weight > 0 && step.job.is_some() && self.keys.is_some();
        Ok(if has_compiled { self.kernels_in(step, &output) } else { Vec::new() })
    }

    /// The kernels that a running step has been given.
    pub fn kernels_for(&self, step: &Step) -> Vec<KernelCode> {
        let inputs = step.inputs().filter_map(|id| map(&self.files.path(id).ok()?).ok());
        inputs.flat_map(|input| self.kernels_in(step, &input)).collect()
    }

    /// The kernels in a file of `step`, under their real names.
    fn kernels_in(&self, step: &Step, file: &[u8]) -> Vec<KernelCode> {
        let mut kernels = (self.run.kernels_in)(file);
        if let Some(finish) = self.files.finish_of(step.output) {
            for kernel in &mut kernels {
                kernel.symbol = finish.apply_to_messages(&kernel.symbol);
            }
        }
        kernels
    }
}
