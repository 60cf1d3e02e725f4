//! Walks a linker line, and the scripts that it names, and opens each file once.
//!
//! Objects are scanned as they are met. An archive's members are not: a link without device code never needs them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use offlink_args::script::{self, Command};
use offlink_args::{InputName, Item, LinkerLine, Meaning, State};
use offlink_files::map_file_in_passing;
use offlink_formats::Origin;
use rayon::prelude::*;

use crate::inode::Inode;
use crate::inputs::{Event, Inputs};
use crate::open::{File, Opened, open};
use crate::search::Search;
use crate::{Error, Flavor, HostLinker, Problem};

/// Fewer files are read sooner than threads start.
const FEWEST_OPENED_AHEAD: usize = 16;
/// How deep linker scripts may name other scripts.
const MAX_SCRIPT_DEPTH: usize = 64;
/// How many inputs all scripts of a link may name, counting each time that one is read.
const MAX_SCRIPT_INPUTS: usize = 1_000_000;

/// One thing that the line or a script asks for.
pub(crate) enum Request {
    File(Inode, State),
    StartLib,
    EndLib,
    Other(Event),
}

pub(crate) struct Walk<'link> {
    /// What the line and the scripts say themselves. The files are not in it yet.
    pub inputs: Inputs,
    /// In the linker's order.
    pub requests: Vec<Request>,
    /// The files of `requests` that are not in `inputs`, in the order in which they are first named.
    pub files: IndexMap<Inode, File>,
    pub search: Search<'link>,
    /// Files that have been opened in parallel, and await their turn.
    ahead: HashMap<Inode, Result<Opened, Error>>,
    /// The scripts being read, outermost first.
    scripts: Vec<Inode>,
    script_inputs: usize,
    relocatable: bool,
    /// The options in force at the last input.
    last_state: State,
}

impl<'link> Walk<'link> {
    pub fn over(line: &'link LinkerLine, linker: &'link dyn HostLinker) -> Result<Self, Error> {
        let mut walk = Self {
            inputs: Inputs::default(),
            requests: Vec::new(),
            files: IndexMap::new(),
            search: Search::new(line, linker),
            ahead: HashMap::default(),
            scripts: Vec::new(),
            script_inputs: 0,
            relocatable: line.has(Meaning::Relocatable),
            last_state: State::default(),
        };
        walk.inputs.may_be_incomplete = line.has(Meaning::HiddenInputs);
        walk.add_roots(line);
        walk.open_ahead(line);
        walk.add_items(line)?;
        Ok(walk)
    }

    /// False only if the link has no device code to register. Archives are judged by their indexes.
    pub fn may_have_device_code(&self) -> bool {
        if self.inputs.may_be_incomplete {
            return true;
        }
        self.files.values().any(|file| {
            file.may_have_device_code()
                || file.names_libraries() && self.takes_dependent_libraries()
        })
    }

    /// Whether the linker obeys `#pragma comment(lib, NAME)`.
    pub fn takes_dependent_libraries(&self) -> bool {
        !self.relocatable && (self.search.is_coff || self.search.linker.flavor() == Flavor::Lld)
    }

    /// Adds the requests for a library that an object names.
    pub fn add_dependent_library(&mut self, name: &OsStr) -> Result<(), Error> {
        let state = State { whole_archive: false, ..self.last_state };
        match self.search.dependent_library(name, state.static_only) {
            Some(path) => self.add_file(&path, state, true),
            None => Ok(()),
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

    fn add_items(&mut self, line: &LinkerLine) -> Result<(), Error> {
        let all_whole = line.has(Meaning::AllWholeArchives);
        for item in &line.items {
            match item {
                Item::Input(input) => {
                    self.last_state = input.state;
                    self.last_state.whole_archive |= all_whole;
                    self.add_named(&input.name, self.last_state, None)?;
                }
                Item::StartGroup => self.add_event(Event::StartGroup),
                Item::EndGroup => self.add_event(Event::EndGroup),
                Item::StartLib => self.requests.push(Request::StartLib),
                Item::EndLib => self.requests.push(Request::EndLib),
                Item::Assignment(assignment) => {
                    self.add_event(Event::Assignment(assignment.clone()))
                }
            }
        }
        Ok(())
    }

    fn add_event(&mut self, event: Event) {
        self.requests.push(Request::Other(event));
    }

    /// The linker may find what offlink does not.
    fn add_missing(&mut self, name: String) {
        self.inputs.missing.push(name);
        self.inputs.may_be_incomplete = true;
    }

    /// Opens in parallel the files that `line` names by their paths.
    fn open_ahead(&mut self, line: &LinkerLine) {
        let mut paths = IndexSet::<_, foldhash::fast::RandomState>::default();
        for input in line.inputs() {
            if let InputName::Path(path) = &input.name {
                paths.insert(path.as_os_str());
            }
        }
        if paths.len() < FEWEST_OPENED_AHEAD {
            return;
        }
        let paths = Vec::from_iter(paths.into_iter().map(Path::new));
        self.search.seen.look_up(&paths);
        let mut files = IndexMap::new();
        for path in paths {
            if let Some(id) = self.search.seen.id(path) {
                files.entry(id).or_insert(path);
            }
        }
        let files = Vec::from_iter(files);
        let opened = |(id, path)| (id, open(path, id, map_file_in_passing(path)));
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
            (None, InputName::Library(name)) => self.add_missing(format!("-l{}", name.display())),
            (None, InputName::Path(path) | InputName::Script(path)) => {
                self.add_missing(path.display().to_string());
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
                self.add_missing(path.display().to_string());
            }
            return Ok(());
        };
        if !self.files.contains_key(&id) && !self.inputs.known.contains_key(&id) {
            let opened = match self.ahead.remove(&id) {
                Some(opened) => opened?,
                None => open(path, id, self.search.seen.contents(path))?,
            };
            match opened {
                Opened::Script(text) => return self.add_script(path, id, text, state),
                Opened::Binary(contents) => {
                    self.files.insert(id, File { path: path.into(), id, searched, contents });
                }
            }
        }
        self.requests.push(Request::File(id, state));
        Ok(())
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
        self.inputs.has_provided_symbols |= text.contains_str("PROVIDE");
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
                Command::StartGroup => self.add_event(Event::StartGroup),
                Command::EndGroup => self.add_event(Event::EndGroup),
                Command::Assignment(assignment) => self.add_event(Event::Assignment(assignment)),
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
}
