//! The bytes that each container starts with.

pub const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_BUNDLE: &[u8] = b"CCOB";
pub const FATBIN: &[u8] = b"\x50\xed\x55\xba";
pub const OFFLOAD_BINARY: &[u8] = b"\x10\xff\x10\xad";
pub const SPIRV: &[u8] = b"\x03\x02\x23\x07";
/// The MS-DOS header of a Windows program or DLL.
pub const WINDOWS_PROGRAM: &[u8] = b"MZ";
