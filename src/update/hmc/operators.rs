//! A sea quark on one gauge field: its smeared links and operators, and the forces through them.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::HmcError;
use super::sea::{Flavours, SeaQuark, Stout};
use super::statistics::{Activity, Statistics};
use crate::action::{QuarkOperator, Shift};
use crate::dirac::fill_with_gaussians;
use crate::gauge::{Gauge, LinkSmearing, Scheme, Tangent};
use crate::lattice::Parity;
use crate::math::random::Key;
use crate::math::rational::{Approximation, Degree, WIDEST};
use crate::runtime;
use crate::sea::{NoVariation, Variation};

/// The gauge field cannot change while this lives. Methods are collective.
pub struct Operators {
    pub quark: Rc<SeaQuark>,
    /// The links, and those after each step of smearing.
    links: Vec<Arc<Gauge>>,
    /// Made when first needed, as are the others.
    own: OnceCell<QuarkOperator>,
    shifted: RefCell<Vec<(Shift, QuarkOperator)>>,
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
        Ok(Self { quark, links, own: OnceCell::new(), shifted: RefCell::default() })
    }

    fn own(&self, statistics: &mut Statistics) -> Result<&QuarkOperator, HmcError> {
        if let Some(operator) = self.own.get() {
            return Ok(operator);
        }
        let build =
            |_: &mut Statistics| self.built(QuarkOperator::new(self.smeared(), &self.quark.action));
        let operator = statistics.timed(Activity::Operators, build)?;
        Ok(self.own.get_or_init(|| operator))
    }

    /// One of the quark's operators.
    pub fn operator(
        &self,
        shift: Shift,
        statistics: &mut Statistics,
    ) -> Result<QuarkOperator, HmcError> {
        if let Some((_, known)) = self.shifted.borrow().iter().find(|(known, _)| *known == shift) {
            return Ok(known.clone());
        }
        let own = self.own(statistics)?;
        let operator = statistics.timed(Activity::Operators, |_| self.built(own.shifted(shift)))?;
        self.shifted.borrow_mut().push((shift, operator.clone()));
        Ok(operator)
    }

    fn built<T>(&self, outcome: Result<T, impl Into<NoVariation>>) -> Result<T, HmcError> {
        outcome.map_err(|error| match error.into() {
            NoVariation::Runtime(error) => error.into(),
            NoVariation::Singular(cause) => {
                HmcError::Operator { quark: self.quark.name.clone(), cause }
            }
        })
    }

    /// The action of the odd sites' determinant.
    pub fn determinant(&self, statistics: &mut Statistics) -> Result<f64, HmcError> {
        Ok(self.determinant_weight() * self.own(statistics)?.in_the_sea().log_determinant()?)
    }

    /// An empty sum of variations of the smeared links.
    pub fn derivative(&self) -> Box<dyn Variation + '_> {
        self.quark.action.variation(self.smeared())
    }

    /// Adds the variation of [`Operators::determinant`] to `sum`.
    pub fn vary_determinant(
        &self,
        sum: &mut dyn Variation,
        statistics: &mut Statistics,
    ) -> Result<(), HmcError> {
        self.built(
            self.own(statistics)?.in_the_sea().vary_determinant(self.determinant_weight(), sum),
        )
    }

    /// The force of `sum` on the unsmeared links.
    pub fn force(&self, sum: Box<dyn Variation + '_>) -> Result<Tangent, HmcError> {
        let mut force = sum.force()?;
        if let Some(Stout { rho, steps, spatial }) = self.quark.stout {
            for links in self.links[..steps].iter().rev() {
                links.unsmear(&mut force, rho, spatial)?;
            }
        }
        Ok(force)
    }

    /// The roots of the smallest and the largest eigenvalue of K, among the operators that are approximated.
    pub fn singular_range(&self, statistics: &mut Statistics) -> Result<[f64; 2], HmcError> {
        let mut noise = self.own(statistics)?.zero(Parity::Even);
        fill_with_gaussians(&mut noise, self.smeared(), (Key::new(0, "spectral range", ""), 0), 0)?;
        let on_gpu = noise.lattice().device().is_gpu();
        let mut range = [f64::INFINITY, 0.0];
        for shift in self.quark.approximated() {
            let operator = self.operator(shift, statistics)?;
            let solver = statistics.timed(Activity::Operators, |_| {
                Ok(operator.in_the_sea().multi_shift(self.quark.solver, on_gpu)?)
            })?;
            let [low, high] = statistics
                .solve(&self.quark.name, |progress| solver.singular_range(&noise, progress))?;
            range = [low.min(range[0]), high.max(range[1])];
        }
        Ok(range)
    }

    /// The same. It is an error if the `approximation` is to be accurate and does not cover them; one of
    /// a fixed degree is corrected by weights, wherever they lie.
    pub fn spectrum(
        &self,
        approximation: Approximation,
        statistics: &mut Statistics,
    ) -> Result<[f64; 2], HmcError> {
        let (name, measured) = (&self.quark.name, self.singular_range(statistics)?);
        let Approximation { range, degree: Degree::Accuracy(_), .. } = approximation else {
            return Ok(measured);
        };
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

    /// The weight of one flavour's ln |det D_oo| in the action.
    fn determinant_weight(&self) -> f64 {
        match self.quark.flavours {
            Flavours::Two => -2.0,
            Flavours::Root(_) | Flavours::Whole => -(self.quark.action.flavours_of_field() as f64),
        }
    }

    fn smeared(&self) -> &Arc<Gauge> {
        self.links.last().expect("the unsmeared links are there")
    }
}
