//! Turns jobs into steps: the commands that `clang --target=...` would run, without the clang.

mod amdgpu;
mod clang;
mod cpu;
mod nvptx;
mod user_options;

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use foldhash::HashSet;
use offlink_args::Meaning;
use offlink_bitcode::{Bitcode, Module};
use offlink_formats::{Content, Family, OffloadKind, Symbol, Triple};
use rayon::prelude::*;

use crate::jobs::{Job, JobInput};
use crate::step::{Arg, FileId, Step, Steps, Tool};
use crate::{DeviceOptions, Error, Role};

pub use cpu::HostRuntime;

/// What the steps of all jobs depend on.
#[derive(Clone, Debug)]
pub struct Environment {
    /// The major version of `clang-nvlink-wrapper`, whose options change between them.
    pub nvlink_wrapper_version: Option<u32>,
    /// The CUDA toolkit, for a clang that has to find it.
    pub cuda_path: Option<PathBuf>,
    /// The host's triple.
    pub host: Triple,
    /// What the host program is linked with.
    pub host_runtime: HostRuntime,
    /// The program being linked. Reports are named after it.
    pub output: PathBuf,
    /// Whether OpenMP images stay bitcode, for the JIT.
    pub embed_bitcode: bool,
    /// Whether tools are to keep their intermediate files too.
    pub save_temps: bool,
}

/// What the steps of one job depend on.
#[derive(Clone, Debug, Default)]
pub struct JobSettings {
    /// The options for its triple.
    pub options: DeviceOptions,
    /// The libraries of those options that the device linker is to search itself.
    pub libraries: Vec<PathBuf>,
    /// Files among those options that offlink cannot read, such as scripts.
    pub other_files: Vec<PathBuf>,
    /// Why the contents of those files do not settle what the linker makes of them.
    pub doubt: Option<String>,
}

/// The steps of a link, and where they leave their results.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The steps and their files.
    pub steps: Steps,
    /// The linked image of each job.
    pub images: Vec<FileId>,
    /// NVIDIA's fat binary, if a job is for CUDA.
    pub cuda_fatbin: Option<FileId>,
}

/// The steps for `jobs`, each of which comes with its settings.
/// `registered` holds the names that the program will look up in the images.
pub fn plan_steps(
    jobs: &[(&Job, &JobSettings)],
    registered: &HashSet<&[u8]>,
    environment: &Environment,
) -> Result<Plan, Error> {
    let _span = tracing::info_span!("plan steps").entered();
    let mut plan = Plan::default();
    let is_openmp = |job: &Job| job.kinds.contains(&OffloadKind::OpenMp);
    let has_openmp = jobs.iter().any(|(job, _)| is_openmp(job));
    for (index, &(job, settings)) in jobs.iter().enumerate() {
        if job.kinds.contains(&OffloadKind::Sycl) {
            return Err(Error(format!(
                "{}: offlink cannot link SYCL device code",
                job.inputs[0].source.name
            )));
        }
        // No other runtime has a JIT, so in a mixed program the option is meant for OpenMP.
        let jit = environment.embed_bitcode && (is_openmp(job) || !has_openmp);
        let mut recipe = Recipe {
            index,
            job,
            settings,
            registered,
            environment,
            jit,
            steps: &mut plan.steps,
            doubt: None,
            is_threaded: false,
        };
        recipe.check_contents()?;
        plan.images.push(match job.target.triple.family() {
            Family::Amdgpu => amdgpu::link(&mut recipe)?,
            Family::Nvptx => nvptx::link(&mut recipe)?,
            Family::Cpu => cpu::link(&mut recipe)?,
            Family::Other => {
                let files = recipe.input_files()?;
                clang::link(&mut recipe, &files, Vec::new())
            }
        });
    }
    let cuda = jobs
        .iter()
        .zip(&plan.images)
        .filter(|((job, _), _)| job.kinds.contains(&OffloadKind::Cuda));
    let cuda: Vec<_> = cuda.map(|((job, _), &image)| (&job.target, image)).collect();
    plan.cuda_fatbin = plan.steps.add_fatbin(cuda);
    Ok(plan)
}

/// An input as a tool gets it.
#[derive(Clone, Copy)]
struct InputFile {
    id: FileId,
    content: Content,
    size: u64,
}

