//! Reads what the sections of one object refer to.

use foldhash::{HashMap, HashSet};
use object::read::elf::{Crel, SectionHeader, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};
use offlink_formats::Content;
use offlink_formats::elf::{Elf, Section, is_allocated};
use offlink_formats::entries::{self, Placed, SectionName};

use super::Doubt;
use super::handles::{self, Handles};
use super::names::Names;
use super::object::{Definition, Node, Object, Target};
use super::unwind::{self, Record};
use crate::Unit;

/// How the names of sections start that some linker keeps, whatever their type.
const KEPT: [&str; 7] = [".init", ".fini", ".preinit_array", ".ctors", ".dtors", ".jcr", ".note"];
/// How the names of sections start from which a linker's plugin may compile the object anew.
const LTO: [&str; 2] = [".gnu.lto_", ".llvm.lto"];

pub(super) fn read(unit: &Unit, names: &Names) -> Result<Object, Doubt> {
    let origin = || unit.origin.clone();
    match Content::of(unit.bytes) {
        Content::Bitcode => return Err(Doubt::Lto(origin())),
        Content::Coff => return Err(Doubt::NotElf),
        _ => {}
    }
    Reader::read(unit.bytes, names).map_err(|problem| match problem {
        Problem::Unreadable => Doubt::Unreadable(origin()),
        Problem::Lto => Doubt::Lto(origin()),
        Problem::NoHandle => Doubt::NoHandle(origin()),
    })
}

enum Problem {
    Unreadable,
    Lto,
    NoHandle,
}

impl From<object::Error> for Problem {
    fn from(_: object::Error) -> Self {
        Self::Unreadable
    }
}

impl From<offlink_formats::Error> for Problem {
    fn from(_: offlink_formats::Error) -> Self {
        Self::Unreadable
    }
}

/// What a section is to the marking.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It is not loaded.
    None,
    Ordinary,
    Root,
    Unwinding,
    Table(SectionName),
}

struct Reader<'a> {
    file: &'a Elf<'static>,
    symbols: SymbolTable<'static, elf::FileHeader64<LE>>,
    roles: Vec<Role>,
    /// By section.
    handles: HashMap<Node, Handles>,
    /// What each symbol stands for, unless it is absolute or the like.
    targets: Vec<Option<Target>>,
    object: Object,
}

