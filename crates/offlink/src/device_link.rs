//! `offlink device-link`: the device link alone, for a host link that offlink does not see.

use std::ffi::OsString;
use std::path::Path;

use offlink_args::{CommandLine, LinkerLine, Meaning, response};
use offlink_link::Purpose;
use offlink_link::diagnostic::{Diagnostic, Result};

use crate::link;
use crate::terminal::print;

const HELP: &str = "\
Links only the device code.

Usage: offlink device-link -o OUT.o [LINK OPTIONS] INPUTS...
       offlink device-link -r -o OUT.o|OUT.a [LINK OPTIONS] INPUTS...

The first writes an object that registers the images; give it to any linker, with the same inputs.
With -r the output also holds the host code, and needs no offload tools to be linked.
Inputs are objects, archives, -L and -l. -dlto asks for LTO, as it does of nvcc.
`offlink --help` lists the link options.
";

pub fn run(program: &Path, words: Vec<OsString>) -> Result<()> {
    let mut line = CommandLine::parse(&response::expand(words)?)?;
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
    if purpose == Purpose::Library {
        line.host = with_whole_archives(&line.host)?;
        line.wrapper.linker_path.get_or_insert("ld".into());
    }
    link::run(program, &line, purpose).map(drop)
}

/// An archive that is named by its path is part of the library; one of `-l` is only used by it.
fn with_whole_archives(line: &LinkerLine) -> Result<LinkerLine> {
    let words = line.options().flat_map(|(meaning, words)| match meaning {
        Meaning::File => {
            vec!["--whole-archive".into(), words[0].clone(), "--no-whole-archive".into()]
        }
        _ => words.into(),
    });
    Ok(LinkerLine::parse(&Vec::from_iter(words))?)
}
