//! The least-squares fit of one or two states to one window, with an oscillating partner for staggered quarks.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DMatrix, DMatrixView, DVector, Dyn, Matrix2, Owned};

use crate::report::decay::Decay;

/// The prior of [`Excited::strength`] is normal about 0, with this width.
const STRENGTH_WIDTH: f64 = 1.0;
/// The prior of the gap is log-normal: its median in lattice units, and the width of its logarithm.
const GAP_MEDIAN: f64 = 0.5;
const GAP_WIDTH: f64 = 0.6;
/// In a staggered correlator, the weaker state's energy above the stronger's has a normal prior. It may be
/// negative: the scalar outweighs the lighter pion of `pion_t` over many slices.
const PARTNER_GAP: f64 = 0.25;
const PARTNER_GAP_WIDTH: f64 = 0.4;
/// The data resolve that state if they leave no more than this of the prior's variance, ...
const RESOLVED_VARIANCE: f64 = 0.25;
/// ... and its ratio to the stronger lies this many errors from zero.
const RESOLVED_SIGNAL: f64 = 3.0;
/// The search starts no nearer to m = 0, where cosh has no slope.
const LEAST_GUESS: f64 = 0.2;

/// What the data are.
#[derive(Clone, Copy, PartialEq)]
pub enum Model {
    /// ln C(t)/C(t + 1). The amplitude of the ground state cancels in it.
    Correlator(Decay),
    /// The same with a weaker state, whose sign alternates against the ground state's.
    Oscillating { decay: Decay, wanted: Tower },
    /// A constant such as the PCAC mass, which an excited state shifts by c exp(−Δt).
    Constant,
}

/// One of the two lowest states of a staggered correlator.
#[derive(Clone, Copy, PartialEq)]
pub enum Tower {
    Stronger,
    Weaker,
}

impl Model {
    fn decay(self) -> Option<Decay> {
        match self {
            Self::Correlator(decay) | Self::Oscillating { decay, .. } => Some(decay),
            Self::Constant => None,
        }
    }

    /// The slices after its own that a value is made of.
    pub fn reach(self) -> usize {
        usize::from(self != Self::Constant)
    }

    /// Those of a fit of one or two states: the mass, any [`Partner`]'s two, and any [`Excited`]
    /// state's two.
    pub fn parameters(self, states: usize) -> usize {
        let partners = usize::from(matches!(self, Self::Oscillating { .. }));
        1 + 2 * partners + 2 * (states - 1)
    }
}

/// The data of one window.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub model: Model,
    /// The time of the first value.
    pub start: usize,
    pub values: &'a [f64],
    /// Makes the residuals independent and of unit variance.
    pub whitening: DMatrixView<'a, f64>,
}

pub struct Solution {
    pub mass: f64,
    /// The parameters without the excited state's.
    ground: Vec<f64>,
    /// The time at which they hold.
    origin: usize,
    /// With the priors' terms.
    pub chi2: f64,
    /// The derivative of the mass by each value.
    pub slopes: DVector<f64>,
    /// ln(amplitude / C at the window's start), and its derivative by each value.
    pub offset: f64,
    pub offset_slopes: DVector<f64>,
    /// What the priors' widths add to the covariance of the mass and the offset.
    pub from_priors: Matrix2<f64>,
    /// What the excited state adds to the last value.
    pub last_excess: f64,
    /// The derivative of that value by the mass.
    pub last_slope: f64,
}

impl Window<'_> {
    /// None if the minimum is not found.
    pub fn fit(self, states: usize) -> Option<Solution> {
        let mut guess = DVector::zeros(self.model.parameters(states));
        let middle = self.values.len() / 2;
        guess[0] = match self.model {
            Model::Oscillating { .. } => (self.values[middle - 1] + self.values[middle]) / 2.0,
            _ => self.values[middle],
        }
        .max(LEAST_GUESS);
        let mut problem = Problem::new(self, guess.len(), self.start);
        problem.set_params(&guess);
        let minimiser = LevenbergMarquardt::new().with_tol(1e-6).with_patience(25);
        let (problem, outcome) = minimiser.minimize(problem);
        outcome.termination.was_successful().then(|| problem.solution())?
    }

    /// By how many errors the values together lie below the ground state of a fit, with its mass raised by `shift`.
    pub fn shortfall(&self, fit: &Solution, shift: f64) -> f64 {
        if self.values.is_empty() {
            return 0.0;
        }
        let mut parameters = DVector::from_column_slice(&fit.ground);
        parameters[0] += shift;
        let mut problem = Problem::new(*self, parameters.len(), fit.origin);
        problem.set_params(&parameters);
        problem.jacobian.column(0).normalize().dot(&problem.residuals)
    }

    /// The model's values, and in further columns their derivatives by the parameters, which hold at `origin`.
    fn predict(&self, parameters: &[f64], origin: usize) -> DMatrix<f64> {
        let n = self.values.len();
        let states = States::of(self.model, parameters);
        let rows: Vec<Row> = match self.model.decay() {
            Some(decay) => {
                let slice = |i| states.log_correlator(decay, origin, self.start + i);
                let logs: Vec<_> = (0..=n).map(slice).collect();
                logs.windows(2).map(|c| std::array::from_fn(|k| c[0][k] - c[1][k])).collect()
            }
            None => {
                let unit = self.values.iter().fold(0.0, |most, value| value.abs().max(most));
                (0..n).map(|i| states.quark_mass(unit, i as f64)).collect()
            }
        };
        DMatrix::from_fn(n, 1 + parameters.len(), |i, k| rows[i][states.place(k)])
    }
}

