//! Steps on other machines: through scripts that misbehave on purpose, and on a real Slurm.

use offlink_tests::slurm::Cluster;
use offlink_tests::{Sandbox, toolchains};

use crate::support::wait_for;

/// A HIP file with enough code to be launched. It takes about a second for each thousand `steps`.
fn heavy(name: &str, steps: usize) -> String {
    let body: String =
        (0..steps).map(|n| format!("p[{n}] = p[{}] / (p[{n}] + {n}.5f);", n * 7 % 61)).collect();
    format!("__global__ void {name}(float *p) {{ {body} }}")
}

/// Makes `count` such objects and a small one, and returns the arguments that link them in pieces.
fn inputs(sandbox: &Sandbox, count: usize, steps: usize) -> String {
    // Equal kernels would be compiled once.
    for n in 0..count {
        sandbox.compile(&format!("k{n}.hip"), &heavy(&format!("k{n}"), steps + n), "");
    }
    sandbox.compile("small.hip", "__global__ void small() {}", "");
    let objects: String = (0..count).map(|n| format!(" k{n}.o")).collect();
    format!(
        "offlink --offlink-cache=off --offlink-split=max --linker-path=ld -shared small.o{objects}"
    )
}

#[track_caller]
fn assert_same_and_tidy(sandbox: &Sandbox) {
    assert!(sandbox.read("remote") == sandbox.read("local"));
    assert!(
        sandbox.list("tmp").is_empty()
            && !sandbox.list(".").iter().any(|name| name.starts_with("offlink-"))
    );
    sandbox.ok("rm remote");
}

#[test]
fn launched_steps_give_the_same_bytes_whatever_befalls_them() {
    let sandbox = Sandbox::new();
    let link = inputs(&sandbox, 2, 400);
    sandbox.ok(&format!("{link} -o local"));
    // The arguments are offlink, run-step, the request, its digest and the result.
    for (script, launches) in [
        ("echo queued >&2; \"$@\" | sed 's/^/0: /'", 2),
        // Lost with its node, before and after the work.
        ("case $5 in *0) exit 1;; *1) \"$@\" | head -c 40;; *) \"$@\";; esac", 6),
        // Files arrive late in both directions, and at first only in part.
        (
            "cp $3 $3.whole; truncate -s 9 $3; (sleep 0.3; mv $3.whole $3) & said=$(\"$@\")
             mv $5 $5.late; (sleep 0.3; mv $5.late $5) >/dev/null 2>&1 & echo \"$said\"",
            2,
        ),
    ] {
        sandbox.script("launch", &format!("echo >> launches\n{script}"));
        assert_eq!(
            sandbox.run(&format!("OFFLINK_LAUNCHER=./launch {link} -o remote")).ok().messages,
            ""
        );
        assert_eq!(sandbox.read("launches").len(), launches, "{script}");
        assert_same_and_tidy(&sandbox);
        sandbox.ok("rm launches");
    }
}

#[test]
fn ptxas_is_launched_and_its_results_are_cached() {
    let sandbox = Sandbox::new();
    sandbox.compile("k.cu", &heavy("k", 400), "-foffload-lto");
    let link = "offlink --linker-path=ld -shared k.o";
    sandbox.ok(&format!("OFFLINK_CACHE=off {link} -o local"));
    // The first path in a request is that of its tool.
    sandbox.script(
        "launch",
        "grep -aoE '/(clang-nvlink-wrapper|ptxas)' $3 | head -1 >> launches; exec \"$@\"",
    );
    for _ in 0..2 {
        sandbox.ok(&format!("OFFLINK_LAUNCHER=./launch {link} -o remote"));
        assert_eq!(sandbox.ok("cat launches"), "/clang-nvlink-wrapper\n/ptxas\n");
        assert_same_and_tidy(&sandbox);
    }
}

