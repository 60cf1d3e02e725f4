//! The device link of clang's old HIP driver, which runs `lld` once for each GPU.
//!
//! The driver has unbundled the inputs, and will bundle and register the image. So this is a link with
//! one job and no host side. Whatever is not plainly such a link is left to the real lld.

pub mod hooks;
mod job;
pub mod leftovers;
pub mod names;

use std::time::Instant;

use offlink_extract::Inputs;
use offlink_formats::{OffloadKind, mark};
use offlink_run::signals;

use crate::context::{Link, Request};
use crate::device::plan::DeviceLink;
use crate::device_inputs::DeviceInputs;
use crate::diagnostic::Result;
use crate::host::linker::HostLinker;
use crate::host::triple;
use crate::selection::{Corrections, Selection};
use crate::{Outcome, files};

pub fn link(request: Request) -> Result<Outcome> {
    let start = Instant::now();
    let line = &request.command_line.host;
    let link = Link::new(request, triple::native(), HostLinker::new("".into(), line, None));
    let result = match job::read(line) {
        Ok(device_inputs) => {
            let span = tracing::info_span!("link");
            span.in_scope(|| write_image(&link, &device_inputs)).map(|()| Outcome::Done)
        }
        Err(reason) => {
            tracing::info!("the real lld links, whole and not cached, because of {reason}");
            // Any other caller finds nothing of offlink, not even a cache.
            if !offlink_run::driver_arguments().is_empty() && link.cache().is_some() {
                link.recorder.set_left_to_lld(format!("of {reason}"));
            }
            Ok(Outcome::NotNeeded)
        }
    };
    link.finish(start, result.is_ok());
    result
}

fn write_image(link: &Link, device_inputs: &DeviceInputs) -> Result<()> {
    signals::watch()?;
    let host_inputs = Inputs::default();
    let corrections = Corrections::initial(link.purpose, link.line, &host_inputs);
    let selection = Selection::new(link, &host_inputs, device_inputs, &corrections)
        .map_err(|rejected| rejected.error)?;
    let linked = DeviceLink::plan(link, &selection, device_inputs)?.run()?;
    link.console.messages(&linked.warnings);
    // All inputs have one target, and at least one is required, so there is one job.
    let image = mark::add_to_image(linked.images[0].bytes(), OffloadKind::Hip)?;
    files::replace(link.line.output(), &image)?;
    link.output.finish(false, false)
}
