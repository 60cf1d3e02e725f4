//! `offlink device-link`: the device link alone, for a host link that offlink does not see.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use offlink_args::{CommandLine, InputName, LinkerLine, Meaning, NvccLine, NvccPhase, response};
use offlink_link::Purpose;
use offlink_link::diagnostic::{Diagnostic, Result};

use crate::terminal::print;
use crate::{link, nvcc};

pub const HELP: &str = "\
Links only the device code.

Usage: offlink device-link -o OUT.o [LINK OPTIONS] INPUTS...
       offlink device-link -r -o OUT.o|OUT.a [LINK OPTIONS] INPUTS...

The first writes an object that registers the images; give it to any linker, with the same inputs.
With -r the output also holds the host code, and needs no offload tools to be linked.
Inputs are objects, archives, -L and -l.
It also takes the options of `nvcc -dlink`, such as -arch, -gencode, -dlto, -G and -Xnvlink.
`offlink --help` lists the link options.
";

/// Files that nvcc would compile first.
const SOURCES: [&str; 7] = ["cu", "c", "cc", "cpp", "cxx", "fatbin", "ltoir"];

pub fn run(program: &Path, words: Vec<OsString>) -> Result<()> {
    let is_own = |words: &[OsString]| match words[0].as_encoded_bytes() {
        // This is not nvcc's `-r`.
        b"-r" => Some(1),
        // As nvcc's option, it decides whether others count.
        b"-dlto" | b"--dlto" => None,
        _ => CommandLine::length_of_link_option(words),
    };
    let words = response::expand(nvcc::with_environment(&words))?;
    link(program, checked(NvccLine::parse(&words, is_own)?)?)
}

/// The same for a line that is meant for `nvcc -dlink`.
pub fn run_as_nvcc(program: &Path, words: Vec<OsString>) -> Result<()> {
    // A later `-o` takes the place of nvcc's default.
    link(program, parse([vec!["-o".into(), "a_dlink.o".into()], words].concat())?)
}

/// Reads a line that is meant for `nvcc -dlink`.
pub fn parse(words: Vec<OsString>) -> Result<NvccLine> {
    checked(NvccLine::parse(&response::expand(words)?, |_| None)?)
}

fn checked(mut line: NvccLine) -> Result<NvccLine> {
    if line.phase == NvccPhase::Other {
        return Err(Diagnostic::new(
            "device-link is given an option of nvcc's for compiling, such as -c",
        ));
    }
    line.problem.take().map_or(Ok(line), |problem| Err(problem.into()))
}

fn link(program: &Path, nvcc: NvccLine) -> Result<()> {
    let mut line = CommandLine::parse(&[nvcc.link_options, nvcc.run_options, nvcc.rest].concat())?;
    if line.host.has(Meaning::Query) || line.host.arguments == ["-h"] {
        print(HELP);
        return Ok(());
    }
    if !line.host.has(Meaning::Output) || line.host.inputs().next().is_none() {
        return Err(Diagnostic::new("device-link needs -o OUTPUT and inputs")
            .help("see `offlink device-link --help`"));
    }
    let purpose =
        if line.host.has(Meaning::Relocatable) { Purpose::Library } else { Purpose::DeviceOnly };
    let mut words = Vec::new();
    for (meaning, option) in line.host.options() {
        match meaning {
            Meaning::File if is_source(option[0].as_ref()) => {
                let message = format!("{}: device-link compiles nothing", option[0].display());
                return Err(Diagnostic::new(message).help("compile it first, with `nvcc -dc`"));
            }
            // An archive that is named by its path is part of the library; one of `-l` is only used by it.
            Meaning::File if purpose == Purpose::Library => words.extend([
                "--whole-archive".into(),
                option[0].clone(),
                "--no-whole-archive".into(),
            ]),
            // They are for nvcc's host compiler, which has no part here.
            Meaning::Other | Meaning::Emulation | Meaning::Entry if nvcc.forwards_unknown => {}
            // No linker runs that would refuse it.
            Meaning::Other if purpose == Purpose::DeviceOnly => {
                let message = format!("device-link has no option {}", option[0].display());
                return Err(Diagnostic::new(message).help("see `offlink device-link --help`"));
            }
            _ => words.extend_from_slice(option),
        }
    }
    if purpose == Purpose::Library {
        words.extend(nvcc.for_host_linker);
        line.wrapper.linker_path.get_or_insert("ld".into());
    }
    line.host = LinkerLine::parse(&words)?;
    if purpose == Purpose::DeviceOnly {
        check_files(&line.host)?;
    }
    if let Some(directory) = offlink_link::cuda_library_directory(&line)? {
        words.extend(["-L".into(), directory.into()]);
        words.extend((!nvcc.lacks_device_runtime).then(|| "-lcudadevrt".into()));
        line.host = LinkerLine::parse(&words)?;
    }
    link::run(program, &line, purpose).map(drop)
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|own| SOURCES.iter().any(|known| own == *known))
}

/// No linker runs that would miss a file, or refuse to overwrite one. A library of `-l` may be the
/// system's, and nvcc lets it pass.
fn check_files(line: &LinkerLine) -> Result<()> {
    let inode = |path: &Path| path.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
    let output = inode(line.output()).ok();
    for input in line.inputs() {
        let InputName::Path(path) = &input.name else { continue };
        let path = Path::new(path);
        let input = inode(path).map_err(offlink_run::Error::io("cannot read", path))?;
        // An earlier output says that the device code is linked, so the new one would have none.
        if Some(input) == output {
            let message = format!("{} is both an input and the output", path.display());
            return Err(Diagnostic::new(message).help("leave it out of the inputs"));
        }
    }
    Ok(())
}
