//! Finds the kernels and variables of nvcc's objects that the host code of a link may use.
//!
//! nvcc's objects list what they name. Of any other object nvlink knows nothing, and with one among its
//! inputs it keeps everything. A host link always has such objects, though `nvcc -dlink` need not have
//! been given them. So where nothing outside the link can name a kernel, their symbols are read instead.

use std::path::Path;

use foldhash::HashSet;
use offlink_extract::{GCC_LTO_MARK, Inputs, Unit};
use offlink_formats::{HostInfo, SymbolState, read_symbols};
use offlink_plan::DeviceOptions;
use rayon::prelude::*;

use crate::context::{Link, Purpose};

/// How the names start of the files that drivers add to a host link. They use no kernel of the user's.
#[rustfmt::skip]
const OF_THE_DRIVER: [&str; 29] = [
    "crt1.o", "Scrt1.o", "rcrt1.o", "gcrt1.o", "crti.o", "crtn.o", "crtbegin", "crtend.o", "crtendS.o",
    "crtfastmath.o", "crtoffload", "clang_rt.", "libclang_rt.", "libgcc.a", "libgcc_eh.a", "libc.a",
    "libc_nonshared.a", "libm.a", "libm-2.", "libmvec.a", "libstdc++", "libc++.a", "libc++abi.a", "libunwind.a",
    "libpthread.a", "librt.a", "libdl.a", "libcudart_static.a", "libculibos.a",
];

/// `None` if it may use any.
pub fn find(link: &Link, inputs: &Inputs, options: &DeviceOptions) -> Option<HostInfo> {
    let is_host_link = matches!(link.purpose, Purpose::Wrapper | Purpose::Linker);
    let reads_symbols = options.has_flag("use-host-info")
        || is_host_link && !link.options.as_nvcc && !link.line.exports_symbols();
    let mut uses = HostInfo::default();
    let (mut listing, mut others) = (Vec::new(), Vec::new());
    for unit in inputs.units.iter().filter(|unit| !is_host_link || !is_of_the_driver(unit)) {
        match HostInfo::read(unit.bytes).filter(|_| unit.code.is_only_from_nvcc()) {
            Some(info) => {
                uses.merge(info);
                listing.push(unit.bytes);
            }
            None if reads_symbols => others.push(unit.bytes),
            None => return None,
        }
    }
    if reads_symbols {
        let shared = inputs.libraries.iter().filter(|library| library.shared);
        others.extend(shared.map(|library| library.bytes));
        let referred_to = references(&others)?;
        for object in listing {
            uses.add_registered_among(object, |name| referred_to.contains(name)).ok()?;
        }
    }
    Some(uses)
}

fn is_of_the_driver(unit: &Unit) -> bool {
    let path = Path::new(unit.origin.archive().unwrap_or(unit.origin.as_str()));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    OF_THE_DRIVER.iter().any(|start| name.starts_with(start)) && !unit.matters()
}

/// The symbols that `files` take from others; `None` if one cannot be read.
fn references(files: &[&'static [u8]]) -> Option<HashSet<&'static [u8]>> {
    let of_file = |file: &&'static [u8]| {
        let mut symbols = read_symbols(file).ok()??;
        if symbols.iter().any(|symbol| symbol.name == GCC_LTO_MARK) {
            return None;
        }
        symbols.retain(|symbol| symbol.state == SymbolState::Undefined || symbol.weak);
        Some(symbols)
    };
    let symbols: Option<Vec<_>> = files.par_iter().with_min_len(16).map(of_file).collect();
    Some(symbols?.into_iter().flatten().map(|symbol| symbol.name).collect())
}
