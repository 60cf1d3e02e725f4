//! Builds registration objects, and reads them back with the `object` crate.

use std::sync::LazyLock;

use object::{
    Architecture, BinaryFormat, File, Object, ObjectSection, ObjectSymbol, RelocationTarget,
    SymbolScope,
};
use offlink_formats::entries::{Layout, Table};
use offlink_formats::offload_binary::{self, Description};
use offlink_formats::{
    Hook, HookKind, ManagedVariable, OffloadKind, Target, Triple, bundle, program,
};
use offlink_register::{HOSTS, Host, LargeSection, Payload, Registration, build, seal};

const IMAGE: &[u8] = b"some device code";
const SHARED_TABLE: Table = Table { section: "llvm_offload_entries", layout: Layout::Llvm21 };
const OLD_CUDA_TABLE: Table = Table { section: "cuda_offloading_entries", layout: Layout::Llvm19 };

static GFX90A: LazyLock<Target> = LazyLock::new(|| Target::parse("amdgcn", "gfx90a").unwrap());
static SYCL_BINARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let strings = vec![[&b"triple"[..], b"spirv64"], [b"symbols", b"first\nsecond\n"]];
    let offload_kind = OffloadKind::Sycl.number();
    Description { image_kind: 6, offload_kind, strings }.wrap(IMAGE).0.to_vec()
});

fn payload(kind: OffloadKind) -> Payload<'static> {
    match kind {
        OffloadKind::OpenMp => Payload::OpenMp(vec![(&GFX90A, IMAGE)]),
        OffloadKind::Cuda => Payload::FatBinary(kind, IMAGE.into()),
        OffloadKind::Hip => Payload::FatBinary(kind, bundle::write_hip(&[(&GFX90A, IMAGE)])),
        OffloadKind::Sycl => Payload::Sycl { binaries: vec![&SYCL_BINARY], described: true },
    }
}

/// For x86-64 Linux, with one image for each of `kinds`.
fn registration(kinds: &[OffloadKind]) -> Registration<'static> {
    Registration {
        host: host("x86_64-linux-gnu"),
        payloads: kinds.iter().map(|&kind| payload(kind)).collect(),
        tables: kinds.iter().map(|&kind| (kind, SHARED_TABLE)).collect(),
        entry_symbols: Vec::new(),
        managed: Vec::new(),
        hooks: Vec::new(),
        needs_modules: false,
        drops_unused: false,
        relocatable: false,
        large_section: None,
    }
}

fn host(triple: &str) -> &'static Host {
    Host::of(&Triple::new(triple)).unwrap()
}

fn encode(registration: Registration) -> &'static [u8] {
    build(registration).unwrap().encode().unwrap().to_vec().leak()
}

fn parse(registration: Registration) -> File<'static> {
    File::parse(encode(registration)).unwrap()
}

fn undefined<'data>(file: &File<'data>) -> Vec<&'data str> {
    let symbols = file.symbols().filter(|symbol| symbol.is_undefined());
    symbols.map(|symbol| symbol.name().unwrap()).collect()
}

/// The bytes from the symbol `name` to the end of its section.
fn bytes_at<'data>(file: &File<'data>, name: &str) -> &'data [u8] {
    let symbol = file.symbol_by_name(name).unwrap();
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    &section.data().unwrap()[symbol.address() as usize..]
}

