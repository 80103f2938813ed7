//! A sea quark on one gauge field: its smeared links and operators, and the forces through them.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use super::HmcError;
use super::sea::{Flavours, SeaQuark, Stout};
use super::statistics::{Activity, Statistics};
use crate::dirac::clover::log_determinant;
use crate::dirac::{Derivative, Dirac, DiracError, gaussian_spinor};
use crate::gauge::{Gauge, LinkSmearing, Scheme, Tangent};
use crate::math::random::Key;
use crate::math::rational::WIDEST;
use crate::runtime;
use crate::solver::Settings;
use crate::solver::multishift::MultiShift;

/// The gauge field cannot change while this lives. Methods are collective.
pub struct Operators {
    pub quark: Rc<SeaQuark>,
    /// The links, and those after each step of smearing.
    links: Vec<Arc<Gauge>>,
    /// For the quark's own mass and each shifted one, made when first needed.
    diracs: Vec<OnceCell<Dirac>>,
}

impl Operators {
    pub fn new(
        quark: Rc<SeaQuark>,
        gauge: &Arc<Gauge>,
        statistics: &mut Statistics,
    ) -> Result<Self, HmcError> {
        let mut links = vec![gauge.clone()];
        if let Some(Stout { rho, steps, spatial }) = quark.stout {
            let step = LinkSmearing::new(Scheme::Stout { rho }, 1, spatial);
            statistics.timed(Activity::Operators, |_| {
                for last in 0..steps {
                    links.push(Arc::new(links[last].smeared::<runtime::Error>(&step, &|| Ok(()))?));
                }
                Ok(())
            })?;
        }
        let diracs = quark.levels.iter().map(|_| OnceCell::new()).collect();
        Ok(Self { quark, links, diracs })
    }

    /// The operator of the quark's own mass, which is number 0, or of a shifted one.
    pub fn dirac(&self, mass: usize, statistics: &mut Statistics) -> Result<&Dirac, HmcError> {
        if let Some(dirac) = self.diracs[mass].get() {
            return Ok(dirac);
        }
        let SeaQuark { name, action, shifts, .. } = &*self.quark;
        let own = (mass > 0).then(|| self.dirac(0, statistics)).transpose()?;
        let dirac = statistics.timed(Activity::Operators, |_| {
            let dirac = match own {
                Some(own) => own.heavier(shifts[mass - 1]),
                None => Dirac::new(self.smeared().clone(), action),
            };
            dirac.map_err(|error| match error {
                DiracError::Runtime(error) => error.into(),
                error => HmcError::Operator { quark: name.clone(), cause: error.to_string() },
            })
        })?;
        Ok(self.diracs[mass].get_or_init(|| dirac))
    }

    /// The multi-shift solver of the quark's own mass.
    pub fn multi_shift(
        &self,
        settings: Settings,
        statistics: &mut Statistics,
    ) -> Result<MultiShift<'_>, HmcError> {
        let dirac = self.dirac(0, statistics)?;
        let on_gpu = self.smeared().lattice().device().is_gpu();
        let operator_in = |precision| dirac.schur_operator(precision);
        statistics
            .timed(Activity::Operators, |_| Ok(MultiShift::new(&operator_in, settings, on_gpu)?))
    }

    /// The action of the odd sites' determinant.
    pub fn determinant(&self, statistics: &mut Statistics) -> Result<f64, HmcError> {
        if !self.quark.action.has_clover() {
            return Ok(0.0);
        }
        let term = self.dirac(0, statistics)?.exact().clover.as_ref().expect("the action has one");
        Ok(self.determinant_weight() * log_determinant(term)?)
    }

    /// An empty sum of variations of the smeared links.
    pub fn derivative(&self) -> Derivative<'_> {
        Derivative::new(self.smeared(), &self.quark.action)
    }

    /// Adds the variation of [`Operators::determinant`] to `sum`.
    pub fn vary_determinant(
        &self,
        sum: &mut Derivative,
        statistics: &mut Statistics,
    ) -> Result<(), HmcError> {
        if self.quark.action.has_clover() {
            sum.add_determinant(self.determinant_weight(), self.dirac(0, statistics)?)?;
        }
        Ok(())
    }

    /// The force of `sum` on the unsmeared links.
    pub fn force(&self, sum: Derivative) -> Result<Tangent, HmcError> {
        let mut force = sum.force()?;
        if let Some(Stout { rho, steps, spatial }) = self.quark.stout {
            for links in self.links[..steps].iter().rev() {
                links.unsmear(&mut force, rho, spatial)?;
            }
        }
        Ok(force)
    }

    /// The smallest and the largest singular value of D̂. It is an error if they are outside `range`.
    pub fn spectrum(
        &self,
        range: [f64; 2],
        statistics: &mut Statistics,
    ) -> Result<[f64; 2], HmcError> {
        let name = &self.quark.name;
        let solver = self.multi_shift(self.quark.solver, statistics)?;
        let noise = gaussian_spinor(self.smeared(), Key::new(0, "spectral range", ""), 0)?;
        let measured =
            statistics.solve(name, |progress| solver.singular_range(&noise, progress))?;
        if measured[0] < WIDEST[0] {
            let cause = format!(
                "it has a zero mode, which no rational approximation covers: its smallest singular \
                 value is {:.1e}; change its mass or its boundary, or the chain's start",
                measured[0]
            );
            return Err(HmcError::Quark { quark: name.clone(), cause });
        }
        if measured[0] < range[0] || measured[1] > range[1] {
            return Err(HmcError::Range { quark: name.clone(), measured, range });
        }
        Ok(measured)
    }

    /// The weight of ln |det D_oo| in the action.
    fn determinant_weight(&self) -> f64 {
        if matches!(self.quark.flavours, Flavours::Two) { -2.0 } else { -1.0 }
    }

    fn smeared(&self) -> &Arc<Gauge> {
        self.links.last().expect("the unsmeared links are there")
    }
}
