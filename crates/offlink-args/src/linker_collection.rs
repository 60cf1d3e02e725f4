//! What a linker line says about garbage collection, and about the symbols that it exports.
//!
//! A kernel is left out on the strength of this, so an option counts as harmless only if it is listed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::{LinkerLine, Meaning};

/// The options of a line that bear on which sections are in use, besides those that have a [`Meaning`].
#[derive(Debug, Default)]
pub struct Collection<'line> {
    /// Whether the linker discards unused sections.
    pub is_on: bool,
    /// The symbols of `-init`, `-fini` and `--export-dynamic-symbol`.
    pub roots: Vec<&'line [u8]>,
    /// The first option that may keep, redirect or merge something in another way.
    pub unknown_option: Option<&'line OsStr>,
    exports: bool,
}

/// How the names start of options that let other files refer to a program's symbols. To mold, a version
/// script does.
const EXPORTING: [&str; 4] = ["export-d", "dynamic-lis", "version-script", "gc-keep-exported"];

/// Options with one letter, whose value may be joined.
const HARMLESS_LETTERS: &[u8] = b"zyhOR";

/// These change neither what refers to what, nor which addresses are equal. Each may also have `no-` in
/// front. A final `*` stands for anything.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "Bsymbolic*", "Bno-symbolic", "Bgroup", "EL", "I", "N", "S", "Tbss", "Tdata", "Ttext*", "X", "d", "dc",
    "dp", "g", "n", "q", "s", "v", "x", "add-needed", "allow-multiple-definition", "allow-shlib-undefined",
    "apply-dynamic-relocs", "build-id", "call-graph-*", "check-sections", "color-diagnostics",
    "compress-debug-sections", "copy-dt-needed-entries", "demangle", "dependent-libraries",
    "disable-new-dtags", "discard-*", "dynamic-linker", "eh-frame-hdr", "emit-relocs", "enable-new-dtags",
    "error-*", "exclude-libs", "fatal-warnings", "fix-cortex-*", "fork", "fuse-ld", "gdb-index",
    "hash-*", "image-base", "keep-memory", "ld-generated-unwind-info", "lto-*", "mllvm", "mmap-output-file",
    "noinhibit-exec", "nopie", "pack-dyn-relocs", "package-metadata", "pic-executable", "pie", "plugin",
    "plugin-opt", "print-*", "reduce-memory-overheads", "relax", "rosegment", "rpath-link", "soname", "sort-common",
    "sort-section", "stats", "strip-*", "symbol-ordering-file", "thinlto-*", "thread-count", "threads",
    "time-trace*", "trace-symbol", "undefined-version", "unresolved-symbols", "warn-*", "why-live",
];

impl LinkerLine {
    /// Reads the options that bear on garbage collection.
    pub fn collection(&self) -> Collection<'_> {
        let mut collection = Collection::default();
        for (meaning, arguments) in self.options() {
            match meaning {
                Meaning::CollectGarbage => collection.is_on = true,
                Meaning::Other => {
                    collection.add(&arguments[0], arguments.get(1).map(|next| next.as_bytes()))
                }
                _ => {}
            }
        }
        collection
    }

    /// Whether files outside the link may refer to any symbol that is not hidden.
    pub fn exports_symbols(&self) -> bool {
        self.has(Meaning::Shared) || self.has(Meaning::Relocatable) || self.collection().exports
    }
}

impl<'line> Collection<'line> {
    fn add(&mut self, option: &'line OsStr, next: Option<&'line [u8]>) {
        let text = option.as_bytes().trim_start_with(|c| c == '-');
        let (name, joined) = text.split_once_str("=").unwrap_or((text, b""));
        let value = next.unwrap_or(joined);
        let exports =
            name == b"E" || EXPORTING.iter().any(|start| name.starts_with(start.as_bytes()));
        self.exports |= exports;
        // The exports are read from the output afterwards.
        let hides_exports = [name, value].iter().any(|text| text.ends_with(b"nosectionheader"));
        match name {
            b"no-gc-sections" => self.is_on = false,
            b"init" | b"fini" | b"export-dynamic-symbol" => self.roots.push(value),
            b"icf" if value == b"none" => {}
            b"no-undefined" | b"no-export-dynamic" => {}
            _ if (exports || is_harmless(option.as_bytes(), name)) && !hides_exports => {}
            _ => self.unknown_option = self.unknown_option.or(Some(option)),
        }
    }
}

fn is_harmless(option: &[u8], name: &[u8]) -> bool {
    if option.get(1).is_some_and(|letter| HARMLESS_LETTERS.contains(letter)) {
        return true;
    }
    let name = name.trim_prefix(b"no-");
    HARMLESS.iter().any(|known| match known.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == known.as_bytes(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> LinkerLine {
        LinkerLine::parse(&crate::response::split(text.as_bytes())).unwrap()
    }

    #[test]
    fn the_last_option_turns_collection_on_or_off() {
        assert!(parse("--no-gc-sections a.o -gc-sections").collection().is_on);
        assert!(!parse("--gc-sections a.o --no-gc-sections").collection().is_on);
    }

    #[test]
    fn values_are_found_in_either_spelling() {
        let line = parse("-init a --fini=b -rpath c -rpath-link=d -Re -R f -z now -O2 --icf=none");
        let collection = line.collection();
        assert_eq!(collection.roots, [b"a", b"b"]);
        assert_eq!(collection.unknown_option, None);
    }

    #[test]
    fn gccs_choice_of_a_linker_is_harmless() {
        assert_eq!(parse("-fuse-ld=lld").collection().unknown_option, None);
    }

    #[test]
    fn an_option_is_unknown_unless_it_is_listed() {
        for option in [
            "--icf=safe",
            "--no-gc",
            "--ini=f",
            "-shar",
            "--start-stop",
            "-znosectionheader",
            "--wra=f",
        ] {
            assert_eq!(parse(option).collection().unknown_option.unwrap(), option);
        }
    }

    #[test]
    fn exporting_options_are_known() {
        for option in ["-E", "-export-dynamic", "--dynamic-list l", "--export-dyn", "-shared"] {
            assert!(parse(option).exports_symbols(), "{option}");
        }
        assert!(!parse("-dynamic-linker ld.so --no-export-dynamic -pie").exports_symbols());
    }
}
