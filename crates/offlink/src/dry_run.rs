//! Prints what a link would do, as a shell script or as JSON.

use offlink_link::diagnostic::{listed, printable};
use offlink_link::{DryRun, NamedUnusedKernel, PlannedJob};
use offlink_run::Invocation;
use serde::Serialize;

use crate::terminal::{print, print_json};

pub fn print_plan(plan: &DryRun, as_json: bool) {
    if as_json {
        print_json(&PlanReport::of(plan));
    } else {
        print(script(plan));
    }
}

/// All but the commands are comments.
fn script(plan: &DryRun) -> Vec<u8> {
    let mut text = Vec::new();
    for job in &plan.jobs {
        add_section(&mut text, &heading(job), &job.commands);
    }
    if let Some(path) = &plan.packed_into {
        let heading = format!("the images are packed into {}", path.display());
        add_section(&mut text, &[heading], &plan.packing);
    }
    if plan.host.is_some() {
        add_section(&mut text, &["host link".into()], plan.host.as_slice());
    }
    text
}

fn heading(job: &PlannedJob) -> Vec<String> {
    let mut lines = vec![format!("job {} ({})", job.target, listed(&job.kinds))];
    for input in &job.inputs {
        lines.push(match &input.reason {
            Some(reason) => format!("  {}: {reason}", input.name),
            None => format!("  {}", input.name),
        });
    }
    for (number, files) in job.pieces.iter().enumerate() {
        lines.push(format!("piece {number}: {}", listed(files)));
    }
    if let Some(reason) = &job.whole_because {
        lines.push(format!("whole, because {reason}"));
    }
    for NamedUnusedKernel { name, file, because, .. } in &job.unused_kernels {
        lines.push(format!("not compiled, because {because}: {name} of {file}"));
    }
    lines
}

fn add_section(text: &mut Vec<u8>, heading: &[String], commands: &[Invocation]) {
    for line in heading {
        text.extend(format!("# {}\n", printable(line)).bytes());
    }
    for command in commands {
        text.extend(command.shell_line());
        text.push(b'\n');
    }
}

#[derive(Serialize)]
struct PlanReport<'a> {
    host: Vec<CommandReport>,
    jobs: Vec<JobReport<'a>>,
    packing: Vec<CommandReport>,
}

#[derive(Serialize)]
struct JobReport<'a> {
    arch: String,
    commands: Vec<CommandReport>,
    inputs: Vec<InputReport<'a>>,
    kinds: Vec<&'static str>,
    pieces: &'a [Vec<String>],
    triple: &'a str,
    unused_kernels: &'a [NamedUnusedKernel],
    whole_because: Option<&'a str>,
}

#[derive(Serialize)]
struct InputReport<'a> {
    name: &'a str,
    reason: Option<&'a str>,
}

#[derive(Serialize)]
struct CommandReport {
    arguments: Vec<String>,
    directory: Option<String>,
}

impl<'a> PlanReport<'a> {
    fn of(plan: &'a DryRun) -> Self {
        Self {
            host: plan.host.iter().map(CommandReport::of).collect(),
            jobs: plan.jobs.iter().map(JobReport::of).collect(),
            packing: plan.packing.iter().map(CommandReport::of).collect(),
        }
    }
}

impl<'a> JobReport<'a> {
    fn of(job: &'a PlannedJob) -> Self {
        let inputs = job.inputs.iter();
        Self {
            arch: job.target.arch.to_string(),
            commands: job.commands.iter().map(CommandReport::of).collect(),
            inputs: inputs
                .map(|input| InputReport { name: &input.name, reason: input.reason.as_deref() })
                .collect(),
            kinds: job.kinds.iter().map(|kind| kind.name()).collect(),
            pieces: &job.pieces,
            triple: job.target.triple.as_str(),
            unused_kernels: &job.unused_kernels,
            whole_because: job.whole_because.as_deref(),
        }
    }
}

impl CommandReport {
    fn of(command: &Invocation) -> Self {
        let mut arguments = vec![command.program.display().to_string()];
        arguments.extend(command.args.iter().map(|argument| argument.display().to_string()));
        let directory = command.directory.as_ref().map(|path| path.display().to_string());
        Self { arguments, directory }
    }
}
