//! The options of GNU ld, gold, lld and mold that matter to offlink.
//!
//! An option is listed if it bears on which files are linked, if its value may be the next argument
//! (which then is no input), or if it would otherwise be misread as `-l`, `-o` or the like with a
//! joined value. All others are flags that pass through unread.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use bstr::ByteSlice;

use crate::os;

/// What one option or operand of a linker line does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)] // named for the options in the tables below
pub enum Meaning {
    File,
    Library,
    Script,
    /// Has the linker read files that offlink does not work out.
    HiddenInputs,
    SearchDirectory,
    NoDefaultDirectories,
    Sysroot,
    Rpath,
    Output,
    Relocatable,
    Shared,
    CollectGarbage,
    Static,
    Dynamic,
    WholeArchive,
    NoWholeArchive,
    /// lld-link's `/wholearchive`, without and with a file.
    AllWholeArchives,
    WholeLibrary,
    Emulation,
    AsNeeded,
    NoAsNeeded,
    PushState,
    PopState,
    StartLib,
    EndLib,
    StartGroup,
    EndGroup,
    Format,
    Undefined,
    UndefinedGlob,
    Entry,
    Defsym,
    Wrap,
    DependencyFile,
    /// Writes a report, to a file or to standard output.
    Report,
    /// Prints to standard output while linking.
    Chatty,
    /// Prints something and links nothing.
    Query,
    Other,
}

use Meaning::*;

/// Options with a value, joined by `=` or in the next argument. Single letters also take it bare.
#[rustfmt::skip]
const WITH_VALUE: &[(Meaning, &[&str])] = &[
    (Library, &["l", "library"]),
    (SearchDirectory, &["L", "library-path"]),
    (Script, &["T", "script", "dT", "default-script"]),
    (HiddenInputs, &["c", "mri-script", "remap-inputs", "remap-inputs-file"]),
    (Output, &["o", "output"]),
    (Undefined, &["u", "undefined", "require-defined"]),
    (UndefinedGlob, &["undefined-glob"]),
    (Entry, &["e", "entry"]),
    (Format, &["b", "format"]),
    (Defsym, &["defsym"]),
    (Wrap, &["wrap"]),
    (Emulation, &["m"]),
    (Sysroot, &["sysroot"]),
    (Rpath, &["rpath"]),
    (DependencyFile, &["dependency-file"]),
    (Report, &["Map", "reproduce", "out-implib", "print-symbol-order"]),
    (Other, &[
        "z", "y", "h", "f", "F", "R", "O", "I", "A", "a", "P", "Y", "C", "flavor", "assert",
        "Tbss", "Tdata", "Ttext", "Ttext-segment", "Tldata-segment", "Trodata-segment", "soname",
        "rpath-link", "init", "fini", "plugin", "plugin-opt", "oformat", "auxiliary", "filter",
        "dynamic-linker", "dynamic-list", "version-script", "export-dynamic-symbol",
        "export-dynamic-symbol-list", "exclude-libs", "retain-symbols-file", "hash-style",
        "compress-debug-sections", "section-start", "sort-section", "trace-symbol",
        "unresolved-symbols", "just-symbols", "orphan-handling", "error-handling-script",
        "spare-dynamic-tags", "max-cache-size", "architecture", "audit", "depaudit", "gpsize",
        "hash-size", "ignore-unresolved-symbol", "task-link", "chroot", "image-base",
        "thinlto-cache-policy", "opt-remarks-filename", "opt-remarks-format", "opt-remarks-passes",
        "opt-remarks-hotness-threshold", "directory", "thread-count", "mllvm", "error-limit",
        "rsp-quoting", "symbol-ordering-file", "call-graph-ordering-file", "keep-unique",
        "pack-dyn-relocs", "compress-sections", "load-pass-plugin",
        "why-live", "warn-backrefs-exclude", "target2", "in-implib", "time-trace-granularity",
        "section-ordering-file", "incremental-base",
    ]),
];

