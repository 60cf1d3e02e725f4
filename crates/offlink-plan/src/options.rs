//! What the command line asks of the device links of one triple.
//!
//! From LLVM 21 the driver sends clang options, meant for a `clang` that would run the linker. Those
//! known here are translated, so that no clang has to start. Any other sends the job through clang.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use offlink_args::{LinkerLine, Meaning, WrapperOptions, os, response};
use offlink_formats::{Family, Triple};

use crate::Error;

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
    "-Wno-",
];

/// How nvlink is asked for LTO.
const NVIDIA_LTO: [&str; 3] = ["-dlto", "--dlto", "--link-time-opt"];

/// The device options for one triple.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// The optimisation level, from 0 to 3.
    pub level: Option<u8>,
    /// Whether debug information is wanted.
    pub debug: bool,
    /// Whether host libraries may hold bitcode.
    pub lto: bool,
    /// Whether nvlink is to use the LTO IR of nvcc's objects.
    pub nvidia_lto: bool,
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
    /// Collects the options that apply to `triple`.
    pub fn new(wrapper: &WrapperOptions, triple: &Triple) -> Result<Self, Error> {
        let compiler: Vec<OsString> =
            for_triple(&wrapper.device_compiler, triple).map(Into::into).collect();
        let mut options = Self { llvm: wrapper.llvm_options.clone(), ..Self::default() };
        let mut linker = Vec::new();
        let mut words = compiler.iter();
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"-Xcuda-ptxas" => options.ptxas.extend(words.next().cloned()),
                b"-mllvm" => options.llvm.extend(words.next().cloned()),
                _ if options.translate(word.as_bytes()) => {}
                _ => drop(options.untranslated.get_or_insert(word.clone())),
            }
        }
        // LLVM 19 put these on a clang line, so builds for it say `-Wl,`.
        for word in for_triple(&wrapper.device_linker, triple).filter(|word| *word != "-Xlinker") {
            match word.as_bytes().strip_prefix(b"-Wl,") {
                Some(list) => linker.extend(list.split_str(",").map(|part| os(part).to_owned())),
                None => linker.push(word.into()),
            }
        }
        options.nvidia_lto = wrapper.nvidia_lto;
        if triple.family() == Family::Nvptx {
            let is_request = |word: &mut OsString| NVIDIA_LTO.iter().any(|name| word == name);
            options.nvidia_lto |= linker.extract_if(.., is_request).count() > 0;
        }
        let linker = response::expand(linker)
            .and_then(|words| LinkerLine::parse(&join_values(LinkerLine::parse(&words)?)));
        options.linker = linker.map_err(|error| Error(format!("--device-linker: {error}")))?;
        options.compiler = compiler;
        Ok(options)
    }

    /// Returns whether `word` is known.
    fn translate(&mut self, word: &[u8]) -> bool {
        let after = |prefix: &str| word.strip_prefix(prefix.as_bytes()).map(os);
        self.lto |= word.starts_with(b"-flto") && !word.starts_with(b"-flto-");
        match word {
            b"-O0" => self.level = Some(0),
            b"-O" | b"-O1" | b"-Og" => self.level = Some(1),
            b"-O2" | b"-Os" | b"-Oz" => self.level = Some(2),
            b"-O3" | b"-O4" | b"-Ofast" => self.level = Some(3),
            b"-g" | b"-gline-tables-only" | b"-g0" => self.debug = word != b"-g0",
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
            _ if let Some(rest) = after("-Rpass") => {
                self.llvm.push(["-pass-remarks".as_ref(), rest].into_iter().collect())
            }
            _ => return WITHOUT_EFFECT.iter().any(|start| word.starts_with(start.as_bytes())),
        }
        true
    }
}

/// The words of `line`, with `--option VALUE` joined where the value cannot be an input file.
/// No table lists all that nvlink and lld take in two words, as in `--maxrregcount 32`.
fn join_values(line: LinkerLine) -> Vec<OsString> {
    let (mut words, mut may_take_value) = (Vec::<OsString>::new(), false);
    for (meaning, option) in line.options() {
        let first = option[0].as_bytes();
        match words.last_mut() {
            Some(last)
                if may_take_value
                    && meaning == Meaning::File
                    && first.find_byteset("./").is_none() =>
            {
                last.extend(["=".as_ref(), os(first)]);
            }
            _ => words.extend_from_slice(option),
        }
        may_take_value = meaning == Meaning::Other && option.len() == 1 && !first.contains(&b'=');
    }
    words
}

/// The values of `[TRIPLE=]VALUE` options that are for all triples or for this one.
fn for_triple<'a>(values: &'a [OsString], triple: &Triple) -> impl Iterator<Item = &'a OsStr> {
    values.iter().filter_map(move |text| {
        let parts = text.as_bytes().split_once_str("=");
        match parts.map(|(left, value)| (Triple::new(&left.to_str_lossy()), os(value))) {
            Some((named, value)) if named.is_known() => (named == *triple).then_some(value),
            _ => Some(text.as_os_str()),
        }
        .filter(|value| !value.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use offlink_args::CommandLine;

    use super::*;

    fn options(line: &str, triple: &str) -> DeviceOptions {
        let line = CommandLine::parse(&response::split(line.as_bytes())).unwrap();
        DeviceOptions::new(&line.wrapper, &Triple::new(triple)).unwrap()
    }

    #[test]
    fn a_triple_selects_and_any_other_prefix_is_part_of_the_value() {
        let line =
            "--device-linker=a=b --device-linker=amdgcn-amd-amdhsa=-z=c --device-linker=nvptx64=-d";
        assert_eq!(options(line, "amdgcn").linker.words, ["a=b", "-z=c"]);
        assert_eq!(options(line, "nvptx64-nvidia-cuda").linker.words, ["a=b", "-d"]);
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
