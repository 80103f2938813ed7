//! The stated limits of a deck.

/// The most bytes in a deck, and in all its overrides together.
pub const MAX_BYTES: usize = 1 << 20;
/// The most tables and lists inside one another.
pub const MAX_DEPTH: usize = 8;
/// The most keys in a table, and tables in an array of them.
pub const MAX_ENTRIES: usize = 4096;
/// The most values in a list, such as one of files.
pub const MAX_ITEMS: usize = 100_000;
/// The most numbers that are measured on one configuration. As JSON they take 3 GB.
pub const MAX_RESULT_NUMBERS: usize = 100_000_000;
/// The most threads of a rank.
pub const MAX_THREADS: usize = 4096;
/// The most bytes in a key or name.
pub const MAX_NAME: usize = 64;
/// The most combinations of one kind of test.
pub const MAX_CASES: usize = 10_000;
/// The largest count of updates, iterations or repeats. It fits in 31 bits.
pub const MAX_COUNT: usize = 1_000_000_000;
/// The most steps of one smearing.
pub const MAX_SMEARING_STEPS: usize = 100_000;
/// The most levels of an integrator, and steps of each.
pub const MAX_HMC_LEVELS: usize = 6;
pub const MAX_HMC_STEPS: usize = 100_000;
/// The most entries of the sea, and shifts of the mass in each.
pub const MAX_SEA_ENTRIES: usize = 32;
pub const MAX_SHIFTS: usize = 16;
/// The highest end of a rational approximation's default range.
pub const MAX_SINGULAR_VALUE: f64 = 1e12;
/// The bounds of that approximation's relative error.
pub const RATIONAL_ACCURACY: [f64; 2] = [1e-12, 1e-4];
/// The most measurements along a flow, after the first.
pub const MAX_FLOW_POINTS: usize = 100_000;
/// The longest wall time.
pub const MAX_WALL_DAYS: usize = 1000;
