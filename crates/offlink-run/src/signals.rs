//! Stops the tools when offlink is interrupted or one of them fails.
//!
//! Tools stay in offlink's process group, so that Ctrl-C, Ctrl-Z and a build system's signals reach
//! them as they would without offlink. A signal to offlink alone ends the tools; the link then
//! unwinds as after any error, which removes its files, and [`resend`] ends the process.
//!
//! No thread waits for signals, as none may be left to have. Whoever waits for a child does so in
//! [`pause`], which a signal ends.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::{self, Pid, Signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::process_tree::descendants;

/// How long a tool gets to remove its own unfinished output.
const GRACE: Duration = Duration::from_millis(500);

/// How long a launcher gets to cancel what it has started elsewhere.
const LAUNCHER_GRACE: Duration = Duration::from_secs(10);

/// A process in an uninterruptible wait cannot be ended, so the waiting for it has to end.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// The longest pause, and so how often slots, memory and other links' claims are looked at again.
pub(crate) const TICK: Duration = Duration::from_millis(20);

static HAS_LAUNCHER: AtomicBool = AtomicBool::new(false);
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Gets a byte for each signal, and for each child that ends.
static ALARM: OnceLock<UnixStream> = OnceLock::new();

/// Takes over the signals that would end offlink without cleaning up.
pub fn watch() -> io::Result<()> {
    if is_watching() {
        return Ok(());
    }
    // The children of a tool that dies become ours, so that they can still be found.
    process::set_child_subreaper(Some(process::getpid())).ok();
    // Past a limit on file size, a write then fails with an error like any other.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let wanted: Vec<_> =
        [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)).collect();
    for &signal in &wanted {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    let (alarm, ringer) = UnixStream::pair()?;
    alarm.set_read_timeout(Some(TICK))?;
    for signal in wanted.into_iter().chain([SIGCHLD]) {
        signal_hook::low_level::pipe::register(signal, ringer.try_clone()?)?;
    }
    ALARM.set(alarm).ok();
    Ok(())
}

pub(crate) fn is_watching() -> bool {
    ALARM.get().is_some()
}

/// Waits for a [`TICK`], unless a child ends or a signal comes, or has since the last call.
pub(crate) fn pause() {
    match ALARM.get() {
        Some(mut alarm) => {
            // The bytes say nothing, and a timeout is no error.
            let _ = alarm.read(&mut [0; 256]);
        }
        None => thread::sleep(TICK),
    }
}

pub(crate) fn allow_for_launcher() {
    HAS_LAUNCHER.store(true, Ordering::SeqCst);
}

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether a signal has asked offlink to end.
pub fn interrupted() -> bool {
    RECEIVED.load(Ordering::SeqCst) != 0
}

/// If a signal came, ends the process by it, which is how a shell or `make` learns of it.
pub fn resend() {
    if interrupted() {
        stop_tools();
        signal_hook::low_level::emulate_default_handler(RECEIVED.load(Ordering::SeqCst) as i32)
            .ok();
    }
}

/// Ends every process that descends from offlink, and waits until they are gone.
pub fn stop_tools() {
    let start = Instant::now();
    let mut asked = Vec::new();
    let grace = if HAS_LAUNCHER.load(Ordering::SeqCst) { LAUNCHER_GRACE } else { GRACE };
    while start.elapsed() < grace + KILL_TIMEOUT {
        let alive = descendants(&[process::getpid()]);
        if alive.is_empty() {
            return;
        }
        for pid in alive {
            if start.elapsed() > grace {
                process::kill_process(pid, Signal::KILL).ok();
            } else if !asked.contains(&pid) {
                process::kill_process(pid, Signal::TERM).ok();
                asked.push(pid);
            }
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Signals some tools, and all that they have started.
pub(crate) fn send_to_trees(roots: &[Pid], signal: Signal) {
    if roots.is_empty() {
        return;
    }
    for pid in [roots, &descendants(roots)].concat() {
        process::kill_process(pid, signal).ok();
    }
}
