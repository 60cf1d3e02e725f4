//! Sorts the user's options for the device tools by what they do.
//!
//! Every option reaches the whole link as it is given. Its [`Effect`] says whether the step can be
//! cached, whether the job can be cut, and which steps of a cut job get it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use offlink_args::os;

use crate::step::Arg;

/// What an option does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It tunes code, debug information or messages. Each piece gets it.
    Code,
    /// It bears on the search for inputs or on the layout of the image, so no piece needs it.
    Image,
    /// It makes the whole link faster or its image smaller, and would break a piece.
    Economy,
    /// It changes how symbols are resolved or what LTO assumes of them. The job stays whole.
    Symbols,
    /// It may read or write files that no key covers. The job stays whole, and is not cached.
    Unknown,
}

use Effect::*;

/// Ends the name of an option whose value is a file that is only read, and that names no further file.
const FILE: &str = "=FILE";

/// Options by their names without dashes. A name with a value stands for that value alone; one without,
/// for any.
type Table = [(Effect, &'static [&'static str])];

/// For lld, GNU ld and nvlink.
#[rustfmt::skip]
const LINKER: &Table = &[
    (Code, &[
        "lto-O0", "lto-O1", "lto-O2", "lto-O3", "lto-CGO0", "lto-CGO1", "lto-CGO2", "lto-CGO3",
        "plugin-opt=O0", "plugin-opt=O1", "plugin-opt=O2", "plugin-opt=O3", "plugin-opt=mcpu",
        "plugin-opt=thinlto", "plugin-opt=jobs", "plugin-opt=disable-verify", "disable-verify",
        "lto-aa-pipeline", "lto-sample-profile=FILE", "plugin-opt=sample-profile=FILE",
        "fatal-warnings", "no-fatal-warnings", "demangle", "no-demangle",
        "maxrregcount", "split-compile", "split-compile-extended", "Ofast-compile", "device-stack-protector",
    ]),
    (Economy, &["lto-partitions", "plugin-opt=lto-partitions"]),
    (Symbols, &[
        "u", "undefined", "defsym", "wrap", "allow-multiple-definition", "z=muldefs", "z=undefs",
        "allow-shlib-undefined", "unresolved-symbols", "warn-unresolved-symbols", "export-dynamic-symbol",
        "version-script=FILE", "dynamic-list=FILE", "lto-whole-program-visibility", "start-lib", "end-lib",
        "kernels-used", "variables-used",
        // A piece's warning is what shows that the job must not be cut.
        "w", "no-warnings",
    ]),
    (Unknown, &["build-id=uuid"]),
    (Image, &[
        "whole-archive", "no-whole-archive", "start-group", "end-group", "(", ")", "Bstatic", "Bdynamic",
        "as-needed", "no-as-needed", "push-state", "pop-state", "shared", "no-undefined", "m=elf64_amdgpu",
        "Bsymbolic", "gc-sections", "no-gc-sections", "icf", "O0", "O1", "O2", "O3", "symbol-ordering-file=FILE",
        "s", "S", "x", "X", "strip-all", "strip-debug", "discard-all", "discard-locals", "discard-none",
        "compress-debug-sections", "build-id", "hash-style", "eh-frame-hdr", "emit-relocs", "rpath", "z",
        "threads", "thinlto-jobs", "error-limit", "g", "v", "disable-warnings", "suppress-stack-size-warning",
        "debug", "verbose", "warning-as-error", "Werror", "extra-warnings", "disable-infos", "report-arch",
        "suppress-arch-warning", "suppress-debug-info", "preserve-relocs", "keep-system-libraries",
        "use-host-info", "ignore-host-info", "dump-callgraph", "dump-callgraph-no-demangle",
    ]),
];