impl Reader<'_> {
    fn read(bytes: &'static [u8], names: &Names) -> Result<Object, Problem> {
        let file = &Elf::parse(bytes)?;
        if !file.is_relocatable() {
            return Err(Problem::Unreadable);
        }
        let mut reader = Reader {
            file,
            symbols: file.symbols(elf::SHT_SYMTAB)?,
            roles: file.sections.iter().map(|it| role(file, it)).collect::<Result<_, _>>()?,
            handles: HashMap::default(),
            targets: Vec::new(),
            object: Object { node_count: file.sections.len() as Node, ..Object::default() },
        };
        let mut tables = Vec::new();
        for (index, role) in reader.roles.iter().enumerate() {
            if let Role::Table(name) = *role {
                reader.object.tables.push(index as Node);
                tables.extend(entries::read_placed(file, SectionIndex(index), name)?);
            }
        }
        if file.machine() == elf::EM_X86_64 {
            reader.separate_handles(&tables)?;
        }
        reader.read_symbols(names)?;
        reader.read_sections()?;
        for entry in &tables {
            reader.add_entry(entry)?;
        }
        Ok(reader.object)
    }

    fn role(&self, section: Node) -> Result<Role, Problem> {
        self.roles.get(section as usize).copied().ok_or(Problem::Unreadable)
    }

    fn section(&self, section: Node) -> Result<&'static Section, Problem> {
        Ok(self.file.sections.section(SectionIndex(section as usize))?)
    }

    fn symbol(&self, symbol: u32) -> Result<&'static elf::Sym64<LE>, Problem> {
        self.symbols.symbols().get(symbol as usize).ok_or(Problem::Unreadable)
    }

    /// The section in which a symbol is defined.
    fn home(&self, symbol: u32) -> Result<Option<Node>, Problem> {
        let index = SymbolIndex(symbol as usize);
        match self.symbols.symbol_section(LE, self.symbol(symbol)?, index)? {
            Some(section) if section.0 >= self.roles.len() => Err(Problem::Unreadable),
            section => Ok(section.map(|section| section.0 as Node)),
        }
    }

    /// Gives a node to each handle that is a variable in an ordinary section.
    fn separate_handles(&mut self, entries: &[Placed]) -> Result<(), Problem> {
        let mut places = HashSet::default();
        for address in entries.iter().filter_map(Placed::handle) {
            if let Some(home) = self.home(address.r_sym)? {
                let start = self.symbol(address.r_sym)?.st_value(LE);
                places.insert((home, start.wrapping_add_signed(address.r_addend)));
            }
        }
        if places.is_empty() {
            return Ok(());
        }
        for (index, symbol) in self.symbols.iter().enumerate() {
            let (start, size) = (symbol.st_value(LE), symbol.st_size(LE));
            if symbol.st_type() != elf::STT_OBJECT || !handles::SIZES.contains(&size) {
                continue;
            }
            let Some(home) = self.home(index as u32)? else { continue };
            let section = self.section(home)?;
            if !places.contains(&(home, start))
                || self.role(home)? != Role::Ordinary
                || has_flag(section, elf::SHF_EXECINSTR)
            {
                continue;
            }
            let object = &mut self.object;
            let handles = self.handles.entry(home).or_insert_with(|| {
                let any = object.add_node();
                object.edges.push((any, Target::Own(home)));
                Handles::new(home, section.sh_size(LE), any)
            });
            let node = handles.starting_at(start).unwrap_or_else(|| object.add_node());
            handles.add(start..start.saturating_add(size), node);
            object.edges.push((node, Target::Own(home)));
            if !symbol.is_weak() {
                object.edges.push((handles.any(), Target::Own(node)));
            }
        }
        Ok(())
    }

    fn read_symbols(&mut self, names: &Names) -> Result<(), Problem> {
        self.targets.reserve(self.symbols.len());
        for (index, symbol) in self.symbols.symbols().iter().enumerate() {
            let home = self.home(index as u32)?;
            let node = home.map(|home| self.node_of(symbol, home));
            let mut target = node.map(Target::Own);
            if !symbol.is_local() {
                let name = self.symbols.symbol_name(LE, symbol)?;
                let name = names.id(name).ok_or(Problem::Unreadable)?;
                target = Some(Target::Name(name));
                if let (Some(home), Some(node)) = (home, node) {
                    let is_hidden =
                        matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL);
                    let can_be_exported = !is_hidden && !matches!(self.role(home)?, Role::Table(_));
                    self.object.definitions.push(Definition { name, node, can_be_exported });
                    // gold exports these from any program.
                    if can_be_exported && symbol.st_bind() == elf::STB_GNU_UNIQUE {
                        self.object.roots.push(Target::Own(node));
                    }
                }
            }
            // The loader calls a resolver even for code that only a kernel's entry has kept.
            if symbol.st_type() == elf::STT_GNU_IFUNC {
                self.object.roots.extend(node.map(Target::Own));
            }
            self.targets.push(target);
        }
        Ok(())
    }

    /// What `symbol` covers of the section `home`.
    fn node_of(&mut self, symbol: &elf::Sym64<LE>, home: Node) -> Node {
        let Some(handles) = self.handles.get(&home) else { return home };
        let (start, size) = (symbol.st_value(LE), symbol.st_size(LE));
        let mut covered = Vec::from_iter(handles.overlapping(start..start.saturating_add(size)));
        if size == 0 {
            // A label may be the base of any offset.
            covered = Vec::from_iter(handles.starting_at(start).into_iter().chain([handles.any()]));
        }
        match covered[..] {
            [] => home,
            [handle] => handle,
            _ => {
                let node = self.object.add_node();
                self.object.edges.extend(covered.iter().map(|&it| (node, Target::Own(it))));
                node
            }
        }
    }

    fn target(&self, relocation: &Crel, is_from_code: bool) -> Result<Option<Target>, Problem> {
        let symbol = relocation.r_sym;
        let target = *self.targets.get(symbol as usize).ok_or(Problem::Unreadable)?;
        if let Some(Target::Own(_)) = target
            && self.symbol(symbol)?.st_type() == elf::STT_SECTION
            && let Some(handles) = self.home(symbol)?.and_then(|home| self.handles.get(&home))
        {
            return Ok(Some(Target::Own(handles.by_offset(relocation, is_from_code))));
        }
        Ok(target)
    }

    fn read_sections(&mut self) -> Result<(), Problem> {
        let mut relocations = Vec::new();
        for (index, section) in self.file.sections.iter().enumerate() {
            let node = index as Node;
            match section.sh_type(LE) {
                elf::SHT_REL => return Err(Problem::Unreadable),
                elf::SHT_RELA | elf::SHT_CREL => {
                    let from = section.sh_info(LE);
                    if !matches!(self.role(from)?, Role::None | Role::Table(_)) {
                        relocations.clear();
                        self.file.read_relocations(section, &mut relocations)?;
                        self.add_references(from, &mut relocations)?;
                    }
                }
                elf::SHT_GROUP => self.add_group(section)?,
                _ => {}
            }
            if self.role(node)? == Role::Root {
                self.object.roots.push(Target::Own(node));
            }
            if has_flag(section, elf::SHF_LINK_ORDER) && self.is_content(node)? {
                let owner = section.sh_link(LE);
                if self.is_content(owner)? {
                    self.object.edges.push((owner, Target::Own(node)));
                    self.object.edges.push((node, Target::Own(owner)));
                } else {
                    self.object.roots.push(Target::Own(node));
                }
            }
        }
        Ok(())
    }

    /// Whether a section is loaded, and its relocations keep what they refer to.
    fn is_content(&self, section: Node) -> Result<bool, Problem> {
        Ok(matches!(self.role(section)?, Role::Ordinary | Role::Root))
    }

    /// The members of a group stay or go together.
    fn add_group(&mut self, group: &Section) -> Result<(), Problem> {
        let mut members = Vec::new();
        for member in group.group(LE, self.file.data)?.map_or(&[][..], |(_, members)| members) {
            if self.is_content(member.get(LE))? {
                members.push(member.get(LE));
            }
        }
        for (&from, &to) in members.iter().zip(members.iter().cycle().skip(1)) {
            self.object.edges.push((from, Target::Own(to)));
        }
        Ok(())
    }

    fn add_references(&mut self, from: Node, relocations: &mut [Crel]) -> Result<(), Problem> {
        let section = self.section(from)?;
        if self.role(from)? == Role::Unwinding {
            relocations.sort_by_key(|relocation| relocation.r_offset);
            let records = unwind::records(self.file.contents(section)?, relocations);
            return records.ok_or(Problem::Unreadable)?.iter().try_for_each(|it| self.unwind(it));
        }
        let is_code = has_flag(section, elf::SHF_EXECINSTR);
        let handles = self.handles.get(&from);
        for relocation in relocations.iter() {
            if let Some(target) = self.target(relocation, is_code)? {
                let from = handles.map_or(from, |handles| handles.owner(relocation.r_offset));
                self.object.edges.push((from, target));
            }
        }
        Ok(())
    }

    fn unwind(&mut self, record: &Record) -> Result<(), Problem> {
        let (function, relocations) = match *record {
            Record::Common(relocations) => (None, relocations),
            Record::Function { function, others } => (self.home(function.r_sym)?, others),
        };
        for relocation in relocations {
            let Some(target) = self.target(relocation, false)? else { continue };
            // lld keeps an exception table that nothing else ties to its function.
            let ties = [elf::SHF_EXECINSTR, elf::SHF_GROUP, elf::SHF_LINK_ORDER];
            let section = self.home(relocation.r_sym)?.map(|it| self.section(it)).transpose()?;
            let is_tied = section.is_some_and(|it| ties.iter().any(|&flag| has_flag(it, flag)));
            match function {
                Some(function) if is_tied => self.object.edges.push((function, target)),
                _ => self.object.roots.push(target),
            }
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: &Placed<'static>) -> Result<(), Problem> {
        let mut handle = None;
        if entry.is_launched_by_handle {
            let address = entry.handle().ok_or(Problem::NoHandle)?;
            let target = self.target(address, false)?.ok_or(Problem::NoHandle)?;
            if address.r_addend != 0 && self.symbol(address.r_sym)?.st_type() != elf::STT_SECTION {
                return Err(Problem::NoHandle);
            }
            // A linker may give a mergeable constant the address of any equal one.
            let section = self.home(address.r_sym)?.map(|it| self.section(it)).transpose()?;
            if !section.is_some_and(|section| has_flag(section, elf::SHF_MERGE)) {
                handle = Some(target);
            }
        }
        if handle.is_none() {
            // A runtime copies a variable's initial value, which may hold a handle.
            for address in entry.addresses.iter().flatten() {
                self.object.roots.extend(self.target(address, false)?);
            }
        }
        self.object.entries.push((entry.name, handle));
        Ok(())
    }
}

