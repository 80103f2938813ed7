//! `[source.NAME]`: where quarks start.

use std::collections::HashSet;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::position::{Position, PositionRule};
use super::quark::Quark;
use super::smear::Smear;
use crate::gauge::Gauge;
use crate::lattice::{AXES, MAX_EXTENT};
use crate::measure::random_position;
use crate::params::{As, Checked, Count, Fault, keywords, number_rule};

/// The most sources of one set.
const MAX_SOURCES: usize = 10_000;

keywords! {
    /// The shape of a source before smearing.
    SourceKind {
        /// One site.
        Point,
        /// A whole time slice.
        Wall,
        /// For staggered quarks: every second site of a time slice along x, y and z.
        CornerWall,
        /// Noise on a whole time slice.
        Z2,
        /// A plane wave on the whole lattice.
        Momentum,
    }
}

/// A source, or a set of sources that differ in their positions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Source {
    /// Wall, corner_wall and z2 lie on one time slice, and momentum the lattice.
    #[serde(rename = "type")]
    pub kind: SourceKind,
    /// A site, any coordinate of which may be "random"; "random" for all; or { of = "NAME" }.
    #[serde(with = "As::<PositionRule>")]
    pub position: Position,
    /// The sources of the set; without it one, or as many as position.of has.
    #[serde(with = "As::<Option<Count<1, MAX_SOURCES>>>")]
    pub count: Option<usize>,
    /// Gaussian smearing.
    pub smear: Option<Smear>,
    /// Of a momentum source, in units of 2 pi / L: a half more than a whole number where quarks are antiperiodic.
    #[serde(with = "As::<Option<[HalfInteger; 4]>>", skip_serializing_if = "Option::is_none")]
    pub momentum: Option<[f64; 4]>,
}

number_rule! {
    HalfInteger: real f64 = format_args!("a multiple of 0.5 from -{MAX_EXTENT} to {MAX_EXTENT}"),
    |n| (2.0 * n).fract() == 0.0 && n.abs() <= MAX_EXTENT as f64,
    {"type": "number", "multipleOf": 0.5, "minimum": -(MAX_EXTENT as i64), "maximum": MAX_EXTENT}
}

impl Default for Source {
    fn default() -> Self {
        Self {
            kind: SourceKind::Point,
            position: [0; 4].into(),
            count: None,
            smear: None,
            momentum: None,
        }
    }
}

/// The time slices on which quarks live.
pub(super) fn quark_slices(extent: usize, is_open: bool) -> Range<usize> {
    usize::from(is_open)..extent - usize::from(is_open)
}

impl Source {
    /// Checks that its keys agree, and completes them.
    pub(crate) fn settle(&mut self) -> Checked<()> {
        let is_wave = self.kind == SourceKind::Momentum;
        if is_wave && self.momentum.is_none() {
            return Err(Fault::missing("momentum"));
        } else if !is_wave && self.momentum.is_some() {
            return Err(Fault::at("momentum", format!("a {} source has no momentum", self.kind))
                .help("set type = \"momentum\" for a plane wave, or move this key into `smear`, with three numbers"));
        } else if is_wave && (self.position != Self::default().position || self.count > Some(1)) {
            let key = if self.count > Some(1) { "count" } else { "position" };
            return Err(Fault::at(key, "a momentum source fills the lattice")
                .help(format!("remove `{key}`")));
        }
        Smear::settle(&mut self.smear)
    }

    /// Refuses a `quark` that cannot start from a source of this `kind`.
    pub(crate) fn suits(kind: SourceKind, quark: &Quark) -> Checked<()> {
        match kind {
            SourceKind::Momentum => quark.require_spin("momentum sources"),
            SourceKind::CornerWall if !quark.is_staggered() => Err(Fault::new(format!(
                "a corner_wall is a source of staggered quarks, not of {} ones",
                quark.action
            ))
            .help("take type = \"wall\"")),
            _ => Ok(()),
        }
    }

    /// Whether it draws random numbers of its own.
    pub(crate) fn is_random(&self) -> bool {
        self.kind == SourceKind::Z2 || matches!(self.position, Position::At(x) if x.contains(&None))
    }

