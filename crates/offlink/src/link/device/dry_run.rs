//! `--dry-run`: the jobs, why each input is in them, and the commands.

use std::path::Path;

use offlink_extract::Why;
use offlink_formats::OffloadKind;
use offlink_plan::split::Piece;
use offlink_plan::{JobInput, Role, Way};
use offlink_run::Invocation;
use serde_json::{Value, json};

use super::{DeviceLink, splitting};
use crate::diagnostic::{Result, listed, print, printable};
use crate::link::Purpose;
use crate::link::payloads::REGISTRATION_OBJECT;
use crate::link::selection::Selection;
use crate::names::readable;

pub fn print_plan(device: &DeviceLink) -> Result<()> {
    let DeviceLink { link, selection, .. } = device;
    let (mut ways, reasons): (Vec<_>, Vec<_>) =
        splitting::ways(device, &Default::default()).into_iter().unzip();
    let replanned = splitting::plan_guarded(device, &mut ways)?;
    let plan = replanned.as_ref().unwrap_or(&device.whole);
    let pieces = |index: usize| -> Vec<Vec<&str>> {
        let Way::Cut(cut) = &ways[index] else { return Vec::new() };
        let names = |piece: &Piece| {
            piece
                .modules
                .iter()
                .map(|module| selection.jobs[index].inputs[module.0].source.name)
                .collect()
        };
        cut.pieces.iter().map(names).collect()
    };
    let folder = link.folder.planned_path();
    let commands = |job: Option<usize>| -> Vec<Invocation> {
        let steps = plan.steps.steps.iter().filter(|step| step.job == job);
        steps
            .map(|step| Invocation::of_step(step, &plan.steps, &device.tools[&step.tool], &folder))
            .collect()
    };
    let has_images = !selection.jobs.is_empty() || !device.overrides.is_empty();
    let registration = has_images.then(|| folder.join(REGISTRATION_OBJECT));
    let host = (!link.options.emit_fatbin_only && link.purpose != Purpose::DeviceOnly)
        .then(|| link.linker.command(link, selection, registration.as_deref()));

    if link.options.json {
        let jobs = selection.jobs.iter().enumerate().map(|(index, job)| {
            let inputs = job.inputs.iter().map(
                |input| json!({ "name": input.source.name, "reason": reason(input, selection) }),
            );
            json!({
                "triple": job.target.triple.as_str(), "arch": job.target.arch.to_string(),
                "kinds": job.kinds.iter().copied().map(OffloadKind::name).collect::<Vec<_>>(),
                "inputs": inputs.collect::<Vec<_>>(), "commands": to_json(&commands(Some(index))),
                "pieces": pieces(index), "whole_because": reasons[index],
            })
        });
        let plan = json!({ "jobs": jobs.collect::<Vec<_>>(), "packing": to_json(&commands(None)), "host": to_json(host.as_slice()) });
        print(format!("{plan:#}\n"));
        return Ok(());
    }

    // All but the commands are comments, so the text also reads as a script.
    let mut text = Vec::new();
    let mut section = |heading: Vec<String>, commands: &[Invocation]| {
        heading.iter().for_each(|line| text.extend(format!("# {}\n", printable(line)).bytes()));
        commands
            .iter()
            .for_each(|command| text.extend(command.shell_line().into_iter().chain(*b"\n")));
    };
    for (index, job) in selection.jobs.iter().enumerate() {
        let inputs = job.inputs.iter().map(|input| match reason(input, selection) {
            Some(reason) => format!("  {}: {reason}", input.source.name),
            None => format!("  {}", input.source.name),
        });
        let pieces = pieces(index)
            .into_iter()
            .enumerate()
            .map(|(number, names)| format!("piece {number}: {}", listed(names)));
        let way =
            pieces.chain(reasons[index].iter().map(|reason| format!("whole, because {reason}")));
        let title = format!("job {} ({})", job.target, listed(&job.kinds));
        section([title].into_iter().chain(inputs).chain(way).collect(), &commands(Some(index)));
    }
    let written: Option<&Path> =
        if host.is_some() { registration.as_deref() } else { Some(link.line.output()) };
    if let Some(path) = written {
        section(vec![format!("the images are packed into {}", path.display())], &commands(None));
    }
    if let Some(host) = host {
        section(vec!["host link".into()], &[host]);
    }
    print(text);
    Ok(())
}

/// Why an archive member is in a job.
fn reason(input: &JobInput, selection: &Selection) -> Option<String> {
    if let Some(name) = input.needed_for {
        return Some(format!("device code needs {}", readable(name)));
    }
    if input.source.role == Role::Forced
        && input.source.code.nvcc_hook().is_some()
        && !input.source.code.is_cuda_device_runtime()
    {
        return Some("it is from nvcc, which takes all such members".into());
    }
    if input.source.role == Role::Forced {
        return Some("device code needs it, and it registers kernels or variables".into());
    }
    match selection.taken.get(input.index).filter(|_| input.source.role == Role::Taken)?.1 {
        Why::Defines(name) => Some(format!("the host needs {}", readable(name))),
        Why::Named | Why::Reported => None,
    }
}

fn to_json(commands: &[Invocation]) -> Value {
    let command = |Invocation { program, args, directory, .. }: &Invocation| {
        let words = [program.as_os_str()].into_iter().chain(args.iter().map(AsRef::as_ref));
        json!({ "arguments": words.map(|word| word.to_string_lossy()).collect::<Vec<_>>(), "directory": directory.as_ref().map(|path| path.to_string_lossy()) })
    };
    commands.iter().map(command).collect()
}
