//! Hands one input to every parser that offlink has. The fuzzer and a test share it.

use std::cell::RefCell;
use std::io::sink;

use offlink_args::{CommandLine, response, script};
use offlink_bitcode::{Bitcode, Description, Global, Member, Reservation, Slice, Source, StandIn};
use offlink_formats::elf::Elf;
use offlink_formats::{
    HostObject, Image, Target, archive, bundle, containers, fatbin, label, offload_binary, program,
    ptx, stand_in,
};

/// Returns how many of the parsers of binary formats found something in `data`.
pub fn read_as_everything(data: &[u8]) -> usize {
    script::parse(data);
    ptx::with_sorted_variables(data);
    offlink_split::nvidia_ir::Summary::of(data);
    CommandLine::parse(&response::split(data)).ok();

    // Decompressed bytes live until the end of this call.
    let arena = boxcar::Vec::<Vec<u8>>::new();
    let keep = |bytes: Vec<u8>| &arena[arena.push(bytes)][..];
    let found = RefCell::new(0);
    let visit = |images: offlink_formats::Result<Vec<Image>>| {
        for image in images.unwrap_or_default() {
            image.compile_settings().ok();
            image.cuda_release();
            image.kernels().ok();
            label::check(image.bytes(), &image.target).ok();
            *found.borrow_mut() += usize::from(
                image.symbols().is_ok_and(|symbols| !symbols.is_empty()) && image.exports().is_ok(),
            );
        }
    };
    visit(Target::parse("nvptx64", "sm_80").map(|target| vec![Image::new(None, target, data)]));
    visit(HostObject::scan(data, &keep).map(|object| object.code.images));
    visit(offload_binary::read(data));
    visit(bundle::read_images(data, &keep));
    visit(fatbin::read_images(data, &keep));
    containers::find(data, &keep)
        .unwrap_or_default()
        .iter()
        .for_each(|found| drop(found.images(&keep)));
    if let Ok(Some(registered)) = program::registered(data) {
        let images = program::images(data, &keep).unwrap_or_default();
        program::registered_by_calls(data, &images).ok();
        program::device_links(data, &images, &registered).ok();
    }
    offlink_formats::mark::add_to_image(data, offlink_formats::OffloadKind::Hip).ok();
    bundle::text::read(data, "#").ok();
    bundle::sections::read(data).ok();
    bundle::sections::remove(data).ok();
    if let Ok(file) = Elf::parse(data) {
        file.soname();
        let mut placeholders = offlink_formats::elf::Placeholders::default();
        placeholders.add(0, b"real");
        placeholders.fill_object(data).ok();
        for finish in [stand_in::trial, stand_in::approved, stand_in::without_probe] {
            finish(data).ok();
        }
        stand_in::giving_way(data, &[b"f"]).ok();
        offlink_formats::source_stamps::clear(&mut data.to_vec()).ok();
        visit(program::images(data, &keep));
        offlink_register::seal(data).map(|sealed| sealed.write_to(&mut sink())).ok();
    }
    if let Ok(file) = Bitcode::parse(data) {
        for module in file.modules().unwrap_or_default() {
            module.includes_a_file().ok();
            let Ok(source) = Source::read(module) else { continue };
            source.graph().ok();
            let globals = (0..).zip(source.module.globals.iter().cloned());
            let members = globals
                .map(|(index, global)| Member {
                    index,
                    global,
                    description: Description::External,
                    only_traps: false,
                })
                .collect();
            source.write(&Slice { members, has_loose_descriptions: true, ..Slice::default() }).ok();
            let (reservation, probe) = (Some(&Reservation::default()), Some(&b"probe"[..]));
            let last = (source.module.globals.len() as u32).saturating_sub(1);
            source.write_stand_in(StandIn { index: last, reservation, probe }).ok();
        }
        file.rewrite(Global::export).ok();
    }
    found.into_inner() + archive::members(data).take_while(Result::is_ok).count()
}
