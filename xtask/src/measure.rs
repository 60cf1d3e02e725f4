//! Times links. Contenders take turns, so that a change in the machine's load hits all alike.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use offlink_tests::{Sandbox, toolchains};

/// The cost of one command with all its children.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The largest resident size of any one process.
    pub megabytes: f64,
}

/// The arguments that the driver gives the wrapper for one link.
pub struct WrapperLine {
    arguments: String,
    llvm: u32,
}

impl WrapperLine {
    /// Asks the driver. The host linker is lld unless `arguments` name another.
    pub fn new(sandbox: &Sandbox, arguments: &str) -> Result<Self> {
        let line = sandbox.upstream_link_line(&format!("-### -fuse-ld=lld {arguments}"));
        Self::after_earlier_commands(sandbox, &line)
    }

    /// The wrapper's call in the middle of a `compile`, with its input made.
    pub fn within(sandbox: &Sandbox, compile: &str) -> Result<Self> {
        Self::after_earlier_commands(sandbox, &format!("{compile} -###"))
    }

    /// Runs the commands that `dry_run` prints before the wrapper's.
    fn after_earlier_commands(sandbox: &Sandbox, dry_run: &str) -> Result<Self> {
        let printed = sandbox.run(dry_run).ok().messages;
        for command in printed.lines().filter(|line| line.starts_with(" \"")) {
            if let Some((_, arguments)) = command.split_once("clang-linker-wrapper\" ") {
                return Ok(Self { arguments: arguments.into(), llvm: sandbox.llvm });
            }
            sandbox.ok(command);
        }
        bail!("the driver ran no wrapper")
    }

    /// The file that the wrapper writes.
    pub fn output(&self) -> Result<String> {
        let arguments = shlex::split(&self.arguments).unwrap_or_default();
        arguments.into_iter().skip_while(|argument| argument != "-o").nth(1).context("no -o")
    }

    pub fn upstream(&self, options: &str) -> String {
        format!("clang-linker-wrapper {} {options}", self.arguments)
    }

    /// `variables` are `NAME=VALUE` words.
    pub fn offlink(&self, variables: &str) -> String {
        // It would find the clang that started it, had one done so.
        format!(
            "OFFLINK_CLANG={:?} {variables} offlink {}",
            toolchains::llvm(self.llvm).join("bin/clang"),
            self.arguments
        )
    }

    /// The same with an option that no link had before, and that changes no work.
    pub fn missing_the_cache(&self, variables: &str) -> String {
        static USES: AtomicUsize = AtomicUsize::new(0);
        let number = USES.fetch_add(1, Ordering::Relaxed);
        format!("{} --device-linker=--defsym=x={number}", self.offlink(variables))
    }
}

pub fn once(sandbox: &Sandbox, line: &str) -> Result<Cost> {
    let mut command = sandbox.command(line);
    let log = std::fs::File::create(sandbox.path("log"))?;
    command.stdout(Stdio::null()).stderr(log);
    // A child starts with its parent's peak, so that is reset.
    std::fs::write("/proc/self/clear_refs", "5")?;
    let start = Instant::now();
    let pid = command.spawn()?.id() as i32;
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers are to locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    let seconds = start.elapsed().as_secs_f64();
    ensure!(
        status == 0,
        "{line:.300} failed:\n{:.2000}",
        String::from_utf8_lossy(&sandbox.read("log"))
    );
    let cpu_seconds = [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|t| t.tv_sec as f64 + t.tv_usec as f64 / 1e6)
        .sum();
    Ok(Cost { seconds, cpu_seconds, megabytes: usage.ru_maxrss as f64 / 1024.0 })
}

/// The most megabytes that a command and its children hold together. Sampling slows it, so this
/// is a run of its own.
pub fn peak_total(sandbox: &Sandbox, line: &str) -> Result<f64> {
    let mut child = sandbox.command(line).process_group(0).spawn()?;
    let (group, mut peak) = (child.id().to_string(), 0);
    let pages = |process: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(process.path().join("stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (process_group, resident_pages) = (fields.get(2)?, fields.get(21)?);
        if *process_group != group {
            return None;
        }
        resident_pages.parse::<u64>().ok()
    };
    while child.try_wait()?.is_none() {
        peak = peak.max(std::fs::read_dir("/proc")?.flatten().filter_map(pages).sum());
    }
    Ok(peak as f64 / 256.0)
}

/// The most megabytes that a command held itself, without its children.
pub fn own_peak(sandbox: &Sandbox, line: &str) -> Result<f64> {
    let mut child = sandbox.command(line).spawn()?;
    let status_file = format!("/proc/{}/status", child.id());
    // The kernel keeps the peak, but only while the process lives.
    let peak_kilobytes = || {
        let status = std::fs::read_to_string(&status_file).ok()?;
        status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    let mut peak = None;
    loop {
        peak = peak_kilobytes().or(peak);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{line:.300} failed");
            return Ok(peak.context("it ended before its memory was read")? / 1024.0);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The median cost of each contender over `rounds` rounds.
pub fn medians<const N: usize>(
    rounds: usize,
    contenders: [&dyn Fn() -> Result<Cost>; N],
) -> Result<[Cost; N]> {
    let mut costs = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (contender, costs) in contenders.iter().zip(&mut costs) {
            costs.push(contender()?);
        }
    }
    Ok(costs.map(|costs| {
        let median = |field: fn(&Cost) -> f64| {
            let mut values: Vec<_> = costs.iter().map(field).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Cost {
            seconds: median(|c| c.seconds),
            cpu_seconds: median(|c| c.cpu_seconds),
            megabytes: median(|c| c.megabytes),
        }
    }))
}

/// Upstream and offlink without its cache.
pub fn cold(sandbox: &Sandbox, line: &WrapperLine, rounds: usize) -> Result<[Cost; 2]> {
    medians(
        rounds,
        [&|| once(sandbox, &line.upstream("")), &|| {
            once(sandbox, &line.offlink("OFFLINK_CACHE=off"))
        }],
    )
}

/// The seconds of each tool in a time trace, in the order in which they ended.
pub fn tool_times(trace: &[u8]) -> Result<Vec<f64>> {
    let trace: serde_json::Value = serde_json::from_slice(trace)?;
    let events = trace["traceEvents"].as_array().context("the trace has no events")?;
    let tools = events.iter().filter(|event| event["args"]["pid"].is_u64());
    Ok(tools.filter_map(|event| Some(event["dur"].as_f64()? / 1e6)).collect())
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
