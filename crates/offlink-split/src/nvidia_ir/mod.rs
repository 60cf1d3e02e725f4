//! Cuts a job of NVIDIA's LTO IR into pieces.
//!
//! Only nvlink can read that IR, so there are no slices. nvlink first writes each file as unoptimised PTX,
//! which shows its definitions and references. A piece is then some whole files, of which nvlink is told to
//! keep some kernels. What it writes is edited to own just what the plan says.
//!
//! ```text
//! PTX of each file -> Summary -> Program -> ties -> pieces        PTX of a piece -> PieceEdit -> ptxas
//! ```
//!
//! The optimiser takes a piece for the whole program: it folds a variable that it never sees written, and
//! drops the stores to one that it never sees read. [`Sharing`](program::Sharing) says what keeps each
//! kind of definition from that.
//!
//! Invariant: no I/O happens here, and the cut depends on its arguments alone.

mod edit;
mod fingerprint;
mod pieces;
mod program;
mod summary;
#[cfg(test)]
mod tests;
mod ties;
mod uses;

pub use self::edit::{Mismatch, PieceEdit};
pub use self::pieces::{Cut, Piece, cut};
pub use self::program::File;
pub use self::summary::Summary;
