//! The pieces of JSON Schema that correspond to the deck's readers.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::deck::limits::{MAX_COUNT, MAX_ENTRIES, MAX_NAME};

/// The schema of one value.
#[derive(Clone, Serialize)]
pub struct Shape(pub Map<String, Value>);

/// A key's name, its values and its description.
pub type Key = (&'static str, Shape, &'static str);

impl Shape {
    fn of(kind: &str) -> Self {
        Self(Map::new()).with("type", kind)
    }

    pub fn with(mut self, keyword: &str, value: impl Serialize) -> Self {
        self.0.insert(keyword.into(), json!(value));
        self
    }

    pub fn default(self, value: impl Serialize) -> Self {
        self.with("default", value)
    }

    pub fn required(self, keys: &[&str]) -> Self {
        self.with("required", keys)
    }

    pub fn one_of(self, keys: &[&str]) -> Self {
        self.with("oneOf", Vec::from_iter(keys.iter().map(|key| json!({"required": [key]}))))
    }
}

pub fn table(keys: impl IntoIterator<Item = Key>) -> Shape {
    let property = |(key, shape, about): Key| (key.into(), json!(shape.with("description", about)));
    let properties: Map<_, _> = keys.into_iter().map(property).collect();
    Shape::of("object").with("properties", properties).with("additionalProperties", false)
}

/// A table in which every key may hold a list.
pub fn sweep(keys: impl IntoIterator<Item = Key>) -> Shape {
    table(keys.into_iter().map(|(key, mut shape, about)| {
        let default = shape.0.shift_remove("default");
        (key, some(shape).default(default), about)
    }))
}

pub fn named(table: Shape) -> Shape {
    Shape::of("object").with("propertyNames", name()).with("additionalProperties", table)
}

pub fn array_of(table: Shape) -> Shape {
    Shape::of("array").with("items", table).with("maxItems", MAX_ENTRIES)
}

pub fn vector(length: usize, item: Shape) -> Shape {
    Shape::of("array").with("items", item).with("minItems", length).with("maxItems", length)
}

/// One value, or a list of at least one.
pub fn some(item: Shape) -> Shape {
    either([Shape::of("array").with("items", &item).with("minItems", 1), item])
}

/// One value, or a list that may be empty.
pub fn any(item: Shape) -> Shape {
    either([Shape::of("array").with("items", &item), item])
}

pub fn either(shapes: [Shape; 2]) -> Shape {
    Shape(Map::new()).with("anyOf", shapes)
}

pub fn words(all: &[impl Serialize]) -> Shape {
    Shape(Map::new()).with("enum", all)
}

pub fn flag() -> Shape {
    Shape::of("boolean")
}

pub fn integer(least: i64, most: impl Serialize) -> Shape {
    Shape::of("integer").with("minimum", least).with("maximum", most)
}

pub fn count() -> Shape {
    integer(1, MAX_COUNT)
}

pub fn real() -> Shape {
    Shape::of("number")
}

pub fn within([least, most]: [f64; 2]) -> Shape {
    real().with("minimum", least).with("maximum", most)
}

pub fn fraction() -> Shape {
    positive().with("exclusiveMaximum", 1)
}

pub fn positive() -> Shape {
    real().with("exclusiveMinimum", 0)
}

pub fn pattern(pattern: &str, examples: &[&str]) -> Shape {
    Shape::of("string").with("pattern", pattern).with("examples", examples)
}

pub fn path() -> Shape {
    pattern(r"^[^\x00-\x1f]+$", &["runs/b6.0"])
}

pub fn name() -> Shape {
    pattern(r"^[^./\\][^/\\]*$", &["a"]).with("maxLength", MAX_NAME)
}
