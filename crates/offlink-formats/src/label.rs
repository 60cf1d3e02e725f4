//! The target that device code states of itself.
//!
//! lld writes whatever processor it is told, or none, and still succeeds. A runtime then refuses
//! the image or runs it on the wrong GPU, so every linked image is compared with its job.

use bstr::ByteSlice;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;
use offlink_bitcode::Bitcode;

use crate::amdgpu::TargetId;
use crate::elf::Elf;
use crate::{Arch, Content, Error, Family, Result, Sm, Target, Triple, ptx};

// A cubin's `e_flags`. CUDA 13 moved the number, and dropped the bit for `a`.
const ELFABIVERSION_CUDA_V1: u8 = 7;
const EF_CUDA_SM: u32 = 0xff;
const EF_CUDA_ACCELERATORS_V1: u32 = 0x800;
const EF_CUDA_SM_OFFSET: u32 = 8;

/// The target of a GPU's ELF file; `None` if it is for another kind of processor.
pub fn target_of(data: &[u8]) -> Result<Option<Target>> {
    let file = Elf::parse(data)?;
    let flags = file.header.e_flags(LE).0;
    let (triple, arch) = match file.machine() {
        elf::EM_AMDGPU => ("amdgcn", Arch::Amdgpu(TargetId::from_flags(flags))),
        elf::EM_CUDA => {
            let sm = if file.header.e_ident.abi_version <= ELFABIVERSION_CUDA_V1 {
                let suffix = if flags & EF_CUDA_ACCELERATORS_V1 != 0 { Some('a') } else { None };
                Sm { number: flags & EF_CUDA_SM, suffix }
            } else {
                Sm { number: (flags >> EF_CUDA_SM_OFFSET) & EF_CUDA_SM, suffix: None }
            };
            ("nvptx64", Arch::Nvptx(sm))
        }
        _ => return Ok(None),
    };
    Ok(Some(Target { triple: Triple::new(triple), arch }))
}

/// The same for code in any form. Bitcode names its processor only if all its functions agree.
pub(crate) fn target_of_any(data: &[u8]) -> Result<Option<Target>> {
    let parse =
        |triple: &[u8], arch: &[u8]| Target::parse(&triple.to_str_lossy(), &arch.to_str_lossy());
    match Content::of(data) {
        Content::Ptx => parse(b"nvptx64-nvidia-cuda", ptx::processor(data)).map(Some),
        Content::Spirv => parse(b"spirv64", b"").map(Some),
        Content::Bitcode => {
            let modules = Bitcode::parse(data)?.modules()?;
            let Some(module) = modules.first() else { return Ok(None) };
            let processors = module.attribute_values(b"target-cpu")?;
            let agreed =
                processors.first().filter(|first| processors.iter().all(|other| other == *first));
            parse(&module.triple, agreed.map_or(b"", Vec::as_slice)).map(Some)
        }
        _ => target_of(data),
    }
}

/// Checks that a linked `image` is labelled for `job`.
pub fn check(image: &[u8], job: &Target) -> Result<()> {
    if job.triple.family() == Family::Other || Content::of(image) == Content::Bitcode {
        return Ok(());
    }
    let label = target_of(image)?;
    let agrees = match (label.as_ref().map(|label| &label.arch), &job.arch) {
        (Some(Arch::Amdgpu(label)), Arch::Amdgpu(job)) => label.labels(job),
        (Some(Arch::Nvptx(label)), Arch::Nvptx(job)) => label.number == job.number,
        (None, _) => job.triple.family() == Family::Cpu,
        (Some(_), _) => label.as_ref().is_some_and(|label| label.triple == job.triple),
    };
    if agrees {
        return Ok(());
    }
    match label {
        Some(label) => Err(Error::WrongTarget(label.to_string())),
        None => Err(Error::NotGpuCode),
    }
}
