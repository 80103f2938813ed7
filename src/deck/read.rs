//! Turns nodes into checked values.
//!
//! A *reader* is a function from a node to a value. [`Table`] applies one to each key that it is
//! asked for, and refuses the keys that nobody asked for, so no key can be accepted and ignored.

use std::ops::{Index, RangeInclusive};
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::error::{Checked, Problem, quote};
use super::limits::MAX_NAME;
use super::tree::{BACKSLASH, Entry, Node, Value};

pub(super) trait Reader<T>: Fn(&Node) -> Checked<T> {}
impl<T, F: Fn(&Node) -> Checked<T>> Reader<T> for F {}

pub(super) struct Table<'a> {
    node: &'a Node,
    entries: &'a [Entry],
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn open(node: &'a Node) -> Checked<Self> {
        match &node.value {
            Value::Table(entries) => Ok(Self { node, entries, known: Vec::new() }),
            _ => Err(node.expected("a table")),
        }
    }

    pub fn get<T>(&mut self, key: &'static str, read: impl Reader<T>) -> Checked<Option<T>> {
        self.known.push(key);
        self.node.find(&[key]).map(read).transpose().map_err(|problem| problem.within(key))
    }

    /// Reads a table whose keys all have defaults, as an empty one if it is absent.
    pub fn section<T>(&mut self, key: &'static str, read: impl Reader<T>) -> Checked<T> {
        match self.get(key, &read)? {
            Some(section) => Ok(section),
            None => read(&Node::new(Value::Table(Vec::new()), self.node.span.clone())),
        }
    }

    /// Refuses the keys that were not asked for. Call it before [`Self::need`], so that a misspelt
    /// key is reported as that, and not as a missing one.
    pub fn finish(&self) -> Checked<()> {
        match self.entries.iter().find(|entry| !self.known.contains(&entry.key.as_str())) {
            Some(Entry { key, span, .. }) => {
                Err(span.problem(format!("unknown key {}", quote(key))).suggest(key, &self.known))
            }
            None => Ok(()),
        }
    }

    pub fn need<T>(&self, key: &str, value: Option<T>) -> Checked<T> {
        value.ok_or_else(|| self.node.problem(format!("the key `{key}` is missing")))
    }

    /// The value of the one key of `keys` that is present.
    pub fn either<T, const N: usize>(&self, keys: [&str; N], values: [Option<T>; N]) -> Checked<T> {
        let mut given = self.entries.iter().filter(|entry| keys.contains(&entry.key.as_str()));
        if let (Some(a), Some(b)) = (given.next(), given.next()) {
            let message = format!("both `{}` and `{}` are given", a.key, b.key);
            return Err(b.span.problem(message).help("remove one"));
        }
        values.into_iter().flatten().next().ok_or_else(|| {
            let (first, last) = (keys[..N - 1].join("`, `"), keys[N - 1]);
            self.node.problem(format!("one of `{first}` and `{last}` is needed"))
        })
    }

    /// [`Self::problem_at`] a dotted key.
    pub fn problem(&self, key: &str, message: impl Into<String>) -> Problem {
        self.problem_at(&key.split('.').collect::<Vec<_>>(), message)
    }

    /// A problem with the value at `path`, or with as much of that path as the deck has.
    pub fn problem_at(&self, path: &[&str], message: impl Into<String>) -> Problem {
        let node = (0..=path.len()).rev().find_map(|depth| self.node.find(&path[..depth]));
        node.unwrap_or(self.node).problem(message).within(&path.join("."))
    }
}

/// An enum whose variants are words of the deck.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
        pub enum $name {
            $(#[doc = concat!("`\"", $word, "\"`")] #[serde(rename = $word)] $variant),+
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub(super) fn read(node: &Node) -> Checked<Self> {
                Ok(Self::ALL[$crate::deck::read::choice(node, &[$($word),+])?])
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad([$($word),+][*self as usize])
            }
        }
    };
}
pub(super) use keywords;

/// The place of the node's word among `words`.
pub(super) fn choice(node: &Node, words: &[&str]) -> Checked<usize> {
    let word = text(node).map_err(|problem| problem.suggest("", words))?;
    let unknown = || node.problem(format!("unknown value {}", quote(&word))).suggest(&word, words);
    words.iter().position(|&known| known == word).ok_or_else(unknown)
}

pub(super) fn text(node: &Node) -> Checked<String> {
    match (&node.typed, &node.value) {
        (Some(text), _) | (_, Value::Text(text)) => Ok(text.clone()),
        _ => Err(node.expected("text in quotes")),
    }
}

pub(super) fn path(node: &Node) -> Checked<PathBuf> {
    let path = text(node)?;
    if path.is_empty() {
        return Err(node.problem("the path is empty"));
    }
    if path.contains(char::is_control) {
        return Err(node
            .problem(format!("the path {} holds a control character", quote(&path)))
            .help(BACKSLASH));
    }
    if path.starts_with("~/") || path.starts_with('$') {
        return Err(node
            .problem("`~` and variables are not expanded in paths")
            .help("write the path in full, or start it with ./ if this is its name"));
    }
    Ok(path.into())
}

