//! The command that starts a step elsewhere, and what `srun` has to be told beyond the user's words.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use offlink_plan::Step;

use crate::Invocation;
use crate::schedule::memory_estimate;

/// Steps at once where no allocation says how many fit. Each is a job in the cluster's queue.
const DEFAULT_LIMIT: usize = 64;
/// Slurm kills a step that takes more memory than it asked for, so it asks for plenty.
const MEMORY_MARGIN: u64 = 4;
const SMALLEST_MEMORY: u64 = 512 << 20;
/// From here on, the ids of steps are those of a batch script or an interactive shell.
const FIRST_SPECIAL_STEP: u64 = 0xffff_fff0;

/// `OFFLINK_LAUNCHER`.
#[derive(Clone, Debug)]
pub struct Launcher {
    program: PathBuf,
    args: Vec<OsString>,
    offlink: PathBuf,
    /// The most steps at once.
    pub(crate) limit: usize,
}

impl Launcher {
    /// `None` unless `text` is a command, quoted as for a shell.
    pub fn new(text: &[u8], limit: Option<NonZeroUsize>) -> Option<Self> {
        let mut words =
            shlex::bytes::split(text)?.into_iter().map(std::os::unix::ffi::OsStringExt::from_vec);
        let program: OsString = words.next()?;
        let allocated = || allocated_cpus(&env::var("SLURM_JOB_CPUS_PER_NODE").ok()?);
        let limit = limit.map(Into::into).or_else(allocated).unwrap_or(DEFAULT_LIMIT);
        Some(Self {
            program: program.into(),
            args: words.collect(),
            offlink: env::current_exe().ok()?,
            limit,
        })
    }

    pub(crate) fn can_exclude(&self) -> bool {
        self.program.ends_with("srun")
    }

    /// The command that runs `offlink run-step` with `words`, for a step that was lost `losses` times.
    pub(crate) fn command<'a>(
        &'a self,
        step: &Step,
        losses: u32,
        avoided: impl Iterator<Item = &'a String>,
        words: [OsString; 3],
    ) -> Invocation {
        let mut args = self.args.clone();
        if self.program.ends_with("srun") {
            // The user's own options come later, and win.
            args.splice(..0, self.srun_options(step, losses).into_iter().map(Into::into));
            let avoided =
                Vec::from_iter(avoided.map(String::as_str).chain(self.excluded_by_user()))
                    .join(",");
            args.extend((!avoided.is_empty()).then(|| format!("--exclude={avoided}").into()));
        }
        args.extend([self.offlink.clone().into(), "run-step".into()].into_iter().chain(words));
        Invocation::new(self.program.clone(), args)
    }

    fn srun_options(&self, step: &Step, losses: u32) -> Vec<String> {
        // In an allocation, a plain srun would start a copy on every node and take all their CPUs.
        // It would also inherit the CPU mask of a step that runs the build, and `sbatch --export=NONE`.
        let always = "--ntasks=1 --nodes=1 --cpus-per-task=1 --cpu-bind=none --export=ALL \
                      --mpi=none --input=none --job-name=offlink";
        let mut options = Vec::from_iter(always.split(' ').map(String::from));
        let is_set = |name| env::var_os(name).is_some();
        if is_set("SLURM_JOB_ID") {
            options.extend(["--exact".into(), "--gres=none".into()]);
            // A step that runs the build holds its CPUs until the build ends, which would be never.
            let own_step = env::var("SLURM_STEP_ID").ok().and_then(|id| id.parse::<u64>().ok());
            options
                .extend(own_step.filter(|&id| id < FIRST_SPECIAL_STEP).map(|_| "--overlap".into()));
        }
        let sets_memory =
            |word: &[u8]| word.starts_with(b"--mem") && !word.starts_with(b"--mem-bind");
        let has_own_memory = is_set("SLURM_MEM_PER_CPU")
            || self.args.iter().any(|word| sets_memory(word.as_encoded_bytes()));
        if !has_own_memory {
            let wanted =
                ((memory_estimate(step) * MEMORY_MARGIN).max(SMALLEST_MEMORY) << losses) >> 20;
            let allocated = env::var("SLURM_MEM_PER_NODE")
                .ok()
                .and_then(|text| text.parse().ok())
                .filter(|&size| size > 0);
            options.push(format!("--mem={}M", wanted.min(allocated.unwrap_or(u64::MAX))));
        }
        options
    }

    /// Only the last `--exclude` counts, so ours has to repeat the user's.
    fn excluded_by_user(&self) -> Option<&str> {
        let words = Vec::from_iter(self.args.iter().filter_map(|word| word.to_str()));
        words.iter().enumerate().rev().find_map(|(at, &word)| match word {
            "-x" | "--exclude" => words.get(at + 1).copied(),
            _ => word.strip_prefix("--exclude=").or(word.strip_prefix("-x")),
        })
    }

    /// Where the work folder goes. Other machines see the build's folders, and seldom `TMPDIR`.
    pub fn work_parent(output: &Path) -> PathBuf {
        let folder = output.parent().filter(|folder| !folder.starts_with("/dev") && *folder != "");
        folder.unwrap_or(".".as_ref()).into()
    }
}

/// The sum of a list such as `72(x2),36`.
fn allocated_cpus(list: &str) -> Option<usize> {
    let cpus = |group: &str| {
        let (cpus, nodes) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        cpus.parse::<usize>().ok()?.checked_mul(nodes.parse().ok()?)
    };
    list.split(',').map(cpus).sum::<Option<usize>>().filter(|&total| total > 0)
}

/// What the launcher calls this machine.
pub(crate) fn node_name() -> String {
    env::var("SLURMD_NODENAME")
        .unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_s_cpus_are_summed() {
        assert_eq!(
            ["72(x2),36", "4", "", "0"].map(allocated_cpus),
            [Some(180), Some(4), None, None]
        );
    }
}
