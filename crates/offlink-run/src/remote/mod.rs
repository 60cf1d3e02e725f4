//! Runs long steps on other machines, through a launcher such as `srun` and a shared directory.
//!
//! The launcher is given `offlink run-step`, which checks the machine's tools and the step's inputs
//! against their digests, runs the tool there, and prints how it ended. If that line never comes, the
//! step was lost, and it is launched again. The launcher does all scheduling.

mod node;
mod protocol;
mod shared_files;

use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use blake3::Hash;
use bstr::ByteSlice;
use offlink_plan::{Arg, Step, Tool, WorkFileId};
use offlink_threads::limits;
use rustix::process::Pid;

pub use self::node::run_step;
use self::node::tool_cache;
use self::protocol::{Request, Response};
use self::shared_files::Awaited;
use crate::command::Invocation;
use crate::error::Error;
use crate::fingerprint::{Fingerprint, NamedDigest};
use crate::launcher::Launcher;
use crate::process::{Capture, Finished, Running};
use crate::run::Run;
use crate::signals;
use crate::work_files::{WorkFiles, digest_of_file};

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
    /// The [`Fingerprint`] of each tool that may be launched.
    tools: HashMap<Tool, Vec<NamedDigest>>,
    /// The digests of the libraries and plugins that steps have named, as many name the same.
    outside_files: HashMap<PathBuf, Hash>,
    unfit: Vec<UnfitNode>,
    /// For each step, by its output.
    attempts: HashMap<WorkFileId, Attempts>,
}

/// A machine whose tools differ.
struct UnfitNode {
    name: String,
    problem: String,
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
    /// Gives up on the step. Returns the launcher's process, which has to be told to take it back.
    pub fn cancel(&mut self) -> Option<Pid> {
        self.is_cancelled = true;
        match &self.phase {
            Phase::Running(running) => Some(running.pid()),
            Phase::Returning { .. } => None,
        }
    }
}

impl<'link> Remote<'link> {
    /// `None` if no step is to be launched.
    pub fn new(run: &'link Run<'link>) -> Result<Option<Self>, Error> {
        let Some(launcher) = run.launcher else { return Ok(None) };
        let launchable = run.steps.steps.iter().filter(|step| is_launchable(step));
        let wanted: HashSet<Tool> = launchable.map(|step| step.tool).collect();
        if wanted.is_empty() {
            return Ok(None);
        }
        let own_cache = if run.cache.is_none() { tool_cache(run.directory.path()?) } else { None };
        let mut tools = HashMap::new();
        for tool in wanted {
            let Some(cache) = run.cache.or(own_cache.as_ref()) else {
                tracing::info!("{} stays on this machine: its folder is unusable", tool.name());
                continue;
            };
            match Fingerprint::of(cache, tool, &run.tools[&tool]) {
                Ok(fingerprint) => {
                    tools.insert(tool, fingerprint.into_list());
                }
                Err(reason) => tracing::info!("{} stays on this machine: {reason}", tool.name()),
            }
        }
        signals::allow_for_launcher();
        let limit = (launcher.limit as u64).min(limits::tasks() / TASKS_PER_LAUNCH).max(1) as usize;
        let (outside_files, unfit, attempts) = Default::default();
        Ok(Some(Self { run, launcher, limit, tools, outside_files, unfit, attempts }))
    }

    pub fn takes(&self, step: &Step) -> bool {
        is_launchable(step) && self.tools.contains_key(&step.tool)
    }

