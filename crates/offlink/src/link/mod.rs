//! The main job: link the device code, register it, and run the host linker.
//!
//! Which archive members the host linker takes is predicted, so that their device code can be linked
//! before it runs. Its trace then confirms the prediction. If it does not, the link is repeated with
//! what the linker reported.

mod compatibility;
mod dependency_file;
mod device;
mod device_inputs;
mod device_runtime;
mod dry_run;
mod explain;
mod host;
mod host_runtime;
mod output;
mod payloads;
mod selection;
mod splitting;
mod verify;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::Path;

use foldhash::HashSet;
use offlink_args::{CommandLine, LinkerLine, Meaning, WrapperOptions};
use offlink_extract::{HostLinker as _, Inputs, Trace, Unit, keep, release_pages};
use offlink_formats::{Triple, program};
use offlink_plan::Tool;
use offlink_run::{
    Cache, Capture, Hints, Invocation, Launcher, Toolchain, WorkFolder, real_linker, signals,
};

use self::device::DeviceLink;
use self::device_inputs::DeviceInputs;
use self::host::HostLinker;
pub use self::host::host_of_emulation;
use self::output::PendingOutput;
use self::selection::{Corrections, Selection};
use crate::diagnostic::{Diagnostic, Result, listed, print, print_messages};
use crate::settings::Settings;
use crate::{files, logging};

/// One correction can uncover another, as members need members; real links need none or one.
const MAX_ATTEMPTS: usize = 5;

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
    let CommandLine { wrapper: options, host: line, has_wrapper_options } = command_line;
    let settings = Settings::new(&options.settings)?;
    let time_trace = logging::start(&settings, options);
    let stated_host =
        options.host_triple.as_deref().map(Triple::new).or_else(|| host_of_emulation(line));
    let linker = HostLinker::new(command_line, stated_host.as_ref(), purpose)?;
    let may_leave = purpose == Purpose::Linker && !has_wrapper_options;
    if may_leave && !Inputs::may_have_device_code(line, &linker) {
        return Ok(Outcome::NotNeeded);
    }
    let inputs = match line.has(Meaning::Query) {
        true => Inputs::default(),
        false => Inputs::load(line, &linker)?,
    };
    if may_leave && !inputs.units.iter().any(Unit::matters)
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
    let result = tracing::info_span!("link").in_scope(|| link.run(inputs));
    Link::finish_cache(link.cache.get());
    result.and(time_trace.map_or(Ok(()), |trace| trace.write())).map(|()| Outcome::Done)
}

/// One pass from the inputs to the output.
#[derive(Default)]
struct Attempt {
    /// For each unit, whether the host linker was expected to take it.
    expected: Vec<bool>,
    /// The options that make it take the members that device code needs.
    forced: Vec<OsString>,
    /// The host linker's trace, if it was asked for one.
    trace: Option<Vec<u8>>,
    /// The kernels and variables that the output registers.
    registered: HashSet<&'static [u8]>,
    /// The tools' warnings. They are held back, as another attempt may follow.
    warnings: Vec<u8>,
    /// Whether the host linker was given a registration object.
    has_registration: bool,
    /// Whether the output shows that the linker took device code from somewhere else.
    has_strangers: bool,
}