#[test]
fn a_compile_error_is_not_launched_again_and_a_bad_launcher_is_named() {
    let sandbox = Sandbox::new();
    let broken = heavy("k", 400).replace("{ p[0]", "{ asm(\"no_such_instruction\"); p[0]");
    sandbox.compile("k.hip", &broken, "");
    let link = "offlink --linker-path=ld -shared k.o -o remote";
    sandbox.script("launch", "echo >> launches; exec \"$@\"");
    sandbox
        .run(&format!("OFFLINK_SPLIT=off OFFLINK_LAUNCHER=./launch {link}"))
        .fails_with(&["device link failed for gfx90a", "no_such_instruction"]);
    assert_eq!(sandbox.read("launches").len(), 1);

    sandbox.script("refuse", "echo invalid partition >&2; exit 1");
    sandbox
        .run(&format!("OFFLINK_LAUNCHER=./refuse {link}"))
        .fails_with(&["gfx90a: ld.lld", "invalid partition"]);
    sandbox
        .run(&format!("OFFLINK_LAUNCHER='env LD_PRELOAD=libutil.so.1' {link}"))
        .fails_with(&["has other tools", "libutil.so.1 differs"]);
    sandbox
        .run(&format!("SOURCE_DATE_EPOCH=1 OFFLINK_LAUNCHER='env -u SOURCE_DATE_EPOCH' {link}"))
        .fails_with(&["the variable SOURCE_DATE_EPOCH differs"]);
    sandbox.run(&format!("OFFLINK_LAUNCHER=\"'open\" {link}")).fails_with(&["OFFLINK_LAUNCHER"]);
    assert!(!sandbox.path("remote").exists());
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_runs_steps_inside_and_outside_an_allocation() {
    let sandbox = Sandbox::new();
    let link = inputs(&sandbox, 8, 1000);
    sandbox.ok(&format!("{link} -o local"));
    let [old, new] =
        [19, 22].map(|llvm| toolchains::llvm(llvm).join("bin/lld").display().to_string());
    let cluster = Cluster::start(&sandbox, &format!("mount --bind {old} {new}"));
    for around in [
        "",
        "OFFLINK_LAUNCHER='srun -x n2 nice'",
        "SOURCE_DATE_EPOCH=1 SLURM_EXPORT_ENV=NONE salloc -N3 -n6 --mem=3000",
        "salloc -N3 -n6 srun -n1 -N1 -w n1 -c2 --cpu-bind=mask_cpu:2",
    ] {
        let ran = sandbox
            .run(&cluster.line(&format!("OFFLINK_LAUNCHER=srun {around} {link} -o remote")))
            .ok();
        assert!(ran.messages.contains("warning: n3 has other tools"), "{around}: {}", ran.messages);
        assert_same_and_tidy(&sandbox);
    }
    for node in ["n1", "n2"] {
        assert!(
            sandbox
                .ok(&format!("grep -c 'launch task' slurm/slurmd-{node}.log"))
                .trim()
                .parse::<u32>()
                .unwrap()
                > 4
        );
    }
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_spreads_the_steps_of_a_build_that_is_a_step_itself() {
    let sandbox = Sandbox::new();
    let link = inputs(&sandbox, 6, 1000);
    let cluster = Cluster::start(&sandbox, "");
    sandbox.script("note", "echo $SLURMD_NODENAME $(nproc) >> places; exec \"$@\"");
    let around = "salloc -N3 -n6 srun -n1 -N1 -c1 --cpu-bind=mask_cpu:1";
    sandbox.ok(&cluster.line(&format!("OFFLINK_LAUNCHER='srun ./note' {around} {link} -o remote")));
    assert_eq!(sandbox.ok("sort places"), "n1 2\nn1 2\nn2 2\nn2 2\nn3 2\nn3 2\n");
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_survives_a_lost_node_and_forgets_an_interrupted_link() {
    let sandbox = Sandbox::new();
    let link = inputs(&sandbox, 8, 2000);
    sandbox.ok(&format!("{link} -o local"));
    let cluster = Cluster::start(&sandbox, "");
    let ask = |command: &str| sandbox.run(&cluster.line(command)).output;
    let start = |around: &str| {
        let line = cluster
            .line(&format!("OFFLINK_LAUNCHER=srun OFFLINK_LOG=info {around} {link} -o remote"));
        let child = sandbox
            .command(&line)
            .stderr(std::fs::File::create(sandbox.path("log")).unwrap())
            .spawn()
            .unwrap();
        wait_for("steps on all nodes", || ask("pgrep -c lld").trim().parse().unwrap_or(0) >= 5);
        child
    };

    let mut child = start("");
    ask("scontrol update NodeName=n2 State=DOWN Reason=test");
    assert!(child.wait().unwrap().success());
    assert!(sandbox.ok("cat log").contains("launching again"));
    assert_same_and_tidy(&sandbox);
    ask("scontrol update NodeName=n2 State=RESUME");
    wait_for("the node", || ask("sinfo -h -t idle -o %D") == "3\n");

    for around in ["", "salloc -N3 -n6"] {
        let mut child = start(around);
        // A terminal's Ctrl-C reaches srun too, which only prints its state.
        ask("pkill -INT -o ^offlink$");
        ask("pkill -INT ^srun$");
        // salloc hides that its command was interrupted.
        assert!(!child.wait().unwrap().success() || !around.is_empty());
        let stopped = std::time::Instant::now();
        wait_for("an empty queue", || ask("squeue -h").is_empty() && ask("pgrep lld").is_empty());
        assert!(stopped.elapsed().as_secs() < 5 && !sandbox.path("remote").exists());
        assert!(!sandbox.list(".").iter().any(|name| name.starts_with("offlink-")));
    }
}
