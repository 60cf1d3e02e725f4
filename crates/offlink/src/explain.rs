//! `offlink explain`: where the time of a link went, from the record that it left in the cache.

use std::path::PathBuf;
use std::time::SystemTime;

use offlink_link::NamedUnusedKernel;
use offlink_link::diagnostic::{Diagnostic, MAX_LISTED, Result, printable};
use offlink_link::record::{JobRecord, KernelRecord, Obstacle, Record, StepRecord};

use crate::settings;
use crate::table::aligned;
use crate::terminal::{print, print_json};

/// The options of `offlink explain`.
#[derive(clap::Args)]
pub struct Options {
    /// What the link wrote; without it, your last link that had device code
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let output = options.output.as_deref();
    let cache = settings::read(&[])?.cache;
    let Some(record) = cache.and_then(|cache| Record::find(&cache, output)) else {
        let of_output = output.map_or_default(|path| format!(" of {}", path.display()));
        return Err(Diagnostic::new(format!("the cache has no record of a link{of_output}"))
            .note("a link leaves one if offlink links device code, and may write to the cache")
            .help("give it the OFFLINK_CACHE_DIR of the link, and the link's -o"));
    };
    if options.json {
        print_json(&record);
    } else {
        print(to_text(&record));
    }
    Ok(())
}

fn to_text(record: &Record) -> String {
    let mut parts = Vec::new();
    if !record.jobs.is_empty() {
        parts.push(summary(record));
    }
    if let Some(cause) = &record.left_to_lld {
        let what = format!("{}: left to the real lld {}", record.output, age(record));
        parts.push(obstacle("", &what, cause));
    }
    parts.extend(record.jobs.iter().map(job));
    parts.push(slowest_kernels(record));
    parts.extend(record.jobs.iter().map(unused_kernels));
    let kept = |cause| obstacle("", "Every registered kernel is compiled", cause);
    parts.extend(record.all_kernels_kept.iter().map(kept));
    parts.push(left_out(record));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn summary(record: &Record) -> String {
    let Record { output, seconds, device_seconds, host_seconds, seconds_saved, .. } = record;
    let verb = if record.succeeded { "linked in" } else { "FAILED after" };
    let mut text = line(format!("{output}: {verb} {}, {}", time(*seconds), age(record)));
    let parts = [
        (*device_seconds, "the device tools and their cache"),
        (*host_seconds, "the host linker"),
        (seconds - device_seconds - host_seconds, "reading, cutting and checking"),
    ];
    let rows = parts.into_iter().filter(|&(seconds, _)| seconds > 0.0);
    text += &aligned([">TIME", "SPENT IN"], rows.map(|(part, what)| [time(part), what.into()]));
    if *seconds_saved > 0.0 {
        text += &format!("  The cache saved {} of the tools' work.\n", time(*seconds_saved));
    }
    text
}

fn age(record: &Record) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    match now.saturating_sub(record.finished_at) {
        ..120 => "just now".into(),
        seconds => format!("{} ago", time(seconds as f64)),
    }
}

fn obstacle(indent: &str, what: &str, Obstacle { because, help }: &Obstacle) -> String {
    let help = help.as_ref().map_or_default(|help| line(format!("{indent}  help: {help}")));
    line(format!("{indent}{what}, because {because}")) + &help
}

fn job(job: &JobRecord) -> String {
    let shape = if job.pieces > 0 { format!("{} pieces; ", job.pieces) } else { String::new() };
    let work = match job.steps.len() {
        0 => "all came from the cache".into(),
        1 => format!("1 step ran, for {}", time(job.seconds())),
        count => format!("{count} steps ran, for {} in all", time(job.seconds())),
    };
    let mut text = line(format!("{}: {shape}{work}", job.name()));
    text.extend(job.whole.iter().map(|cause| obstacle("  ", "whole", cause)));
    text.extend(job.uncached.iter().map(|cause| obstacle("  ", "not cached", cause)));
    let row = |StepRecord { tool, subject, seconds, kernels, why }: &StepRecord| {
        [time(*seconds), kernels.to_string(), tool.clone(), short(subject), why.clone()]
    };
    let rows = job.steps.iter().take(MAX_LISTED).map(row);
    text + &aligned([">TIME", ">KERNELS", "TOOL", "FOR", "WHY"], rows) + &more(job.steps.len())
}

fn slowest_kernels(record: &Record) -> String {
    let mut kernels = Vec::new();
    for job in &record.jobs {
        kernels.extend(job.slowest_kernels.iter().map(|kernel| (job.name(), kernel)));
    }
    kernels.sort_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));
    kernels.truncate(MAX_LISTED);
    let row = |&(target, kernel): &(&str, &KernelRecord)| {
        let mark = if kernel.estimated { "~" } else { "" };
        let time = format!("{mark}{}", time(kernel.seconds));
        [time, target.into(), short(&kernel.file), kernel.name.clone()]
    };
    let table = aligned([">TIME", "TARGET", "FILE", "KERNEL"], kernels.iter().map(row));
    if kernels.iter().any(|(_, kernel)| kernel.estimated) {
        format!("Slowest kernels (~ is a share of a step, by size of code):\n{table}")
    } else if kernels.is_empty() {
        table
    } else {
        format!("Slowest kernels:\n{table}")
    }
}

fn unused_kernels(job: &JobRecord) -> String {
    if job.unused_kernels.is_empty() {
        return String::new();
    }
    let row = |kernel: &NamedUnusedKernel| {
        [short(&kernel.file), kernel.because.clone(), kernel.name.clone()]
    };
    let table = aligned(["FILE", "BECAUSE", "KERNEL"], job.unused_kernels.iter().map(row));
    format!("Not compiled for {}:\n{table}{}", job.name(), more(job.unused_kernel_count))
}

fn left_out(record: &Record) -> String {
    if record.left_out.is_empty() {
        return String::new();
    }
    let files = record.left_out.iter().take(MAX_LISTED);
    let lines = files.map(|file| line(format!("  {}, because {}", file.name, file.because)));
    format!("Left out:\n{}{}", String::from_iter(lines), more(record.left_out_count))
}

/// A file or a member without its directory, which a build system may make as wide as the screen.
fn short(name: &str) -> String {
    let file = &name[..name.find('(').unwrap_or(name.len())];
    name[file.rfind('/').map_or(0, |slash| slash + 1)..].into()
}

fn more(count: usize) -> String {
    match count.saturating_sub(MAX_LISTED) {
        0 => String::new(),
        rest => format!("  and {rest} more\n"),
    }
}

fn line(text: String) -> String {
    printable(&text) + "\n"
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
