//! The host linker: what kind it is, and running it.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_args::script::{self, Command};
use offlink_args::{CommandLine, LinkerLine, Meaning};
use offlink_extract::{Flavor, HostLinker as _, Inputs, RUNTIMES, Trace, Unit};
use offlink_formats::elf::Identity;
use offlink_formats::{Content, Triple};
use offlink_register::{HOSTS, Host};
use offlink_run::{Capture, Invocation, ask, real_linker};

use super::attempt::Attempt;
use super::device::cuda_origin;
use super::selection::Selection;
use super::{Link, Purpose};
use crate::diagnostic::{Diagnostic, Result, ending, print_messages};
use crate::{as_linker, collect2};

/// The host that a linker's `-m` names.
pub fn host_of_emulation(line: &LinkerLine) -> Option<Triple> {
    let emulation = line.last(Meaning::Emulation)?;
    let known = HOSTS.iter().find(|host| emulation == host.emulation).map(|host| host.triple);
    Some(Triple::new(known.unwrap_or(if emulation == "elf_i386" {
        "i686-linux-gnu"
    } else {
        emulation.to_str()?
    })))
}

/// The host of a line that names none.
pub fn of_inputs(inputs: &Inputs, line: &LinkerLine) -> Triple {
    let host_of = |unit: &Unit| match Content::of(unit.bytes) {
        Content::Coff => HOSTS.iter().find(|host| host.is_coff),
        _ => HOSTS
            .iter()
            .find(|host| Identity::of(unit.bytes).is_some_and(|id| id.machine == host.machine)),
    };
    let found = inputs
        .units
        .iter()
        .find_map(host_of)
        .or(HOSTS.iter().find(|host| line.is_coff && host.is_coff));
    found.map_or_else(native, |host| Triple::new(host.triple))
}

fn native() -> Triple {
    Triple::new(&format!("{}-unknown-linux-gnu", Triple::native_architecture()))
}

pub struct HostLinker {
    path: PathBuf,
    /// What a question needs to reach the same linker as the link.
    choice: Vec<OsString>,
    machine: Option<object::elf::Machine>,
    flavor: OnceCell<Flavor>,
    directories: OnceCell<Vec<OsString>>,
}

impl HostLinker {
    pub fn new(line: &CommandLine, host: Option<&Triple>, purpose: Purpose) -> Result<Self> {
        let path = match &line.wrapper.linker_path {
            // The driver then names the bundler here, which is never run.
            _ if line.wrapper.emit_fatbin_only || purpose == Purpose::DeviceOnly => PathBuf::new(),
            Some(path) if which::which(path).is_ok_and(|path| real_linker::is_offlink(&path)) => {
                as_linker::find(path, line)?
            }
            Some(path) => path.clone(),
            None => {
                return Err(Diagnostic::new("no host linker is given")
                    .help("pass --linker-path=LD, or see `offlink --help`"));
            }
        };
        // lld has other options for Windows, and no trace.
        let is_unknown = path == *"" || line.host.is_coff || host.is_some_and(Triple::is_windows);
        Ok(Self {
            choice: collect2::choice(&line.host.words),
            path,
            machine: Host::of(host.unwrap_or(&native()))
                .filter(|_| host.is_some() || purpose != Purpose::DeviceOnly)
                .map(|host| host.machine),
            flavor: if is_unknown { Flavor::Unknown.into() } else { OnceCell::new() },
            directories: OnceCell::new(),
        })
    }

    fn ask(&self, question: &str) -> Vec<u8> {
        ask(&self.path, &[&self.choice[..], &[question.into()]].concat())
    }

    /// The user's line with what offlink adds to it.
    pub fn command(
        &self,
        link: &Link,
        selection: &Selection,
        registration: Option<&Path>,
    ) -> Invocation {
        let extra: Vec<_> = registration
            .map(Into::into)
            .into_iter()
            .chain(selection.forcing_options(link.line))
            .collect();
        Invocation::new(self.path.clone(), link.line.with_leading_inputs(&extra))
    }

