//! Takes the device link out of nvcc's hands, and leaves nvcc all else.
//!
//! | The build runs | What happens |
//! | --- | --- |
//! | `nvcc -nodlink -Xcompiler -BDIR` | offlink runs as the linker, and reads that nvcc's options |
//! | The shim `DIR/nvcc`, to link | It runs the real nvcc with those two options |
//! | The shim, with `-dlink` | It is `offlink device-link`, with the real nvcc's toolkit |
//! | The same, from the CMake module | It writes the options into its output, for the host link to read |

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use offlink_args::{LinkerLine, NvccLine, NvccPhase, os, response};
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::files;
use offlink_run::{Error, calling_nvcc, nvcc};

use crate::device_link;

/// The name of the shim.
pub const NAME: &str = "nvcc";
/// Names the real nvcc, as the variable does.
const NVCC_OPTION: &str = "--offlink-nvcc=";
const NVCC_VARIABLE: &str = "OFFLINK_NVCC";
/// The nvccs that shims further up have run. One may be a script or ccache, which runs the first on `PATH`.
const TRIED_VARIABLE: &str = "OFFLINK_NVCC_TRIED";
/// The CMake module's promise that offlink will do the host link too. That link sees more: clang's
/// objects may call nvcc's, and need options and libraries of their own.
const AT_HOST_LINK: &str = "--offlink-at-host-link";
/// CMake's name for the output of a device link.
const CMAKE_OBJECT: &str = "cmake_device_link.o";
/// To a linker, the file with the options is a script that has only a comment.
const NOTE_START: &str = "/* offlink does this device link during the host link, with:\n";
const NOTE_END: &str = "*/\n";

/// Runs as the shim.
pub fn run(program: &Path, mut words: Vec<OsString>) -> Result<()> {
    let named = words.extract_if(.., |word| word.as_bytes().starts_with(NVCC_OPTION.as_bytes()));
    let named = named.last().map(|word| os(&word.as_bytes()[NVCC_OPTION.len()..]).to_owned());
    let mut tried =
        env::var_os(TRIED_VARIABLE).map_or_default(|list| Vec::from_iter(env::split_paths(&list)));
    let real = real_nvcc(named, &tried)?;
    tried.push(real.clone());
    // nvcc says what is wrong with a line, in its own words.
    let line = NvccLine::parse(&with_environment(&words), |_| None).unwrap_or_default();
    if line.phase == NvccPhase::DeviceLink {
        return link_device_code(program, &real, with_environment(&words));
    }
    let mut command = Command::new(&real);
    command.args(words).envs(env::join_paths(tried).map(|list| (TRIED_VARIABLE, list)));
    if line.phase == NvccPhase::Link && !line.rest.is_empty() {
        let shim = which::which(program).unwrap_or(program.into());
        let folder = std::path::absolute(shim.parent().unwrap_or(program))?;
        let option = OsString::from_iter(["-B".as_ref(), folder.as_os_str()]);
        command.args(["-nodlink", "-Xcompiler"]).arg(for_host_compiler(&option));
    }
    Err(Error::io("cannot run", real)(command.exec()).into())
}

fn real_nvcc(named: Option<OsString>, tried: &[PathBuf]) -> Result<PathBuf> {
    let named = named.or(env::var_os(NVCC_VARIABLE)).filter(|name| !name.is_empty());
    // CMake names the shim itself if it has found that as the compiler.
    let named = named.map(PathBuf::from).filter(|it| !offlink_run::real_linker::is_offlink(it));
    let found = named.into_iter().chain(nvcc::all()).find(|nvcc| !tried.contains(nvcc));
    found.ok_or_else(|| {
        Diagnostic::new("offlink runs as nvcc, and finds no real nvcc")
            .help(format!("put it on PATH, or name it in {NVCC_VARIABLE}"))
    })
}

/// nvcc splits the value of `-Xcompiler` at commas, and then hands it to a shell.
fn for_host_compiler(option: &OsString) -> OsString {
    let mut text = Vec::new();
    for &byte in option.as_bytes() {
        if byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"/-_.".contains(&byte) {
            text.extend(if byte == b',' { &br"\"[..] } else { br"\\" });
        }
        text.push(byte);
    }
    OsString::from_vec(text)
}

fn link_device_code(program: &Path, real: &Path, mut words: Vec<OsString>) -> Result<()> {
    let is_deferred = words.extract_if(.., |word| word == AT_HOST_LINK).count() > 0;
    let toolkit = toolkit_option(real);
    if !is_deferred {
        return device_link::run_as_nvcc(program, [Vec::from_iter(toolkit), words].concat());
    }
    let line = device_link::parse(words)?;
    let mut options = [Vec::from_iter(toolkit), line.link_options].concat();
    // nvlink keeps everything beside this library, which the host link has in any case.
    if line.rest.iter().any(|word| word.to_string_lossy().contains("cudart_static")) {
        options.push("--device-linker=nvptx64=--ignore-host-info".into());
    }
    let mut note = Vec::from(NOTE_START);
    for option in options {
        for &byte in option.as_bytes() {
            if b" \t\r\n'\"\\*".contains(&byte) || byte == b'/' && note.ends_with(b"*") {
                note.push(b'\\');
            }
            note.push(byte);
        }
        note.push(b'\n');
    }
    note.extend(NOTE_END.bytes());
    files::replace(LinkerLine::parse(&line.rest)?.output(), &note.into())
}

/// A linker's `words`, with the link options that nvcc or CMake has for its device link.
pub fn with_device_link_options(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut all = options_of_calling_nvcc()?;
    for word in words {
        match options_in_note(word.as_ref()) {
            Some(options) => all.extend(options),
            None => all.push(word),
        }
    }
    Ok(all)
}

fn options_in_note(path: &Path) -> Option<Vec<OsString>> {
    if !path.ends_with(CMAKE_OBJECT) {
        return None;
    }
    let note = fs::read(path).ok()?;
    let text = note.strip_prefix(NOTE_START.as_bytes())?.strip_suffix(NOTE_END.as_bytes())?;
    Some(response::split(text))
}

fn options_of_calling_nvcc() -> Result<Vec<OsString>> {
    let Some((nvcc, words)) = calling_nvcc() else { return Ok(Vec::new()) };
    let line = NvccLine::parse(&with_environment(&words), |_| None)?;
    if line.phase != NvccPhase::HostLink {
        return Ok(Vec::new());
    }
    match line.problem {
        Some(problem) => Err(Diagnostic::new(format!("nvcc's {problem}"))),
        None => Ok([Vec::from_iter(toolkit_option(&nvcc)), line.link_options].concat()),
    }
}

fn toolkit_option(nvcc: &Path) -> Option<OsString> {
    Some(OsString::from_iter(["--cuda-path=".as_ref(), nvcc::toolkit(nvcc)?.as_os_str()]))
}

/// `words`, with the options that nvcc takes from the environment.
pub fn with_environment(words: &[OsString]) -> Vec<OsString> {
    let of = |name| response::split(env::var_os(name).unwrap_or_default().as_bytes());
    [&of("NVCC_PREPEND_FLAGS"), words, &of("NVCC_APPEND_FLAGS")].concat()
}
