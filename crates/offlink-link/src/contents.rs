//! The rule that a link shares with `offlink check`: each kernel and variable that a program registers
//! must be in at least one of the images that its runtime is given.

use indexmap::IndexMap;
use offlink_formats::entries::OffloadEntry;
use offlink_formats::{Exports, Image, OffloadKind, Target};

/// What the runtimes can find, in the order of the images.
pub struct Contents<'a>(Vec<TargetContents<'a>>);

/// What one runtime can find for one target.
pub struct TargetContents<'a> {
    /// The runtime.
    pub kind: Option<OffloadKind>,
    /// The target.
    pub target: &'a Target,
    exports: Vec<Exports<'static>>,
}

impl<'a> Contents<'a> {
    /// Reads the symbols of `images`.
    pub fn of(
        images: impl IntoIterator<Item = &'a Image<'static>>,
    ) -> offlink_formats::Result<Self> {
        let mut grouped: IndexMap<_, Vec<_>> = IndexMap::new();
        for image in images {
            grouped.entry((image.kind, &image.target)).or_default().push(image.exports()?);
        }
        let groups = grouped.into_iter();
        Ok(Self(
            groups
                .map(|((kind, target), exports)| TargetContents { kind, target, exports })
                .collect(),
        ))
    }

    /// One for each runtime and target.
    pub fn targets(&self) -> &[TargetContents<'a>] {
        &self.0
    }

    /// Whether any image of its runtime has `entry`.
    pub fn hold(&self, entry: &OffloadEntry) -> bool {
        self.0.iter().any(|contents| contents.serves(entry) && contents.holds(entry))
    }

    /// Whether an image for `target` has `entry`.
    pub fn hold_for(&self, target: &Target, entry: &OffloadEntry) -> bool {
        self.0.iter().any(|contents| contents.target == target && contents.holds(entry))
    }
}

impl TargetContents<'_> {
    /// Whether this runtime looks `entry` up.
    pub fn serves(&self, entry: &OffloadEntry) -> bool {
        entry.kind.is_none() || entry.kind == self.kind
    }

    /// Whether it would find it.
    pub fn holds(&self, entry: &OffloadEntry) -> bool {
        self.exports.iter().any(|exports| exports.may_hold(entry.name))
    }
}
