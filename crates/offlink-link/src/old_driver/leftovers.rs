//! HIP code that the host linker takes and the old driver has not seen, such as an archive behind `-Wl,`.
//!
//! offlink links it into images of its own. Those cannot share a variable with the driver's.

use foldhash::HashSet;
use offlink_args::LinkerLine;
use offlink_formats::{OffloadKind, Symbol};
use offlink_plan::Job;

use super::hooks::DriverObject;
use crate::diagnostic::{Diagnostic, Result};
use crate::names::readable;

/// The constants by which AMD's libraries are configured.
const LIBRARY_CONSTANT: &[u8] = b"__oclc_";

/// Fails if a variable of `jobs` may be in the driver's images too.
pub fn check_apart(line: &LinkerLine, jobs: &[Job]) -> Result<()> {
    let mut jobs = jobs.iter().filter(|job| job.kinds.contains(&OffloadKind::Hip)).peekable();
    let driver = jobs.peek().and_then(|_| DriverObject::find(line));
    let Some(driver) = driver.filter(DriverObject::has_code) else { return Ok(()) };
    let mut exported = HashSet::default();
    for image in &driver.images {
        exported.extend(image.symbols()?.iter().map(|symbol| symbol.name));
    }
    let may_be_shared = |symbol: &&Symbol| {
        // An image does not show which of these it has.
        let is_unseen = symbol.provides() && symbol.weak && symbol.hidden && !symbol.omittable;
        !symbol.function
            && !symbol.name.starts_with(LIBRARY_CONSTANT)
            && (is_unseen || exported.contains(symbol.name))
    };
    for input in jobs.flat_map(|job| &job.inputs) {
        if let Some(symbol) = input.symbols()?.iter().find(may_be_shared) {
            let (file, variable) = (input.source.name(), readable(symbol.name));
            let message = format!("clang's old HIP driver has left {file} out of its device link");
            return Err(Diagnostic::new(message)
                .note(format!("linked apart, it would have a copy of its own of {variable}"))
                .help("add --offload-new-driver to the link command"));
        }
    }
    Ok(())
}
