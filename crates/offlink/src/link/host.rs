//! The host linker: what kind it is, and running it.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_args::script::{self, Command};
use offlink_args::{Meaning, WrapperOptions};
use offlink_extract::{Flavor, HostLinker as _, Inputs, Trace};
use offlink_formats::Triple;
use offlink_register::Host;
use offlink_run::{Capture, Invocation, ask};

use super::selection::Selection;
use super::{Attempt, Link};
use crate::diagnostic::{Diagnostic, Result, ending, print_messages};

/// A function that each runtime has, and the option that links that runtime.
const RUNTIMES: [(&str, &str); 3] = [
    ("__tgt_register_lib", "-lomptarget"),
    ("__cudaRegisterFatBinary", "-lcudart"),
    ("__hipRegisterFatBinary", "-lamdhip64"),
];

pub struct HostLinker {
    path: PathBuf,
    machine: Option<object::elf::Machine>,
    flavor: OnceCell<Flavor>,
    directories: OnceCell<Vec<OsString>>,
}

impl HostLinker {
    pub fn new(options: &WrapperOptions, host: &Triple) -> Result<Self> {
        let (path, flavor) = match &options.linker_path {
            // The driver then names the bundler here, which is never run.
            _ if options.emit_fatbin_only => (PathBuf::new(), Flavor::Unknown.into()),
            Some(path) => (path.clone(), OnceCell::new()),
            None => {
                return Err(Diagnostic::new("no host linker is given")
                    .help("pass --linker-path=LD, or see `offlink --help`"));
            }
        };
        if host.as_str().contains("windows") {
            return Err(Diagnostic::new(format!("offlink cannot link programs for {host}")));
        }
        Ok(Self {
            path,
            machine: Host::of(host).map(|host| host.machine),
            flavor,
            directories: OnceCell::new(),
        })
    }

    /// The user's line with what offlink adds to it.
    pub fn command(
        &self,
        link: &Link,
        selection: &Selection,
        registration: Option<&Path>,
    ) -> Invocation {
        let extra: Vec<_> =
            registration.map(Into::into).into_iter().chain(selection.forcing_options()).collect();
        Invocation::new(self.path.clone(), link.line.with_leading_inputs(&extra))
    }

    pub fn link(
        &self,
        link: &Link,
        inputs: &Inputs,
        selection: &Selection,
        registration: Option<PathBuf>,
        traced: bool,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let mut command = self.command(link, selection, registration.as_deref());
        let request = traced.then(|| Trace::request(inputs, self.flavor())).flatten();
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
        let finished = command.run(&name, capture, &link.folder)?;
        if finished.status.success() {
            attempt.trace = is_traced.then_some(finished.output);
            attempt.warnings.extend(finished.messages);
            return Ok(());
        }
        let diagnostic =
            Diagnostic::new(format!("host link failed ({})", ending(&name, finished.status)))
                .quote(&finished.messages);
        let missing =
            RUNTIMES.iter().filter(|(function, _)| finished.messages.contains_str(function));
        Err(missing.fold(diagnostic, |diagnostic, (_, option)| {
            diagnostic.help(format!("the offload runtime is missing; link with {option}"))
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
        let output = link.folder.path().ok()?.join("probe").into();
        command.args.extend(
            [
                request,
                forced.into(),
                vec!["--unresolved-symbols=ignore-all".into(), "-o".into(), output],
            ]
            .concat(),
        );
        let finished = command.run("probe", Capture::Separately, &link.folder).ok()?;
        finished.status.success().then_some(finished.output)
    }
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
                .or_else(|| {
                    named(&ask(&self.path, "--version"), ["mold ", "LLD ", "GNU gold", "GNU ld"])
                })
                .unwrap_or(Flavor::Unknown)
        })
    }

    fn default_directories(&self) -> &[OsString] {
        self.directories.get_or_init(|| match self.flavor() {
            // They are in its built-in script.
            Flavor::Bfd => {
                let commands = script::parse(
                    &ask(&self.path, "--verbose")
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
                let multiarch = format!("{}-linux-gnu", std::env::consts::ARCH);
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
