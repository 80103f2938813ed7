//! Which values a key takes. A field names its rule once, as in `#[serde(with = "As::<Positive>")]`,
//! and that gives both its reader and its schema.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::problem::quote;
use super::tree::BACKSLASH;
use super::{MAX_COUNT, MAX_NAME};

/// The values that a key takes.
pub trait Rule {
    /// The type of the field.
    type Value: Serialize;

    /// The lists that lie inside one another in a value.
    const DEPTH: usize = 0;

    /// Reads a value, or refuses it.
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error>;

    /// The same in the words of JSON Schema.
    fn schema(generator: &mut SchemaGenerator) -> Schema;

    /// Writes a value as [`Rule::read`] takes it.
    fn write<S: Serializer>(value: &Self::Value, to: S) -> Result<S::Ok, S::Error> {
        value.serialize(to)
    }
}

/// Applies a [`Rule`] to a field: `#[serde(with = "As::<RULE>")]`.
pub struct As<R: Rule>(pub(crate) R::Value);

impl<R: Rule> As<R> {
    /// For serde's derive.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<R::Value, D::Error> {
        R::read(from)
    }

    /// For serde's derive.
    pub fn serialize<S: Serializer>(value: &R::Value, to: S) -> Result<S::Ok, S::Error> {
        R::write(value, to)
    }
}

impl<'de, R: Rule> Deserialize<'de> for As<R> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        R::read(from).map(Self)
    }
}

impl<R: Rule> JsonSchema for As<R> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<R>().into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        R::schema(generator)
    }
}

/// A default for serde's derive: `#[serde(default = "count::<10>")]`.
pub fn count<const N: usize>() -> usize {
    N
}

/// A value that is neither a list nor a table.
pub(crate) enum Scalar {
    Integer(i64),
    Real(f64),
    Flag(bool),
    Text(String),
}

/// The value that `accept` makes of a scalar. `what` says which it accepts; a second line is help.
pub(crate) fn scalar<'de, D: Deserializer<'de>, T>(
    from: D,
    what: &dyn Display,
    accept: impl FnOnce(Scalar) -> Option<T>,
) -> Result<T, D::Error> {
    let visitor = ScalarVisitor(what);
    let refusal = || Error::invalid_value(Unexpected::Other("another value"), &visitor);
    accept(from.deserialize_any(visitor)?).ok_or_else(refusal)
}

#[derive(Clone, Copy)]
struct ScalarVisitor<'a>(&'a dyn Display);

impl Visitor<'_> for ScalarVisitor<'_> {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }

    fn visit_i64<E>(self, n: i64) -> Result<Scalar, E> {
        Ok(Scalar::Integer(n))
    }

    /// JSON has no other integers above zero.
    fn visit_u64<E>(self, n: u64) -> Result<Scalar, E> {
        Ok(n.try_into().map_or(Scalar::Real(n as f64), Scalar::Integer))
    }

    fn visit_f64<E>(self, x: f64) -> Result<Scalar, E> {
        Ok(Scalar::Real(x))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Scalar, E> {
        Ok(Scalar::Flag(flag))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar::Text(text.into()))
    }
}

impl Scalar {
    pub fn integer<T: TryFrom<i64>>(self) -> Option<T> {
        let Self::Integer(n) = self else { return None };
        n.try_into().ok()
    }

    pub fn real(self) -> Option<f64> {
        match self {
            Self::Integer(n) => Some(n as f64),
            Self::Real(x) => x.is_finite().then_some(x),
            _ => None,
        }
    }
}

