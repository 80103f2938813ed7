//! Keys of counter-based random numbers.
//!
//! A random number is Philox4x32-10 (Salmon et al., 2011) of a key and a counter. The key names the
//! stream; the counter holds the global site, the update and the draw. Nothing else enters, so the
//! numbers do not depend on ranks, threads or the back end, and a generator has no state to save.

use sha2::{Digest, Sha256};

/// Names one stream of random numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub(crate) [u32; 2]);

impl Key {
    /// The stream that `seed` gives for one `purpose`, such as "heatbath", and the `name` of a
    /// chain or source.
    pub fn new(seed: u64, purpose: &str, name: &str) -> Self {
        let hash = Sha256::new()
            .chain_update(seed.to_le_bytes())
            .chain_update((purpose.len() as u64).to_le_bytes())
            .chain_update(purpose)
            .chain_update(name)
            .finalize();
        Self([0, 4].map(|i| u32::from_le_bytes([hash[i], hash[i + 1], hash[i + 2], hash[i + 3]])))
    }

    /// The key itself as one number, uniform on (0, 1).
    pub(crate) fn uniform(self) -> f64 {
        let bits = u64::from(self.0[0]) << 20 | u64::from(self.0[1] >> 12);
        (bits as f64 + 0.5) / (1u64 << 52) as f64
    }
}
