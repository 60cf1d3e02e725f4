//! What the command line asks of the device links of one triple.
//!
//! From LLVM 21 the driver sends clang options, meant for a `clang` that would run the linker. Those
//! known here are translated, so that no clang has to start. Any other sends the job through clang.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use offlink_args::{LinkerLine, Meaning, WrapperOptions, os};
use offlink_formats::{Family, Triple};

use crate::error::Error;
use crate::user_options::UserOption;

/// Options that matter only when compiling, or that offlink obeys elsewhere.
const WITHOUT_EFFECT: &[&str] = &[
    "-flto",
    "-fno-lto",
    "-foffload-lto",
    "-mcode-object-version=",
    "--rocm-path=",
    "-ftime-trace",
    "-save-temps",
    "-no-canonical-prefixes",
    "--hip-path=",
    "-Wno-",
    "-R",
    // The compiler has recorded the form of debug information in the bitcode.
    "-g",
];

/// How the options start that turn debug information on, other than `-g` itself.
const DEBUG_LEVELS: &[&str] = &["-g1", "-g2", "-g3", "-gmlt", "-gline-", "-gdwarf-"];

/// Has the device link write files beside the image.
const SPLIT_DWARF: &str = "-gsplit-dwarf";

/// The debuggers that `-gNAME` tunes for.
const DEBUGGERS: [&str; 4] = ["gdb", "lldb", "sce", "dbx"];

/// How nvlink is asked for LTO.
const NVIDIA_LTO: [&str; 3] = ["-dlto", "--dlto", "--link-time-opt"];

/// The device options for one triple.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// The optimisation level, from 0 to 3.
    pub level: Option<u8>,
    /// Whether debug information is wanted.
    pub debug: bool,
    /// How debug sections are compressed, if that is said.
    pub debug_compression: Option<OsString>,
    /// Whether host libraries may hold bitcode.
    pub lto: bool,
    /// Whether nvlink is to use the LTO IR of nvcc's objects.
    pub nvidia_lto: bool,
    /// Whether CUDA code is linked for a debugger, if that is said.
    pub cuda_debug: Option<bool>,
    /// Options for LLVM's optimiser and code generator.
    pub llvm: Vec<OsString>,
    /// Into how many parts AMDGPU code generation is cut.
    pub partitions: Option<OsString>,
    /// The format of the optimisation record, if one is wanted.
    pub record_format: Option<OsString>,
    /// Options for ptxas.
    pub ptxas: Vec<OsString>,
    /// The CUDA toolkit, if the device compiler is told one.
    pub cuda_path: Option<PathBuf>,
    /// The device linker's arguments.
    pub linker: LinkerLine,
    /// The device compiler's arguments, as given.
    pub compiler: Vec<OsString>,
    /// The first of those that only clang understands.
    pub untranslated: Option<OsString>,
}

impl DeviceOptions {
    /// Collects the options that apply to `triple`. `expand` puts the contents of response files in
    /// the place of each `@FILE` among the device linker's arguments.
    pub fn new(
        wrapper: &WrapperOptions,
        triple: &Triple,
        expand: impl FnOnce(Vec<OsString>) -> Result<Vec<OsString>, offlink_args::Error>,
    ) -> Result<Self, Error> {
        let mut options = Self {
            llvm: wrapper.llvm_options.clone(),
            nvidia_lto: wrapper.nvidia_lto,
            cuda_debug: (wrapper.cuda_debug || wrapper.as_nvcc).then_some(wrapper.cuda_debug),
            ..Self::default()
        };
        options.read_compiler_arguments(for_triple(&wrapper.device_compiler, triple));

        let mut linker = Vec::new();
        if let Some(method) = &options.debug_compression
            && matches!(triple.family(), Family::Amdgpu | Family::Cpu)
        {
            linker.push(OsString::from_iter(["--compress-debug-sections=".as_ref(), &**method]));
        }
        for argument in without_driver_syntax(for_triple(&wrapper.device_linker, triple)) {
            if triple.family() == Family::Nvptx && NVIDIA_LTO.iter().any(|name| argument == *name) {
                options.nvidia_lto = true;
            } else {
                linker.push(argument);
            }
        }
        let linker = expand(linker).map_err(Error::DeviceLinkerArguments)?;
        options.linker = parse_linker_arguments(&linker).map_err(Error::DeviceLinkerArguments)?;
        Ok(options)
    }