/// Declares a rule for numbers: its kind (`integer` or `real`), its type, its description, its test,
/// and its schema.
macro_rules! number_rule {
    ($(#[$doc:meta])* $name:ident: $kind:ident $type:ty = $what:expr, $allows:expr, $schema:tt) => {
        $(#[$doc])*
        pub struct $name;

        impl $crate::params::Rule for $name {
            type Value = $type;

            fn read<'de, D: serde::Deserializer<'de>>(from: D) -> Result<$type, D::Error> {
                let allows: fn($type) -> bool = $allows;
                $crate::params::scalar(from, &$what, |found| found.$kind().filter(|&x| allows(x)))
            }

            fn schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use number_rule;

number_rule! {
    /// A finite number.
    Real: real f64 = "a finite number", |_| true, {"type": "number"}
}
number_rule! {
    /// A finite number above 0.
    Positive: real f64 = "a finite number above 0", |x| x > 0.0,
    {"type": "number", "exclusiveMinimum": 0}
}
number_rule! {
    /// A number above 0 and below 1.
    Fraction: real f64 = "a number above 0 and below 1", |x| 0.0 < x && x < 1.0,
    {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
}

/// An integer from `LEAST` to `MOST`.
pub struct Count<const LEAST: usize, const MOST: usize = MAX_COUNT>;

impl<const LEAST: usize, const MOST: usize> Rule for Count<LEAST, MOST> {
    type Value = usize;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
        let what = format_args!("an integer from {LEAST} to {MOST}");
        scalar(from, &what, |found| found.integer().filter(|n| (LEAST..=MOST).contains(n)))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": LEAST, "maximum": MOST})
    }
}

/// Whatever the type itself reads, as the item of another rule.
pub struct Plain<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + JsonSchema> Rule for Plain<T> {
    type Value = T;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        T::deserialize(from)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Text that can be part of a file's name.
pub struct Name;

impl Rule for Name {
    type Value = String;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        let name = String::deserialize(from)?;
        name_fault(&name).map_or(Ok(name), |fault| Err(Error::custom(fault)))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^[^./\\][^/\\]*$", "maxLength": MAX_NAME})
    }
}

/// The [`Name`] of a quark, or of a doublet with its block, as in `heavy/01`.
pub struct QuarkName;

impl Rule for QuarkName {
    type Value = String;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        let name = String::deserialize(from)?;
        let is_block = |block: &str| block.len() <= 2 && block.bytes().all(|c| c.is_ascii_digit());
        let quark = name.split_once('/').filter(|(_, block)| is_block(block));
        let fault = name_fault(quark.map_or(&name, |(quark, _)| quark));
        fault.map_or(Ok(name), |fault| Err(Error::custom(fault)))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = r"^[^./\\][^/\\]*(/[01][01])?$";
        json_schema!({"type": "string", "pattern": pattern, "maxLength": MAX_NAME + 3})
    }
}

pub(super) fn name_fault(name: &str) -> Option<String> {
    let fault = if name.is_empty() {
        "be empty".into()
    } else if name.starts_with('.') {
        "start with a dot".into()
    } else if name.contains(|c: char| c == '/' || c == '\\' || c.is_control()) {
        "hold a slash, a backslash or a control character".into()
    } else if name.len() > MAX_NAME {
        format!("be longer than {MAX_NAME} bytes")
    } else {
        return None;
    };
    Some(format!("a name may become part of a file name, so it cannot {fault}"))
}

/// A path that needs no shell to expand it.
pub(crate) struct FilePath;

impl Rule for FilePath {
    type Value = PathBuf;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        let path = String::deserialize(from)?;
        let fault = if path.is_empty() {
            "the path is empty".into()
        } else if path.contains(char::is_control) {
            format!("the path {} holds a control character\n{BACKSLASH}", quote(&path))
        } else if path.starts_with("~/") || path.starts_with('$') {
            "`~` and variables are not expanded in paths\n\
             write the path in full, or start it with ./ if this is its name"
                .into()
        } else {
            return Ok(path.into());
        };
        Err(Error::custom(fault))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^[^\x00-\x1f]+$"})
    }
}

/// A word of the enum `T`, or `"auto"`, which leaves the choice to latqcd.
pub(crate) struct OrAuto<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned + JsonSchema> Rule for OrAuto<T> {
    type Value = Option<T>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
        let word = String::deserialize(from)?;
        if word == AUTO {
            return Ok(None);
        }
        T::deserialize(StrDeserializer::new(&word)).map(Some).map_err(|Words(words)| {
            let words = [&[AUTO], words].concat();
            let help = super::problem::suggestion(&word, &words).unwrap_or_default();
            Error::custom(format_args!("unknown value {}\n{help}", quote(&word)))
        })
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"enum": [AUTO]}, generator.subschema_for::<T>()]})
    }

    fn write<S: Serializer>(value: &Option<T>, to: S) -> Result<S::Ok, S::Error> {
        match value {
            Some(word) => word.serialize(to),
            None => to.serialize_str(AUTO),
        }
    }
}

