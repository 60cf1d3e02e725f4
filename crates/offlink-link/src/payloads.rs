//! Packs the linked images for their runtimes, into the registration object or a bare fat binary.

use std::cmp::Reverse;
use std::path::PathBuf;

use indexmap::IndexSet;
use offlink_args::Meaning;
use offlink_extract::{Flavor, HostLinker as _};
use offlink_files::{keep, release, release_pages};
use offlink_formats::{
    Chunks, Content, DeviceCode, OffloadKind, Target, bundle, compress, fatbin, offload_binary,
    spirv,
};
use offlink_register::{Host, LargeSection, Payload, Registration, are_large};
use offlink_run::{Key, KeyField};

use crate::context::{Link, Purpose};
use crate::diagnostic::{Diagnostic, Result};
use crate::files;
use crate::linked::Linked;
use crate::selection::Selection;

/// The name that the host linker's messages and maps show.
pub const REGISTRATION_OBJECT: &str = "offlink-registration.o";

/// Writes the registration object, unless there is nothing to register.
pub fn write_registration(
    link: &Link,
    selection: &Selection,
    linked: &Linked,
) -> Result<Option<PathBuf>> {
    let _span = tracing::info_span!("write registration").entered();
    if linked.images.is_empty() {
        return Ok(None);
    }
    let contents = registration(link, selection, linked)?;
    Ok(Some(
        link.directory.write(REGISTRATION_OBJECT, |file| {
            offlink_files::write_file(file.get_ref(), &contents)
        })?,
    ))
}

/// The registration object.
pub fn registration<'a>(
    link: &Link,
    selection: &Selection,
    linked: &'a Linked,
) -> Result<Chunks<'a>> {
    let host = Host::of(&link.host).ok_or_else(|| {
        Diagnostic::new(format!(
            "offlink cannot register device code in a program for {}",
            link.host
        ))
    })?;
    let payloads = payloads(link, selection, linked)?;
    let codes = || selection.units().map(|unit| &unit.code);
    let object = offlink_register::build(Registration {
        host,
        // Learning the flavour may cost a process.
        large_section: are_large(&payloads).then(|| large_section(link.linker.flavor())),
        payloads,
        tables: distinct(codes().flat_map(DeviceCode::tables_by_kind)),
        entry_symbols: distinct(codes().flat_map(|code| code.entry_symbols.iter().copied())),
        managed: distinct(codes().flat_map(|code| code.managed.iter().copied())),
        hooks: distinct(codes().flat_map(|code| code.hooks.iter().copied())),
        needs_modules: link.purpose == Purpose::DeviceOnly,
        drops_unused: selection.jobs.iter().any(|job| job.kept.is_some()),
        relocatable: link.line.has(Meaning::Relocatable),
    })?;
    if link.options.print_wrapped_module {
        link.console.messages(object.to_string().as_bytes());
    }
    Ok(object.encode()?)
}

fn large_section(linker: Flavor) -> LargeSection {
    match linker {
        Flavor::Gold => LargeSection::Writable,
        Flavor::Mold => LargeSection::Unavailable,
        _ => LargeSection::ReadOnly,
    }
}

/// `--emit-fatbin-only`.
pub fn write_fat_binary(link: &Link, selection: &Selection, linked: &Linked) -> Result<()> {
    let contents = match &payloads(link, selection, linked)?[..] {
        [] => return Err(Diagnostic::new("--emit-fatbin-only: the inputs have no device code")),
        [Payload::FatBinary(_, contents)] => contents.clone(),
        [Payload::Sycl { binaries, .. }] => binaries.concat().into(),
        [Payload::OpenMp(images)] => {
            let mut all = Chunks::default();
            for &(target, bytes) in images {
                all.append(offload_binary::write(OffloadKind::OpenMp, target, bytes).0);
            }
            all
        }
        _ => {
            return Err(Diagnostic::new(
                "--emit-fatbin-only: the inputs have code for more than one runtime",
            ));
        }
    };
    files::replace(link.line.output(), &contents)
}

fn payloads<'a>(
    link: &Link,
    selection: &Selection,
    linked: &'a Linked,
) -> Result<Vec<Payload<'a>>> {
    let images_for = |kind| {
        let images = linked.images.iter().filter(|image| image.kind == Some(kind));
        let mut images: Vec<(&Target, &[u8])> =
            images.map(|image| (&image.target, image.bytes())).collect();
        // A runtime takes the first that suits its device, and this is upstream's order.
        images.sort_by_cached_key(|(target, _)| {
            Reverse((target.triple.to_string(), target.arch.to_string()))
        });
        Some(images).filter(|images| !images.is_empty())
    };
    let mut payloads = Vec::new();
    if let Some(mut images) = images_for(OffloadKind::OpenMp) {
        for (target, bytes) in &mut images {
            if target.triple.as_str().starts_with("spirv64-intel")
                && Content::of(bytes) == Content::Spirv
            {
                *bytes = keep(spirv::wrap_for_intel(bytes)?.to_vec());
            }
        }
        payloads.push(Payload::OpenMp(images));
    }
    if !linked.sycl_binaries.is_empty() {
        let described = selection.producer().is_none_or(|llvm| llvm < 23);
        payloads.push(Payload::Sycl { binaries: linked.sycl_binaries.clone(), described });
    }
    if !linked.cuda_fatbins.is_empty() {
        let contents = fatbin::join(&linked.cuda_fatbins, selection.is_for_cuda_debugger)?;
        payloads.push(Payload::FatBinary(OffloadKind::Cuda, contents));
    }
    if let Some(images) = images_for(OffloadKind::Hip) {
        let mut contents = bundle::write_hip(&images);
        if link.options.compress {
            contents = compressed(link, &contents)?.into();
        }
        payloads.push(Payload::FatBinary(OffloadKind::Hip, contents));
    }
    Ok(payloads)
}

fn compressed(link: &Link, bundle: &Chunks) -> std::io::Result<Vec<u8>> {
    let _span = tracing::info_span!("compress").entered();
    let level = link.options.compression_level.unwrap_or(compress::DEFAULT_LEVEL);
    let compress =
        || Ok(compress::compress(bundle, level, compress::DEFAULT_VERSION, release)?.to_vec());
    let Some(cache) = link.cache() else { return compress() };
    let mut key = Key::new("HIP: compression".into(), "compressed");
    key.add(KeyField::Tool, "zstd", compress::method().as_bytes());
    key.add(KeyField::Option, format!("--compression-level={level}"), &level.to_le_bytes());
    key.add_all(
        KeyField::Input,
        "the fat binary",
        bundle.parts().flat_map(|part| part.chunks(32 << 20)).inspect(|_| release_pages()),
    );
    cache.get_or_compute(&key, compress)
}

fn distinct<T: Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<IndexSet<T, foldhash::fast::RandomState>>().into_iter().collect()
}
