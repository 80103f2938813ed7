//! Which configurations follow each other in a Markov chain, as far as their names tell.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::series::Series;
use crate::export::stored::split_name;

/// Rows of numbers, by the place of their configuration in [`Chains::names`].
pub type Table = BTreeMap<usize, Vec<f64>>;

#[derive(Default)]
pub struct Chains {
    /// One chain after the other.
    pub names: Vec<String>,
    /// The chain of each name.
    labels: Vec<usize>,
}

impl Chains {
    /// Names in natural order that differ only in their last number form a chain. All that are left
    /// alone form one more, since to take them as independent could understate the errors.
    pub fn of(names: Vec<String>, skip: usize) -> Self {
        let mut families: BTreeMap<_, Vec<&String>> = BTreeMap::new();
        for name in &names {
            let (before, _, after) = split_name(name);
            families.entry((before, after)).or_default().push(name);
        }
        let (mut chains, alone): (Vec<_>, Vec<_>) =
            families.into_values().partition(|family| family.len() > 1);
        let mut alone = alone.concat();
        alone.sort_by(|a, b| natord::compare(a, b));
        chains.push(alone);
        let members = chains.iter().enumerate().flat_map(|(label, chain)| {
            chain.iter().skip(skip).map(move |&name| (name.clone(), label))
        });
        let (names, labels) = members.unzip();
        Self { names, labels }
    }

    pub fn count(&self) -> usize {
        self.labels.chunk_by(usize::eq).count()
    }

    /// A note on the first place where the numbers of a chain change their step.
    pub fn uneven(&self) -> Option<String> {
        self.names.windows(3).zip(self.labels.windows(3)).find_map(|(names, labels)| {
            let [a, b, c] = [0, 1, 2].map(|i| split_name(&names[i]).1.parse::<i64>().ok());
            (labels[0] == labels[2] && b? - a? != c? - b?).then(|| {
                let names = names.join(", ");
                format!("{names} are not equally spaced, but are analysed as if they were")
            })
        })
    }

    /// All rows, one after the other, unless there are no numbers.
    pub fn joined(&self, table: &Table) -> Option<Series> {
        let mut lengths = BTreeMap::<_, usize>::new();
        for (&index, row) in table.iter().filter(|(_, row)| !row.is_empty()) {
            *lengths.entry(self.labels[index]).or_default() += row.len();
        }
        let lengths: Arc<[usize]> = lengths.into_values().collect();
        (!lengths.is_empty()).then(|| Series::new(table.values().flatten().copied(), &lengths))
    }

    /// The columns that every row has.
    pub fn columns(&self, table: &Table) -> Vec<Series> {
        let labels: Vec<_> = table.keys().map(|&index| self.labels[index]).collect();
        let lengths: Arc<[usize]> = labels.chunk_by(usize::eq).map(<[_]>::len).collect();
        let width = table.values().map(Vec::len).min().unwrap_or(0);
        (0..width).map(|i| Series::new(table.values().map(|row| row[i]), &lengths)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chains(names: &str, skip: usize) -> Chains {
        Chains::of(names.split(' ').map(String::from).collect(), skip)
    }

    #[test]
    fn names_sort_into_chains() {
        let two = chains("c.9.a c.9.b c.10.a c.10.b c.11.b", 1);
        assert_eq!((two.names.join(" "), two.count()), ("c.10.a c.10.b c.11.b".into(), 2));
        let one = chains("c9.b64 c10.b64 c11.b64", 0);
        assert_eq!((one.names.join(" "), one.count()), ("c9.b64 c10.b64 c11.b64".into(), 1));
    }

    #[test]
    fn uneven_numbers_are_noted_within_a_chain_only() {
        assert!(chains("c.100 c.104 c.112", 0).uneven().unwrap().contains("c.112"));
        assert_eq!(chains("a.1 a.2 a.3 b.10 b.20 b.30", 0).uneven(), None);
    }
}
