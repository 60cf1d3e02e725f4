//! The report for scripts.

use bstr::ByteSlice;
use offlink_formats::{Kernel, OffloadKind};
use offlink_link::names::readable;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Found, Report};

pub fn of(reports: &[Report]) -> String {
    let file = |report: &Report| {
        json!({
            "file": report.path.to_string_lossy(), "bytes": report.size, "device_bytes": report.device_size(),
            "images": report.images.par_iter().with_min_len(16).map(image).collect::<Vec<_>>(),
        })
    };
    format!("{:#}\n", Value::from_iter(reports.iter().map(file)))
}

fn image(found: &Found) -> Value {
    let Found { number, member, container, image, stored_size, kernels } = found;
    json!({
        "number": number, "member": member.map(ByteSlice::to_str_lossy), "section": container.section.to_str_lossy(),
        "container": found.container_name(), "linked": container.is_linked,
        "kind": image.kind.map(OffloadKind::name), "triple": image.target.triple.as_str(),
        "arch": image.target.arch.to_string(), "content": found.content()[0], "producer": image.producer(),
        "bytes": image.size(), "stored_bytes": stored_size,
        "kernels": kernels.as_ref().map(|kernels| Value::from_iter(kernels.iter().map(kernel))),
    })
}

fn kernel(
    Kernel { name, code_size, registers, scalar_registers, shared, scratch }: &Kernel,
) -> Value {
    json!({
        "symbol": name.to_str_lossy(), "name": readable(name), "code_bytes": code_size, "registers": registers,
        "scalar_registers": scalar_registers, "shared_bytes": shared, "scratch_bytes": scratch,
    })
}
