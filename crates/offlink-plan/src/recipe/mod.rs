//! Turns jobs into steps: the commands that `clang --target=...` would run, without the clang.

mod amdgpu;
mod clang;
mod cpu;
mod inputs;
mod nvptx;
mod nvptx_lto;
mod pieces;
mod user_options;

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use foldhash::HashSet;
use offlink_args::Meaning;
use offlink_formats::{CompileSettings, Content, Family, OffloadKind, Triple};
use rayon::prelude::*;

use crate::jobs::{Job, JobInput};
use crate::split::Cut;
use crate::step::{Arg, FileId, Step, Steps, Tool};
use crate::{DeviceOptions, Error};

pub use cpu::HostRuntime;
pub use nvptx_lto::LIBNVVM;

/// What the steps of all jobs depend on.
#[derive(Clone, Debug)]
pub struct Environment {
    /// The major version of `clang-nvlink-wrapper`, whose options change between them.
    pub nvlink_wrapper_version: Option<u32>,
    /// The CUDA toolkit, for a clang that has to find it.
    pub cuda_path: Option<PathBuf>,
    /// The directory of NVIDIA's optimiser, if a job needs it and the toolkit has it.
    pub nvvm: Option<PathBuf>,
    /// The host's triple.
    pub host: Triple,
    /// What the host program is linked with.
    pub host_runtime: HostRuntime,
    /// The program being linked. Reports are named after it.
    pub output: PathBuf,
    /// Whether OpenMP images stay bitcode, for the JIT.
    pub embed_bitcode: bool,
    /// Whether fat binaries are compressed.
    pub compress: bool,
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

/// How one job is linked.
#[derive(Debug)]
pub enum Way {
    /// As upstream links it.
    Whole,
    /// In pieces.
    Cut(Cut),
    /// Not at all: this is its image.
    Linked(&'static [u8]),
}

/// The steps of a link, and where they leave their results.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The steps and their files.
    pub steps: Steps,
    /// The linked image of each job.
    pub images: Vec<FileId>,
    /// The objects of each job's pieces.
    pub objects: Vec<Vec<FileId>>,
    /// A fat binary for each job that is for CUDA.
    pub cuda_fatbins: Vec<FileId>,
}

/// All that steps are planned from.
#[derive(Debug)]
pub struct Planner<'link> {
    /// The jobs, each with its settings.
    pub jobs: Vec<(&'link Job<'link>, &'link JobSettings)>,
    /// The names that the program will look up in the images.
    pub registered: HashSet<&'link [u8]>,
    /// What all jobs share.
    pub environment: Environment,
}

impl Planner<'_> {
    /// The steps that link each job in its way.
    pub fn plan(&self, ways: &[Way]) -> Result<Plan, Error> {
        let _span = tracing::info_span!("plan steps").entered();
        let Self { jobs, registered, environment } = self;
        let mut plan = Plan::default();
        let is_openmp = |job: &Job| job.kinds.contains(&OffloadKind::OpenMp);
        let has_openmp = jobs.iter().any(|(job, _)| is_openmp(job));
        for (index, (&(job, settings), way)) in jobs.iter().zip(ways).enumerate() {
            // No other runtime has a JIT, so in a mixed program the option is meant for OpenMP.
            let jit = environment.embed_bitcode && (is_openmp(job) || !has_openmp);
            let steps = &mut plan.steps;
            let mut recipe = Recipe {
                index,
                job,
                settings,
                registered,
                environment,
                jit,
                uses_nvidia_lto: job.uses_nvidia_lto(&settings.options),
                features: match way {
                    Way::Linked(_) => Vec::new(),
                    _ => amdgpu::features(job)?,
                },
                steps,
                doubt: None,
                is_threaded: false,
            };
            let (objects, image) = match way {
                Way::Whole => (Vec::new(), recipe.link_whole()?),
                Way::Cut(cut) => pieces::link(&mut recipe, cut)?,
                Way::Linked(image) => (
                    Vec::new(),
                    recipe.steps.given(
                        recipe.file_name("img"),
                        &recipe.image_origin(),
                        Cow::Borrowed(image),
                    ),
                ),
            };
            plan.objects.push(objects);
            plan.images.push(image);
        }
        let cuda = jobs
            .iter()
            .zip(&plan.images)
            .filter(|((job, _), _)| job.kinds.contains(&OffloadKind::Cuda));
        let cubins = cuda.map(|((job, _), &image)| (&job.target, image, job.size())).collect();
        plan.cuda_fatbins = plan.steps.add_fatbins(cubins, environment.compress);
        plan.steps.check_names()?;
        Ok(plan)
    }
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
    uses_nvidia_lto: bool,
    /// The AMDGPU features of all LTO runs of the job.
    features: Vec<String>,
    steps: &'a mut Steps,
    /// What is known of the step whose arguments are being gathered.
    doubt: Option<String>,
    is_threaded: bool,
}

impl<'a> Recipe<'a> {
    fn family(&self) -> Family {
        self.job.target.triple.family()
    }

    fn link_whole(&mut self) -> Result<FileId, Error> {
        self.check_contents()?;
        match self.family() {
            Family::Amdgpu => amdgpu::link(self),
            Family::Nvptx => nvptx::link(self),
            Family::Cpu => cpu::link(self),
            Family::Other => self.input_files().map(|files| clang::link(self, &files, Vec::new())),
        }
    }

    fn image_origin(&self) -> String {
        format!("the {} image", self.job.target)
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
            weight,
            is_threaded,
            doubt,
            ..Step::new(label, tool, args, output)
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
        self.step(tool, "img", self.image_origin(), args, weight)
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
}

fn external(path: impl Into<PathBuf>) -> Arg {
    Arg::External(String::new(), path.into())
}

/// Reads the target settings of all inputs of `job`.
fn compile_settings<'a>(
    job: &'a Job,
) -> Result<Vec<(&'a JobInput<'a>, &'a CompileSettings)>, Error> {
    let read = |input: &'a JobInput| {
        Ok((input, input.image.compile_settings().map_err(|error| input.unusable(error))?))
    };
    let settings: Vec<_> = job.inputs.par_iter().with_min_len(16).map(read).collect();
    settings.into_iter().collect()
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
