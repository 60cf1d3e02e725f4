//! The first link of the solver: its time, its CPU time, its image, and a model of it on many cores.

use anyhow::{Context, Result};
use offlink_tests::Sandbox;
use offlink_tests::kernels::kernels;

use super::cache::Cache;
use super::checkout::Platform;
use crate::bench::model::{Launch, Profile, upstream_seconds_on};
use crate::bench::{cores, quality, remark, row, upstream_options};
use crate::measure::{Cost, WrapperLine, duration, medians, once};

/// The workloads whose cold links have a mean.
pub const COLD_WORKLOADS: [&str; 6] = [
    "solver-hip",
    "solver-unused",
    "solver-thrust",
    "solver-openmp",
    "solver-no-rdc",
    "solver-old-driver",
];
const COLD: &str = ", cold";
const ROUNDS: usize = 3;

/// One link by upstream.
#[derive(Clone, Copy)]
pub struct UpstreamLink {
    pub partitions: usize,
    pub cost: Cost,
    image_bytes: usize,
}

/// Links with upstream at each setting, then in turns with its fastest and with offlink into the empty `cache`, which is
/// saved. Prints the rows, and returns upstream's fastest link.
pub fn cold_links(
    sandbox: &Sandbox,
    platform: &Platform,
    line: &WrapperLine,
    output: &str,
    cache: &Cache,
) -> Result<UpstreamLink> {
    let upstream = |partitions| {
        let options = format!("{} {}", upstream_options(partitions), platform.upstream_needs);
        once(sandbox, &line.upstream(&options))
    };
    let (mut links, mut whole) = (Vec::new(), None);
    for &partitions in &platform.partition_counts {
        let cost = upstream(partitions)?;
        if partitions == 1 {
            whole = Some(kernels(sandbox, output));
        }
        links.push(UpstreamLink { partitions, cost, image_bytes: image_bytes(sandbox, output)? });
    }
    let by_time = |a: &UpstreamLink, b: &UpstreamLink| a.cost.seconds.total_cmp(&b.cost.seconds);
    let fastest = links.iter().copied().min_by(by_time).context("no settings")?;
    let profile = Profile::measure(sandbox, line)?;
    let [cost, cold] = in_turns(cache, &|| upstream(fastest.partitions), &|variables| {
        once(sandbox, &line.offlink(variables))
    })?;
    let fastest = UpstreamLink { cost, ..fastest };

    let whole = whole.context("upstream did not link in one partition")?;
    let also = format!(
        "upstream with {} partitions; {}",
        fastest.partitions,
        quality::summary(sandbox, &whole, &kernels(sandbox, output))?
    );
    print_times(platform, [cost, cold], &also);
    print_models(platform, &profile, &links, cost)?;

    let size = image_bytes(sandbox, output)? as f64;
    let smallest = links.iter().map(|link| link.image_bytes).min().context("no settings")?;
    let sizes = format!(
        "{:.2} MB: {:.2} of upstream's smallest, {:.2} of its fastest",
        size / 1e6,
        size / smallest as f64,
        size / fastest.image_bytes as f64
    );
    remark(&format!("{}, the image's size", platform.name), &sizes);
    Ok(fastest)
}

/// The median costs of `upstream`, and of `offlink` with the variables for an empty `cache`, which is then saved.
pub fn in_turns(
    cache: &Cache,
    upstream: &dyn Fn() -> Result<Cost>,
    offlink: &dyn Fn(&str) -> Result<Cost>,
) -> Result<[Cost; 2]> {
    let cold = || {
        cache.clear();
        offlink(&cache.variable())
    };
    let costs = medians(ROUNDS, [upstream, &cold])?;
    cache.save();
    Ok(costs)
}

pub fn print_times(platform: &Platform, costs: [Cost; 2], also: &str) {
    row(&format!("{}{COLD}", platform.name), costs, also);
    let cpu_times = costs.map(|cost| Cost { seconds: cost.cpu_seconds, ..cost });
    row(&format!("{}{COLD}: CPU time", platform.name), cpu_times, "");
}

/// Upstream's model is drawn from whichever of its `links` promises most.
fn print_models(
    platform: &Platform,
    profile: &Profile,
    links: &[UpstreamLink],
    fastest: Cost,
) -> Result<()> {
    let path = profile.critical_path();
    let text = format!(
        "{}, {:.2} of upstream's time: {} steps, the longest {}; {} outside them",
        duration(path),
        path / fastest.seconds,
        profile.step_count(),
        duration(profile.longest_step()),
        duration(profile.serial)
    );
    remark(&format!("{}, the critical path", platform.name), &text);
    for count in [16, 64] {
        let costs = links.iter().map(|link| link.cost).chain([fastest]);
        let models = costs.map(|cost| upstream_seconds_on(count, cost, cores()));
        let upstream = models.min_by(f64::total_cmp).context("no settings")?;
        let offlink = profile.seconds_on(count, Launch::default());
        let text = format!(
            "upstream {}, offlink {}: {:.1}x",
            duration(upstream),
            duration(offlink),
            upstream / offlink
        );
        remark(&format!("{}, the model for {count} cores", platform.name), &text);
    }
    Ok(())
}

fn image_bytes(sandbox: &Sandbox, file: &str) -> Result<usize> {
    let report = sandbox.ok(&format!("offlink inspect --json {file:?}"));
    let report: serde_json::Value = serde_json::from_str(&report)?;
    Ok(report[0]["images"][0]["bytes"].as_u64().context("there is no image")? as usize)
}

/// Prints the geometric mean of the cold links among `rows`.
pub fn summarise_cold_links(rows: &[(String, [Cost; 2])]) {
    let is_of_clang = |work: &str| work.ends_with(COLD) && !work.starts_with("nvcc");
    let costs = rows.iter().filter(|(work, _)| is_of_clang(work)).map(|(_, costs)| costs);
    let ratios =
        Vec::from_iter(costs.map(|[upstream, offlink]| upstream.seconds / offlink.seconds));
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    remark(&format!("The geometric mean of {} cold links", ratios.len()), &format!("{mean:.2}x"));
}
