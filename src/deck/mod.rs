//! The input deck: TOML text and `--set` overrides in, defaulted and validated values out.
//!
//! Each table is a struct, and a key one of its fields: see [`crate::params`]. Quarks, sources and
//! measurements are declared where they are used. Only [`Deck::read_text`] touches a file, so ranks
//! that parse the same text get the same deck or the same error.

mod consistency;
mod generate;
mod hmc;
mod links;
mod numbering;
mod parse;
mod run;
mod schema;
mod sea;
mod selftest;
#[cfg(test)]
mod tests;
mod units;
mod weights;
mod whole;

pub use self::generate::Generate;
pub use self::hmc::{HmcOptions, InnerLevel};
pub use self::links::{Files, Links, Start};
pub use self::numbering::Numbering;
pub(crate) use self::run::Extent;
pub use self::run::{Backend, ResultFormat};
pub use self::schema::schema;
pub use self::sea::Sea;
pub use self::selftest::*;
pub(crate) use self::units::ByteSize;
pub use self::weights::NeededFactor;
pub use self::whole::Deck;