    /// Launches `step`, whose inputs are in the work directory.
    pub fn launch(&mut self, step: &Step, files: &WorkFiles) -> Result<Launch, Error> {
        let directory = self.run.directory;
        let request = self.request(step, files)?.encode();
        let name = format!("{}.request", self.run.steps.files[step.output].name);
        let path = directory.write(&name, |file| file.write_all(&request))?;
        let attempts = self.attempts.entry(step.output).or_default();
        let result = path.with_extension(format!("result{}", attempts.launched));
        let digest = blake3::hash(&request).to_string();
        let operands = [path.into(), digest.into(), result.clone().into()];
        let unfit = Vec::from_iter(self.unfit.iter().map(|node| node.name.as_str()));
        let command = self.launcher.command(step, attempts.lost, &unfit, operands);
        self.run.announce(&command);
        let phase = Phase::Running(command.start_step(step, Capture::Answer, directory)?);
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
                    self.run.directory.write(path, |file| file.write_all(&bytes))?;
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
                let Some(finished) = running.poll(self.run.directory)? else {
                    return Ok(Status::Pending);
                };
                if launch.is_cancelled {
                    return Ok(Status::Lost);
                }
                match Response::decode(&finished.output) {
                    Some(Response::Ran { wait_status, output, messages }) => {
                        let status = ExitStatus::from_raw(wait_status);
                        let output = Awaited::new(launch.result.clone(), output);
                        launch.phase = Phase::Returning { status, messages, output };
                        return self.poll(step, launch, files);
                    }
                    Some(Response::Lost { problem }) => problem,
                    Some(Response::Unfit { node, problem }) => self.avoid(node, &problem),
                    None => format!(
                        "the launcher ended ({}) without a result: {}",
                        finished.status,
                        finished.messages.trim_ascii().to_str_lossy()
                    ),
                }
            }
        };
        self.count_loss(step, launch, problem)?;
        Ok(Status::Lost)
    }

    /// Notes a machine whose tools differ, and returns what to say of it.
    fn avoid(&mut self, node: String, difference: &str) -> String {
        let problem = format!("{node} has other tools: {difference}");
        if self.unfit.iter().all(|known| known.name != node) {
            self.unfit.push(UnfitNode { name: node, problem: problem.clone() });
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
        let mut problems: Vec<_> = self.unfit.iter().map(|node| node.problem.clone()).collect();
        problems.retain(|other| *other != problem);
        problems.push(problem);
        Err(Error::Launcher { step: step.name(), problems })
    }

    /// Warnings about the machines that had to be avoided.
    pub fn warnings(&self) -> Vec<u8> {
        let mut warnings = String::new();
        for node in &self.unfit {
            warnings += &format!("offlink: warning: {}\n", node.problem.escape_debug());
        }
        warnings.into_bytes()
    }

    fn digest_of_outside_file(&mut self, path: &Path) -> Result<Hash, Error> {
        if let Some(&digest) = self.outside_files.get(path) {
            return Ok(digest);
        }
        let digest = digest_of_file(path).ok_or_else(|| unreadable(path))?;
        self.outside_files.insert(path.into(), digest);
        Ok(digest)
    }

    fn request(&mut self, step: &Step, files: &WorkFiles) -> Result<Request, Error> {
        let steps = self.run.steps;
        let mut inputs = Vec::new();
        for arg in &step.args {
            match arg {
                Arg::Input(_, id) => {
                    let name = &steps.files[*id].name;
                    let digest = files.digest(*id).ok_or_else(|| unreadable(name.as_ref()))?;
                    inputs.push(NamedDigest { name: name.into(), digest });
                }
                Arg::External(_, path) => {
                    let absolute = std::path::absolute(path).map_err(|_| unreadable(path))?;
                    let digest = self.digest_of_outside_file(path)?;
                    inputs.push(NamedDigest { name: absolute.into(), digest });
                }
                Arg::Text(_) | Arg::Output(_) => {}
            }
        }
        for path in &step.plugins {
            let digest = self.digest_of_outside_file(path)?;
            inputs.push(NamedDigest { name: path.into(), digest });
        }
        let program = &self.run.tools[&step.tool];
        let mut command = Invocation::in_directory(step, steps, program, "".as_ref());
        command.limit_threads(step.tool, 1);
        Ok(Request {
            tool: step.tool,
            program: command.program.into(),
            args: command.args,
            fingerprint: self.tools[&step.tool].clone(),
            inputs,
            output: steps.files[step.output].name.clone(),
        })
    }
}

fn unreadable(path: &Path) -> Error {
    Error::io("cannot read", path)(ErrorKind::NotFound.into())
}

/// A step that may touch files which its arguments do not show stays where those files are.
fn is_launchable(step: &Step) -> bool {
    step.weight >= SMALLEST_LAUNCHED && step.uncacheable.is_none()
}
