//! Wilson loops against plain products along their sides.

use super::plain::{PlainGauge, rectangle, trace};
use super::{assert_close, same_result, setups_with_gpu};
use crate::testing::go_on;

#[test]
fn wilson_loops_as_long_as_the_lattice_are_right_on_every_split() {
    let size = [4, 4, 4, 6];
    for is_open in [false, true] {
        let u = PlainGauge::rough(size, 0.3, is_open);
        let loops = same_result(setups_with_gpu(is_open), size, |lattice| {
            u.on(lattice).wilson_loops([4, 6], &go_on).unwrap()
        });
        let plain = |r, t| {
            let each = |k| u.sites().map(move |x| (x, rectangle((k, r), (3, t))));
            let traces = (0..3).flat_map(each).map(|(x, sides)| trace(u.path(x, &sides)).re);
            traces.sum::<f64>() / (9 * u.sites().len()) as f64
        };
        let expected: Vec<f64> = (0..24).map(|n| plain(n / 6 + 1, n % 6 + 1)).collect();
        assert_close(&loops.concat(), &expected, 1e-14);
        assert_eq!(loops[0][5] == 0.0, is_open, "no loop goes around an open lattice");
    }
}
