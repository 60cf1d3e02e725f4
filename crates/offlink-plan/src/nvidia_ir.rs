//! Decides whether a job of NVIDIA's LTO IR can be cut at all, and gathers what its cut depends on.

use std::ffi::{OsStr, OsString};

use blake3::Hash;
use bstr::ByteSlice;
use offlink_args::os;
use offlink_formats::HostInfo;
use offlink_split::nvidia_ir::File;
pub use offlink_split::nvidia_ir::{Cut, Piece, Summary};
use offlink_split::{SplitMode, WholeReason};
use serde::Serialize;

use crate::ids::JobId;
use crate::job::Job;
use crate::options::DeviceOptions;
use crate::recipe::Planner;
use crate::user_options::{Effect, UserOption};

/// A job with less IR than this is linked before its files would have been read.
const SMALLEST_CUT: u64 = 24 << 10;

/// A job that is to be cut.
#[derive(Clone, Debug, Serialize)]
pub struct Request {
    /// Its files, in link order.
    pub files: Vec<IrFile>,
    pub(crate) options: PieceOptions,
    kept: Option<HostInfo>,
    mode: SplitMode,
}

/// The IR of one source file.
#[derive(Clone, Debug, Serialize)]
pub struct IrFile {
    /// As the user knows it. Only messages have it.
    #[serde(skip)]
    pub origin: String,
    /// The fat binary that holds it, which has nothing of the host code.
    #[serde(skip)]
    pub(crate) fat_binary: &'static [u8],
    /// The digest of that.
    pub digest: Hash,
}

/// What every piece is compiled with. nvlink applies the first two to a whole job if any file has them, and
/// gives ptxas none of the files' other options.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct PieceOptions {
    pub has_lines: bool,
    pub max_registers: Option<String>,
    pub ptxas: Vec<OsString>,
}

impl IrFile {
    /// Hashes `fat_binary`.
    pub fn new(origin: &str, fat_binary: &'static [u8]) -> Self {
        Self { origin: origin.into(), fat_binary, digest: blake3::hash(fat_binary) }
    }

    /// Whether it still has its digest. Somebody may have rewritten a mapped input.
    pub fn is_unchanged(&self) -> bool {
        blake3::hash(self.fat_binary) == self.digest
    }
}

impl Request {
    /// Fails for a cause that takes no reading of the job's code.
    pub fn new(planner: &Planner, id: JobId, mode: SplitMode) -> Result<Self, WholeReason> {
        let (job, settings) = planner.jobs[id];
        let mut options = PieceOptions::of_link(job, &settings.options)?;
        if !settings.libraries.is_empty() || !settings.other_files.is_empty() {
            return Err(WholeReason::DeviceLibrary);
        }
        let (mut files, mut recorded, mut size) = (Vec::new(), Vec::new(), 0);
        for input in &job.inputs {
            let Some(ir) = input.nvidia_ir(&job.target) else {
                return Err(WholeReason::MachineCode(input.source.name().into()));
            };
            size += ir.size();
            recorded.push((input.source.name(), ir.nvvm_options));
            files.push(IrFile::new(input.source.name(), ir.whole_fat_binary));
        }
        if mode == SplitMode::Auto && size < SMALLEST_CUT {
            return Err(WholeReason::Small);
        }
        options.add_recorded(&recorded)?;
        Ok(Self { files, options, kept: job.kept.clone(), mode })
    }

    /// Requests with one digest give the same cut.
    pub fn digest(&self) -> Hash {
        offlink_split::digest_of(self)
    }

    /// Cuts the job, given a summary of each of its files.
    pub fn cut(&self, summaries: &[&Summary]) -> Result<Cut, WholeReason> {
        let files = self.files.iter().zip(summaries.iter().copied());
        let files =
            Vec::from_iter(files.map(|(file, summary)| File { name: &file.origin, summary }));
        offlink_split::nvidia_ir::cut(&files, self.kept.as_ref(), self.mode)
    }
}

impl PieceOptions {
    /// Fails for an option that only the whole link can obey.
    fn of_link(job: &Job, given: &DeviceOptions) -> Result<Self, WholeReason> {
        let because_of = |option: &OsStr| Err(WholeReason::Option(option.display().to_string()));
        if let Some(option) = &given.untranslated {
            return because_of(option);
        }
        if job.is_for_cuda_debugger(given) {
            return because_of("-G".as_ref());
        }
        let mut options = Self { ptxas: given.ptxas.clone(), ..Self::default() };
        for option in given.user_options() {
            if !options.add_given(&option, job) {
                return because_of(&option.text);
            }
        }
        Ok(options)
    }

    /// Reads each file's options. nvlink refuses files that differ in any other, and a piece may not see both.
    fn add_recorded(&mut self, files: &[(&str, &[u8])]) -> Result<(), WholeReason> {
        let mut first: Option<(&str, Vec<&[u8]>)> = None;
        for &(origin, options) in files {
            let (mut others, mut is_in_conflict) = (Vec::new(), false);
            let mut words = options.fields_with(char::is_whitespace);
            while let Some(word) = words.next() {
                match word {
                    b"-generate-line-info" => self.has_lines = true,
                    b"-maxreg" => {
                        is_in_conflict |= !self.limit_registers(words.next().unwrap_or_default())
                    }
                    _ => others.push(word),
                }
            }
            let (first_origin, first_others) = first.get_or_insert((origin, others.clone()));
            if is_in_conflict || *first_others != others {
                return Err(WholeReason::NvvmOptions(first_origin.to_string(), origin.into()));
            }
        }
        Ok(())
    }

    /// Takes an option of the link. Returns false if only the whole link can obey it.
    fn add_given(&mut self, option: &UserOption, job: &Job) -> bool {
        if let Some(count) = option.value_of("maxrregcount") {
            return self.limit_registers(count);
        }
        if let Some(list) = option.value_of("Xptxas") {
            self.ptxas.extend(list.fields_with(char::is_whitespace).map(|word| os(word).into()));
            return option.effect == Effect::Code;
        }
        match option.name() {
            // The pieces are what runs side by side.
            b"split-compile" | b"split-compile-extended" => true,
            b"kernels-used" | b"variables-used" => job.kept.is_some(),
            b"g" | b"debug" => false,
            _ => option.effect == Effect::Image,
        }
    }

    /// Returns false if there is another limit already.
    fn limit_registers(&mut self, count: &[u8]) -> bool {
        let count = count.to_str_lossy();
        *self.max_registers.get_or_insert(count.to_string()) == count
    }
}
