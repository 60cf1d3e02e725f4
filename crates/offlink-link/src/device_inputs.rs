//! The options and files that the user gives the device linker, for each triple in the link.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use indexmap::{IndexMap, IndexSet};
use offlink_args::{LinkerLine, Meaning, WrapperOptions, os, response};
use offlink_extract::{ByUnit, Flavor, HostLinker, Inputs, Library};
use offlink_files::map_file;
use offlink_formats::{
    Arch, Content, DeviceCode, Family, Image, Origin, Target, Triple, bundle, label,
};
use offlink_plan::{DeviceOptions, JobSettings, Role, Source, Uncacheable};

use crate::context::{Link, Purpose};
use crate::diagnostic::{Diagnostic, Result, listed};
use crate::{openmp_runtime, tools};

#[derive(Default)]
pub struct DeviceInputs {
    settings: IndexMap<Triple, JobSettings>,
    sources: Vec<(Origin, DeviceCode<'static>, Role)>,
    /// For each triple, the files that were not found. That matters only if it has a job.
    missing: IndexMap<Triple, Vec<String>>,
}

impl DeviceInputs {
    pub fn load(link: &Link, inputs: &Inputs) -> Result<Self> {
        let mut loaded = Self::default();
        loaded.add_named_bitcode(link.options)?;
        let runtimes = match link.purpose {
            Purpose::Wrapper => openmp_runtime::Libraries::default(),
            _ => openmp_runtime::find(link, inputs)?,
        };
        for path in runtimes.host_archives {
            let line = LinkerLine::parse(&[path.into()])?;
            for unit in Inputs::load(&line, &DeviceLinker(Vec::new()))?.units {
                loaded.sources.push((unit.origin, unit.code, Role::Available));
            }
        }
        let of_host = inputs.units.iter().map(|unit| &unit.code);
        let codes = of_host.chain(loaded.sources.iter().map(|(_, code, _)| code));
        let mut images = codes.flat_map(|code| &code.images).peekable();
        let producer = images.peek().and_then(|first| first.llvm_version());
        let triples: IndexSet<&Triple> = images.map(|image| &image.target.triple).collect();
        for triple in Vec::from_iter(triples.into_iter().cloned()) {
            let mut options = DeviceOptions::new(link.options, &triple, response::expand)?;
            if let Some(archives) = runtimes.device_archives.get(&triple) {
                let mut words = options.linker.arguments;
                words.extend(archives.iter().map(Into::into));
                options.linker = LinkerLine::parse(&words)?;
            }
            let has_inputs =
                options.linker.has(Meaning::File) || options.linker.has(Meaning::Library);
            let mut settings = JobSettings { options, ..Default::default() };
            if has_inputs {
                let folders = library_folders(link, inputs, &triple, producer)?;
                loaded.add_linker_inputs(&triple, folders, &mut settings)?;
            }
            loaded.settings.insert(triple, settings);
        }
        Ok(loaded)
    }

    /// Those of a link that has no host code, and whose `sources` are all for `triple`.
    pub fn for_one_triple(
        triple: Triple,
        settings: JobSettings,
        sources: Vec<(Origin, DeviceCode<'static>, Role)>,
    ) -> Self {
        Self { settings: [(triple, settings)].into(), sources, ..Self::default() }
    }

    /// The settings of a triple that some image has.
    pub fn settings(&self, triple: &Triple) -> &JobSettings {
        &self.settings[triple]
    }

    pub fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        self.sources.iter().map(|(origin, code, role)| Source { origin, code, role: *role })
    }

    pub fn check_found(&self, triple: &Triple) -> Result<()> {
        match self.missing.get(triple).filter(|missing| !missing.is_empty()) {
            Some(missing) => Err(Diagnostic::new(format!(
                "cannot find {} for the {triple} device link",
                listed(missing)
            ))
            .help("add its directory with -Xoffload-linker -LDIR")),
            None => Ok(()),
        }
    }

    fn add_named_bitcode(&mut self, options: &WrapperOptions) -> Result<()> {
        for value in &options.bitcode_libraries {
            let (id, path, bytes) = named_file("--bitcode-library", value)?;
            let Some((kind, target)) = bundle::Id::parse(id).device()? else {
                let id = id.as_bstr();
                let message = format!("--bitcode-library: '{id}' is not KIND-TRIPLE-ARCH");
                return Err(Diagnostic::new(message));
            };
            self.add_source(Origin::file(path), Image::new(Some(kind), target, bytes), Role::Named);
        }
        for value in &options.builtin_bitcode {
            let (triple, path, bytes) = named_file("--builtin-bitcode", value)?;
            let target = Target::parse(&triple.to_str_lossy(), "")?;
            self.add_source(Origin::file(path), Image::new(None, target, bytes), Role::Taken);
        }
        Ok(())
    }

    fn add_source(&mut self, origin: Origin, image: Image<'static>, role: Role) {
        self.sources.push((origin, DeviceCode::of_image(image), role));
    }

