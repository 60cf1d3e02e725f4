//! Runs long steps on other machines, through a launcher such as `srun` and a shared folder.
//!
//! The launcher is given `offlink run-step`, which checks the machine's tools and the step's inputs
//! against their digests, runs the tool there, and prints how it ended. If that line never comes, the
//! step was lost, and it is launched again. The launcher does all scheduling.

mod launcher;
mod node;
mod order;
mod shared_files;
mod srun;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use bstr::ByteSlice;
use offlink_plan::{Arg, Step, Tool};

pub use self::launcher::Launcher;
pub use self::node::run_step;
use self::order::{Order, Verdict};
use crate::cache::{Cache, CacheSettings, environment};
use crate::work_files::{WorkFiles, digest_of_file};
use crate::{Capture, Error, Finished, Invocation, Run, signals};

/// A step with less code than this takes about as long as launching it.
const SMALLEST_LAUNCHED: u64 = 16 << 10;
/// How often one step may be lost.
const MAX_LOSSES: u32 = 3;

/// The launcher, as one link uses it.
pub(crate) struct Remote<'link> {
    run: &'link Run<'link>,
    pub launcher: &'link Launcher,
    /// The [`fingerprint`] of each tool that may be launched.
    tools: HashMap<Tool, Vec<(PathBuf, blake3::Hash)>>,
    /// The machines whose tools differ, each with how.
    unfit: Mutex<Vec<(String, String)>>,
}

/// What a launched tool left.
pub(crate) struct Returned {
    pub status: ExitStatus,
    pub messages: Vec<u8>,
    pub output: Vec<u8>,
}

impl<'link> Remote<'link> {
    /// `None` if no step is to be launched.
    pub fn new(run: &'link Run<'link>) -> Result<Option<Self>, Error> {
        let mut long_steps = run.steps.steps.iter().filter(|step| is_long(step)).peekable();
        let Some(launcher) = run.launcher.filter(|_| long_steps.peek().is_some()) else {
            return Ok(None);
        };
        let own_memo = if run.cache.is_none() { memo(run.folder.path()?) } else { None };
        let mut tools = HashMap::new();
        for tool in long_steps.map(|step| step.tool).collect::<std::collections::HashSet<_>>() {
            let cache = run.cache.or(own_memo.as_ref()).ok_or("its folder is unusable".into());
            match cache.and_then(|cache| fingerprint(cache, tool, &run.tools[&tool])) {
                Ok(parts) => drop(tools.insert(tool, parts)),
                Err(reason) => tracing::info!("{} stays on this machine: {reason}", tool.name()),
            }
        }
        signals::allow_for_launcher();
        Ok(Some(Self { run, launcher, tools, unfit: Mutex::default() }))
    }

    pub fn takes(&self, step: &Step) -> bool {
        is_long(step) && self.tools.contains_key(&step.tool)
    }

    /// Runs `step`, whose inputs are in the work folder.
    pub fn run(
        &self,
        step: &Step,
        files: &WorkFiles,
        cancelled: &AtomicBool,
    ) -> Result<Returned, Error> {
        let (folder, order) = (self.run.folder, self.order(step, files)?.encode());
        let name = format!("{}.order", self.run.steps.files[step.output].name);
        let path = folder.write(&name, |file| file.write_all(&order))?;
        let mut losses = 0;
        for attempt in 0.. {
            let result = path.with_extension(format!("result{attempt}"));
            let words = [
                path.clone().into(),
                blake3::hash(&order).to_hex().as_str().into(),
                result.clone().into(),
            ];
            let unfit = self.unfit.lock().map(|unfit| unfit.clone()).unwrap_or_default();
            let nodes = Vec::from_iter(unfit.iter().map(|(node, _)| node.as_str()));
            let command = self.launcher.command(step, losses, &nodes, words);
            self.run.announce(&command);
            let finished = command
                .start(Capture::Launcher, folder, cancelled)?
                .finish_step(step, &command, folder)?;
            let problem = match self.receive(&finished, &result, cancelled) {
                Ok(returned) => return Ok(returned),
                Err(problem) => problem,
            };
            tracing::info!("{}: launching again because {problem}", step.name());
            let is_excluded = self.launcher.is_srun()
                && self.unfit.lock().is_ok_and(|now| now.len() > unfit.len());
            losses += u32::from(!is_excluded);
            if losses == MAX_LOSSES {
                let others = unfit.iter().map(|(_, how)| how.clone()).filter(|how| *how != problem);
                let problems = Vec::from_iter(others.chain([problem.clone()]));
                return Err(Error::Launcher { step: step.name(), problems });
            }
        }
        unreachable!("the attempts have no end")
    }

