//! `offlink inspect`: the device code in any file, and what it adds to the file's size.

mod json;
mod table;

use std::path::{Path, PathBuf};

use offlink_extract::{Part, parts};
use offlink_files::keep;
use offlink_formats::containers::{self, Container, Format};
use offlink_formats::{Chunks, Content, Family, Image, Kernel};
use offlink_link::diagnostic::Result;
use offlink_link::files::{self, in_file};
use rayon::prelude::*;

use crate::terminal::print;

#[derive(clap::Args)]
pub struct Options {
    /// Objects, archives, bundles, fat binaries, libraries or programs
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// List each image's kernels, with their registers, shared memory and scratch
    #[arg(long)]
    kernels: bool,
    /// Show only what takes the space: by target, by archive member, and with --kernels by kernel
    #[arg(long)]
    sizes: bool,
    /// Take only the images for this architecture, such as sm_90 or gfx90a; may be repeated
    #[arg(long, value_name = "ARCH")]
    arch: Vec<String>,
    /// Write each image, decompressed, to DIR/FILE.NUMBER.ARCH.EXTENSION
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// All that is shown of one file.
struct Report<'a> {
    path: &'a Path,
    size: u64,
    images: Vec<Found>,
}

struct Found {
    /// Its place among all images of the file, from 0.
    number: usize,
    member: Option<&'static [u8]>,
    container: Container<'static>,
    image: Image<'static>,
    /// What it takes in the file. Images that are compressed together share that by their sizes.
    stored_size: u64,
    kernels: Option<Vec<Kernel<'static>>>,
}

pub fn run(options: &Options) -> Result<()> {
    let reports: Vec<Report> =
        options.files.iter().map(|path| Report::of(path, options)).collect::<Result<_>>()?;
    if let Some(folder) = &options.extract {
        extract(&reports, folder)?;
    }
    match options.json {
        true => print(json::of(&reports)),
        false => print(
            reports.iter().map(|report| table::of(report, options)).collect::<Vec<_>>().join("\n"),
        ),
    }
    Ok(())
}

impl<'a> Report<'a> {
    fn of(path: &'a Path, options: &Options) -> Result<Self> {
        let bytes = files::read(path)?;
        let found: Vec<_> =
            parts(path, bytes)?.into_par_iter().with_min_len(16).map(images_in).collect();
        let mut images: Vec<Found> =
            found.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        images.iter_mut().enumerate().for_each(|(number, found)| found.number = number);
        images.retain(|found| {
            let arch = found.image.target.to_string();
            options.arch.is_empty()
                || options
                    .arch
                    .iter()
                    .any(|wanted| arch == *wanted || arch.split(':').next() == Some(wanted))
        });
        if options.kernels {
            let read: Vec<_> = images.par_iter().map(|found| found.image.kernels()).collect();
            for (found, kernels) in images.iter_mut().zip(read) {
                found.kernels = Some(kernels.map_err(|error| in_file(path)(found.blame(error)))?);
            }
        }
        Ok(Self { path, size: bytes.len() as u64, images })
    }

    fn device_size(&self) -> u64 {
        self.images.iter().map(|found| found.stored_size).sum()
    }
}

fn images_in(part: Part) -> Result<Vec<Found>> {
    let read = || {
        let mut found = Vec::new();
        for container in
            containers::find(part.bytes.clone().map_err(offlink_formats::Error)?, &keep)?
        {
            let images = container.images(&keep)?;
            let total: u64 = images.iter().map(|image| image.stored.len() as u64).sum();
            let share = (container.bytes.len() as f64 / total as f64).min(1.0);
            found.extend(images.into_iter().map(|image| {
                let stored_size = (image.stored.len() as f64 * share) as u64;
                Found {
                    number: 0,
                    member: part.member,
                    container,
                    image,
                    stored_size,
                    kernels: None,
                }
            }));
        }
        offlink_formats::Result::Ok(found)
    };
    read().map_err(in_file(&part.origin))
}

impl Found {
    /// What the image is, and the extension of a file with it.
    fn content(&self) -> [&'static str; 2] {
        match (self.image.content(), self.image.target.triple.family()) {
            (Content::Elf, Family::Nvptx) => ["cubin", "cubin"],
            (Content::Elf, _) => ["elf", "elf"],
            (Content::Bitcode, _) => ["bitcode", "bc"],
            (Content::Ptx, _) => ["ptx", "ptx"],
            (Content::Spirv, _) => ["spir-v", "spv"],
            (Content::NvidiaIr, _) => ["lto-ir", "ltoir"],
            (Content::Fatbin, _) => ["fatbin", "fatbin"],
            (Content::Empty, _) => ["empty", "bin"],
            _ => ["other", "bin"],
        }
    }

    fn container_name(&self) -> &'static str {
        match self.container.format {
            Format::OffloadBinary => "offload binary",
            Format::Bundle | Format::BundleSection => "bundle",
            Format::Fatbin => "fat binary",
            Format::Bare => "none",
        }
    }

    fn blame(&self, problem: offlink_formats::Error) -> String {
        format!("image {} ({}): {problem}", self.number, self.image.target)
    }
}

fn extract(reports: &[Report], folder: &Path) -> Result<()> {
    let mut outputs = indexmap::IndexMap::new();
    for report in reports {
        let contents: Vec<_> =
            report.images.par_iter().map(|found| found.image.checked_bytes()).collect();
        for (found, bytes) in report.images.iter().zip(contents) {
            let mut name = report.path.file_name().unwrap_or_default().to_owned();
            name.push(
                format!(".{}.{}.{}", found.number, found.image.target, found.content()[1])
                    .replace(':', "_"),
            );
            let bytes = bytes.map_err(|error| in_file(report.path)(found.blame(error)))?;
            if outputs.insert(folder.join(name), Chunks::from(bytes)).is_some() {
                return Err(in_file(report.path)(
                    "another input has the same name; extract them to two folders",
                ));
            }
        }
    }
    std::fs::create_dir_all(folder).map_err(in_file(folder))?;
    files::replace_all(outputs.iter().map(|(path, contents)| (path.as_path(), contents)))
}
