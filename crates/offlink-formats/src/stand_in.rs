//! Lets AMDGPU code call a function that is compiled in another object, at no cost in registers or stack.
//!
//! The back end works out what a kernel needs from the functions in its own module, and assumes the worst of any
//! other. So the callers' module gets a *stand-in*: a function with the real one's attributes, and with a body that
//! only takes as many registers and as much stack. Its symbol is then made weak, so that the last link binds the
//! calls to the real one. That never returns, so it does not matter which registers it overwrites.
//!
//! ```text
//! function + probe -> object -> stand-in + probe -> object -> stand-in
//!              compile    `trial`            compile  `approved`
//! ```
//!
//! A *probe* is a kernel that only calls the function, so its metadata says what any caller has to allow for.
//! Both objects also hold their optimised bitcode, which has the attributes that LLVM has inferred.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{Rela, SectionHeader};
use offlink_bitcode::{Bitcode, Reservation, Source, StandIn, Use};
use rmpv::ValueRef;

use crate::elf::{Editor, Elf};
use crate::kernels::{amdgpu_kernel, amdgpu_metadata, amdgpu_records, field};
use crate::{Error, Result};

/// The name of the real function's probe. That of a stand-in's goes on with the figures that it has to show.
pub const PROBE: &str = "offlink.probe";
/// Makes lld put the optimised bitcode into [`BITCODE_SECTION`].
pub const KEEP_BITCODE: &str = "-plugin-opt=-lto-embed-bitcode=optimized";
const BITCODE_SECTION: &str = ".llvmbc";
/// LLVM adds a word for a spill to every frame that has a variable.
const EMERGENCY_SLOT: u32 = 4;
/// No more can be named in assembly code.
const MOST_VECTORS: u32 = 256;

/// What a kernel has to have, as its metadata says.
#[derive(Clone, Copy, Debug)]
struct Needs {
    /// On most processors that have accumulators, with those.
    vectors: u32,
    accumulators: u32,
    /// With the special registers that follow the numbered ones.
    scalars: u32,
    stack_bytes: u32,
    has_unbounded_stack: bool,
    /// The number of hidden inputs, such as the queue's address, that the function is known to do without.
    unused_inputs: u32,
}

/// An object with a function and its probe.
struct Probed<'data> {
    probe: &'data [u8],
    needs: Needs,
    processor: &'data str,
    source: Source<'data>,
    /// The function's index in `source`.
    function: u32,
}

/// The bitcode of a stand-in for the function in `object`, with a probe.
pub fn trial(object: &[u8]) -> Result<Vec<u8>> {
    let real = Probed::read(object)?;
    let figures = real.needs.figures().map(|figure| format!(".{figure}")).concat();
    real.write(real.needs, Some(format!("{PROBE}{figures}").as_bytes()))
}

/// The bitcode of the stand-in alone, if the `object` of its [`trial`] shows that it gives callers all they need.
pub fn approved(object: &[u8]) -> Result<Vec<u8>> {
    let tried = Probed::read(object)?;
    let real = Needs::in_name(tried.probe).ok_or(Error::NoStandIn("its probe has no figures"))?;
    if tried.needs.figures().into_iter().zip(real.figures()).any(|(got, needed)| got < needed) {
        return Err(Error::NoStandIn("it would reserve too little"));
    }
    if tried.needs.unused_inputs != real.unused_inputs {
        return Err(Error::NoStandIn("it would be given other inputs"));
    }
    if !refers_by_name(
        &Elf::parse(object)?,
        tried.source.module.globals[tried.function as usize].name,
    )? {
        return Err(Error::NoStandIn("its calls could not be bound to the function"));
    }
    tried.write(real, None)
}

