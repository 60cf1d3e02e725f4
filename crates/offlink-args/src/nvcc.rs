//! A command line of nvcc, translated into offlink's own link options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::nvcc_options::{self, Role};
use crate::{BadValue, Error, ResponseFileProblem, os, response};

const FOR_NVLINK: &str = "--device-linker=nvptx64=";
/// nvlink's short names, where they differ from the long ones.
const NVLINK_NAMES: [(&str, &str); 6] = [
    ("g", "debug"),
    ("v", "verbose"),
    ("w", "disable-warnings"),
    ("Werror", "warning-as-error"),
    ("extrawarn", "extra-warnings"),
    ("Ofc", "Ofast-compile"),
];
const NVLINK_LTO: [&str; 3] = ["dlto", "lto", "link-time-opt"];
/// Those that would make nvlink write something other than the image of one job.
#[rustfmt::skip]
const NVLINK_UNSUPPORTED: [&str; 10] = [
    "arch", "o", "output-file", "r", "relocatable-link", "emit-ptx", "ghls", "gen-host-linker-script", "optf",
    "options-file",
];
#[rustfmt::skip]
const NVLINK_WITH_VALUE: [&str; 12] = [
    "kernels-used", "variables-used", "maxrregcount", "Xptxas", "Xnvvm", "Ofast-compile", "split-compile",
    "split-compile-extended", "nvvmpath", "time", "l", "L",
];

/// What nvcc is asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NvccPhase {
    /// A program or a shared library, with the device link.
    #[default]
    Link,
    /// The same without the device link: `-nodlink`.
    HostLink,
    /// The device link alone: `-dlink`.
    DeviceLink,
    /// No link at all.
    Other,
}

/// What a command line of nvcc asks of the device link.
#[derive(Debug, Default)]
pub struct NvccLine {
    /// What nvcc is asked for.
    pub phase: NvccPhase,
    /// The link options of offlink that do what its options do.
    pub link_options: Vec<OsString>,
    /// Those that stand for its options about the run itself, such as `-v`.
    pub run_options: Vec<OsString>,
    /// Its inputs and its output as a linker spells them, and all that is no option of nvcc.
    pub rest: Vec<OsString>,
    /// The values of `-Xlinker`.
    pub for_host_linker: Vec<OsString>,
    /// Whether nvcc would pass the options that it does not know to the host's tools.
    pub forwards_unknown: bool,
    /// Whether cudadevrt is left out.
    pub lacks_device_runtime: bool,
    /// The first reason why offlink cannot do this device link.
    pub problem: Option<Error>,
}

/// The options that have their effect only together.
#[derive(Default)]
struct Pending {
    arch: Option<String>,
    codes: Vec<String>,
    /// Each code of `-gencode`, with its `arch=`.
    generated: Vec<(String, String)>,
    has_lto: bool,
    has_debug: bool,
    has_optimised_debug: bool,
    for_nvlink: Vec<OsString>,
    for_ptxas: Vec<OsString>,
    for_lto: Vec<OsString>,
}

impl NvccLine {
    /// Reads `arguments` and the files of options that they name. `length_of_own` tells how many arguments
    /// at the start of a list are one option that is not meant for nvcc, though it may look so.
    pub fn parse(
        arguments: &[OsString],
        length_of_own: impl Fn(&[OsString]) -> Option<usize>,
    ) -> Result<Self, Error> {
        let (mut line, mut pending) = (Self::default(), Pending::default());
        let arguments = with_options_files(arguments, 0)?;
        let mut rest = &arguments[..];
        while let Some(first) = rest.first() {
            let own = length_of_own(rest);
            let mut length = own.unwrap_or(1);
            match nvcc_options::parse(rest).filter(|_| own.is_none()) {
                Some(option) => {
                    let name = first.to_string_lossy();
                    let value = option.value.ok_or(Error::MissingArgument(name.to_string()))?;
                    length = option.length;
                    if let Err(problem) = line.apply(&mut pending, option.role, value) {
                        let option = rest[..length].join(os(b" ")).to_string_lossy().into();
                        line.refuse(Error::BadOption { option, problem });
                    }
                }
                None if own.is_none() && is_bare_code(first) => {
                    line.link_options.push(joined(FOR_NVLINK, first))
                }
                None => line.rest.extend_from_slice(&rest[..length]),
            }
            rest = &rest[length..];
        }
        line.finish(pending);
        Ok(line)
    }

