//! Turns a formula for one element into a kernel over all of a rank's.

use super::{Input, Vector};
use crate::runtime::trace::{Array, Int, Kernel, Real, number};
use crate::runtime::{Access, Layout, Result, Storage, Totals};

/// What becomes of the values that a formula returns after those of its outputs.
#[derive(Clone, Copy)]
pub enum Reduce {
    Sums(usize),
    Maxima(usize),
}

/// An operation on vectors, of which there is at least one.
pub struct Launch<'a> {
    pub name: &'static str,
    pub coefficients: &'a [f64],
    pub inputs: &'a [&'a Vector],
    /// The caller borrows these uniquely. They may be among the inputs.
    pub outputs: &'a [&'a Vector],
    pub reduce: Reduce,
}

impl<'a> Launch<'a> {
    /// An operation that only writes.
    pub fn map(
        name: &'static str,
        coefficients: &'a [f64],
        inputs: &'a [&'a Vector],
        outputs: &'a [&'a Vector],
    ) -> Self {
        Self { name, coefficients, inputs, outputs, reduce: Reduce::Sums(0) }
    }

    /// An operation that only reduces.
    pub fn reduction(name: &'static str, inputs: &'a [&'a Vector], reduce: Reduce) -> Self {
        Self { name, coefficients: &[], inputs, outputs: &[], reduce }
    }

    /// Returns this rank's totals. `formula` receives the coefficients and an element of each
    /// input, and returns an element of each output, then a term for each reduction.
    pub fn run(self, formula: impl Fn(&[Real], &[Real]) -> Vec<Real>) -> Result<Totals> {
        let Self { name, coefficients, inputs, outputs, reduce } = self;
        let space = outputs.first().unwrap_or_else(|| &inputs[0]).space();
        space.check(inputs.iter().chain(outputs).copied())?;
        let (Reduce::Sums(slots) | Reduce::Maxima(slots)) = reduce;

        // A GPU moves 16 bytes at a time. The branches of an exact sum keep its compiler from
        // loading ahead, so a thread with few inputs takes an item from each half at once.
        let length = space.local().len();
        let is_gpu = space.device().is_gpu();
        let width = if is_gpu { 2 } else { 1 };
        let parts = if is_gpu && outputs.is_empty() && inputs.len() <= 3 { 2 } else { 1 };
        let layout = Layout::flat(Storage::F64, width);
        let items = length.div_ceil(width);
        let threads = if parts == 1 { items } else { items.div_ceil(parts).next_multiple_of(32) };

        let mut kernel = Kernel::new(space.stream(), name);
        kernel.shape = space.shape(slots > 0);
        let mut open = |vectors: &[&'a Vector], access| -> Vec<Array> {
            let open = |x: &&'a Vector| kernel.operand([&x.buffer], access, layout, items).only();
            vectors.iter().map(open).collect()
        };
        let (inputs, outputs) = (open(inputs, Access::Read), open(outputs, Access::Overwrite));
        let totals = kernel.reductions(slots);
        kernel.run(threads, |thread| {
            let coefficients: Vec<Real> =
                coefficients.iter().map(|&c| Real::parameter(c)).collect();
            let load = |part: usize| {
                let (mut item, mut within) = (thread, thread);
                if parts > 1 {
                    item = thread + number(part * threads);
                    within = item.less(number(items)).select(item, 0.into());
                }
                (item, inputs.iter().map(|x| x.load_reals(within, 0..width)).collect())
            };
            let loaded: Vec<(Int, Vec<Vec<Real>>)> = (0..parts).map(load).collect();
            for (item, inputs) in loaded {
                let elements = |k: usize| inputs.iter().map(|x| x[k]).collect::<Vec<_>>();
                let results: Vec<_> =
                    (0..width).map(|k| formula(&coefficients, &elements(k))).collect();
                for (j, output) in outputs.iter().enumerate() {
                    output.store(item, 0, &results.iter().map(|all| all[j]).collect::<Vec<_>>());
                }
                for (k, results) in (0..).zip(&results) {
                    let exists = is_gpu.then(|| (item * width as u32 + k).less(number(length)));
                    for (slot, &term) in (0..).zip(&results[outputs.len()..]) {
                        let or = |none: f64| exists.map_or(term, |it| it.select(term, none.into()));
                        match reduce {
                            Reduce::Sums(_) => totals.add(slot, or(0.0)),
                            Reduce::Maxima(_) => totals.raise(slot, or(f64::NEG_INFINITY)),
                        }
                    }
                }
            }
        })
    }
}

impl Vector {
    /// Sets each element to `formula` of the coefficients and of the inputs' elements.
    pub(crate) fn assign<const C: usize, const N: usize>(
        &mut self,
        name: &'static str,
        coefficients: [f64; C],
        inputs: [Input; N],
        formula: impl Fn([Real; C], [Real; N]) -> Real,
    ) -> Result<()> {
        let (inputs, outputs) = (inputs.map(|input| input.or(self)), [&*self]);
        let formula = |c: &[Real], x: &[Real]| {
            vec![formula(std::array::from_fn(|j| c[j]), std::array::from_fn(|j| x[j]))]
        };
        Launch::map(name, &coefficients, &inputs, &outputs).run(formula).map(drop)
    }
}
