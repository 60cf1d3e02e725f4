//! Indices that cannot be taken for one another.

/// Defines the key type of a `TiVec`. It has 32 bits, as some tables hold an id for each symbol of a link.
#[macro_export]
macro_rules! define_id {
    ($($(#[$documentation:meta])* $visibility:vis struct $name:ident;)+) => {$(
        $(#[$documentation])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as u32)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0 as usize
            }
        }
    )+};
}
