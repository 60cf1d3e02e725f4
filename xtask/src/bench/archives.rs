//! Archives with thousands of members.

use anyhow::{Context, Result};
use offlink_tests::Sandbox;

use super::inputs::{NUMBER, numbered_archive};
use super::{remark, row};
use crate::demo;
use crate::measure::{Cost, WrapperLine, duration, medians, once, tool_times};

const SIZES: [usize; 2] = [5_000, 50_000];

pub fn unneeded_members(sandbox: &mut Sandbox) -> Result<()> {
    let source = format!(
        "__global__ void k{NUMBER}(int *p) {{ *p += 1; }} void f{NUMBER}() {{ k{NUMBER}<<<1, 1>>>(0); }}"
    );
    sandbox.compile("member.hip", &source, "-O2");
    numbered_archive(sandbox, "libunneeded.a", &sandbox.read("member.o"), SIZES[0])?;
    let line = WrapperLine::new(
        sandbox,
        &format!("{} libunneeded.a", demo::gpu(sandbox, "hip", "gfx90a")?),
    )?;
    let offlink = || once(sandbox, &line.offlink("OFFLINK_CACHE=off"));

    let [small] = medians(9, [&offlink])?;
    row("5,000 unneeded members", [once(sandbox, &line.upstream(""))?, small], "");
    numbered_archive(sandbox, "libunneeded.a", &sandbox.read("member.o"), SIZES[1])?;
    let [large] = medians(5, [&offlink])?;
    remark("50,000 unneeded members", &growth(small, large));
    sandbox.ok("rm libunneeded.a");
    Ok(())
}

/// Every member is C++ with templates and a target region, and is needed.
pub fn needed_members(sandbox: &mut Sandbox) -> Result<()> {
    let source = format!(
        "#include <map>\n#include <string>\n#include <vector>
         struct T{NUMBER} {{ std::string name; int size; }};
         extern \"C\" int f{NUMBER}(int n) {{
           std::map<std::string, std::vector<T{NUMBER}>> table;
           for (int i = 0; i < n; i++) table[std::to_string(i)].push_back({{\"x\", i}});
           #pragma omp target map(tofrom: n)
           n *= 2;
           return n + table.size();
         }}"
    );
    sandbox.compile("member.omp", &source, "-O1 -fno-inline");
    let mut own_work = Vec::new();
    for count in SIZES {
        numbered_archive(sandbox, "libneeded.a", &sandbox.read("member.o"), count)?;
        let table: String = (0..count).map(|number| format!(".quad f{number:06}\n")).collect();
        sandbox.write("main.s", format!(".globl main\nmain: ret\n.data\n{table}"));
        sandbox.ok("clang -Wa,--noexecstack -c main.s");
        let line = WrapperLine::new(
            sandbox,
            &format!("main.o libneeded.a {} -lstdc++ -o app", sandbox.openmp_runtime()),
        )?;
        let traced = || {
            let total = once(
                sandbox,
                &format!("{} --wrapper-time-trace=trace.json", line.offlink("OFFLINK_CACHE=off")),
            )?;
            let times = tool_times(&sandbox.read("trace.json"))?;
            let (tools, host) =
                (times.iter().sum::<f64>(), *times.last().context("the trace has no tool")?);
            // The fields are borrowed to carry both times through the median.
            Ok(Cost { seconds: total.seconds - tools, cpu_seconds: host, ..total })
        };
        let [cost] = medians(if count == SIZES[0] { 7 } else { 1 }, [&traced])?;
        let share = format!(
            "own work {}, {:.0}% of lld's host link, {}",
            duration(cost.seconds),
            cost.seconds / cost.cpu_seconds * 100.0,
            duration(cost.cpu_seconds)
        );
        let growth =
            own_work.first().map_or(String::new(), |&small| format!("; {}", growth(small, cost)));
        remark(&format!("{},000 needed C++ members", count / 1000), &(share + &growth));
        own_work.push(cost);
    }
    sandbox.ok("rm libneeded.a app");
    Ok(())
}

fn growth(small: Cost, large: Cost) -> String {
    format!(
        "{}, {:.0} MB: {:.1}x the time and {:.1}x the memory of 5,000",
        duration(large.seconds),
        large.megabytes,
        large.seconds / small.seconds,
        large.megabytes / small.megabytes
    )
}
