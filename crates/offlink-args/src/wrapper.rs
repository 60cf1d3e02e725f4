//! The options of `clang-linker-wrapper`, as the union of LLVM 19 to 23 and of AMD's and Intel's forks.
//!
//! Drivers put them before and after the host linker's, so they count anywhere, except as the
//! value of one of the linker's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::setting::Setting;
use crate::{BadValue, Error, LinkerLine, nvcc, os};

/// A command line, split in two.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    /// What offlink consumes.
    pub wrapper: WrapperOptions,
    /// Everything else, for the host linker.
    pub host: LinkerLine,
    /// Whether those are not all arguments.
    pub has_wrapper_options: bool,
    /// Whether one of offlink's options may matter to a link without device code.
    pub has_general_options: bool,
}

/// The wrapper's own options. [`options_help`] describes each.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct WrapperOptions {
    pub linker_path: Option<PathBuf>,
    pub host_triple: Option<String>,
    pub cuda_path: Option<PathBuf>,
    /// Each is `[TRIPLE=]ARGUMENT`.
    pub device_linker: Vec<OsString>,
    /// Likewise. The options of LLVM 19 and 20 are stored as later drivers send them.
    pub device_compiler: Vec<OsString>,
    pub llvm_options: Vec<OsString>,
    pub bitcode_libraries: Vec<OsString>,
    pub builtin_bitcode: Vec<OsString>,
    pub override_images: Vec<OsString>,
    pub should_extract: Vec<String>,
    pub nvidia_lto: bool,
    pub cuda_archs: Vec<String>,
    pub cuda_debug: bool,
    pub as_nvcc: bool,
    pub embed_bitcode: bool,
    pub emit_fatbin_only: bool,
    pub compress: bool,
    pub compression_level: Option<i32>,
    pub dry_run: bool,
    pub json: bool,
    pub verbose: bool,
    pub save_temps: bool,
    pub print_wrapped_module: bool,
    pub time_trace: Option<PathBuf>,
    pub time_trace_granularity: Option<u64>,
    pub no_canonical_prefixes: bool,
    pub help: bool,
    /// The settings that options have given, in their order.
    pub settings: Vec<(Setting, OsString)>,
}

struct Row {
    /// Ends in `=VALUE` or ` VALUE` if it takes one.
    usage: &'static str,
    help: &'static str,
    apply: fn(&mut WrapperOptions, &OsStr) -> Result<(), BadValue>,
}

macro_rules! rows {
    (|$options:ident, $value:ident| $($usage:literal, $help:literal => $action:expr;)*) => {
        &[$(Row {
            usage: $usage,
            help: $help,
            apply: |#[allow(unused)] $options, #[allow(unused)] $value| {
                $action;
                Ok(())
            },
        }),*]
    };
}

