//! Turns jobs into steps: the commands that `clang --target=...` would run, without the clang.
//!
//! Each family of targets has a recipe (`amdgpu`, `nvptx`, `cpu`, and `clang` for the rest), and
//! `pieces` has the one for a job that is cut. A recipe fills in a [`command::Command`] for each
//! run of a tool, and hands it to the [`JobBuilder`], which makes a step of it.

mod amdgpu;
mod builder;
mod clang;
mod command;
mod cpu;
mod fatbins;
mod inputs;
mod nvidia_tools;
mod nvptx;
mod nvptx_lto;
mod nvptx_lto_pieces;
mod piece_options;
mod pieces;

use std::borrow::Cow;

use foldhash::HashSet;
use offlink_formats::{Family, OffloadKind};
use offlink_split::{Cut, Droppable, UnusedKernel};
use typed_index_collections::{TiSlice, TiVec};

use self::builder::JobBuilder;
pub(crate) use self::nvidia_tools::is_for_debugging;
pub(crate) use self::piece_options::{check_options, optimises};
use crate::environment::{Environment, JobSettings};
use crate::error::Error;
use crate::ids::{JobId, WorkFileId};
use crate::job::Job;
use crate::nvidia_ir;
use crate::step::Steps;

/// How one job is linked.
#[derive(Debug)]
pub enum Strategy {
    /// As upstream links it.
    Whole,
    /// In pieces.
    Cut(Cut),
    /// In pieces of NVIDIA's LTO IR.
    CutIr(nvidia_ir::Request, nvidia_ir::Cut),
    /// In pieces that are not known yet. The steps show the tools and options of any cut, and are never run.
    Outline,
    /// Not at all: this is its image.
    Linked(&'static [u8]),
}

impl Strategy {
    /// Into how many pieces it cuts the job, if it does.
    pub fn piece_count(&self) -> Option<usize> {
        match self {
            Self::Cut(cut) => Some(cut.pieces.len()),
            Self::CutIr(_, cut) => Some(cut.pieces.len()),
            Self::Whole | Self::Outline | Self::Linked(_) => None,
        }
    }

    /// The kernels that it does not compile.
    pub fn unused_kernels(&self) -> &[UnusedKernel] {
        match self {
            Self::Cut(cut) => &cut.unused_kernels,
            Self::CutIr(..) | Self::Whole | Self::Outline | Self::Linked(_) => &[],
        }
    }

    /// Whether the job is in pieces of either kind.
    pub fn is_cut(&self) -> bool {
        self.piece_count().is_some()
    }
}

/// The steps of a link, and where they leave their results.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The steps and their files.
    pub steps: Steps,
    /// The linked image of each job.
    pub images: TiVec<JobId, WorkFileId>,
    /// The objects of each job's pieces.
    pub objects: TiVec<JobId, Vec<WorkFileId>>,
    /// A fat binary for each job that is for CUDA.
    pub cuda_fatbins: Vec<WorkFileId>,
}

/// All that steps are planned from.
#[derive(Debug)]
pub struct Planner<'link> {
    /// The jobs, each with its settings.
    pub jobs: TiVec<JobId, (&'link Job<'link>, &'link JobSettings)>,
    /// The names that the program will look up in the images.
    pub registered: HashSet<&'link [u8]>,
    /// The kernels that it cannot launch.
    pub droppable: Droppable,
    /// What all jobs share.
    pub environment: Environment,
}

impl Planner<'_> {
    /// The steps that link each job by its strategy.
    pub fn plan(&self, strategies: &TiSlice<JobId, Strategy>) -> Result<Plan, Error> {
        let _span = tracing::info_span!("plan steps").entered();
        let mut plan = Plan::default();
        let mut cubins = Vec::new();
        for ((id, &(job, _)), strategy) in self.jobs.iter_enumerated().zip(strategies) {
            let features = match strategy {
                Strategy::Linked(_) => Vec::new(),
                _ => amdgpu::features(job)?,
            };
            let mut builder = self.builder(id, features, &mut plan.steps);
            let (objects, image) = match strategy {
                Strategy::Whole => (Vec::new(), link_whole(&mut builder)?),
                Strategy::Cut(cut) => pieces::link(&mut builder, cut)?,
                Strategy::CutIr(request, cut) => {
                    (Vec::new(), nvptx_lto_pieces::link(&mut builder, request, &cut.pieces)?)
                }
                Strategy::Outline if builder.uses_nvidia_lto => {
                    (Vec::new(), nvptx_lto_pieces::outline(&mut builder)?)
                }
                Strategy::Outline => (Vec::new(), pieces::outline(&mut builder)?),
                Strategy::Linked(image) => {
                    let origin = builder.image_origin();
                    (Vec::new(), builder.add_file("img", &origin, Cow::Borrowed(image)))
                }
            };
            plan.objects.push(objects);
            plan.images.push(image);
            if job.kinds.contains(&OffloadKind::Cuda) {
                cubins.push((&job.target, image, job.size()));
            }
        }
        plan.cuda_fatbins = plan.steps.add_fatbins(cubins, self.environment.compress);
        plan.steps.check_names()?;
        Ok(plan)
    }

    /// The steps that have nvlink write each of `files` of a job as PTX, and their outputs.
    pub fn plan_scans(
        &self,
        job: JobId,
        files: &[&nvidia_ir::IrFile],
    ) -> Result<(Steps, Vec<WorkFileId>), Error> {
        let mut steps = Steps::default();
        let mut builder = self.builder(job, Vec::new(), &mut steps);
        let scans = files.iter().map(|file| nvptx_lto_pieces::scan(&mut builder, file));
        let outputs = scans.collect::<Result<_, _>>()?;
        steps.check_names()?;
        Ok((steps, outputs))
    }

    fn builder<'a>(
        &'a self,
        id: JobId,
        features: Vec<String>,
        steps: &'a mut Steps,
    ) -> JobBuilder<'a> {
        let (job, settings) = self.jobs[id];
        JobBuilder {
            id,
            job,
            settings,
            registered: &self.registered,
            environment: &self.environment,
            jit: self.is_for_jit(job),
            uses_nvidia_lto: job.uses_nvidia_lto(&settings.options),
            features,
            steps,
        }
    }

    /// No other runtime has a JIT, so in a mixed program `--embed-bitcode` is meant for OpenMP.
    fn is_for_jit(&self, job: &Job) -> bool {
        let is_openmp = |job: &Job| job.kinds.contains(&OffloadKind::OpenMp);
        self.environment.embed_bitcode
            && (is_openmp(job) || !self.jobs.iter().any(|(other, _)| is_openmp(other)))
    }
}

fn link_whole(builder: &mut JobBuilder) -> Result<WorkFileId, Error> {
    inputs::check_contents(builder)?;
    match builder.family() {
        Family::Amdgpu => amdgpu::link(builder),
        Family::Nvptx => nvptx::link(builder),
        Family::Cpu => cpu::link(builder),
        Family::Other => {
            let (files, bitcode) = inputs::add_input_files(builder)?;
            Ok(clang::link(builder, &files, bitcode, Vec::new()))
        }
    }
}
