//! Choices and loops that are made when the kernel runs.

use super::program::{Code, Id, Kind, Recorder, effect, emit, kind_of};
use super::{Complex, Flag, Int, Real};

/// Traced numbers that a loop can carry and a flag can choose between: reals, integers, flags, and
/// arrays and tuples of them. Only this crate implements it.
pub trait State: Copy {
    /// Visits each traced number, always in the same order.
    #[doc(hidden)]
    fn each(&mut self, visit: &mut dyn FnMut(&mut Id));
}

/// A fixed number of reals, as a field holds at each site.
pub trait Value: State {
    /// The number of reals.
    const REALS: usize;

    /// The value whose reals are those that `next` returns, in turn.
    fn from_reals(next: &mut dyn FnMut() -> Real) -> Self;

    /// The value whose reals are all zero.
    fn zero() -> Self {
        Self::from_reals(&mut || 0.0.into())
    }

    /// The reals, in order.
    fn reals(self) -> Vec<Real> {
        ids(self).into_iter().map(Real).collect()
    }
}

fn ids(mut state: impl State) -> Vec<Id> {
    let mut ids = Vec::new();
    state.each(&mut |id| ids.push(*id));
    ids
}

impl Flag {
    /// `yes` where the flag is set, else `no`. Both are computed.
    pub fn select<S: State>(self, mut yes: S, no: S) -> S {
        let mut others = ids(no).into_iter();
        yes.each(&mut |id| {
            let other = others.next().expect("both have one type");
            let kind = kind_of(*id);
            if other != *id {
                *id = emit(Code::Select(kind), &[self.0, *id, other], kind);
            }
        });
        yes
    }
}

/// Applies `step` to the state `count` times, with a counter from 0. The body is traced once.
///
/// A number that `step` makes must leave it through the state alone.
pub fn repeat<S: State>(count: u32, mut state: S, step: impl FnOnce(Int, S) -> S) -> S {
    let counter = begin(count, &mut state);
    assign(state, step(counter, state));
    effect(Code::End, &[]);
    state
}

/// As [`repeat`], but each thread stops after the first step that returns a set flag. `step` may
/// load, but not store or reduce.
pub fn repeat_until<S: State>(limit: u32, state: S, step: impl FnOnce(Int, S) -> (S, Flag)) -> S {
    // SIMD lanes go on until all are done, so those that are keep their state.
    let mut carried = (state, Flag(Int::from(0).0));
    let counter = begin(limit, &mut carried);
    let (state, done) = carried;
    Recorder::with(|recorder| recorder.divergent += 1);
    let (next, done_now) = step(counter, state);
    Recorder::with(|recorder| recorder.divergent -= 1);
    assign(carried, (done.select(state, next), done | done_now));
    effect(Code::ExitIf, &[done.0]);
    effect(Code::End, &[]);
    state
}

fn variable(value: Id) -> Id {
    let kind = kind_of(value);
    emit(Code::Variable(kind), &[value], kind)
}

fn begin(count: u32, state: &mut impl State) -> Int {
    state.each(&mut |id| *id = variable(*id));
    Int(emit(Code::Loop(count), &[], Kind::Int))
}

/// Assigns all at once: a value that is itself one of the variables is saved first.
fn assign<S: State>(variables: S, values: S) {
    let (variables, values) = (ids(variables), ids(values));
    let overwritten = |value: Id| variables.iter().any(|id| id.index() == value.index());
    let changes = variables.iter().zip(values).filter(|(variable, value)| *variable != value);
    let saved = |(&to, value)| [to, if overwritten(value) { variable(value) } else { value }];
    for change in changes.map(saved).collect::<Vec<_>>() {
        effect(Code::Assign(kind_of(change[0])), &change);
    }
}

macro_rules! single_states {
    ($($type:ty),*) => {$(
        impl State for $type {
            fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
                visit(&mut self.0);
            }
        }
    )*};
}

single_states!(Real, Int, Flag);

macro_rules! tuple_states {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<$($type: State),*> State for ($($type,)*) {
            #[allow(unused_variables, reason = "the empty tuple visits nothing")]
            fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
                $(self.$index.each(visit);)*
            }
        }
    )*};
}

tuple_states!(() (A 0, B 1) (A 0, B 1, C 2));

impl State for Complex {
    fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
        self.re.each(visit);
        self.im.each(visit);
    }
}

impl<S: State, const N: usize> State for [S; N] {
    fn each(&mut self, visit: &mut dyn FnMut(&mut Id)) {
        self.iter_mut().for_each(|state| state.each(visit));
    }
}

impl Value for Real {
    const REALS: usize = 1;
    fn from_reals(next: &mut dyn FnMut() -> Real) -> Self {
        next()
    }
}

impl Value for Complex {
    const REALS: usize = 2;
    fn from_reals(next: &mut dyn FnMut() -> Real) -> Self {
        Self::new(next(), next())
    }
}

impl<V: Value, const N: usize> Value for [V; N] {
    const REALS: usize = N * V::REALS;
    fn from_reals(next: &mut dyn FnMut() -> Real) -> Self {
        std::array::from_fn(|_| V::from_reals(next))
    }
}
