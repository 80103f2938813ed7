//! Meson channels: from a name to the gamma matrices at the sink and the source.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde::Serializer;

use super::error::{Checked, nearest, quote};
use super::read::{some, text};
use super::tree::Node;

/// The matrix `sign` · Γ(`index`), where Γ(n) = γx^b₀ γy^b₁ γz^b₂ γt^b₃ for the bits b of n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gamma {
    pub index: usize,
    /// 1 or -1.
    pub sign: i8,
}

/// The correlator tr[G_sink S G_source γ₅ S† γ₅], and its name in the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub name: String,
    pub sink: Gamma,
    pub source: Gamma,
}

impl Channel {
    /// The channel that results call `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        CHANNELS.iter().find(|channel| channel.name == name)
    }
}

/// In γμ γ₅ = γμ γx γy γz γt, γμ passes μ other matrices to meet its twin: the sign is (−1)^μ.
const GAMMAS: [(&str, usize, i8); 16] = [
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

const ALIASES: [(&str, &str); 6] = [
    ("pion", "g5/g5"),
    ("rho_x", "gx/gx"),
    ("rho_y", "gy/gy"),
    ("rho_z", "gz/gz"),
    ("scalar", "1/1"),
    ("a4p", "gtg5/g5"),
];

const ALL: &str = "all";
const PAIRS: usize = GAMMAS.len() * GAMMAS.len();

/// Every channel: first the pairs that `all` stands for, then the other names.
static CHANNELS: LazyLock<Vec<Channel>> = LazyLock::new(|| {
    let gammas = GAMMAS.map(|(name, index, sign)| (name, Gamma { index, sign }));
    let mut channels = Vec::new();
    for (a, sink) in gammas {
        for (b, source) in gammas {
            channels.push(Channel { name: format!("{a}/{b}"), sink, source });
        }
    }
    for (alias, pair) in ALIASES {
        let pair = channels.iter().find(|c| c.name == pair).expect("an alias names a pair");
        channels.push(Channel { name: alias.into(), ..*pair });
    }
    for index in 0..16 {
        let gamma = Gamma { index, sign: 1 };
        channels.push(Channel { name: format!("gamma_{index}"), sink: gamma, source: gamma });
    }
    channels
});

fn lookup(name: &str) -> Option<&'static [Channel]> {
    if name == ALL {
        return Some(&CHANNELS[..PAIRS]);
    }
    CHANNELS.iter().find(|channel| channel.name == name).map(std::slice::from_ref)
}

/// Every name that a deck may give.
pub(super) fn all_names() -> Vec<&'static str> {
    CHANNELS.iter().map(|channel| channel.name.as_str()).chain([ALL]).collect()
}

pub(super) fn default() -> Vec<Channel> {
    lookup("pion").expect("the pion is a channel").to_vec()
}

/// The channels of a list of names, each once.
pub(super) fn read(node: &Node) -> Checked<Vec<Channel>> {
    let mut seen = HashSet::new();
    let listed = some(read_one)(node)?.into_iter().flatten();
    Ok(listed.filter(|&channel| seen.insert(&channel.name)).cloned().collect())
}

fn read_one(node: &Node) -> Checked<&'static [Channel]> {
    let name = text(node)?;
    lookup(&name).ok_or_else(|| {
        let problem = node.problem(format!("unknown channel {}", quote(&name)));
        match nearest(&name, &all_names()) {
            // The nearest pair is no guide: g5gt is one edit from gxgt, but means -gtg5.
            Some(near) if !near.contains('/') => problem.suggest(&name, &[near]),
            _ => problem.help(format!(
                "the choices are {}, gamma_0 to gamma_15, all, and SINK/SOURCE with each one of\n{}",
                ALIASES.map(|(alias, _)| alias).join(", "),
                GAMMAS.map(|(gamma, ..)| gamma).join(", "),
            )),
        }
    })
}

/// Writes the channels as a deck names them.
pub(super) fn names<S: Serializer>(mut rest: &[Channel], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(std::iter::from_fn(|| {
        let (name, count) = match rest.first()? {
            _ if rest.starts_with(&CHANNELS[..PAIRS]) => (ALL, PAIRS),
            first => (first.name.as_str(), 1),
        };
        rest = &rest[count..];
        Some(name)
    }))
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

    fn matrix(gamma: Gamma) -> Matrix {
        let factors = (0..4).filter(|mu| (gamma.index >> mu) & 1 == 1);
        product(factors.map(|mu| ['x', 'y', 'z', 't'][mu]))
            .map(|row| row.map(|entry| entry * i32::from(gamma.sign)))
    }

    fn assert_channel(name: &str, sink: &str, source: &str) {
        let [channel] = lookup(name).unwrap() else { panic!("{name} is not one channel") };
        assert_eq!(matrix(channel.sink), product(sink.chars()), "the sink of {name}");
        assert_eq!(matrix(channel.source), product(source.chars()), "the source of {name}");
    }

    #[test]
    fn every_pair_is_the_product_that_its_name_spells() {
        let all = lookup("all").unwrap();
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
