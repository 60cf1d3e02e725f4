//! The rules by which images form jobs.

use std::collections::BTreeSet;

use offlink_formats::entries::OffloadEntry;
use offlink_formats::{Arch, DeviceCode, Image, OffloadKind, Origin, Target};
use offlink_plan::{Job, Requested, Role, Source, plan_jobs};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// A source with a kernel, and one image per architecture. `text` declares its symbols, as PTX.
fn source(name: &str, role: Role, archs: &[impl AsRef<str>], text: &str) -> Source<'static> {
    let image = |arch: &str| {
        let triple = if arch.starts_with("sm_") { "nvptx64" } else { "amdgcn" };
        let bytes = format!(".version 8.0\n{text}").leak().as_bytes();
        Image::new(Some(OffloadKind::Hip), Target::parse(triple, arch).unwrap(), bytes)
    };
    let entries = vec![OffloadEntry::new(b"k", None, None)];
    let code = DeviceCode {
        images: archs.iter().map(|arch| image(arch.as_ref())).collect(),
        entries,
        ..Default::default()
    };
    Source {
        origin: Box::leak(Box::new(Origin::file(name))),
        code: Box::leak(Box::new(code)),
        role,
    }
}

fn plan<'a>(sources: &[Source<'a>], requested: &[&str]) -> Vec<Job<'a>> {
    let for_members = &Vec::from_iter(requested.iter().map(ToString::to_string));
    plan_jobs(sources, Requested { for_members, for_cuda: &[] }, &|_| Vec::new()).unwrap()
}

fn describe(jobs: &[Job]) -> String {
    let names = |job: &Job| {
        job.inputs.iter().map(|input| input.source.name()).collect::<Vec<_>>().join(" ")
    };
    jobs.iter().map(|job| format!("{}: {}", job.target, names(job))).collect::<Vec<_>>().join("; ")
}

#[test]
fn members_start_jobs_only_when_asked_or_alone() {
    let main = source("main", Role::Named, &["gfx90a"], "");
    let member = source("member", Role::Taken, &["gfx90a", "gfx908"], "");
    let unused = source("unused", Role::Available, &["gfx1100"], "");
    assert_eq!(describe(&plan(&[main, member, unused], &[])), "gfx90a: main member");
    assert_eq!(
        describe(&plan(&[main, member, unused], &["gfx908", "gfx1100"])),
        "gfx90a: main member; gfx908: member"
    );
    assert_eq!(describe(&plan(&[member, unused], &[])), "gfx90a: member; gfx908: member");
    assert_eq!(describe(&plan(&[member], &["gfx908:xnack+"])), "gfx908: member");
    assert_eq!(describe(&plan(&[unused], &[])), "");
}

#[test]
fn architectures_for_cuda_leave_other_triples_alone() {
    let amd = Target::parse("amdgcn", "gfx90a").unwrap();
    let code = DeviceCode::of_image(Image::new(Some(OffloadKind::Cuda), amd, b".version 8.0"));
    let sources = [Source { origin: &Origin::file("odd"), code: &code, role: Role::Named }];
    let requested = Requested { for_members: &[], for_cuda: &["sm_80".into()] };
    assert_eq!(describe(&plan_jobs(&sources, requested, &|_| Vec::new()).unwrap()), "gfx90a: odd");
}

#[test]
fn only_strong_references_take_members() {
    let main = source("main", Role::Named, &["gfx90a"], ".extern .func a(); .weak .func b() {}");
    let member = |name, text| source(name, Role::Available, &["gfx90a"], text);
    let sources = [
        main,
        member("c", ".visible .func c() {}"),
        member("b", ".visible .func b() {}"),
        member("a", ".visible .func a() {} .extern .func b(); .extern .func c();"),
        member("second-a", ".visible .func a() {}"),
    ];
    assert_eq!(describe(&plan(&sources, &[])), "gfx90a: main c a");
}

#[test]
fn a_needed_member_with_features_narrows_the_job() {
    let main = source("main", Role::Named, &["gfx90a"], ".extern .func a();");
    let member = source("a", Role::Available, &["gfx90a:xnack+"], ".visible .func a() {}");
    assert_eq!(describe(&plan(&[main, member], &[])), "gfx90a:xnack+: main a");
}

