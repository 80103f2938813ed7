//! A power of det K as 1 / det R(K), for a rational R(x) that is in proportion to the opposite power of x.
//!
//! A factor has some of R's poles and zeros, and S = ξ† Π (K + ν²) / (K + μ²) ξ. Here ξ is the pseudofermion φ. If
//! the determinant of a heavier K′ divides this one, then ξ = r(K′) φ, where r² approximates 1 / R.
//!
//! With a Hermitian Q whose square is K, the heatbath ξ = Π (Q + iμ) / (Q + iν) η is exact (Lüscher and
//! Schaefer, 2013), so the accuracy of R and r is the only approximation. An action that has no such Q takes
//! the matrix with A and A† off its diagonal, on twice as much noise, and keeps the upper half.

use num_complex::Complex64;

use super::HmcError;
use super::operators::Operators;
use super::pseudofermion::{Factor, Noise};
use super::statistics::{Activity, Statistics};
use crate::action::{QuarkOperator, Shift};
use crate::lattice::{Field, Parity};
use crate::math::rational::{Rational, residues, squares};
use crate::runtime::{self, Precision};
use crate::sea::Variation;
use crate::solver::Settings;

/// A factor, by its operators and their rational functions.
pub struct Poles {
    pub light: Shift,
    pub rational: Rational,
    pub heavy: Option<(Shift, Rational)>,
}

/// A rational function of one operator of a quark. Methods are collective.
#[derive(Clone, Copy)]
struct Function<'a> {
    on: &'a Operators,
    shift: Shift,
    rational: &'a Rational,
    settings: Settings,
}

impl Function<'_> {
    /// The r of 1 + Σ r / (K + μ²), whose 1 is absent if a zero is.
    fn residues(self) -> Vec<f64> {
        residues(&squares(&self.rational.nu), &squares(&self.rational.mu))
    }

    fn constant(self) -> f64 {
        f64::from(self.rational.nu.len() == self.rational.mu.len())
    }

    /// (K + s²)⁻¹ b for each s of `roots`.
    fn solve(
        self,
        roots: &[f64],
        b: &Field,
        statistics: &mut Statistics,
    ) -> Result<Vec<Field>, HmcError> {
        let operator = self.on.operator(self.shift, statistics)?;
        let on_gpu = b.lattice().device().is_gpu();
        let solver = statistics.timed(Activity::Operators, |_| {
            Ok(operator.in_the_sea().multi_shift(self.settings, on_gpu)?)
        })?;
        let (solutions, report) = statistics
            .solve(&self.on.quark.name, |progress| solver.solve(&squares(roots), b, progress))?;
        statistics.record_solve(report.iterations, report.iterations);
        Ok(solutions)
    }

    /// (K + μ²)⁻¹ b for each pole.
    fn fractions(self, b: &Field, statistics: &mut Statistics) -> Result<Vec<Field>, HmcError> {
        self.solve(&self.rational.mu, b, statistics)
    }

    /// The function times b, given its [fractions](Self::fractions).
    fn sum(self, b: &Field, fractions: &[Field]) -> runtime::Result<Field> {
        combination(b, fractions.iter().zip(self.residues()).chain([(b, self.constant())]))
    }

    fn times(self, b: &Field, statistics: &mut Statistics) -> Result<Field, HmcError> {
        Ok(self.sum(b, &self.fractions(b, statistics)?)?)
    }

    /// A ξ with the weight exp(−ξ†Rξ), and that exponent if it follows from the noise.
    fn draw(
        self,
        noise: Noise,
        statistics: &mut Statistics,
    ) -> Result<(Field, Option<f64>), HmcError> {
        let operator = self.on.operator(self.shift, statistics)?;
        let eta = noise(operator.zero(Parity::Even), 0)?;
        let Some(root) = operator.in_the_sea().hermitian_root() else {
            return Ok((self.draw_without_root(&operator, eta, noise, statistics)?, None));
        };
        // ξ = η + Σ σ (ν + iQ) (K + ν²)⁻¹ η.
        let Rational { mu, nu } = self.rational;
        let solutions = self.solve(nu, &eta, statistics)?;
        let sigma = residues(mu, nu);
        let weights = sigma.iter().zip(nu).map(|(sigma, nu)| sigma * nu);
        let mut xi = combination(&eta, solutions.iter().zip(weights))?;
        xi.add_multiple(
            Complex64::I,
            &root.times(&combination(&eta, solutions.iter().zip(sigma))?)?,
        )?;
        xi.add_multiple(1.0, &eta)?;
        Ok((xi, Some(eta.norm2()?)))
    }

    /// That ξ for an `operator` that has no Q, from the upper half `eta` of the noise.
    fn draw_without_root(
        self,
        operator: &QuarkOperator,
        mut eta: Field,
        noise: Noise,
        statistics: &mut Statistics,
    ) -> Result<Field, HmcError> {
        let sea = operator.in_the_sea();
        let raised =
            |roots: &[f64]| Vec::from_iter(roots.iter().map(|s| (s * s + sea.floor()).sqrt()));
        let (mut mu, nu) = (raised(&self.rational.mu), raised(&self.rational.nu));
        let mut lower = noise(sea.schur_operator(Precision::Double)?.zero_image(&eta), 1)?;
        if let Some(unmatched) = mu.split_off(nu.len()).pop() {
            let mut products = [operator.schur(&lower, true)?, operator.schur(&eta, false)?];
            products[0].add_multiple(Complex64::I * unmatched, &eta)?;
            products[1].add_multiple(Complex64::I * unmatched, &lower)?;
            [eta, lower] = products;
        }
        // ξ = η + Σ σ (K + ν²)⁻¹ (νη + iA†η′).
        let (sigma, roots) = (residues(&mu, &nu), &self.rational.nu);
        let of_upper = self.solve(roots, &eta, statistics)?;
        let weights = sigma.iter().zip(&nu).map(|(sigma, nu)| sigma * nu);
        let mut xi = combination(&eta, of_upper.iter().zip(weights).chain([(&eta, 1.0)]))?;
        drop(of_upper);
        let of_lower = self.solve(roots, &operator.schur(&lower, true)?, statistics)?;
        for (x, sigma) in of_lower.iter().zip(sigma) {
            xi.add_multiple(Complex64::I * sigma, x)?;
        }
        Ok(xi)
    }

    /// Adds the variation of −`factor` Σ r x†Kx to `sum`, with an x for each pole from the `first` on.
    fn vary(
        self,
        first: usize,
        x: &[Field],
        factor: f64,
        sum: &mut dyn Variation,
        statistics: &mut Statistics,
    ) -> Result<(), HmcError> {
        let weights = Vec::from_iter(
            self.residues()[first..][..x.len()].iter().map(|residue| -2.0 * factor * residue),
        );
        Ok(self.on.operator(self.shift, statistics)?.in_the_sea().vary_squares(x, &weights, sum)?)
    }
}

