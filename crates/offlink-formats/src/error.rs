//! What can be wrong with some bytes.

/// The result of reading a format.
pub type Result<T> = std::result::Result<T, Error>;

/// What is wrong with some bytes. The caller adds whose bytes they are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)] // each has its message
pub enum Error {
    #[error(
        "{format} is cut short: it needs {length} bytes at offset {offset}, and has {size} in all"
    )]
    CutShort { format: &'static str, offset: u64, length: u64, size: usize },
    #[error("{format} {problem}")]
    BadField { format: &'static str, problem: String },
    #[error("it ends in the middle of {0}")]
    EndsInside(&'static str),
    #[error(transparent)]
    Bitcode(#[from] offlink_bitcode::Error),

    #[error("the file is damaged or cut short ({0})")]
    ReadObject(object::read::Error),
    #[error(transparent)]
    WriteObject(#[from] object::write::Error),
    #[error("a segment lies beyond its end")]
    SegmentOutsideFile,
    #[error("a pointer leads outside the file")]
    PointerOutsideFile,
    #[error("the name of a kernel lies outside the file")]
    NameOutsideFile,
    #[error("it has no section headers, so its kernels cannot be found")]
    NoSectionHeaders,
    #[error("the kernels' metadata is damaged ({0})")]
    BadKernelMetadata(String),
    #[error("no stand-in can be made for a function: {0}")]
    NoStandIn(&'static str),
    #[error("a kernel cannot be copied: {0}")]
    NoTwin(&'static str),

    #[error("the archive is damaged or cut short ({problem} at offset {offset})")]
    BadArchive { problem: &'static str, offset: usize },
    #[error("the bundle is cut short: {id:.200} has no end")]
    UnendedBundleEntry { id: String },

    #[error("a compressed image is damaged ({0})")]
    BadCompression(String),
    #[error("a compressed image does not hold the {claimed} bytes that it claims")]
    WrongDecompressedSize { claimed: u64 },
    #[error("a compressed image claims {claimed} bytes; the limit is {limit}")]
    DecompressedSizeTooLarge { claimed: u64, limit: u64 },

    #[error("{0:.99?} is not the name of a target")]
    BadTargetName(String),
    #[error("'{text}' is not an AMDGPU target id: {problem}")]
    BadTargetId { text: String, problem: &'static str },
    #[error("it is labelled {0}")]
    WrongTarget(String),
    #[error("it is not code for a GPU")]
    NotGpuCode,

    #[error("only 64-bit little-endian hosts can have device code")]
    UnsupportedHost,
    #[error("it is a bundle with no host object in it, which no host linker reads")]
    BundleAsObject,
    #[error(
        "a relocatable link has run together the device code of several objects from clang's old \
         driver; link those objects, or an archive of them"
    )]
    ConcatenatedBundles,
}

impl From<object::read::Error> for Error {
    fn from(error: object::read::Error) -> Self {
        Self::ReadObject(error)
    }
}
