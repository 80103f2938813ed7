//! Quark loops, with the keys of their table.

use serde::{Deserialize, Serialize};

use crate::error::{Result, interruptible};
use crate::gauge::LinkSmearing;
use crate::lattice::MAX_EXTENT;
use crate::math::random::Key;
use crate::params::{As, Count, List, Plain, checked};
use crate::quarks::{Dilution, Estimator, Inverter, Loop, Operator, Operators};
use crate::tasks::{Momenta, at_rest, no_spacing};

/// The keys of `[[loops]]` but `quark`, made by [`params::parse`](crate::params::parse).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoopOptions {
    #[serde(with = "As::<Count<1>>")]
    noise: usize,
    #[serde(default = "Operator::local", with = "As::<Operators>")]
    operators: Vec<Operator>,
    #[serde(default = "at_rest", with = "As::<Momenta>")]
    transfers: Vec<[i32; 3]>,
    #[serde(default, with = "As::<List<Plain<Dilution>, 0>>")]
    dilution: Vec<Dilution>,
    #[serde(default = "no_spacing", with = "As::<[Count<1, MAX_EXTENT>; 4]>")]
    spacing: [usize; 4],
    links: Option<LinkSmearing>,
}

impl LoopOptions {
    /// In the order of each loop's values.
    pub fn transfers(&self) -> &[[i32; 3]] {
        &self.transfers
    }

    fn estimator(&self) -> Estimator {
        Estimator { noise: self.noise, dilution: self.dilution.clone(), spacing: self.spacing }
    }
}

impl Inverter {
    /// The quark's loops. The noise follows from the `seed` and the links. Collective.
    pub fn loops(&self, options: &LoopOptions, seed: u64) -> Result<Vec<Loop>> {
        let (links, poll) = (self.links(), &interruptible(self.links().lattice()));
        let size = links.lattice().geometry().size();
        let options = checked(options, |options| {
            LinkSmearing::settle(&mut options.links)?;
            options.estimator().suits(&options.operators, self.quark())?;
            Operator::fit(&options.operators, size).and_then(|()| options.estimator().fits(size))
        })?;
        let fat = options.links.map(|smearing| links.smeared(&smearing, poll)).transpose()?;
        let key = Key::new(seed, "loop noise", &links.fingerprint()?);
        options.estimator().measure(
            self,
            &options.operators,
            &options.transfers,
            fat.as_ref().unwrap_or(links),
            key,
            poll,
        )
    }
}
