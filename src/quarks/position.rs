//! The `position` of a source.

use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::lattice::MAX_EXTENT;
use crate::params::{As, Count, Name, Rule, Scalar, scalar};

const RANDOM: &str = "random";

/// Where a source lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    /// Its coordinates. Those that are `None` are drawn anew for each configuration.
    At([Option<usize>; 4]),
    /// Where the deck's source of this name lies.
    Of(String),
}

impl From<[usize; 4]> for Position {
    fn from(site: [usize; 4]) -> Self {
        Self::At(site.map(Some))
    }
}

pub(super) struct PositionRule;

/// `{ of = "NAME" }`
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Borrowed {
    /// The source whose positions this one takes.
    #[serde(with = "As::<Name>")]
    of: String,
}

impl Rule for PositionRule {
    type Value = Position;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Position, D::Error> {
        from.deserialize_any(Self)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        let site = <[Coordinate; 4]>::schema(generator);
        json_schema!({"anyOf": [site, {"enum": [RANDOM]}, generator.subschema_for::<Borrowed>()]})
    }
}

impl Serialize for Position {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let written = match self {
            Position::At([None, None, None, None]) => json!(RANDOM),
            Position::At(site) => json!(site.map(|x| x.map_or(json!(RANDOM), |x| json!(x)))),
            Position::Of(name) => json!({"of": name}),
        };
        written.serialize(to)
    }
}

impl<'de> Visitor<'de> for PositionRule {
    type Value = Position;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of 4 coordinates, \"random\" or { of = \"NAME\" }")
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Position, E> {
        let refusal = || E::invalid_value(Unexpected::Str(word), &self);
        (word == RANDOM).then_some(Position::At([None; 4])).ok_or_else(refusal)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Position, A::Error> {
        let site = Vec::<As<Coordinate>>::deserialize(SeqAccessDeserializer::new(items))?;
        let site: Vec<_> = site.into_iter().map(|x| x.0).collect();
        site.try_into().map(Position::At).map_err(|_| Error::invalid_length(0, &"a list of 4"))
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Position, A::Error> {
        Borrowed::deserialize(MapAccessDeserializer::new(keys)).map(|table| Position::Of(table.of))
    }
}

/// A coordinate, or `"random"`.
struct Coordinate;

impl Rule for Coordinate {
    type Value = Option<usize>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
        let what = format_args!("an integer from 0 to {} or \"random\"", MAX_EXTENT - 1);
        scalar(from, &what, |found| match found {
            Scalar::Text(word) => (word == RANDOM).then_some(None),
            number => number.integer().filter(|&x| x < MAX_EXTENT).map(Some),
        })
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        let integer = Count::<0, { MAX_EXTENT - 1 }>::schema(generator);
        json_schema!({"anyOf": [integer, {"enum": [RANDOM]}]})
    }
}
