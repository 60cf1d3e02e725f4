//! The files that a whole job's images become.

use std::borrow::Cow;

use foldhash::HashSet;
use offlink_bitcode::{Bitcode, Linkage, Module};
use offlink_formats::{Content, Family, Symbol};
use rayon::prelude::*;

use super::{InputFile, Recipe, nvptx_lto};
use crate::{Error, JobInput, Role};

impl Recipe<'_> {
    /// Tools pass over some files that they cannot use, and still succeed.
    pub(super) fn check_contents(&self) -> Result<(), Error> {
        for JobInput { source, image, .. } in &self.job.inputs {
            image
                .checked_bytes()
                .map_err(|error| Error::in_image(source.name, &image.target, error))?;
            let problem = match (image.content(), self.family()) {
                (Content::Bitcode | Content::Empty, _) => continue,
                _ if self.jit => "--embed-bitcode needs bitcode; compile with -fopenmp-target-jit",
                (Content::Elf, _)
                | (Content::Ptx | Content::NvidiaIr, Family::Nvptx)
                | (_, Family::Other) => continue,
                _ => "it is neither an object file nor bitcode",
            };
            return Err(Error::in_image(source.name, &image.target, problem));
        }
        Ok(())
    }

    /// The files for the job's images, without empty ones.
    pub(super) fn input_files(&mut self) -> Result<Vec<InputFile>, Error> {
        // Linkers other than nvlink search archives themselves, also for routines that only the
        // code generator calls.
        let is_passed = |input: &&JobInput| {
            input.image.content() != Content::Empty
                && (input.source.role != Role::DeviceLibrary || self.family() == Family::Nvptx)
        };
        let mut inputs: Vec<_> = self.job.inputs.iter().filter(is_passed).collect();
        let mut machine_code_names = HashSet::default();
        if self.family() == Family::Nvptx
            && inputs.iter().any(|input| input.image.content() == Content::Bitcode)
        {
            for input in inputs.iter().filter(|input| input.image.content() != Content::Bitcode) {
                machine_code_names.extend(input.symbols()?.iter().map(|symbol| symbol.name));
            }
        }
        inputs.retain(|input| !nvptx_lto::takes(self, input));
        let contents: Vec<_> = inputs
            .par_iter()
            .with_min_len(4)
            .map(|input| self.prepared(input, &machine_code_names))
            .collect();
        self.note_bitcode();
        let mut files = Vec::new();
        for (number, (input, bytes)) in inputs.iter().zip(contents).enumerate() {
            let (content, size) = (input.image.content(), input.image.size());
            let extension = match content {
                // Clang would compile a file that is named `.bc`, and not link it.
                _ if self.family() == Family::Other => "o",
                Content::Bitcode => "bc",
                Content::Ptx => "ptx",
                // nvlink silently ignores a cubin under most other names.
                _ if self.family() == Family::Nvptx => "cubin",
                _ => "o",
            };
            let id = self.steps.given(
                self.file_name(&format!("{number}.{extension}")),
                input.source.name,
                bytes?,
            );
            files.push(InputFile { id, content, size });
        }
        Ok(files)
    }

    /// The bytes of `input`, edited if LTO would otherwise lose something.
    ///
    /// LTO drops a hidden definition that no bitcode uses, such as each kernel of Thrust, and
    /// `clang-nvlink-wrapper` ignores `-u` for it. With one output file it also keeps only the last
    /// module of a ThinLTO link. And from LLVM 21 on it compiles LLVM 19's kernels as plain functions.
    fn prepared(
        &self,
        input: &JobInput,
        machine_code_names: &HashSet<&[u8]>,
    ) -> Result<Cow<'static, [u8]>, Error> {
        let bytes = input.image.bytes();
        if input.image.content() != Content::Bitcode || self.family() == Family::Other {
            return Ok(bytes.into());
        }
        let is_nvptx = self.family() == Family::Nvptx;
        let is_wanted =
            |name: &[u8]| self.registered.contains(name) || machine_code_names.contains(name);
        let at_risk = |symbol: &Symbol| {
            symbol.provides() && (symbol.hidden || symbol.omittable) && is_wanted(symbol.name)
        };
        let unusable = |error| Error::in_image(input.source.name, &input.image.target, error);
        let is_cpu_member = self.family() == Family::Cpu && input.source.role != Role::Named;
        let unused = if is_cpu_member { unused_declarations(bytes) } else { HashSet::default() };
        if !is_nvptx && !self.jit && unused.is_empty() && !input.symbols()?.iter().any(at_risk) {
            return Ok(bytes.into());
        }
        let edited = Bitcode::parse(bytes).map_err(unusable)?.rewrite(|global| {
            if global.is_definition()
                && !global.linkage().is_local()
                && (is_wanted(global.name) || global.is_kernel())
            {
                global.export();
            }
            if is_nvptx && self.registered.contains(global.name) {
                global.mark_ptx_kernel();
            }
            if unused.contains(global.name) {
                global.rename([global.name, b".unused"].concat());
                global.set_linkage(Linkage::ExternWeak);
            }
        });
        Ok(edited.map_err(unusable)?.into())
    }

    /// Notes what the job's bitcode means for the step that compiles it.
    fn note_bitcode(&mut self) {
        let traits = |input: &JobInput| {
            let modules = Bitcode::parse(input.image.bytes())
                .and_then(|file| file.modules())
                .unwrap_or_default();
            let includes = |module: &Module| module.includes_a_file().unwrap_or(true);
            (modules.iter().any(Module::is_thin), modules.iter().any(includes))
        };
        let either = |a: (bool, bool), b: (bool, bool)| (a.0 || b.0, a.1 || b.1);
        let (is_thin, includes) = self
            .job
            .inputs
            .par_iter()
            .with_min_len(16)
            .map(traits)
            .reduce(Default::default, either);
        self.is_threaded = is_thin && self.family() != Family::Nvptx;
        if includes {
            self.doubt("assembly code that includes a file");
        }
    }
}

/// At `-O0`, clang declares the host function around a target region that has a `static`. The linker
/// would take the archive member for it, whose host code then clashes with its own device code.
fn unused_declarations(bytes: &'static [u8]) -> HashSet<&'static [u8]> {
    let modules = Bitcode::parse(bytes).and_then(|file| file.modules()).unwrap_or_default();
    let [module] = &modules[..] else { return HashSet::default() };
    let Ok(graph) = module.graph() else { return HashSet::default() };
    let used: HashSet<_> =
        graph.nodes.iter().flat_map(|node| &node.uses).map(|&(index, _)| index as usize).collect();
    let globals = module.globals.iter().enumerate();
    globals
        .filter(|(index, global)| !global.is_definition() && !used.contains(index))
        .map(|(_, global)| global.name)
        .filter(|name| !name.starts_with(b"llvm."))
        .collect()
}
