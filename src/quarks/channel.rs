//! Meson channels: from a name to the gamma matrices at the sink and the source.

use std::collections::HashSet;
use std::sync::LazyLock;

use num_complex::Complex64;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

use crate::error::JobError;
use crate::math::gamma::GammaProduct;
use crate::params::{Checked, Fault, OneOrMore, Rule, nearest, quote};

/// The correlator tr[G_sink S G_source γ₅ S† γ₅], and its name in the results. For staggered quarks the matrices
/// are its spin and its taste.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(into = "String")]
pub struct Channel {
    pub name: String,
    pub sink: GammaProduct,
    pub source: GammaProduct,
}

impl From<Channel> for String {
    fn from(channel: Channel) -> Self {
        channel.name
    }
}

impl Channel {
    /// The channel that results call `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        CHANNELS.iter().find(|channel| channel.name == name)
    }

    /// The default of a list of channels.
    pub fn pion() -> Vec<Self> {
        Self::named("pion").into_iter().cloned().collect()
    }

    /// Whether it takes domain-wall quarks between their walls.
    pub fn is_midpoint(&self) -> bool {
        self.name == MIDPOINT
    }

    /// Those at the sink and the source, unless it takes quarks between domain walls.
    pub fn matrices(&self) -> Option<[GammaProduct; 2]> {
        (!self.is_midpoint()).then_some([self.sink, self.source])
    }

    /// For staggered quarks, the axes whose coordinates give its sign, as bits.
    pub fn staggered_axes(&self) -> Option<u8> {
        STAGGERED.iter().find(|(name, ..)| *name == self.name).map(|&(.., axes)| axes)
    }

    /// Whether its sign, for staggered quarks, alternates from site to site.
    pub fn has_staggered_signs(&self) -> bool {
        self.staggered_axes().is_some_and(|axes| axes != 0)
    }

    /// Refuses it unless any quarks with spin have it.
    pub fn require_spins(&self) -> Checked<()> {
        if self.is_midpoint() {
            return Err(Fault::new(
                "only the mesons of two solved domain-wall propagators have the channel j5q",
            ));
        }
        if self.staggered_axes().is_none() || ALIASES.iter().any(|alias| alias.0 == self.name) {
            return Ok(());
        }
        let has_its_matrices = |pair: &&Self| (pair.sink, pair.source) == (self.sink, self.source);
        let pair = CHANNELS.iter().find(has_its_matrices).expect("all pairs are there");
        let message = format!("only the mesons of staggered quarks have the channel {}", self.name);
        Err(Fault::new(message).help(format!("its matrices are those of \"{}\"", pair.name)))
    }

    /// Refuses it unless a meson of such quarks has it.
    pub fn check(&self, are_staggered: bool, have_midpoints: bool) -> Checked<()> {
        if are_staggered {
            let refusal = || {
                Fault::new(format!("staggered quarks have no channel {}", self.name))
                    .help(format!("theirs are {}", STAGGERED.map(|(name, ..)| name).join(", ")))
            };
            return self.staggered_axes().map(drop).ok_or_else(refusal);
        }
        if self.is_midpoint() && have_midpoints { Ok(()) } else { self.require_spins() }
    }

    /// The one that a caller of the library names.
    pub fn of_argument(name: &str) -> Result<&'static Self, JobError> {
        Self::lookup(name).map_err(|why| JobError::Input(why.replace('\n', "; ")))
    }

    /// The same as [`Channel::named`]. The error has a second line with advice.
    pub fn lookup(name: &str) -> Result<&'static Self, String> {
        Self::named(name).ok_or_else(|| {
            let advice = match nearest(name, &all_names()) {
                // The nearest pair is no guide: g5gt is one edit from gxgt, but means -gtg5.
                Some(near) if !near.contains('/') && near != name => format!("did you mean `{near}`?"),
                _ => format!(
                    "the choices are {}, gamma_0 to gamma_15, all, and SINK/SOURCE with each one of\n{};\nstaggered quarks have pion_t and rho_xt to rho_zt too, and domain-wall quarks j5q",
                    ALIASES.map(|(alias, _)| alias).join(", "),
                    GAMMAS.map(|(gamma, ..)| gamma).join(", "),
                ),
            };
            format!("unknown channel {}\n{advice}", quote(name))
        })
    }
}

