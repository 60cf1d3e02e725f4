//! Predicts which archive members the host linker takes.
//!
//! The linkers agree on the easy case and differ on the rest: GNU ld and gold search an archive
//! only where it stands, lld remembers what earlier archives offer, and mold ignores order except to
//! break ties. Each has its own model here, over one table of symbols.

mod gnu;
mod lld;
mod mold;
mod resolver;
mod symbols;
mod taken;

pub use self::resolver::Resolver;
pub(crate) use self::symbols::{BySymbol, Mention, SymbolId, Symbols};
use self::taken::Taken;
pub use self::taken::Why;
use crate::Flavor;
use crate::unit::UnitId;

impl Resolver<'_> {
    /// The units taken if the line also has `-u` for each of `forced`, in the order in which
    /// their weak definitions count.
    pub fn predict(&self, forced: &[&[u8]]) -> Vec<(UnitId, Why)> {
        let _span = tracing::info_span!("choose members").entered();
        let forced = forced.iter().filter_map(|name| self.symbols.id(name));
        let undefined: Vec<_> = self.undefined.iter().copied().chain(forced).collect();
        let taken = Taken::none_of(self.inputs);
        let taken = match self.flavor {
            Flavor::Bfd | Flavor::Gold => gnu::resolve(self, &undefined, taken),
            Flavor::Lld | Flavor::Unknown => lld::resolve(self, &undefined, taken),
            Flavor::Mold => mold::resolve(self, &undefined, taken),
        };
        taken.in_order
    }
}