/// The sum of multiples of fields that are `like` this one.
fn combination<'f>(
    like: &Field,
    terms: impl IntoIterator<Item = (&'f Field, f64)>,
) -> runtime::Result<Field> {
    let mut sum = like.zeros_like();
    terms.into_iter().try_for_each(|(x, factor)| sum.add_multiple(factor, x)).map(|()| sum)
}

impl Poles {
    /// R, and r if there is one.
    fn functions<'a>(
        &'a self,
        on: &'a Operators,
        settings: Settings,
    ) -> (Function<'a>, Option<Function<'a>>) {
        let function = |shift, rational| Function { on, shift, rational, settings };
        let heavy = self.heavy.as_ref().map(|(shift, rational)| function(*shift, rational));
        (function(self.light, &self.rational), heavy)
    }
}

impl Factor for Poles {
    fn heatbath(
        &mut self,
        on: &Operators,
        noise: Noise,
        statistics: &mut Statistics,
    ) -> Result<(Field, f64), HmcError> {
        let (light, heavy) = self.functions(on, on.quark.solver);
        let (mut phi, known) = light.draw(noise, statistics)?;
        if let Some(heavy) = heavy {
            phi = Function { rational: &heavy.rational.reciprocal(), ..heavy }
                .times(&phi, statistics)?;
        }
        let action = known.map_or_else(|| self.action(on, &phi, statistics), Ok)?;
        Ok((phi, action))
    }

    fn action(
        &mut self,
        on: &Operators,
        phi: &Field,
        statistics: &mut Statistics,
    ) -> Result<f64, HmcError> {
        let (light, heavy) = self.functions(on, on.quark.solver);
        let moved = heavy.map(|heavy| heavy.times(phi, statistics)).transpose()?;
        let xi = moved.as_ref().unwrap_or(phi);
        let (fractions, mut action) = (light.fractions(xi, statistics)?, 0.0);
        for (x, residue) in fractions.iter().zip(light.residues()).chain([(xi, light.constant())]) {
            action += residue * xi.dot(x)?.re;
        }
        Ok(action)
    }

    fn vary(
        &mut self,
        on: &Operators,
        phi: &Field,
        sum: &mut dyn Variation,
        statistics: &mut Statistics,
    ) -> Result<(), HmcError> {
        // δS = −Σ r x† δK x with x = (K + μ²)⁻¹ ξ, plus 2 Re (Rξ)† δξ.
        let (light, heavy) = self.functions(on, on.quark.force_solver());
        let Some(heavy) = heavy else {
            return light.vary(0, &light.fractions(phi, statistics)?, 1.0, sum, statistics);
        };
        let of_phi = heavy.fractions(phi, statistics)?;
        let xi = heavy.sum(phi, &of_phi)?;
        let fractions = light.fractions(&xi, statistics)?;
        light.vary(0, &fractions, 1.0, sum, statistics)?;
        let product = light.sum(&xi, &fractions)?;
        drop(fractions);
        // That is −2 Σ r Re u† δK′ v. It is a difference of two squares, which cancel least if u and v are equally long.
        for (pole, (u, v)) in heavy.fractions(&product, statistics)?.iter().zip(&of_phi).enumerate()
        {
            let scale = (u.norm2()? / v.norm2()?).sqrt();
            for sign in [1.0, -1.0] {
                let mixed = combination(u, [(u, 1.0), (v, sign * scale)])?;
                heavy.vary(pole, &[mixed], 0.5 * sign / scale, sum, statistics)?;
            }
        }
        Ok(())
    }
}
