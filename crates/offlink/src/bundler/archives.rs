//! Takes an archive of bundles apart into one archive for each target.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use offlink_args::os;
use offlink_extract::{FileOrMember, file_or_members};
use offlink_files::keep;
use offlink_formats::Content;
use offlink_formats::archive::{self, NewMember};
use offlink_formats::bundle::Id;
use offlink_link::diagnostic::{Diagnostic, Result};
use offlink_link::files::{self, in_file};
use rayon::prelude::*;

use super::bundle_file::Bundle;
use super::request::Request;

pub fn unbundle(request: &Request) -> Result<()> {
    let input = &request.inputs[0];
    let bytes = files::read(input)?;
    if Content::of(bytes) != Content::Archive {
        return Err(in_file(input)("it is not an archive"));
    }
    let taken_apart: Vec<_> = file_or_members(input, bytes)?
        .into_par_iter()
        .with_min_len(32)
        .map(|member| take_apart(member, request))
        .collect();
    let mut members: Vec<Vec<NewMember>> = request.targets.iter().map(|_| Vec::new()).collect();
    for found in taken_apart {
        for (target, member) in found? {
            members[target].push(member);
        }
    }
    if !request.allow_missing
        && let Some(target) = members.iter().position(Vec::is_empty)
    {
        return Err(Diagnostic::new(format!(
            "no compatible code object found for the target '{}' in heterogeneous archive library: {}",
            request.targets[target].stored,
            input.display()
        )));
    }
    let archives: Vec<_> = members.into_iter().map(archive::write).collect();
    files::replace_all(request.outputs.iter().map(AsRef::as_ref).zip(&archives))
}

/// What one member gives each target. Here an entry answers every request that it serves.
fn take_apart(member: FileOrMember, request: &Request) -> Result<Vec<(usize, NewMember<'static>)>> {
    let origin = Path::new(member.origin.as_str());
    let name = Path::new(os(member.member.unwrap_or_default()));
    let bundle = Bundle::read(member.bytes.map_err(in_file(origin))?, origin, request)?;
    let ids: Vec<Id> = bundle.entries.iter().map(|entry| Id::parse(&entry.id)).collect();
    if request.check_members {
        check_conflicts(&ids, name, &request.inputs[0])?;
    }
    let mut members = Vec::new();
    for (entry, id) in bundle.entries.iter().zip(&ids) {
        for (index, target) in request.targets.iter().enumerate() {
            if id.serves(&target.id, request.openmp_is_hip) {
                let bytes = if id.is_host() {
                    keep(bundle.contents(entry, origin, request)?.to_vec())
                } else {
                    entry.bytes
                };
                members.push((index, NewMember::new(member_name(name, &entry.id, id), bytes)));
            }
        }
    }
    Ok(members)
}

fn check_conflicts(ids: &[Id], member: &Path, archive: &Path) -> Result<()> {
    let mut sorted: Vec<&Id> = ids.iter().collect();
    sorted.sort_by_key(|id| (id.processor(), &id.target_id));
    for [first, second] in sorted.array_windows() {
        if first.conflicts_with(second) {
            return Err(Diagnostic::new(format!(
                "conflicting TargetIDs [{}, {}] found in {} of {}",
                first.target_id,
                second.target_id,
                member.display(),
                archive.display()
            )));
        }
    }
    Ok(())
}

/// Upstream's, in which the stem stands twice.
fn member_name(bundle: &Path, stored: &[u8], id: &Id) -> Vec<u8> {
    let stem = bundle.file_stem().unwrap_or_default().as_bytes();
    let extension = if id.target_id.contains("gfx") {
        b".bc".into()
    } else if id.target_id.contains("sm_") {
        b".cubin".into()
    } else {
        bundle.extension().map_or_default(|own| [b".", own.as_bytes()].concat())
    };
    [stem, b"-", stored, stem, &extension].concat().replace(":", "_").replace("\n", "_")
}
