//! Decides which kernels and variables the image of a job must keep. nvlink drops the rest, unless
//! device code uses them.

use bstr::ByteSlice;
use offlink_formats::{HostInfo, OffloadKind, SymbolState};

use crate::error::Error;
use crate::job::Job;
use crate::options::DeviceOptions;

/// A pattern that matches no kernel. With none at all, nvlink would keep them all.
const NO_KERNEL: &[u8] = b".";

/// The value for [`Job::kept`]. `find_host_uses` gives all that the link's host code may name, if that
/// can be told; it is called only for a job with nvcc's code.
pub fn kept(
    job: &Job,
    options: &DeviceOptions,
    find_host_uses: impl FnOnce() -> Option<HostInfo>,
) -> Result<Option<HostInfo>, Error> {
    // OpenMP's runtime looks up names that no table lists.
    let is_only_cuda = job.kinds.iter().eq([&OffloadKind::Cuda]);
    if !is_only_cuda || !job.inputs.iter().any(|input| input.is_from_nvcc()) {
        return Ok(None);
    }
    let mut kept = match listed_by_user(options) {
        Some(listed) => listed,
        None if options.has_flag("ignore-host-info") && !options.has_flag("use-host-info") => {
            return Ok(None);
        }
        None => match find_host_uses() {
            Some(uses) if uses != HostInfo::default() => uses,
            _ => return Ok(None),
        },
    };
    // As in nvlink: a library that launches nothing has its kernels for others.
    if kept.kernels().next().is_none() {
        kept.add_kernel(b"*");
    }
    for input in job.inputs.iter().filter(|input| !input.is_from_nvcc()) {
        for symbol in input.symbols()? {
            if symbol.state != SymbolState::Undefined && !symbol.function {
                kept.add_variable(symbol.name);
            }
        }
        for kernel in input.image.kernels().map_err(|error| input.unusable(error))? {
            kept.add_kernel(kernel.name);
        }
        for entry in &input.source.code.entries {
            kept.add_kernel(entry.name);
            kept.add_variable(entry.name);
        }
    }
    Ok(Some(kept))
}

/// nvlink's `--kernels-used` and `--variables-used`, which take the place of all host information.
fn listed_by_user(options: &DeviceOptions) -> Option<HostInfo> {
    let mut listed = HostInfo::default();
    let anywhere = |part: &[u8]| [b"*", part, b"*"].concat();
    for option in options.user_options() {
        for part in option.value_of("kernels-used").iter().flat_map(|list| list.split_str(",")) {
            listed.add_kernel(&anywhere(part));
        }
        for part in option.value_of("variables-used").iter().flat_map(|list| list.split_str(",")) {
            listed.add_variable(&anywhere(part));
        }
    }
    if listed == HostInfo::default() {
        return None;
    }
    listed.add_kernel(NO_KERNEL);
    Some(listed)
}
