//! What a correlator is of: its hadron, its ends, and which others must have the same mean.

use serde_json::json;

use super::key::Key;
use crate::deck::Deck;
use crate::measure::Baryon;
use crate::quarks::{Channel, Quark, Smear, SourceKind};
use crate::tasks::Content;

pub const PSEUDOSCALAR: &str = "pseudoscalar";
pub const VECTOR: &str = "vector";

/// Follows the name of a baryon.
pub const NEGATIVE: &str = ", negative parity";

/// Follows the name of a staggered meson whose taste holds γ_t.
pub const SECOND_TASTE: &str = ", taste with γ_t";

/// The bits of γ_x, γ_y and γ_z in the number of a product of gamma matrices.
const SPATIAL: u8 = 7;

/// The number of γ₅.
pub const GAMMA_5: u8 = 15;

/// The numbers of γ_x, γ_y and γ_z.
pub const SPATIAL_GAMMAS: [u8; 3] = [1, 2, 4];

#[derive(Clone)]
pub struct Nature {
    /// Empty if no deck says.
    pub quarks: Vec<Quark>,
    pub source_kind: Option<SourceKind>,
    pub source_smear: Option<Smear>,
    pub sink_smear: Option<Smear>,
    /// The numbers of a meson's matrices at the sink and the source.
    pub gammas: Option<[u8; 2]>,
    /// The lightest state at rest, unless the two ends differ or a twist leaves that open.
    pub hadron: Option<String>,
    /// The channel, whatever its polarisation.
    pub operator: String,
    /// The key that it shares with the correlators that must have the same mean.
    pub kin: Key,
}

impl Nature {
    pub fn of(key: &Key, lattice: [usize; 4], deck: Option<&Deck>) -> Self {
        let quarks: Vec<_> =
            key.quarks.iter().filter_map(|name| deck?.quarks.get(name)).cloned().collect();
        let source = deck.and_then(|deck| deck.sources.get(&key.source));
        let channel = Channel::named(&key.channel).filter(|_| key.quarks.len() == 2);
        let gammas = channel.and_then(Channel::matrices).map(|pair| pair.map(|gamma| gamma.index));
        let mut nature = Self {
            source_kind: source.map(|source| source.kind),
            source_smear: source.and_then(|source| source.smear),
            sink_smear: deck.and_then(|deck| deck.definitions().sink(&key.sink).smear),
            hadron: gammas.map_or_else(|| baryon(key, &quarks), meson),
            operator: key.channel.clone(),
            kin: Key { is_backward: false, ..key.clone() },
            gammas,
            quarks,
        };
        if let Some(source) = source {
            // A wall is another operator in each gauge.
            let gauge = deck
                .and_then(Deck::gauge)
                .filter(|_| matches!(source.kind, SourceKind::Wall | SourceKind::CornerWall));
            nature.kin.source = json!([source.kind, source.smear, gauge]).to_string();
        }
        // In the twisted basis, parity and the names of mesons hold only at a twist of zero.
        let is_mixed = gammas.is_some() || baryon_of(key).is_some_and(Baryon::is_negative);
        if nature.is_twisted() && is_mixed && !nature.is_charged_pion() {
            nature.hadron = None;
        }
        // The mesons with γ_t are those without it, in another taste.
        if nature.is_staggered() && key.channel.ends_with('t') && gammas.is_some() {
            nature.hadron = nature.hadron.map(|name| name + SECOND_TASTE);
        }
        nature.apply_symmetries(lattice);
        nature
    }

    /// Turns the momentum and the polarisation of `kin` into one of their images.
    fn apply_symmetries(&mut self, lattice: [usize; 4]) {
        let polarisation = match self.gammas {
            Some([sink, source]) if sink == source => sink & SPATIAL,
            Some([sink, source]) if (sink ^ source) & SPATIAL == 0 && sink & SPATIAL == SPATIAL => {
                SPATIAL
            }
            None if baryon_of(&self.kin).is_some_and(|baryon| baryon != Baryon::NucleonUp) => 0,
            _ => return,
        };
        // A smearing's momentum singles out a direction, as a twist does.
        let boosts = [self.source_smear, self.sink_smear]
            .map(|smear| smear.and_then(|smear| smear.momentum));
        let phases = |k: usize| {
            let of_quarks = self.quarks.iter().map(|q| (q.boundary[k], q.twist[k]));
            Vec::from_iter(of_quarks.chain(boosts.iter().flatten().map(|boost| (1, boost[k]))))
        };
        let is_like =
            |k: usize, other: usize| lattice[k] == lattice[other] && phases(k) == phases(other);
        // Each axis as the first that is like it, its momentum, and whether its matrix is there.
        let mut axes = [0, 1, 2].map(|k| {
            let reflects = phases(k).iter().all(|&(_, twist)| twist == 0.0);
            let p = self.kin.momentum[k];
            let first_like = (0..k).find(|&other| is_like(k, other)).unwrap_or(k);
            (first_like, if reflects { p.abs() } else { p }, polarisation >> k & 1)
        });
        axes.sort_unstable();
        let is_polarised = polarisation != 0 && polarisation != SPATIAL;
        if let Some([sink, _]) = self.gammas.filter(|_| is_polarised) {
            // The names of one matrix stay apart, since they would only repeat each other.
            let spelling = self.operator.split_once('_').map_or("pair", |(stem, _)| stem);
            self.operator = format!("{spelling} {} {}", polarisation.count_ones(), sink & !SPATIAL);
        }
        self.kin.channel = format!("{} {:?}", self.operator, axes.map(|axis| axis.2));
        self.kin.momentum = axes.map(|axis| axis.1);
    }

