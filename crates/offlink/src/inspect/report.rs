//! Reads all that is shown of a file.

use std::path::Path;

use offlink_extract::{FileOrMember, Problem, file_or_members};
use offlink_files::keep;
use offlink_formats::containers::{self, Container, Format};
use offlink_formats::{Content, Family, Image, Kernel, Target};
use offlink_link::diagnostic::Result;
use offlink_link::files::{self, in_file};
use rayon::prelude::*;

use super::options::Options;

/// All that is shown of one file.
pub struct Report<'a> {
    pub path: &'a Path,
    pub size: u64,
    pub images: Vec<ListedImage>,
}

pub struct ListedImage {
    /// Its place among all images of the file, from 0.
    pub number: usize,
    pub member: Option<&'static [u8]>,
    pub container: Container<'static>,
    pub image: Image<'static>,
    /// What it takes in the file. Images that are compressed together share that by their sizes.
    pub stored_size: u64,
    pub kernels: Option<Vec<Kernel<'static>>>,
}

/// What an image is.
pub struct ContentNames {
    pub name: &'static str,
    /// That of a file with it.
    pub extension: &'static str,
}

impl<'a> Report<'a> {
    pub fn of(path: &'a Path, options: &Options) -> Result<Self> {
        let bytes = files::read(path)?;
        let members = file_or_members(path, bytes)?;
        let by_member: Vec<_> = members.par_iter().with_min_len(16).map(images_in).collect();
        let mut images = Vec::new();
        for (member, found) in members.iter().zip(by_member) {
            images.extend(found.map_err(in_file(member.origin.as_str()))?);
        }
        for (number, found) in images.iter_mut().enumerate() {
            found.number = number;
        }
        if !options.arch.is_empty() {
            images.retain(|found| {
                options.arch.iter().any(|arch| is_named(&found.image.target, arch))
            });
        }
        if options.kernels || options.diff {
            let read: Vec<_> = images.par_iter().map(|found| found.image.kernels()).collect();
            for (found, kernels) in images.iter_mut().zip(read) {
                found.kernels = Some(kernels.map_err(|error| in_file(path)(found.blame(error)))?);
            }
        }
        Ok(Self { path, size: bytes.len() as u64, images })
    }

    pub fn device_size(&self) -> u64 {
        self.images.iter().map(|found| found.stored_size).sum()
    }
}

/// Whether `arch` is the name of `target`, with or without its features.
fn is_named(target: &Target, arch: &str) -> bool {
    let name = target.to_string();
    name == arch || name.split(':').next() == Some(arch)
}

fn images_in(input: &FileOrMember) -> std::result::Result<Vec<ListedImage>, Problem> {
    let mut found = Vec::new();
    for container in containers::find(input.bytes.clone()?, &keep)? {
        let images = container.images(&keep)?;
        let total: u64 = images.iter().map(|image| image.stored.len() as u64).sum();
        let share = (container.bytes.len() as f64 / total as f64).min(1.0);
        for image in images {
            let stored_size = (image.stored.len() as f64 * share) as u64;
            found.push(ListedImage {
                number: 0,
                member: input.member,
                container,
                image,
                stored_size,
                kernels: None,
            });
        }
    }
    Ok(found)
}

impl ListedImage {
    pub fn content(&self) -> ContentNames {
        let (name, extension) = match (self.image.content(), self.image.target.triple.family()) {
            (Content::Elf, Family::Nvptx) => ("cubin", "cubin"),
            (Content::Elf, _) => ("elf", "elf"),
            (Content::Bitcode, _) => ("bitcode", "bc"),
            (Content::Ptx, _) => ("ptx", "ptx"),
            (Content::Spirv, _) => ("spir-v", "spv"),
            (Content::NvidiaIr, _) => ("lto-ir", "ltoir"),
            (Content::Fatbin, _) => ("fatbin", "fatbin"),
            (Content::Empty, _) => ("empty", "bin"),
            _ => ("other", "bin"),
        };
        ContentNames { name, extension }
    }

    pub fn container_name(&self) -> &'static str {
        match self.container.format {
            Format::OffloadBinary => "offload binary",
            Format::Bundle | Format::BundleSection => "bundle",
            Format::Fatbin => "fat binary",
            Format::Bare => "none",
        }
    }

    pub fn blame(&self, problem: offlink_formats::Error) -> String {
        format!("image {} ({}): {problem}", self.number, self.image.target)
    }
}
