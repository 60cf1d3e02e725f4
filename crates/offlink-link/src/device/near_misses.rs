//! Says where something like an undefined device symbol is, and why it does not serve.

use bstr::ByteSlice;
use foldhash::HashSet;
use offlink_extract::{Inputs, Unit};
use offlink_formats::{Arch, DeviceCode, OffloadKind, Origin, Symbol, SymbolState, read_symbols};
use offlink_plan::{Job, JobInput};
use rayon::prelude::*;

use crate::diagnostic::{Diagnostic, listed};
use crate::names::{base_name, readable};

/// How many files are named for one kind of near miss.
const MAX_FILES: usize = 3;

/// Adds notes and help about `name`, which `job` lacks.
pub fn add(mut diagnostic: Diagnostic, name: &[u8], job: &Job, inputs: &Inputs) -> Diagnostic {
    let linked_before = inputs.units.iter().filter_map(|unit| unit.code.linked_before.as_ref());
    let earlier_links = linked_before.map(|(linker, _)| linker).collect();
    let search = Search { name, job, inputs, earlier_links };

    if let Some((unit, linker)) = search.in_earlier_link() {
        return diagnostic
            .note(format!("{} defines it, but {linker} has linked that code already, which closes it to calls from other files", unit.origin))
            .help(format!("leave out {linker}; in CMake, turn off CUDA_RESOLVE_DEVICE_SYMBOLS for its library"));
    }
    let elsewhere = search.find(|unit| search.other_targets(unit));
    for (unit, targets) in &elsewhere {
        diagnostic = diagnostic
            .note(format!("{} defines it, but only for {targets}", unit.origin))
            .help(rebuild_for(unit.origin.as_str(), &unit.code, job));
    }
    if !elsewhere.is_empty() {
        return diagnostic;
    }

    let host_only = search.find(|unit| search.why_only_for_host(unit));
    for (Unit { origin, .. }, reason) in &host_only {
        diagnostic =
            diagnostic.note(format!("{origin} defines it, but only for the host: {reason}"));
    }
    let mut shared = inputs.libraries.iter().filter(|library| library.shared);
    if host_only.is_empty()
        && let Some(library) = shared.find(|library| search.is_in_host_code(library.bytes))
    {
        diagnostic = diagnostic.note(format!(
            "{} defines it, but device code cannot call into a shared library",
            library.path.display()
        ));
    }
    let base = base_name(name);
    let alike = search.find(|unit| search.other_signature(unit, &base));
    for (Unit { origin, .. }, other) in &alike {
        diagnostic = diagnostic.note(format!(
            "{origin} defines {other}: do the declarations agree, also on extern \"C\"?"
        ));
    }
    if host_only.is_empty() && alike.is_empty() && !search.is_for_openmp() {
        diagnostic = search.add_closed_files(diagnostic);
    }
    diagnostic
}

struct Search<'a> {
    name: &'a [u8],
    job: &'a Job<'a>,
    inputs: &'a Inputs,
    /// The inputs that are the output of a device link.
    earlier_links: HashSet<&'a Origin>,
}

impl<'a> Search<'a> {
    /// The first units of which `test` has something to say.
    fn find(&self, test: impl Fn(&Unit) -> Option<String> + Sync) -> Vec<(&'a Unit, String)> {
        let units = self.inputs.units.raw.par_iter();
        let mut found: Vec<_> = units.filter_map(|unit| Some((unit, test(unit)?))).collect();
        found.truncate(MAX_FILES);
        found
    }

    fn is_among(&self, symbols: &[Symbol]) -> bool {
        symbols
            .iter()
            .any(|symbol| symbol.name == self.name && symbol.state != SymbolState::Undefined)
    }

    fn is_in_host_code(&self, file: &[u8]) -> bool {
        read_symbols(file).ok().flatten().is_some_and(|symbols| self.is_among(&symbols))
    }

    fn is_for_openmp(&self) -> bool {
        self.job.kinds.contains(&OffloadKind::OpenMp)
    }