/// The symbol and the addend of the pointer that lies `offset` bytes after the symbol `name`.
fn pointer_at<'data>(file: &File<'data>, name: &str, offset: u64) -> (&'data str, i64) {
    let symbol = file.symbol_by_name(name).unwrap();
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    let (_, relocation) =
        section.relocations().find(|(at, _)| *at == symbol.address() + offset).unwrap();
    let RelocationTarget::Symbol(target) = relocation.target() else { panic!("{relocation:?}") };
    (file.symbol_by_index(target).unwrap().name().unwrap(), relocation.addend())
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn every_host_calls_every_runtime_and_exports_nothing() {
    let functions = [
        (OffloadKind::OpenMp, "__tgt_register_lib"),
        (OffloadKind::Cuda, "__cudaRegisterFatBinary"),
        (OffloadKind::Hip, "__hipRegisterFatBinary"),
        (OffloadKind::Sycl, "__sycl_register_lib"),
    ];
    let formats = [
        (BinaryFormat::Elf, Architecture::X86_64),
        (BinaryFormat::Elf, Architecture::Aarch64),
        (BinaryFormat::Elf, Architecture::PowerPc64),
        (BinaryFormat::Coff, Architecture::X86_64),
    ];
    for (host, format) in HOSTS.iter().zip(formats) {
        for (kind, _) in functions {
            let file = parse(Registration { host, ..registration(&[kind]) });
            assert_eq!((file.format(), file.architecture()), format);
            for (other, function) in functions {
                assert_eq!(undefined(&file).contains(&function), other == kind, "{function}");
            }
            assert!(!undefined(&file).contains(&"offlink_unit"));
            assert!(file.symbols().all(|symbol| symbol.is_local() || symbol.is_undefined()));
        }
    }
}

#[test]
fn hosts_without_a_stencil_are_refused() {
    for triple in ["x86_64-linux-gnux32", "arm64-apple-darwin", "aarch64-pc-windows-msvc", "s390x"]
    {
        assert!(Host::of(&Triple::new(triple)).is_none(), "{triple}");
    }
}

#[test]
fn images_read_back_from_wherever_they_are_put() {
    let kinds = [OffloadKind::OpenMp, OffloadKind::Hip];
    for (relocatable, large_section, section) in [
        (false, None, offload_binary::SECTION),
        (true, None, offload_binary::RELOCATABLE_SECTION),
        (false, Some(LargeSection::ReadOnly), ".lrodata"),
        (false, Some(LargeSection::Writable), ".ldata"),
        (false, Some(LargeSection::Unavailable), bundle::HIP_SECTION),
    ] {
        let bytes = encode(Registration { relocatable, large_section, ..registration(&kinds) });
        assert!(File::parse(bytes).unwrap().section_by_name(section).is_some(), "{section}");
        let images = program::images(bytes, &|bytes| bytes.leak()).unwrap();
        let found: Vec<_> = images.iter().map(|i| (i.kind, &i.target, i.bytes())).collect();
        assert_eq!(found, kinds.map(|kind| (Some(kind), &*GFX90A, IMAGE)), "{section}");
    }
}

#[test]
fn mold_is_given_no_more_than_it_can_place() {
    static MEBIBYTE: [u8; 1 << 20] = [0; 1 << 20];
    let with_mebibytes = |count| Registration {
        payloads: vec![Payload::OpenMp(vec![(&GFX90A, &MEBIBYTE); count])],
        large_section: Some(LargeSection::Unavailable),
        ..registration(&[])
    };
    assert!(build(with_mebibytes(1536)).is_ok());
    let Err(error) = build(with_mebibytes(1537)) else { panic!("it was built") };
    assert!(error.to_string().contains("mold cannot place more than 1.5 GiB"));
}

#[test]
fn the_openmp_descriptor_leads_to_the_image_and_the_table() {
    let file = parse(registration(&[OffloadKind::OpenMp]));
    assert_eq!(pointer_at(&file, "offlink.openmp.unit", 0), ("offlink.openmp.descriptor", 0));
    assert!(bytes_at(&file, "offlink.openmp.descriptor").starts_with(&words(&[1])));
    assert_eq!(
        [8, 16, 24].map(|at| pointer_at(&file, "offlink.openmp.descriptor", at).0),
        ["offlink.openmp.images", "__start_llvm_offload_entries", "__stop_llvm_offload_entries"]
    );
    let (binary, start) = pointer_at(&file, "offlink.openmp.images", 0);
    let (_, end) = pointer_at(&file, "offlink.openmp.images", 8);
    assert_eq!(&bytes_at(&file, binary)[start as usize..end as usize], IMAGE);
}

#[test]
fn openmp_gathers_its_entries_only_from_a_table_that_it_shares() {
    let gathers = |kinds| {
        let file = parse(registration(kinds));
        let address = |name| file.symbol_by_name(name).unwrap().address();
        address("offlink.openmp.tables") != address("offlink.openmp.managed")
    };
    assert!(!gathers(&[OffloadKind::OpenMp]));
    assert!(gathers(&[OffloadKind::OpenMp, OffloadKind::Hip]));
}

#[test]
fn a_table_states_its_entry_size_and_a_shared_one_the_kind() {
    for (table, expected) in [(OLD_CUDA_TABLE, [32, 0]), (SHARED_TABLE, [56, 2])] {
        let tables = vec![(OffloadKind::Cuda, table)];
        let file = parse(Registration { tables, ..registration(&[OffloadKind::Cuda]) });
        let start = format!("__start_{}", table.section);
        assert_eq!(pointer_at(&file, "offlink.cuda.tables", 0), (&*start, 0));
        assert_eq!(bytes_at(&file, "offlink.cuda.tables")[16..24], words(&expected));
    }
}

#[test]
fn a_managed_variable_has_both_symbols_and_its_alignment() {
    let (pointer, initial_value) = (b"x", b"x.managed");
    let managed = vec![ManagedVariable { pointer, initial_value, alignment: 64, is_static: false }];
    let file = parse(Registration { managed, ..registration(&[OffloadKind::Hip]) });
    let symbols = [0, 8].map(|at| pointer_at(&file, "offlink.hip.managed", at).0);
    assert_eq!(symbols, ["x.managed", "x"]);
    assert_eq!(bytes_at(&file, "offlink.hip.managed")[16..24], 64u64.to_le_bytes());
}

#[test]
fn entries_are_kept_from_garbage_collection_by_weak_references() {
    let entry_symbols = || vec![&b".offloading.entry.k"[..]];
    let hip =
        || Registration { entry_symbols: entry_symbols(), ..registration(&[OffloadKind::Hip]) };
    let file = parse(hip());
    assert!(file.symbol_by_name(".offloading.entry.k").unwrap().is_weak());
    // There the reference would be a strong one, and take an archive's member.
    let windows = parse(Registration { host: host("x86_64-pc-windows-msvc"), ..hip() });
    assert!(windows.symbol_by_name(".offloading.entry.k").is_none());
}

#[test]
fn hooks_are_defined_for_this_program_only() {
    let hook = |kind, name: &'static str| Hook { kind, name: name.as_bytes(), is_required: true };
    let hooks = vec![
        hook(HookKind::HipFatBinary, "__hip_fatbin_1"),
        hook(HookKind::CudaModule, "__cudaRegisterLinkedBinary_2"),
    ];
    for needs_modules in [false, true] {
        let kinds = [OffloadKind::Cuda, OffloadKind::Hip];
        let file =
            parse(Registration { hooks: hooks.clone(), needs_modules, ..registration(&kinds) });
        assert!(bytes_at(&file, "__hip_fatbin_1").starts_with(bundle::MAGIC));
        let module = file.symbol_by_name("__cudaRegisterLinkedBinary_2").unwrap();
        assert_eq!(module.scope(), SymbolScope::Linkage);
        assert_eq!(undefined(&file).contains(&"__fatbinwrap_2"), needs_modules);
        // The magic number, and the version that has a list of modules or has none.
        assert!(bytes_at(&file, "offlink.cuda.record").starts_with(&words(&[0x4662_43b1, 2])));
        assert!(bytes_at(&file, "offlink.hip.record").starts_with(&words(&[0x4849_5046, 1])));
    }
}

#[test]
fn the_sycl_descriptor_lists_the_kernels_that_the_image_names() {
    let file = parse(registration(&[OffloadKind::Sycl]));
    assert_eq!(pointer_at(&file, "offlink.sycl.record", 0), ("offlink.sycl.descriptor", 0));
    let (binaries, start) = pointer_at(&file, "offlink.sycl.images", 32);
    assert!(bytes_at(&file, binaries)[start as usize..].starts_with(IMAGE));
    assert_eq!(bytes_at(&file, "offlink.sycl.entries.0").len(), 2 * 56);
    assert!(bytes_at(&file, "offlink.text").starts_with(b"first\0second\0spirv64\0"));
}

#[test]
fn sealing_gives_a_table_and_its_bounds_one_new_name() {
    let sealed_table = |kind| {
        let object = encode(Registration { relocatable: true, ..registration(&[kind]) });
        let sealed = seal(object).unwrap().to_vec();
        let file = File::parse(&*sealed).unwrap();
        let mut names = file.sections().map(|section| section.name().unwrap());
        let table = names.find(|name| name.starts_with(SHARED_TABLE.section)).unwrap();
        assert_ne!(table, SHARED_TABLE.section);
        for end in ["start", "stop"] {
            assert!(undefined(&file).contains(&&*format!("__{end}_{table}")));
        }
        assert_eq!(program::images(&sealed, &|bytes| bytes.leak()).unwrap().len(), 1);
        table.to_owned()
    };
    assert_ne!(sealed_table(OffloadKind::OpenMp), sealed_table(OffloadKind::Hip));
}
