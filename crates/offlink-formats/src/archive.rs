//! Lists the members of a static archive (GNU, BSD or thin), and writes GNU archives.
//!
//! The `object` crate cannot read the `/NAME:OFFSET` members that GNU ar writes when it adds an
//! ordinary archive to a thin one, so the headers are walked here.

use bstr::ByteSlice;
use foldhash::HashMap;
use object::archive::{Header, MAGIC, TERMINATOR, THIN_MAGIC};

use crate::symbol::read_symbols;
use crate::{Chunks, Content};

const HEADER_SIZE: usize = size_of::<Header>();
/// No path is longer. Members can share a name, so without a limit memory could be quadratic.
const MAX_NAME: usize = 4096;

/// One file in an archive.
pub struct Member<'data> {
    /// Its name. Several members may share one.
    pub name: &'data [u8],
    /// Where its header starts.
    pub offset: usize,
    /// Where its contents are.
    pub location: Location<'data>,
}

/// Where the contents of a member are.
pub enum Location<'data> {
    /// In the archive itself.
    Inside(&'data [u8]),
    /// In the file of that name, relative to the archive.
    File,
    /// In the archive of that name, behind the header at this offset.
    OtherArchive(usize),
}

/// The members, without the symbol index: linkers differ on whether they trust it.
pub fn members(archive: &[u8]) -> impl Iterator<Item = Result<Member<'_>, String>> {
    let mut reader = Reader { archive, offset: MAGIC.len(), long_names: &[] };
    std::iter::from_fn(move || {
        while !archive.get(reader.offset..)?.trim_ascii_start().is_empty() {
            let offset = reader.offset;
            match reader.read() {
                Ok(None) => {}
                Ok(Some(member)) => return Some(Ok(member)),
                Err(what) => {
                    reader.offset = archive.len();
                    return Some(Err(format!(
                        "the archive is damaged or cut short ({what} at offset {offset})"
                    )));
                }
            }
        }
        None
    })
}

/// The names of the symbols in a GNU archive's index, each ended by a zero.
pub fn index_names(archive: &[u8]) -> Option<&[u8]> {
    let (header, rest) = object::pod::from_bytes::<Header>(archive.get(MAGIC.len()..)?).ok()?;
    let width = match header.name.trim_ascii_end() {
        b"/" => 4,
        b"/SYM64/" => 8,
        _ => return None,
    };
    let (count, rest) = rest.get(..number(&header.size)?)?.split_at_checked(width)?;
    let count = count.iter().fold(0usize, |count, &byte| count << 8 | usize::from(byte));
    rest.get(count.checked_mul(width)?..)
}

struct Reader<'data> {
    archive: &'data [u8],
    offset: usize,
    long_names: &'data [u8],
}

impl<'data> Reader<'data> {
    /// Steps over one header and its data. `None` if that is one of the archive's own tables.
    fn read(&mut self) -> Result<Option<Member<'data>>, &'static str> {
        let (offset, thin) = (self.offset, self.archive.starts_with(&THIN_MAGIC));
        let (header, rest) = object::pod::from_bytes::<Header>(&self.archive[offset..])
            .ok()
            .filter(|(header, _)| header.terminator == TERMINATOR)
            .ok_or("bad header")?;
        let field = header.name.trim_ascii_end();
        let is_table = matches!(field, b"/" | b"//" | b"/SYM64/" | [b'/', b'<', ..]);
        let stored = if thin && !is_table { 0 } else { number(&header.size).ok_or("bad size")? };
        let mut data = rest.get(..stored).ok_or("incomplete member")?;
        self.offset += HEADER_SIZE + stored.next_multiple_of(2);

        let mut inner_offset = None;
        let name = match field {
            b"//" => {
                self.long_names = data;
                return Ok(None);
            }
            _ if is_table => return Ok(None),
            [b'/', reference @ ..] => {
                let mut numbers = reference.split(|&c| c == b':').map(number);
                let name = numbers.next().flatten().and_then(|at| self.long_names.get(at..));
                inner_offset = numbers.next().flatten();
                name.ok_or("bad name")?
            }
            [b'#', b'1', b'/', length @ ..] if !length.is_empty() => {
                let name;
                (name, data) =
                    number(length).and_then(|n| data.split_at_checked(n)).ok_or("bad name")?;
                name
            }
            _ => field,
        };
        let name = &name[..name.len().min(MAX_NAME)];
        let name = &name[..name.find_byteset("\n\0").unwrap_or(name.len())];
        let location = match (thin, inner_offset) {
            (false, _) => Location::Inside(data),
            (true, None) => Location::File,
            (true, Some(offset)) => Location::OtherArchive(offset),
        };
        let member = Member { name: name.strip_suffix(b"/").unwrap_or(name), offset, location };
        Ok(Some(member).filter(|member| !member.name.starts_with(b"__.SYMDEF")))
    }
}

/// The digits that a field starts with. GNU ar may leave other characters behind them.
fn number(field: &[u8]) -> Option<usize> {
    field.split(|c| !c.is_ascii_digit()).next()?.to_str().ok()?.parse().ok()
}