/// One job, while its steps are being added.
struct Recipe<'a> {
    index: usize,
    job: &'a Job<'a>,
    settings: &'a JobSettings,
    registered: &'a HashSet<&'a [u8]>,
    environment: &'a Environment,
    jit: bool,
    steps: &'a mut Steps,
    /// What is known of the step whose arguments are being gathered.
    doubt: Option<String>,
    is_threaded: bool,
}

impl<'a> Recipe<'a> {
    fn family(&self) -> Family {
        self.job.target.triple.family()
    }

    /// Tools pass over some files that they cannot use, and still succeed.
    fn check_contents(&self) -> Result<(), Error> {
        for JobInput { source, image, .. } in &self.job.inputs {
            let problem = match (image.content(), self.family()) {
                (Content::Bitcode | Content::Empty, _) => continue,
                _ if self.jit => "--embed-bitcode needs bitcode; compile with -fopenmp-target-jit",
                (Content::Elf, _) | (Content::Ptx, Family::Nvptx) | (_, Family::Other) => continue,
                _ => "it is neither an object file nor bitcode",
            };
            return Err(Error::in_image(source.name, &image.target, problem));
        }
        Ok(())
    }

    /// The files for the job's images, without empty ones.
    fn input_files(&mut self) -> Result<Vec<InputFile>, Error> {
        // Linkers other than nvlink search archives themselves, also for routines that only the
        // code generator calls.
        let is_passed = |input: &&JobInput| {
            input.image.content() != Content::Empty
                && (input.source.role != Role::DeviceLibrary || self.family() == Family::Nvptx)
        };
        let inputs: Vec<_> = self.job.inputs.iter().filter(is_passed).collect();
        let mut machine_code_names = HashSet::default();
        if self.family() == Family::Nvptx
            && inputs.iter().any(|input| input.image.content() == Content::Bitcode)
        {
            for input in inputs.iter().filter(|input| input.image.content() != Content::Bitcode) {
                machine_code_names.extend(input.symbols()?.iter().map(|symbol| symbol.name));
            }
        }
        let contents: Vec<_> = inputs
            .par_iter()
            .with_min_len(4)
            .map(|input| self.prepared(input, &machine_code_names))
            .collect();
        let mut files = Vec::new();
        for (number, (input, bytes)) in inputs.iter().zip(contents).enumerate() {
            let (content, size) = (input.image.content(), input.image.bytes.len() as u64);
            let extension = match content {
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
        let bytes = input.image.bytes;
        if input.image.content() != Content::Bitcode {
            return Ok(bytes.into());
        }
        let is_nvptx = self.family() == Family::Nvptx;
        let is_wanted =
            |name: &[u8]| self.registered.contains(name) || machine_code_names.contains(name);
        let at_risk = |symbol: &Symbol| {
            symbol.provides() && (symbol.hidden || symbol.omittable) && is_wanted(symbol.name)
        };
        let unusable = |error| Error::in_image(input.source.name, &input.image.target, error);
        if !is_nvptx && !self.jit && !input.symbols()?.iter().any(at_risk) {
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
        });
        Ok(edited.map_err(unusable)?.into())
    }

    fn file_name(&self, suffix: &str) -> String {
        let target = &self.job.target;
        let stem = match self.family() {
            Family::Amdgpu | Family::Nvptx => target.to_string(),
            _ => format!("{}-{}", target.triple, target.arch).trim_end_matches('-').into(),
        };
        format!("{}.{suffix}", stem.replace(':', "-"))
    }

    /// Adds a step, and returns the file that it writes.
    fn step(
        &mut self,
        tool: Tool,
        suffix: &str,
        origin: String,
        args: Vec<Arg>,
        weight: u64,
    ) -> FileId {
        let output = self.steps.produced(self.file_name(suffix), origin);
        let label = self.job.target.to_string();
        let doubt = self.doubt.take();
        let is_threaded = std::mem::take(&mut self.is_threaded);
        self.steps.steps.push(Step {
            job: Some(self.index),
            label,
            tool,
            args,
            output,
            weight,
            is_threaded,
            doubt,
        });
        output
    }

    /// Keeps the next step out of the cache.
    fn doubt(&mut self, reason: impl Into<String>) {
        self.doubt.get_or_insert(reason.into());
    }

    fn doubt_option(&mut self, option: &OsStr) {
        self.doubt(format!("the option {}", option.display()));
    }

    /// Adds the step that writes the job's image.
    fn last_step(&mut self, tool: Tool, args: Vec<Arg>, weight: u64) -> FileId {
        self.step(tool, "img", format!("the {} image", self.job.target), args, weight)
    }

    /// The start of the names of the reports that the user asks tools for, as upstream has it.
    fn report_prefix(&self) -> OsString {
        let (mut prefix, target) =
            (self.environment.output.as_os_str().to_owned(), &self.job.target);
        prefix.push(format!(".{}.{}.img.", target.triple.architecture(), target.arch));
        prefix
    }

    /// The LTO options that lld and `clang-nvlink-wrapper` share.
    fn lto_options(&mut self) -> Vec<Arg> {
        self.note_bitcode();
        let options = &self.settings.options;
        let plugin_option = |parts: &[&OsStr]| {
            Arg::Text(["-plugin-opt=".as_ref()].iter().chain(parts).copied().collect())
        };
        let mut args =
            Vec::from_iter(options.level.map(|level| Arg::from(format!("-plugin-opt=O{level}"))));
        args.extend(options.llvm.iter().map(|option| plugin_option(&[option])));
        if let Some(option) = options
            .llvm
            .iter()
            .find(|option| !user_options::is_llvm_option_understood(option.as_bytes()))
        {
            self.doubt_option(option);
        }
        if let Some(format) = &options.record_format {
            self.doubt("an optimisation record");
            let spelled_as_in_opt = self.family() == Family::Nvptx
                && self.environment.nvlink_wrapper_version < Some(22);
            let [file, kind] = match spelled_as_in_opt {
                true => ["-pass-remarks-output=", "-pass-remarks-format="],
                false => ["opt-remarks-filename=", "opt-remarks-format="],
            };
            args.push(plugin_option(&[
                file.as_ref(),
                &self.report_prefix(),
                "opt.ld.".as_ref(),
                format,
            ]));
            args.push(plugin_option(&[kind.as_ref(), format]));
        }
        args.extend(self.jit.then(|| "--lto-emit-llvm".into()));
        args.extend(self.environment.save_temps.then(|| "--save-temps".into()));
        args
    }

    /// The user's options for the device linker, but for those that name inputs.
    fn linker_options(&self) -> Vec<&'a [OsString]> {
        use Meaning::*;
        let resolved = |meaning| {
            matches!(
                meaning,
                File | Library
                    | WholeArchive
                    | NoWholeArchive
                    | StartLib
                    | EndLib
                    | StartGroup
                    | EndGroup
            ) || meaning == SearchDirectory && !self.settings.options.linker.has(Script)
        };
        self.settings
            .options
            .linker
            .options()
            .filter(move |option| !resolved(option.0))
            .map(|option| option.1)
            .collect()
    }