/// In γμ γ₅ = γμ γx γy γz γt, γμ passes μ other matrices to meet its twin: the sign is (−1)^μ.
const GAMMAS: [(&str, u8, i8); 16] = [
    ("1", 0, 1),
    ("g5", 15, 1),
    ("gx", 1, 1),
    ("gy", 2, 1),
    ("gz", 4, 1),
    ("gt", 8, 1),
    ("gxg5", 14, 1),
    ("gyg5", 13, -1),
    ("gzg5", 11, 1),
    ("gtg5", 7, -1),
    ("gxgy", 3, 1),
    ("gxgz", 5, 1),
    ("gxgt", 9, 1),
    ("gygz", 6, 1),
    ("gygt", 10, 1),
    ("gzgt", 12, 1),
];

/// The sixteen matrices by their names.
pub fn gammas() -> impl Iterator<Item = (&'static str, GammaProduct)> + Clone {
    GAMMAS.into_iter().map(|(name, index, sign)| (name, GammaProduct { index, negative: sign < 0 }))
}

/// The matrix in spin that a channel calls `name`, such as `"g5"` or `"gxgt"`, by rows.
pub fn gamma(name: &str) -> Result<[[Complex64; 4]; 4], JobError> {
    let Some((_, gamma)) = gammas().find(|gamma| gamma.0 == name) else {
        let names = GAMMAS.map(|(gamma, ..)| gamma).join(", ");
        return Err(JobError::Input(format!(
            "unknown matrix {}; the choices are {names}",
            quote(name)
        )));
    };
    Ok(gamma.matrix().transpose().into())
}

const ALIASES: [(&str, &str); 6] = [
    ("pion", "g5/g5"),
    ("rho_x", "gx/gx"),
    ("rho_y", "gy/gy"),
    ("rho_z", "gz/gz"),
    ("scalar", "1/1"),
    ("a4p", "gtg5/g5"),
];

/// The channels of staggered quarks, each with its matrices and the axes of its sign.
const STAGGERED: [(&str, &str, u8); 9] = [
    ("pion", "g5/g5", 0),
    ("pion_t", "gtg5/gtg5", 0b0111),
    ("scalar", "1/1", 0b1111),
    ("rho_x", "gx/gx", 0b0001),
    ("rho_y", "gy/gy", 0b0010),
    ("rho_z", "gz/gz", 0b0100),
    ("rho_xt", "gxgt/gxgt", 0b0110),
    ("rho_yt", "gygt/gygt", 0b0101),
    ("rho_zt", "gzgt/gzgt", 0b0011),
];

/// The density of domain-wall quarks between their walls.
pub const MIDPOINT: &str = "j5q";
const ALL: &str = "all";
const PAIRS: usize = GAMMAS.len() * GAMMAS.len();

/// Every channel: first the pairs that `all` stands for, then the other names.
static CHANNELS: LazyLock<Vec<Channel>> = LazyLock::new(|| {
    let mut channels = Vec::new();
    for (a, sink) in gammas() {
        for (b, source) in gammas() {
            channels.push(Channel { name: format!("{a}/{b}"), sink, source });
        }
    }
    let others = STAGGERED
        .map(|(name, pair, _)| (name, pair))
        .into_iter()
        .filter(|own| !ALIASES.contains(own));
    for (alias, pair) in ALIASES.into_iter().chain(others).chain([(MIDPOINT, "g5/g5")]) {
        let pair = channels.iter().find(|c| c.name == pair).expect("an alias names a pair");
        channels.push(Channel { name: alias.into(), ..*pair });
    }
    for index in 0..16 {
        let gamma = GammaProduct::new(index);
        channels.push(Channel { name: format!("gamma_{index}"), sink: gamma, source: gamma });
    }
    channels
});

/// Every name that a deck may give.
fn all_names() -> Vec<&'static str> {
    CHANNELS.iter().map(|channel| channel.name.as_str()).chain([ALL]).collect()
}

/// The name of a channel, or `all` for the 256 pairs.
struct ChannelName;

