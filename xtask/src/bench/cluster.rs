//! What launching a step costs on Slurm, and a model of a link on more cores than there are here.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use offlink_tests::Sandbox;
use offlink_tests::slurm::Cluster;

use super::inputs::math_objects;
use super::{cores, remark};
use crate::measure::{WrapperLine, duration, once, tool_times};

pub fn model(sandbox: &mut Sandbox) -> Result<()> {
    let link = |objects: &str| WrapperLine::new(sandbox, &format!("-O2 -shared {objects} -o app"));
    let large = link(&math_objects(sandbox, 256, "gfx90a"))?;
    let total = once(
        sandbox,
        &(large.offlink("OFFLINK_CACHE=off OFFLINK_JOBS=1") + " --wrapper-time-trace=trace.json"),
    )?
    .seconds;
    let times = tool_times(&sandbox.read("trace.json"))?;
    // The last two are the joining of the pieces and the host link.
    let mut pieces = times[..times.len() - 2].to_vec();
    pieces.sort_by(|a, b| b.total_cmp(a));
    let serial = total - pieces.iter().sum::<f64>();
    let text = format!(
        "{} on one core: {} pieces, the longest {}; {} is serial",
        duration(total),
        pieces.len(),
        duration(pieces[0]),
        duration(serial)
    );
    remark("HIP, 1,024 kernels", &text);

    let (small, cluster) =
        (link(&math_objects(sandbox, 16, "gfx90a"))?, Cluster::start(sandbox, ""));
    let steps = |around: &str| {
        let line = small
            .offlink(&format!("OFFLINK_CACHE=off OFFLINK_JOBS=1 OFFLINK_LAUNCHER_JOBS=1 {around}"));
        let cost =
            once(sandbox, &cluster.line(&format!("{line} --wrapper-time-trace=trace.json")))?;
        anyhow::Ok((cost, tool_times(&sandbox.read("trace.json"))?))
    };
    let (_, local) = steps("")?;
    for (place, around) in [("in an allocation", "salloc -N1 -n2"), ("outside one", "")] {
        let (cost, launched) = steps(&format!("OFFLINK_LAUNCHER=srun {around}"))?;
        let count = (local.len() - 2) as f64;
        let launch = (launched.iter().sum::<f64>() - local.iter().sum::<f64>()) / count;
        // The steps' own time is spent below Slurm's daemons, so what is not serial is srun's.
        let in_steps: f64 = launched[..launched.len() - 2].iter().sum();
        let own_work = (cost.cpu_seconds - (cost.seconds - in_steps)) / count;
        remark(
            &format!("On Slurm, {place}"),
            &format!("a launch takes {}, and {} of CPU here", duration(launch), duration(own_work)),
        );
        for (link, scale) in [("this link", 1.0), ("a link of an hour", 3600.0 / total)] {
            let steps = Vec::from_iter(pieces.iter().map(|piece| piece * scale));
            let expected = [16, 64, 256].map(|cluster| {
                let parallel = makespan(&steps, cluster, launch, own_work / cores() as f64);
                format!("{cluster} cores {}", duration(serial * scale + parallel))
            });
            remark(&format!("The model of {link}"), &expected.join(", "));
        }
    }
    Ok(())
}

/// When the last step ends if each goes to the first free core, and one starts every `gap` at most.
fn makespan(steps: &[f64], cores: usize, launch: f64, gap: f64) -> f64 {
    let micros = |seconds: f64| (seconds * 1e6) as u64;
    let mut free_at: BinaryHeap<_> = vec![Reverse(0); cores].into();
    for (index, step) in steps.iter().enumerate() {
        let start = free_at.pop().unwrap_or_default().0.max(micros(gap * index as f64));
        free_at.push(Reverse(start + micros(launch + step)));
    }
    free_at.into_iter().map(|end| end.0).max().unwrap_or(0) as f64 / 1e6
}
