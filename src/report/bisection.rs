//! Where a monotonic function crosses a value.

/// Narrows `[low, high]` to rounding, about the point at which `is_below` ceases to hold.
pub fn bisect([mut low, mut high]: [f64; 2], is_below: impl Fn(f64) -> bool) -> [f64; 2] {
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        if is_below(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    [low, high]
}
