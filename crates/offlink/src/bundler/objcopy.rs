//! Edits with `llvm-objcopy` the objects that offlink cannot edit itself, such as COFF and 32-bit ELF.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use offlink_formats::Chunks;
use offlink_formats::bundle::{MAGIC, sections};
use offlink_link::diagnostic::{Diagnostic, Result, ending};
use offlink_link::files;
use offlink_run::{Capture, Invocation, WorkDirectory, signals};

use super::request::Request;
use crate::llvm_tool;
use crate::terminal::print_messages;

const TOOL: &str = "llvm-objcopy";

/// Bundles the inputs, of which `host` is the object.
pub fn add(request: &Request, host: usize) -> Result<()> {
    signals::watch()?;
    let directory = WorkDirectory::temporary(None);
    let placeholder = directory.write("host", |file| file.write_all(sections::HOST_PLACEHOLDER))?;
    let mut args = Vec::new();
    for (index, (target, input)) in request.targets.iter().zip(&request.inputs).enumerate() {
        let section = format!("{}{}", String::from_utf8_lossy(MAGIC), target.stored);
        let mut add = OsString::from(format!("--add-section={section}="));
        add.push(if index == host { &placeholder } else { input });
        args.extend([add, format!("--set-section-flags={section}=readonly,exclude").into()]);
    }
    run(args, [&request.inputs[host], &request.outputs[0]], request, &directory)
}

/// The host object inside `bundle`.
pub fn remove(bundle: &[u8], request: &Request) -> Result<Chunks<'static>> {
    signals::watch()?;
    let directory = WorkDirectory::temporary(None);
    let copy = directory.write("host.o", |file| file.write_all(bundle))?;
    let args = vec![
        "--regex".into(),
        format!("--remove-section={}.*", String::from_utf8_lossy(MAGIC)).into(),
    ];
    let input = if request.only_print { &request.inputs[0] } else { &copy };
    run(args, [input, &copy], request, &directory)?;
    Ok(files::read(&copy)?.into())
}

fn run(
    mut args: Vec<OsString>,
    [input, output]: [&Path; 2],
    request: &Request,
    directory: &WorkDirectory,
) -> Result<()> {
    args.extend(["--".into(), input.into(), output.into()]);
    let program = llvm_tool::toolchain()?.find_program(TOOL);
    if request.only_print {
        let command = Invocation::new(program.unwrap_or(TOOL.into()), args);
        print_messages([command.driver_line(), b"\n".into()].concat());
        return Ok(());
    }
    let finished = Invocation::new(program.map_err(Diagnostic::from)?, args).run(
        TOOL,
        Capture::Messages,
        directory,
    )?;
    if !finished.status.success() {
        return Err(Diagnostic::new(ending(TOOL, finished.status)).quote(&finished.messages));
    }
    Ok(())
}
