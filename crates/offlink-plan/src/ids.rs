//! Indices that cannot be taken for one another. Each is the key type of a `TiVec`.

use offlink_formats::define_id;

define_id! {
    /// The place of a source among those that [`plan_jobs`](crate::plan_jobs) was given.
    pub struct SourceId;

    /// The place of a job in [`Planner::jobs`](crate::Planner::jobs).
    pub struct JobId;

    /// The place of a step in [`Steps::steps`](crate::Steps::steps).
    pub struct StepId;

    /// The place of a work file in [`Steps::files`](crate::Steps::files).
    pub struct WorkFileId;
}
