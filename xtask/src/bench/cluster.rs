//! What launching a step costs on Slurm, and a model of a link on more cores than there are here.

use anyhow::Result;
use offlink_tests::Sandbox;
use offlink_tests::slurm::Cluster;

use super::inputs::math_objects;
use super::model::{Launch, Profile};
use super::{cores, remark};
use crate::measure::{WrapperLine, duration, once, tool_times};

pub fn model(sandbox: &mut Sandbox) -> Result<()> {
    let link = |objects: &str| WrapperLine::new(sandbox, &format!("-O2 -shared {objects} -o app"));
    let large = link(&math_objects(sandbox, 256, "gfx90a"))?;
    let profile = Profile::measure(sandbox, &large)?;
    let total = profile.seconds_on(1, Launch::default());
    let text = format!(
        "{} on one core: {} steps, the longest {}; {} is outside them",
        duration(total),
        profile.step_count(),
        duration(profile.longest_step()),
        duration(profile.serial)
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
            let (profile, launch) =
                (profile.scaled(scale), Launch { seconds: launch, gap: own_work / cores() as f64 });
            let expected = [16, 64, 256].map(|cores| {
                format!("{cores} cores {}", duration(profile.seconds_on(cores, launch)))
            });
            remark(&format!("The model of {link}"), &expected.join(", "));
        }
    }
    Ok(())
}
