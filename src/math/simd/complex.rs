//! Complex numbers on registers, rounded as `Complex::dot` of a traced kernel rounds them.

use super::Lanes;

/// A complex number in each lane.
pub type Pair<V> = [V; 2];

#[inline(always)]
pub fn conjugate<V: Lanes>([re, im]: Pair<V>) -> Pair<V> {
    [re, -im]
}

#[inline(always)]
pub fn multiply<V: Lanes>([re, im]: Pair<V>, b: Pair<V>) -> Pair<V> {
    [im.mul_add(-b[1], re * b[0]), im.mul_add(b[0], re * b[1])]
}

#[inline(always)]
pub fn multiply_add<V: Lanes>([re, im]: Pair<V>, b: Pair<V>, z: Pair<V>) -> Pair<V> {
    [im.mul_add(-b[1], re.mul_add(b[0], z[0])), im.mul_add(b[0], re.mul_add(b[1], z[1]))]
}

/// The third row of a matrix of SU(3): the conjugate of the cross product of the first two.
#[inline(always)]
pub fn third_row<V: Lanes>(rows: &[Pair<V>; 6]) -> [Pair<V>; 3] {
    [cofactor(rows, 1, 2), cofactor(rows, 2, 0), cofactor(rows, 0, 1)]
}

#[inline(always)]
fn cofactor<V: Lanes>(rows: &[Pair<V>; 6], i: usize, j: usize) -> Pair<V> {
    let first = multiply(rows[i], rows[3 + j]);
    conjugate(multiply_add([-rows[j][0], -rows[j][1]], rows[3 + i], first))
}
