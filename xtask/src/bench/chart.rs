//! Draws the README's chart.

use anyhow::{Context, Result};
use offlink_tests::repository;

use crate::measure::{Cost, duration};

/// The workloads that it needs.
pub const WORKLOADS: [&str; 4] = ["solver-hip", "solver-thrust", "solver-openmp", "solver-no-rdc"];
/// The rows of the table that it shows.
const BARS: [&str; 11] = [
    "HIP, a host-only edit of the first file",
    "HIP, one kernel edited",
    "HIP, one kernel added",
    "HIP, a header edit that reaches two kernels",
    "HIP, the same sources in another directory",
    "HIP, a line added above a file's kernels",
    "HIP without RDC, one kernel edited",
    "Thrust, one kernel edited",
    "OpenMP, one kernel edited",
    "HIP, edit, compile and link",
    "HIP, cold",
];
const LEFT: f64 = 310.0;
/// The width of a factor of ten.
const DECADE: f64 = 130.0;

pub fn draw(rows: &[(String, [Cost; 2])], cores: usize) -> Result<()> {
    let bottom = 44 + 30 * BARS.len();
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"820\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"10\" y=\"22\" font-weight=\"bold\">How many times faster than clang-linker-wrapper, on {cores} cores (log scale)</text>\n",
        bottom + 28
    );
    for power in 0..3 {
        let x = LEFT + DECADE * f64::from(power);
        svg += &format!(
            "<path d=\"M{x} 38V{bottom}\" stroke=\"#ccc\"/><text x=\"{x}\" y=\"{}\" text-anchor=\"middle\" fill=\"#666\">{}x</text>\n",
            bottom + 16,
            10u32.pow(power)
        );
    }
    for (index, work) in BARS.into_iter().enumerate() {
        let [upstream, offlink] =
            rows.iter().find(|row| row.0 == work).context(work)?.1.map(|cost| cost.seconds);
        let (ratio, top) = (upstream / offlink, 44 + 30 * index);
        let (end, line) = (LEFT + DECADE * ratio.log10(), top + 15);
        svg += &format!(
            "<text x=\"{}\" y=\"{line}\" text-anchor=\"end\">{work}</text>\n\
             <rect x=\"{:.0}\" y=\"{top}\" width=\"{:.0}\" height=\"20\" fill=\"#2a6fb0\"/>\n\
             <text x=\"{:.0}\" y=\"{line}\">{ratio:.*}x <tspan fill=\"#666\">({} to {})</tspan></text>\n",
            LEFT - 10.0,
            end.min(LEFT),
            (end - LEFT).abs().max(2.0),
            end.max(LEFT) + 8.0,
            usize::from(ratio < 10.0),
            duration(upstream),
            duration(offlink),
        );
    }
    Ok(std::fs::write(repository().join("docs/speed.svg"), svg + "</svg>\n")?)
}
