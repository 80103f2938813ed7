//! The memory of the lattice, its links, a chain and the measurements.

use super::{Stage, Target};
use crate::deck::{Action, Deck};
use crate::io::SITE_NUMBERS;
use crate::job::{footprint, has_results};
use crate::lattice::Geometry;

/// The bytes of a site's four links.
pub const LINKS: usize = 8 * SITE_NUMBERS;

/// What a measured number takes, with its text in the result file.
const RESULT_NUMBER: usize = 8 + 32;

/// The sites of a rank's box, without a halo and with one of each depth.
#[derive(Clone, Copy)]
pub struct Sites {
    pub own: usize,
    pub halo_1: usize,
    halo_2: usize,
    slices: usize,
}

impl Sites {
    pub fn of(geometry: &Geometry) -> Self {
        let [own, halo_1, halo_2] = [0, 1, 2].map(|depth| {
            let margin = |mu| if geometry.has_halo(mu) { 2 * depth } else { 0 };
            (0..4).map(|mu| geometry.local()[mu] + margin(mu)).product()
        });
        Self { own, halo_1, halo_2, slices: geometry.size()[3] }
    }
}

/// The links, and the tables of sites, which last as long as the job.
pub fn lasting(deck: &Deck, sites: Sites) -> Stage {
    let has_rectangles = deck.generate.as_ref().is_some_and(|chain| chain.action != Action::Wilson);
    let links = if has_rectangles { (LINKS + 16) * sites.halo_2 } else { LINKS * sites.halo_1 };
    // Eight neighbours and the coordinates; on the host, the site map and its inverse.
    let (tables, map) = ((8 + 2) * 4 * sites.halo_2, 2 * 4 * sites.halo_2);
    let fields = links + tables;
    Stage { fields, mirrored: fields, operands: LINKS * sites.halo_1, heap: map }
}

/// What comes on top of that for each configuration.
pub fn configurations(deck: &Deck, sites: Sites, target: Target, columns: usize) -> Vec<Stage> {
    if !has_results(deck) {
        return Vec::new();
    }
    let operands = footprint::operands(deck) * sites.own;
    let stage = |step: footprint::Footprint| Stage {
        fields: step.on_sites * sites.own + step.with_halo * sites.halo_1,
        operands,
        ..Stage::default()
    };
    let writing =
        Stage { heap: RESULT_NUMBER * deck.result_numbers(sites.slices), ..Stage::default() };
    footprint::stages(deck, target.gpu, columns).into_iter().map(stage).chain([writing]).collect()
}