/// For LLVM, which has thousands more. Those are judged by [`WORDS`], and by their values.
#[rustfmt::skip]
const LLVM: &Table = &[
    (Code, &[
        "mcpu", "mattr", "pass-remarks", "pass-remarks-missed", "pass-remarks-analysis", "debugger-tune",
        "accel-tables", "dwarf-linkage-names", "dwarf-inlined-strings", "use-unknown-locations",
        "fp-contract", "denormal-fp-math", "denormal-fp-math-f32", "frame-pointer", "vector-library",
        "attributor-enable", "enable-machine-outliner", "misched", "pre-RA-sched", "amdgpu-use-native",
        "force-attribute", "force-remove-attribute", "sample-profile-file=FILE", "fs-profile-file=FILE",
        "sample-profile-remapping-file=FILE", "forceattrs-csv-path=FILE", "cgscc-inline-replay=FILE",
        // Only a step that fails writes there.
        "crash-diagnostics-dir",
    ]),
    // It would drop what only other pieces use.
    (Economy, &["amdgpu-internalize-symbols"]),
    (Symbols, &["enable-lto-internalization", "amdgpu-link-time-closed-world", "cs-profile-generate"]),
    (Unknown, &["debug", "debug-only", "debug-pass", "debug-counter"]),
];

/// What a word shows in the name of an option or a pass of LLVM. The first row counts.
#[rustfmt::skip]
const WORDS: &Table = &[
    (Unknown, &[
        "file", "filename", "path", "dir", "directory", "output", "print", "printer", "dump", "dot", "view",
        "show", "export", "report", "time", "stats", "trace", "log", "bisect", "start", "stop", "help", "version",
    ]),
    (Symbols, &[
        "internalize", "closed", "whole", "wholeprogramdevirt", "hipstdpar", "linking", "embed", "rename",
        "instrument", "instrumentation", "instrprof", "gen", "gcov", "memprof", "sanitizer", "sancov",
        "asan", "hwasan", "msan", "tsan", "dfsan",
    ]),
];

/// The last word of an option of LLVM whose value is one of a few names.
const CHOICES: &[&str] = &["strategy", "mode", "model", "style", "direction", "regalloc"];

/// The one option with `version` in its name that prints none.
const CODE_OBJECT_VERSION: &[u8] = b"amdhsa-code-object-version";

/// Passes that read a file which an option names, or which has a default name.
const PASSES_WITH_FILES: &[&str] =
    &["pgo-instr-use", "memprof-use", "ctx-instr-use", "function-import"];

#[rustfmt::skip]
const PTXAS: &[&str] = &[
    "v", "verbose", "w", "disable-warnings", "Werror", "warning-as-error", "O0", "O1", "O2", "O3",
    "opt-level", "g", "lineinfo", "generate-line-info", "maxrregcount", "maxntid", "minnctapersm",
    "warn-spills", "warn-on-spills", "warn-lmem-usage", "warn-on-local-memory-usage", "dlcm", "dscm",
    "def-load-cache", "def-store-cache", "fmad", "allow-expensive-optimizations", "register-usage-level",
    "dont-merge-basicblocks", "return-at-end",
];

/// One option for the device linker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserOption {
    /// What it does.
    pub effect: Effect,
    /// The option as arguments, with any file that it reads marked.
    pub args: Vec<Arg>,
    /// As it was given, for messages.
    pub text: OsString,
    /// Its name without dashes, and `=` and its value if it has one.
    key: Vec<u8>,
}

impl UserOption {
    /// Reads an option of a linker, whose value may be a second argument.
    pub fn of_linker(option: &[OsString]) -> Self {
        let first = option[0].as_bytes();
        let key = match (first.strip_prefix(b"-z"), option.get(1)) {
            (_, Some(value)) => [without_dashes(first), value.as_bytes()].join(&b'='),
            (Some(keyword), None) => [b"z", keyword].join(&b'='),
            (None, None) => without_dashes(first).into(),
        };
        // Both spellings give LLVM an option.
        let key = match key.strip_prefix(b"mllvm=-") {
            Some(option) => [b"plugin-opt=-", option].concat(),
            None => key,
        };
        let (effect, file) = match name_and_value(&key) {
            (b"mllvm", Some(value)) | (b"plugin-opt", Some(value @ [b'-', ..])) => of_llvm(value),
            (b"lto-newpm-passes", Some(passes)) => (of_pipeline(passes), None),
            (b"Xptxas", Some(list)) if list.split_str(" ").all(is_ptxas_argument_understood) => {
                (Code, None)
            }
            _ => look_up(LINKER, &key).unwrap_or((Unknown, None)),
        };
        let args = match file {
            Some(file) => {
                let prefix = key[..key.len() - file.len()].to_str_lossy();
                vec![Arg::External(format!("--{prefix}"), os(file).into())]
            }
            None => option.iter().map(Arg::from).collect(),
        };
        Self { effect, args, text: option.join(OsStr::new(" ")), key }
    }