/// Whether any relocation is against the global symbol `name`.
fn refers_by_name(file: &Elf, name: &[u8]) -> Result<bool> {
    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    for section in file.sections.iter() {
        for relocation in section.rela(LE, file.data)?.map_or_default(|(all, _)| all) {
            let Some(index) = relocation.symbol(LE, false) else { continue };
            let symbol = symbols.symbol(index)?;
            if symbol.st_bind() == elf::STB_GLOBAL && symbols.symbol_name(LE, symbol)? == name {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A caller's `object`, in which the stand-ins with these `names` give way to the real functions.
pub fn giving_way(object: &[u8], names: &[&[u8]]) -> Result<Vec<u8>> {
    let mut editor = Editor::new(&Elf::parse(object)?)?;
    for (name, symbol) in &mut editor.symbols {
        if names.contains(&&**name) && symbol.st_bind() == elf::STB_GLOBAL {
            symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
        }
    }
    Ok(editor.finish()?.to_vec())
}

/// The real function's `object` as the image is to have it: no runtime finds the probe, and the bitcode is gone.
pub fn without_probe(object: &[u8]) -> Result<Vec<u8>> {
    let mut editor = Editor::new(&Elf::parse(object)?)?;
    for section in &mut editor.sections {
        if section.header.sh_type == elf::SHT_NOTE || *section.name == *BITCODE_SECTION.as_bytes() {
            section.discard();
        }
    }
    for (name, symbol) in &mut editor.symbols {
        if name.starts_with(PROBE.as_bytes()) && symbol.st_bind() != elf::STB_LOCAL {
            *name = PROBE.as_bytes().into();
            // An image may have several.
            symbol.set_st_info(elf::STB_WEAK, elf::STT_NOTYPE);
            symbol.st_other = elf::STV_HIDDEN.into();
        }
    }
    Ok(editor.finish()?.to_vec())
}

impl<'data> Probed<'data> {
    fn read(object: &'data [u8]) -> Result<Self> {
        const NO_PROBE: Error = Error::NoStandIn("no probe calls it");
        let file = Elf::parse(object)?;
        let [note] = &amdgpu_metadata(&file)?[..] else { return Err(NO_PROBE) };
        let [record] = amdgpu_records(note)? else { return Err(NO_PROBE) };
        let (probe, mut needs) = Needs::of_kernel(record).ok_or(NO_PROBE)?;
        let Some(ValueRef::String(target)) = field(note, "amdhsa.target") else {
            return Err(NO_PROBE);
        };
        let (_, processor) =
            target.into_str().and_then(|id| id.split_once("--")).ok_or(NO_PROBE)?;

        let bitcode = file.contents_by_name(BITCODE_SECTION).ok_or(NO_PROBE)?;
        let source = Source::read(Bitcode::parse(bitcode)?.modules()?.pop().ok_or(NO_PROBE)?)?;
        let globals = &source.module.globals;
        let index = globals.iter().position(|global| global.name == probe).ok_or(NO_PROBE)?;
        // Had the optimiser removed the call, the figures would be too low.
        let [(function, Use::Call)] = source.node_of(index)?.uses[..] else { return Err(NO_PROBE) };
        needs.unused_inputs = source.count_in_attributes(function, "amdgpu-no-")? as u32;
        Ok(Self { probe, needs, processor, source, function })
    }

    fn write(&self, needs: Needs, probe: Option<&[u8]>) -> Result<Vec<u8>> {
        let reservation = Some(&needs.reservation(self.processor));
        Ok(self.source.write_stand_in(StandIn { index: self.function, reservation, probe })?)
    }
}

impl Needs {
    /// With the kernel's name.
    fn of_kernel<'data>(record: &ValueRef<'data>) -> Option<(&'data [u8], Self)> {
        let kernel = amdgpu_kernel(record)?;
        let accumulators = field(record, ".agpr_count").map_or(Some(0), ValueRef::as_u64);
        let needs = Self {
            vectors: kernel.registers?.try_into().ok()?,
            accumulators: accumulators?.try_into().ok()?,
            scalars: kernel.scalar_registers?.try_into().ok()?,
            stack_bytes: kernel.scratch?.try_into().ok()?,
            has_unbounded_stack: field(record, ".uses_dynamic_stack")
                == Some(&ValueRef::Boolean(true)),
            unused_inputs: 0,
        };
        Some((kernel.name, needs))
    }

    fn figures(self) -> [u32; 6] {
        let Self {
            vectors,
            accumulators,
            scalars,
            stack_bytes,
            has_unbounded_stack,
            unused_inputs,
        } = self;
        [vectors, accumulators, scalars, stack_bytes, has_unbounded_stack.into(), unused_inputs]
    }

    fn in_name(probe: &[u8]) -> Option<Self> {
        let figures = str::from_utf8(probe).ok()?.strip_prefix(PROBE)?.split('.').skip(1);
        let figures: Vec<u32> = figures.map(|figure| figure.parse().ok()).collect::<Option<_>>()?;
        let [vectors, accumulators, scalars, stack_bytes, unbounded, unused_inputs] =
            figures.try_into().ok()?;
        Some(Self {
            vectors,
            accumulators,
            scalars,
            stack_bytes,
            has_unbounded_stack: unbounded != 0,
            unused_inputs,
        })
    }

    /// What should give a caller just these figures. Only the trial says whether it does.
    fn reservation(self, processor: &str) -> Reservation {
        let (special, special_scalars): (&[&str], _) = match processor.get(..4) {
            Some("gfx8" | "gfx9") => (&["vcc", "flat_scratch"], 6),
            Some("gfx7") => (&["vcc", "flat_scratch"], 4),
            _ => (&["vcc"], 2),
        };
        // Its accumulators are a file of their own, and the count is that of the fuller one.
        let counted_twice = if processor.starts_with("gfx908") { 0 } else { self.accumulators };
        let vectors = self.vectors.saturating_sub(counted_twice);
        // So a debugger still finds the callers' variables. The same for scalars would cost spills, as it is not
        // known which of those the function leaves alone.
        let overwritten =
            (0..vectors.min(MOST_VECTORS)).filter(|&number| !is_saved_by_callee(number));
        let overwritten = overwritten.map(|number| format!("v{number}"));
        let counts = [
            ('v', vectors),
            ('a', self.accumulators),
            ('s', self.scalars.saturating_sub(special_scalars)),
        ];
        let last = |(file, count): (char, u32)| Some(format!("{file}{}", count.checked_sub(1)?));
        Reservation {
            read: counts.into_iter().filter_map(last).collect(),
            written: special.iter().map(|&name| name.into()).chain(overwritten).collect(),
            stack_bytes: match self.stack_bytes {
                0..=EMERGENCY_SLOT => self.stack_bytes,
                bytes => bytes - EMERGENCY_SLOT,
            },
            may_recurse: self.has_unbounded_stack,
        }
    }
}

/// From `v40` on, every other eight are.
fn is_saved_by_callee(vector: u32) -> bool {
    vector >= 40 && vector % 16 >= 8
}
