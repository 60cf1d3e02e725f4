//! The sources of the program in `xtask/solver`, and the edits that are made to them.

use std::collections::BTreeMap;

/// The first file of the link. The other `.cpp` files go into a static library.
pub const MAIN: &str = "main.cpp";
const HEADER: &str = "solver.h";
const EDITED_SPECIES: &str = "species0.cpp";
const MATERIAL: &str = include_str!("../../../solver/material.cpp");

/// The text of each file, by its name.
#[derive(Clone)]
pub struct Sources(pub BTreeMap<String, String>);

/// What a user changes between two links.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    HostOnly,
    Kernel,
    NewKernel,
    Header,
    NewLine,
}

impl Edit {
    pub const ALL: [Self; 5] =
        [Self::HostOnly, Self::Kernel, Self::NewKernel, Self::Header, Self::NewLine];

    pub fn title(self) -> &'static str {
        match self {
            Self::HostOnly => "a host-only edit of the first file",
            Self::Kernel => "one kernel edited",
            Self::NewKernel => "one kernel added",
            Self::Header => "a header edit that reaches two kernels",
            Self::NewLine => "a line added above a file's kernels",
        }
    }
}

impl Sources {
    /// The program, with a file for each species.
    pub fn program(species_count: usize) -> Self {
        let list: String = (0..species_count).map(|number| format!("SPECIES({number}) ")).collect();
        let main = include_str!("../../../solver/main.cpp").replace("EACH_SPECIES", &list);
        let mut sources = Self::headers();
        sources.add(MAIN, &main);
        sources.add("material.cpp", MATERIAL);
        sources.add("particles.cpp", include_str!("../../../solver/particles.cpp"));
        for number in 0..species_count {
            sources.add(&format!("species{number}.cpp"), &species(number));
        }
        sources
    }

    /// One file with all species and what they call, which needs no relocatable device code. Returns its name too.
    pub fn one_file(species_count: usize) -> (Self, &'static str) {
        let all_species: String = (0..species_count).map(species).collect();
        let mut sources = Self::headers();
        sources.add(EDITED_SPECIES, &format!("{MATERIAL}{all_species}"));
        (sources, EDITED_SPECIES)
    }

    /// The same sources, where each species calls only seven of its ten loops. The three others go round, so that they
    /// are also three tenths of the work.
    pub fn with_unused_loops(mut self) -> Self {
        const CALLS: [&str; 10] = [
            "fill_ghosts(state)",
            "reconstruct(state, work)",
            "fluxes(work, work)",
            "update(state, work, step)",
            "conduct_heat(state, work, step)",
            "burn(state, step)",
            "vorticity(state, work)",
            "stir(state, step)",
            "keep_positive(state)",
            "thermal_energy(state)",
        ];
        let species =
            Vec::from_iter(self.0.keys().filter(|name| name.starts_with("species")).cloned());
        let mut calls = CALLS.into_iter().cycle();
        for name in species {
            for call in calls.by_ref().take(3) {
                self.replace(&name, call, "double()");
            }
        }
        self
    }

    /// The same sources after `edit`.
    pub fn with(&self, edit: Edit) -> Self {
        let mut edited = self.clone();
        match edit {
            Edit::HostOnly => {
                let loop_start = "  for (int cycle";
                edited.replace(MAIN, loop_start, &format!("  std::puts(\"start\");\n{loop_start}"));
            }
            Edit::Kernel => {
                edited.replace(EDITED_SPECIES, "pow(temperature, 0.7)", "sqrt(temperature)")
            }
            Edit::NewKernel => {
                let kernel = "void refuel(Field state, float rate) {
                      for_each(state.cells(), [=] ANYWHERE(int i) { state(state.cell(i), FUEL) += exp(-rate * i); });
                    }\n";
                edited.add(EDITED_SPECIES, &format!("{}{kernel}", self.0[EDITED_SPECIES]));
            }
            Edit::Header => edited.replace(HEADER, "0.44 * speed", "0.47 * speed"),
            Edit::NewLine => edited.replace(EDITED_SPECIES, "\nnamespace", "\n\nnamespace"),
        }
        edited
    }

    /// The names of the files that are compiled.
    pub fn units(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).filter(|name| name.ends_with(".cpp")).collect()
    }

    /// All text of ours that the compile of `unit` reads.
    pub fn text_of(&self, unit: &str) -> String {
        let is_read = |name: &str| name == unit || name.ends_with(".h");
        self.0.iter().filter(|(name, _)| is_read(name)).map(|(_, text)| text.as_str()).collect()
    }

    fn headers() -> Self {
        let mut sources = Self(BTreeMap::new());
        sources.add("parallel.h", include_str!("../../../solver/parallel.h"));
        sources.add(HEADER, include_str!("../../../solver/solver.h"));
        sources
    }

    fn add(&mut self, name: &str, text: &str) {
        self.0.insert(name.into(), text.into());
    }

    fn replace(&mut self, name: &str, old: &str, new: &str) {
        let text = &self.0[name];
        assert!(text.contains(old), "{name} has no {old:?} to edit");
        self.add(name, &text.replacen(old, new, 1));
    }
}

fn species(number: usize) -> String {
    include_str!("../../../solver/species.cpp").replace("NUMBER", &number.to_string())
}
