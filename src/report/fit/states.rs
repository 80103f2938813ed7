//! The least-squares fit of one or two states to one window.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DMatrix, DMatrixView, DVector, Dyn, Matrix2, Owned};

use crate::report::decay::Decay;

/// The prior of [`Excited::strength`] is normal about 0, with this width.
const STRENGTH_WIDTH: f64 = 1.0;
/// The prior of the gap is log-normal: its median in lattice units, and the width of its logarithm.
const GAP_MEDIAN: f64 = 0.5;
const GAP_WIDTH: f64 = 0.6;
/// The search starts no nearer to m = 0, where cosh has no slope.
const LEAST_GUESS: f64 = 0.2;

/// What the data are.
#[derive(Clone, Copy, PartialEq)]
pub enum Model {
    /// ln C(t)/C(t + 1). The amplitude of the ground state cancels in it.
    Correlator(Decay),
    /// A constant such as the PCAC mass, which an excited state shifts by c exp(−Δt).
    Constant,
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
        let mut guess = DVector::zeros(2 * states - 1);
        guess[0] = self.values[self.values.len() / 2].max(LEAST_GUESS);
        let mut problem = Problem::new(self, guess.len());
        problem.set_params(&guess);
        let minimiser = LevenbergMarquardt::new().with_tol(1e-6).with_patience(25);
        let (problem, outcome) = minimiser.minimize(problem);
        outcome.termination.was_successful().then(|| problem.solution())?
    }

    /// By how many errors the values together lie below one state of this mass.
    pub fn shortfall(&self, mass: f64) -> f64 {
        if self.values.is_empty() {
            return 0.0;
        }
        let mut problem = Problem::new(*self, 1);
        problem.set_params(&DVector::from_element(1, mass));
        problem.jacobian.column(0).normalize().dot(&problem.residuals)
    }

    /// The model's values, and in further columns their derivatives by the parameters.
    fn predict(&self, parameters: &[f64]) -> DMatrix<f64> {
        let n = self.values.len();
        let mass = parameters[0];
        let excited = (parameters.len() > 1).then(|| Excited::of(parameters[1], parameters[2]));
        let start = self.start as f64;
        let rows: Vec<[f64; 4]> = match self.model {
            Model::Correlator(decay) => {
                let slice = |i| log_correlator(decay, mass, excited, start, start + i as f64);
                let logs: Vec<_> = (0..=n).map(slice).collect();
                logs.windows(2).map(|c| std::array::from_fn(|k| c[0][k] - c[1][k])).collect()
            }
            Model::Constant => {
                let unit = self.values.iter().fold(0.0, |most, value| value.abs().max(most));
                (0..n).map(|i| quark_mass(mass, excited, unit, i as f64)).collect()
            }
        };
        DMatrix::from_fn(n, 1 + parameters.len(), |i, k| rows[i][k])
    }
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

/// ln C(t) up to a constant, and its derivatives by the parameters.
fn log_correlator(
    decay: Decay,
    mass: f64,
    excited: Option<Excited>,
    start: f64,
    t: f64,
) -> [f64; 4] {
    let (ground, ground_by_mass) = decay.log(mass, t);
    let Some(Excited { strength, gap }) = excited else {
        return [ground, ground_by_mass, 0.0, 0.0];
    };
    // A state's logarithm and its derivative, counted from the start.
    let since_start = |m: f64| {
        let (now, then) = (decay.log(m, t), decay.log(m, start));
        (now.0 - then.0, now.1 - then.1)
    };
    let (lower, upper) = (since_start(mass), since_start(mass + gap));
    let remaining = (upper.0 - lower.0).exp();
    let amplitude = strength.exp_m1();
    let both = 1.0 + amplitude * remaining;
    let share = amplitude * remaining / both;
    [
        ground + both.ln(),
        ground_by_mass + share * (upper.1 - lower.1),
        STRENGTH_WIDTH * (1.0 + amplitude) * remaining / both,
        GAP_WIDTH * gap * share * upper.1,
    ]
}

/// The PCAC mass at `t` slices into the window, and its derivatives by the parameters. The excited
/// state's strength is in multiples of `unit`.
fn quark_mass(mass: f64, excited: Option<Excited>, unit: f64, t: f64) -> [f64; 4] {
    let Some(Excited { strength, gap }) = excited else { return [mass, 1.0, 0.0, 0.0] };
    let remaining = unit * (-gap * t).exp();
    let excess = strength * remaining;
    [mass + excess, 1.0, STRENGTH_WIDTH * remaining, -GAP_WIDTH * gap * t * excess]
}

/// The residuals are those of the whitened data, and then one for each prior.
struct Problem<'a> {
    window: Window<'a>,
    parameters: DVector<f64>,
    residuals: DVector<f64>,
    jacobian: DMatrix<f64>,
}

impl<'a> Problem<'a> {
    fn new(window: Window<'a>, parameters: usize) -> Self {
        let rows = window.values.len() + parameters - 1;
        Self {
            window,
            parameters: DVector::zeros(parameters),
            residuals: DVector::zeros(rows),
            jacobian: DMatrix::zeros(rows, parameters),
        }
    }

    fn solution(&self) -> Option<Solution> {
        let n = self.window.values.len();
        let inverse = self.jacobian.tr_mul(&self.jacobian).cholesky()?.inverse();
        // cosh and sinh are flat at m = 0, where a minimum has no meaningful error.
        let is_periodic =
            matches!(self.window.model, Model::Correlator(Decay::Even { .. } | Decay::Odd { .. }));
        if is_periodic && self.parameters[0] < inverse[(0, 0)].sqrt() {
            return None;
        }
        let parameters = self.parameters.as_slice();
        let (decayed, by_mass) = match self.window.model {
            Model::Correlator(decay) => decay.log(parameters[0], self.window.start as f64),
            Model::Constant => (0.0, 0.0),
        };
        let strength = STRENGTH_WIDTH * parameters.get(1).unwrap_or(&0.0);
        let gradients = [[1.0, 0.0, 0.0], [-by_mass, -STRENGTH_WIDTH, 0.0]];
        // How the mass and the offset answer to each residual.
        let responses = gradients.map(|gradient| {
            &self.jacobian * (&inverse * DVector::from_column_slice(&gradient[..parameters.len()]))
        });
        let [slopes, offset_slopes] =
            responses.each_ref().map(|response| self.window.whitening.tr_mul(&response.rows(0, n)));
        let both = self.window.predict(parameters);
        let ground = self.window.predict(&parameters[..1]);
        Some(Solution {
            mass: parameters[0],
            chi2: self.residuals.norm_squared(),
            slopes,
            offset: -decayed - strength,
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
        let mut model = self.window.predict(parameters.as_slice());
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
