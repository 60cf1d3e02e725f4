//! The solver as nvcc compiles it: `offlink device-link` beside `nvcc -dlink`.

use anyhow::{Result, ensure};
use offlink_tests::kernels::kernels;
use offlink_tests::{Sandbox, toolchains};

use super::checkout::{Checkout, Platform};
use super::sources::{Edit, Sources};
use super::{Cache, MOST_ROUNDS};
use crate::bench::{cores, quality, remark, row};
use crate::measure::{medians, once, peak_total};

const ARGUMENTS: &str = "-arch=sm_80 main.o libsolver.a -o dlink.o";

pub fn with_lto(sandbox: &mut Sandbox) -> Result<()> {
    let platform = Platform::nvcc("nvcc with LTO", "-arch=sm_80 -dlto");
    let title = |what: &str| format!("{}, {what}", platform.name);
    let sources = Sources::program(platform.species_count);
    let here = Checkout::at(&sandbox.path("here"), &platform)?;
    here.build(&sources)?;

    let nvcc = nvcc_line(&here.sandbox, "-dlto");
    let serial = once(&here.sandbox, &nvcc)?;
    let (whole, whole_calls) = (kernels(&here.sandbox, "dlink.o"), calls(&here.sandbox));
    let threaded = once(&here.sandbox, &format!("{nvcc} --split-compile={}", cores()))?;
    let fastest = if threaded.seconds < serial.seconds { threaded } else { serial };
    let both =
        format!("{:.1} s, and with --split-compile {:.1} s", serial.seconds, threaded.seconds);
    remark(&title("nvcc"), &both);

    let line = |variables: &str| offlink_line(variables, "-dlto");
    let cache = Cache::empty(sandbox);
    let cold = once(&here.sandbox, &line(&cache.variable()))?;
    cache.save();
    let cut = kernels(&here.sandbox, "dlink.o");
    row(&title("cold"), [fastest, cold], &quality::summary(&here.sandbox, &whole, &cut)?);
    let growth = whole
        .values()
        .zip(cut.values())
        .map(|(whole, cut)| cut.registers as f64 / whole.registers as f64);
    let code = format!(
        "{} calls for nvcc's {whole_calls}; at most {:.2} of its registers",
        calls(&here.sandbox),
        growth.fold(0.0, f64::max)
    );
    remark(&title("the GPU code"), &code);
    let unedited = here.sandbox.read("dlink.o");
    let together = peak_total(
        &here.sandbox,
        &line(&format!("OFFLINK_CACHE_DIR={:?}", sandbox.path("unused-cache"))),
    )?;
    sandbox.ok("rm -rf unused-cache");
    remark(&title("cold, all processes"), &format!("{together:.0} MB together"));

    for edit in [Edit::HostOnly, Edit::Kernel, Edit::NewKernel, Edit::NewLine] {
        let edited = sources.with(edit);
        let (cost, steps) = cache.first_sight(&here.sandbox, line, || here.build(&edited))?;
        let is_changed = here.sandbox.read("dlink.o") != unedited;
        ensure!(is_changed || edit == Edit::HostOnly, "{} changed nothing", edit.title());
        row(&title(edit.title()), [fastest, cost], &steps);
    }
    Ok(())
}

pub fn without_lto(sandbox: &mut Sandbox) -> Result<()> {
    let platform = Platform::nvcc("nvcc without LTO", "-arch=sm_80");
    let here = Checkout::at(&sandbox.path("here"), &platform)?;
    here.build(&Sources::program(platform.species_count))?;
    let cold = || {
        let cache = Cache::empty(sandbox);
        once(&here.sandbox, &offlink_line(&cache.variable(), ""))
    };
    let nvcc = || once(&here.sandbox, &nvcc_line(&here.sandbox, ""));
    row(&format!("{}, cold", platform.name), medians(MOST_ROUNDS, [&nvcc, &cold])?, "");
    Ok(())
}

fn nvcc_line(sandbox: &Sandbox, options: &str) -> String {
    format!("{} -dlink {options} {ARGUMENTS}", sandbox.nvcc_driver())
}

fn offlink_line(variables: &str, options: &str) -> String {
    let cuda = toolchains::cuda(13);
    format!("{variables} offlink device-link --cuda-path={cuda:?} {options} {ARGUMENTS}")
}

/// The call instructions in the image that [`kernels`] has last read.
fn calls(sandbox: &Sandbox) -> usize {
    sandbox.ok("cuobjdump -sass image").matches(" CALL.").count()
}
