//! What offlink does to the output of a step. The cache has it as the tool wrote it.

use bstr::ByteSlice;
use offlink_formats::elf::{FillError, Placeholders, Twin, with_twins};
use offlink_formats::{HostInfo, Sm, fatbin, ptx, source_stamps, stand_in};
use offlink_split::nvidia_ir::{Mismatch, PieceEdit};

/// The change to a file between the step that writes it and whatever reads it.
#[derive(Clone, Debug)]
pub enum Finish {
    /// It is LLVM's PTX, whose variables are put in order.
    WholePtx,
    /// The same for a piece's, which is also kept from making ptxas look at source files. It keeps its placeholders.
    Ptx(Placeholders),
    /// It is the PTX of a piece of NVIDIA's LTO IR. It is also made to define just what the piece owns.
    IrPtx(PieceEdit),
    /// It is the cubin of such PTX, and gets its real names.
    Cubin(Placeholders),
    /// It is any other object, and gets its real names.
    Object {
        /// Those names.
        names: Placeholders,
        /// The functions that it has stand-ins for, which become weak.
        stood_in: Vec<&'static [u8]>,
        /// The kernels that are added to it.
        twins: Vec<Twin>,
    },
    /// It is an object with a probe, which it loses. It gets its real names too.
    Probed(Placeholders),
    /// It is such an object, and becomes the bitcode by which a stand-in is tried.
    Trial,
    /// It is the object of that bitcode, and becomes the stand-in.
    StandIn,
    /// It is a cubin, which nvlink is to get in an object with host information.
    WithHostInfo(HostInfo, Sm),
}

/// Why a file cannot be finished.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum FinishError {
    #[error(transparent)]
    Fill(#[from] FillError),
    #[error(transparent)]
    Format(#[from] offlink_formats::Error),
    #[error(transparent)]
    Piece(#[from] Mismatch),
}

impl Finish {
    /// The finished file.
    pub fn apply(&self, output: &[u8]) -> Result<Vec<u8>, FinishError> {
        match self {
            Self::WholePtx => Ok(ptx::with_sorted_variables(output)),
            Self::Ptx(_) => Ok(source_stamps::pin(&ptx::with_sorted_variables(output))),
            Self::Probed(names) => Ok(names.fill_object(&stand_in::without_probe(output)?)?),
            Self::Trial => Ok(stand_in::trial(output)?),
            Self::StandIn => Ok(stand_in::approved(output)?),
            Self::WithHostInfo(info, sm) => Ok(info.object_with(&fatbin::for_nvlink(output, *sm))?),
            Self::IrPtx(edit) => {
                Ok(source_stamps::pin(&ptx::with_sorted_variables(&edit.apply(output)?)))
            }
            Self::Object { names, stood_in, twins } => {
                let mut object = names.fill_object(output)?;
                if !stood_in.is_empty() {
                    object = stand_in::giving_way(&object, stood_in)?;
                }
                if !twins.is_empty() {
                    object = with_twins(&object, twins)?;
                }
                Ok(object)
            }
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
            Self::Ptx(names)
            | Self::Cubin(names)
            | Self::Object { names, .. }
            | Self::Probed(names) => names.fill_text(messages),
            Self::WholePtx | Self::IrPtx(_) | Self::WithHostInfo(..) => messages.into(),
            // A remark would be about code that is not the user's.
            Self::Trial | Self::StandIn => bstr::concat(
                messages.lines_with_terminator().filter(|line| line.contains_str("error")),
            ),
        }
    }
}