    fn apply(&mut self, pending: &mut Pending, role: Role, value: &OsStr) -> Result<(), BadValue> {
        match role {
            Role::Arch => pending.arch = Some(architecture_or_set(value)?),
            Role::Code => pending.codes.extend(architectures(&value.to_string_lossy())?),
            Role::Gencode => pending.generated.extend(generated(&value.to_string_lossy())?),
            Role::Lto => pending.has_lto = true,
            Role::Debug => pending.has_debug = true,
            Role::OptimisedDebug => pending.has_optimised_debug = true,
            Role::Output => self.rest.extend(["-o".into(), value.into()]),
            Role::Library => self.add_each("-l", value),
            Role::SearchDirectory => self.add_search_directories(value),
            Role::DeviceRuntime => self.lacks_device_runtime = value == "none",
            Role::ForNvlink => pending.for_nvlink.extend(items(value)),
            Role::ForPtxas => pending.for_ptxas.extend(items(value)),
            Role::ForFatbinary => {
                for item in items(value) {
                    self.add_fatbinary_option(without_dashes(&item))?;
                }
            }
            Role::ForHostLinker => self.for_host_linker.extend(items(value)),
            Role::ForLto(name) => pending.for_lto.push(joined(&format!("--{name}="), value)),
            Role::Becomes(option) if option.starts_with(FOR_NVLINK) => {
                self.link_options.push(option.into())
            }
            Role::Becomes(option) => self.run_options.push(option.into()),
            Role::WarningsAsErrors if items(value).contains(&"all-warnings".into()) => {
                pending.for_nvlink.push("--warning-as-error".into())
            }
            Role::CompressionMode => self.set_compression(value.as_bytes()),
            Role::ForwardsUnknown => self.forwards_unknown = true,
            Role::OtherPhase => self.phase = NvccPhase::Other,
            Role::DeviceLinkOnly if self.phase != NvccPhase::Other => {
                self.phase = NvccPhase::DeviceLink
            }
            Role::NoDeviceLink if self.phase == NvccPhase::Link => self.phase = NvccPhase::HostLink,
            Role::Unsupported => return Err(BadValue::NotSupported),
            Role::WarningsAsErrors
            | Role::DeviceLinkOnly
            | Role::NoDeviceLink
            | Role::OptionsFile
            | Role::WithoutEffect => {}
        }
        Ok(())
    }

    fn refuse(&mut self, problem: Error) {
        self.problem.get_or_insert(problem);
    }

    fn add_each(&mut self, option: &str, list: &OsStr) {
        for item in list.as_bytes().split_str(",") {
            self.rest.extend([option.into(), os(item).into()]);
        }
    }

    /// nvcc splits the value at commas, which may as well be part of one directory's name.
    fn add_search_directories(&mut self, value: &OsStr) {
        self.rest.extend(["-L".into(), value.into()]);
        if value.as_bytes().contains(&b',') {
            self.add_each("-L", value);
        }
    }

    fn add_fatbinary_option(&mut self, option: &[u8]) -> Result<(), BadValue> {
        match option {
            b"compress-all" => self.link_options.push("--compress".into()),
            // Without `-compress-all`, fatbinary compresses no linked image.
            b"compress=true" | b"compress=false" => {}
            _ if let Some(mode) = option.strip_prefix(b"compress-mode=") => {
                self.set_compression(mode)
            }
            _ => return Err(BadValue::NotSupported),
        }
        Ok(())
    }

