//! Which CUDA toolkit wrote an image.

use std::fmt;

use bstr::ByteSlice;
use object::LittleEndian as LE;

use crate::bytes::{Field, Fields};
use crate::elf::Elf;
use crate::{Content, Image, ptx};

/// Cubins up to this ELF ABI version state their toolkit in `e_version`, and later ones in a note.
const LAST_ABI_WITHOUT_NOTE: u8 = 7;
const NOTE_SECTION: &str = ".note.nv.cuinfo";
const RELEASE_IN_NOTE: Field = Field::u32(28);
/// PTX 8.4 came with CUDA 12.4.
const MAJOR_AHEAD_OF_PTX: u32 = 4;

/// A release of the CUDA toolkit, such as 12.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct CudaRelease {
    pub major: u32,
    pub minor: u32,
}

impl CudaRelease {
    /// Reads the `12.4` that `text` starts with.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut numbers =
            text.split(|c| !c.is_ascii_digit()).map(|digits| digits.to_str().ok()?.parse().ok());
        Some(Self { major: numbers.next()??, minor: numbers.next()?? })
    }

    fn of_cubin(data: &[u8]) -> Option<Self> {
        let file = Elf::parse(data).ok().filter(|file| file.machine() == object::elf::EM_CUDA)?;
        let tenths = if file.header.e_ident.abi_version <= LAST_ABI_WITHOUT_NOTE {
            file.header.e_version.get(LE)
        } else {
            let data = file.contents_by_name(NOTE_SECTION)?;
            Fields { data, format: "a note" }.number(RELEASE_IN_NOTE).ok()? as u32
        };
        Some(Self { major: tenths / 10, minor: tenths % 10 })
    }
}

impl fmt::Display for CudaRelease {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl Image<'_> {
    /// The toolkit that wrote it, where that shows. For PTX it may be a release or two too early.
    pub fn cuda_release(&self) -> Option<CudaRelease> {
        match self.content() {
            Content::Elf => CudaRelease::of_cubin(self.bytes()),
            // Only nvcc records options, and only it always writes its toolkit's newest PTX.
            Content::Ptx if !self.ptxas_options.is_empty() => {
                let ptx = CudaRelease::parse(ptx::version(self.bytes()))?;
                Some(CudaRelease { major: ptx.major.checked_add(MAJOR_AHEAD_OF_PTX)?, ..ptx })
            }
            _ => None,
        }
    }
}