/// Text that can be part of a file's name.
pub(super) fn name(node: &Node) -> Checked<String> {
    let name = text(node)?;
    name_fault(&name).map_or(Ok(name), |fault| Err(node.problem(fault)))
}

fn name_fault(name: &str) -> Option<String> {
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

pub(super) fn flag(node: &Node) -> Checked<bool> {
    match node.value {
        Value::Flag(flag) => Ok(flag),
        _ => Err(node.expected("true or false")),
    }
}

/// An integer that passes `allowed`, which `what` describes.
pub(super) fn integer_where<T: TryFrom<i64>>(
    node: &Node,
    what: &str,
    allowed: impl Fn(&T) -> bool,
) -> Checked<T> {
    let Value::Integer(n) = node.value else { return Err(node.expected(what)) };
    T::try_from(n).ok().filter(allowed).ok_or_else(|| node.expected(what))
}

pub(super) fn integer<T>(range: RangeInclusive<T>) -> impl Reader<T>
where
    T: TryFrom<i64> + PartialOrd + std::fmt::Display,
{
    let what = format!("an integer from {} to {}", range.start(), range.end());
    move |node: &Node| integer_where(node, &what, |n| range.contains(n))
}

/// A finite number that passes `allowed`, which `what` describes.
pub(super) fn real_where(node: &Node, what: &str, allowed: impl Fn(f64) -> bool) -> Checked<f64> {
    let x = match node.value {
        Value::Integer(n) => n as f64,
        Value::Real(x) => x,
        _ => f64::NAN,
    };
    if x.is_finite() && allowed(x) { Ok(x) } else { Err(node.expected(what)) }
}

pub(super) fn real(node: &Node) -> Checked<f64> {
    real_where(node, "a finite number", |_| true)
}

pub(super) fn positive(node: &Node) -> Checked<f64> {
    real_where(node, "a finite number above 0", |x| x > 0.0)
}

pub(super) fn fraction(node: &Node) -> Checked<f64> {
    real_where(node, "a number above 0 and below 1", |x| 0.0 < x && x < 1.0)
}

/// A list of exactly `N` values.
pub(super) fn vector<T, const N: usize>(read: impl Reader<T>) -> impl Reader<[T; N]> {
    move |node: &Node| {
        let wrong = || node.expected(&format!("a list of {N}"));
        let Value::List(items) = &node.value else { return Err(wrong()) };
        items.iter().map(&read).collect::<Checked<Vec<T>>>()?.try_into().map_err(|_| wrong())
    }
}

/// One value, or a list of them that may be empty.
pub(super) fn any<T>(read: impl Reader<T>) -> impl Reader<Vec<T>> {
    move |node: &Node| node.items().iter().map(&read).collect()
}

/// One value, or a list of at least one.
pub(super) fn some<T>(read: impl Reader<T>) -> impl Reader<Vec<T>> {
    move |node: &Node| match node.items() {
        [] => Err(node.problem("the list is empty").help("remove the key to get its default")),
        items => items.iter().map(&read).collect(),
    }
}

/// As [`some`], for values that are lists themselves.
pub(super) fn some_vectors<T>(read: impl Reader<T>) -> impl Reader<Vec<T>> {
    move |node: &Node| match node.items().first().map(|first| &first.value) {
        Some(Value::List(_)) | None => some(&read)(node),
        Some(_) => Ok(vec![read(node)?]),
    }
}

/// An array of tables.
pub(super) fn tables<T>(read: impl Reader<T>) -> impl Reader<Vec<T>> {
    move |node: &Node| match &node.value {
        Value::List(items) => (items.iter().enumerate())
            .map(|(index, item)| read(item).map_err(|problem| problem.within(&index.to_string())))
            .collect(),
        _ => Err(node.expected("an array of tables").help("write its name in [[double brackets]]")),
    }
}

/// Tables under names of the user's choosing, in the order of the deck.
/// Indexing takes any name that the deck refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct Named<T>(Vec<(String, T)>);

impl<T> Named<T> {
    pub(super) fn reader(read: impl Reader<T>) -> impl Reader<Self> {
        move |node: &Node| {
            let entries = Table::open(node)?.entries.iter().map(|Entry { key, span, node }| {
                if let Some(fault) = name_fault(key) {
                    return Err(span.problem(fault));
                }
                if !matches!(node.value, Value::Table(_)) {
                    return Err(span
                        .problem(format!("the key {} needs a named table around it", quote(key)))
                        .help("give the table a name, as in [quark.light] or [source.origin]"));
                }
                Ok((key.clone(), read(node).map_err(|problem| problem.within(key))?))
            });
            entries.collect::<Checked<_>>().map(Self)
        }
    }

    /// The names and their tables.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(name, table)| (name.as_str(), table))
    }

    /// The table of this name.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter().find(|&(known, _)| known == name).map(|(_, table)| table)
    }

    /// Whether the deck defines none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.iter().map(|(name, _)| name).collect()
    }
}

impl<T> Index<&str> for Named<T> {
    type Output = T;

    fn index(&self, name: &str) -> &T {
        self.get(name).expect("the deck's references were checked when it was read")
    }
}

impl<T: Serialize> Serialize for Named<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