/// Options that never take the next argument.
#[rustfmt::skip]
const FLAGS: &[(Meaning, &[&str])] = &[
    (Relocatable, &["r", "i", "relocatable", "Ur"]),
    (Shared, &["shared", "Bshareable"]),
    (CollectGarbage, &["gc-sections"]),
    (Static, &["Bstatic", "static", "dn", "non_shared"]),
    (Dynamic, &["Bdynamic", "dy", "call_shared"]),
    (WholeArchive, &["whole-archive"]),
    (NoWholeArchive, &["no-whole-archive"]),
    (AsNeeded, &["as-needed"]),
    (NoAsNeeded, &["no-as-needed"]),
    (PushState, &["push-state"]),
    (PopState, &["pop-state"]),
    (StartLib, &["start-lib"]),
    (EndLib, &["end-lib"]),
    (StartGroup, &["(", "start-group"]),
    (EndGroup, &[")", "end-group"]),
    (NoDefaultDirectories, &["nostdlib"]),
    (Report, &["why-extract", "print-archive-stats"]),
    (Chatty, &["M", "print-map", "t", "trace", "verbose", "cref"]),
    (Query, &["version", "help", "target-help"]),
    (Other, &[
        "export-dynamic", "eh-frame-hdr", "emit-relocs", "enable-new-dtags", "error-unresolved-symbols",
        "execute-only", "unique", "undefined-version", "use-android-relr-tags", "use-host-info",
        "build-id", "omagic", "optimize-bb-jumps", "optimize-data-layout", "opt-remarks-with-hotness",
        "ld-generated-unwind-info",
    ]),
];

/// A shorter start of a name may as well be an option that the tables lack.
const SHORTEST_ABBREVIATION: usize = 4;

/// One option, or one operand.
pub(crate) struct Parsed<'arguments> {
    pub meaning: Meaning,
    /// `None` if the option needs a value and the line ends.
    pub value: Option<&'arguments OsStr>,
    /// The number of arguments it takes up.
    pub length: usize,
}

/// Reads what `arguments`, which is not empty, starts with.
pub(crate) fn parse(arguments: &[OsString]) -> Parsed<'_> {
    let argument = arguments[0].as_bytes();
    let joined = |meaning, value| Parsed { meaning, value: Some(os(value)), length: 1 };
    let Some(body) = argument.strip_prefix(b"-").filter(|body| !body.is_empty()) else {
        return joined(File, argument);
    };
    let long = body.strip_prefix(b"-");
    let (name, value) = match long.unwrap_or(body).split_once_str("=") {
        // In `-L=/usr/lib` the sign belongs to the value.
        Some((name, value)) if name.len() > 1 => (name, Some(value)),
        _ => (long.unwrap_or(body), None),
    };
    let mut known = find(name);
    if known.is_none() && long.is_some() {
        known = abbreviated(name);
    }
    match (known, value) {
        (Some((meaning, _)), Some(value)) => joined(meaning, value),
        (Some((meaning, false)), None) => joined(meaning, b""),
        (Some((meaning, true)), None) => Parsed {
            meaning,
            value: arguments.get(1).map(AsRef::as_ref),
            length: arguments.len().min(2),
        },
        (None, _) if long.is_some() || name.starts_with(b"lto-") => joined(Other, b""),
        (None, _) => match find(&body[..1]) {
            Some((meaning, true)) => joined(meaning, &body[1..]),
            _ => joined(Other, b""),
        },
    }
}

/// The meaning of the option `name`, and whether it has a value.
fn find(name: &[u8]) -> Option<(Meaning, bool)> {
    let &(known, option) = starting_with(name).next()?;
    (known.as_bytes() == name).then_some(option)
}

/// GNU ld takes any unique start of a long name, such as `--whole`.
fn abbreviated(start: &[u8]) -> Option<(Meaning, bool)> {
    let mut matches = starting_with(start);
    let &(_, option @ (meaning, _)) = matches.next()?;
    let is_unique = matches.next().is_none();
    if !is_unique || start.len() < SHORTEST_ABBREVIATION || meaning == Other {
        return None;
    }
    Some(option)
}

/// The options whose names start so, in alphabetical order.
fn starting_with(start: &[u8]) -> impl Iterator<Item = &'static Known> {
    static SORTED: LazyLock<Vec<Known>> = LazyLock::new(|| {
        let mut all = Vec::from_iter(options());
        all.sort_by_key(|&(name, _)| name);
        all
    });
    let first = SORTED.partition_point(|(name, _)| name.as_bytes() < start);
    SORTED[first..].iter().take_while(|(name, _)| name.as_bytes().starts_with(start))
}

/// An option's name, its meaning, and whether it has a value.
type Known = (&'static str, (Meaning, bool));

fn options() -> impl Iterator<Item = Known> {
    let rows = WITH_VALUE.iter().map(|row| (row, true)).chain(FLAGS.iter().map(|row| (row, false)));
    rows.flat_map(|(&(meaning, names), valued)| {
        names.iter().map(move |&name| (name, (meaning, valued)))
    })
}
