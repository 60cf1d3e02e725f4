//! Makes the cache key of a step, or finds the reason why it has none.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use blake3::Hash;
use bstr::ByteSlice;
use offlink_plan::{Arg, Contents, JobId, Step, Steps, Tool, WorkFileId};
use rayon::prelude::*;

use crate::bypass::Bypass;
use crate::cache::{Cache, Key, KeyField, Stamps};
use crate::fingerprint::Fingerprint;
use crate::work_files::WorkFiles;

/// A step that compiles nothing only copies. Past this size, hashing and storing cost as much.
const MAX_COPIED: u64 = 32 << 20;
/// The same for a step that compiles less than one byte in [`MOSTLY_COPIED_RATIO`].
const MAX_MOSTLY_COPIED: u64 = 256 << 20;
const MOSTLY_COPIED_RATIO: u64 = 16;

/// A key, with what is needed to trust the result that is stored under it.
pub(crate) struct StepKey {
    pub key: Key,
    external_stamps: Stamps,
}

/// A library that a tool loads as it runs.
struct Plugin {
    stamps: Stamps,
    /// `None` if it cannot be read.
    digest: Option<Hash>,
}

pub(crate) struct Keys<'link> {
    pub cache: &'link Cache,
    steps: &'link Steps,
    tools: HashMap<Tool, Result<Fingerprint, Bypass>>,
    plugins: HashMap<&'link Path, Plugin>,
}

impl<'link> Keys<'link> {
    pub fn new(
        cache: &'link Cache,
        steps: &'link Steps,
        programs: &HashMap<Tool, PathBuf>,
    ) -> Self {
        let _span = tracing::info_span!("identify tools").entered();
        let (mut tools, mut plugins) = (HashMap::new(), HashMap::new());
        for step in steps.steps.iter().filter(|step| step.uncacheable.is_none()) {
            let tool = step.tool;
            tools.entry(tool).or_insert_with(|| Fingerprint::of(cache, tool, &programs[&tool]));
            for path in &step.plugins {
                plugins.entry(path.as_path()).or_insert_with(|| Plugin {
                    stamps: Stamps::of(vec![path.clone()]),
                    digest: cache.code_digest(path),
                });
            }
        }
        Self { cache, steps, tools, plugins }
    }

    /// Fails if the step is not to be cached, which is counted and logged.
    pub fn of_step(&self, step: &Step, files: &WorkFiles) -> Result<StepKey, Bypass> {
        let key = self.try_of_step(step, files);
        key.inspect_err(|reason| self.cache.count_bypass(&step.name(), reason))
    }

    fn try_of_step(&self, step: &Step, files: &WorkFiles) -> Result<StepKey, Bypass> {
        let external_stamps = Stamps::of(externals(step).map(PathBuf::from).collect());
        let size = step.inputs().map(|id| files.size(id)).sum::<u64>();
        let only_copies = step.weight == 0 && size + external_stamps.total_size() > MAX_COPIED;
        let mostly_copies = size > MAX_MOSTLY_COPIED && step.weight < size / MOSTLY_COPIED_RATIO;
        if only_copies || mostly_copies {
            return Err(Bypass::LargeInputs);
        }
        let mut key = Key::new(step.name(), &self.steps.files[step.output].name);
        self.add_step(&mut key, step, &|id| files.digest(id))?;
        Ok(StepKey { key, external_stamps })
    }

    /// A key for all steps of `job` together, and for the offlink that planned them.
    pub fn of_job(&self, job: JobId, files: &WorkFiles) -> Option<Key> {
        let steps: Vec<_> = self.steps.steps.iter().filter(|step| step.job == Some(job)).collect();
        let label = &steps.first()?.label;
        let mut key = Key::new(label.clone(), label);
        let offlink = self.cache.digest_of_offlink()?;
        key.add_digest(KeyField::Tool, "offlink", &offlink);
        let digest_of = |id: WorkFileId| {
            match self.steps.files[id].contents {
                Contents::Given(_) | Contents::Slice(_) => files.digest(id),
                // What passes between the steps follows from the rest.
                Contents::Produced(_) => Some(Hash::from_bytes([0; blake3::OUT_LEN])),
            }
        };
        for step in steps {
            self.add_step(&mut key, step, &digest_of).ok()?;
        }
        Some(key)
    }

