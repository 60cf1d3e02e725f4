//! Links the examples through offlink, shows its plans, and times it beside upstream.

use anyhow::Result;
use offlink_tests::{Sandbox, build_offlink, repository, target_folder, toolchains};

use crate::measure::{WrapperLine, cold, duration};

pub fn run() -> Result<()> {
    eprintln!("Building offlink");
    build_offlink("release");
    let sandbox = Sandbox::at(&target_folder().join("demo"));

    let link = show(&sandbox, "OpenMP, with the host CPU as its device", &openmp(&sandbox)?)?;
    println!("$ ./app\n{}", sandbox.ok("./app"));
    time(&sandbox, &link)?;
    for (title, extension, archs) in
        [("HIP", "hip", "gfx90a,gfx942,gfx1100"), ("CUDA", "cu", "sm_80,sm_86,sm_90")]
    {
        let link =
            show(&sandbox, &format!("{title}, for {archs}"), &gpu(&sandbox, extension, archs)?)?;
        time(&sandbox, &link)?;
    }
    println!("The files are in {}", sandbox.path("").display());
    Ok(())
}

/// Compiles the OpenMP example, and returns the arguments that link it.
pub fn openmp(sandbox: &Sandbox) -> Result<String> {
    for name in ["main.c", "square.c"] {
        let source = std::fs::read_to_string(repository().join("examples/openmp").join(name))?;
        sandbox.compile(name, &source, "-O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu");
    }
    Ok(format!("-O2 main.o square.o {} -o app", sandbox.openmp_runtime()))
}

/// Compiles the GPU example as `hip` or `cu`, and returns the arguments that link it.
pub fn gpu(sandbox: &Sandbox, extension: &str, archs: &str) -> Result<String> {
    for name in ["main", "scale"] {
        let source =
            std::fs::read_to_string(repository().join(format!("examples/gpu/{name}.cpp")))?;
        sandbox.compile(
            &format!("{name}.{extension}"),
            &source,
            &format!("-O2 --offload-arch={archs}"),
        );
    }
    let cuda = toolchains::cuda(sandbox.cuda);
    // AMD's runtime is not installed, so a stand-in takes its place.
    let runtime = if extension == "cu" {
        format!("--cuda-path={cuda:?} -L{:?} -lcudart", cuda.join("lib64"))
    } else {
        sandbox.recorder()
    };
    Ok(format!("-O2 main.o scale.o {runtime} -o app"))
}

fn show(sandbox: &Sandbox, title: &str, arguments: &str) -> Result<WrapperLine> {
    println!("\n== {title}\n");
    let plan = sandbox.link(&format!("-Wl,--dry-run {arguments}")).ok().output;
    for line in plan.lines() {
        println!("{line:.150}{}", if line.chars().count() > 150 { " ..." } else { "" });
    }
    sandbox.link(arguments).ok();
    println!("\n$ offlink check app\n{}", sandbox.ok("offlink check app"));
    WrapperLine::new(sandbox, arguments)
}

fn time(sandbox: &Sandbox, line: &WrapperLine) -> Result<()> {
    let [upstream, offlink] = cold(sandbox, line, 9)?.map(|cost| cost.seconds);
    println!(
        "clang-linker-wrapper {}, offlink {}: {:.1}x faster",
        duration(upstream),
        duration(offlink),
        upstream / offlink
    );
    Ok(())
}
