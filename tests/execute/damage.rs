//! Shows that the simulator notices: a split program that runs well is damaged as a faulty splitter
//! could damage it, and must then fail in the expected way.

use std::ops::Range;

use bstr::ByteSlice;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use offlink_files::keep;
use offlink_formats::program;
use offlink_tests::Sandbox;
use offlink_tests::programs::Program;
use offlink_tests::simulator::{Gpu, Language, Simulator, Way, pieces};

pub struct Control {
    pub name: &'static str,
    pub gpu: Gpu,
    program: &'static str,
    damage: fn(&mut Image),
    /// Part of what the damaged program must say.
    message: &'static str,
}

const fn control(
    name: &'static str,
    gpu: Gpu,
    program: &'static str,
    damage: fn(&mut Image),
    message: &'static str,
) -> Control {
    Control { name, gpu, program, damage, message }
}

pub const CONTROLS: &[Control] = &[
    control("second_copy", Gpu::Gfx942, "statics", use_second_copy, "WRONG kc"),
    control("instruction", Gpu::Gfx942, "statics", flip_literal, "WRONG ka"),
    control("lost_note", Gpu::Gfx942, "statics", lose_note, "Cannot find Symbol"),
    control("registers", Gpu::Gfx942, "indirect", declare_few_vgprs, "but the kernel declares 64"),
    control("stack", Gpu::Gfx942, "indirect", declare_no_stack, "private byte"),
    control("lds", Gpu::Gfx942, "indirect", declare_little_lds, "LDS byte"),
    control("relocation", Gpu::Gfx942, "data", shift_pointers, "WRONG ka"),
    control(
        "registers",
        Gpu::Sm80,
        "indirect",
        declare_few_registers,
        "but the kernel declares 32",
    ),
    control("stack", Gpu::Sm80, "indirect", declare_no_local_memory, "local byte"),
];

impl Control {
    pub fn run(&self) {
        let language = if self.gpu == Gpu::Sm80 { Language::Cuda } else { Language::Hip };
        let sandbox = Sandbox::new();
        let simulator = Simulator::new(&sandbox, language, &[self.gpu]);
        let inputs = crate::compile(&Program::named(self.program), &sandbox, &simulator, language);
        let link = simulator.link(Way::Split, &format!("-O2 {inputs} -o intact")).ok();
        assert!(!pieces(&link).is_empty(), "{}", link.messages);
        simulator.run(self.gpu, "./intact").ok();

        let intact = keep(sandbox.read("intact"));
        let original = program::images(intact, &keep).unwrap()[0].bytes();
        let mut damaged = intact.to_vec();
        let bytes = &mut damaged[intact.subslice_range(original).unwrap()];
        (self.damage)(&mut Image { elf: ElfFile64::parse(original).unwrap(), bytes });
        assert!(damaged != intact, "nothing was damaged");
        // Another process writes the program: a child that some thread forks here could hold it open.
        sandbox.write("damaged.bytes", damaged);
        sandbox.ok("install damaged.bytes damaged");

        let ran = simulator.run(self.gpu, "./damaged");
        let said = ran.output + &ran.messages;
        assert!(!ran.status.success() && said.contains(self.message), "{}\n{said}", ran.status);
    }
}

/// A GPU's ELF file inside a program.
struct Image<'a> {
    /// As it was before any damage.
    elf: ElfFile64<'static, LittleEndian>,
    bytes: &'a mut [u8],
}

struct Symbol {
    address: usize,
    /// In the image.
    place: Range<usize>,
}

impl Image<'_> {
    fn section(&self, name: &str) -> Range<usize> {
        let (start, size) = self.elf.section_by_name(name).unwrap().file_range().unwrap();
        start as usize..(start + size) as usize
    }

    fn symbols(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Symbol> {
        let mut found = Vec::new();
        for symbol in self.elf.symbols() {
            let (name, address) = (symbol.name().unwrap(), symbol.address());
            if is_wanted(name)
                && let Some(index) = symbol.section_index()
            {
                let section = self.elf.section_by_index(index).unwrap();
                let start =
                    section.file_range().unwrap_or_default().0 + address - section.address();
                let place = start as usize..(start + symbol.size()) as usize;
                found.push(Symbol { address: address as usize, place });
            }
        }
        found
    }

    fn symbol(&self, name: &str) -> Symbol {
        self.symbols(|other| other == name).remove(0)
    }

    fn descriptors(&self) -> Vec<usize> {
        self.symbols(|name| name.ends_with(".kd")).iter().map(|symbol| symbol.place.start).collect()
    }

    /// The offsets just after each `pattern` in a section.
    fn after(&self, section: &str, pattern: impl AsRef<[u8]>) -> Vec<usize> {
        let (section, pattern) = (self.section(section), pattern.as_ref());
        let found = self.bytes[section.clone()].find_iter(pattern);
        found.map(|offset| section.start + offset + pattern.len()).collect()
    }

    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(*self.bytes[offset..].first_chunk().unwrap())
    }

    fn update_word(&mut self, offset: usize, update: impl Fn(u32) -> u32) {
        let word = update(self.word(offset));
        self.bytes[offset..][..4].copy_from_slice(&word.to_le_bytes());
    }

    /// Makes each value of 128 or more that the metadata has for `key` 4, in as many bytes.
    fn shrink_metadata(&mut self, key: &str) {
        for value in self.after(".note", key) {
            match self.bytes[value] {
                MESSAGE_PACK_U8 => self.bytes[value + 1] = 4,
                MESSAGE_PACK_U16 => self.bytes[value + 1..][..2].copy_from_slice(&[0, 4]),
                _ => {}
            }
        }
    }
}