    fn set_compression(&mut self, mode: &[u8]) {
        if !matches!(mode, b"none" | b"default") {
            self.link_options.push("--compress".into());
        }
    }

    fn finish(&mut self, mut pending: Pending) {
        let mut for_nvlink = self.nvlink_options(&mut pending);
        let is_debug = pending.has_debug && !pending.has_optimised_debug;
        if pending.has_lto {
            if is_debug {
                self.refuse(Error::LtoWithDebug);
            }
            self.link_options.push("--dlto".into());
            for_nvlink.append(&mut pending.for_lto);
            if !pending.for_ptxas.is_empty() {
                for_nvlink.push(joined("--Xptxas=", &pending.for_ptxas.join(os(b" "))));
            }
        }
        for option in for_nvlink {
            self.link_options.push(joined(FOR_NVLINK, &option));
        }
        if is_debug {
            self.link_options.push("--cuda-debug".into());
        }
        if pending.arch.is_some() || !pending.generated.is_empty() {
            self.link_options.push("--as-nvcc".into());
        }
        let gpus = pending.gpus();
        if !gpus.is_empty() {
            self.link_options.push(format!("--cuda-arch={}", gpus.join(",")).into());
        }
    }

    /// The values of `-Xnvlink`, each option as `--NAME[=VALUE]`. Under a short name, many would be
    /// taken for one of ld's single letters.
    fn nvlink_options(&mut self, pending: &mut Pending) -> Vec<OsString> {
        let mut options: Vec<OsString> = Vec::new();
        let mut words = pending.for_nvlink.iter().peekable();
        while let Some(word) = words.next() {
            let text = without_dashes(word).to_str_lossy();
            let (name, value) = text.split_once('=').map_or((&*text, None), |(a, b)| (a, Some(b)));
            let name = NVLINK_NAMES.iter().find(|names| names.0 == name).map_or(name, |n| n.1);
            let mut value = value.map(OsString::from);
            if value.is_none() && NVLINK_WITH_VALUE.contains(&name) {
                value = words.next().cloned();
            }
            if !word.as_bytes().starts_with(b"-") {
                self.rest.push(word.clone());
            } else if NVLINK_LTO.contains(&name) {
                pending.has_lto = true;
            } else if NVLINK_UNSUPPORTED.contains(&name) {
                let option = format!("-Xnvlink {}", word.display());
                self.refuse(Error::BadOption { option, problem: BadValue::NotSupported });
            } else if let [b'-', b'l' | b'L', ..] = word.as_bytes() {
                self.rest.push(word.clone());
                self.rest.extend(value.filter(|_| word.len() == 2));
            } else if let Some(mut value) = value {
                // nvcc has split a list of names at its commas.
                while name.ends_with("-used")
                    && let Some(more) = words.next_if(|word| !word.as_bytes().starts_with(b"-"))
                {
                    value.extend([os(b","), more]);
                }
                options.push(joined(&format!("--{name}="), &value));
            } else {
                options.push(format!("--{name}").into());
            }
        }
        options
    }
}

impl Pending {
    /// The GPUs to link for. With none, the objects decide.
    fn gpus(&self) -> Vec<String> {
        let mut codes = self.generated.clone();
        if let Some(arch) = self.arch.as_ref().filter(|arch| arch.contains('_')) {
            let own = if self.codes.is_empty() { std::slice::from_ref(arch) } else { &self.codes };
            codes.extend(own.iter().map(|code| (arch.clone(), code.clone())));
        } else if self.arch.is_some() {
            // The objects were compiled for `all`, `all-major` or `native` too.
            return Vec::new();
        }
        // Without any real one nvcc would write no image, and leave the whole link to the GPU's driver.
        let is_real = |code: &str| code.starts_with("sm_");
        if codes.iter().any(|(_, code)| is_real(code)) {
            codes.retain(|(_, code)| is_real(code));
        }
        let mut gpus = Vec::new();
        for (arch, code) in &codes {
            let number = code.split_once('_').map_or("", |(_, number)| number);
            // Code for a family of GPUs stays so.
            let is_family = arch.ends_with('f') && !number.ends_with(['a', 'f']);
            let gpu = format!("sm_{number}{}", if is_family { "f" } else { "" });
            if !gpus.contains(&gpu) {
                gpus.push(gpu);
            }
        }
        gpus
    }
}

