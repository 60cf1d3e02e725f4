//! The global names of a link, with all versions of a name taken for one.

use bstr::ByteSlice;

use crate::resolve::{BySymbol, SymbolId, Symbols};

pub(super) struct Names<'link> {
    symbols: &'link Symbols,
    unversioned: BySymbol<SymbolId>,
}

impl<'link> Names<'link> {
    pub fn new(symbols: &'link Symbols) -> Self {
        let unversioned = |id| {
            let plain = symbols.name(id).split_once_str("@");
            plain.and_then(|(plain, _)| symbols.id(plain)).unwrap_or(id)
        };
        let ids = (0..symbols.count()).map(SymbolId::from);
        Self { symbols, unversioned: ids.map(unversioned).collect() }
    }

    pub fn count(&self) -> usize {
        self.unversioned.len()
    }

    /// `None` if no input mentions it.
    pub fn id(&self, name: &[u8]) -> Option<SymbolId> {
        // The table has `name@@VERSION` under the plain name.
        let id = self.symbols.id(name).or_else(|| self.symbols.id(name.split_once_str("@")?.0))?;
        Some(self.unversioned[id])
    }

    pub fn unversioned(&self, id: SymbolId) -> SymbolId {
        self.unversioned[id]
    }
}
