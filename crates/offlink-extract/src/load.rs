//! Walks a linker line, and the scripts that it names, into [`Inputs`].

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use foldhash::HashMap;
use indexmap::IndexMap;
use offlink_args::script::{self, Command};
use offlink_args::{InputName, Item, LinkerLine, Meaning, State, os};
use offlink_files::map_file;
use offlink_formats::Origin;
use rayon::prelude::*;

use crate::inode::Inode;
use crate::inputs::{Event, Evidence, Inputs, Known, Library};
use crate::open::{Depth, Opened, open};
use crate::search::Search;
use crate::unit::UnitId;
use crate::{Error, Flavor, HostLinker, Problem, linked_already};

/// Fewer files are read sooner than threads start.
const FEWEST_OPENED_AHEAD: usize = 16;
/// How deep linker scripts may name other scripts.
const MAX_SCRIPT_DEPTH: usize = 64;
/// How many inputs all scripts of a link may name, counting each time that one is read.
const MAX_SCRIPT_INPUTS: usize = 1_000_000;

impl Inputs {
    /// Finds, opens and scans everything that `line` refers to.
    pub fn load(line: &LinkerLine, linker: &dyn HostLinker) -> Result<Self, Error> {
        let _span = tracing::info_span!("read inputs").entered();
        Self::load_to(Depth::AllMembers, line, linker)
    }

    /// Whether `line` has device code to link. This costs far less than [`Self::load`], as it judges
    /// archives by their indexes. What cannot be read is left to that to report.
    pub fn survey(line: &LinkerLine, linker: &dyn HostLinker) -> Evidence {
        let inputs = Self::load_to(Depth::MarkedMembers, line, linker);
        inputs.map_or(Evidence::Found, |inputs| inputs.evidence())
    }

    fn load_to(depth: Depth, line: &LinkerLine, linker: &dyn HostLinker) -> Result<Self, Error> {
        let mut loader = Loader::new(depth, line, linker);
        loader.add_roots(line);
        loader.open_ahead(line);
        let last_state = loader.add_items(line)?;
        loader.add_dependent_libraries(State { whole_archive: false, ..last_state })?;

        let Loader { mut inputs, search, .. } = loader;
        inputs.search_directories = search.directories;
        // The linker may find what offlink does not.
        inputs.may_be_incomplete |= !inputs.missing.is_empty() || line.has(Meaning::HiddenInputs);
        // -e beats a script's ENTRY.
        if let Some(name) = line.last(Meaning::Entry) {
            inputs.entry = Some(name.as_bytes().into());
        }
        for unit in Vec::from_iter(inputs.required()) {
            inputs.units[unit].required = true;
        }
        inputs.registration = linked_already::retire(&mut inputs.units);
        Ok(inputs)
    }

    /// Reads a file that the linker used although no rule here found it. Nothing in it is required.
    pub(crate) fn discover(&mut self, path: &Path, id: Inode) -> Result<(), Error> {
        if !self.known.contains_key(&id) {
            self.record(path, id, open(path, id, map_file(path), Depth::AllMembers)?, false);
        }
        Ok(())
    }

    /// `None` for a script.
    fn record(&mut self, path: &Path, id: Inode, opened: Opened, searched: bool) -> Option<Known> {
        let library = self.libraries.len();
        let mut add_library = |bytes, shared, members| {
            self.libraries.push(Library { path: path.into(), bytes, shared, searched, members });
        };
        let known = match opened {
            Opened::Script(_) => return None,
            Opened::Object(unit) => Known::Object(self.units.push_and_get_key(*unit)),
            Opened::Shared(bytes) => {
                add_library(bytes, true, self.units.next_key()..self.units.next_key());
                Known::Shared(library)
            }
            Opened::Archive(bytes, units) => {
                let first = self.units.next_key();
                self.units.extend(units);
                let members = first..self.units.next_key();
                self.pools.push(UnitId::all_in(&members).collect());
                add_library(bytes, false, members);
                Known::Archive { library, pool: self.pools.len() - 1 }
            }
        };
        self.known.insert(id, known);
        Some(known)
    }
}

