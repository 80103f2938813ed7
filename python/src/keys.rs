//! Python's keywords as a table of the deck, so that they get its defaults, checks and messages.

use std::fmt;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyMapping, PyRange, PyTuple};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::engine::{exception, refusal};

/// No table of the deck is nearly as deep, and a list may hold itself.
const DEEPEST: usize = 16;
/// More would not fit the text of a deck.
const MOST_VALUES: usize = 1 << 19;

/// A dict, without the keys whose value is `None`.
pub struct Keys(pub Table);

impl Keys {
    pub fn parse<T: DeserializeOwned>(&self) -> PyResult<T> {
        latqcd::params::parse(&self.to_string()).map_err(exception)
    }

    /// Each key as `--set` takes it.
    pub fn overrides(&self) -> Vec<String> {
        fn flatten(prefix: &str, table: &Table) -> Vec<String> {
            let entry = |(key, value): (&String, &Value)| match value {
                Value::Table(inner) if !inner.is_empty() => {
                    flatten(&format!("{prefix}{key}."), inner)
                }
                _ => vec![format!("{prefix}{key}={value}")],
            };
            table.iter().flat_map(entry).collect()
        }
        flatten("", &self.0)
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'py> FromPyObject<'_, 'py> for Keys {
    type Error = PyErr;

    fn extract(keys: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Converter { path: Vec::new(), values: 0 }
            .table(keys.cast::<PyMapping>()?.as_any())
            .map(Self)
    }
}

struct Converter {
    /// The keys and indices that lead to the value in hand.
    path: Vec<String>,
    values: usize,
}

impl Converter {
    fn table(&mut self, keys: &Bound<PyAny>) -> PyResult<Table> {
        let mut table = Table::new();
        for item in keys.call_method0("items")?.try_iter()? {
            let (key, value): (Bound<PyAny>, Bound<PyAny>) = item?.extract()?;
            let key: String = key.extract().map_err(|_| self.fault("its keys must be strings"))?;
            if !value.is_none() {
                table.insert(key.clone(), self.within(key, &value)?);
            }
        }
        Ok(table)
    }

    fn within(&mut self, step: String, value: &Bound<PyAny>) -> PyResult<Value> {
        self.path.push(step);
        self.values += 1;
        if self.path.len() > DEEPEST || self.values > MOST_VALUES {
            self.path.truncate(1);
            return Err(self.fault("this is too deep or too long for a deck"));
        }
        let value = self.value(value);
        self.path.pop();
        value
    }

    fn value(&mut self, value: &Bound<PyAny>) -> PyResult<Value> {
        // NumPy's arrays and scalars.
        let plain = value.getattr_opt("tolist")?.map(|tolist| tolist.call0()).transpose()?;
        let value = plain.as_ref().unwrap_or(value);
        if value.is_instance_of::<PyBool>() {
            value.extract().map(Value::Boolean)
        } else if value.is_instance_of::<PyInt>() {
            value.extract().map(Value::Integer).map_err(|_| self.fault("this is past 2^63"))
        } else if value.is_instance_of::<PyFloat>() {
            value.extract().map(Value::Float)
        } else if value.is_instance_of::<PyList>()
            || value.is_instance_of::<PyTuple>()
            || value.is_instance_of::<PyRange>()
        {
            let items = value.try_iter()?.enumerate();
            let items = items.map(|(index, item)| self.within(index.to_string(), &item?));
            items.collect::<PyResult<_>>().map(Value::Array)
        } else if value.cast::<PyMapping>().is_ok() {
            self.table(value).map(Value::Table)
        } else if let Some(text) = value.extract::<PathBuf>().ok().as_ref().and_then(|p| p.to_str())
        {
            Ok(Value::String(text.into()))
        } else {
            Err(self.fault(&format!(
                "a deck has numbers, text, booleans, lists and dicts, but this is of type {}",
                value.get_type().name()?
            )))
        }
    }

    fn fault(&self, why: &str) -> PyErr {
        let place = if self.path.is_empty() { "the table".into() } else { self.path.join(".") };
        refusal(format!("{place}: {why}"))
    }
}
