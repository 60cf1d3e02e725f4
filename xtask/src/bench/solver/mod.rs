//! Relinks of a program that is written like users' code: see `xtask/solver`.
//!
//! Each measured link sees its edit for the first time, because the cache is first put back to what the link of the
//! unedited program left.

mod cache;
mod checkout;
mod cold;
pub mod nvcc;
mod sources;

use anyhow::{Result, ensure};
use offlink_tests::Sandbox;

use self::cache::Cache;
use self::checkout::{Checkout, Platform};
use self::cold::cold_links;
pub use self::cold::{COLD_WORKLOADS, summarise_cold_links};
use self::sources::{Edit, Sources};
use super::{partitions_option, remark, row};
use crate::measure::{Cost, WrapperLine, duration, medians, once};

const MOST_ROUNDS: usize = 9;

pub fn hip(sandbox: &mut Sandbox) -> Result<()> {
    relinks(sandbox, &Platform::hip())
}

pub fn hip_with_unused_loops(sandbox: &mut Sandbox) -> Result<()> {
    let platform = Platform::hip_with_gc_sections();
    let sources = Sources::program(platform.species_count).with_unused_loops();
    let here = Checkout::at(&sandbox.path("here"), &platform)?;
    here.build(&sources)?;
    let (line, cache) = (here.link_line()?, Cache::empty(sandbox));
    let upstream = cold_links(&here.sandbox, &platform, &line, "app", &cache)?.cost;

    let edited = sources.with(Edit::HostOnly);
    let (cost, steps) = cache.first_sight(
        &here.sandbox,
        |variables| line.offlink(variables),
        || here.build(&edited),
    )?;
    row(&format!("{}, {}", platform.name, Edit::HostOnly.title()), [upstream, cost], &steps);
    Ok(())
}

pub fn thrust(sandbox: &mut Sandbox) -> Result<()> {
    relinks(sandbox, &Platform::thrust())
}

pub fn openmp(sandbox: &mut Sandbox) -> Result<()> {
    relinks(sandbox, &Platform::openmp())
}

fn relinks(sandbox: &Sandbox, platform: &Platform) -> Result<()> {
    let title = |what: &str| format!("{}, {what}", platform.name);
    let sources = Sources::program(platform.species_count);
    let here = Checkout::at(&sandbox.path("here"), platform)?;
    here.build(&sources)?;
    let line = here.link_line()?;
    let cache = Cache::empty(sandbox);
    let upstream = cold_links(&here.sandbox, platform, &line, "app", &cache)?.cost;
    let unedited = here.sandbox.read("app");

    for edit in Edit::ALL {
        let edited = sources.with(edit);
        let (cost, steps) = cache.first_sight(
            &here.sandbox,
            |variables| line.offlink(variables),
            || {
                // As for a user, the last link was of the very files that the edit leaves alone.
                here.build(&sources)?;
                once(&here.sandbox, &line.offlink(&cache.variable()))?;
                here.build(&edited)
            },
        )?;
        ensure!(here.sandbox.read("app") != unedited, "{} changed nothing", edit.title());
        row(&title(edit.title()), [upstream, cost], &steps);
        if edit == Edit::Kernel {
            let rebuild = here.time_rebuild(&sources, &edited)?;
            let cycles =
                [upstream, cost].map(|link| Cost { seconds: rebuild + link.seconds, ..link });
            row(&title("edit, compile and link"), cycles, "");
        }
    }

    let there = Checkout::at(&sandbox.path("elsewhere"), platform)?;
    there.build(&sources)?;
    let line = there.link_line()?;
    let (cost, steps) =
        cache.first_sight(&there.sandbox, |variables| line.offlink(variables), || Ok(()))?;
    row(&title("the same sources in another directory"), [upstream, cost], &steps);
    Ok(())
}

/// Without `-fgpu-rdc`, clang calls the wrapper in the middle of each compile.
pub fn hip_without_rdc(sandbox: &mut Sandbox) -> Result<()> {
    let platform = Platform::hip_without_rdc();
    let title = |what: &str| format!("{}, {what}", platform.name);
    let (sources, unit) = Sources::one_file(platform.species_count);
    let here = Checkout::at(&sandbox.path("here"), &platform)?;
    let compile = here.compile_line(unit);
    here.write(&sources);
    let line = WrapperLine::within(&here.sandbox, &compile)?;
    let cache = Cache::empty(sandbox);
    let upstream = cold_links(&here.sandbox, &platform, &line, &line.output()?, &cache)?;

    here.write(&sources.with(Edit::Kernel));
    let line = WrapperLine::within(&here.sandbox, &compile)?;
    let (cost, steps) =
        cache.first_sight(&here.sandbox, |variables| line.offlink(variables), || Ok(()))?;
    row(&title(Edit::Kernel.title()), [upstream.cost, cost], &steps);

    cache.restore();
    let compiles = [
        format!("{compile} -Xoffload-linker {}", partitions_option(upstream.partitions)),
        format!("{} {compile} -B {}", cache.variable(), here.sandbox.shims()),
    ];
    let costs = [once(&here.sandbox, &compiles[0])?, once(&here.sandbox, &compiles[1])?];
    row(&title("edit and compile"), costs, "");
    here.sandbox.ok("find tmp -mindepth 1 -delete");
    Ok(())
}

/// With only `-B`, offlink is that driver's lld. Both sides are whole runs of the driver.
pub fn hip_by_old_driver(sandbox: &mut Sandbox) -> Result<()> {
    let platform = Platform::hip_by_old_driver();
    let title = |what: &str| format!("{}, {what}", platform.name);
    let sources = Sources::program(platform.species_count);
    let here = Checkout::at(&sandbox.path("here"), &platform)?;
    here.build(&sources)?;
    let line = here.driver_line();
    let with_offlink = |variables: &str| format!("{variables} {line} -B {}", here.sandbox.shims());
    let cache = Cache::empty(sandbox);
    let costs @ [upstream, _] =
        cold::in_turns(&cache, &|| once(&here.sandbox, &line), &|variables| {
            once(&here.sandbox, &with_offlink(variables))
        })?;
    here.sandbox.ok("offlink check --require-offlink app");
    cold::print_times(&platform, costs, "");

    let driver = driver_alone(&here.sandbox, &format!("{} {line}", cache.variable()))?;
    remark(&title("the driver and the host link"), &duration(driver.seconds));
    for edit in Edit::ALL {
        let (cost, steps) = cache.first_sight(&here.sandbox, with_offlink, || {
            here.build(&sources)?;
            once(&here.sandbox, &with_offlink(&cache.variable()))?;
            here.build(&sources.with(edit))
        })?;
        row(&title(edit.title()), [upstream, cost], &steps);
    }
    Ok(())
}

/// The cost of the old driver's `line` with an lld that only copies the finished image.
fn driver_alone(sandbox: &Sandbox, line: &str) -> Result<Cost> {
    sandbox.ok("mkdir -p copier");
    sandbox.script(
        "copier/lld",
        r#"[ -e image ] || shims/lld "$@" -o image || exit
        while [ "$1" != -o ]; do shift; done
        exec cp image "$2""#,
    );
    sandbox.ok("rm -f image");
    let line = format!("{line} -B copier");
    once(sandbox, &line)?;
    let [cost] = medians(MOST_ROUNDS, [&|| once(sandbox, &line)])?;
    Ok(cost)
}