    /// Fails with what went wrong, if the step has to be launched again.
    fn receive(
        &self,
        finished: &Finished,
        result: &Path,
        cancelled: &AtomicBool,
    ) -> Result<Returned, String> {
        match Verdict::decode(&finished.output) {
            Some(Verdict::Ran { status, output, messages }) => {
                let output = shared_files::await_file(result, &output, cancelled)?;
                Ok(Returned { status, messages, output })
            }
            Some(Verdict::Lost(problem)) => Err(problem),
            Some(Verdict::Unfit { node, problem }) => {
                let problem = format!("{node} has other tools: {problem}");
                let mut unfit = self.unfit.lock().map_err(|error| error.to_string())?;
                if unfit.iter().all(|known| known.0 != node) {
                    unfit.push((node, problem.clone()));
                }
                Err(problem)
            }
            None => Err(format!(
                "the launcher ended ({}) without a result: {}",
                finished.status,
                finished.messages.trim_ascii().to_str_lossy()
            )),
        }
    }

    /// Warnings about the machines that had to be avoided.
    pub fn warnings(&self) -> Vec<u8> {
        let unfit = self.unfit.lock().map(|unfit| unfit.clone()).unwrap_or_default();
        unfit
            .iter()
            .flat_map(|(_, how)| format!("offlink: warning: {}\n", how.escape_debug()).into_bytes())
            .collect()
    }

    fn order(&self, step: &Step, files: &WorkFiles) -> Result<Order, Error> {
        let steps = self.run.steps;
        let mut inputs = Vec::new();
        let unreadable =
            |path: PathBuf| Error::io("cannot read", path)(std::io::ErrorKind::NotFound.into());
        for arg in &step.args {
            match arg {
                Arg::Input(_, id) => {
                    let name = PathBuf::from(&steps.files[*id].name);
                    inputs.push((name.clone(), files.digest(*id).ok_or_else(|| unreadable(name))?));
                }
                Arg::External(_, path) => {
                    let digest = std::path::absolute(path).ok().zip(digest_of_file(path));
                    inputs.push(digest.ok_or_else(|| unreadable(path.clone()))?);
                }
                _ => {}
            }
        }
        let mut command =
            Invocation::in_folder(step, steps, &self.run.tools[&step.tool], "".as_ref());
        command.limit_threads(step.tool, 1);
        let output = steps.files[step.output].name.clone().into();
        Ok(Order {
            tool: step.tool,
            command,
            tool_files: self.tools[&step.tool].clone(),
            inputs,
            output,
        })
    }
}

/// A step that may touch files which its arguments do not show stays where those files are.
fn is_long(step: &Step) -> bool {
    step.weight >= SMALLEST_LAUNCHED && step.doubt.is_none()
}

/// What must be alike on two machines for `tool` to write the same: its code, and the variables it obeys.
fn fingerprint(
    cache: &Cache,
    tool: Tool,
    program: &Path,
) -> Result<Vec<(PathBuf, blake3::Hash)>, String> {
    let mut parts = cache.identify(tool, program)?.files;
    for (name, value) in environment(tool)? {
        let setting = [name.as_encoded_bytes(), value.as_encoded_bytes()].join(&b'=');
        parts.push((format!("the variable {}", name.display()).into(), blake3::hash(&setting)));
    }
    Ok(parts)
}

/// A cache in the work folder, so that each machine hashes its tools once for a link.
fn memo(work_folder: &Path) -> Option<Cache> {
    let folder = work_folder.join(format!("tools-{}", launcher::node_name().replace('/', "_")));
    Cache::open(&CacheSettings { folder, size_limit: u64::MAX, read_only: false }, work_folder)
}
