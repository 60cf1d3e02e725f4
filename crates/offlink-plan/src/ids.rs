//! Indices that cannot be taken for one another. Each is the key type of a `TiVec`.

macro_rules! define_id {
    ($(#[$documentation:meta])* $name:ident) => {
        $(#[$documentation])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(usize);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    };
}

define_id! {
    /// The place of a job in [`Planner::jobs`](crate::Planner::jobs).
    JobId
}

define_id! {
    /// The place of a step in [`Steps::steps`](crate::Steps::steps).
    StepId
}

define_id! {
    /// The place of a work file in [`Steps::files`](crate::Steps::files).
    WorkFileId
}
