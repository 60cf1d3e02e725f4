//! The device side of a link: its steps are planned, and then run or described.

pub mod dry_run;
pub mod explain;
mod fallback;
mod guard;
mod host_runtime;
pub mod near_misses;
pub mod plan;
mod request;
mod run;
pub mod scan;
mod splitting;
pub mod unused;
mod warnings;
