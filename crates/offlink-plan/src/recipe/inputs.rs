//! The work files that a whole job's images become.

use std::borrow::Cow;

use foldhash::HashSet;
use offlink_bitcode::{Bitcode, Linkage, Module, Source};
use offlink_formats::{Content, Family, Symbol};
use rayon::prelude::*;

use super::builder::JobBuilder;
use super::command::{BitcodeTraits, InputFile};
use crate::error::{Error, ImageProblem};
use crate::job::JobInput;
use crate::source::Role;

type Names = HashSet<&'static [u8]>;

/// Tools pass over some files that they cannot use, and still succeed.
pub(super) fn check_contents(builder: &JobBuilder) -> Result<(), Error> {
    for input in &builder.job.inputs {
        input.image.checked_bytes().map_err(|error| input.unusable(error))?;
        match (input.image.content(), builder.family()) {
            (Content::Bitcode | Content::Empty, _) => {}
            _ if builder.jit => return Err(input.unusable(ImageProblem::JitNeedsBitcode)),
            (Content::Elf, _)
            | (Content::Ptx | Content::NvidiaIr, Family::Nvptx)
            | (_, Family::Other) => {}
            _ => return Err(input.unusable(ImageProblem::UnknownContent)),
        }
    }
    Ok(())
}

/// Adds a work file for each image that the linker is given. Also describes all the job's bitcode.
pub(super) fn add_input_files(
    builder: &mut JobBuilder,
) -> Result<(Vec<InputFile>, BitcodeTraits), Error> {
    let inputs = &builder.job.inputs;
    let machine_code_names = names_in_machine_code(builder)?;
    let prepared: Vec<_> = inputs
        .par_iter()
        .with_min_len(4)
        .map(|input| prepare(builder, input, &machine_code_names))
        .collect();
    let mut prepared = prepared.into_iter().collect::<Result<Vec<_>, _>>()?;
    keep_order_of_constructors(inputs, &mut prepared)?;

    let mut files = Vec::new();
    let mut bitcode = BitcodeTraits::default();
    for (input, prepared) in inputs.iter().zip(prepared) {
        let Prepared { contents, traits, .. } = prepared;
        bitcode.uses_thin_lto |= traits.uses_thin_lto;
        bitcode.includes_a_file |= traits.includes_a_file;
        if let Some(contents) = contents {
            let content = input.image.content();
            let suffix = format!("{}.{}", files.len(), extension(content, builder.family()));
            let id = builder.add_file(&suffix, input.source.name(), contents);
            files.push(InputFile { id, content, size: input.image.size() });
        }
    }
    Ok((files, bitcode))
}

/// LTO joins the modules that have no summary first, and their constructors with them. An edit drops a
/// module's summary, so if one with constructors is edited, all are.
fn keep_order_of_constructors(inputs: &[JobInput], prepared: &mut [Prepared]) -> Result<(), Error> {
    let is_edited = |file: &Prepared| matches!(file.contents, Some(Cow::Owned(_)));
    if !prepared.iter().any(|file| file.has_constructors && is_edited(file)) {
        return Ok(());
    }
    for (input, file) in inputs.iter().zip(prepared) {
        if file.has_constructors
            && let Some(Cow::Borrowed(bytes)) = file.contents
        {
            let copy = Bitcode::parse(bytes).and_then(|bitcode| bitcode.rewrite(|_| {}));
            file.contents = Some(copy.map_err(|error| input.unusable(error))?.into());
        }
    }
    Ok(())
}

/// Linkers other than nvlink search archives themselves, also for routines that only the code
/// generator calls.
fn is_passed(input: &JobInput, family: Family) -> bool {
    input.image.content() != Content::Empty
        && (input.source.role != Role::DeviceLibrary || family == Family::Nvptx)
}

fn extension(content: Content, family: Family) -> &'static str {
    match (content, family) {
        // Clang would compile a file that is named `.bc`, and not link it.
        (_, Family::Other) => "o",
        (Content::Bitcode, _) => "bc",
        (Content::Ptx, _) => "ptx",
        // nvlink silently ignores a cubin under most other names.
        (_, Family::Nvptx) => "cubin",
        _ => "o",
    }
}

/// The symbols of the PTX and cubins that NVPTX bitcode is linked with, which its LTO does not see.
fn names_in_machine_code(builder: &JobBuilder) -> Result<Names, Error> {
    let inputs = &builder.job.inputs;
    let is_bitcode = |input: &JobInput| input.image.content() == Content::Bitcode;
    let mut names = Names::default();
    if builder.family() != Family::Nvptx || !inputs.iter().any(is_bitcode) {
        return Ok(names);
    }
    for input in inputs {
        if is_passed(input, Family::Nvptx) && !is_bitcode(input) {
            names.extend(input.symbols()?.iter().map(|symbol| symbol.name));
        }
    }
    Ok(names)
}

