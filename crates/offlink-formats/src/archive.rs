//! Lists the members of a static archive (GNU, BSD or thin), and writes GNU archives.
//!
//! The `object` crate cannot read the `/NAME:OFFSET` members that GNU ar writes when it adds an
//! ordinary archive to a thin one, so the headers are walked here.

use bstr::ByteSlice;
use foldhash::HashMap;
use object::archive::{Header, MAGIC, TERMINATOR, THIN_MAGIC};

use crate::{Chunks, Content, Error, read_symbols};

const HEADER_SIZE: usize = size_of::<Header>();
/// No path is longer. Members can share a name, so without a limit memory could be quadratic.
const MAX_NAME: usize = 4096;
/// The room for a name in a header.
const NAME_SIZE: usize = 16;
/// The mode of a written member, in the octal digits that a header has.
const FILE_MODE: &str = "644";

// The names of an archive's own tables.
const INDEX: &[u8] = b"/";
const INDEX_64: &[u8] = b"/SYM64/";
const LONG_NAMES: &[u8] = b"//";
const BSD_INDEX: &[u8] = b"__.SYMDEF";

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
pub fn members(archive: &[u8]) -> impl Iterator<Item = Result<Member<'_>, Error>> {
    let mut reader = Reader { archive, offset: MAGIC.len(), long_names: &[] };
    std::iter::from_fn(move || {
        while !archive.get(reader.offset..)?.trim_ascii_start().is_empty() {
            let offset = reader.offset;
            match reader.read() {
                Ok(None) => {}
                Ok(Some(member)) => return Some(Ok(member)),
                Err(problem) => {
                    reader.offset = archive.len();
                    return Some(Err(Error::BadArchive { problem, offset }));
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
        INDEX => size_of::<u32>(),
        INDEX_64 => size_of::<u64>(),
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
        let offset = self.offset;
        let thin = self.archive.starts_with(&THIN_MAGIC);
        let (header, rest) = object::pod::from_bytes::<Header>(&self.archive[offset..])
            .ok()
            .filter(|(header, _)| header.terminator == TERMINATOR)
            .ok_or("bad header")?;
        let field = header.name.trim_ascii_end();
        let is_table = matches!(field, INDEX | LONG_NAMES | INDEX_64 | [b'/', b'<', ..]);
        let stored = if thin && !is_table { 0 } else { number(&header.size).ok_or("bad size")? };
        let mut data = rest.get(..stored).ok_or("incomplete member")?;
        self.offset += HEADER_SIZE + stored.next_multiple_of(2);

        let mut inner_offset = None;
        let name = match field {
            LONG_NAMES => {
                self.long_names = data;
                return Ok(None);
            }
            _ if is_table => return Ok(None),
            // GNU: `/OFFSET` into the long names, perhaps with `:OFFSET` into another archive.
            [b'/', reference @ ..] => {
                let mut numbers = reference.split(|&c| c == b':').map(number);
                let name = numbers.next().flatten().and_then(|at| self.long_names.get(at..));
                inner_offset = numbers.next().flatten();
                name.ok_or("bad name")?
            }
            // BSD: `#1/LENGTH`, with the name at the start of the data.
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
        let name = name.trim_suffix(b"/");
        if name.starts_with(BSD_INDEX) {
            return Ok(None);
        }
        Ok(Some(Member { name, offset, location }))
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
    let mut long_names = LongNames::default();
    let mut body = Chunks::default();
    // For each symbol, where its member starts in `body`; and the symbols' names.
    let mut offsets = Vec::new();
    let mut symbol_names = Vec::new();
    let mut has_index = false;
    for NewMember { name, contents, symbols } in members {
        for symbol in symbols {
            offsets.push(body.size());
            symbol_names.extend(symbol);
            symbol_names.push(0);
        }
        let start = contents.parts().next().unwrap_or_default();
        has_index |= Content::of(start).is_object();
        let name_field = if name.len() < NAME_SIZE && !name.contains(&b'/') {
            [&name[..], b"/"].concat()
        } else {
            format!("/{}", long_names.add(name)).into()
        };
        let size = contents.size();
        body.push(header(&name_field, Some(FILE_MODE), size));
        body.append(contents);
        if !size.is_multiple_of(2) {
            body.push(b"\n");
        }
    }
    let long_names = long_names.into_member();
    let mut archive = Chunks::from(&MAGIC);
    if has_index {
        archive.push(index(&offsets, symbol_names, long_names.len()));
    }
    archive.push(long_names);
    archive.append(body);
    archive
}

/// The table of the names that do not fit into a header.
#[derive(Default)]
struct LongNames {
    text: Vec<u8>,
    offsets: HashMap<Vec<u8>, usize>,
}

impl LongNames {
    /// Returns where `name` is in the table.
    fn add(&mut self, name: Vec<u8>) -> usize {
        if let Some(&offset) = self.offsets.get(&name) {
            return offset;
        }
        let offset = self.text.len();
        self.text.extend(&name);
        self.text.extend(b"/\n");
        self.offsets.insert(name, offset);
        offset
    }

    /// The table with its header, or nothing if it is empty.
    fn into_member(mut self) -> Vec<u8> {
        if self.text.is_empty() {
            return Vec::new();
        }
        self.text.resize(self.text.len().next_multiple_of(2), b'\n');
        [header(LONG_NAMES, None, self.text.len() as u64), self.text].concat()
    }
}

/// The index of `symbols`, whose members start at `offsets` after the `gap` that follows it.
fn index(offsets: &[u64], symbols: Vec<u8>, gap: usize) -> Vec<u8> {
    // An index without symbols is padded, for Solaris.
    let names_size = if symbols.is_empty() { size_of::<u32>() } else { symbols.len() };
    let size = |width: usize| ((offsets.len() + 1) * width + names_size).next_multiple_of(2);
    let start = |width| (MAGIC.len() + HEADER_SIZE + size(width) + gap) as u64;
    let is_wide =
        offsets.last().is_some_and(|last| last + start(size_of::<u32>()) > u32::MAX.into());
    let (name, width) =
        if is_wide { (INDEX_64, size_of::<u64>()) } else { (INDEX, size_of::<u32>()) };

    let mut bytes = header(name, Some("0"), size(width) as u64);
    let mut push_number =
        |number: u64| bytes.extend(&number.to_be_bytes()[size_of::<u64>() - width..]);
    push_number(offsets.len() as u64);
    for offset in offsets {
        push_number(offset + start(width));
    }
    bytes.extend(symbols);
    bytes.resize(HEADER_SIZE + size(width), 0);
    bytes
}

/// With a mode, the date, the user and the group are 0. Without one, all four are blank.
fn header(name: &[u8], mode: Option<&str>, size: u64) -> Vec<u8> {
    let metadata = mode.map_or_default(|mode| format!("{0:<12}{0:<6}{0:<6}{mode}", 0));
    let rest = format!("{metadata:32}{size:<10}`\n");
    [name, &b" ".repeat(NAME_SIZE - name.len()), rest.as_bytes()].concat()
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
