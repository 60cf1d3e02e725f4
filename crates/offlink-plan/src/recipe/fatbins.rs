//! The steps that pack CUDA's linked images.

use std::cmp::Reverse;

use offlink_formats::Target;

use super::command::{Command, args};
use crate::ids::WorkFileId;
use crate::step::{Arg, Steps, Tool};

/// Compressing this many bytes takes about as long as compiling one.
const COMPRESSED_BYTES_PER_WEIGHT: u64 = 8;

impl Steps {
    /// Adds the steps that pack `cubins`, each with a guess at its size, and returns their fat
    /// binaries, to be joined. With one each, they are compressed in parallel and cached apart.
    pub fn add_fatbins(
        &mut self,
        mut cubins: Vec<(&Target, WorkFileId, u64)>,
        compress: bool,
    ) -> Vec<WorkFileId> {
        // Upstream's order.
        cubins.sort_by_cached_key(|(target, ..)| Reverse(target.to_string()));
        let mut fatbins = Vec::new();
        for (target, cubin, size) in cubins {
            let mut command =
                Command::new(Tool::Fatbinary, args!["-64", "--create", Arg::Output("")]);
            if compress {
                command.push("--compress-all");
                command.weight = size.div_ceil(COMPRESSED_BYTES_PER_WEIGHT);
            }
            // CUDA 13 dropped the older `--image`.
            let sm = target.to_string().replace("sm_", "");
            command.push(Arg::Input(format!("--image3=kind=elf,sm={sm},file="), cubin));

            let name = format!("{}.fatbin", self.files[cubin].name);
            let fatbin = self.produced(name, format!("the CUDA fat binary for {target}"));
            self.steps.push(command.into_step(None, target.to_string(), fatbin));
            fatbins.push(fatbin);
        }
        fatbins
    }
}
