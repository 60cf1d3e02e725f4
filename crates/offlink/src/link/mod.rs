//! The main job: link the device code, register it, and run the host linker.
//!
//! This module sets a link up. [`attempt`] has its phases in order.

mod attempt;
mod compatibility;
mod dependency_file;
mod device;
mod host;
mod output;
mod payloads;
mod selection;
mod verify;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::Path;

use offlink_args::{CommandLine, LinkerLine, Meaning, WrapperOptions};
use offlink_extract::{Evidence, Inputs};
use offlink_formats::Triple;
use offlink_plan::Tool;
use offlink_run::{
    Cache, Capture, Hints, Invocation, Launcher, Toolchain, WorkFolder, real_linker,
};

use self::host::HostLinker;
pub use self::host::host_of_emulation;
use self::output::PendingOutput;
use crate::diagnostic::{Diagnostic, Result};
use crate::logging;
use crate::settings::Settings;

/// What stays the same throughout a link.
struct Link<'a> {
    purpose: Purpose,
    program: &'a Path,
    options: &'a WrapperOptions,
    line: &'a LinkerLine,
    settings: Settings,
    host: Triple,
    linker: HostLinker,
    folder: WorkFolder,
    output: PendingOutput<'a>,
    toolchain: OnceCell<Toolchain>,
    cache: OnceCell<Option<Cache>>,
}

/// Why offlink links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Clang's driver has asked it to.
    Wrapper,
    /// It stands in for the linker, under a driver that may know nothing of device code.
    Linker,
    /// The output is the registration object, for a host link that offlink does not see.
    DeviceOnly,
    /// The output is one object with the host code too, or an archive of that.
    Library,
}

/// How a link has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// Nothing has been done, as the real linker alone will do. Only for [`Purpose::Linker`].
    NotNeeded,
}

pub fn run(program: &Path, command_line: &CommandLine, purpose: Purpose) -> Result<Outcome> {
    let CommandLine { wrapper: options, host: line, has_general_options, .. } = command_line;
    let settings = Settings::new(&options.settings)?;
    let time_trace = logging::start(&settings, options);
    let stated_host =
        options.host_triple.as_deref().map(Triple::new).or_else(|| host_of_emulation(line));
    let linker = HostLinker::new(command_line, stated_host.as_ref(), purpose)?;
    // Only a link that surely has no device code goes unchecked.
    let may_leave = purpose == Purpose::Linker && !has_general_options;
    if may_leave && Inputs::survey(line, &linker) == Evidence::None {
        return Ok(Outcome::NotNeeded);
    }
    let inputs = match line.has(Meaning::Query) {
        true => Inputs::default(),
        false => Inputs::load(line, &linker)?,
    };
    if may_leave && inputs.evidence() == Evidence::None
        || purpose == Purpose::Linker && real_linker::is_below_upstream()
    {
        return Ok(Outcome::NotNeeded);
    }
    let host = stated_host.unwrap_or_else(|| host::of_inputs(&inputs, line));
    let folder = match line.output() {
        output if !options.save_temps => {
            WorkFolder::temporary(settings.launcher.as_ref().map(|_| Launcher::work_parent(output)))
        }
        output if output.starts_with("/dev") => WorkFolder::kept("a.out.offlink".into()),
        output => WorkFolder::kept(output.with_added_extension("offlink")),
    };
    let link = Link {
        purpose,
        program,
        options,
        line,
        settings,
        host,
        linker,
        folder,
        output: PendingOutput::new(line.output()),
        toolchain: OnceCell::new(),
        cache: OnceCell::new(),
    };
    let is_help =
        |option: &OsString| option.to_string_lossy().trim_start_matches('-').starts_with("help");
    let result = match options.llvm_options.iter().any(is_help) {
        true => link.print_llvm_help(),
        false => tracing::info_span!("link").in_scope(|| attempt::until_confirmed(&link, inputs)),
    };
    Link::finish_cache(link.cache.get());
    result.and(time_trace.map_or(Ok(()), |trace| trace.write())).map(|()| Outcome::Done)
}

/// What a line for the linker shows of device code.
pub fn survey(command_line: &CommandLine) -> Result<Evidence> {
    let host = host_of_emulation(&command_line.host);
    let linker = HostLinker::new(command_line, host.as_ref(), Purpose::Linker)?;
    Ok(Inputs::survey(&command_line.host, &linker))
}

impl Link<'_> {
    /// `-mllvm --help`.
    fn print_llvm_help(&self) -> Result<()> {
        let lld = self.toolchain()?.find(Tool::Lld, None).map_err(Diagnostic::new)?.path;
        let args =
            self.options.llvm_options.iter().flat_map(|option| ["-mllvm".into(), option.clone()]);
        Invocation::new(lld, args.collect()).run(
            Tool::Lld.name(),
            Capture::Nothing,
            &self.folder,
        )?;
        Ok(())
    }

    /// The cache, unless it is off or unusable. Saved files have to be real, so they do without it.
    fn cache(&self) -> Option<&Cache> {
        let settings = self
            .settings
            .cache
            .as_ref()
            .filter(|_| self.settings.use_cache && !self.options.save_temps);
        self.cache.get_or_init(|| Cache::open(settings?, self.line.output())).as_ref()
    }

    fn finish_cache(cache: Option<&Option<Cache>>) {
        cache.into_iter().flatten().for_each(Cache::finish);
    }

    /// The device tools. Most links without device code never need them.
    fn toolchain(&self) -> Result<&Toolchain> {
        if let Some(toolchain) = self.toolchain.get() {
            return Ok(toolchain);
        }
        let offlink = match self.options.no_canonical_prefixes {
            true => which::which(self.program).ok(),
            false => std::env::current_exe().ok(),
        };
        let for_compiler =
            offlink_plan::DeviceOptions::new(self.options, &Triple::new("nvptx64"))?.cuda_path;
        let toolchain = Toolchain::new(Hints {
            clang: self.settings.clang.clone(),
            cuda_path: self.options.cuda_path.clone().or(for_compiler),
            neighbours: offlink.into_iter().chain(self.options.linker_path.clone()).collect(),
        });
        let toolchain = toolchain.map_err(Diagnostic::new)?;
        Ok(self.toolchain.get_or_init(|| toolchain))
    }
}
