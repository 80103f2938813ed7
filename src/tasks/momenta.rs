//! The lists of spatial momenta that tables take, in units of 2π/L.

use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::lattice::MAX_EXTENT;
use crate::params::{As, Count, LISTS, OneOrMore, Rule, keep_distinct, number_rule};

pub fn at_rest() -> Vec<[i32; 3]> {
    vec![[0; 3]]
}

number_rule! {
    Component: integer i32 = format_args!("an integer from -{MAX_EXTENT} to {MAX_EXTENT}"),
    |n| n.unsigned_abs() as usize <= MAX_EXTENT,
    {"type": "integer", "minimum": -(MAX_EXTENT as i64), "maximum": MAX_EXTENT}
}

/// One momentum, a list of them, or `{ max_squared = N }`. None is repeated.
pub struct Momenta;

/// All momenta up to a length, the shorter first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ball {
    /// The largest n_x^2 + n_y^2 + n_z^2.
    #[serde(with = "As::<Count<0, 100>>")]
    max_squared: usize,
}

impl Rule for Momenta {
    type Value = Vec<[i32; 3]>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_newtype_struct(LISTS[1], Self)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        let listed = OneOrMore::<[Component; 3]>::schema(generator);
        json_schema!({"anyOf": [listed, generator.subschema_for::<Ball>()]})
    }
}

impl<'de> Visitor<'de> for Momenta {
    type Value = Vec<[i32; 3]>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of momenta or { max_squared = N }")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        let mut momenta = OneOrMore::<[Component; 3]>::read_items(items)?;
        keep_distinct(&mut momenta);
        Ok(momenta)
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Self::Value, A::Error> {
        let most = Ball::deserialize(MapAccessDeserializer::new(keys))?.max_squared as i32;
        let square = |p: &[i32; 3]| p.iter().map(|n| n * n).sum::<i32>();
        let side = || -most.isqrt()..=most.isqrt();
        let cube = side().flat_map(|x| side().flat_map(move |y| side().map(move |z| [x, y, z])));
        let mut momenta: Vec<_> = cube.filter(|p| square(p) <= most).collect();
        momenta.sort_by_key(square);
        Ok(momenta)
    }
}
