//! offlink's own memory.

use anyhow::Result;
use offlink_tests::Sandbox;

use super::inputs::{NUMBER, compile_once, numbered_archive};
use super::remark;
use crate::measure::{WrapperLine, own_peak};

const CALLERS: usize = 2_000;

/// Each small file has a kernel that calls its own function in one large file.
pub fn many_callers(sandbox: &mut Sandbox) -> Result<()> {
    let terms = |count: usize| -> String {
        (1..=count).map(|term| format!("x = x * p[{term}] + {term}.5f;\n")).collect()
    };
    let helper = |number: usize| {
        format!(
            "__device__ float helper_{number:06}(const float *p) {{ float x = {number};\n{} return x; }}\n",
            terms(12)
        )
    };
    compile_once(sandbox, "large.hip", &(0..CALLERS).map(helper).collect::<String>(), "-O2 -g");
    let caller = format!(
        "__device__ float helper_{NUMBER}(const float *);
         __global__ void kernel_{NUMBER}(float *p) {{ float x = helper_{NUMBER}(p);\n{} *p = x; }}",
        terms(12)
    );
    compile_once(sandbox, "caller.hip", &caller, "-O2 -g");
    numbered_archive(sandbox, "libcallers.a", &sandbox.read("caller.o"), CALLERS)?;
    let callers = "-Wl,--whole-archive libcallers.a -Wl,--no-whole-archive";
    let line = WrapperLine::new(sandbox, &format!("-O2 -g -shared large.o {callers} -o app"))?;

    sandbox.ok("offlink cache clear");
    let cold = own_peak(sandbox, &line.offlink(""))?;
    let warm = own_peak(sandbox, &line.offlink(""))?;
    let large_megabytes = sandbox.read("large.o").len() as f64 / 1e6;
    remark(
        &format!("2,000 HIP files that call into one of {large_megabytes:.1} MB"),
        &format!("offlink's own peak: {cold:.0} MB cold, {warm:.0} MB warm"),
    );
    Ok(())
}
