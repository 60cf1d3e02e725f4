//! The options of nvcc 12 and 13, by what they do in a device link. `nvcc --dryrun` shows that.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::os;

/// What an option of nvcc does in a device link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Arch,
    Code,
    Gencode,
    Lto,
    Debug,
    /// Lets `-G` optimise, after which the link is no debug link.
    OptimisedDebug,
    Output,
    Library,
    SearchDirectory,
    DeviceRuntime,
    ForNvlink,
    ForPtxas,
    ForFatbinary,
    ForHostLinker,
    /// nvlink gets it under this name, with LTO only.
    ForLto(&'static str),
    /// It is this link option of offlink's.
    Becomes(&'static str),
    WarningsAsErrors,
    CompressionMode,
    OptionsFile,
    ForwardsUnknown,
    DeviceLinkOnly,
    NoDeviceLink,
    /// nvcc then links nothing.
    OtherPhase,
    /// It matters only when compiling, or in the host link.
    WithoutEffect,
    Unsupported,
}

use Role::*;

/// Options with a value, joined by `=` or in the next argument. Single letters also take it bare.
#[rustfmt::skip]
const WITH_VALUE: &[(Role, &[&str])] = &[
    (Arch, &["arch", "gpu-architecture"]),
    (Code, &["code", "gpu-code"]),
    (Gencode, &["gencode", "generate-code"]),
    (OptimisedDebug, &["dopt"]),
    (Output, &["o", "output-file"]),
    (Library, &["l", "library"]),
    (SearchDirectory, &["L", "library-path"]),
    (DeviceRuntime, &["cudadevrt"]),
    (ForNvlink, &["Xnvlink", "nvlink-options"]),
    (ForPtxas, &["Xptxas", "ptxas-options"]),
    (ForFatbinary, &["Xfatbin", "fatbin-options"]),
    (ForHostLinker, &["Xlinker", "linker-options"]),
    (ForLto("maxrregcount"), &["maxrregcount"]),
    (ForLto("split-compile"), &["split-compile"]),
    (ForLto("split-compile-extended"), &["split-compile-extended"]),
    (WarningsAsErrors, &["Werror"]),
    (CompressionMode, &["compress-mode"]),
    (OptionsFile, &["optf", "options-file"]),
    (Unsupported, &["odir", "output-directory", "hls", "host-linker-script"]),
    (WithoutEffect, &[
        "D", "define-macro", "U", "undefine-macro", "I", "include-path", "isystem", "system-include", "include",
        "pre-include", "O", "optimize", "Ofc", "Ofast-compile", "std", "x", "m", "machine", "t", "threads",
        "Xcompiler", "compiler-options", "Xcudafe", "Xcicc", "Xarchive", "archive-options", "ccbin",
        "compiler-bindir", "arbin", "archiver-binary", "cudart", "ldir", "libdevice-directory", "target-dir",
        "target-directory", "rdc", "relocatable-device-code", "entries", "ftz", "prec-div", "prec-sqrt", "fmad",
        "default-stream", "MF", "dependency-output", "MT", "dependency-target-name", "opt-info",
        "optimization-info", "ftemplate-backtrace-limit", "ftemplate-depth", "static-global-template-stub",
        "device-entity-has-hidden-visibility", "fdevice-time-trace", "keep-dir", "time", "run-args",
        "diag-error", "diag-suppress", "diag-warn", "brief-diag", "brief-diagnostics", "jtd",
        "jump-table-density", "device-stack-protector", "frandom-seed", "fdevice-sanitize",
    ]),
];

#[rustfmt::skip]
const FLAGS: &[(Role, &[&str])] = &[
    (Lto, &["dlto", "dlink-time-opt", "lto"]),
    (Debug, &["G", "device-debug"]),
    (Becomes("--device-linker=nvptx64=--disable-warnings"), &["w", "disable-warnings"]),
    (Becomes("--device-linker=nvptx64=--verbose"), &["res-usage", "resource-usage"]),
    (Becomes("--wrapper-verbose"), &["v", "verbose"]),
    (Becomes("--dry-run"), &["dryrun"]),
    (Becomes("--save-temps"), &["keep", "save-temps"]),
    (ForwardsUnknown, &["forward-unknown-to-host-compiler", "forward-unknown-to-host-linker", "forward-unknown-opts"]),
    (DeviceLinkOnly, &["dlink", "device-link"]),
    (NoDeviceLink, &["nodlink", "no-device-link"]),
    (OtherPhase, &[
        "c", "compile", "dc", "device-c", "dw", "device-w", "E", "preprocess", "M", "generate-dependencies", "MM",
        "generate-nonsystem-dependencies", "cuda", "cubin", "fatbin", "ptx", "optix-ir", "ltoir", "lib",
    ]),
    (Unsupported, &["r", "relocatable-link", "ewp", "extensible-whole-program", "aug-hls", "augment-host-linker-script"]),
    (WithoutEffect, &[
        "link", "run", "shared", "g", "debug", "pg", "profile", "lineinfo", "generate-line-info", "use_fast_math",
        "gen-opt-lto", "no-compress", "MD", "generate-dependencies-with-compile", "MMD",
        "generate-nonsystem-dependencies-with-compile", "MP", "generate-dependency-targets", "objtemp",
        "objdir-as-tempdir", "allow-unsupported-compiler", "use-local-env", "noeh", "no-exceptions",
        "nohdinitlist", "no-host-device-initializer-list", "nohdmoveforward", "no-host-device-move-forward",
        "expt-relaxed-constexpr", "extended-lambda", "expt-extended-lambda", "m64", "noprof", "dont-use-profile",
        "extra-device-vectorization", "keep-device-functions", "src-in-ptx", "source-in-ptx", "restrict",
        "Wreorder", "Wdefault-stream-launch", "Wmissing-launch-bounds", "Wext-lambda-captures-this",
        "Wno-deprecated-declarations", "Wno-deprecated-gpu-targets", "err-no", "display-error-number",
        "no-err-no", "no-display-error-number", "jobserver", "reloc-ptx", "relocatable-ptx",
        "skip-ptx-semantics-check",
    ]),
];

/// The kinds of warning that nvcc's `-Werror` takes. With anything else it is the host compiler's flag.
const WARNING_KINDS: [&str; 7] = [
    "all-warnings",
    "cross-execution-space-call",
    "reorder",
    "default-stream-launch",
    "missing-launch-bounds",
    "ext-lambda-captures-this",
    "deprecated-declarations",
];

/// One option of nvcc.
pub(crate) struct Parsed<'arguments> {
    pub role: Role,
    /// `None` if the option needs a value and the line ends.
    pub value: Option<&'arguments OsStr>,
    /// The number of arguments it takes up.
    pub length: usize,
}

