//! The tables that test and time the machine. A key that holds a list runs every combination.

use serde::{Serialize, Serializer};

use super::error::Checked;
use super::limits::{MAX_CASES, MAX_COUNT};
use super::quark::{ANTIPERIODIC_TIME, boundary};
use super::read::{
    Table, choice, flag, integer, integer_where, keywords, positive, some, some_vectors, tables,
};
use super::tree::{Node, Value};

/// Declares a table of lists and its plain case. Each line is `key: type = defaults, reader;`.
macro_rules! sweep {
    ($(#[$doc:meta])* $table:ident, $case:ident {
        $($(#[$key_doc:meta])* $key:ident: $type:ty = $default:expr, $read:expr;)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize)]
        pub struct $table {
            $(#[serde(serialize_with = "one_or_list")] $key: Vec<$type>),+
        }

        #[doc = concat!("One combination of a [`", stringify!($table), "`].")]
        /// It serialises under the deck's keys and words.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize)]
        pub struct $case {
            $($(#[$key_doc])* pub $key: $type),+
        }

        impl $table {
            /// Every combination, with the last field varying fastest.
            pub fn cases(&self) -> Vec<$case> {
                let count = self.count();
                let case = |index: usize| {
                    let mut stride = count;
                    $case {
                        $($key: {
                            stride /= self.$key.len();
                            self.$key[index / stride % self.$key.len()]
                        }),+
                    }
                };
                (0..count).map(case).collect()
            }

            fn count(&self) -> usize {
                [$(self.$key.len()),+].into_iter().fold(1, usize::saturating_mul)
            }

            pub(super) fn read(node: &Node) -> Checked<Self> {
                let mut t = Table::open(node)?;
                let table = Self {
                    $($key: t.get(stringify!($key), $read)?.unwrap_or_else(|| $default.to_vec())),+
                };
                t.finish()?;
                bounded(node, table.count()).map(|()| table)
            }
        }
    };
}

fn bounded(node: &Node, cases: usize) -> Checked<()> {
    if cases > MAX_CASES {
        let problem = node.problem(format!("the lists give more than {MAX_CASES} combinations"));
        return Err(problem.help("shorten them, or share them between several decks"));
    }
    Ok(())
}

fn one_or_list<T: Serialize, S: Serializer>(values: &[T], out: S) -> Result<S::Ok, S::Error> {
    match values {
        [one] => one.serialize(out),
        _ => values.serialize(out),
    }
}

fn count(node: &Node) -> Checked<usize> {
    integer(1..=MAX_COUNT)(node)
}

fn block_size(node: &Node) -> Checked<usize> {
    let what = "a multiple of 32 up to 1024, or 0 to let latqcd choose";
    integer_where(node, what, |&n: &usize| n.is_multiple_of(32) && n <= 1024)
}

fn link_numbers(node: &Node) -> Checked<usize> {
    integer_where(node, "18, 12 or 8", |n| [18, 12, 8].contains(n))
}

keywords! {
    /// The hopping term, the even-odd operator or the full one.
    Operator { Dslash = "dslash", Matpc = "matpc", Mat = "mat" }
}
keywords! {
    /// The precision in which the operator is applied.
    Precision { Double = "double", Single = "single", Half = "half" }
}
keywords! {
    /// The precision of the arrays handed in and out.
    HostPrecision { Double = "double", Single = "single" }
}
keywords! {
    /// Half of the sites.
    Parity { Even = "even", Odd = "odd" }
}

/// The clover term of an operator test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clover {
    /// `false`: the Wilson operator.
    Off,
    /// `true`: from the links, with csw = 1.
    Links,
    /// `"random"`: any Hermitian field.
    Random,
}

impl Clover {
    fn read(node: &Node) -> Checked<Self> {
        match node.value {
            Value::Flag(on) => Ok(if on { Self::Links } else { Self::Off }),
            _ => choice(node, &["random"])
                .map(|_| Self::Random)
                .map_err(|_| node.expected("true, false or \"random\"")),
        }
    }
}

impl Serialize for Clover {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Random => out.serialize_str("random"),
            _ => out.serialize_bool(*self == Self::Links),
        }
    }
}

sweep! {
    /// One entry of `[[dslash_test]]`.
    DslashTest, DslashCase {
        operator: Operator = [Operator::Matpc], some(Operator::read);
        clover: Clover = [Clover::Off], some(Clover::read);
        precision: Precision = [Precision::Single], some(Precision::read);
        host_precision: HostPrecision = [HostPrecision::Double], some(HostPrecision::read);
        boundary: [i8; 4] = [ANTIPERIODIC_TIME], some_vectors(boundary);
        /// 0 is tuned.
        threads_per_block: usize = [0], some(block_size);
        /// Numbers per link: 18, 12 or 8.
        reconstruct: usize = [12], some(link_numbers);
        dagger: bool = [false], some(flag);
        parity: Parity = [Parity::Odd], some(Parity::read);
        kappa: f64 = [0.12], some(positive);
        anisotropy: f64 = [1.0], some(positive);
        temporal_gauge: bool = [false], some(flag);
        right_hand_sides: usize = [1], some(integer(1..=12));
        /// Whether the time includes copies between host and device.
        transfer: bool = [false], some(flag);
        repeats: usize = [100], some(count);
    }
}

impl DslashTest {
    pub(super) fn read_all(node: &Node) -> Checked<Vec<Self>> {
        let tests = tables(Self::read)(node)?;
        bounded(node, tests.iter().map(Self::count).sum()).map(|()| tests)
    }
}

sweep! {
    /// `[coherency_test]`
    CoherencyTest, CoherencyCase {
        fields: usize = [256], some(integer(1..=1 << 14));
        epochs: usize = [100], some(count);
        /// Per epoch.
        steps: usize = [10_000], some(count);
    }
}

keywords! {
    /// How a vector kernel is launched.
    Policy {
        Default = "default",
        OwnStream = "own_stream",
        GridStride = "grid_stride",
        SharedMemory = "shared_memory",
    }
}
keywords! {
    /// Where a vector's storage comes from.
    Memory { Separate = "separate", Managed = "managed", Allocator = "allocator" }
}

sweep! {
    /// `[vector_test]`
    VectorTest, VectorCase {
        /// Over all ranks.
        length: usize = [1000], some(integer(1..=1 << 40));
        /// 0 is the policy's default.
        threads_per_block: usize = [0], some(block_size);
        policy: Policy = Policy::ALL, some(Policy::read);
        memory: Memory = Memory::ALL, some(Memory::read);
        fused: bool = [true, false], some(flag);
        repeats: usize = [10], some(count);
    }
}

sweep! {
    /// `[fill_test]`
    FillTest, FillCase {
        /// The views hold n⁸ doubles.
        n: usize = [10], some(integer(1..=32));
        repeats: usize = [1], some(count);
    }
}

sweep! {
    /// `[scratch_test]`
    ScratchTest, ScratchCase {
        streams: usize = [4], some(integer(1..=64));
        teams: usize = [10], some(integer(1..=65_535));
        team_size: usize = [64], some(integer(1..=1024));
        /// The 64-bit entries of a team's scratch on the first stream.
        size: usize = [150], some(integer(1..=1 << 24));
        iterations: usize = [1_000_000], some(count);
    }
}