    /// The options for LLVM, and then those for the linker that name no input.
    pub fn user_options(&self) -> impl Iterator<Item = UserOption> {
        let for_linker = self.linker.options().filter(|(meaning, _)| {
            !matches!(meaning, Meaning::File | Meaning::Library | Meaning::SearchDirectory)
        });
        let for_llvm = self.llvm.iter().map(|option| UserOption::of_llvm(option));
        for_llvm.chain(for_linker.map(|(_, option)| UserOption::of_linker(option)))
    }

    /// Whether the device linker is given the flag `name`, which has no dashes in front.
    pub fn has_flag(&self, name: &str) -> bool {
        self.user_options().any(|option| option.name() == name.as_bytes())
    }

    fn read_compiler_arguments(&mut self, arguments: Vec<OsString>) {
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            match argument.as_bytes() {
                b"-Xcuda-ptxas" => self.ptxas.extend(rest.next().cloned()),
                b"-mllvm" => self.llvm.extend(rest.next().cloned()),
                option => self.translate(option),
            }
        }
        self.compiler = arguments;
    }

    fn translate(&mut self, option: &[u8]) {
        let after = |prefix: &str| option.strip_prefix(prefix.as_bytes()).map(os);
        if option.starts_with(b"-flto") && !option.starts_with(b"-flto-") {
            self.lto = true;
        }
        let starts_with_any =
            |starts: &[&str]| starts.iter().any(|start| option.starts_with(start.as_bytes()));
        match option {
            b"-O0" => self.level = Some(0),
            b"-O" | b"-O1" | b"-Og" => self.level = Some(1),
            b"-O2" | b"-Os" | b"-Oz" => self.level = Some(2),
            b"-O3" | b"-O4" | b"-Ofast" => self.level = Some(3),
            b"-g" | b"-gdwarf" => self.debug = true,
            b"-g0" | b"-ggdb0" => self.debug = false,
            b"-gz" => self.debug_compression = Some("zlib".into()),
            b"-gdwarf-aranges" => self.llvm.push("-generate-arange-section".into()),
            b"--hipstdpar" => self.llvm.push("-amdgpu-enable-hipstdpar".into()),
            b"-ftime-report" => self.llvm.push("-time-passes".into()),
            b"-fsave-optimization-record" => self.record_format = Some("yaml".into()),
            b"-v" | b"-w" => {}
            _ if let Some(format) = after("-fsave-optimization-record=") => {
                self.record_format = Some(format.into())
            }
            _ if let Some(count) = after("-flto-partitions=") => {
                self.partitions = Some(count.into())
            }
            _ if let Some(path) = after("--cuda-path=") => self.cuda_path = Some(path.into()),
            _ if let Some(method) = after("-gz=") => self.debug_compression = Some(method.into()),
            _ if let Some(value) = after("-mllvm=") => self.llvm.push(value.into()),
            _ if starts_with_any(DEBUG_LEVELS) => self.debug = true,
            _ if let Some(name) =
                DEBUGGERS.iter().find(|name| after(&format!("-g{name}")).is_some()) =>
            {
                self.debug = true;
                self.llvm.push(format!("-debugger-tune={name}").into());
            }
            _ if let Some(rest) = after("-Rpass")
                && option.contains(&b'=') =>
            {
                self.llvm.push(OsString::from_iter(["-pass-remarks".as_ref(), rest]))
            }
            _ if starts_with_any(WITHOUT_EFFECT) && !starts_with_any(&[SPLIT_DWARF]) => {}
            _ => {
                if self.untranslated.is_none() {
                    self.untranslated = Some(os(option).into());
                }
            }
        }
    }
}

/// LLVM 19 put the device linker's arguments on a clang command line, so builds for it say `-Wl,`.
fn without_driver_syntax(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut plain = Vec::new();
    for argument in arguments {
        if let Some(list) = argument.as_bytes().strip_prefix(b"-Wl,") {
            plain.extend(list.split_str(",").map(|item| os(item).to_owned()));
        } else if argument != "-Xlinker" {
            plain.push(argument);
        }
    }
    plain
}

