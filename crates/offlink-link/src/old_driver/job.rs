//! Reads the one job of a command line for lld, or says why offlink could not link it as lld would.

use bstr::ByteSlice;
use offlink_args::{LinkerLine, Meaning};
use offlink_extract::{Inputs, Unit};
use offlink_files::map_file;
use offlink_formats::amdgpu::FEATURES;
use offlink_formats::entries::OffloadEntry;
use offlink_formats::{Content, DeviceCode, Image, OffloadKind, Target, label};
use offlink_plan::{DeviceOptions, Effect, JobSettings, Role};
use rayon::prelude::*;

use super::names;
use crate::device_inputs::{DeviceInputs, DeviceLinker, why_uncacheable};

/// offlink's own command for lld has these, so the driver's must.
const EXPECTED: [&str; 2] = ["-shared", "--no-undefined"];

/// These do nothing to the link. The driver adds the plugin to `-flto` unless the host linker is lld too.
const IGNORED: [&str; 2] = ["-flavor", "-plugin"];

/// Why the real lld is to link. The text follows "because of".
type Reason = String;

pub fn read(line: &LinkerLine) -> Result<DeviceInputs, Reason> {
    let options = options(line)?;
    let target = target(&options)?;
    let inputs = inputs(line)?;
    let settings = JobSettings { options, archives: archives(&inputs)?, ..JobSettings::default() };
    let codes: Vec<_> = inputs.units.raw.par_iter().map(|unit| code(unit, &target)).collect();
    let mut sources = Vec::new();
    for (unit, code) in inputs.units.iter().zip(codes) {
        let role = if unit.required { Role::Named } else { Role::DeviceLibrary };
        sources.push((names::of_input(&unit.origin), code?, role));
    }
    Ok(DeviceInputs::for_one_triple(target.triple, settings, sources))
}

fn options(line: &LinkerLine) -> Result<DeviceOptions, Reason> {
    if let Some(option) = EXPECTED.iter().find(|&option| !line.arguments.contains(&option.into())) {
        return Err(format!("the lack of {option}"));
    }
    let mut words = Vec::new();
    for (meaning, option) in line.options() {
        if meaning == Meaning::StartLib {
            return Err("the option --start-lib".into());
        }
        if meaning != Meaning::Output && !IGNORED.iter().any(|name| option[0] == *name) {
            words.extend_from_slice(option);
        }
    }
    let linker = LinkerLine::parse(&words).map_err(|error| error.to_string())?;
    let options = DeviceOptions { linker, ..DeviceOptions::default() };
    // It may name further outputs after the image or the inputs.
    if let Some(option) = options.user_options().find(|option| option.effect == Effect::Unknown) {
        return Err(format!("the option {}", option.text.display()));
    }
    Ok(options)
}

fn target(options: &DeviceOptions) -> Result<Target, Reason> {
    let (mut processor, mut features) = (None, Vec::new());
    for option in options.user_options() {
        if let Some(name) = option.value_of("plugin-opt=mcpu") {
            processor = Some(name.to_str_lossy().into_owned());
        }
        if let Some(list) = option.value_of("plugin-opt=-mattr") {
            features.extend(list.to_str_lossy().split(',').map(String::from));
        }
    }
    let mut id = processor.filter(|name| name.starts_with("gfx")).ok_or("the lack of a GPU")?;
    for name in FEATURES {
        if let Some(sign) = features.iter().rev().find_map(|feature| feature.strip_suffix(name)) {
            id += &format!(":{name}{sign}");
        }
    }
    Target::parse("amdgcn-amd-amdhsa", &id).map_err(|error| error.to_string())
}

fn inputs(line: &LinkerLine) -> Result<Inputs, Reason> {
    // The driver passes an empty file for each object that has no device code.
    for path in line.values(Meaning::File) {
        let is_script = |bytes| Content::of(bytes) == Content::Other;
        if map_file(path.as_ref()).map_or(true, is_script) {
            return Err(format!("the input {}", path.display()));
        }
    }
    let inputs =
        Inputs::load(line, &DeviceLinker(Vec::new())).map_err(|error| error.to_string())?;
    if inputs.may_be_incomplete {
        return Err("an input that offlink cannot find".into());
    }
    if inputs.required().next().is_none() {
        return Err("the lack of device code".into());
    }
    // offlink's command has the archives last, and their place decides which definition wins.
    let are_members_last = inputs.units.iter().is_sorted_by_key(|unit| !unit.required);
    if !are_members_last || !inputs.required().is_sorted() {
        return Err("an archive that is searched before an object is read".into());
    }
    Ok(inputs)
}

/// The archives that lld has to search. The members of the others are all among the job's inputs.
fn archives(inputs: &Inputs) -> Result<Vec<(String, &'static [u8])>, Reason> {
    let mut archives = Vec::new();
    for library in &inputs.libraries {
        let is_searched = inputs.units[library.members.clone()].iter().any(|unit| !unit.required);
        if library.shared || is_searched && why_uncacheable(library).is_some() {
            return Err(format!("the library {}", library.path.display()));
        }
        if is_searched {
            archives.push((names::of_archive(&library.path.to_string_lossy()), library.bytes));
        }
    }
    Ok(archives)
}

fn code(unit: &Unit, target: &Target) -> Result<DeviceCode<'static>, Reason> {
    let image = Image::new(Some(OffloadKind::Hip), target.clone(), unit.bytes);
    let is_usable = match image.content() {
        Content::Bitcode => true,
        Content::Elf => label::check(unit.bytes, target).is_ok(),
        _ => false,
    };
    match exported_kernels(&image) {
        Ok(entries) if is_usable => Ok(DeviceCode { entries, ..DeviceCode::of_image(image) }),
        _ => Err(format!("the input {}", unit.origin)),
    }
}

/// Only the host code knows what it registers. But these must be in the image whatever that is.
fn exported_kernels(image: &Image<'static>) -> offlink_formats::Result<Vec<OffloadEntry<'static>>> {
    let kernels = foldhash::HashSet::from_iter(image.kernels()?.iter().map(|kernel| kernel.name));
    let mut entries = Vec::new();
    for symbol in image.symbols()? {
        if kernels.contains(symbol.name)
            && symbol.provides()
            && !(symbol.hidden || symbol.omittable)
        {
            entries.push(OffloadEntry::new(symbol.name, image.kind, Some(true)));
        }
    }
    Ok(entries)
}
