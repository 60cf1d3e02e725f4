//! The edit that one file gets between two links of a program.

use fastrand::Rng;

use super::pool::{FILES, LIBRARY};

const NEW_KERNEL: &str = "KERNEL(added_kernel)\nstruct Added { double number; char text[3]; } added[2] = {};\n\
    MIX(added[x & 1].text[1] + \"added\"[x % 5]);\nEND_KERNEL\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    /// It changes the answer, and little of the code.
    Constant,
    /// They change OpenMP's names, and debug information.
    BlankLines,
    /// It comes before the others, with a type and a literal of its own.
    NewKernel,
    /// It changes the names of what is `static`.
    OtherCheckout,
}

impl Change {
    pub const ALL: [Self; 4] =
        [Self::Constant, Self::BlankLines, Self::NewKernel, Self::OtherCheckout];
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Edit {
    pub file: usize,
    pub change: Change,
    /// How far a constant or a line moves.
    distance: usize,
}

impl Edit {
    pub fn new(random: &mut Rng) -> Self {
        let change = Change::ALL[random.usize(..Change::ALL.len())];
        let files = if change == Change::NewKernel { LIBRARY } else { FILES };
        Self { file: random.usize(..files), change, distance: random.usize(1..1000) }
    }

    /// Tells the edited file's objects from all others of its variant.
    pub fn suffix(self) -> String {
        format!("-{:?}{}", self.change, self.distance)
    }

    pub fn apply(self, source: &str) -> String {
        const END_OF_DEFINITIONS: &str = "#pragma omp end declare target\n";
        match self.change {
            Change::Constant => {
                source.replacen("#define SALT (", &format!("#define SALT ({} + ", self.distance), 1)
            }
            Change::BlankLines => "\n".repeat(self.distance) + source,
            Change::NewKernel => {
                let (before, after) =
                    source.rsplit_once(END_OF_DEFINITIONS).expect("each file has it");
                [before, END_OF_DEFINITIONS, NEW_KERNEL, after].concat()
            }
            Change::OtherCheckout => source.into(),
        }
    }
}
