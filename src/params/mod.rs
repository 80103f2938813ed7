//! Parameters that are declared once: a struct with serde's and schemars' derives is a table of the
//! deck, its part of the schema, and a value of the library.
//!
//! ```
//! use latqcd::params::{self, As, Count, Positive};
//!
//! #[derive(Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
//! struct Smearing {
//!     /// In lattice spacings.
//!     #[serde(with = "As::<Positive>")]
//!     width: f64,
//!     #[serde(default = "params::count::<20>", with = "As::<Count<1, 1000>>")]
//!     steps: usize,
//! }
//!
//! let error = params::parse::<Smearing>("width = 2\nstep = 5").unwrap_err();
//! assert!(error.to_string().contains("did you mean `steps`?"));
//! ```
//!
//! The text becomes a `tree` with spans, overrides edit it (`set`), and `reader` hands it to serde.
//! `rules` say which values a key takes. A [`Fault`] names its key, which the tree then underlines.

mod document;
mod fault;
mod named;
mod problem;
mod reader;
mod rules;
mod schema;
mod set;
mod tree;

pub use document::parse;
pub(crate) use document::{Document, MAX_BYTES, check_size, checked, to_toml};
pub use fault::{Checked, Fault};
pub(crate) use fault::{one_of, reference};
pub use named::Named;
pub(crate) use named::{in_file_name, table_name};
pub use problem::DeckError;
pub(crate) use problem::{nearest, quote};
pub(crate) use rules::*;
pub use rules::{
    As, Count, Fraction, Name, OneOrMore, Plain, Positive, QuarkName, Real, Rule, count,
};
pub(crate) use schema::schema_of;

/// The most bytes in a key or name.
pub(crate) const MAX_NAME: usize = 64;
/// The largest count of updates, iterations or repeats. It fits in 31 bits.
pub(crate) const MAX_COUNT: usize = 1_000_000_000;

/// An enum whose variants are words of the deck, in lower case with underscores.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord,
            serde::Serialize, serde::Deserialize, schemars::JsonSchema,
        )]
        #[serde(rename_all = "snake_case")]
        pub enum $name {
            $($(#[$about])* $variant),+
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}
pub(crate) use keywords;
