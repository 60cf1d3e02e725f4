//! `clang-offload-bundler`: puts the host's and the devices' parts of one compilation into one file,
//! and takes them out again. The texts of the errors are upstream's, as scripts look for them.

mod archives;
mod compression;
mod objcopy;
mod request;

use std::ffi::OsString;
use std::path::Path;

use offlink_files::keep;
use offlink_formats::bundle::{self, Entry, Id, sections, text};
use offlink_formats::{Chunks, Content};
use offlink_link::diagnostic::{Diagnostic, Result, printable};
use offlink_link::files::{self, in_file};

use self::request::{Action, Form, Request};
use crate::llvm_tool;
use crate::terminal::print;

pub fn run(words: Vec<OsString>) -> Result<()> {
    let Some(line) = llvm_tool::parse(words, request::USAGE, &request::OPTIONS)? else {
        return Ok(());
    };
    let request = Request::new(&line)?;
    match (request.action, request.form) {
        (Action::Bundle, _) => bundle(&request),
        (Action::Unbundle, Form::Archive) => archives::unbundle(&request),
        (Action::Unbundle, _) => unbundle(&request),
        (Action::List, _) => {
            let input = &request.inputs[0];
            let entries = Bundle::read(files::read(input)?, input, &request)?.entries;
            print(
                entries
                    .iter()
                    .map(|entry| printable(&String::from_utf8_lossy(&entry.id)) + "\n")
                    .collect::<String>(),
            );
            Ok(())
        }
    }
}

fn bundle(request: &Request) -> Result<()> {
    let mut entries = Vec::new();
    for (target, path) in request.targets.iter().zip(&request.inputs) {
        entries.push(Entry { id: target.stored.clone().into(), bytes: files::read(path)? });
    }
    let host = request.targets.iter().position(|target| target.id.is_host());
    let host_object = host
        .filter(|&host| request.form == Form::Object && sections::is_object(entries[host].bytes));
    let contents = match (host_object, request.form) {
        (Some(host), _) if request.only_print || !sections::is_editable(entries[host].bytes) => {
            return objcopy::add(request, host);
        }
        (Some(host), _) => {
            sections::add(entries[host].bytes, &entries).map_err(in_file(&request.inputs[host]))?
        }
        (None, Form::Text(comment)) => request.compression.apply(text::write(&entries, comment))?,
        (None, _) => request.compression.apply(bundle::write(&entries, request.alignment))?,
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
    entries: &'a [Entry<'static>],
    request: &Request,
) -> Vec<Option<&'a Entry<'static>>> {
    let mut answers = vec![None; request.targets.len()];
    let mut hand_out = |most_each: usize| {
        for entry in entries {
            let id = Id::parse(&entry.id);
            let open = answers.iter_mut().zip(&request.targets).filter(|(answer, target)| {
                answer.is_none() && id.serves(&target.id, request.openmp_is_hip)
            });
            open.take(most_each).for_each(|(answer, _)| *answer = Some(entry));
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

/// A file that is read as a bundle. Any other file is one without entries.
struct Bundle {
    /// The whole of it, decompressed.
    bytes: &'static [u8],
    entries: Vec<Entry<'static>>,
    is_object: bool,
}

impl Bundle {
    fn read(stored: &'static [u8], name: &Path, request: &Request) -> Result<Self> {
        let bytes = request.compression.undo(stored).map_err(|error| {
            Diagnostic::new(format!("Failed to decompress input: '{}': {error}", name.display()))
        })?;
        let is_object =
            matches!(request.form, Form::Object | Form::Archive) && sections::is_object(bytes);
        let entries = match request.form {
            Form::Text(comment) => text::read(bytes, comment),
            _ if is_object => sections::read(bytes),
            _ if Content::of(bytes) == Content::Bundle => bundle::read_all(bytes, &keep),
            _ => Ok(Vec::new()),
        };
        Ok(Self { bytes, entries: entries.map_err(in_file(name))?, is_object })
    }

    fn contents(
        &self,
        entry: &Entry<'static>,
        name: &Path,
        request: &Request,
    ) -> Result<Chunks<'static>> {
        if !self.is_object || entry.bytes != sections::HOST_PLACEHOLDER {
            Ok(entry.bytes.into())
        } else if request.only_print || !sections::is_editable(self.bytes) {
            objcopy::remove(self.bytes, request)
        } else {
            sections::remove(self.bytes).map_err(in_file(name))
        }
    }
}