    /// Some of those options as arguments.
    fn user_args(&mut self, options: Vec<&[OsString]>) -> Vec<Arg> {
        let mut as_args = |words: &[OsString]| {
            user_options::linker_option(words).unwrap_or_else(|| {
                self.doubt_option(&words[0]);
                words.iter().map(Arg::from).collect()
            })
        };
        options.into_iter().flat_map(&mut as_args).collect()
    }

    /// The libraries and other files that the user gave the device linker.
    fn linker_files(&mut self) -> Vec<Arg> {
        self.doubt = self.doubt.take().or(self.settings.doubt.clone());
        self.settings.other_files.iter().chain(&self.settings.libraries).map(external).collect()
    }

    /// Notes what the job's bitcode means for the step that compiles it.
    fn note_bitcode(&mut self) {
        let traits = |input: &JobInput| {
            let modules = Bitcode::parse(input.image.bytes)
                .and_then(|file| file.modules())
                .unwrap_or_default();
            let includes = |module: &Module| {
                [".incbin", ".include"].iter().any(|word| module.assembly.contains_str(word))
            };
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

fn external(path: impl Into<PathBuf>) -> Arg {
    Arg::External(String::new(), path.into())
}

fn input_args(files: &[InputFile]) -> impl Iterator<Item = Arg> {
    files.iter().map(|file| Arg::Input(String::new(), file.id))
}

fn bitcode_size(files: &[InputFile]) -> u64 {
    files.iter().filter(|file| file.content == Content::Bitcode).map(|file| file.size).sum()
}

macro_rules! args {
    ($($arg:expr),* $(,)?) => { vec![$($crate::step::Arg::from($arg)),*] };
}
use args;
