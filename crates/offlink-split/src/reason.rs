//! Why a job is not cut.

/// Why a job stays whole. Each message completes "whole, because ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)] // the messages say it
pub enum WholeReason {
    #[error("OFFLINK_SPLIT is off")]
    Off,
    #[error("it is small")]
    Small,
    #[error("its work would be in one piece")]
    OnePiece,
    #[error("its pieces would repeat too much code")]
    TooManyCopies,
    #[error("of pointers to functions, such as {0}")]
    FunctionPointers(String),
    #[error("its pieces have failed or warned before")]
    FailedBefore,
    #[error("{0}")]
    Panic(String),

    #[error("of the option {0}")]
    Option(String),
    #[error("its image is bitcode")]
    BitcodeImage,
    #[error("an optimisation record is asked for")]
    OptimisationRecord,
    #[error("the device linker is given a script")]
    Script,
    #[error("the device linker is given a library of machine code")]
    DeviceLibrary,
    #[error("it is linked through clang")]
    ThroughClang,
    #[error("a member of a host archive is linked in for {0}")]
    ArchiveMember(String),
    #[error("several members of device libraries offer {0}")]
    ContestedName(String),
    #[error("{0} has no index of its symbols")]
    ArchiveWithoutIndex(String),

    #[error("a dry run does not have nvlink read its LTO IR")]
    NotScanned,
    #[error("nvlink cannot show what is in {0}")]
    ScanFailed(String),
    #[error("{0} and {1} are compiled with different options")]
    NvvmOptions(String, String),
    #[error("{file} has the PTX directive {directive}")]
    PtxDirective { file: String, directive: String },
    #[error("device code refers to the kernel {0}")]
    KernelReference(String),
    #[error("device code needs {0}, which no LTO IR defines")]
    OutsideIr(String),

    #[error("{0} has machine code")]
    MachineCode(String),
    #[error("{file}: {error}")]
    Unreadable { file: String, error: offlink_bitcode::Error },
    #[error("{0} has several modules")]
    SeveralModules(String),
    #[error("{0} is from an LLVM that offlink does not split for")]
    UntestedVersion(String),
    #[error("{0} is compiled for ThinLTO")]
    ThinLto(String),
    #[error("{0} has assembly code outside functions")]
    ModuleAssembly(String),
    #[error("{file} has assembly code that uses {word}")]
    InlineAssembly { file: String, word: String },
    #[error("{0} uses buffered printf")]
    BufferedPrintf(String),
    #[error("{0} has a texture, a surface or a managed variable")]
    Annotated(String),

    #[error("{name} in {file} is thread-local")]
    ThreadLocal { name: String, file: String },
    #[error("{name} in {file} is a managed variable")]
    Managed { name: String, file: String },
    #[error("{name} in {file} has an assembler name")]
    AssemblerName { name: String, file: String },
    #[error("{name} in {file} has a section of its own choice")]
    Section { name: String, file: String },
    #[error("{name} in {file} concerns the whole program")]
    WholeProgram { name: String, file: String },
    #[error("{name} in {file} is a list that offlink does not know")]
    UnknownList { name: String, file: String },

    #[error("{0} and {1} differ in their triple or data layout")]
    DataLayouts(String, String),
    #[error("{first} and {second} differ in the module flag {flag}")]
    ModuleFlag { first: String, second: String, flag: String },
    #[error("{0} is defined twice")]
    DefinedTwice(String),
    #[error("{0} is a common symbol")]
    Common(String),
    #[error("members of device libraries define {0} in different ways")]
    RivalMembers(String),
    #[error("{0} and {1} are members of device libraries, and both have constructors")]
    MemberConstructors(String, String),
    #[error("files disagree on what is in the COMDAT group of {0}")]
    Comdat(String),
    #[error("files disagree on the memory that {0} is in")]
    AddressSpaces(String),
    #[error("files disagree on the size of {0}")]
    Sizes(String),
    #[error("of the alias {0}")]
    Alias(String),
    #[error("printf is left to the code generator")]
    UndefinedPrintf,
    #[error("several constructors use {0}")]
    Constructors(String),
    #[error("{0} and {1} have constructors, and only the first is compiled with -foffload-lto")]
    ConstructorOrder(String, String),
    #[error("LLVM 19 may not tell {0} where its extern __shared__ memory is")]
    DynamicGroupMemory(String),
    #[error("LLVM 19 may misplace {0}, as that __shared__ memory is reached through a pointer")]
    GroupMemoryBehindPointer(String),
}
