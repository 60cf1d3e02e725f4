//! Which host a link is for.

use offlink_args::{CommandLine, LinkerLine, Meaning};
use offlink_extract::{Inputs, Unit};
use offlink_formats::elf::Identity;
use offlink_formats::{Content, Triple};
use offlink_register::{HOSTS, Host};

/// The host that the command line names.
pub fn stated(command_line: &CommandLine) -> Option<Triple> {
    match &command_line.wrapper.host_triple {
        Some(triple) => Some(Triple::new(triple)),
        None => of_emulation(&command_line.host),
    }
}

/// The host that a linker's `-m` names.
pub fn of_emulation(line: &LinkerLine) -> Option<Triple> {
    let emulation = line.last(Meaning::Emulation)?;
    if let Some(host) = HOSTS.iter().find(|host| emulation == host.emulation) {
        return Some(Triple::new(host.triple));
    }
    match emulation.to_str()? {
        "elf_i386" => Some(Triple::new("i686-linux-gnu")),
        unknown => Some(Triple::new(unknown)),
    }
}

/// The host of a command line that names none.
pub fn of_inputs(inputs: &Inputs, line: &LinkerLine) -> Triple {
    let of_line = HOSTS.iter().find(|host| line.is_coff && host.is_coff);
    let found = inputs.units.iter().find_map(of_unit).or(of_line);
    found.map_or_else(native, |host| Triple::new(host.triple))
}

fn of_unit(unit: &Unit) -> Option<&'static Host> {
    if Content::of(unit.bytes) == Content::Coff {
        return HOSTS.iter().find(|host| host.is_coff);
    }
    let machine = Identity::of(unit.bytes)?.machine;
    HOSTS.iter().find(|host| host.machine == machine)
}

/// The machine that offlink runs on.
pub fn native() -> Triple {
    Triple::new(&format!("{}-unknown-linux-gnu", Triple::native_architecture()))
}