const ROWS: &[Row] = rows! { |o, v|
    "--linker-path=LD", "The host linker" => o.linker_path = Some(v.into());
    "--host-triple=TRIPLE", "The host's target" => o.host_triple = Some(v.to_string_lossy().into());
    "--cuda-path=DIR", "The CUDA toolkit" => o.cuda_path = if v.is_empty() { None } else { Some(v.into()) };
    "--device-linker=[TRIPLE=]ARG", "An argument for the device linker" => o.device_linker.push(v.into());
    "--device-compiler=[TRIPLE=]ARG", "A clang option for the device link" => o.device_compiler.push(v.into());
    "--linker-arg=ARG", "As --device-linker" => o.device_linker.push(v.into());
    "--compiler-arg=ARG", "As --device-compiler" => o.device_compiler.push(v.into());
    "--opt-level=O0..O3", "The level of device LTO" => o.add_compiler_option("-", level(v)?);
    "--device-debug", "Keep device debug information" => o.add_compiler_option("-g", v);
    "--ptxas-arg=ARG", "An argument for ptxas" => o.add_ptxas_argument(v);
    "--pass-remarks=REGEX", "As -Rpass" => o.add_compiler_option("-Rpass=", v);
    "--pass-remarks-missed=REGEX", "As -Rpass-missed" => o.add_compiler_option("-Rpass-missed=", v);
    "--pass-remarks-analysis=REGEX", "As -Rpass-analysis" => o.add_compiler_option("-Rpass-analysis=", v);
    "-mllvm OPTION", "An LLVM option for device code generation" => o.llvm_options.push(v.into());
    "--offload-opt=OPTION", "As -mllvm" => o.llvm_options.push(v.into());
    "--bitcode-library=KIND-TRIPLE-ARCH=FILE", "Add bitcode to a job" => o.bitcode_libraries.push(v.into());
    "--builtin-bitcode=TRIPLE=FILE", "Add bitcode to a triple's jobs" => o.builtin_bitcode.push(v.into());
    "--override-image=KIND=FILE", "Register FILE; link no device code" => o.override_images.push(v.into());
    "--should-extract=ARCH,...", "Targets that archive members may start a job for"
        => o.should_extract.extend(v.to_string_lossy().split(',').map(String::from));
    "--dlto", "Optimise across nvcc's objects, as nvcc -dlto" => o.nvidia_lto = true;
    "--cuda-arch=SM,...", "The GPUs that CUDA code is linked for, as by nvcc -arch" => o.add_cuda_archs(v)?;
    "--cuda-debug", "Link CUDA code for a debugger, as nvcc -G" => o.cuda_debug = true;
    "--as-nvcc", "Judge what is unused or for a debugger only as nvcc does" => o.as_nvcc = true;
    "--embed-bitcode", "Embed linked bitcode, for OpenMP's JIT" => o.embed_bitcode = true;
    "--emit-fatbin-only", "Write the fat binary to -o; no host link" => o.emit_fatbin_only = true;
    "--compress", "Compress the HIP and CUDA fat binaries" => o.compress = true;
    "--compression-level=N", "The zstd level for HIP's" => o.compression_level = Some(number(v)?);
    "--dry-run", "Print the jobs and commands; run and write nothing" => o.dry_run = true;
    "--json", "With --dry-run: print JSON" => o.json = true;
    "--wrapper-verbose", "Print each command as it starts" => o.verbose = true;
    "--save-temps", "Keep intermediate files in OUTPUT.offlink/" => o.save_temps = true;
    "--print-wrapped-module", "Describe the registration object" => o.print_wrapped_module = true;
    "--wrapper-time-trace=FILE", "Write a trace for Perfetto" => o.time_trace = Some(v.into());
    "--wrapper-time-trace-granularity=N", "Leave out phases under N microseconds (500)"
        => o.time_trace_granularity = Some(number(v)?);
    "--no-canonical-prefixes", "Look for tools beside the name run" => o.no_canonical_prefixes = true;
    "--help-hidden", "Print this help" => o.help = true;
    "--no-lto", "AMD's: code generation is at -O0 unless a level is given"
        => o.device_compiler.insert(0, "-O0".into());
    "--no-amdgpu-whole-archive", "AMD's: no effect, as device code follows host code" => {};
    "--no-nvptx-whole-archive", "Likewise" => {};
    "--clang-backend", "No effect" => {};
    "--whole-program", "No effect" => {};
    "--arch=ARCH", "No effect" => {};
    "--triple=TRIPLE", "No effect" => {};
    "--wrapper-jobs=N", "As OFFLINK_JOBS" => o.settings.push((Setting::JOBS, v.into()));
};

/// Clang 19 to 21 write the first three with one dash, which their own wrappers then fail to recognise.
const ALSO_WITH_ONE_DASH: &[&str] = &[
    "compress",
    "compression-level=",
    "offload-opt=",
    "dlto",
    "no-amdgpu-whole-archive",
    "no-nvptx-whole-archive",
];

/// How the options start, after one dash or two, with which Intel's fork steers its own SYCL tools.
const FOR_INTEL_S_SYCL: &[&str] = &[
    "sycl-",
    "syclbin",
    "no-sycl-",
    "use-sycl-post-link-tool",
    "no-use-sycl-post-link-tool",
    "llvm-spirv-options=",
    "gpu-tool-arg=",
    "cpu-tool-arg=",
];

/// A build system may put these on all links of a project.
const ONLY_FOR_CUDA: [&str; 5] =
    ["--cuda-path=DIR", "--dlto", "--cuda-arch=SM,...", "--cuda-debug", "--as-nvcc"];