fn architecture_or_set(value: &OsStr) -> Result<String, BadValue> {
    match &*value.to_string_lossy() {
        set @ ("all" | "all-major" | "native") => Ok(set.into()),
        name => architecture(name),
    }
}

pub(crate) fn architecture(name: &str) -> Result<String, BadValue> {
    let (kind, number) = name.split_once('_').ok_or(BadValue::NotAnArchitecture)?;
    let digits = number.trim_suffix(['a', 'f']);
    let is_number = matches!(digits.len(), 2 | 3) && digits.bytes().all(|c| c.is_ascii_digit());
    if !is_number || !["sm", "compute", "lto"].contains(&kind) {
        return Err(BadValue::NotAnArchitecture);
    }
    Ok(name.into())
}

/// Reads `sm_80,compute_80`, which may be in brackets or quotes.
fn architectures(list: &str) -> Result<Vec<String>, BadValue> {
    list.split(',')
        .map(|name| architecture(name.trim_matches(['[', ']', '"', '\\', ' '])))
        .collect()
}

/// Reads `arch=compute_80,code=[sm_80,compute_80]`, in either order.
fn generated(value: &str) -> Result<Vec<(String, String)>, BadValue> {
    let value = value.trim_matches('"');
    let (arch, codes) = match value.split_once(",code=") {
        Some((arch, codes)) => (arch.strip_prefix("arch="), Some(codes)),
        None => value
            .split_once(",arch=")
            .map_or_default(|(codes, arch)| (Some(arch), codes.strip_prefix("code="))),
    };
    let (arch, codes) = arch.zip(codes).ok_or(BadValue::NotAGencode)?;
    let arch = architecture(arch)?;
    Ok(architectures(codes)?.into_iter().map(|code| (arch.clone(), code)).collect())
}

/// `arguments`, with the contents of each `--options-file` in its place.
fn with_options_files(mut arguments: &[OsString], depth: usize) -> Result<Vec<OsString>, Error> {
    let mut all = Vec::new();
    while !arguments.is_empty() {
        let option = nvcc_options::parse(arguments);
        let length = option.as_ref().map_or(1, |option| option.length.min(arguments.len()));
        match option.filter(|option| option.role == Role::OptionsFile).and_then(|it| it.value) {
            Some(files) => {
                for path in files.as_bytes().split_str(",").map(|path| Path::new(os(path))) {
                    all.extend(with_options_files(&read_options(path, depth)?, depth + 1)?);
                }
            }
            None => all.extend_from_slice(&arguments[..length]),
        }
        arguments = &arguments[length..];
    }
    Ok(all)
}

fn read_options(path: &Path, depth: usize) -> Result<Vec<OsString>, Error> {
    /// Low enough that files which name each other several times end soon.
    const MAX_DEPTH: usize = 8;
    let fail = |problem| Error::BadResponseFile { path: path.into(), problem };
    if depth == MAX_DEPTH {
        return Err(fail(ResponseFileProblem::TooDeep { limit: MAX_DEPTH }));
    }
    path.metadata().map_err(|error| fail(error.into()))?;
    response::expand([joined("@", path.as_os_str())])
}

/// nvcc splits such a value at commas, and the shell that it runs tools with splits it at spaces.
fn items(value: &OsStr) -> Vec<OsString> {
    value.as_bytes().split_str(",").flat_map(response::split).collect()
}

/// Whether `word` names a file of device code alone.
fn is_bare_code(word: &OsStr) -> bool {
    let is_code = Path::new(word).extension().is_some_and(|it| it == "cubin" || it == "ptx");
    is_code && !word.as_bytes().starts_with(b"-")
}

