//! The options of `lld-link` that matter to offlink: `/name:value` or `-name:value`, in any case.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::linker_options::Parsed;
use crate::{Meaning, os};

/// Reads one argument.
pub(crate) fn parse(argument: &OsStr) -> Parsed<'_> {
    let bytes = argument.as_bytes();
    let body = bytes.strip_prefix(b"/").or(bytes.strip_prefix(b"-"));
    let (name, value) =
        body.map_or((&b""[..], bytes), |body| body.split_once_str(":").unwrap_or((body, b"")));
    // A path from the root looks like an option, but its first part is followed by a slash.
    if body.is_none() || bytes[0] == b'/' && name.find_byteset("/.").is_some() {
        return Parsed { meaning: Meaning::File, value: Some(argument), length: 1 };
    }
    let (meaning, value) = match &name.to_ascii_lowercase()[..] {
        b"out" => (Meaning::Output, value),
        b"libpath" => (Meaning::SearchDirectory, value),
        b"defaultlib" => (Meaning::Library, value),
        b"wholearchive" if value.is_empty() => (Meaning::AllWholeArchives, value),
        b"wholearchive" => (Meaning::WholeLibrary, value),
        b"include" => (Meaning::Undefined, value),
        b"export" => (Meaning::Undefined, exported_symbol(value)),
        b"entry" => (Meaning::Entry, value),
        b"dll" => (Meaning::Shared, value),
        b"start-lib" => (Meaning::StartLib, value),
        b"end-lib" => (Meaning::EndLib, value),
        b"help" | b"?" | b"-version" => (Meaning::Query, value),
        _ => (Meaning::Other, value),
    };
    Parsed { meaning, value: Some(os(value)), length: 1 }
}

/// In `NAME[=SYMBOL][,ATTRIBUTES]`.
fn exported_symbol(value: &[u8]) -> &[u8] {
    let names = value.split_str(",").next().unwrap_or(value);
    names.rsplit_str("=").next().unwrap_or(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_told_from_paths() {
        for (argument, meaning, value) in [
            ("/OUT:a.exe", Meaning::Output, "a.exe"),
            ("-libpath:/a:b", Meaning::SearchDirectory, "/a:b"),
            ("/out/a.obj", Meaning::File, "/out/a.obj"),
            ("-LTCG", Meaning::Other, ""),
            ("-link", Meaning::Other, ""),
            ("/export:f=g,DATA", Meaning::Undefined, "g"),
            ("k.lib", Meaning::File, "k.lib"),
        ] {
            let parsed = parse(argument.as_ref());
            assert_eq!(
                (parsed.meaning, parsed.value),
                (meaning, Some(value.as_ref())),
                "{argument}"
            );
        }
    }
}