impl Rule for ChannelName {
    type Value = &'static [Channel];

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        match String::deserialize(from)?.as_str() {
            ALL => Ok(&CHANNELS[..PAIRS]),
            name => Channel::lookup(name).map(std::slice::from_ref).map_err(Error::custom),
        }
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": all_names()})
    }
}

/// One such name or a list, of whose channels each counts once.
pub struct Channels;

impl Rule for Channels {
    type Value = Vec<Channel>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        let mut seen = HashSet::new();
        let listed = OneOrMore::<ChannelName>::read(from)?.into_iter().flatten();
        Ok(listed.filter(|&channel| seen.insert(&channel.name)).cloned().collect())
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        OneOrMore::<ChannelName>::schema(generator)
    }

    fn write<S: Serializer>(channels: &Self::Value, to: S) -> Result<S::Ok, S::Error> {
        let mut rest = &channels[..];
        to.collect_seq(std::iter::from_fn(|| {
            let (name, count) = match rest.first()? {
                _ if rest.starts_with(&CHANNELS[..PAIRS]) => (ALL, PAIRS),
                first => (first.name.as_str(), 1),
            };
            rest = &rest[count..];
            Some(name)
        }))
    }
}

#[cfg(test)]
mod tests {
    use num_complex::Complex;

    use super::*;

    type Matrix = [[Complex<i32>; 4]; 4];

    /// The DeGrand-Rossi matrix `x`, `y`, `z`, `t` or `5`, or else the identity.
    fn basis(name: char) -> Matrix {
        let (o, l, i) = (Complex::new(0, 0), Complex::new(1, 0), Complex::new(0, 1));
        match name {
            'x' => [[o, o, o, i], [o, o, i, o], [o, -i, o, o], [-i, o, o, o]],
            'y' => [[o, o, o, -l], [o, o, l, o], [o, l, o, o], [-l, o, o, o]],
            'z' => [[o, o, i, o], [o, o, o, -i], [-i, o, o, o], [o, i, o, o]],
            't' => [[o, o, l, o], [o, o, o, l], [l, o, o, o], [o, l, o, o]],
            '5' => [[l, o, o, o], [o, l, o, o], [o, o, -l, o], [o, o, o, -l]],
            _ => [[l, o, o, o], [o, l, o, o], [o, o, l, o], [o, o, o, l]],
        }
    }

    fn product(names: impl Iterator<Item = char>) -> Matrix {
        names.map(basis).fold(basis('1'), |a, b| {
            a.map(|row| std::array::from_fn(|c| (0..4).map(|k| row[k] * b[k][c]).sum()))
        })
    }

    fn matrix(gamma: GammaProduct) -> Matrix {
        let factors = (0..4).filter(|mu| (gamma.index >> mu) & 1 == 1);
        product(factors.map(|mu| ['x', 'y', 'z', 't'][mu]))
            .map(|row| row.map(|entry| if gamma.negative { -entry } else { entry }))
    }

    fn assert_channel(name: &str, sink: &str, source: &str) {
        let channel = Channel::named(name).unwrap();
        assert_eq!(matrix(channel.sink), product(sink.chars()), "the sink of {name}");
        assert_eq!(matrix(channel.source), product(source.chars()), "the source of {name}");
    }

    #[test]
    fn every_pair_is_the_product_that_its_name_spells() {
        let all = &CHANNELS[..PAIRS];
        for channel in all {
            let (sink, source) = channel.name.split_once('/').unwrap();
            assert_channel(&channel.name, sink, source);
        }
        let distinct: HashSet<_> = all.iter().map(|c| (c.sink.index, c.source.index)).collect();
        assert_eq!((all.len(), distinct.len()), (256, 256));
    }

    #[test]
    fn named_channels_have_their_matrices() {
        assert_channel("pion", "5", "5");
        assert_channel("rho_x", "x", "x");
        assert_channel("rho_y", "y", "y");
        assert_channel("rho_z", "z", "z");
        assert_channel("scalar", "1", "1");
        assert_channel("a4p", "t5", "5");
        assert_channel("gamma_7", "xyz", "xyz");
        assert_channel("gamma_15", "5", "5");
    }
}
