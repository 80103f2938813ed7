//! The blocks of a doublet's propagator, each of which is measured as a quark's.

/// The flavours at the two ends. Flavour 0 has +μ, and flavour 1 has −μ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FlavourBlock {
    pub sink: usize,
    pub source: usize,
}

impl FlavourBlock {
    /// That of a text such as `01`.
    pub fn parse(text: &str) -> Option<Self> {
        let number = ["00", "01", "10", "11"].iter().position(|&block| block == text)?;
        Some(Self { sink: number / 2, source: number % 2 })
    }

    /// That of a name such as `heavy/01`.
    pub fn in_name(name: &str) -> Option<Self> {
        Self::parse(name.split_once('/')?.1)
    }

    /// The block that is γ₅ S† γ₅ of this one, since τ₁ turns μ into −μ.
    pub fn conjugate(self) -> Self {
        Self { sink: 1 - self.source, source: 1 - self.sink }
    }
}