/// Joins `--option VALUE` where the value cannot be an input file. No table lists all that nvlink
/// and lld take in two arguments, as in `--maxrregcount 32`.
fn parse_linker_arguments(arguments: &[OsString]) -> Result<LinkerLine, offlink_args::Error> {
    let mut joined: Vec<OsString> = Vec::new();
    let mut may_take_value = false;
    for (meaning, option) in LinkerLine::parse(arguments)?.options() {
        let first = option[0].as_bytes();
        let looks_like_value = meaning == Meaning::File && first.find_byteset("./").is_none();
        if may_take_value
            && looks_like_value
            && let Some(previous) = joined.last_mut()
        {
            previous.push("=");
            previous.push(os(first));
        } else {
            joined.extend_from_slice(option);
        }
        may_take_value = meaning == Meaning::Other && option.len() == 1 && !first.contains(&b'=');
    }
    LinkerLine::parse(&joined)
}

/// The values of `[TRIPLE=]VALUE` options that are for all triples or for this one.
fn for_triple(options: &[OsString], triple: &Triple) -> Vec<OsString> {
    let mut values = Vec::new();
    for option in options {
        let (named, value) = split_triple(option);
        if named.is_none_or(|named| named == *triple) && !value.is_empty() {
            values.push(value.into());
        }
    }
    values
}

fn split_triple(option: &OsStr) -> (Option<Triple>, &OsStr) {
    if let Some((prefix, value)) = option.as_bytes().split_once_str("=") {
        let triple = Triple::new(&prefix.to_str_lossy());
        if triple.is_known() {
            return (Some(triple), os(value));
        }
    }
    (None, option)
}

#[cfg(test)]
mod tests {
    use offlink_args::{CommandLine, response};

    use super::*;

    fn options(line: &str, triple: &str) -> DeviceOptions {
        let line = CommandLine::parse(&response::split(line.as_bytes())).unwrap();
        DeviceOptions::new(&line.wrapper, &Triple::new(triple), Ok).unwrap()
    }

    #[test]
    fn a_triple_selects_and_any_other_prefix_is_part_of_the_value() {
        let line =
            "--device-linker=a=b --device-linker=amdgcn-amd-amdhsa=-z=c --device-linker=nvptx64=-d";
        assert_eq!(options(line, "amdgcn").linker.arguments, ["a=b", "-z=c"]);
        assert_eq!(options(line, "nvptx64-nvidia-cuda").linker.arguments, ["a=b", "-d"]);
    }

    #[test]
    fn debug_options_need_no_clang_unless_they_ask_for_more_files() {
        let given = |words: &str| {
            let line = words.split(' ').map(|word| format!("--device-compiler={word} "));
            options(&line.collect::<String>(), "amdgcn")
        };
        let options = given("-g0 -gdwarf-4 -gcolumn-info -ggdb3 -gz=zstd -Rpass -Rno-pass");
        assert_eq!((options.debug, options.untranslated), (true, None));
        assert_eq!(options.llvm, ["-debugger-tune=gdb"]);
        assert_eq!(options.linker.arguments, ["--compress-debug-sections=zstd"]);
        assert!(!given("-g3 -ggdb0 -gno-column-info").debug);
        assert_eq!(given("-gsplit-dwarf").untranslated.unwrap(), "-gsplit-dwarf");
    }

    #[test]
    fn old_and_new_drivers_mean_the_same() {
        let old = options(
            "--opt-level=O3 --device-debug --ptxas-arg=-v --pass-remarks-missed=x",
            "nvptx64",
        );
        let new = "-O1 -Ofast -g -Xcuda-ptxas -v -Rpass-missed=x".split(' ');
        let new = options(
            &new.map(|word| format!("--device-compiler={word} ")).collect::<String>(),
            "nvptx64",
        );
        for options in [old, new] {
            assert_eq!((options.level, options.debug, options.untranslated), (Some(3), true, None));
            assert_eq!([options.ptxas, options.llvm], [["-v"], ["-pass-remarks-missed=x"]]);
        }
    }
}
