//! Each correlator over all configurations, as a function of the distance from its source.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;

use super::chains::Table;
use super::decay::Decay;
use super::key::Key;
use super::measured::Decks;
use super::nature::{Nature, baryon_of};
use super::rows::{backward_row, is_staggered, parity, quarks, room, row, time_factor};
use super::sources::{Sources, long_rows};
use crate::deck::Deck;
use crate::export::stored::Stored;
use crate::measure::Baryon;
use crate::quarks::{Channel, Quark, SourceKind};
use crate::tasks::Correlator;

/// A baryon of negative parity is about half as heavy again as its partner, which comes back from the
/// other side. So they meet at this part of the way to the middle.
const NEGATIVE_PARITY_REACH: f64 = 0.8;

/// What the far end of a row is.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The middle of a meson, about which it is even (1) or odd (−1).
    Fold(f64),
    /// A boundary, or the middle of a baryon. What comes back is as strong at this part of the row.
    Mirror(f64),
    /// The quarks' boundary factors in time do not cancel, so no decay is known.
    Phase,
}

#[derive(Clone)]
pub struct Track {
    pub key: Key,
    pub nature: Nature,
    /// Those that it is the mean of, if any.
    pub members: Vec<Key>,
    /// Why no fit could give its mass: it must average to zero, or holds a lighter state.
    pub vanishes: Option<&'static str>,
    /// The solves resolved all slices nearer to the source than this.
    pub resolved: usize,
    end: End,
    /// The real part and, where the matrices at sink and source differ, the imaginary part.
    parts: [BTreeMap<usize, Sources>; 2],
}

/// In the order of the results.
#[derive(Default)]
pub struct Tracks {
    pub all: Vec<Track>,
    places: HashMap<Key, usize>,
}

impl Tracks {
    /// The sources of a set are averaged on each configuration.
    pub fn add(&mut self, index: usize, result: &Stored, decks: &Decks) {
        let mut sets: IndexMap<Key, Vec<&Correlator>> = IndexMap::new();
        for c in result.mesons.iter().chain(&result.baryons) {
            let key = Key {
                quarks: c.quarks.clone(),
                source: c.source.clone(),
                sink: c.sink.clone(),
                channel: c.channel.clone(),
                momentum: c.momentum,
                is_backward: false,
            };
            sets.entry(key).or_default().push(c);
        }
        for (key, set) in sets {
            let backward = backward_key(&key, set[0], decks);
            for key in [key].into_iter().chain(backward) {
                self.add_set(index, key, &set, result, decks);
            }
        }
    }

    fn add_set(
        &mut self,
        index: usize,
        key: Key,
        set: &[&Correlator],
        result: &Stored,
        decks: &Decks,
    ) {
        let c = set[0];
        let deck = decks.defining(c);
        let place = *self.places.entry(key).or_insert_with_key(|key| {
            self.all.push(Track::new(key, c, result.configuration.lattice, deck));
            self.all.len() - 1
        });
        let track = &mut self.all[place];
        let mixed = c.gammas().is_some_and(|([sink, source], _)| sink != source);
        let row = if track.key.is_backward { backward_row } else { row };
        for (part, table) in track.parts.iter_mut().enumerate().take(if mixed { 2 } else { 1 }) {
            let sources = table.entry(index).or_default();
            for c in set {
                sources.add(c.position, row(c, [&c.re, &c.im][part], deck));
            }
        }
        let solves =
            result.solves.iter().filter(|s| s.source == c.source && c.quarks.contains(&s.quark));
        for &t in solves.flat_map(|solve| &solve.statistics.unresolved_slices) {
            // Where time wraps around, a slice counts at its distance from the source.
            let room = room(c, deck);
            let [ahead, _] = room.unwrap_or([c.re.len() / 2; 2]);
            let distance = if t <= ahead { t } else { c.re.len().saturating_sub(t) };
            let is_on_the_other_side = track.key.is_backward && room.is_some() && t <= ahead;
            if !is_on_the_other_side {
                track.resolved = track.resolved.min(distance);
            }
        }
    }

    /// A note on the first correlator that has more sources on some configurations than on others.
    pub fn uneven(&self) -> Option<String> {
        self.all.iter().find_map(|track| {
            let counts = track.parts[0].values().map(Sources::count);
            let (least, most) = (counts.clone().min()?, counts.max()?);
            (least < most).then(|| {
                format!(
                    "{} has from {least} to {most} sources on a configuration, and each configuration \
                     has the same weight",
                    track.key
                )
            })
        })
    }

    /// Leaves out the correlators that `is_wanted` refuses.
    pub fn retain(&mut self, is_wanted: impl Fn(&Key) -> bool) {
        self.all.retain(|track| is_wanted(&track.key));
        self.places = self.all.iter().map(|track| track.key.clone()).zip(0..).collect();
    }

    /// The means over sources that differ only in position, over equivalent momenta and polarisations,
    /// and over a baryon's two directions.
    pub fn averages(&self) -> Vec<Track> {
        let mut families: IndexMap<&Key, Vec<&Track>> = IndexMap::new();
        for track in &self.all {
            families.entry(&track.nature.kin).or_default().push(track);
        }
        families
            .values()
            .filter(|family| family.len() > 1)
            .map(|family| Track::mean(family))
            .collect()
    }
}

/// The key of what runs backwards in a baryon's correlator, unless a Dirichlet wall has erased that.
fn backward_key(key: &Key, c: &Correlator, decks: &Decks) -> Option<Key> {
    let baryon = baryon_of(key)?;
    let deck = decks.defining(c)?;
    let partner = if is_staggered(c, Some(deck)) { baryon } else { baryon.partner()? };
    (time_factor(c, Some(deck)) != 0.0).then(|| Key {
        channel: partner.to_string(),
        is_backward: true,
        ..key.clone()
    })
}