struct Prepared {
    /// `None` if the image gets no work file.
    contents: Option<Cow<'static, [u8]>>,
    traits: BitcodeTraits,
    /// Whether it has constructors or destructors.
    has_constructors: bool,
}

/// This is the one place that parses the bitcode of `input`.
fn prepare(
    builder: &JobBuilder,
    input: &JobInput,
    machine_code_names: &Names,
) -> Result<Prepared, Error> {
    let family = builder.family();
    let bytes = input.image.bytes();
    // Bitcode that cannot be read is an error only if it needs an edit. The linker judges the rest.
    let bitcode = Bitcode::parse(bytes);
    let modules = bitcode.as_ref().map_or_default(|file| file.modules().unwrap_or_default());
    let traits = BitcodeTraits {
        // The edit below takes the summary out of NVPTX bitcode.
        uses_thin_lto: family != Family::Nvptx && modules.iter().any(Module::is_thin),
        includes_a_file: modules.iter().any(|module| module.includes_a_file().unwrap_or(true)),
    };
    let mut globals = modules.iter().flat_map(|module| &module.globals);
    let has_constructors =
        globals.any(|global| matches!(global.name, b"llvm.global_ctors" | b"llvm.global_dtors"));
    if !is_passed(input, family) || builder.is_nvidia_lto_input(input) {
        return Ok(Prepared { contents: None, traits, has_constructors });
    }

    let mut contents = Cow::Borrowed(bytes);
    if input.image.content() == Content::Bitcode && family != Family::Other {
        let mut edit = Edit { builder, machine_code_names, unused: Names::default() };
        if family == Family::Cpu && input.source.role != Role::Named {
            edit.unused = unused_declarations(modules);
        }
        if edit.is_needed(input)? {
            let edited = bitcode.and_then(|bitcode| edit.apply(&bitcode));
            contents = Cow::Owned(edited.map_err(|error| input.unusable(error))?);
        }
    }
    Ok(Prepared { contents: Some(contents), traits, has_constructors })
}

/// The changes without which LTO would lose something of one bitcode file.
///
/// LTO drops a hidden definition that no bitcode uses, such as each kernel of Thrust, and
/// `clang-nvlink-wrapper` ignores `-u` for it. With one output file it also keeps only the last
/// module of a ThinLTO link. And from LLVM 21 on it compiles LLVM 19's kernels as plain functions.
struct Edit<'a> {
    builder: &'a JobBuilder<'a>,
    machine_code_names: &'a HashSet<&'a [u8]>,
    /// See [`unused_declarations`].
    unused: Names,
}

impl Edit<'_> {
    fn is_used_outside_bitcode(&self, name: &[u8]) -> bool {
        self.builder.registered.contains(name) || self.machine_code_names.contains(name)
    }

    fn is_needed(&self, input: &JobInput) -> Result<bool, Error> {
        if self.builder.family() == Family::Nvptx || self.builder.jit || !self.unused.is_empty() {
            return Ok(true);
        }
        let is_at_risk = |symbol: &Symbol| {
            symbol.provides()
                && (symbol.hidden || symbol.omittable)
                && self.is_used_outside_bitcode(symbol.name)
        };
        Ok(input.symbols()?.iter().any(is_at_risk))
    }

    fn apply(&self, bitcode: &Bitcode<'static>) -> Result<Vec<u8>, offlink_bitcode::Error> {
        let is_nvptx = self.builder.family() == Family::Nvptx;
        bitcode.rewrite(|global| {
            if global.is_definition()
                && !global.linkage().is_local()
                && (self.is_used_outside_bitcode(global.name) || global.is_kernel())
            {
                global.export();
            }
            if is_nvptx && self.builder.registered.contains(global.name) {
                global.mark_ptx_kernel();
            }
            if self.unused.contains(global.name) {
                global.rename([global.name, b".unused"].concat());
                global.set_linkage(Linkage::ExternWeak);
            }
        })
    }
}

/// At `-O0`, clang declares the host function around a target region that has a `static`. The linker
/// would take the archive member for it, whose host code then clashes with its own device code.
fn unused_declarations(modules: Vec<Module<'static>>) -> Names {
    let mut unused = Names::default();
    let Ok([module]) = <[_; 1]>::try_from(modules) else { return unused };
    let Ok(source) = Source::read(module) else { return unused };
    let Ok(graph) = source.graph() else { return unused };
    let used: HashSet<_> =
        graph.nodes.iter().flat_map(|node| &node.uses).map(|&(index, _)| index as usize).collect();
    for (index, global) in source.module.globals.iter().enumerate() {
        let is_intrinsic = global.name.starts_with(b"llvm.");
        if !global.is_definition() && !used.contains(&index) && !is_intrinsic {
            unused.insert(global.name);
        }
    }
    unused
}