fn role(file: &Elf, section: &Section) -> Result<Role, Problem> {
    let starts_with_any = |name: &[u8], starts: &[&str]| {
        starts.iter().any(|start| name.starts_with(start.as_bytes()))
    };
    let kind = section.sh_type(LE);
    if matches!(kind, elf::SHT_NULL | elf::SHT_RELA | elf::SHT_CREL | elf::SHT_GROUP) {
        return Ok(Role::None);
    }
    let name = file.name(section)?;
    if !is_allocated(section) {
        return if starts_with_any(name, &LTO) { Err(Problem::Lto) } else { Ok(Role::None) };
    }
    if let Some(table) = SectionName::open(name) {
        return Ok(Role::Table(table));
    }
    if name == b".eh_frame" {
        return Ok(Role::Unwinding);
    }
    let is_root = matches!(
        kind,
        elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY | elf::SHT_NOTE
    ) || has_flag(section, elf::SHF_GNU_RETAIN)
        || starts_with_any(name, &KEPT)
        // Code can walk it from `__start_NAME`, and mold keeps it even if none does.
        || name.iter().all(|&c| c.is_ascii_alphanumeric() || c == b'_');
    Ok(if is_root { Role::Root } else { Role::Ordinary })
}

fn has_flag(section: &Section, flag: elf::SectionFlags) -> bool {
    section.sh_flags(LE).0 & flag.0 != 0
}
