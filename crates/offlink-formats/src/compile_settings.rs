//! What a compilation was told that the link has to repeat.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use offlink_bitcode::Bitcode;

use crate::Result;

/// The features of functions that are the user's choice. All others follow from the processor, or
/// from a function's own `target` attribute.
const CHOSEN_FEATURES: [&str; 5] =
    ["+wavefrontsize", "+cumode", "+tgsplit", "+precise-memory", "+ptx"];

/// The target settings of one bitcode image.
#[derive(Clone, Debug, Default)]
pub struct CompileSettings {
    /// The features that are turned on, such as `+cumode`. `None` if it has no function that was built for a processor.
    pub features: Option<BTreeSet<String>>,
    /// Whether it has constructors or destructors, for which the back end writes kernels.
    pub has_constructors: bool,
}

impl CompileSettings {
    /// 84 for `+ptx84`.
    pub fn ptx_version(&self) -> Option<u32> {
        self.numbers_after("+ptx").max()
    }

    /// 64 for `+wavefrontsize64`, unless its functions differ.
    pub fn wave_size(&self) -> Option<u32> {
        let mut sizes = self.numbers_after("+wavefrontsize");
        let first = sizes.next();
        if sizes.next().is_none() { first } else { None }
    }

    fn numbers_after(&self, prefix: &'static str) -> impl Iterator<Item = u32> {
        self.features
            .iter()
            .flatten()
            .filter_map(move |feature| feature.strip_prefix(prefix)?.parse().ok())
    }

    /// LLVM 19 records the features in the container. Later ones leave AMDGPU's to the functions.
    pub(crate) fn read(bitcode: &[u8], recorded_features: &[u8]) -> Result<Self> {
        let mut settings = Self::default();
        for module in Bitcode::parse(bitcode)?.modules()? {
            settings.has_constructors |= module
                .globals
                .iter()
                .any(|global| matches!(global.name, b"llvm.global_ctors" | b"llvm.global_dtors"));
            for list in module.attribute_values(b"target-features")? {
                let is_chosen = |feature: &String| {
                    CHOSEN_FEATURES.iter().any(|start| feature.starts_with(start))
                };
                settings.features.get_or_insert_default().extend(split(&list).filter(is_chosen));
            }
        }
        for feature in split(recorded_features) {
            settings.features.get_or_insert_default().insert(feature);
        }
        Ok(settings)
    }
}

/// The features of a list that are turned on.
fn split(list: &[u8]) -> impl Iterator<Item = String> {
    list.split_str(",")
        .filter(|feature| feature.starts_with(b"+"))
        .map(|feature| feature.to_str_lossy().into())
}