struct Loader<'link> {
    inputs: Inputs,
    depth: Depth,
    search: Search<'link>,
    /// Files that have been opened in parallel, and await their turn.
    ahead: HashMap<Inode, Result<Opened, Error>>,
    /// The scripts being read, outermost first.
    scripts: Vec<Inode>,
    script_inputs: usize,
    /// Where objects go between `--start-lib` and `--end-lib`.
    open_pool: Option<usize>,
    relocatable: bool,
}

impl<'link> Loader<'link> {
    fn new(depth: Depth, line: &'link LinkerLine, linker: &'link dyn HostLinker) -> Self {
        Self {
            inputs: Inputs::default(),
            depth,
            search: Search::new(line, linker),
            ahead: HashMap::default(),
            scripts: Vec::new(),
            script_inputs: 0,
            open_pool: None,
            relocatable: line.has(Meaning::Relocatable),
        }
    }

    /// The symbols that are needed before any input is read.
    fn add_roots(&mut self, line: &LinkerLine) {
        for name in line.values(Meaning::Undefined) {
            self.inputs.undefined.push(name.as_bytes().into());
        }
        if line.is_coff {
            // The C runtime's libraries, which may not be found here, call one of these.
            let mains: &[&str] = if line.has(Meaning::Shared) {
                &["DllMain"]
            } else {
                &["main", "wmain", "WinMain", "wWinMain"]
            };
            for name in mains {
                self.inputs.undefined.push(name.as_bytes().into());
            }
        }
    }

    /// Returns the options in force at the last input.
    fn add_items(&mut self, line: &LinkerLine) -> Result<State, Error> {
        let all_whole = line.has(Meaning::AllWholeArchives);
        let mut state = State::default();
        for item in &line.items {
            match item {
                Item::Input(input) => {
                    state = input.state;
                    state.whole_archive |= all_whole;
                    self.add_named(&input.name, state, None)?;
                }
                Item::StartGroup => self.inputs.events.push(Event::StartGroup),
                Item::EndGroup => self.inputs.events.push(Event::EndGroup),
                Item::StartLib => {
                    let pool = self.inputs.pools.len();
                    self.inputs.pools.push(Vec::new());
                    self.inputs.events.push(Event::Pool(pool));
                    self.open_pool = Some(pool);
                }
                Item::EndLib => self.open_pool = None,
                Item::Assignment(assignment) => {
                    self.inputs.events.push(Event::Assignment(assignment.clone()))
                }
            }
        }
        self.open_pool = None;
        Ok(state)
    }

    /// Opens in parallel the files that `line` names by their paths.
    fn open_ahead(&mut self, line: &LinkerLine) {
        let mut paths = Vec::new();
        for input in line.inputs() {
            if let InputName::Path(path) = &input.name {
                paths.push(path.as_path());
            }
        }
        if paths.len() < FEWEST_OPENED_AHEAD {
            return;
        }
        self.search.seen.look_up(&paths);
        let mut files = IndexMap::new();
        for path in paths {
            if let Some(id) = self.search.seen.id(path) {
                files.entry(id).or_insert(path);
            }
        }
        let (files, depth) = (Vec::from_iter(files), self.depth);
        let opened = |(id, path)| (id, open(path, id, map_file(path), depth));
        self.ahead.par_extend(files.into_par_iter().with_min_len(8).map(opened));
    }

