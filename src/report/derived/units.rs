//! Physical units, from t₀.

use serde::Serialize;

use crate::report::quantity::Quantity;
use crate::report::series::Estimate;

/// ħc in MeV fm.
const HBAR_C: f64 = 197.326_980_4;

/// The lattice spacing in fm, if it is known.
#[derive(Default)]
pub struct Units(Option<Quantity>);

/// A number of the dimension of a mass.
#[derive(Clone, Copy, Serialize)]
pub struct Energy {
    #[serde(flatten)]
    pub estimate: Estimate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mev: Option<Estimate>,
}

#[derive(Serialize)]
pub struct Physical {
    pub spacing_fm: Estimate,
    /// Along each axis.
    pub size_fm: [f64; 4],
    pub r0_fm: Option<Estimate>,
    /// Its fourth root.
    pub topological_susceptibility_mev: Option<Estimate>,
}

impl Units {
    /// From t₀/a², and √t₀ in fm.
    pub fn of(t0: &Quantity, root_in_fm: f64) -> Self {
        Self(Quantity::of([t0], |[t0]| root_in_fm / t0.sqrt()))
    }

    pub fn energy(&self, energy: &Quantity) -> Energy {
        Energy {
            estimate: energy.estimate(),
            mev: self.convert(energy, |[energy, a]| energy * HBAR_C / a),
        }
    }

    pub fn physical(
        &self,
        lattice: [usize; 4],
        r0: Option<&Quantity>,
        susceptibility: Option<&Quantity>,
    ) -> Option<Physical> {
        let spacing = self.0.as_ref()?;
        Some(Physical {
            spacing_fm: spacing.estimate(),
            size_fm: lattice.map(|extent| extent as f64 * spacing.value()),
            r0_fm: r0.and_then(|r0| self.convert(r0, |[r0, a]| r0 * a)),
            topological_susceptibility_mev: susceptibility
                .and_then(|chi| self.convert(chi, |[chi, a]| chi.powf(0.25) * HBAR_C / a)),
        })
    }

    /// A function of a quantity and the spacing.
    fn convert(&self, quantity: &Quantity, function: impl Fn([f64; 2]) -> f64) -> Option<Estimate> {
        Some(Quantity::of([quantity, self.0.as_ref()?], function)?.estimate())
    }
}