const AUTO: &str = "auto";

/// The words of an enum that has been given another.
#[derive(Debug, thiserror::Error)]
#[error("the choices are {0:?}")]
struct Words(&'static [&'static str]);

impl de::Error for Words {
    fn custom<T: Display>(_: T) -> Self {
        Self(&[])
    }

    fn unknown_variant(_: &str, words: &'static [&'static str]) -> Self {
        Self(words)
    }
}

/// A key that may be absent. The field needs `#[serde(default)]` too.
impl<R: Rule> Rule for Option<R> {
    type Value = Option<R::Value>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        R::read(from).map(Some)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        R::schema(generator)
    }

    fn write<S: Serializer>(value: &Self::Value, to: S) -> Result<S::Ok, S::Error> {
        match value {
            Some(value) => R::write(value, to),
            None => to.serialize_none(),
        }
    }
}

/// A list of exactly `N` values.
impl<R: Rule, const N: usize> Rule for [R; N]
where
    [R::Value; N]: Serialize,
    [As<R>; N]: DeserializeOwned,
{
    type Value = [R::Value; N];
    const DEPTH: usize = R::DEPTH + 1;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        Ok(<[As<R>; N]>::deserialize(from)?.map(|item| item.0))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": R::schema(generator), "minItems": N, "maxItems": N})
    }
}

/// The names under which the reader takes a lone item for a list, by the depth of the item.
pub(crate) const LISTS: [&str; 2] = ["$latqcd::ListOfScalars", "$latqcd::ListOfLists"];

/// One value, or a list of at least `LEAST`.
pub struct List<R, const LEAST: usize>(PhantomData<R>);

/// One value, or a list of at least one.
pub type OneOrMore<R> = List<R, 1>;

impl<R: Rule, const LEAST: usize> List<R, LEAST> {
    pub(crate) fn read_items<'de, A: SeqAccess<'de>>(items: A) -> Result<Vec<R::Value>, A::Error> {
        let items = Vec::<As<R>>::deserialize(SeqAccessDeserializer::new(items))?;
        if items.len() < LEAST {
            return Err(Error::custom(
                "the list is empty\ngive a value, or remove the key if it has a default",
            ));
        }
        Ok(items.into_iter().map(|item| item.0).collect())
    }
}

impl<R: Rule, const LEAST: usize> Rule for List<R, LEAST> {
    type Value = Vec<R::Value>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_newtype_struct(LISTS[R::DEPTH], Self(PhantomData))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        let item = R::schema(generator);
        json_schema!({"anyOf": [{"type": "array", "items": item, "minItems": LEAST}, item]})
    }
}

impl<'de, R: Rule, const LEAST: usize> Visitor<'de> for List<R, LEAST> {
    type Value = Vec<R::Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Self::read_items(items)
    }
}

/// As [`OneOrMore`], but one value is written without its list.
pub(crate) struct Each<R>(PhantomData<R>);

impl<R: Rule> Rule for Each<R> {
    type Value = Vec<R::Value>;

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self::Value, D::Error> {
        OneOrMore::<R>::read(from)
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        OneOrMore::<R>::schema(generator)
    }

    fn write<S: Serializer>(values: &Self::Value, to: S) -> Result<S::Ok, S::Error> {
        match &values[..] {
            [one] => one.serialize(to),
            _ => values.serialize(to),
        }
    }
}

/// Keeps the first of each value, in order.
pub(crate) fn keep_distinct<T: Clone + Eq + std::hash::Hash>(values: &mut Vec<T>) {
    let mut seen = std::collections::HashSet::new();
    values.retain(|value| seen.insert(value.clone()));
}
