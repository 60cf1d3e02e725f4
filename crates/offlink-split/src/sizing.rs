//! Finds the size of pieces at which a cut pays: smaller ones are compiled again sooner, but repeat more code.

use crate::reason::WholeReason;

/// The part of the work that the largest piece may have, if a cut is to pay.
const MAX_LARGEST_PERCENT: u64 = 90;
/// By how much pieces are made larger when they repeat too much.
const GROWTH_OF_PIECE_SIZE: u64 = 4;

/// Instructions to compile.
pub(crate) struct Work {
    pub of_largest_piece: u64,
    pub of_all_pieces: u64,
    /// That of the whole link.
    pub without_copies: u64,
}

/// A job in pieces of one size.
pub(crate) struct Trial<Pieces> {
    pub pieces: Pieces,
    pub work: Work,
    /// What to say if one of them has nearly all the work.
    pub reason_for_few: WholeReason,
}

/// The smallest pieces, from `piece_size` up, that together have at most `max_growth_percent` of the job's work.
pub(crate) fn smallest_pieces<Pieces>(
    mut piece_size: u64,
    max_growth_percent: u64,
    try_size: impl Fn(u64) -> Result<Trial<Pieces>, WholeReason>,
) -> Result<Pieces, WholeReason> {
    loop {
        let Trial { pieces, work, reason_for_few } = try_size(piece_size)?;
        if is_nearly_all(work.of_largest_piece, work.without_copies) {
            return Err(reason_for_few);
        }
        if work.of_all_pieces * 100 <= work.without_copies * max_growth_percent {
            return Ok(pieces);
        }
        // Some parts never share a piece, such as two archives, so no size may be enough.
        if piece_size > work.without_copies {
            return Err(WholeReason::TooManyCopies);
        }
        piece_size *= GROWTH_OF_PIECE_SIZE;
    }
}

/// Whether `part` is so much of `work` that doing the rest beside it gains nothing.
pub(crate) fn is_nearly_all(part: u64, work: u64) -> bool {
    part * 100 > work * MAX_LARGEST_PERCENT
}
