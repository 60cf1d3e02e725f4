//! Links with the cache.

use std::cell::Cell;

use anyhow::{Context, Result};
use offlink_tests::Sandbox;

use super::cold::for_two_files;
use super::inputs::math_objects;
use super::{remark, row, upstream_at_best};
use crate::demo;
use crate::measure::{Cost, WrapperLine, duration, medians, once};

pub fn two_files(sandbox: &mut Sandbox) -> Result<()> {
    let mean = for_two_files(sandbox, |name, line| {
        once(sandbox, &line.offlink(""))?;
        let costs = medians(
            31,
            [&|| once(sandbox, &line.upstream("")), &|| once(sandbox, &line.offlink(""))],
        )?;
        Ok(row(&format!("Two files, {name}, warm"), costs, ""))
    })?;
    remark("Two files, warm", &format!("geometric mean {mean:.2}x"));
    Ok(())
}

pub fn host_edit(sandbox: &mut Sandbox) -> Result<()> {
    edit_host(sandbox, 0);
    let objects = math_objects(sandbox, 64, "gfx90a");
    let line =
        WrapperLine::new(sandbox, &format!("-O2 host.o {objects} {} -o app", sandbox.recorder()))?;
    let commands =
        sandbox.run(&format!("{} --save-temps --wrapper-verbose", line.offlink(""))).ok().messages;
    let host_link = commands.lines().last().context("offlink printed no command")?;
    once(sandbox, &line.offlink(""))?;
    let edits = Cell::new(0);
    let relink = || {
        edit_host(sandbox, edits.replace(edits.get() + 1));
        once(sandbox, &line.offlink(""))
    };
    let [offlink, plain] = medians(21, [&relink, &|| once(sandbox, host_link)])?;
    let also = format!(
        "{} over the plain host link, {}",
        duration(offlink.seconds - plain.seconds),
        duration(plain.seconds)
    );
    row(
        "HIP, 256 kernels, after a host-only edit",
        [upstream_at_best(sandbox, &line)?, offlink],
        &also,
    );
    Ok(())
}

fn edit_host(sandbox: &Sandbox, value: usize) {
    sandbox.compile("host.c", &format!("int main(void) {{ return {value}; }}"), "");
}

pub fn miss(sandbox: &mut Sandbox) -> Result<()> {
    let large = format!("-O2 {} -shared -o app", math_objects(sandbox, 8, "gfx90a"));
    for (name, arguments, rounds) in
        [("32 kernels", large, 15), ("two files", demo::gpu(sandbox, "hip", "gfx90a")?, 101)]
    {
        let line = WrapperLine::new(sandbox, &arguments)?;
        let link = |variables: &str| once(sandbox, &line.missing_the_cache(variables));
        let from_empty = || {
            sandbox.ok("offlink cache clear");
            link("")
        };
        let [off, first, missed] =
            medians(rounds, [&|| link("OFFLINK_CACHE=off"), &from_empty, &|| link("")])?;
        let over = |cost: Cost| format!("{:+.1}%", (cost.seconds / off.seconds - 1.0) * 100.0);
        let text = format!(
            "{} on {} with the cache off; {} into an empty cache",
            over(missed),
            duration(off.seconds),
            over(first)
        );
        remark(&format!("A miss, HIP, {name}"), &text);
    }
    Ok(())
}
