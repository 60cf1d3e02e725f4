//! Chooses among a program's images for one job, where more than one would run on its GPU.
//!
//! A runtime loads only the closest image, so that one has to have the code for all older and generic
//! GPUs too. But where the same code is there for two of them, only the closer copy may be linked.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use offlink_formats::{Arch, Content, Image, Sm, SymbolState, Target};

use crate::error::Error;
use crate::job::JobInput;
use crate::source::{Role, Source};

/// The forms in which a fat binary has the same code, from the furthest from machine code to cubins.
const FAT_BINARY_FORMS: [Content; 3] = [Content::NvidiaIr, Content::Ptx, Content::Elf];

/// How well an image suits a job that it fits. More is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Closeness {
    is_exact: bool,
    sm: Option<Sm>,
}

impl Closeness {
    fn of(image: &Image, job: &Target) -> Self {
        let is_exact = !image.target.is_for_other_gpu(job);
        match image.target.arch {
            Arch::Nvptx(sm) if !is_exact => Self { is_exact, sm: Some(sm) },
            _ => Self { is_exact, sm: None },
        }
    }
}

/// The images of `source` that suit `job` best.
pub(crate) fn closest_images<'link>(
    source: Source<'link>,
    job: &Target,
) -> Result<Vec<&'link Image<'static>>, Error> {
    let mut chosen = Vec::new();
    for images in source.code.images.chunk_by(|a, b| a.fat_binary == b.fat_binary) {
        let fitting: Vec<_> = images.iter().filter(|image| image.fits(job)).collect();
        if fitting.is_empty() {
            // These narrow the job. What a named object sets for this processor has done so already.
            chosen.extend(images.iter().filter(|image| {
                image.could_fit(job)
                    && (source.role != Role::Named || image.target.is_for_other_gpu(job))
            }));
        } else if images[0].fat_binary.is_some() {
            // As in nvlink, PTX for a closer GPU beats a cubin: `__CUDA_ARCH__` makes it other code.
            let rank = |image: &&Image| {
                let form = FAT_BINARY_FORMS.iter().position(|&form| form == image.content());
                let is_code = matches!(image.content(), Content::Ptx | Content::Elf);
                (is_code, Closeness::of(image, job), form)
            };
            chosen.extend(fitting.into_iter().max_by_key(rank));
        } else {
            chosen.extend(without_twins(source, fitting, job)?);
        }
    }
    Ok(chosen)
}

/// After `ld -r` a source has the images of several files, and only their symbols tell whether one for
/// another GPU is the twin of a closer one or the code of another file.
fn without_twins<'link>(
    source: Source<'link>,
    mut images: Vec<&'link Image<'static>>,
    job: &Target,
) -> Result<Vec<&'link Image<'static>>, Error> {
    let closeness = |image: &Image| Closeness::of(image, job);
    images.sort_by_key(|image| Reverse(closeness(image)));
    let mut groups = images.chunk_by(|a, b| closeness(a) == closeness(b));
    let mut kept = groups.next().unwrap_or_default().to_vec();
    // A member that is left to device code's needs is not read until it is needed.
    if !source.role.follows_host() {
        return Ok(kept);
    }
    let symbols = |image: &'link Image<'static>| {
        image.symbols().map_err(|error| Error::in_image(source.name(), &image.target, error))
    };
    for group in groups {
        let registered: HashSet<_> = source.code.entries.iter().map(|entry| entry.name).collect();
        let mut defined = HashSet::default();
        for image in &kept {
            defined.extend(
                symbols(image)?.iter().filter(|symbol| symbol.provides()).map(|symbol| symbol.name),
            );
        }
        for image in group {
            let mut adds_definition = false;
            let mut clashes = false;
            for symbol in symbols(image)? {
                let is_strong = symbol.is_strong_definition();
                if defined.contains(symbol.name) {
                    clashes |= is_strong;
                } else if is_strong || (symbol.provides() && registered.contains(symbol.name)) {
                    adds_definition = true;
                }
            }
            if adds_definition && !clashes {
                kept.push(image);
            }
        }
    }
    Ok(kept)
}

/// Removes each input for an older or generic GPU in whose place the program has another file for this
/// one. Fails if that would leave the image without something that the input registers.
pub(crate) fn drop_superseded(inputs: &mut Vec<JobInput>, job: &Target) -> Result<(), Error> {
    let closeness = |input: &JobInput| Closeness::of(input.image, job);
    if inputs.iter().all(|input| closeness(input).is_exact) {
        return Ok(());
    }
    let mut closest: HashMap<_, JobInput> = HashMap::default();
    for input in inputs.iter() {
        for symbol in input.symbols()?.iter().filter(|symbol| symbol.is_strong_definition()) {
            let best = closest.entry(symbol.name).or_insert(*input);
            if closeness(input) > closeness(best) {
                *best = *input;
            }
        }
    }
    let mut superseded = Vec::new();
    let mut defined = HashSet::default();
    for input in std::mem::take(inputs) {
        let symbols =
            input.symbols()?.iter().filter(|symbol| symbol.state != SymbolState::Undefined);
        let mut rivals = symbols
            .clone()
            .filter(|symbol| symbol.is_strong_definition())
            .map(|symbol| closest[symbol.name]);
        if let Some(rival) = rivals.find(|rival| closeness(rival) > closeness(&input)) {
            superseded.push((input, rival));
        } else {
            defined.extend(symbols.map(|symbol| symbol.name));
            inputs.push(input);
        }
    }
    for (input, rival) in superseded {
        let own: HashSet<_> = input.symbols()?.iter().map(|symbol| symbol.name).collect();
        let registered = input.registered()?;
        if let Some(lost) = registered
            .iter()
            .find(|entry| own.contains(entry.name) && !defined.contains(entry.name))
        {
            return Err(Error::SupersededEntry {
                job: Box::new(job.clone()),
                noun: lost.noun(),
                symbol: String::from_utf8_lossy(lost.name).into(),
                file: input.source.name().into(),
                target: Box::new(input.image.target.clone()),
                rival: rival.source.name().into(),
            });
        }
    }
    Ok(())
}
