//! What a kernel's body loads from, stores to and reduces into.

use std::ops::Range;

use super::program::{Code, Id, Kind, Recorder, effect, emit_many};
use super::{Int, Real, Value};
use crate::runtime::{Layout, Storage};

/// Buffers of one layout, among which a kernel chooses as it runs.
#[derive(Clone, Copy)]
pub struct Arrays {
    /// The serial number of the recorder that knows the operand.
    pub(super) kernel: u64,
    pub(super) operand: usize,
    pub(super) layout: Layout,
    pub(super) writable: bool,
}

impl Arrays {
    pub fn member(self, member: impl Into<Int>) -> Array {
        Array { arrays: self, member: Some(member.into()) }
    }

    /// The first member. Unlike [`Arrays::member`], it may be named before tracing starts.
    pub fn only(self) -> Array {
        Array { arrays: self, member: None }
    }
}

/// A buffer in a kernel. An index past its end stops the program.
#[derive(Clone, Copy)]
pub struct Array {
    arrays: Arrays,
    member: Option<Int>,
}

impl Array {
    /// The components of `item` from `first` on.
    pub fn load<V: Value>(self, item: Int, first: usize) -> V {
        let mut reals = self.load_reals(item, first..first + V::REALS).into_iter();
        V::from_reals(&mut || reals.next().expect("as many as were loaded"))
    }

    /// These components of `item`.
    pub fn load_reals(self, item: Int, components: Range<usize>) -> Vec<Real> {
        self.load_ids(item, components.start, Kind::Real, components.len()).map(Real).collect()
    }

    /// One component of an item of integers.
    pub fn load_int(self, item: Int, component: usize) -> Int {
        Int(self.load_ids(item, component, Kind::Int, 1).next().expect("one was loaded"))
    }

    /// Sets the components of `item` from `first` on, rounding to the stored type. Values for
    /// 16-bit integers must lie in their range.
    pub fn store(self, item: Int, first: usize, values: &[Real]) {
        assert!(self.arrays.writable, "a kernel stores to a buffer that it only reads");
        let mut inputs = self.place(item, first.saturating_add(values.len()), Kind::Real).to_vec();
        inputs.extend(values.iter().map(|value| value.0));
        effect(Code::Store { operand: self.arrays.operand, first }, &inputs);
    }

    /// Whether the body that is being traced is that of the kernel that opened the buffer.
    pub fn is_in_its_kernel(self) -> bool {
        Recorder::with(|recorder| recorder.serial == self.arrays.kernel)
    }

    fn load_ids(
        self,
        item: Int,
        first: usize,
        kind: Kind,
        count: usize,
    ) -> impl Iterator<Item = Id> {
        let code = Code::Load { operand: self.arrays.operand, first };
        emit_many(code, &self.place(item, first + count, kind), kind, count)
    }

    fn place(self, item: Int, end: usize, kind: Kind) -> [Id; 2] {
        let Layout { components, storage, .. } = self.arrays.layout;
        assert!(end <= components, "an item has {components} components, not {end}");
        assert_eq!(kind == Kind::Int, storage == Storage::U32, "integers and reals are mixed up");
        assert!(self.is_in_its_kernel(), "a field is used outside the kernel that named it");
        [self.member.unwrap_or_else(|| 0.into()).0, item.0]
    }
}

/// A kernel's reduction slots. Each has an exact sum and a maximum. A slot past the last stops
/// the program.
#[derive(Clone, Copy)]
pub struct Reductions(pub(super) ());

impl Reductions {
    /// Adds `term` to a slot's sum.
    pub fn add(self, slot: impl Into<Int>, term: Real) {
        effect(Code::Sum, &[slot.into().0, term.0]);
    }

    /// Raises a slot's maximum to `candidate`.
    pub fn raise(self, slot: impl Into<Int>, candidate: Real) {
        effect(Code::Maximum, &[slot.into().0, candidate.0]);
    }
}
