//! The host linker: which program it is, and what kind.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use offlink_args::script::{self, Command};
use offlink_args::{CommandLine, LinkerLine};
use offlink_extract::Flavor;
use offlink_formats::Triple;
use offlink_register::Host;
use offlink_run::{ask, real_linker};

use crate::collect2;
use crate::diagnostic::{Diagnostic, Result};
use crate::host::triple;
use crate::settings::Settings;

/// The linker that would have run if offlink did not stand at `program`.
pub fn find_real_linker(program: &Path, line: &LinkerLine, settings: &Settings) -> Result<PathBuf> {
    let name = settings.linker.as_deref().or(program.file_name().map(Path::new)).unwrap_or(program);
    let cross = triple::of_emulation(line)
        .filter(|host| host.architecture() != Triple::native_architecture());
    real_linker::find(name, cross.as_ref().map(Triple::as_str)).ok_or_else(|| {
        Diagnostic::new(format!(
            "offlink runs as {}, and finds no real {}",
            program.display(),
            name.display()
        ))
        .help("install it, put it on PATH, or name it in OFFLINK_LINKER")
    })
}

pub struct HostLinker {
    /// Empty if the link runs none.
    pub path: PathBuf,
    /// What a question needs to reach the same linker as the link.
    choice: Vec<OsString>,
    machine: Option<object::elf::Machine>,
    flavor: OnceCell<Flavor>,
    directories: OnceCell<Vec<OsString>>,
}

impl HostLinker {
    /// The program that `--linker-path` stands for, which may be one of offlink's shims.
    pub fn find(command_line: &CommandLine, settings: &Settings) -> Result<PathBuf> {
        let Some(path) = &command_line.wrapper.linker_path else {
            return Err(Diagnostic::new("no host linker is given")
                .help("pass --linker-path=LD, or see `offlink --help`"));
        };
        if which::which(path).is_ok_and(|path| real_linker::is_offlink(&path)) {
            return find_real_linker(path, &command_line.host, settings);
        }
        Ok(path.clone())
    }

    /// Without `host`, it takes files for any processor.
    pub fn new(path: PathBuf, line: &LinkerLine, host: Option<&Triple>) -> Self {
        // lld has other options for Windows, and no trace.
        let is_unknown = path.is_empty() || line.is_coff || host.is_some_and(Triple::is_windows);
        Self {
            choice: collect2::choice(&line.arguments),
            path,
            machine: host.and_then(Host::of).map(|host| host.machine),
            flavor: if is_unknown { Flavor::Unknown.into() } else { OnceCell::new() },
            directories: OnceCell::new(),
        }
    }

    fn ask(&self, question: &str) -> Vec<u8> {
        ask(&self.path, &[&self.choice[..], &[question.into()]].concat())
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