fn without_dashes(option: &OsStr) -> &[u8] {
    option.as_bytes().trim_prefix(b"-").trim_prefix(b"-")
}

fn joined(prefix: &str, value: &OsStr) -> OsString {
    OsString::from_iter([prefix.as_ref(), value])
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> NvccLine {
        NvccLine::parse(&response::split(text.as_bytes()), |_| None).unwrap()
    }

    fn shown(words: &[OsString]) -> String {
        words.join(os(b" ")).to_string_lossy().replace("--device-linker=nvptx64=", "")
    }

    #[test]
    fn the_gpus_are_those_for_which_nvcc_runs_nvlink() {
        for (line, gpus) in [
            ("-arch sm_90a", "sm_90a"),
            ("--gpu-architecture=compute_80 -code=sm_80,compute_80,sm_86", "sm_80,sm_86"),
            ("--generate-code=arch=compute_80,code=[compute_80,sm_80] -arch=sm_80", "sm_80"),
            (r#"-gencode 'arch=compute_75,code=\\"sm_75,sm_80\\"'"#, "sm_75,sm_80"),
            (
                "-gencode code=sm_80,arch=compute_80 -gencode arch=compute_90,code=compute_90",
                "sm_80",
            ),
            ("-gencode arch=compute_100f,code=sm_100", "sm_100f"),
            ("-gencode arch=compute_80,code=lto_80", "sm_80"),
        ] {
            assert_eq!(shown(&parse(line).link_options), format!("--as-nvcc --cuda-arch={gpus}"));
        }
        assert_eq!(shown(&parse("-arch=all-major").link_options), "--as-nvcc");
    }

    #[test]
    fn options_for_code_generation_reach_nvlink_only_with_lto() {
        let line = "-maxrregcount 32 -Xptxas -v,-O2 -O3 -Xnvlink -kernels-used,a,b,-w -lineinfo";
        let always = "--kernels-used=a,b --disable-warnings";
        assert_eq!(shown(&parse(line).link_options), always);
        assert_eq!(
            shown(&parse(&format!("{line} -dlto")).link_options),
            format!("--dlto {always} --maxrregcount=32 --Xptxas=-v -O2")
        );
    }

    #[test]
    fn values_are_no_inputs_and_other_options_stay() {
        let line =
            parse("-ccbin g++ -Xcompiler -fPIC a.o -lb,c -m elf -m64 -Werror -t 2 -t -o d.o");
        assert_eq!(shown(&line.rest), "a.o -l b -l c -m elf -Werror -t -o d.o");
        assert_eq!(parse("-dlink -nodlink").phase, NvccPhase::DeviceLink);
        assert_eq!(parse("-nodlink -dc").phase, NvccPhase::Other);
    }

    #[test]
    fn what_cannot_be_done_is_named() {
        for (line, message) in [
            ("-arch=gfx90a", "-arch=gfx90a: expected an architecture such as sm_80"),
            ("-gencode sm_80", "-gencode sm_80: expected arch=compute_NN,code=sm_NN"),
            ("-Xnvlink -r", "-Xnvlink -r: offlink cannot do"),
            ("-ewp", "-ewp: offlink cannot do"),
            ("-G -dlto", "-dlto cannot be combined with -G"),
        ] {
            let problem = parse(line).problem.unwrap().to_string();
            assert!(problem.starts_with(message), "{problem}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_line_panics(words in vec("-{0,2}(Xnvlink|gencode|arch|l|L|m|kernels-used|)[=,_a8é-]{0,4}", 0..6)) {
            let words = Vec::from_iter(words.into_iter().map(OsString::from));
            if let Ok(line) = NvccLine::parse(&words, |_| None) {
                prop_assert!(crate::CommandLine::parse(&line.link_options)?.host.arguments.is_empty());
            }
        }
    }
}