    /// Reads an option of LLVM, and spells it for a linker.
    pub fn of_llvm(option: &OsStr) -> Self {
        let for_linker = OsString::from_iter(["-plugin-opt=".as_ref(), option]);
        Self { text: option.into(), ..Self::of_linker(&[for_linker]) }
    }

    /// Its name, without dashes in front.
    pub(crate) fn name(&self) -> &[u8] {
        name_and_value(&self.key).0
    }

    /// Its value, if it is the option `name`, which has no dashes in front.
    pub fn value_of(&self, name: &str) -> Option<&[u8]> {
        self.key.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
    }

    /// Whether it may have LTO do less than at `-O2`.
    pub(crate) fn may_lower_optimisation(&self) -> bool {
        match name_and_value(&self.key) {
            (b"lto-O0" | b"lto-O1", _) | (b"plugin-opt", Some(b"O0" | b"O1")) => true,
            (b"lto-newpm-passes", Some(passes)) => {
                !passes.contains_str("<O2>") && !passes.contains_str("<O3>")
            }
            _ => false,
        }
    }
}

/// The effect of the option `key`, and the file that it reads.
fn look_up<'key>(table: &Table, key: &'key [u8]) -> Option<(Effect, Option<&'key [u8]>)> {
    for &(effect, names) in table {
        for name in names {
            match key.strip_prefix(name.trim_suffix(FILE).as_bytes()) {
                Some([b'=', file @ ..]) if name.ends_with(FILE) => {
                    return Some((effect, Some(file)));
                }
                Some([] | [b'=', ..]) if !name.ends_with(FILE) => return Some((effect, None)),
                _ => {}
            }
        }
    }
    None
}

fn of_llvm(option: &[u8]) -> (Effect, Option<&[u8]>) {
    // This is the value of the option before it, or a response file.
    if !option.starts_with(b"-") {
        return (if is_plain(option) { Code } else { Unknown }, None);
    }
    let key = without_dashes(option);
    if let Some(found) = look_up(LLVM, key) {
        return found;
    }
    let (name, value) = name_and_value(key);
    let is_choice = name.rsplit_str("-").next().is_some_and(|word| is_among(word, CHOICES));
    if !is_choice && !value.is_none_or(is_plain) {
        return (Unknown, None);
    }
    (if name == CODE_OBJECT_VERSION { Code } else { of_words(name) }, None)
}

fn of_pipeline(passes: &[u8]) -> Effect {
    let names_a_file = PASSES_WITH_FILES.iter().any(|pass| passes.contains_str(pass));
    if names_a_file || passes.find_byteset("./").is_some() { Unknown } else { of_words(passes) }
}

fn of_words(text: &[u8]) -> Effect {
    let words = || text.split(|byte| !byte.is_ascii_alphanumeric());
    let row = WORDS.iter().find(|(_, known)| words().any(|word| is_among(word, known)));
    row.map_or(Code, |&(effect, _)| effect)
}

pub(crate) fn is_ptxas_argument_understood(argument: &[u8]) -> bool {
    let (name, _) = name_and_value(without_dashes(argument));
    is_plain(argument) || (argument.starts_with(b"-") && is_among(name, PTXAS))
}

/// A value that cannot be the name of a file that matters.
fn is_plain(value: &[u8]) -> bool {
    let is_number = value
        .trim_prefix(b"-")
        .split_str(".")
        .all(|digits| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit));
    is_number || value.eq_ignore_ascii_case(b"true") || value.eq_ignore_ascii_case(b"false")
}

fn without_dashes(option: &[u8]) -> &[u8] {
    option.trim_prefix(b"-").trim_prefix(b"-")
}

