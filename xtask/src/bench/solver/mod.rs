//! Relinks of a program that is written like users' code: see `xtask/solver`.
//!
//! Each measured link sees its edit for the first time, because the cache is first put back to what the link of the
//! unedited program left.

mod checkout;
pub mod nvcc;
mod sources;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use offlink_tests::Sandbox;
use offlink_tests::kernels::kernels;

use self::checkout::{Checkout, Platform};
use self::sources::{Edit, Sources};
use super::{partitions_option, quality, remark, row, upstream_options};
use crate::measure::{Cost, WrapperLine, duration, medians, once};

/// An edit is measured as often as fits into this time, up to [`MOST_ROUNDS`].
const SECONDS_PER_EDIT: f64 = 3.0;
const MOST_ROUNDS: usize = 9;

pub fn hip(sandbox: &mut Sandbox) -> Result<()> {
    relinks(sandbox, &Platform::hip())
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
    let upstream = once(&here.sandbox, &line)?;
    let cache = Cache::empty(sandbox);
    let cold = once(&here.sandbox, &with_offlink(&cache.variable()))?;
    cache.save();
    here.sandbox.ok("offlink check --require-offlink app");
    row(&title("cold"), [upstream, cold], "");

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

/// One link by upstream.
struct UpstreamLink {
    partitions: usize,
    cost: Cost,
    image_bytes: usize,
}

/// Links with upstream at each setting, then with offlink into the empty `cache`, which is saved. Prints the time and the
/// image's size, and returns upstream's fastest link.
fn cold_links(
    sandbox: &Sandbox,
    platform: &Platform,
    line: &WrapperLine,
    output: &str,
    cache: &Cache,
) -> Result<UpstreamLink> {
    let (mut links, mut whole) = (Vec::new(), None);
    for &partitions in &platform.partition_counts {
        let options = format!("{} {}", upstream_options(partitions), platform.upstream_needs);
        let cost = once(sandbox, &line.upstream(&options))?;
        if partitions == 1 {
            whole = Some(kernels(sandbox, output));
        }
        links.push(UpstreamLink { partitions, cost, image_bytes: image_bytes(sandbox, output)? });
    }
    let smallest = links.iter().map(|link| link.image_bytes).min().context("no settings")?;
    let by_time = |a: &UpstreamLink, b: &UpstreamLink| a.cost.seconds.total_cmp(&b.cost.seconds);
    let fastest = links.into_iter().min_by(by_time).context("no settings")?;

    let cold = once(sandbox, &line.offlink(&cache.variable()))?;
    cache.save();
    let whole = whole.context("upstream did not link in one partition")?;
    let also = format!(
        "upstream with {} partitions; {}",
        fastest.partitions,
        quality::summary(sandbox, &whole, &kernels(sandbox, output))?
    );
    row(&format!("{}, cold", platform.name), [fastest.cost, cold], &also);
    let size = image_bytes(sandbox, output)? as f64;
    let sizes = format!(
        "{:.2} MB: {:.2} of upstream's smallest, {:.2} of its fastest",
        size / 1e6,
        size / smallest as f64,
        size / fastest.image_bytes as f64
    );
    remark(&format!("{}, the image's size", platform.name), &sizes);
    Ok(fastest)
}

fn image_bytes(sandbox: &Sandbox, file: &str) -> Result<usize> {
    let report = sandbox.ok(&format!("offlink inspect --json {file:?}"));
    let report: serde_json::Value = serde_json::from_str(&report)?;
    Ok(report[0]["images"][0]["bytes"].as_u64().context("there is no image")? as usize)
}

/// The cache that all checkouts of a workload share, and a copy of it to go back to.
struct Cache<'a> {
    sandbox: &'a Sandbox,
    directory: PathBuf,
}

impl<'a> Cache<'a> {
    fn empty(sandbox: &'a Sandbox) -> Self {
        sandbox.ok("rm -rf live-cache saved-cache");
        Self { sandbox, directory: sandbox.path("live-cache") }
    }

    fn variable(&self) -> String {
        format!("OFFLINK_CACHE_DIR={:?}", self.directory)
    }

    fn save(&self) {
        self.sandbox.ok("cp -a live-cache saved-cache");
    }

    fn restore(&self) {
        self.sandbox.ok("rm -rf live-cache");
        self.sandbox.ok("cp -a saved-cache live-cache");
    }

    /// The median cost of `line`, given variables, with the saved cache and after `prepare`, and how many steps missed.
    fn first_sight(
        &self,
        sandbox: &Sandbox,
        line: impl Fn(&str) -> String,
        prepare: impl Fn() -> Result<()>,
    ) -> Result<(Cost, String)> {
        let link = |variables: &str| {
            self.restore();
            prepare()?;
            once(sandbox, &line(&format!("{} {variables}", self.variable())))
        };
        let logged = link("OFFLINK_LOG=info")?;
        let misses = String::from_utf8_lossy(&sandbox.read("log")).matches("cache miss").count();
        let rounds = ((SECONDS_PER_EDIT / logged.seconds) as usize).min(MOST_ROUNDS);
        // The log adds nothing that shows in a link of seconds.
        let [cost] = if rounds == 0 { [logged] } else { medians(rounds, [&|| link("")])? };
        Ok((cost, format!("steps that missed: {misses}")))
    }
}
