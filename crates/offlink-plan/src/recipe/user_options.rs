//! Which of the user's options for the device tools are understood well enough to cache a step.
//!
//! An option is understood if it reads no file, or one that is known, and writes nothing but the
//! step's output and messages. Any other still works; its step just runs every time.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use offlink_args::os;

use crate::step::Arg;

/// For lld, GNU ld and nvlink, by their names without dashes.
#[rustfmt::skip]
const LINKER: &[&str] = &[
    "gc-sections",
    "no-gc-sections",
    "no-undefined",
    "allow-shlib-undefined",
    "unresolved-symbols",
    "allow-multiple-definition",
    "s",
    "S",
    "x",
    "X",
    "strip-all",
    "strip-debug",
    "discard-all",
    "discard-locals",
    "Bsymbolic",
    "Bstatic",
    "Bdynamic",
    "as-needed",
    "no-as-needed",
    "push-state",
    "pop-state",
    "fatal-warnings",
    "no-demangle",
    "z",
    "u",
    "undefined",
    "defsym",
    "wrap",
    "icf",
    "export-dynamic-symbol",
    "lto-partitions",
    "lto-whole-program-visibility",
    "threads",
    "rpath",
    "thinlto-jobs",
    "compress-debug-sections",
    "hash-style",
    "O0",
    "O1",
    "O2",
    "O3",
    "lto-O0",
    "lto-O1",
    "lto-O2",
    "lto-O3",
    "lto-CGO0",
    "lto-CGO1",
    "lto-CGO2",
    "lto-CGO3",
    "g",
    "w",
    "v",
    "disable-warnings",
    "suppress-stack-size-warning",
    "kernels-used",
    "variables-used",
];

/// Linker options whose value is a file that is only read, and that names no further file.
const READS_FILE: &[&str] =
    &["version-script", "dynamic-list", "lto-sample-profile", "symbol-ordering-file"];

/// How the names of LLVM's options start that only tune code, given a number or no value.
const LLVM_TUNING: &[&str] = &[
    "amdgpu-",
    "amdhsa-",
    "nvptx-",
    "openmp-",
    "inline",
    "unroll-",
    "import-",
    "force-import-",
    "avail-extern-",
    "attributor-max-",
    "slp-",
    "vectorize-",
    "disable-",
    "enable-",
];

/// Words that mark an option of LLVM as one for debugging it, which may write anywhere.
const LLVM_DEBUGGING: &[&str] = &["print", "dump", "dot", "view", "time", "stats", "trace", "log"];

#[rustfmt::skip]
const PTXAS: &[&str] = &[
    "v", "verbose", "w", "disable-warnings", "Werror", "warning-as-error", "O0", "O1", "O2", "O3",
    "opt-level", "g", "lineinfo", "generate-line-info", "maxrregcount", "maxntid", "minnctapersm",
    "warn-spills", "warn-on-spills", "warn-lmem-usage", "warn-on-local-memory-usage", "dlcm", "dscm",
    "def-load-cache", "def-store-cache", "fmad", "allow-expensive-optimizations", "register-usage-level",
    "dont-merge-basicblocks", "return-at-end",
];

/// Options of LLVM that choose the target or print remarks, whatever their value.
const LLVM_ANY_VALUE: &[&str] =
    &["mcpu", "mattr", "pass-remarks", "pass-remarks-missed", "pass-remarks-analysis"];

/// One linker option as arguments, with any file that it reads marked. `None` if it is not understood.
pub(super) fn linker_option(option: &[OsString]) -> Option<Vec<Arg>> {
    let first = option[0].as_bytes();
    let (name, joined_value) = name_and_value(first);
    let value = joined_value.or(option.get(1).map(|argument| argument.as_bytes()));
    let reading = |prefix: String, file: &[u8]| Some(vec![Arg::External(prefix, os(file).into())]);
    let is_understood = match (name, value) {
        (_, Some(file)) if is_among(name, READS_FILE) => {
            return reading(format!("--{}=", name.as_bstr()), file);
        }
        (b"plugin-opt", Some(value)) if let Some(file) = value.strip_prefix(b"sample-profile=") => {
            return reading("-plugin-opt=sample-profile=".into(), file);
        }
        (b"plugin-opt", Some([b'O', _] | b"thinlto")) => true,
        (b"plugin-opt" | b"mllvm", Some(value)) => is_llvm_option_understood(value),
        _ => is_among(name, LINKER) || first.starts_with(b"-z"),
    };
    if !is_understood {
        return None;
    }
    Some(option.iter().map(Arg::from).collect())
}

pub(super) fn is_llvm_option_understood(option: &[u8]) -> bool {
    let (name, value) = name_and_value(option);
    if is_among(name, LLVM_ANY_VALUE) {
        return true;
    }
    let is_tuning = LLVM_TUNING.iter().any(|start| name.starts_with(start.as_bytes()));
    let is_debugging = name.split_str("-").any(|word| is_among(word, LLVM_DEBUGGING));
    is_tuning && !is_debugging && value.is_none_or(is_plain)
}

pub(super) fn is_ptxas_argument_understood(argument: &[u8]) -> bool {
    let (name, _) = name_and_value(argument);
    is_plain(argument) || (argument.starts_with(b"-") && is_among(name, PTXAS))
}

/// A value that cannot be the name of a file that matters.
fn is_plain(value: &[u8]) -> bool {
    value.iter().all(u8::is_ascii_digit) || matches!(value, b"true" | b"false")
}

fn name_and_value(option: &[u8]) -> (&[u8], Option<&[u8]>) {
    let option = option.trim_prefix(b"-").trim_prefix(b"-");
    match option.split_once_str("=") {
        Some((name, value)) => (name, Some(value)),
        None => (option, None),
    }
}

fn is_among(name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|known| known.as_bytes() == name)
}

#[cfg(test)]
mod tests {
    use offlink_args::response;

    use super::*;

    #[test]
    fn options_that_may_touch_unknown_files_are_not_understood() {
        let read = |text: &str| linker_option(&response::split(text.as_bytes()));
        for text in [
            "--gc-sections",
            "-z now",
            "-plugin-opt=O3",
            "-mllvm -amdgpu-early-inline-all=true",
            "-plugin-opt=-mattr=+a",
        ] {
            assert!(read(text).is_some(), "{text}");
        }
        for text in [
            "-Map x",
            "-T x",
            "--load-pass-plugin=x",
            "-mllvm -amdgpu-x=file",
            "-mllvm -amdgpu-dump-x",
            "--build-id=uuid",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!(
            read("--version-script v"),
            Some(vec![Arg::External("--version-script=".into(), "v".into())])
        );
    }
}
