//! The bundler's options, checked against each other.

use std::num::NonZeroU32;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use offlink_args::{ToolLine, ToolOption};
use offlink_formats::OffloadKind;
use offlink_formats::bundle::Id;
use offlink_link::diagnostic::{Diagnostic, Result};

use super::compression::Compression;
use crate::llvm_tool;
use crate::terminal::warn;

/// The first LLVM that writes `unknown` for an empty part of a triple.
const FIRST_TO_FILL_TRIPLES: u32 = 21;

pub const USAGE: &str = "Puts the files of one compilation for several targets into one, or takes them out.\n\n\
    Usage: offlink bundle --type=TYPE --targets=ID,ID --input=FILE --input=FILE --output=FILE\n       \
    offlink bundle --unbundle --type=TYPE --targets=ID,ID --input=FILE --output=FILE --output=FILE\n       \
    offlink bundle --list --type=TYPE --input=FILE";

pub const OPTIONS: [ToolOption; 16] = [
    (
        "type=TYPE",
        "Text: i, ii, cui, hipi, d, s, ll. Binary: bc, gch, ast. Objects: o. Archives: a",
    ),
    (
        "targets=ID,...",
        "The id of each input, or with --unbundle of each output: KIND-TRIPLE[-PROCESSOR]",
    ),
    ("input=FILE", "An input; - is standard input"),
    ("output=FILE", "An output; - is standard output"),
    ("inputs=FILE,...", "An older spelling of --input"),
    ("outputs=FILE,...", "An older spelling of --output"),
    ("unbundle", "Take the input apart"),
    ("list", "Print the ids in the input"),
    ("allow-missing-bundles", "Write an empty file for an id that is not there"),
    ("hip-openmp-compatible", "Let OpenMP's and HIP's entries stand for each other"),
    ("check-input-archive", "Refuse a member whose target ids conflict"),
    ("bundle-align=N", "The alignment of the entries of a binary bundle (1)"),
    ("compress", "Compress the bundle with zstd"),
    ("compression-level=N", "The level for that (3)"),
    ("verbose", "Print the figures of compression"),
    ("###", "Print the llvm-objcopy command that does the same to an object, and leave the object"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Bundle,
    Unbundle,
    List,
}

/// How the files of a `--type` are bundled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// With comments that start like this.
    Text(&'static str),
    Binary,
    /// In sections if the host's file is an object, and otherwise as [`Self::Binary`].
    Object,
    /// Each member as [`Self::Object`].
    Archive,
}

pub struct RequestedTarget {
    pub id: Id,
    /// As a bundle spells it.
    pub stored: String,
}

pub struct Request {
    pub action: Action,
    pub form: Form,
    pub targets: Vec<RequestedTarget>,
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
    pub alignment: u64,
    pub compression: Compression,
    pub allow_missing: bool,
    pub openmp_is_hip: bool,
    pub check_members: bool,
    pub only_print: bool,
}

impl Request {
    pub fn new(line: &ToolLine) -> Result<Self> {
        if let Some(argument) = line.operands.first() {
            return Err(Diagnostic::new(format!(
                "'{}' is no option; name files with --input and --output",
                argument.display()
            )));
        }
        let form = match line.required("type")?.as_bytes() {
            b"i" | b"ii" | b"cui" | b"hipi" => Form::Text("//"),
            b"d" | b"s" => Form::Text("#"),
            b"ll" => Form::Text(";"),
            b"bc" | b"gch" | b"ast" => Form::Binary,
            b"o" => Form::Object,
            b"a" => Form::Archive,
            other => {
                return Err(Diagnostic::new(format!(
                    "'{}': invalid file type specified",
                    String::from_utf8_lossy(other)
                )));
            }
        };
        let action = match (line.has("list"), line.has("unbundle")) {
            (true, true) => {
                return Err(Diagnostic::new("-unbundle and -list cannot be used together"));
            }
            (true, false) => Action::List,
            (false, true) => Action::Unbundle,
            (false, false) => Action::Bundle,
        };
        let mut request = Self {
            action,
            form,
            targets: Vec::new(),
            inputs: paths(line, "input")?,
            outputs: paths(line, "output")?,
            alignment: line
                .number::<NonZeroU32>("bundle-align")?
                .map_or(1, |number| number.get().into()),
            compression: Compression::new(line)?,
            allow_missing: line.has("allow-missing-bundles"),
            openmp_is_hip: line.has("hip-openmp-compatible"),
            check_members: line.has("check-input-archive"),
            only_print: line.has("###"),
        };
        request.check_counts(line.items("targets").count())?;
        if action != Action::List {
            request.targets = targets(line, &request)?;
        }
        Ok(request)
    }

    /// Fails on the first rule that the numbers of inputs, outputs and targets break.
    fn check_counts(&self, targets: usize) -> Result<()> {
        let (inputs, outputs) = (self.inputs.len(), self.outputs.len());
        if self.action == Action::List {
            require(inputs == 1, "only one input file supported for -list")?;
            require(outputs == 0, "-outputs option is invalid for -list")?;
            return require(targets == 0, "-targets option is invalid for -list");
        }
        if self.check_members {
            require(
                self.action == Action::Unbundle,
                "-check-input-archive cannot be used while bundling",
            )?;
            require(
                self.form == Form::Archive,
                "-check-input-archive can only be used for unbundling archives (-type=a)",
            )?;
        }
        require(outputs > 0, "no output file specified!")?;
        require(targets > 0, "for the --targets option: must be specified at least once!")?;
        if self.action == Action::Unbundle {
            require(inputs == 1, "only one input file supported in unbundling mode")?;
            require(
                outputs == targets,
                "number of output files and targets should match in unbundling mode",
            )
        } else {
            require(self.form != Form::Archive, "Archive files are only supported for unbundling")?;
            require(outputs == 1, "only one output file supported in bundling mode")?;
            require(
                inputs == targets,
                "number of input files and targets should match in bundling mode",
            )
        }
    }
}

fn require(holds: bool, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Diagnostic::new(message)) }
}

