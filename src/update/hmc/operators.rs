//! A sea quark on one gauge field: its smeared links and operators, and the forces through them.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::HmcError;
use super::sea::{Flavours, SeaQuark, Shift, Stout};
use super::statistics::{Activity, Statistics};
use crate::dirac::{Derivative, Dirac, DiracError, QuarkOperator, SeaOperator, gaussian_spinor};
use crate::gauge::{Gauge, LinkSmearing, Scheme, Tangent};
use crate::math::random::Key;
use crate::math::rational::{Approximation, Degree, WIDEST};
use crate::runtime;
use crate::solver::Settings;
use crate::solver::multishift::MultiShift;

/// The gauge field cannot change while this lives. Methods are collective.
pub struct Operators {
    pub quark: Rc<SeaQuark>,
    /// The links, and those after each step of smearing.
    links: Vec<Arc<Gauge>>,
    /// Made when first needed, as are the others.
    own: OnceCell<QuarkOperator>,
    shifted: RefCell<Vec<(Shift, Dirac)>>,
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

    /// The quark's own operator, of one flavour or of a doublet.
    pub fn whole(&self, statistics: &mut Statistics) -> Result<&dyn SeaOperator, HmcError> {
        Ok(self.own(statistics)?.in_the_sea())
    }

    /// An operator of a quark that is no doublet.
    pub fn dirac(&self, shift: Shift, statistics: &mut Statistics) -> Result<Dirac, HmcError> {
        if let Some((_, dirac)) = self.shifted.borrow().iter().find(|(known, _)| *known == shift) {
            return Ok(dirac.clone());
        }
        let own = self.own(statistics)?.single().expect("a doublet has a rational function");
        let dirac = statistics.timed(Activity::Operators, |_| {
            self.built(match shift {
                Shift::None => Ok(own.clone()),
                Shift::Mass(shift) => own.heavier(shift),
                Shift::Twist(shift) => own.twisted_on_even_sites(shift),
            })
        })?;
        self.shifted.borrow_mut().push((shift, dirac.clone()));
        Ok(dirac)
    }

    fn built<T>(&self, outcome: Result<T, DiracError>) -> Result<T, HmcError> {
        outcome.map_err(|error| match error {
            DiracError::Runtime(error) => error.into(),
            error => {
                HmcError::Operator { quark: self.quark.name.clone(), cause: error.to_string() }
            }
        })
    }

    /// The multi-shift solver of the quark's own mass.
    pub fn multi_shift(
        &self,
        settings: Settings,
        statistics: &mut Statistics,
    ) -> Result<MultiShift<'_>, HmcError> {
        let whole = self.whole(statistics)?;
        let on_gpu = self.smeared().lattice().device().is_gpu();
        let operator_in = |precision| whole.schur_operator(precision);
        statistics
            .timed(Activity::Operators, |_| Ok(MultiShift::new(&operator_in, settings, on_gpu)?))
    }

    /// The action of the odd sites' determinant.
    pub fn determinant(&self, statistics: &mut Statistics) -> Result<f64, HmcError> {
        Ok(self.determinant_weight() * self.whole(statistics)?.log_determinant()?)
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
        self.built(self.whole(statistics)?.vary_determinant(self.determinant_weight(), sum))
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

    /// The smallest and the largest singular value of D̂.
    pub fn singular_range(&self, statistics: &mut Statistics) -> Result<[f64; 2], HmcError> {
        let solver = self.multi_shift(self.quark.solver, statistics)?;
        let key = Key::new(0, "spectral range", "");
        let noise = gaussian_spinor(self.smeared(), self.quark.flavours_of_field(), key, 0)?;
        statistics.solve(&self.quark.name, |progress| solver.singular_range(&noise, progress))
    }

    /// The same. It is an error if the `approximation` is to be accurate and does not cover them; one of
    /// a fixed degree is corrected by weights, wherever they lie.
    pub fn spectrum(
        &self,
        approximation: Approximation,
        statistics: &mut Statistics,
    ) -> Result<[f64; 2], HmcError> {
        let (name, measured) = (&self.quark.name, self.singular_range(statistics)?);
        let Approximation { range, degree: Degree::Accuracy(_) } = approximation else {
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
            Flavours::Root(_) => -(self.quark.flavours_of_field() as f64),
        }
    }

    fn smeared(&self) -> &Arc<Gauge> {
        self.links.last().expect("the unsmeared links are there")
    }
}