    fn option_for_relocatable_code(&self) -> &'static str {
        if self.job.inputs.iter().any(JobInput::is_from_nvcc) { "-rdc=true" } else { "-fgpu-rdc" }
    }

    /// Whether `unit` is an input or the output of an earlier device link.
    fn is_from_device_link(&self, unit: &Unit) -> bool {
        unit.code.linked_before.is_some() || self.earlier_links.contains(&unit.origin)
    }

    /// A unit that defines it, with the output of the device link that has taken that code.
    fn in_earlier_link(&self) -> Option<(&'a Unit, &'a Origin)> {
        self.inputs.units.iter().find_map(|unit| {
            let (linker, images) = unit.code.linked_before.as_ref()?;
            let mut tables = images.iter().map(|image| image.symbols().unwrap_or_default());
            tables.any(|symbols| self.is_among(symbols)).then_some((unit, linker))
        })
    }

    fn other_targets(&self, unit: &Unit) -> Option<String> {
        let images = unit.code.images.iter().filter(|image| {
            !image.fits(&self.job.target) && self.is_among(image.symbols().unwrap_or_default())
        });
        Some(listed(images.map(|image| &image.target))).filter(|list| !list.is_empty())
    }

    fn why_only_for_host(&self, unit: &Unit) -> Option<String> {
        if !self.is_in_host_code(unit.bytes) {
            return None;
        }
        Some(if self.is_for_openmp() && unit.code.images.is_empty() {
            "it was compiled without offloading, and is it missing `declare target`?".into()
        } else if self.is_for_openmp() {
            "is it missing `declare target`?".into()
        } else if is_closed(unit) && !self.is_from_device_link(unit) {
            format!("it was compiled without {}", self.option_for_relocatable_code())
        } else {
            "is it missing `__device__`?".into()
        })
    }

    /// Another device symbol whose name without parameters is `base`.
    fn other_signature(&self, unit: &Unit, base: &str) -> Option<String> {
        // This test is much cheaper than demangling.
        let unqualified = base.rsplit("::").next().unwrap_or(base);
        let is_alike = |symbol: &&Symbol| {
            symbol.provides()
                && symbol.name != self.name
                && symbol.name.contains_str(unqualified)
                && base_name(symbol.name) == base
        };
        let mut symbols =
            unit.code.images.iter().flat_map(|image| image.symbols().unwrap_or_default());
        symbols.find(is_alike).map(|symbol| readable(symbol.name))
    }

    /// Without -fgpu-rdc, a device function that its own file does not use leaves no trace.
    fn add_closed_files(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        let units = self.inputs.units.iter();
        let closed = units.filter(|unit| is_closed(unit) && !unit.code.matters());
        let (linked, finished): (Vec<_>, Vec<_>) =
            closed.partition(|unit| self.is_from_device_link(unit));
        if let Some((linker, _)) = linked.iter().find_map(|unit| unit.code.linked_before.as_ref()) {
            diagnostic = diagnostic.note(format!(
                "{linker} is from an earlier device link, whose code is closed to calls from other files"
            ));
        }
        if finished.is_empty() {
            return diagnostic;
        }
        let rdc = self.option_for_relocatable_code();
        let finished = listed(finished.iter().map(|unit| &unit.origin));
        diagnostic
            .note(format!(
                "compiled without {rdc}, and so closed to calls from other files: {finished}"
            ))
            .help(format!("if it is defined there, compile that file with {rdc}"))
    }
}

/// Whether all its device code has been linked already.
fn is_closed(unit: &Unit) -> bool {
    unit.code.has_finished_code && unit.code.images.is_empty()
}

/// How to give `origin`, which has `code`, code for `job`.
pub fn rebuild_for(origin: &str, code: &DeviceCode, job: &Job) -> String {
    match &job.target.arch {
        arch if code.nvcc_hook().is_some() => {
            let virtual_arch = arch.to_string().replace("sm_", "compute_");
            format!("rebuild {origin} with -gencode arch={virtual_arch},code={arch}")
        }
        Arch::Generic => format!("rebuild {origin} with -fopenmp-targets={}", job.target.triple),
        arch => format!("rebuild {origin} with --offload-arch={arch}"),
    }
}