const MESSAGE_PACK_FALSE: u8 = 0xc2;
const MESSAGE_PACK_U8: u8 = 0xcc;
const MESSAGE_PACK_U16: u8 = 0xcd;

// Offsets in AMD's kernel descriptor.
const GROUP_SEGMENT_FIXED_SIZE: usize = 0;
const PRIVATE_SEGMENT_FIXED_SIZE: usize = 4;
const COMPUTE_PGM_RSRC3: usize = 44;
const COMPUTE_PGM_RSRC1: usize = 48;
const KERNEL_CODE_PROPERTIES: usize = 56;
const USES_DYNAMIC_STACK: u32 = 1 << 11;

// The heads of records in NVIDIA's .nv.info, each of which a symbol's index and a value follow.
const EIATTR_MIN_STACK_SIZE: [u8; 4] = [4, 0x12, 8, 0];
const EIATTR_REGCOUNT: [u8; 4] = [4, 0x2f, 8, 0];

/// One kernel uses other memory in place of the static variable that the pieces share.
fn use_second_copy(image: &mut Image) {
    let states = image.symbols(|name| name.contains("state"));
    // The other file's variable of that name starts as zeros.
    let shared = states.iter().find(|symbol| image.word(symbol.place.start + 4) == 2).unwrap();
    let other = image.symbols(|name| name.contains("each")).remove(0);
    let kernel = image.symbol("_Z2kcPj");
    for (offset, address) in kernel.place.zip(kernel.address..).step_by(4) {
        // A PC-relative literal counts from the start of its instruction, four bytes earlier.
        let distance = |symbol: &Symbol| symbol.address.wrapping_sub(address - 4) as u32;
        if image.word(offset) == distance(shared) {
            image.update_word(offset, |_| distance(&other));
        }
    }
}

/// One bit of a literal in a kernel's code is flipped.
fn flip_literal(image: &mut Image) {
    let mut words = image.symbol("_Z2kaPj").place.step_by(4);
    let literal = words.find(|&offset| image.word(offset) == 1000).unwrap();
    image.update_word(literal, |word| word ^ 2);
}

/// The second piece's metadata note gets an unknown type, which is the word before its name.
fn lose_note(image: &mut Image) {
    const NAME: &str = "AMDGPU\0";
    let name = image.after(".note", NAME)[1] - NAME.len();
    image.update_word(name - 4, |_| 99);
}

/// A kernel that calls through a pointer declares 64 VGPRs, fewer than its callee needs.
fn declare_few_vgprs(image: &mut Image) {
    const COUNT_MASK: u32 = 0x3f;
    let descriptor = image.symbol("_Z4callPj.kd").place.start;
    for (register, granule) in [(COMPUTE_PGM_RSRC1, 8), (COMPUTE_PGM_RSRC3, 4)] {
        image.update_word(descriptor + register, |word| word & !COUNT_MASK | (64 / granule - 1));
    }
}

/// Kernels ask for no stack for their callees.
fn declare_no_stack(image: &mut Image) {
    for value in image.after(".note", ".uses_dynamic_stack") {
        image.bytes[value] = MESSAGE_PACK_FALSE;
    }
    image.shrink_metadata(".private_segment_fixed_size");
    for descriptor in image.descriptors() {
        image.update_word(descriptor + KERNEL_CODE_PROPERTIES, |word| word & !USES_DYNAMIC_STACK);
        image.update_word(descriptor + PRIVATE_SEGMENT_FIXED_SIZE, |size| size.min(4));
    }
}

/// Kernels ask for too little LDS.
fn declare_little_lds(image: &mut Image) {
    image.shrink_metadata(".group_segment_fixed_size");
    for descriptor in image.descriptors() {
        image.update_word(descriptor + GROUP_SEGMENT_FIXED_SIZE, |size| size.min(4));
    }
}

/// Pointers in initializers are four bytes off.
fn shift_pointers(image: &mut Image) {
    const ADDEND: usize = 16;
    for relocation in
        image.section(".rela.dyn").step_by(size_of::<object::elf::Rela64<LittleEndian>>())
    {
        image.update_word(relocation + ADDEND, |addend| addend + 4);
    }
}

/// Kernels declare at most 32 registers, fewer than a function needs that they call.
fn declare_few_registers(image: &mut Image) {
    for symbol in image.after(".nv.info", EIATTR_REGCOUNT) {
        image.update_word(symbol + 4, |count| count.min(32));
    }
}

/// Kernels ask for no stack.
fn declare_no_local_memory(image: &mut Image) {
    for symbol in image.after(".nv.info", EIATTR_MIN_STACK_SIZE) {
        image.update_word(symbol + 4, |_| 0);
    }
}