    pub fn is_moved_by_boundaries(&self) -> bool {
        is_moved_by_boundaries(&self.quarks)
    }

    pub fn is_staggered(&self) -> bool {
        self.quarks.iter().any(Quark::is_staggered)
    }

    /// Whether a state of the other parity is in it, with an alternating sign. In the Goldstone pion of one
    /// quark at rest, that would be made by a conserved charge.
    pub fn oscillates(&self) -> bool {
        let is_one_quark =
            matches!(&self.quarks[..], [a, b] if a.action() == b.action() && a.links == b.links);
        self.is_staggered()
            && !(self.gammas == Some([GAMMA_5; 2]) && is_one_quark && self.is_at_rest())
    }

    /// Whether its two quarks have an exact axial Ward identity: they are staggered or domain-wall ones that
    /// differ only in their masses, and have a midpoint between any walls.
    pub fn is_chiral(&self) -> bool {
        let [a, b] = &self.quarks[..] else { return false };
        let kernel = |quark: &Quark| Quark {
            mass: None,
            naik_epsilon: None,
            solver: Default::default(),
            boundary: [1; 4],
            twist: [0.0; 4],
            ..quark.clone()
        };
        !a.is_wilson() && a.action().is_symmetric_in_s() && kernel(a) == kernel(b)
    }

    pub fn is_twisted(&self) -> bool {
        self.quarks.iter().any(Quark::is_twisted)
    }

    /// Whether it is the density γ₅ of two flavours with opposite twists, which no twist changes. The second
    /// quark is conjugated, so their μ have one sign.
    pub fn is_charged_pion(&self) -> bool {
        let [a, b] = &self.quarks[..] else { return false };
        self.gammas == Some([GAMMA_5; 2])
            && !(a.is_doublet() || b.is_doublet())
            && a.mu.zip(b.mu).is_some_and(|(a, b)| a * b > 0.0)
    }

    /// Whether its two quarks have opposite μ, so that it is the connected part of a neutral meson.
    pub fn is_neutral_by_twist(&self) -> bool {
        matches!(&self.quarks[..], [a, b] if a.mu.zip(b.mu).is_some_and(|(a, b)| a * b < 0.0))
    }

    pub fn is_at_rest(&self) -> bool {
        self.kin.momentum == [0; 3] && !self.is_moved_by_boundaries()
    }

    pub fn is_isotropic(&self) -> bool {
        self.quarks.iter().all(|quark| quark.anisotropy.xi0 == 1.0)
    }

    /// The sum of the quarks' bare masses.
    pub fn quark_masses(&self) -> f64 {
        self.quarks.iter().map(Quark::heaviness).sum()
    }

    /// Whether the two have sources and sinks of the same kinds.
    pub fn has_the_ends_of(&self, other: &Self) -> bool {
        self.kin.source == other.kin.source && self.kin.sink == other.kin.sink
    }
}

/// Whether the quarks' boundary factors in space give their hadron a momentum of their own.
pub fn is_moved_by_boundaries(quarks: &[Quark]) -> bool {
    (0..3).any(|k| match quarks {
        // Between Dirichlet walls, a meson is a standing wave.
        [a, b] => (a.boundary[k], a.twist[k]) != (b.boundary[k], b.twist[k]) || a.boundary[k] == 0,
        three => three.iter().any(|quark| quark.boundary[k] != 1 || quark.twist[k] != 0.0),
    })
}

pub fn baryon_of(key: &Key) -> Option<Baryon> {
    serde_json::from_value(json!(key.channel)).ok().filter(|_| key.quarks.len() == 3)
}

fn meson([sink, source]: [u8; 2]) -> Option<String> {
    let name = match ((sink & SPATIAL).count_ones(), sink > SPATIAL) {
        (3, _) => PSEUDOSCALAR,
        (1, _) => VECTOR,
        (2, true) => "axial vector",
        (2, false) => "tensor",
        (_, false) => "scalar",
        (_, true) => "exotic scalar",
    };
    (sink == source).then(|| name.into())
}

fn baryon(key: &Key, quarks: &[Quark]) -> Option<String> {
    let channel = baryon_of(key)?;
    let names = <&[String; 3]>::try_from(&key.quarks[..]).ok()?;
    let mass = |name: &String| {
        names.iter().zip(quarks).find(|(own, _)| *own == name).map_or(0.0, |(_, q)| q.heaviness())
    };
    // Quarks that differ only in the sign of μ are an isospin pair.
    let is_pair = |a: &Quark, b: &Quark| {
        a.is_twisted() && (a.m0(), a.mu.map(f64::abs)) == (b.m0(), b.mu.map(f64::abs))
    };
    let is_light =
        quarks.first().is_some_and(|first| quarks.iter().all(|quark| is_pair(first, quark)));
    let content = if is_light { Content::OneFlavour } else { Content::of(names, mass) };
    let name = match (channel.positive(), content) {
        (Baryon::Nucleon | Baryon::NucleonUp, Content::OneHeavy) => "sigma".into(),
        (Baryon::Nucleon | Baryon::NucleonUp, Content::TwoHeavy) => "xi".into(),
        (Baryon::NucleonUp, _) => "nucleon".into(),
        (Baryon::Delta, Content::OneHeavy) => "sigma*".into(),
        (Baryon::Delta, Content::TwoHeavy) => "xi*".into(),
        (other, _) => other.to_string(),
    };
    Some(name + if channel.is_negative() { NEGATIVE } else { "" })
}
