//! The report for scripts. `docs/json.md` describes it.

use std::borrow::Cow;

use bstr::ByteSlice;
use offlink_formats::OffloadKind;
use offlink_link::names::readable;
use rayon::prelude::*;
use serde::Serialize;

use super::report::{ListedImage, Report};

#[derive(Serialize)]
pub struct File<'a> {
    bytes: u64,
    device_bytes: u64,
    file: Cow<'a, str>,
    images: Vec<Image<'a>>,
}

#[derive(Serialize)]
struct Image<'a> {
    arch: String,
    bytes: u64,
    container: &'static str,
    content: &'static str,
    kernels: Option<Vec<Kernel<'a>>>,
    kind: Option<&'static str>,
    linked: bool,
    member: Option<Cow<'a, str>>,
    number: usize,
    producer: Option<String>,
    section: Cow<'a, str>,
    stored_bytes: u64,
    triple: &'a str,
}

#[derive(Serialize)]
pub struct Kernel<'a> {
    code_bytes: Option<u64>,
    name: String,
    registers: Option<u64>,
    scalar_registers: Option<u64>,
    scratch_bytes: Option<u64>,
    shared_bytes: Option<u64>,
    spills: Option<u64>,
    symbol: Cow<'a, str>,
}

impl<'a> File<'a> {
    pub fn of(report: &'a Report) -> Self {
        Self {
            bytes: report.size,
            device_bytes: report.device_size(),
            file: report.path.to_string_lossy(),
            images: report.images.par_iter().with_min_len(16).map(Image::of).collect(),
        }
    }
}

impl<'a> Image<'a> {
    fn of(listed: &'a ListedImage) -> Self {
        let ListedImage { number, member, container, image, stored_size, kernels } = listed;
        Self {
            arch: image.target.arch.to_string(),
            bytes: image.size(),
            container: listed.container_name(),
            content: listed.content().name,
            kernels: kernels.as_ref().map(|kernels| kernels.iter().map(Kernel::of).collect()),
            kind: image.kind.map(OffloadKind::name),
            linked: container.is_linked,
            member: member.map(ByteSlice::to_str_lossy),
            number: *number,
            producer: image.producer(),
            section: container.section.to_str_lossy(),
            stored_bytes: *stored_size,
            triple: image.target.triple.as_str(),
        }
    }
}

impl<'a> Kernel<'a> {
    pub fn of(kernel: &offlink_formats::Kernel<'a>) -> Self {
        Self {
            code_bytes: kernel.code_size,
            name: readable(kernel.name),
            registers: kernel.registers,
            scalar_registers: kernel.scalar_registers,
            scratch_bytes: kernel.scratch,
            shared_bytes: kernel.shared,
            spills: kernel.spills,
            symbol: kernel.name.to_str_lossy(),
        }
    }
}
