//! What offlink does to the output of a step. The cache has it as the tool wrote it.

use offlink_formats::elf::{FillError, Placeholders};
use offlink_formats::{HostInfo, Sm, fatbin, source_stamps};

/// The change to a file between the step that writes it and whatever reads it.
#[derive(Clone, Debug)]
pub enum Finish {
    /// It is PTX, which is kept from making ptxas look at source files. It keeps its placeholders.
    Ptx(Placeholders),
    /// It is the cubin of such PTX, and gets its real names.
    Cubin(Placeholders),
    /// It is any other object, and gets its real names.
    Object(Placeholders),
    /// It is a cubin, which nvlink is to get in an object with host information.
    WithHostInfo(HostInfo, Sm),
}

impl Finish {
    /// The finished file.
    pub fn apply(&self, output: &[u8]) -> Result<Vec<u8>, FillError> {
        match self {
            Self::Ptx(_) => Ok(source_stamps::pin(output)),
            Self::Object(names) => names.fill_object(output),
            Self::WithHostInfo(info, sm) => Ok(info.object_with(&fatbin::for_nvlink(output, *sm))?),
            Self::Cubin(names) => {
                let mut cubin = names.fill_object(output)?;
                source_stamps::clear(&mut cubin)?;
                Ok(cubin)
            }
        }
    }

    /// The step's `messages`, with real names.
    pub fn apply_to_messages(&self, messages: &[u8]) -> Vec<u8> {
        match self {
            Self::Ptx(names) | Self::Cubin(names) | Self::Object(names) => {
                names.fill_text(messages)
            }
            Self::WithHostInfo(..) => messages.into(),
        }
    }
}