impl CommandLine {
    /// Splits `arguments`, whose response files have been expanded.
    pub fn parse(arguments: &[OsString]) -> Result<Self, Error> {
        Self::parse_without(arguments, &[])
    }

    /// The same for a line that is meant for a linker, which has some of the wrapper's options too.
    pub fn parse_as_linker(arguments: &[OsString]) -> Result<Self, Error> {
        Self::parse_without(arguments, &["-mllvm", "--save-temps", "--help-hidden", "--"])
    }

    /// How many of `arguments`, which is not empty, the link option or setting at their start takes up.
    pub fn length_of_link_option(arguments: &[OsString]) -> Option<usize> {
        let of_row = ROWS.iter().find_map(|row| row.matches(arguments)).map(|(_, length)| length);
        let length = of_row.or(Setting::of_option(&arguments[0]).map(|_| 1))?;
        Some(length.min(arguments.len()))
    }

    fn parse_without(mut arguments: &[OsString], not_ours: &[&str]) -> Result<Self, Error> {
        let mut line = Self::default();
        line.host.is_coff = arguments.iter().any(names_lld_link);
        while let Some(first) = arguments.first() {
            let may_be_ours = first.as_bytes().starts_with(b"-")
                && !not_ours.iter().any(|argument| first == argument);
            let rows = if may_be_ours { ROWS } else { &[] };
            let ours = rows.iter().find_map(|row| Some((row, row.matches(arguments)?)));
            let length = if let Some((row, (value, length))) = ours {
                let option = || first.to_string_lossy().into();
                let value = value.ok_or_else(|| Error::MissingArgument(option()))?;
                (row.apply)(&mut line.wrapper, value)
                    .map_err(|problem| Error::BadOption { option: option(), problem })?;
                line.has_wrapper_options = true;
                line.has_general_options |= !ONLY_FOR_CUDA.contains(&row.usage);
                length
            } else if let Some((setting, value)) = Setting::of_option(first) {
                line.wrapper.settings.push((setting, value.into()));
                line.has_wrapper_options = true;
                line.has_general_options = true;
                1
            } else if may_be_ours && is_for_intel_s_sycl(first) {
                return Err(Error::IntelSyclOption(first.to_string_lossy().into()));
            } else if first == "--" && may_be_ours {
                // Linkers reject it, or stop reading there.
                1
            } else {
                line.host.take_one(arguments)?
            };
            arguments = &arguments[length..];
        }
        Ok(line)
    }
}

fn is_for_intel_s_sycl(option: &OsStr) -> bool {
    let name = option.as_bytes().trim_prefix(b"-").trim_prefix(b"-");
    FOR_INTEL_S_SYCL.iter().any(|start| name.starts_with(start.as_bytes()))
}

fn names_lld_link(argument: &OsString) -> bool {
    let value =
        |option: &str| argument.as_bytes().strip_prefix(option.as_bytes()).unwrap_or_default();
    let name = value("--linker-path=").rsplit_str("/").next().unwrap_or_default();
    name.starts_with(b"lld-link")
        || name == b"link.exe"
        || value("--host-triple=").contains_str("windows-msvc")
}

impl Row {
    /// The value, unless it is missing, and the number of arguments, if `arguments` starts with this option.
    fn matches<'arguments>(
        &self,
        arguments: &'arguments [OsString],
    ) -> Option<(Option<&'arguments OsStr>, usize)> {
        // Every option of the host linker's comes here, once for each row.
        let initial = |text: &[u8]| text.iter().copied().find(|&byte| byte != b'-');
        if initial(self.usage.as_bytes()) != initial(arguments[0].as_bytes()) {
            return None;
        }
        if let Some((name, _)) = self.usage.split_once(' ') {
            if arguments[0] != name {
                return None;
            }
            return Some((arguments.get(1).map(AsRef::as_ref), 2));
        }
        // Without dashes, and with its `=` if it takes a value.
        let name = self.usage.trim_prefix("--").split_inclusive('=').next()?;
        let body = match arguments[0].as_bytes() {
            [b'-', b'-', body @ ..] => body,
            [b'-', body @ ..] if ALSO_WITH_ONE_DASH.contains(&name) => body,
            _ => return None,
        };
        let value = body.strip_prefix(name.as_bytes())?;
        if !name.ends_with('=') && !value.is_empty() {
            return None;
        }
        Some((Some(os(value)), 1))
    }
}