#[test]
fn a_file_for_one_nvidia_gpu_replaces_its_twin_for_an_older_one() {
    let both = source("both", Role::Named, &["sm_80", "sm_86"], "");
    let old = source("old", Role::Named, &["sm_80"], ".visible .func f() {}");
    let new = source("new", Role::Named, &["sm_86"], ".visible .func f() {}");
    assert_eq!(describe(&plan(&[both, old, new], &[])), "sm_80: both old; sm_86: both new");
    assert_eq!(describe(&plan(&[both, old], &[])), "sm_80: both old; sm_86: both old");
}

#[test]
fn generic_code_joins_the_jobs_of_its_family_and_narrows_them() {
    let main = source("main", Role::Named, &["gfx942", "gfx90a"], "");
    let generic = |arch| source("generic", Role::Named, &[arch], "");
    assert_eq!(
        describe(&plan(&[main, generic("gfx9-4-generic")], &[])),
        "gfx942: main generic; gfx90a: main; gfx9-4-generic: generic"
    );
    assert_eq!(
        describe(&plan(&[main, generic("gfx9-4-generic:xnack+")], &[])),
        "gfx942:xnack+: main generic; gfx90a: main; gfx9-4-generic:xnack+: generic"
    );
}

#[test]
fn a_member_for_the_processor_is_preferred_to_a_generic_one() {
    let main = source("main", Role::Named, &["gfx1100"], ".extern .func a();");
    let member = |arch| source(arch, Role::Available, &[arch], ".visible .func a() {}");
    assert_eq!(
        describe(&plan(&[main, member("gfx11-generic")], &[])),
        "gfx1100: main gfx11-generic"
    );
    assert_eq!(
        describe(&plan(&[main, member("gfx11-generic"), member("gfx1100")], &[])),
        "gfx1100: main gfx1100"
    );
}

/// The ids of one compilation, in which a feature is set for all or for none.
fn compilation() -> impl Strategy<Value = Vec<String>> {
    let feature = |name: &str| {
        select(vec![
            vec![String::new()],
            vec![format!(":{name}+")],
            vec![format!(":{name}-")],
            vec![format!(":{name}+"), format!(":{name}-")],
        ])
    };
    (select(vec!["gfx90a", "gfx942"]), feature("sramecc"), feature("xnack")).prop_map(
        |(processor, sramecc, xnack)| {
            sramecc
                .iter()
                .flat_map(|sramecc| {
                    xnack.iter().map(move |xnack| format!("{processor}{xnack}{sramecc}"))
                })
                .collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_image_is_in_exactly_the_jobs_that_it_fits(files in vec((compilation(), any::<bool>()), 1..6), turn in 0..6usize) {
        let role = |named| if named { Role::Named } else { Role::Taken };
        let mut sources: Vec<_> = files.iter().enumerate().map(|(n, (ids, named))| source(&n.to_string(), role(*named), ids, "")).collect();
        let jobs = plan(&sources, &[]);
        for source in &sources {
            for image in &source.code.images {
                let joined = |job: &Job| job.inputs.iter().any(|input| std::ptr::eq(input.image, image));
                prop_assert!(jobs.iter().all(|job| joined(job) == image.target.fits(&job.target)), "{}", describe(&jobs));
                prop_assert!(source.role != Role::Named || jobs.iter().any(joined));
            }
        }

        // A runtime must find one image for its device, so a processor's jobs set the same features.
        let shape = |job: &Job| match &job.target.arch {
            Arch::Amdgpu(id) => (id.processor.clone(), id.features().map(|feature| feature.0).collect::<Vec<_>>()),
            _ => unreachable!(),
        };
        let shapes: BTreeSet<_> = jobs.iter().map(shape).collect();
        prop_assert_eq!(shapes.len(), shapes.iter().map(|shape| &shape.0).collect::<BTreeSet<_>>().len());

        let contents = |jobs: &[Job]| -> BTreeSet<_> {
            jobs.iter().flat_map(|job| job.inputs.iter().map(|input| (job.target.to_string(), input.source.name().to_owned()))).collect()
        };
        sources.rotate_left(turn % files.len());
        sources.reverse();
        prop_assert_eq!(contents(&plan(&sources, &[])), contents(&jobs));
    }
}