    fn add_step(
        &self,
        key: &mut Key,
        step: &Step,
        digest_of: &(dyn Fn(WorkFileId) -> Option<Hash> + Sync),
    ) -> Result<(), Bypass> {
        if let Some(reason) = &step.uncacheable {
            return Err(Bypass::Planned(reason.clone()));
        }
        self.add_tool(key, step)?;
        self.add_arguments(key, step, digest_of)
    }

    fn add_tool(&self, key: &mut Key, step: &Step) -> Result<(), Bypass> {
        let fingerprint = self.tools[&step.tool].as_ref().map_err(Bypass::clone)?;
        key.add_unlisted(step.tool.name().as_bytes());
        for file in &fingerprint.files {
            key.add_digest(KeyField::Tool, file.name.to_string_lossy(), &file.digest);
        }
        for path in &step.plugins {
            let digest = self.plugins[path.as_path()].digest.ok_or(Bypass::UnreadablePlugin)?;
            key.add_digest(KeyField::Tool, path.to_string_lossy(), &digest);
        }
        for variable in &fingerprint.variables {
            key.add_digest(KeyField::Variable, variable.name.to_string_lossy(), &variable.digest);
        }
        Ok(())
    }

    fn add_arguments(
        &self,
        key: &mut Key,
        step: &Step,
        digest_of: &(dyn Fn(WorkFileId) -> Option<Hash> + Sync),
    ) -> Result<(), Bypass> {
        let digest = |arg: &Arg| match arg {
            Arg::Input(_, id) => digest_of(*id),
            Arg::External(_, path) => self.cache.input_digest(path),
            Arg::Text(_) | Arg::Output(_) => None,
        };
        let digests: Vec<_> = step.args.par_iter().with_min_len(32).map(digest).collect();
        for (arg, digest) in step.args.iter().zip(digests) {
            match arg {
                Arg::Text(text) => {
                    key.add(KeyField::Option, text.to_string_lossy(), text.as_bytes());
                }
                Arg::Output(prefix) => {
                    let output = &self.steps.files[step.output].name;
                    key.add_unlisted(format!("{prefix}{output}").as_bytes());
                }
                Arg::Input(prefix, id) => {
                    let file = &self.steps.files[*id];
                    add_file(key, prefix, file.name.as_bytes(), &file.origin, digest)?;
                }
                Arg::External(prefix, path) => {
                    let name = path.file_name().unwrap_or_default().as_bytes();
                    add_file(key, prefix, name, &path.to_string_lossy(), digest)?;
                }
            }
        }
        Ok(())
    }

    /// Whether what a step has just produced belongs under its key.
    pub fn may_store(
        &self,
        step: &Step,
        key: &StepKey,
        files: &WorkFiles,
        messages: &[u8],
    ) -> bool {
        // The key leaves out the directories of files, so a warning must not have them.
        !externals(step).any(|path| messages.contains_str(path.as_os_str().as_bytes()))
            && key.external_stamps.are_current()
            && self.tools[&step.tool].as_ref().is_ok_and(Fingerprint::is_current)
            && step.plugins.iter().all(|path| self.plugins[path.as_path()].stamps.are_current())
            && files.match_their_digests(step)
    }
}

/// A file's own name can reach the output, as a symbol of type FILE; its directory cannot.
fn add_file(
    key: &mut Key,
    prefix: &str,
    file_name: &[u8],
    origin: &str,
    digest: Option<Hash>,
) -> Result<(), Bypass> {
    key.add_unlisted(&[prefix.as_bytes(), b"\0", file_name].concat());
    key.add_digest(KeyField::Input, origin, &digest.ok_or(Bypass::UnreadableInput)?);
    Ok(())
}

fn externals(step: &Step) -> impl Iterator<Item = &Path> {
    step.args.iter().filter_map(|arg| match arg {
        Arg::External(_, path) => Some(path.as_path()),
        _ => None,
    })
}
