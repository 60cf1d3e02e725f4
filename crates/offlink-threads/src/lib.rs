//! The threads behind rayon's iterators: as many as the work needs and the machine's limits allow.
//!
//! rayon's own pool starts a thread for each core and panics if one is refused. Here the main thread
//! is the first member of the pool, so it does whatever no other member takes. The others, the
//! workers, start as work turns up, and can be stopped to make room for a child process.
//!
//! Invariant: only the main thread and the workers use rayon. On any other thread it would start
//! its own pool.

pub mod limits;

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

/// Reading and hashing inputs gains little from more.
const MAX_THREADS: usize = 32;
/// The bytes of input that pay for starting one more thread.
const WORK_PER_THREAD: u64 = 1 << 20;
/// Opening a file takes about as long as reading this many bytes.
const WORK_PER_FILE: u64 = 64 << 10;

static POOL: Mutex<Option<Pool>> = Mutex::new(None);

struct Pool {
    members: ThreadPool,
    unstarted: Vec<ThreadBuilder>,
    workers: Vec<JoinHandle<()>>,
    /// The bytes of work that have turned up.
    work: u64,
}

static JOBS: Mutex<Option<NonZeroUsize>> = Mutex::new(None);

/// Makes the calling thread, which must be the main one, the first member of the pool.
pub fn init() {
    limits::share_one_heap_if_limited();
    let mut unstarted = Vec::new();
    let members = ThreadPoolBuilder::new()
        .num_threads(limits::cores().min(MAX_THREADS))
        .use_current_thread()
        .spawn_handler(|worker| {
            unstarted.push(worker);
            Ok(())
        })
        .build()
        .expect("no thread is started, and this one is in no pool");
    *lock(&POOL) = Some(Pool { members, unstarted, workers: Vec::new(), work: 0 });
}

/// Keeps all further work to `jobs` threads.
pub fn set_jobs(jobs: Option<NonZeroUsize>) {
    *lock(&JOBS) = jobs;
}

/// How many threads may work at once, counting the main one.
pub fn allowed() -> usize {
    let jobs = lock(&JOBS).map_or(usize::MAX, NonZeroUsize::get);
    let by_limits = limits::threads_per_process().min(limits::threads_by_open_files());
    jobs.min(limits::cores()).min(by_limits)
}

/// Starts the workers that a further file of `size` bytes is worth.
pub fn expect_file(size: u64) {
    let mut pool = lock(&POOL);
    let Some(pool) = pool.as_mut() else { return };
    pool.work = pool.work.saturating_add(size + WORK_PER_FILE);
    while (pool.workers.len() as u64) < pool.work / WORK_PER_THREAD
        && pool.workers.len() + 1 < allowed()
        && let Some(worker) = pool.unstarted.pop()
    {
        match thread::Builder::new().spawn(|| worker.run()) {
            Ok(handle) => pool.workers.push(handle),
            Err(_) => pool.unstarted.clear(),
        }
    }
}

/// Ends the workers for good, and returns whether there were any. The main thread goes on alone.
///
/// Only the main thread may call this, and not from within a parallel iterator.
pub fn stop_workers() -> bool {
    let Some(Pool { members, workers, .. }) = lock(&POOL).take() else { return false };
    drop(members);
    let had_workers = !workers.is_empty();
    for worker in workers {
        worker.join().ok();
    }
    had_workers
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn parallel_work_is_done_before_with_and_after_the_workers() {
        let threads_used = || {
            let work = |_| {
                thread::sleep(std::time::Duration::from_millis(1));
                thread::current().id()
            };
            (0..100).into_par_iter().map(work).collect::<std::collections::HashSet<_>>().len()
        };
        init();
        expect_file(100);
        assert_eq!(threads_used(), 1);
        expect_file(WORK_PER_THREAD);
        assert_eq!(threads_used(), allowed().min(2));
        assert_eq!(stop_workers(), allowed() > 1);
        expect_file(WORK_PER_THREAD);
        assert_eq!(threads_used(), 1);
    }
}