    /// Refuses what cannot be done on a lattice of this size. Only a source that `is_used` must keep
    /// off an open boundary.
    pub(crate) fn fits(&self, size: [usize; 4], is_open: bool, is_used: bool) -> Checked<()> {
        if is_open && self.kind == SourceKind::Momentum {
            return Err(Fault::at("type", "there is no momentum in time between open boundaries"));
        }
        let Position::At(site) = self.position else { return Ok(()) };
        let at = |mu: usize, message| Fault::new(message).within(mu).within("position");
        for (mu, x) in site.into_iter().enumerate().filter_map(|(mu, x)| Some((mu, x?))) {
            if x >= size[mu] {
                return Err(at(
                    mu,
                    format!("{} = {x} lies outside the lattice {size:?}", AXES[mu]),
                )
                .help("coordinates start at 0, in the order x, y, z, t"));
            }
        }
        if let Some(t) = site[3].filter(|t| is_used && !quark_slices(size[3], is_open).contains(t))
        {
            return Err(at(3, format!("quark fields vanish on the open boundary at t = {t}"))
                .help(format!("give a position with t from 1 to {}", size[3] - 2)));
        }
        let count = self.count.unwrap_or(1);
        let room = self.room(&Self::ranges(site, size, is_open));
        if count > room && self.kind != SourceKind::Z2 {
            let what = if self.kind == SourceKind::Point { "site(s)" } else { "time slice(s)" };
            let message =
                format!("{count} sources need distinct positions, but have {room} {what}");
            return Err(Fault::at("count", message)
                .help("draw more of the coordinates, as with position = \"random\""));
        }
        Ok(())
    }

    /// Refuses to take `count` positions from a `lender` if two could give the same source.
    pub(crate) fn can_borrow(
        &self,
        lender: &Self,
        count: usize,
        size: [usize; 4],
        is_open: bool,
    ) -> Checked<()> {
        let Position::At(site) = lender.position else { return Ok(()) };
        let are_distinct = count <= lender.room(&Self::ranges(site, size, is_open))
            && self.first_axis() <= lender.first_axis();
        if count == 1 || are_distinct || self.kind == SourceKind::Z2 {
            return Ok(());
        }
        let message = format!("two of these positions may give the same {} source", self.kind);
        Err(Fault::at("position", message)
            .help("let this source draw the positions, and the other take them"))
    }

    fn ranges(site: [Option<usize>; 4], size: [usize; 4], is_open: bool) -> [Range<usize>; 4] {
        std::array::from_fn(|mu| match site[mu] {
            Some(x) => x..x + 1,
            None if mu == 3 => quark_slices(size[3], is_open),
            None => 0..size[mu],
        })
    }

    /// The first axis on which a position changes the source.
    fn first_axis(&self) -> usize {
        if self.kind == SourceKind::Point { 0 } else { 3 }
    }

    /// How many distinct sources these ranges of coordinates hold.
    fn room(&self, ranges: &[Range<usize>; 4]) -> usize {
        ranges[self.first_axis()..].iter().map(Range::len).fold(1, usize::saturating_mul)
    }

    /// The positions of its set, from the random numbers of this `seed` and `stream`. A larger set
    /// begins with those of a smaller one. Noise returns to a time slice once it has had all.
    pub(crate) fn positions(&self, links: &Gauge, seed: u64, stream: &str) -> Vec<[usize; 4]> {
        let Position::At(site) = self.position else { unreachable!("`of` has been followed") };
        let ranges = Self::ranges(site, links.lattice().geometry().size(), links.is_open());
        let room = self.room(&ranges);
        let mut draws = (0..).map(|n| random_position(seed, &numbered(stream, n), ranges.clone()));
        let mut taken = HashSet::new();
        let next = |_| {
            if taken.len() == room {
                taken.clear();
            }
            draws
                .find(|site| taken.insert(site[self.first_axis()..].to_vec()))
                .expect("there is room")
        };
        (0..self.count.unwrap_or(1)).map(next).collect()
    }
}

/// The name of the `n`th stream of random numbers that follows from one.
pub(super) fn numbered(stream: &str, n: usize) -> String {
    if n == 0 { stream.into() } else { format!("{stream}/{n}") }
}