/// A value, and its derivatives by the mass, the partner's parameters and the excited state's.
type Row = [f64; 6];

/// What the parameters stand for.
#[derive(Clone, Copy)]
struct States {
    mass: f64,
    partner: Option<Partner>,
    excited: Option<Excited>,
}

/// The oscillating state. Its parameters are fitted as the excited state's are.
#[derive(Clone, Copy)]
struct Partner {
    /// Its ratio to the ground state at the start of the window, between −1 and 1.
    ratio: f64,
    gap: f64,
}

/// The second state. Its two parameters are fitted in units of their priors' widths, from the priors'
/// centres.
#[derive(Clone, Copy)]
struct Excited {
    /// ln(both states / the ground state) at the start of the window.
    strength: f64,
    /// Its energy above the ground state.
    gap: f64,
}

impl Excited {
    fn of(strength: f64, gap: f64) -> Self {
        Self { strength: STRENGTH_WIDTH * strength, gap: GAP_MEDIAN * (GAP_WIDTH * gap).exp() }
    }
}

impl States {
    fn of(model: Model, parameters: &[f64]) -> Self {
        let (ground, excited) = parameters.split_at(model.parameters(1));
        let partner = ground
            .get(1..3)
            .map(|p| Partner { ratio: p[0].tanh(), gap: PARTNER_GAP + PARTNER_GAP_WIDTH * p[1] });
        Self {
            mass: ground[0],
            partner,
            excited: excited.get(..2).map(|p| Excited::of(p[0], p[1])),
        }
    }

    /// Where a [`Row`] has the value, for `k` = 0, or the derivative by the parameter `k` − 1.
    fn place(self, k: usize) -> usize {
        if k > 1 && self.partner.is_none() { k + 2 } else { k }
    }

    /// ln |C(t)| up to a constant, for a window from `start`.
    fn log_correlator(self, decay: Decay, start: usize, t: usize) -> Row {
        let (ground, ground_by_mass) = decay.log(self.mass, t as f64);
        // A state's logarithm and its derivative, counted from the start.
        let since_start = |m: f64| {
            let (now, then) = (decay.log(m, t as f64), decay.log(m, start as f64));
            (now.0 - then.0, now.1 - then.1)
        };
        // What remains of another state against the ground state, and the derivatives of its logarithm by
        // both masses together and by its own.
        let relative = |gap: f64| {
            let (lower, upper) = (since_start(self.mass), since_start(self.mass + gap));
            ((upper.0 - lower.0).exp(), upper.1 - lower.1, upper.1)
        };
        // All states over the ground state, and the derivatives of that.
        let mut all = [1.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        if let Some(Partner { ratio, gap }) = self.partner {
            let (remaining, by_mass, by_gap) = relative(gap);
            let signed = if t.abs_diff(start).is_multiple_of(2) { remaining } else { -remaining };
            all[0] += ratio * signed;
            all[1] += ratio * signed * by_mass;
            all[2] = (1.0 - ratio * ratio) * signed;
            all[3] = PARTNER_GAP_WIDTH * ratio * signed * by_gap;
        }
        if let Some(Excited { strength, gap }) = self.excited {
            let ((remaining, by_mass, by_gap), amplitude) = (relative(gap), strength.exp_m1());
            all[0] += amplitude * remaining;
            all[1] += amplitude * remaining * by_mass;
            all[4] = STRENGTH_WIDTH * (1.0 + amplitude) * remaining;
            all[5] = GAP_WIDTH * gap * amplitude * remaining * by_gap;
        }
        let mut row = all.map(|slope| slope / all[0]);
        row[0] = ground + all[0].abs().ln();
        row[1] += ground_by_mass;
        row
    }

    /// A quark mass at `t` slices into the window. The excited state's strength is in multiples of `unit`.
    fn quark_mass(self, unit: f64, t: f64) -> Row {
        let Some(Excited { strength, gap }) = self.excited else {
            return [self.mass, 1.0, 0.0, 0.0, 0.0, 0.0];
        };
        let remaining = unit * (-gap * t).exp();
        let excess = strength * remaining;
        [
            self.mass + excess,
            1.0,
            0.0,
            0.0,
            STRENGTH_WIDTH * remaining,
            -GAP_WIDTH * gap * t * excess,
        ]
    }
}

/// The residuals are those of the whitened data, and then one for each prior.
struct Problem<'a> {
    window: Window<'a>,
    /// The time at which the parameters hold.
    origin: usize,
    parameters: DVector<f64>,
    residuals: DVector<f64>,
    jacobian: DMatrix<f64>,
}

