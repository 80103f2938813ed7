//! The files that take the place of solves.

use std::path::PathBuf;

use crate::quarks::Convention;

/// Where the propagators of one quark from one set of sources are loaded from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Loading {
    pub pattern: String,
    pub convention: Convention,
    pub verify: bool,
}

impl Loading {
    /// The file for the configuration called `name`.
    pub fn path(&self, name: &str, quark: &str, source: &str, index: usize) -> PathBuf {
        let index = index.to_string();
        let values = [("name}", name), ("quark}", quark), ("source}", source), ("index}", &index)];
        // In one pass, since a name may hold braces too.
        let fill = |part: &str| {
            let filled = values
                .iter()
                .find_map(|(key, value)| Some([value, part.strip_prefix(key)?].concat()));
            filled.unwrap_or_else(|| format!("{{{part}"))
        };
        let mut parts = self.pattern.split('{');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |path, part| path + &fill(part)).into()
    }
}
