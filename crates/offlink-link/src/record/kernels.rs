//! Finds the kernels that took longest.
//!
//! Only a step is timed. Its time is shared among its kernels by the size of their machine code.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use offlink_formats::{Arch, Image, SymbolState, Target, Triple};
use offlink_plan::{Job, Steps};
use offlink_run::{KernelCode, StepRun};

use super::KernelRecord;
use crate::names::readable;

/// How many kernels of a job are recorded.
const SLOWEST: usize = 20;

/// The kernels in any file of device code.
pub fn in_file(bytes: &[u8]) -> Vec<KernelCode> {
    let image = Image::new(None, Target { triple: Triple::new(""), arch: Arch::Generic }, bytes);
    let kernels = image.kernels().unwrap_or_default().into_iter();
    kernels
        .map(|kernel| KernelCode { symbol: kernel.name.into(), size: kernel.code_size })
        .collect()
}

/// What a kernel has cost in all its steps.
struct Share<'runs> {
    seconds: f64,
    estimated: bool,
    /// The first of those steps, which has read the user's files.
    run: &'runs StepRun,
}

pub(super) fn slowest(job: &Job, steps: &Steps, runs: &[StepRun]) -> Vec<KernelRecord> {
    let mut shares = shares(runs);
    shares.sort_by(|_, a, _, b| b.seconds.total_cmp(&a.seconds));
    shares.truncate(SLOWEST);
    let files = defining_files(job, steps, &shares);
    let record = |(symbol, share): (&[u8], Share)| KernelRecord {
        name: readable(symbol),
        symbol: symbol.to_str_lossy().into(),
        file: files.get(symbol).map_or_else(|| subject(steps, share.run), |&file| file.into()),
        seconds: share.seconds,
        estimated: share.estimated,
    };
    shares.into_iter().map(record).collect()
}

/// What a step works on.
pub(super) fn subject(steps: &Steps, run: &StepRun) -> String {
    let step = &steps.steps[run.step];
    step.piece.as_ref().unwrap_or(&steps.files[step.output].origin).clone()
}

fn shares(runs: &[StepRun]) -> IndexMap<&[u8], Share<'_>> {
    // PTX has no sizes, but the cubin that is made of it has.
    let all = runs.iter().flat_map(|run| &run.kernels);
    let sizes = HashMap::from_iter(all.filter_map(|it| Some((&it.symbol, it.size?.max(1)))));
    let size = |kernel: &KernelCode| *sizes.get(&kernel.symbol).unwrap_or(&1) as f64;
    let mut shares = IndexMap::new();
    for run in runs {
        let total: f64 = run.kernels.iter().map(size).sum();
        for kernel in &run.kernels {
            let new = Share { seconds: 0.0, estimated: false, run };
            let share = shares.entry(&kernel.symbol[..]).or_insert(new);
            share.seconds += run.duration.as_secs_f64() * size(kernel) / total;
            share.estimated |= run.kernels.len() > 1;
        }
    }
    shares
}

/// The first input that defines each kernel. A relink looks only at the files of the pieces that ran.
fn defining_files<'job>(
    job: &Job<'job>,
    steps: &Steps,
    shares: &IndexMap<&[u8], Share>,
) -> HashMap<&'static [u8], &'job str> {
    let (mut read, mut seen) = (HashSet::default(), HashSet::default());
    for share in shares.values().filter(|share| seen.insert(share.run.step)) {
        let inputs = steps.steps[share.run.step].inputs();
        read.extend(inputs.map(|file| &steps.files[file].origin[..]));
    }
    let mut files = HashMap::default();
    for input in job.inputs.iter().filter(|input| read.contains(input.source.name())) {
        for symbol in input.symbols().unwrap_or_default() {
            if symbol.state != SymbolState::Undefined && shares.contains_key(symbol.name) {
                files.entry(symbol.name).or_insert(input.source.name());
            }
        }
    }
    files
}