impl Link<'_> {
    fn run(&self, mut inputs: Inputs) -> Result<()> {
        if self
            .options
            .llvm_options
            .iter()
            .any(|option| option.to_string_lossy().trim_start_matches('-').starts_with("help"))
        {
            return self.print_llvm_help();
        }
        signals::watch()?;
        let mut corrections = Corrections::default();
        if self.purpose == Purpose::DeviceOnly {
            // Any member may turn out to be taken, and an image too many does no harm.
            let units = inputs.units.iter().enumerate();
            corrections.extend(
                units
                    .filter(|(_, unit)| !unit.required && unit.code.registers_anything())
                    .map(|(id, _)| (id, true)),
            );
        }
        let mut traced = inputs.has_optional_device_code() && !self.line.uses_standard_output();
        for _ in 0..MAX_ATTEMPTS {
            let mut attempt = Attempt::default();
            let result = self.attempt(&inputs, &corrections, traced, &mut attempt);
            let mut other_output = Vec::new();
            if let Some(text) = &attempt.trace {
                let trace = Trace::read(text, &mut inputs, self.linker.flavor())?;
                let is_in_output = |unit: &Unit| {
                    unit.code.entries.iter().all(|entry| attempt.registered.contains(entry.name))
                };
                let surprises = trace.surprises(
                    &inputs,
                    |unit| attempt.expected.get(unit) == Some(&true),
                    is_in_output,
                );
                if !surprises.is_empty() {
                    let names = surprises.iter().map(|&(unit, _)| &inputs.units[unit].origin);
                    tracing::info!(
                        "linking again: the host linker chose otherwise for {}",
                        listed(names)
                    );
                    corrections.extend(surprises);
                    continue;
                }
                other_output = trace.other_output;
            } else if attempt.has_strangers && !std::mem::replace(&mut traced, true) {
                continue;
            }
            print(other_output);
            print_messages(attempt.warnings);
            result.and(dependency_file::clean(self))?;
            let seal = attempt.has_registration && self.line.has(Meaning::Relocatable);
            let is_archive =
                self.line.output().extension().is_some_and(|extension| extension == "a");
            return self.output.finish(seal, is_archive && self.purpose == Purpose::Library);
        }
        Err(Diagnostic::new(
            "the host linker keeps taking other archive members than offlink expects",
        )
        .help("name the objects that have device code directly, or use --whole-archive"))
    }

    fn attempt(
        &self,
        inputs: &Inputs,
        corrections: &Corrections,
        traced: bool,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let device_inputs = DeviceInputs::load(self, inputs)?;
        let selection =
            Selection::new(self, inputs, &device_inputs, corrections, &mut attempt.expected);
        let linked = selection.and_then(|selection| {
            attempt.forced = selection.forcing_options(self.line).collect();
            let device = DeviceLink::plan(self, &selection, &device_inputs)?;
            if self.options.dry_run {
                dry_run::print_plan(&device)?;
                return Ok(None);
            }
            let mut linked = device.run(&mut attempt.warnings)?;
            drop(device);
            if let Some(unit) = inputs.registration {
                linked.earlier = program::images(inputs.units[unit].bytes, &keep)?;
            }
            verify::images(self, &selection, &linked)?;
            Ok(Some((selection, linked)))
        });
        let (selection, linked) = match linked {
            Ok(Some(linked)) => linked,
            Ok(None) => return Ok(()),
            Err(error) => {
                // The fault may lie in a member that the linker would not have taken.
                if traced
                    && !self.options.dry_run
                    && !self.options.emit_fatbin_only
                    && corrections.is_empty()
                {
                    attempt.trace = self.linker.probe(self, inputs, &attempt.forced);
                }
                return Err(error);
            }
        };
        if self.options.emit_fatbin_only {
            return payloads::write_fat_binary(self, &selection, &linked);
        }
        if self.purpose == Purpose::DeviceOnly {
            return files::replace(
                self.line.output(),
                &payloads::registration(self, &selection, &linked)?,
            );
        }
        let registration = payloads::write_registration(self, &selection, &linked)?;
        attempt.has_registration = registration.is_some();
        // Tidying is done while the host linker runs.
        let (cache, folder) = (self.cache.get(), &self.folder);
        let tidy = || {
            Self::finish_cache(cache);
            folder.remove_device_files();
        };
        std::thread::scope(|scope| {
            if cache.is_some() {
                std::thread::Builder::new().spawn_scoped(scope, tidy).ok();
            }
            release_pages();
            self.linker.link(self, inputs, &selection, registration, traced, attempt)
        })?;
        verify::output(self, &selection, &linked, attempt)
    }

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