    fn add_linker_inputs(
        &mut self,
        triple: &Triple,
        folders: Vec<OsString>,
        settings: &mut JobSettings,
    ) -> Result<()> {
        let mut words = Vec::new();
        for (meaning, option) in settings.options.linker.options() {
            let is_script = |path: &OsString| {
                map_file(path.as_ref()).is_ok_and(|bytes| Content::of(bytes) == Content::Other)
            };
            match meaning {
                Meaning::Script => {}
                Meaning::File if is_script(&option[0]) => {
                    settings.other_files.push(option[0].clone().into())
                }
                _ => words.extend_from_slice(option),
            }
        }
        let inputs = Inputs::load(&LinkerLine::parse(&words)?, &DeviceLinker(folders))?;
        let mut is_device_code = ByUnit::from(vec![false; inputs.units.len()]);
        for (id, unit) in inputs.units.iter_enumerated() {
            if unit.required {
                unit.check()?;
            }
            if let Some(target) = target_of(unit.bytes, triple) {
                let role = if unit.required { Role::Taken } else { Role::DeviceLibrary };
                self.add_source(unit.origin.clone(), Image::new(None, target, unit.bytes), role);
                is_device_code[id] = true;
            } else if unit.required
                && !inputs.libraries.iter().any(|library| library.members.contains(&id))
            {
                settings.other_files.push(unit.origin.as_str().into());
            }
        }
        // nvlink ignores archives of cubins and cannot read bitcode, but must get its own cudadevrt.
        let libraries = inputs.libraries.iter().filter(|library| {
            triple.family() != Family::Nvptx
                || !library.members.is_empty()
                    && !is_device_code[library.members.clone()].contains(&true)
        });
        settings.uncacheable = if settings.other_files.is_empty() {
            libraries.clone().find_map(why_uncacheable)
        } else {
            Some(Uncacheable::LinkerScript)
        };
        settings.libraries = libraries.map(|library| library.path.clone()).collect();
        self.missing.insert(triple.clone(), inputs.missing);
        Ok(())
    }
}

/// Why a cache key cannot stand for `library` by its contents alone.
pub fn why_uncacheable(library: &Library) -> Option<Uncacheable> {
    if library.shared && library.soname().is_none() {
        return Some(Uncacheable::MissingSoname);
    }
    if library.bytes.starts_with(&object::archive::THIN_MAGIC) {
        return Some(Uncacheable::ThinArchive);
    }
    None
}

/// What a bare file is code for, if the linker for `triple` can use it as it is.
fn target_of(bytes: &[u8], triple: &Triple) -> Option<Target> {
    let generic = Target { triple: triple.clone(), arch: Arch::Generic };
    match Content::of(bytes) {
        Content::Elf if triple.family() == Family::Cpu => Some(generic),
        Content::Elf => label::target_of(bytes).ok().flatten(),
        Content::Bitcode | Content::Ptx => Some(generic),
        _ => None,
    }
}

/// The folders that clang would add to the device linker's `-L`.
fn library_folders(
    link: &Link,
    inputs: &Inputs,
    triple: &Triple,
    producer: Option<u32>,
) -> Result<Vec<OsString>> {
    let toolchain = link.toolchain()?;
    let mut folders = toolchain.device_library_directories(&triple.directory_names(), producer);
    if triple.family() != Family::Amdgpu {
        let variable = std::env::var_os("LIBRARY_PATH");
        folders.splice(..0, variable.iter().flat_map(std::env::split_paths));
        folders.extend(toolchain.llvm_libraries(producer));
    }
    match triple.family() {
        Family::Nvptx => folders.extend(
            toolchain
                .cuda_root(&tools::cuda_origin(inputs, &[]))
                .iter()
                .flat_map(|root| ["lib64", "lib"].map(|lib| root.join(lib))),
        ),
        Family::Cpu => {
            folders.extend(link.line.values(Meaning::SearchDirectory).map(PathBuf::from))
        }
        _ => {}
    }
    Ok(folders.into_iter().map(Into::into).collect())
}

/// lld, with the folders that it searches besides those of `-L`.
pub struct DeviceLinker(pub Vec<OsString>);

impl HostLinker for DeviceLinker {
    fn flavor(&self) -> Flavor {
        Flavor::Lld
    }

    fn default_directories(&self) -> &[OsString] {
        &self.0
    }

    fn machine(&self) -> Option<object::elf::Machine> {
        None
    }
}

/// The parts of the value `NAME=FILE` of `option`, and the file's contents.
pub fn named_file<'a>(
    option: &str,
    value: &'a OsString,
) -> Result<(&'a [u8], &'a Path, &'static [u8])> {
    let parts = value.as_bytes().split_once_str("=");
    let (name, path) = parts
        .ok_or_else(|| Diagnostic::new(format!("{option}: '{}' has no =FILE", value.display())))?;
    let path = Path::new(os(path));
    Ok((name, path, map_file(path).map_err(offlink_run::Error::io("cannot read", path))?))
}
