//! The result of the device side of a link.

use offlink_formats::Image;

/// What the device links have made.
#[derive(Default)]
pub struct Linked {
    /// One for each job and runtime.
    pub images: Vec<Image<'static>>,
    /// Those of a registration object that is among the inputs.
    pub earlier: Vec<Image<'static>>,
    /// What SYCL's linker has written for each job. Its images are also among the others.
    pub sycl_binaries: Vec<&'static [u8]>,
    /// A fat binary for each of CUDA's.
    pub cuda_fatbins: Vec<&'static [u8]>,
    /// What the tools have warned of.
    pub warnings: Vec<u8>,
}
