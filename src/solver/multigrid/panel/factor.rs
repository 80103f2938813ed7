//! Orthonormal columns, and inverses, within the items of panels. A team takes one matrix.

use num_complex::Complex32;

use super::Panel;
use super::lanes::{Interleaved, total};
use crate::math::simd::{Lanes, Simd, Vectorised};
use crate::runtime::{League, Result, Team, TeamKernel};

/// A column with a smaller square than this becomes zero.
const NEGLIGIBLE: f32 = 1e-30;

// SAFETY: a team keeps to its item of two panels with the constants' columns and rows, and all its
// members count through the same columns.
const ORTHONORMALISE: TeamKernel = unsafe {
    TeamKernel::new(
        "panel_orthonormalise",
        concat!(
            include_str!("../../../../kernels/panel.cuh"),
            include_str!("../../../../kernels/panel_orthonormalise.cu")
        ),
        |team| team.level.run(Factor { task: Task::Orthonormalise, team }),
    )
};

// SAFETY: likewise, with two items of one panel.
const INVERT: TeamKernel = unsafe {
    TeamKernel::new(
        "panel_invert",
        concat!(
            include_str!("../../../../kernels/panel.cuh"),
            include_str!("../../../../kernels/panel_invert.cu")
        ),
        |team| team.level.run(Factor { task: Task::Invert, team }),
    )
};

impl Panel {
    /// One pass of modified Gram–Schmidt on each item, whose rows are those of both panels.
    pub fn orthonormalise([upper, lower]: &mut [Self; 2]) -> Result<()> {
        assert_eq!(upper.shape(), lower.shape(), "the parts are of one shape");
        // A warp for each column, as far as a team has room.
        let league = league(upper.items, 32 * upper.columns.min(32));
        // SAFETY: both panels have an item for each team.
        unsafe { launch(ORTHONORMALISE, league, &mut [upper, lower]) }
    }

    /// Inverts the square matrices of which two items hold the upper and the lower rows. A row and
    /// column of zeros, as of an absent vector, gets 1 on the diagonal.
    ///
    /// It is Gauss–Jordan elimination without pivoting, which suits the diagonal blocks of a quark's
    /// operator: their Hermitian parts are positive up to far beyond the critical mass.
    pub fn invert(&mut self) -> Result<()> {
        assert_eq!(self.columns, 2 * self.rows, "two items make a square");
        // SAFETY: the panel has two items for each team.
        unsafe { launch(INVERT, league(self.items / 2, 256), &mut [self]) }
    }
}

fn league(teams: usize, team_size: usize) -> League {
    League { teams, team_size, shared_words: 0, scratch_words: 0 }
}

/// # Safety
/// The panels are those that the kernel takes, of one shape, with the items of all teams.
unsafe fn launch(kernel: TeamKernel, league: League, panels: &mut [&mut Panel]) -> Result<()> {
    let [_, columns, rows] = panels[0].shape();
    let stream = panels[0].holder.stream().clone();
    let constants = format!(
        "constexpr int COLUMNS = {columns}, ROWS = {rows};\n\
         constexpr float NEGLIGIBLE = {NEGLIGIBLE:e};\n"
    );
    let mut buffers: Vec<_> = panels.iter_mut().map(|panel| &mut panel.buffer).collect();
    let parameters = [columns as u64, rows as u64];
    // SAFETY: the constants and the parameters are the panels' own.
    unsafe { kernel.launch_specialised(&constants, &stream, league, &mut buffers, &parameters) }
}

#[derive(Clone, Copy)]
enum Task {
    Orthonormalise,
    Invert,
}

/// One team's work on the CPU, where SIMD lanes take the place of its members.
struct Factor<'a> {
    task: Task,
    team: Team<'a>,
}

impl Vectorised for Factor<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self) {
        let Team { rank, buffers, parameters, .. } = self.team;
        let columns = parameters[0] as usize;
        let rows = parameters[1] as usize;
        let size = columns * rows;
        let complex = Interleaved::<S::F32>::new();
        // A word of a buffer is one complex number.
        let item = |buffer: usize, item: usize| {
            buffers[buffer][item * size..][..size].as_ptr().cast::<Complex32>().cast_mut()
        };
        // SAFETY: the halves lie in the buffers, whose words may be changed, and no other team
        // touches them.
        unsafe {
            match self.task {
                Task::Invert => {
                    let halves = [item(0, 2 * rank), item(0, 2 * rank + 1)];
                    Matrix { halves, columns, rows, complex }.invert();
                }
                Task::Orthonormalise => {
                    let halves = [item(0, rank), item(1, rank)];
                    Matrix { halves, columns, rows, complex }.orthonormalise();
                }
            }
        }
    }
}

/// A matrix in two halves of `rows` each. Every method needs them to be valid.
struct Matrix<V> {
    halves: [*mut Complex32; 2],
    columns: usize,
    rows: usize,
    complex: Interleaved<V>,
}

impl<V: Lanes<Scalar = f32>> Matrix<V> {
    #[inline(always)]
    fn at(&self, i: usize, j: usize) -> *mut Complex32 {
        let half = usize::from(i >= self.rows);
        self.halves[half].wrapping_add(j * self.rows + i - half * self.rows)
    }

    #[inline(always)]
    unsafe fn dot(&self, x: usize, y: usize) -> Complex32 {
        let rows = self.rows;
        // SAFETY: the caller vouches for the halves.
        unsafe {
            let upper = self.complex.dot(self.at(0, x), self.at(0, y), rows);
            let lower = self.complex.dot(self.at(rows, x), self.at(rows, y), rows);
            total([upper[0] + lower[0], upper[1] + lower[1]])
        }
    }

    /// Adds `a` times column x to column y, or scales the column if they are one.
    #[inline(always)]
    unsafe fn axpy(&self, a: Complex32, x: usize, y: usize) {
        for top in [0, self.rows] {
            // SAFETY: the caller vouches for the halves.
            unsafe { self.complex.axpy(a, self.at(top, x), self.at(top, y), self.rows, x != y) };
        }
    }

    #[inline(always)]
    unsafe fn orthonormalise(&self) {
        for j in 0..self.columns {
            // SAFETY: the caller vouches for the halves.
            unsafe {
                for i in 0..j {
                    self.axpy(-self.dot(i, j), i, j);
                }
                let square = self.dot(j, j).re;
                let factor = if square > NEGLIGIBLE { square.sqrt().recip() } else { 0.0 };
                self.axpy(factor.into(), j, j);
            }
        }
    }

    #[inline(always)]
    unsafe fn invert(&self) {
        for k in 0..self.columns {
            // SAFETY: the caller vouches for the halves.
            unsafe {
                let pivot = *self.at(k, k);
                let inverse = if pivot.norm_sqr() == 0.0 { Complex32::ONE } else { pivot.inv() };
                for j in 0..self.columns {
                    if j != k {
                        let entry = inverse * *self.at(k, j);
                        self.axpy(-entry, k, j);
                        *self.at(k, j) = entry;
                    }
                }
                self.axpy(-inverse, k, k);
                *self.at(k, k) = inverse;
            }
        }
    }
}