impl<'a> Problem<'a> {
    fn new(window: Window<'a>, parameters: usize, origin: usize) -> Self {
        let rows = window.values.len() + parameters - 1;
        Self {
            window,
            origin,
            parameters: DVector::zeros(parameters),
            residuals: DVector::zeros(rows),
            jacobian: DMatrix::zeros(rows, parameters),
        }
    }

    fn solution(&self) -> Option<Solution> {
        let n = self.window.values.len();
        let inverse = self.jacobian.tr_mul(&self.jacobian).cholesky()?.inverse();
        let Window { model, start, .. } = self.window;
        let parameters = self.parameters.as_slice();
        let states = States::of(model, parameters);
        // cosh and sinh are flat at m = 0, where a minimum has no meaningful error.
        let is_periodic = matches!(model.decay(), Some(Decay::Even { .. } | Decay::Odd { .. }));
        if is_periodic && states.mass < inverse[(0, 0)].sqrt() {
            return None;
        }
        let mass = match (model, states.partner) {
            (Model::Oscillating { wanted: Tower::Weaker, .. }, Some(Partner { gap, .. })) => {
                // Its prior alone is no measurement.
                let ratio_error = inverse[(1, 1)].sqrt();
                let gap_variance = inverse[(2, 2)];
                if gap_variance > RESOLVED_VARIANCE
                    || parameters[1].abs() < RESOLVED_SIGNAL * ratio_error
                {
                    return None;
                }
                [states.mass + gap, 1.0, 0.0, PARTNER_GAP_WIDTH, 0.0, 0.0]
            }
            _ => [states.mass, 1.0, 0.0, 0.0, 0.0, 0.0],
        };
        let at_start = model.decay().map(|decay| states.log_correlator(decay, start, start));
        let offset = at_start.unwrap_or_default().map(|log| -log);
        // How the mass and the offset answer to each residual.
        let responses = [mass, offset].map(|row| {
            let gradient = DVector::from_fn(parameters.len(), |k, _| row[states.place(k + 1)]);
            &self.jacobian * (&inverse * gradient)
        });
        let [slopes, offset_slopes] =
            responses.each_ref().map(|response| self.window.whitening.tr_mul(&response.rows(0, n)));
        let lowest = &parameters[..model.parameters(1)];
        let [both, ground] =
            [parameters, lowest].map(|parameters| self.window.predict(parameters, start));
        Some(Solution {
            mass: mass[0],
            ground: lowest.to_vec(),
            origin: start,
            chi2: self.residuals.norm_squared(),
            slopes,
            offset: offset[0],
            offset_slopes,
            from_priors: Matrix2::from_fn(|i, j| {
                responses[i].rows_range(n..).dot(&responses[j].rows_range(n..))
            }),
            last_excess: both[(n - 1, 0)] - ground[(n - 1, 0)],
            last_slope: ground[(n - 1, 1)],
        })
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for Problem<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, parameters: &DVector<f64>) {
        self.parameters.copy_from(parameters);
        let Window { values, whitening, .. } = self.window;
        let n = values.len();
        let mut model = self.window.predict(parameters.as_slice(), self.origin);
        values.iter().enumerate().for_each(|(i, value)| model[(i, 0)] -= value);
        let white = whitening * model;
        self.residuals.rows_mut(0, n).copy_from(&white.column(0));
        self.jacobian.rows_mut(0, n).copy_from(&white.columns_range(1..));
        for k in 1..parameters.len() {
            self.residuals[n + k - 1] = parameters[k];
            self.jacobian[(n + k - 1, k)] = 1.0;
        }
    }

    fn params(&self) -> DVector<f64> {
        self.parameters.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        Some(self.residuals.clone())
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        Some(self.jacobian.clone())
    }
}
