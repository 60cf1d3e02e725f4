//! Makes the cache key of a step, or finds the reason why it has none.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use blake3::Hash;
use bstr::ByteSlice;
use offlink_plan::{Arg, FileId, Step, Steps, Tool};
use rayon::prelude::*;

use crate::cache::{Cache, Key, Part, Stamps, ToolIdentity, environment};
use crate::work_files::WorkFiles;

/// A step that compiles nothing only copies. Past this size, hashing and storing cost as much.
const MAX_COPIED: u64 = 32 << 20;

/// A key, with what is needed to trust the result that is stored under it.
pub(crate) struct StepKey {
    pub key: Key,
    external_stamps: Stamps,
}

pub(crate) struct Keys<'link> {
    pub cache: &'link Cache,
    steps: &'link Steps,
    tools: HashMap<Tool, Result<ToolIdentity, String>>,
}

impl<'link> Keys<'link> {
    pub fn new(
        cache: &'link Cache,
        steps: &'link Steps,
        programs: &HashMap<Tool, PathBuf>,
    ) -> Self {
        let _span = tracing::info_span!("identify tools").entered();
        let used: HashSet<Tool> =
            steps.steps.iter().filter(|step| step.doubt.is_none()).map(|step| step.tool).collect();
        Self {
            cache,
            steps,
            tools: used
                .into_iter()
                .map(|tool| (tool, cache.identify(tool, &programs[&tool])))
                .collect(),
        }
    }

    /// `None` if the step is not to be cached, which is counted and logged.
    pub fn of(&self, step: &Step, files: &WorkFiles) -> Option<StepKey> {
        let external_stamps =
            Stamps::of(externals(step).map(PathBuf::from).chain(step.plugins.clone()).collect());
        let size = step.inputs().map(|id| files.size(id)).sum::<u64>();
        let mut key = Key::new(step.name(), &self.steps.files[step.output].name);
        let only_copies = step.weight == 0 && size + external_stamps.total_size() > MAX_COPIED;
        let mostly_copies = size > 8 * MAX_COPIED && step.weight < size / 16;
        let added = match only_copies || mostly_copies {
            true => Err("large inputs with little to compile".into()),
            false => self.add_step(&mut key, step, &|id| files.digest(id)),
        };
        added.inspect_err(|reason| self.cache.count_uncached(&step.name(), reason)).ok()?;
        Some(StepKey { key, external_stamps })
    }

    /// A key for all steps of `job` together, and for the offlink that planned them.
    pub fn of_job(&self, job: usize, files: &WorkFiles) -> Option<Key> {
        let steps = || self.steps.steps.iter().filter(|step| step.job == Some(job));
        let label = &steps().next()?.label;
        let mut key = Key::new(label.clone(), label);
        key.add_digest(Part::Tool, "offlink", &self.cache.file_digest("/proc/self/exe".as_ref())?);
        // What passes between the steps follows from the rest.
        let digest = |id: FileId| {
            self.steps.files[id]
                .contents
                .as_ref()
                .map_or(Some([0; 32].into()), |_| files.digest(id))
        };
        steps().try_for_each(|step| self.add_step(&mut key, step, &digest)).ok()?;
        Some(key)
    }

    /// Fails with the reason why `step` cannot be cached.
    fn add_step(
        &self,
        key: &mut Key,
        step: &Step,
        digest_of: &(dyn Fn(FileId) -> Option<Hash> + Sync),
    ) -> Result<(), String> {
        step.doubt.clone().map_or(Ok(()), Err)?;
        let output = &self.steps.files[step.output].name;
        key.add_unlisted(step.tool.name().as_bytes());
        for (path, digest) in &self.tools[&step.tool].as_ref().map_err(String::clone)?.files {
            key.add_digest(Part::Tool, path.to_string_lossy(), digest);
        }
        for path in &step.plugins {
            let digest =
                self.cache.file_digest(path).ok_or("a library of the tool that cannot be read")?;
            key.add_digest(Part::Tool, path.to_string_lossy(), &digest);
        }
        for (name, value) in environment(step.tool)? {
            key.add(
                Part::Variable,
                name.to_string_lossy(),
                &[name.as_bytes(), value.as_bytes()].join(&b'='),
            );
        }

        let digest = |arg: &Arg| match arg {
            Arg::Input(_, id) => digest_of(*id),
            Arg::External(_, path) => self.cache.file_digest(path),
            _ => None,
        };
        let digests: Vec<_> = step.args.par_iter().with_min_len(32).map(digest).collect();
        for (arg, digest) in step.args.iter().zip(digests) {
            // A file's own name can reach the output, as a symbol of type FILE; its folder cannot.
            let (prefix, file_name, shown) = match arg {
                Arg::Text(text) => {
                    key.add(Part::Option, text.to_string_lossy(), text.as_bytes());
                    continue;
                }
                Arg::Output(prefix) => {
                    key.add_unlisted(format!("{prefix}{output}").as_bytes());
                    continue;
                }
                Arg::Input(prefix, id) => (
                    prefix,
                    self.steps.files[*id].name.as_bytes(),
                    self.steps.files[*id].origin.clone(),
                ),
                Arg::External(prefix, path) => (
                    prefix,
                    path.file_name().unwrap_or_default().as_bytes(),
                    path.display().to_string(),
                ),
            };
            key.add_unlisted(&[prefix.as_bytes(), file_name].join(&0));
            key.add_digest(Part::Input, shown, &digest.ok_or("a file that cannot be read")?);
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
        // The key leaves out the folders of files, so a warning must not have them.
        !externals(step).any(|path| messages.contains_str(path.as_os_str().as_bytes()))
            && key.external_stamps.are_current()
            && self.tools[&step.tool].as_ref().is_ok_and(|tool| tool.stamps.are_current())
            && files.match_their_digests(step)
    }
}

fn externals(step: &Step) -> impl Iterator<Item = &Path> {
    step.args.iter().filter_map(|arg| match arg {
        Arg::External(_, path) => Some(path.as_path()),
        _ => None,
    })
}