fn name_and_value(key: &[u8]) -> (&[u8], Option<&[u8]>) {
    match key.split_once_str("=") {
        Some((name, value)) => (name, Some(value)),
        None => (key, None),
    }
}

fn is_among(name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|known| known.as_bytes() == name)
}

#[cfg(test)]
mod tests {
    use offlink_args::{LinkerLine, response};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Vec<UserOption> {
        let line = LinkerLine::parse(&response::split(text.as_bytes())).unwrap();
        line.options().map(|(_, option)| UserOption::of_linker(option)).collect()
    }

    #[test]
    fn options_are_sorted_by_what_they_do() {
        for (effect, options) in [
            // Those of hipcc, of AMD's and LLVM's drivers, and of AMD's libraries.
            (Code, "-mllvm -amdgpu-early-inline-all=true -plugin-opt=-amdgpu-function-calls=false"),
            (
                Code,
                "-plugin-opt=-amdgpu-spill-cfi-saved-regs -mllvm=-amdgpu-kernarg-preload-count=16",
            ),
            (Code, "--lto-newpm-passes=default-post-link<O3> --lto-O0 --lto-CGO3 -plugin-opt=O3"),
            (
                Code,
                "-plugin-opt=mcpu=gfx90a -plugin-opt=-mattr=+a,-b -plugin-opt=-pass-remarks=a.*",
            ),
            (
                Code,
                "-plugin-opt=-avail-extern-gv-in-addrspace-to-local=3 -plugin-opt=-force-import-all",
            ),
            (Code, "-mllvm --amdhsa-code-object-version=5 -mllvm -amdgpu-sched-strategy=max-ilp"),
            (Code, "-plugin-opt=-crash-diagnostics-dir=/tmp/crashes"),
            (Code, "-mllvm -next-years-threshold=-0.5 -mllvm -inline-threshold -mllvm 100"),
            (
                Image,
                "--whole-archive --gc-sections -z now -znow -O2 --compress-debug-sections=zlib",
            ),
            (Economy, "--lto-partitions=8 -plugin-opt=-amdgpu-internalize-symbols"),
            (Symbols, "--wrap=f -u f -z muldefs -zundefs --unresolved-symbols=ignore-all -w"),
            (Symbols, "-plugin-opt=-amdgpu-enable-hipstdpar -mllvm -amdgpu-link-time-closed-world"),
            (
                Symbols,
                "--lto-newpm-passes=internalize,default<O2> -mllvm -attributor-assume-closed-world",
            ),
            (
                Unknown,
                "-Map x -T x --load-pass-plugin=x --build-id=uuid -save-temps -plugin-opt=dwo_dir=x",
            ),
            (
                Unknown,
                "-mllvm -amdgpu-x=file -mllvm -amdgpu-dump-x -mllvm @options -mllvm -stats-file=1",
            ),
            (Unknown, "--lto-newpm-passes=function(dot-cfg) --lto-newpm-passes=memprof-use<a>"),
            (
                Unknown,
                "-mllvm -sample-profile-file -mllvm profile -plugin-opt=emit-llvm --lto-emit-asm",
            ),
        ] {
            for option in read(options) {
                assert_eq!(option.effect, effect, "{:?}", option.text);
            }
        }
    }

    #[test]
    fn a_file_that_an_option_reads_is_marked() {
        for (text, prefix) in [
            ("--version-script a=b", "--version-script="),
            ("-plugin-opt=sample-profile=a=b", "--plugin-opt=sample-profile="),
            ("-mllvm -forceattrs-csv-path=a=b", "--plugin-opt=-forceattrs-csv-path="),
        ] {
            assert_eq!(read(text)[0].args, [Arg::External(prefix.into(), "a=b".into())]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_unlisted_option_of_llvm_that_is_given_a_path_is_unknown(
            name in "x[a-z]{1,5}(-x[a-z]{1,5}){0,3}",
            path in "[a-z0-9]{0,3}[./]x[a-z0-9./]{0,5}",
        ) {
            let option = UserOption::of_llvm(format!("-{name}={path}").as_ref());
            prop_assert_eq!(option.effect, Unknown);
        }
    }
}