impl WrapperOptions {
    fn add_compiler_option(&mut self, prefix: &str, value: &OsStr) {
        self.device_compiler.push([prefix.as_ref(), value].into_iter().collect());
    }

    fn add_cuda_archs(&mut self, list: &OsStr) -> Result<(), BadValue> {
        for name in list.to_string_lossy().split(',') {
            if !name.starts_with("sm_") {
                return Err(BadValue::NotAnArchitecture);
            }
            self.cuda_archs.push(nvcc::architecture(name)?);
        }
        Ok(())
    }

    fn add_ptxas_argument(&mut self, argument: &OsStr) {
        self.add_compiler_option("nvptx64=-Xcuda-ptxas", "".as_ref());
        self.add_compiler_option("nvptx64=", argument);
    }
}

fn level(value: &OsStr) -> Result<&OsStr, BadValue> {
    match value.as_bytes() {
        [b'O', b'0'..=b'3'] => Ok(value),
        _ => Err(BadValue::NotALevel),
    }
}

fn number<Number: std::str::FromStr>(value: &OsStr) -> Result<Number, BadValue> {
    value.as_bytes().to_str_lossy().parse().map_err(|_| BadValue::NotANumber)
}

/// One line for each option.
pub fn options_help() -> String {
    ROWS.iter().map(|row| format!("  {:40} {}\n", row.usage, row.help)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::response::split;

    const OURS: &[&str] = &[
        "--dry-run",
        "-compress",
        "--compress",
        "-mllvm -x",
        "--device-linker=amdgcn=-o",
        "--opt-level=O3",
        "--no-lto",
        "--no-amdgpu-whole-archive",
        "-no-nvptx-whole-archive",
        "--",
    ];
    const THEIRS: &[&str] = &[
        "-o --dry-run",
        "--library=x",
        "-rpath=/a",
        "-mllvm=-y",
        "--compress-debug-sections=zlib",
        "-Map --save-temps",
        "a.o",
        "-r",
        "--no-lto-whole-program-visibility",
        "-lsycl-devicelib-host",
        "-v",
        "--version",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_linker_gets_its_own_arguments_in_order(options in vec(select([OURS, THEIRS].concat()), 0..12)) {
            let theirs: Vec<_> = options.iter().copied().filter(|option| THEIRS.contains(option)).collect();
            let line = CommandLine::parse(&split(options.join(" ").as_bytes()))?;
            prop_assert_eq!(line.host.arguments, split(theirs.join(" ").as_bytes()));
            prop_assert_eq!(line.wrapper.dry_run, options.contains(&"--dry-run"));
            prop_assert!(!line.wrapper.save_temps);
        }
    }

    #[test]
    fn bad_values_name_their_option() {
        let error =
            |text: &str| CommandLine::parse(&split(text.as_bytes())).unwrap_err().to_string();
        assert_eq!(error("a.o -o"), "-o: missing argument");
        assert_eq!(error("-mllvm"), "-mllvm: missing argument");
        assert_eq!(error("--opt-level=O9"), "--opt-level=O9: expected O0, O1, O2 or O3");
        for option in [
            "-sycl-device-libraries=a.o,b.o",
            "--sycl-post-link-options=-O2",
            "--no-sycl-device-code-split-esimd",
            "--no-use-sycl-post-link-tool",
            "-llvm-spirv-options=-x",
            "--gpu-tool-arg=-device",
            "--cpu-tool-arg=-march",
        ] {
            assert!(error(option).starts_with(&format!("{option}: only Intel's")), "{option}");
        }
    }

    #[test]
    fn without_lto_only_a_level_that_is_given_optimises() {
        let line = CommandLine::parse(&split(b"--device-compiler=-O3 --no-lto")).unwrap();
        assert_eq!(line.wrapper.device_compiler, ["-O0", "-O3"]);
    }
}
