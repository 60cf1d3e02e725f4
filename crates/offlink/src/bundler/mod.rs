//! `clang-offload-bundler`: puts the host's and the devices' parts of one compilation into one file,
//! and takes them out again. The texts of the errors are upstream's, as scripts look for them.

mod archives;
mod bundle_file;
mod compression;
mod objcopy;
mod request;

use std::ffi::OsString;

use offlink_formats::Chunks;
use offlink_formats::bundle::{self, BundleEntry, Id, sections, text};
use offlink_link::diagnostic::{Diagnostic, Result, printable};
use offlink_link::files::{self, in_file};

use self::bundle_file::Bundle;
use self::request::{Action, Form, Request};
use crate::llvm_tool;
use crate::terminal::print;

pub fn run(arguments: Vec<OsString>) -> Result<()> {
    let Some(line) = llvm_tool::parse(arguments, request::USAGE, &request::OPTIONS)? else {
        return Ok(());
    };
    let request = Request::new(&line)?;
    match (request.action, request.form) {
        (Action::Bundle, _) => bundle(&request),
        (Action::Unbundle, Form::Archive) => archives::unbundle(&request),
        (Action::Unbundle, _) => unbundle(&request),
        (Action::List, _) => list(&request),
    }
}

fn list(request: &Request) -> Result<()> {
    let input = &request.inputs[0];
    let bundle = Bundle::read(files::read(input)?, input, request)?;
    let line = |entry: &BundleEntry| printable(&String::from_utf8_lossy(&entry.id)) + "\n";
    print(bundle.entries.iter().map(line).collect::<String>());
    Ok(())
}

fn bundle(request: &Request) -> Result<()> {
    let mut entries = Vec::new();
    for (target, path) in request.targets.iter().zip(&request.inputs) {
        entries.push(BundleEntry { id: target.stored.clone().into(), bytes: files::read(path)? });
    }
    let host = request.targets.iter().position(|target| target.id.is_host());
    let contents = if request.form == Form::Object
        && let Some(host) = host
        && sections::is_object(entries[host].bytes)
    {
        let object = entries[host].bytes;
        if request.only_print || !sections::is_editable(object) {
            return objcopy::add(request, host);
        }
        sections::add(object, &entries).map_err(in_file(&request.inputs[host]))?
    } else if let Form::Text(comment) = request.form {
        request.compression.apply(text::write(&entries, comment))?
    } else {
        request.compression.apply(bundle::write(&entries, request.alignment))?
    };
    files::replace(&request.outputs[0], &contents)
}

fn unbundle(request: &Request) -> Result<()> {
    let input = &request.inputs[0];
    let bundle = Bundle::read(files::read(input)?, input, request)?;
    let answers = answers(&bundle.entries, request);
    let unanswered = request.targets.iter().zip(&answers).filter(|(_, answer)| answer.is_none());
    let missing: Vec<&str> = unanswered.map(|(target, _)| &*target.stored).collect();
    if !missing.is_empty() && !request.allow_missing {
        return Err(Diagnostic::new(format!("Can't find bundles for {}", enumerate(missing))));
    }

    let is_plain_host_code = missing.len() == answers.len();
    let mut outputs = Vec::new();
    for (target, answer) in request.targets.iter().zip(answers) {
        outputs.push(match answer {
            Some(entry) => bundle.contents(entry, input, request)?,
            None if target.id.is_host() && is_plain_host_code => bundle.bytes.into(),
            None => Chunks::default(),
        });
    }
    files::replace_all(request.outputs.iter().map(AsRef::as_ref).zip(&outputs))
}

/// The entry for each target. As upstream has it, an entry answers one only, and a target that is
/// left over is an error. But where it would get an empty file, and so no kernels, it shares one.
fn answers<'a>(
    entries: &'a [BundleEntry<'static>],
    request: &Request,
) -> Vec<Option<&'a BundleEntry<'static>>> {
    let mut answers = vec![None; request.targets.len()];
    let mut hand_out = |most_each: usize| {
        for entry in entries {
            let id = Id::parse(&entry.id);
            let open = answers.iter_mut().zip(&request.targets).filter(|(answer, target)| {
                answer.is_none() && id.serves(&target.id, request.openmp_is_hip)
            });
            for (answer, _) in open.take(most_each) {
                *answer = Some(entry);
            }
        }
    };
    hand_out(1);
    if request.allow_missing {
        hand_out(usize::MAX);
    }
    answers
}

/// `A`, `A and B`, or `A, B, and C`.
fn enumerate(mut names: Vec<&str>) -> String {
    names.sort_unstable();
    match &names[..] {
        [others @ .., last] if others.len() > 1 => format!("{}, and {last}", others.join(", ")),
        _ => names.join(" and "),
    }
}
