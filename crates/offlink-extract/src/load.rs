//! Turns what a walk over the linker line has found into [`Inputs`].

use std::mem::take;
use std::path::Path;

use offlink_args::{LinkerLine, Meaning, State, os};
use offlink_files::map_file_in_passing;
use rayon::prelude::*;

use crate::inode::Inode;
use crate::inputs::{Event, Evidence, Inputs, Known, Library, PoolId};
use crate::open::{Contents, File, Opened, open};
use crate::unit::{Unit, UnitId};
use crate::walk::{Request, Walk};
use crate::{Error, Flavor, HostLinker, linked_already};

impl Inputs {
    /// Finds, opens and scans everything that `line` refers to.
    pub fn load(line: &LinkerLine, linker: &dyn HostLinker) -> Result<Self, Error> {
        let _span = tracing::info_span!("read inputs").entered();
        finish(Walk::over(line, linker)?, line)
    }

    /// As [`Self::load`], or `None` if `line` surely has no device code to link. That costs far less,
    /// as it can usually be told from the objects and the archives' indexes.
    pub fn load_if_needed(
        line: &LinkerLine,
        linker: &dyn HostLinker,
    ) -> Result<Option<Self>, Error> {
        let _span = tracing::info_span!("read inputs").entered();
        let walk = Walk::over(line, linker)?;
        if !walk.may_have_device_code() {
            return Ok(None);
        }
        let inputs = finish(walk, line)?;
        Ok((inputs.evidence() != Evidence::None).then_some(inputs))
    }

    /// Reads a file that the linker used although no rule here found it. Nothing in it is required.
    pub(crate) fn discover(&mut self, path: &Path, id: Inode) -> Result<(), Error> {
        if !self.known.contains_key(&id)
            && let Opened::Binary(contents) = open(path, id, map_file_in_passing(path))?
        {
            let file = File { path: path.into(), id, searched: false, contents };
            let members = file.scan_members()?;
            self.record(file, members);
        }
        Ok(())
    }

    fn record(&mut self, file: File, members: Vec<Unit>) -> Known {
        let first = self.units.next_key();
        self.units.extend(members);
        let members = first..self.units.next_key();
        let File { path, id, searched, contents } = file;
        let known = match contents {
            Contents::Object(unit) => Known::Object(self.units.push_and_get_key(*unit)),
            Contents::Shared(bytes) => {
                let library = Library { path, bytes, shared: true, searched, members };
                Known::Shared(self.libraries.push_and_get_key(library))
            }
            Contents::Archive(bytes) => {
                let pool = self.pools.push_and_get_key(UnitId::all_in(&members).collect());
                let library = Library { path, bytes, shared: false, searched, members };
                Known::Archive { library: self.libraries.push_and_get_key(library), pool }
            }
        };
        self.known.insert(id, known);
        known
    }

    /// Adds to `events`, or to the `open_pool` of a `--start-lib`, what the linker does with a file.
    fn name_file(
        &mut self,
        known: Known,
        state: State,
        open_pool: Option<PoolId>,
        events: &mut Vec<Event>,
    ) {
        match known {
            Known::Object(unit) => match open_pool {
                Some(pool) => self.pools[pool].push(unit),
                None => events.push(Event::Object(unit)),
            },
            Known::Archive { library, .. } if state.whole_archive => {
                events.extend(UnitId::all_in(&self.libraries[library].members).map(Event::Object));
            }
            Known::Archive { pool, .. } => events.push(Event::Pool(pool)),
            Known::Shared(library) => {
                events.push(Event::Shared { library, as_needed: state.as_needed });
            }
        }
    }
}

fn finish(mut walk: Walk, line: &LinkerLine) -> Result<Inputs, Error> {
    walk.inputs.events = take_requests(&mut walk)?;
    add_dependent_libraries(&mut walk)?;

    let Walk { mut inputs, search, .. } = walk;
    inputs.search_directories = search.directories;
    // -e beats a script's ENTRY.
    if let Some(name) = line.last(Meaning::Entry) {
        inputs.entry = Some(name.as_encoded_bytes().into());
    }
    for unit in Vec::from_iter(inputs.required()) {
        inputs.units[unit].required = true;
    }
    inputs.registration = linked_already::retire(&mut inputs.units);
    Ok(inputs)
}

/// Moves the walk's new files into its inputs, with their members, and returns the events of its requests.
fn take_requests(walk: &mut Walk) -> Result<Vec<Event>, Error> {
    let files = Vec::from_iter(take(&mut walk.files).into_values());
    for file in &files {
        file.expect_to_be_read();
    }
    let members: Vec<_> = files.par_iter().map(File::scan_members).collect();
    let mut new_files = files.into_iter().zip(members);

    let (mut events, mut open_pool) = (Vec::new(), None);
    for request in take(&mut walk.requests) {
        match request {
            Request::File(id, state) => {
                let known = match walk.inputs.known.get(&id) {
                    // mold reads an archive only where it is first named.
                    Some(Known::Archive { .. })
                        if state.whole_archive && walk.search.linker.flavor() == Flavor::Mold =>
                    {
                        continue;
                    }
                    Some(&known) => known,
                    None => {
                        let (file, members) = new_files.next().expect("files are in this order");
                        walk.inputs.record(file, members?)
                    }
                };
                walk.inputs.name_file(known, state, open_pool, &mut events);
            }
            Request::StartLib => {
                let pool = walk.inputs.pools.push_and_get_key(Vec::new());
                events.push(Event::Pool(pool));
                open_pool = Some(pool);
            }
            Request::EndLib => open_pool = None,
            Request::Other(event) => events.push(event),
        }
    }
    Ok(events)
}

/// Finds the libraries that objects name, for the units that they bring as well.
fn add_dependent_libraries(walk: &mut Walk) -> Result<(), Error> {
    let mut unit = UnitId::from(0);
    while unit < walk.inputs.units.next_key() {
        let names = walk.inputs.units[unit].dependent_libraries.clone();
        if !names.is_empty() && walk.takes_dependent_libraries() {
            for name in names {
                walk.add_dependent_library(os(name))?;
            }
            let events = take_requests(walk)?;
            walk.inputs.dependencies.insert(unit, events);
        }
        unit = UnitId::from(usize::from(unit) + 1);
    }
    Ok(())
}