/// A member to write.
pub struct NewMember<'data> {
    /// Its name.
    pub name: Vec<u8>,
    /// Its contents.
    pub contents: Chunks<'data>,
    /// The symbols that it defines.
    pub symbols: Vec<&'data [u8]>,
}

impl<'data> NewMember<'data> {
    /// A member with the symbols that an index lists for it. It need not be an object.
    pub fn new(name: Vec<u8>, bytes: &'data [u8]) -> Self {
        let mut symbols = Vec::new();
        if Content::of(bytes).is_object()
            && let Ok(Some(all)) = read_symbols(bytes)
        {
            symbols.extend(all.iter().filter(|symbol| symbol.provides()).map(|symbol| symbol.name));
        }
        Self { name, contents: bytes.into(), symbols }
    }
}

/// An archive with an index and without dates or owners, as `llvm-ar` writes it.
pub fn write(members: Vec<NewMember<'_>>) -> Chunks<'_> {
    let (mut long_names, mut body) = (Vec::new(), Chunks::default());
    let (mut known_names, mut offsets, mut symbols) = (HashMap::default(), Vec::new(), Vec::new());
    let mut has_index = false;
    for NewMember { name, contents, symbols: own } in members {
        offsets.extend(own.iter().map(|_| body.size()));
        symbols.extend(own.iter().flat_map(|name| name.iter().chain(&[0])));
        let start = contents.parts().next().unwrap_or_default();
        has_index |= Content::of(start).is_object();
        let field = match name.len() < 16 && !name.contains(&b'/') {
            true => [&name[..], b"/"].concat(),
            false => {
                let offset = known_names.entry(name).or_insert_with_key(|name| {
                    long_names.extend(name.iter().chain(b"/\n"));
                    long_names.len() - name.len() - 2
                });
                format!("/{offset}").into()
            }
        };
        let padding = &b"\n"[..contents.size() as usize % 2];
        body.push(header(&field, Some(644), contents.size()));
        body.append(contents);
        body.push(padding);
    }
    if !long_names.is_empty() {
        long_names.resize(long_names.len().next_multiple_of(2), b'\n');
        long_names.splice(..0, header(b"//", None, long_names.len() as u64));
    }
    let mut archive = Chunks::from(&MAGIC);
    if has_index {
        archive.push(index(&offsets, symbols, long_names.len()));
    }
    archive.push(long_names);
    archive.append(body);
    archive
}

/// The index of `symbols`, whose members start at `offsets` after the `gap` that follows it.
fn index(offsets: &[u64], symbols: Vec<u8>, gap: usize) -> Vec<u8> {
    // An index without symbols is padded, for Solaris.
    let names = if symbols.is_empty() { 4 } else { symbols.len() };
    let size = |width: usize| ((offsets.len() + 1) * width + names).next_multiple_of(2);
    let start = |width| (MAGIC.len() + HEADER_SIZE + size(width) + gap) as u64;
    let is_wide = offsets.last().is_some_and(|last| last + start(4) > u32::MAX.into());
    let (name, width) = if is_wide { ("/SYM64/", 8) } else { ("/", 4) };
    let mut bytes = header(name.as_bytes(), Some(0), size(width) as u64);
    for number in
        [offsets.len() as u64].into_iter().chain(offsets.iter().map(|at| at + start(width)))
    {
        bytes.extend(&number.to_be_bytes()[8 - width..]);
    }
    bytes.extend(symbols);
    bytes.resize(HEADER_SIZE + size(width), 0);
    bytes
}

fn header(name: &[u8], mode: Option<u32>, size: u64) -> Vec<u8> {
    let owner = mode.map_or(String::new(), |mode| format!("{0:<12}{0:<6}{0:<6}{mode}", 0));
    [name, &b" ".repeat(16 - name.len()), format!("{owner:32}{size:<10}`\n").as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(members: &[(&str, &str)]) -> Vec<u8> {
        let stored = members.iter().map(|(name, data)| {
            format!("{name:48}{:<10}`\n{data}{}", data.len(), "\n".repeat(data.len() % 2))
        });
        [MAGIC.to_vec(), stored.collect::<String>().into()].concat()
    }

    #[test]
    fn gnu_and_bsd_names_are_read() {
        let bytes = archive(&[
            ("/", "index"),
            ("//", "a very long name.o/\n"),
            ("/0", "one"),
            ("b.o/", "two!"),
            ("#1/8", "bsd.o\0\0\0three"),
        ]);
        let listed: Vec<_> = (members(&bytes).map(Result::unwrap))
            .map(|member| match member.location {
                Location::Inside(data) => format!("{}={}", member.name.as_bstr(), data.as_bstr()),
                _ => "outside".into(),
            })
            .collect();
        assert_eq!(listed, ["a very long name.o=one", "b.o=two!", "bsd.o=three"]);
    }

    #[test]
    fn a_cut_archive_is_an_error() {
        let bytes = archive(&[("a.o/", "contents")]);
        for length in MAGIC.len() + 1..bytes.len() {
            assert!(members(&bytes[..length]).any(|member| member.is_err()), "{length}");
        }
    }
}
