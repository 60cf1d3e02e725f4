//! The change that would let a job be cut or cached, or spare it some kernels.
//!
//! Reasons are known by their words, as the cache keeps a job's reason as text.

use offlink_extract::Doubt;

use super::Obstacle;

/// How a reason starts if the user has only to drop an option.
pub(super) const OPTION: &str = "of the option ";

/// The first row whose words are in a reason counts.
const HELP: &[(&str, &str)] = &[
    (OPTION, "leave that option out of the links that you wait for"),
    ("of the variable ", "unset that variable"),
    ("of pointers to functions", "call such functions directly, or through a template argument"),
    ("OFFLINK_SPLIT is off", "unset OFFLINK_SPLIT"),
    ("an optimisation record", "link without -fsave-optimization-record"),
    ("its image is bitcode", "link without -fopenmp-target-jit"),
    ("through clang", "give --device-compiler only the options that offlink translates"),
    ("a script or launcher", "point OFFLINK_CLANG or --cuda-path at the real tools"),
    ("a script", "give the device linker the script's files and options directly"),
    ("a thin archive", "make that archive without ar's T"),
    ("without a soname", "link that library with -soname"),
    ("a library of machine code", "rebuild that library with -flto"),
    (" has machine code", "if clang compiled it, compile it with -foffload-lto"),
    (" has no index of its symbols", "run llvm-ranlib on it"),
    (" is compiled for ThinLTO", "compile it with -foffload-lto=full"),
    (" uses buffered printf", "compile it with -mprintf-kind=hostcall"),
    (" has assembly code outside functions", "move that code into a function"),
    (" differ in the module flag ", "compile both with the same options"),
    (" differ in their triple", "compile both with the same compiler and options"),
    (" are compiled with different options", "compile both with the same options"),
    ("only the first is compiled with -foffload-lto", "compile both with -foffload-lto"),
    (" has a section of its own choice", "remove its section attribute"),
    (" is a common symbol", "compile with -fno-common"),
    (" is from an LLVM that offlink", "use a newer offlink"),
    ("LLVM 19 may ", "use LLVM 20 or later"),
    ("its work would be in one piece", "divide its largest kernel"),
    ("repeat too much code", "mark the large functions that many kernels call as noinline"),
    ("failed or warned before", "link with OFFLINK_CACHE=off OFFLINK_LOG=info to see why"),
];

pub(super) fn obstacle(because: String) -> Obstacle {
    let help = HELP.iter().find(|(words, _)| because.contains(words));
    Obstacle { help: help.map(|&(_, help)| help.into()), because }
}

pub(super) fn of_doubt(doubt: &Doubt) -> Obstacle {
    let help = match doubt {
        Doubt::NoCollection => "compile with -ffunction-sections, and link with -Wl,--gc-sections",
        Doubt::TurnedOff => "unset OFFLINK_UNUSED_KERNELS",
        Doubt::Lto(_) => "compile it with -fno-lto; -foffload-lto can stay",
        _ => return Obstacle { because: doubt.to_string(), help: None },
    };
    Obstacle { because: doubt.to_string(), help: Some(help.into()) }
}

#[cfg(test)]
mod tests {
    use offlink_plan::Uncacheable;
    use offlink_plan::split::WholeReason::*;

    use super::*;

    /// A reason that is reworded must not lose its help.
    #[test]
    fn each_row_has_a_reason() {
        let x = || String::from("x");
        let whole = [
            Option(x()),
            FunctionPointers(x()),
            Off,
            OptimisationRecord,
            BitcodeImage,
            ThroughClang,
            Script,
            DeviceLibrary,
            MachineCode(x()),
            ArchiveWithoutIndex(x()),
            ThinLto(x()),
            BufferedPrintf(x()),
            ModuleAssembly(x()),
            ModuleFlag { first: x(), second: x(), flag: x() },
            DataLayouts(x(), x()),
            NvvmOptions(x(), x()),
            ConstructorOrder(x(), x()),
            Section { name: x(), file: x() },
            Common(x()),
            UntestedVersion(x()),
            DynamicGroupMemory(x()),
            OnePiece,
            TooManyCopies,
            FailedBefore,
        ];
        let uncached = [Uncacheable::ThinArchive, Uncacheable::MissingSoname];
        let reasons =
            whole.iter().map(ToString::to_string).chain(uncached.map(|it| it.to_string()));
        let found = Vec::from_iter(reasons.map(|reason| obstacle(reason).help.unwrap()));
        // The scheduler has these two, and an end-to-end test sees them.
        let is_of_scheduler =
            |words: &str| words.contains("variable") || words.contains("launcher");
        for (words, help) in HELP {
            assert!(is_of_scheduler(words) || found.contains(&help.to_string()), "{words}");
        }
        assert_eq!(obstacle(Small.to_string()).help, None);
    }
}