/// The files of `--NAME`, or of `--NAMEs`.
fn paths(line: &ToolLine, name: &str) -> Result<Vec<PathBuf>> {
    let paths: Vec<PathBuf> = line.values(name).map(Into::into).collect();
    let listed: Vec<PathBuf> = line.items(&format!("{name}s")).map(Into::into).collect();
    if listed.is_empty() {
        return Ok(paths);
    }
    if !paths.is_empty() {
        return Err(Diagnostic::new(format!(
            "-{name}s and -{name} cannot be used together, use only -{name} instead"
        )));
    }
    warn(format!("-{name}s is deprecated, use -{name} instead"));
    Ok(listed)
}

fn targets(line: &ToolLine, request: &Request) -> Result<Vec<RequestedTarget>> {
    let mut targets: Vec<RequestedTarget> = Vec::new();
    for text in line.items("targets") {
        let id = Id::parse(text.as_bytes());
        check_id(&id, &text.to_string_lossy())?;
        // Few ids are spelled otherwise from LLVM 21 on, so few have to ask which clang this is.
        let [old, new] = [false, true].map(|fills_triple| id.stored(fills_triple));
        let is_old = old == new
            || llvm_tool::toolchain()?
                .driver_version()
                .is_some_and(|version| version < FIRST_TO_FILL_TRIPLES);
        let stored = if is_old { old } else { new };
        if targets.iter().any(|other| other.stored == stored) {
            return Err(Diagnostic::new("Duplicate targets are not allowed"));
        }
        let conflicts =
            |other: &&RequestedTarget| other.id.kind == id.kind && other.id.conflicts_with(&id);
        if request.action == Action::Bundle
            && let Some(other) = targets.iter().find(conflicts)
        {
            let mut pair = [&other.stored, &stored];
            pair.sort();
            return Err(Diagnostic::new(format!(
                "Cannot bundle inputs with conflicting targets: '{}' and '{}'",
                pair[0], pair[1]
            )));
        }
        targets.push(RequestedTarget { id, stored });
    }
    let hosts = targets.iter().filter(|target| target.id.is_host()).count();
    let all_hip = targets.iter().all(|target| target.id.offload_kind() == Some(OffloadKind::Hip));
    if hosts > 1 || hosts == 0 && request.action == Action::Bundle && !all_hip {
        return Err(Diagnostic::new(format!("expecting exactly one host target but got {hosts}")));
    }
    Ok(targets)
}

fn check_id(id: &Id, text: &str) -> Result<()> {
    let mut problems = String::new();
    if !["host", "openmp", "hip", "hipv4"].contains(&&*id.kind) {
        problems += &format!(", unknown offloading kind '{}'", id.kind);
    }
    if !id.has_known_triple() {
        problems += &format!(", unknown target triple '{}'", id.triple);
    }
    if id.triple.split('-').count() < 3 {
        Err(Diagnostic::new(format!(
            "Targets need to follow the format KIND-ARCH-VENDOR-OS-ENVIRONMENT[-PROCESSOR], and '{text}' does not"
        )))
    } else if problems.is_empty() {
        Ok(())
    } else {
        Err(Diagnostic::new(format!("invalid target '{text}'{problems}")))
    }
}
