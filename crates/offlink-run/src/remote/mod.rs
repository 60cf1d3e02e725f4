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

use bstr::ByteSlice;
use offlink_plan::{Arg, FileId, Step, Tool};
use offlink_threads::limits;
use rustix::process::Signal;

pub use self::launcher::Launcher;
pub use self::node::run_step;
use self::order::{Order, Verdict};
use self::shared_files::Awaited;
use crate::cache::{Cache, CacheSettings, environment};
use crate::process::Running;
use crate::work_files::{WorkFiles, digest_of_file};
use crate::{Capture, Error, Finished, Invocation, Run, signals};

/// A step with less code than this takes about as long as launching it.
const SMALLEST_LAUNCHED: u64 = 16 << 10;
/// How often one step may be lost.
const MAX_LOSSES: u32 = 3;
/// Under a limit on processes: srun has a few threads and a helper, and others need their share.
const TASKS_PER_LAUNCH: u64 = 16;

/// The launcher, as one link uses it.
pub(crate) struct Remote<'link> {
    run: &'link Run<'link>,
    launcher: &'link Launcher,
    /// The most steps at once.
    pub limit: usize,
    /// The [`fingerprint`] of each tool that may be launched.
    tools: HashMap<Tool, Vec<(PathBuf, blake3::Hash)>>,
    /// The machines whose tools differ, each with how.
    unfit: Vec<(String, String)>,
    /// For each step, by its output.
    attempts: HashMap<FileId, Attempts>,
}

#[derive(Clone, Copy, Default)]
struct Attempts {
    launched: u32,
    lost: u32,
}

/// One attempt at a step.
pub(crate) struct Launch {
    phase: Phase,
    result: PathBuf,
    /// How many machines were known to be unfit when it started.
    known_unfit: usize,
    is_cancelled: bool,
}

enum Phase {
    Running(Running),
    /// The tool has ended, and its output is on the way.
    Returning {
        status: ExitStatus,
        messages: Vec<u8>,
        output: Awaited,
    },
}

/// How far a [`Launch`] has come.
pub(crate) enum Status {
    Pending,
    /// The tool ran to its end, and its output is in the work directory.
    Ran(Finished),
    /// The step has to be launched again, if it is still wanted.
    Lost,
}

impl Launch {
    /// Has the launcher take the step back.
    pub fn cancel(&mut self) {
        self.is_cancelled = true;
        if let Phase::Running(running) = &self.phase {
            signals::send_to_tree(running.pid(), Signal::TERM);
        }
    }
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
        let limit = (launcher.limit as u64).min(limits::tasks() / TASKS_PER_LAUNCH).max(1) as usize;
        Ok(Some(Self { run, launcher, limit, tools, unfit: Vec::new(), attempts: HashMap::new() }))
    }

    pub fn takes(&self, step: &Step) -> bool {
        is_long(step) && self.tools.contains_key(&step.tool)
    }

    /// Launches `step`, whose inputs are in the work directory.
    pub fn launch(&mut self, step: &Step, files: &WorkFiles) -> Result<Launch, Error> {
        let (folder, order) = (self.run.folder, self.order(step, files)?.encode());
        let name = format!("{}.order", self.run.steps.files[step.output].name);
        let path = folder.write(&name, |file| file.write_all(&order))?;
        let attempts = self.attempts.entry(step.output).or_default();
        let result = path.with_extension(format!("result{}", attempts.launched));
        let words =
            [path.into(), blake3::hash(&order).to_hex().as_str().into(), result.clone().into()];
        let nodes = Vec::from_iter(self.unfit.iter().map(|(node, _)| node.as_str()));
        let command = self.launcher.command(step, attempts.lost, &nodes, words);
        self.run.announce(&command);
        let phase = Phase::Running(command.start_step(step, Capture::Answer, folder)?);
        attempts.launched += 1;
        Ok(Launch { phase, result, known_unfit: self.unfit.len(), is_cancelled: false })
    }

    /// Looks after `launch`. Fails if its step has been lost too often.
    pub fn poll(
        &mut self,
        step: &Step,
        launch: &mut Launch,
        files: &WorkFiles,
    ) -> Result<Status, Error> {
        let problem = match &mut launch.phase {
            Phase::Returning { .. } if launch.is_cancelled => return Ok(Status::Lost),
            Phase::Returning { status, messages, output } => match output.poll() {
                Ok(None) => return Ok(Status::Pending),
                Ok(Some(bytes)) => {
                    let path = files.path(step.output)?;
                    self.run.folder.write(path, |file| file.write_all(&bytes))?;
                    let messages = std::mem::take(messages);
                    return Ok(Status::Ran(Finished {
                        status: *status,
                        output: Vec::new(),
                        messages,
                    }));
                }
                Err(problem) => problem.to_string(),
            },
            Phase::Running(running) => {
                let Some(finished) = running.poll(self.run.folder)? else {
                    return Ok(Status::Pending);
                };
                match Verdict::decode(&finished.output) {
                    _ if launch.is_cancelled => return Ok(Status::Lost),
                    Some(Verdict::Ran { status, output, messages }) => {
                        let output = Awaited::new(launch.result.clone(), output);
                        launch.phase = Phase::Returning { status, messages, output };
                        return self.poll(step, launch, files);
                    }
                    Some(Verdict::Lost(problem)) => problem,
                    Some(Verdict::Unfit { node, problem }) => self.avoid(node, &problem),
                    None => format!(
                        "the launcher ended ({}) without a result: {}",
                        finished.status,
                        finished.messages.trim_ascii().to_str_lossy()
                    ),
                }
            }
        };
        self.count_loss(step, launch, problem).map(|()| Status::Lost)
    }

    /// Notes a machine whose tools differ, and returns what to say of it.
    fn avoid(&mut self, node: String, difference: &str) -> String {
        let problem = format!("{node} has other tools: {difference}");
        if self.unfit.iter().all(|known| known.0 != node) {
            self.unfit.push((node, problem.clone()));
        }
        problem
    }

    fn count_loss(&mut self, step: &Step, launch: &Launch, problem: String) -> Result<(), Error> {
        tracing::info!("{}: launching again because {problem}", step.name());
        let attempts = self.attempts.entry(step.output).or_default();
        let avoids_more_machines = self.launcher.is_srun() && self.unfit.len() > launch.known_unfit;
        if !avoids_more_machines {
            attempts.lost += 1;
        }
        if attempts.lost < MAX_LOSSES {
            return Ok(());
        }
        let others = self.unfit.iter().map(|(_, how)| how.clone()).filter(|how| *how != problem);
        let problems = Vec::from_iter(others.chain([problem.clone()]));
        Err(Error::Launcher { step: step.name(), problems })
    }

    /// Warnings about the machines that had to be avoided.
    pub fn warnings(&self) -> Vec<u8> {
        self.unfit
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
        for path in &step.plugins {
            inputs.push((
                path.clone(),
                digest_of_file(path).ok_or_else(|| unreadable(path.clone()))?,
            ));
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