    pub fn link(
        &self,
        link: &Link,
        selection: &Selection,
        registration: Option<PathBuf>,
        traced: bool,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let mut command = self.command(link, selection, registration.as_deref());
        let request = traced.then(|| Trace::request(selection.inputs, self.flavor())).flatten();
        let capture = match (&request, &registration) {
            (Some(_), _) => Capture::Separately,
            (None, Some(_)) => Capture::Messages,
            (None, None) => Capture::Nothing,
        };
        let is_traced = request.is_some();
        command.args.extend(request.unwrap_or_default());
        if link.options.verbose {
            print_messages([command.shell_line(), b"\n".into()].concat());
        }
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        // The linker's own threads and processes count against the same limits as offlink's.
        offlink_threads::stop_workers();
        let finished = command.run_beside(&name, capture, &link.folder, || {
            Link::finish_cache(link.cache.get());
            link.folder.remove_device_files();
        })?;
        if finished.status.success() {
            attempt.trace = is_traced.then_some(finished.output);
            attempt.warnings.extend(finished.messages);
            return Ok(());
        }
        // In the linker's place and without device code, offlink has nothing to add.
        if link.purpose == Purpose::Linker
            && registration.is_none()
            && finished.status.code() == Some(1)
        {
            print_messages(finished.messages);
            return Err(Diagnostic::already_reported());
        }
        let diagnostic =
            Diagnostic::new(format!("host link failed ({})", ending(&name, finished.status)))
                .quote(&finished.messages);
        let missing = RUNTIMES
            .iter()
            .chain(&[("__kmpc_", "omp")])
            .filter(|(function, _)| finished.messages.contains_str(function));
        Err(missing.fold(diagnostic, |diagnostic, (_, library)| {
            let folder = runtime_folder(link, selection, library)
                .map_or(String::new(), |folder| format!(" -L{}", folder.display()));
            diagnostic
                .help(format!("the offload runtime is missing; link with -l{library}{folder}"))
        }))
    }

    /// The trace of a link without device code, which leaves nothing behind.
    pub fn probe(&self, link: &Link, inputs: &Inputs, forced: &[OsString]) -> Option<Vec<u8>> {
        let request = Trace::request(inputs, self.flavor())?;
        let writes = |meaning| {
            matches!(meaning, Meaning::Output | Meaning::Report | Meaning::DependencyFile)
        };
        let words = link
            .line
            .options()
            .filter(|option| !writes(option.0))
            .flat_map(|option| option.1.iter().cloned());
        let mut command = Invocation::new(self.path.clone(), words.collect());
        let output = link.folder.path().ok()?.join("offlink-probe").into();
        command.args.extend(
            [
                request,
                forced.into(),
                vec!["--unresolved-symbols=ignore-all".into(), "-o".into(), output],
            ]
            .concat(),
        );
        offlink_threads::stop_workers();
        let finished = command.run("probe", Capture::Separately, &link.folder).ok()?;
        finished.status.success().then_some(finished.output)
    }
}

/// Where a runtime is installed beside the device tools.
pub fn runtime_folder(link: &Link, selection: &Selection, library: &str) -> Option<PathBuf> {
    let (toolchain, producer) = (link.toolchain().ok()?, selection.producer());
    let folders = [
        toolchain.llvm_libraries(producer),
        toolchain
            .cuda_root(&cuda_origin(selection.inputs, &selection.jobs))
            .map(|root| root.join("lib64")),
        Some("/opt/rocm/lib".into()),
    ];
    folders.into_iter().flatten().find(|folder| folder.join(format!("lib{library}.so")).exists())
}

impl offlink_extract::HostLinker for HostLinker {
    fn flavor(&self) -> Flavor {
        let named = |text: &[u8], names: [&str; 4]| {
            let flavors = [Flavor::Mold, Flavor::Lld, Flavor::Gold, Flavor::Bfd];
            names
                .into_iter()
                .zip(flavors)
                .find(|(name, _)| text.contains_str(name))
                .map(|(_, flavor)| flavor)
        };
        *self.flavor.get_or_init(|| {
            // `ld` is usually a link to a file with a telling name.
            let real = which::which(&self.path)
                .ok()
                .and_then(|path| path.canonicalize().ok())
                .unwrap_or_default();
            let name = real.file_name().unwrap_or_default().as_encoded_bytes();
            let by_name = named(name, ["mold", "lld", "ld.gold", "ld.bfd"]);
            by_name
                .or_else(|| named(&self.ask("--version"), ["mold ", "LLD ", "GNU gold", "GNU ld"]))
                .unwrap_or(Flavor::Unknown)
        })
    }

    fn default_directories(&self) -> &[OsString] {
        self.directories.get_or_init(|| match self.flavor() {
            // They are in its built-in script.
            Flavor::Bfd => {
                let commands = script::parse(
                    &self
                        .ask("--verbose")
                        .lines()
                        .filter(|line| line.starts_with(b"SEARCH_DIR"))
                        .collect::<Vec<_>>()
                        .concat(),
                );
                let directory = |command| match command {
                    Command::SearchDirectory(directory) => Some(directory),
                    _ => None,
                };
                commands.into_iter().filter_map(directory).collect()
            }
            Flavor::Gold => {
                let multiarch = format!("{}-linux-gnu", Triple::native_architecture());
                ["=/lib", "=/usr/lib"]
                    .iter()
                    .flat_map(|lib| [format!("{lib}/{multiarch}").into(), lib.into()])
                    .collect()
            }
            _ => Vec::new(),
        })
    }

    fn machine(&self) -> Option<object::elf::Machine> {
        self.machine
    }
}