impl Track {
    fn new(key: &Key, c: &Correlator, lattice: [usize; 4], deck: Option<&Deck>) -> Self {
        let quarks = quarks(c, deck);
        let in_time = |quark: &&Quark| (quark.boundary[3], quark.twist[3]);
        let phases: Vec<_> = quarks.iter().map(in_time).collect();
        let bounded = room(c, deck).is_some();
        let meson = c.quarks.len() == 2;
        let end = match phases[..] {
            [a, b] if a.1 != b.1 || (a.0 != b.0 && !bounded) => End::Phase,
            [a, b, c] if a.1 + b.1 + c.1 != 0.0 => End::Phase,
            _ if meson && !bounded => End::Fold(parity(c, deck)),
            _ if !bounded && baryon_of(key).is_some_and(Baryon::is_negative) => {
                End::Mirror(NEGATIVE_PARITY_REACH)
            }
            _ => End::Mirror(1.0),
        };
        let nature = Nature::of(key, lattice, deck);
        let is_mixed = baryon_of(key).is_some_and(Baryon::is_negative) && !nature.is_at_rest();
        Self {
            key: key.clone(),
            nature,
            members: Vec::new(),
            vanishes: deck.and_then(|deck| vanishes(c, lattice, deck)).or(is_mixed.then_some(
                "at a momentum, the lighter baryon of positive parity is in this correlator too",
            )),
            resolved: usize::MAX,
            end,
            parts: Default::default(),
        }
    }

    /// On each configuration, the distinct sources of all members.
    fn mean(family: &[&Self]) -> Self {
        // It takes the name of the member that moves furthest along x.
        let first =
            family.iter().rev().max_by_key(|track| (!track.key.is_backward, track.key.momentum));
        let members: Vec<_> = family.iter().map(|track| track.key.clone()).collect();
        let mut mean = Self {
            parts: Default::default(),
            members,
            ..Self::clone(first.expect("a family has members"))
        };
        let mut sources: Vec<_> = family.iter().map(|track| track.key.source.as_str()).collect();
        sources.sort_by(|a, b| natord::compare(a, b));
        sources.dedup();
        mean.key.source = sources.join("+");
        mean.resolved = family.iter().fold(usize::MAX, |least, track| least.min(track.resolved));
        let [x, y, z] = mean.nature.kin.momentum;
        let has_others = family.iter().any(|track| track.key.channel != mean.key.channel);
        let is_mean = has_others && x == y && y == z && mean.members_have_all_axes();
        if let Some(channel) = mean.key.unpolarised().filter(|_| is_mean) {
            mean.key.channel = channel.into();
        }
        for (part, table) in mean.parts.iter_mut().enumerate() {
            for (&index, sources) in family.iter().flat_map(|track| &track.parts[part]) {
                table.entry(index).or_default().add_all(sources);
            }
        }
        mean
    }

    fn members_have_all_axes(&self) -> bool {
        let channels: HashSet<_> = self.members.iter().map(|key| &key.channel).collect();
        channels.len() == 3 || self.key.momentum == [0; 3]
    }

    /// The part with the signal: the one whose mean is the larger next to the source.
    pub fn table(&self) -> Table {
        let size = |table: &Table| {
            let sum = |t: usize| table.values().filter_map(|row| row.get(t)).sum::<f64>().abs();
            sum(1) + sum(2)
        };
        let [re, im]: [Table; 2] = (self.parts.each_ref())
            .map(|part| part.iter().map(|(&index, sources)| (index, sources.mean())).collect());
        let rows = (if size(&im) > size(&re) { im } else { re }).into_iter().collect();
        long_rows(rows, |(_, row)| row.len()).into_iter().collect()
    }

    /// How a state decays over rows of this length, if that is known.
    pub fn decay(&self, length: usize) -> Option<Decay> {
        let last = length as f64 - 1.0;
        match self.end {
            End::Fold(sign) if sign > 0.0 => Some(Decay::Even { middle: last }),
            End::Fold(_) => Some(Decay::Odd { middle: last }),
            End::Mirror(part) => Some(Decay::Forward { mirror: part * last }),
            End::Phase => None,
        }
    }
}

/// Why a correlator averages to zero, if it must.
fn vanishes(c: &Correlator, lattice: [usize; 4], deck: &Deck) -> Option<&'static str> {
    let kind = deck.sources.get(&c.source)?.kind;
    // The sum over a slice's sources cancels only along an axis on which the hadron is periodic.
    let spacing = if kind == SourceKind::CornerWall { 2 } else { 1 };
    let cancels = |axis: usize| {
        let sign: i8 = quarks(c, Some(deck)).iter().map(|quark| quark.boundary[axis]).product();
        sign == 1 && i64::from(c.momentum[axis]) % (lattice[axis] / spacing) as i64 != 0
    };
    let has_signs = is_staggered(c, Some(deck))
        && Channel::named(&c.channel).is_some_and(Channel::has_staggered_signs);
    match kind {
        SourceKind::Point | SourceKind::Momentum => None,
        SourceKind::Wall | SourceKind::Z2 if has_signs => Some(
            "from a wall or Z2 source, staggered mesons other than the pion average to zero; use a \
             point or a corner_wall source",
        ),
        SourceKind::Z2 if c.quarks.len() == 3 => {
            Some("a baryon from a Z2 source averages to zero; use a point source")
        }
        SourceKind::Wall | SourceKind::CornerWall | SourceKind::Z2 => (0..3).any(cancels).then_some(
            "a wall or Z2 source carries no momentum, so this correlator vanishes: it averages to \
             zero; use a point source",
        ),
    }
}