/// Reads what `arguments`, which is not empty, starts with. `None` if that is no option of nvcc.
pub(crate) fn parse(arguments: &[OsString]) -> Option<Parsed<'_>> {
    let body = arguments[0].as_bytes().strip_prefix(b"-")?;
    let long = body.trim_prefix(b"-");
    let (name, joined) = match long.split_once_str("=") {
        // In `-L=/usr/lib` the sign belongs to the value.
        Some((name, value)) if name != b"L" => (name, Some(value)),
        _ => (long, None),
    };
    let (name, role, value, length) = match (find(WITH_VALUE, name), joined) {
        (Some(role), Some(value)) => (name, role, Some(os(value)), 1),
        (Some(role), None) => (name, role, arguments.get(1).map(AsRef::as_ref), 2),
        (None, None) if let Some(role) = find(FLAGS, name) => (name, role, Some(os(b"")), 1),
        (None, _) => {
            let (letter, value) = body.split_at_checked(1)?;
            (letter, find(WITH_VALUE, letter)?, Some(os(value)), 1)
        }
    };
    is_value_for(name, value.map_or(b"", OsStr::as_bytes)).then_some(Parsed { role, value, length })
}

fn find(table: &[(Role, &[&str])], name: &[u8]) -> Option<Role> {
    let row = table.iter().find(|(_, names)| names.iter().any(|known| known.as_bytes() == name));
    row.map(|&(role, _)| role)
}

/// Linkers and host compilers have options of these names too, which only the value tells apart.
fn is_value_for(name: &[u8], value: &[u8]) -> bool {
    match name {
        b"m" => value == b"64",
        b"t" => !value.is_empty() && value.iter().all(u8::is_ascii_digit),
        b"x" => matches!(value, b"c" | b"c++" | b"cu"),
        b"Werror" => WARNING_KINDS.iter().any(|kind| value.starts_with(kind.as_bytes())),
        _ => true,
    }
}