    fn add_named(
        &mut self,
        name: &InputName,
        state: State,
        script: Option<&Path>,
    ) -> Result<(), Error> {
        let path = match (name, script) {
            (InputName::Library(name), _) => {
                self.search.library(name, state.static_only || self.relocatable)
            }
            (InputName::Script(path), _) => self.search.script(path),
            (InputName::Path(path), Some(script)) => self.search.named_by_script(path, script),
            (InputName::Path(path), None) if self.search.is_coff => self.search.script(path),
            (InputName::Path(path), None) => Some(self.search.rooted(path.as_ref())),
        };
        match (path, name) {
            (Some(path), _) => {
                self.add_file(&path, state, matches!(name, InputName::Library(_)))?
            }
            (None, InputName::Library(name)) => {
                self.inputs.missing.push(format!("-l{}", name.display()))
            }
            (None, InputName::Path(path) | InputName::Script(path)) => {
                self.inputs.missing.push(path.display().to_string());
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, state: State, searched: bool) -> Result<(), Error> {
        let Some(id) = self.search.seen.id(path) else {
            if path.exists() {
                // A pipe, say, which only the linker may read.
                self.inputs.may_be_incomplete = true;
            } else {
                self.inputs.missing.push(path.display().to_string());
            }
            return Ok(());
        };
        let known = match self.inputs.known.get(&id) {
            // mold reads an archive only where it is first named.
            Some(Known::Archive { .. })
                if state.whole_archive && self.search.linker.flavor() == Flavor::Mold =>
            {
                None
            }
            Some(&known) => Some(known),
            None => match self.open(path, id)? {
                Opened::Script(text) => return self.add_script(path, id, text, state),
                opened => self.inputs.record(path, id, opened, searched),
            },
        };
        let events = &mut self.inputs.events;
        match (known, self.open_pool) {
            (Some(Known::Object(unit)), Some(pool)) => self.inputs.pools[pool].push(unit),
            (Some(Known::Object(unit)), None) => events.push(Event::Object(unit)),
            (Some(Known::Archive { library, .. }), _) if state.whole_archive => {
                events.extend(
                    UnitId::all_in(&self.inputs.libraries[library].members).map(Event::Object),
                );
            }
            (Some(Known::Archive { pool, .. }), _) => events.push(Event::Pool(pool)),
            (Some(Known::Shared(library)), _) => {
                events.push(Event::Shared { library, as_needed: state.as_needed })
            }
            (None, _) => {}
        }
        Ok(())
    }

    fn open(&mut self, path: &Path, id: Inode) -> Result<Opened, Error> {
        let ahead = self.ahead.remove(&id);
        ahead.unwrap_or_else(|| open(path, id, self.search.seen.contents(path), self.depth))
    }

    fn add_script(
        &mut self,
        path: &Path,
        id: Inode,
        text: &[u8],
        state: State,
    ) -> Result<(), Error> {
        let commands = script::parse(text);
        self.script_inputs += commands.len();
        let fail = |problem| Err(Error::new(&Origin::file(path), problem));
        if self.scripts.contains(&id) {
            return fail(Problem::ScriptIncludesItself);
        }
        if self.scripts.len() == MAX_SCRIPT_DEPTH {
            return fail(Problem::ScriptsTooDeep { limit: MAX_SCRIPT_DEPTH });
        }
        if self.script_inputs > MAX_SCRIPT_INPUTS {
            return fail(Problem::TooManyScriptInputs { limit: MAX_SCRIPT_INPUTS });
        }
        self.scripts.push(id);
        for command in commands {
            match command {
                Command::Input { name, as_needed } => {
                    self.add_named(
                        &name,
                        State { as_needed: as_needed || state.as_needed, ..state },
                        Some(path),
                    )?;
                }
                Command::Include(file) => self.add_named(&InputName::Script(file), state, None)?,
                Command::StartGroup => self.inputs.events.push(Event::StartGroup),
                Command::EndGroup => self.inputs.events.push(Event::EndGroup),
                Command::Assignment(assignment) => {
                    self.inputs.events.push(Event::Assignment(assignment))
                }
                Command::SearchDirectory(directory) => self.search.add_directory(&directory),
                Command::Extern(name) => self.inputs.undefined.push(name),
                Command::Entry(name) => self.inputs.entry = Some(name),
                Command::OutputFormat(_) => {}
                Command::Unknown => self.inputs.may_be_incomplete = true,
            }
        }
        self.scripts.pop();
        Ok(())
    }

    /// Finds the libraries that objects name, for the units that they bring as well.
    fn add_dependent_libraries(&mut self, state: State) -> Result<(), Error> {
        let mut unit = UnitId::from(0);
        while unit < self.inputs.units.next_key() {
            let names = self.inputs.units[unit].dependent_libraries.clone();
            if !names.is_empty()
                && !self.relocatable
                && (self.search.is_coff || self.search.linker.flavor() == Flavor::Lld)
            {
                let line_events = std::mem::take(&mut self.inputs.events);
                for name in names {
                    if let Some(path) = self.search.dependent_library(os(name), state.static_only) {
                        self.add_file(&path, state, true)?;
                    }
                }
                let added = std::mem::replace(&mut self.inputs.events, line_events);
                self.inputs.dependencies.insert(unit, added);
            }
            unit = UnitId::from(usize::from(unit) + 1);
        }
        Ok(())
    }
}
