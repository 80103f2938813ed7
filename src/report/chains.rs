//! Which configurations follow each other in a Markov chain, and their values in that order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::quantity::Quantity;
use super::series::Series;

/// Rows of numbers, by the index of their configuration.
pub type Table = BTreeMap<usize, Vec<f64>>;

/// A value for each configuration of some chains, where it was measured.
pub type History = Vec<Option<f64>>;

/// The rows of the configurations that both tables have.
pub fn on_shared_configurations(tables: [&Table; 2]) -> [Table; 2] {
    let is_shared = |index: &usize| tables.iter().all(|table| table.contains_key(index));
    tables.map(|table| {
        table
            .iter()
            .filter(|(index, _)| is_shared(index))
            .map(|(&index, row)| (index, row.clone()))
            .collect()
    })
}

#[derive(Clone)]
pub struct Chain {
    pub name: String,
    /// The indices of its configurations.
    pub members: Vec<usize>,
}

/// Chains that are independent of each other, and analysed together. They ignore the rows of a table
/// that belong to others.
#[derive(Default)]
pub struct Chains {
    pub list: Vec<Chain>,
    /// By the index of each configuration, unless all are equal.
    pub weights: Option<Arc<[f64]>>,
}

impl Chain {
    pub fn rows<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a Vec<f64>> {
        self.members.iter().filter_map(|index| table.get(index))
    }

    /// The values of the rows that have this column.
    pub fn column(&self, table: &Table, column: usize) -> Vec<f64> {
        self.rows(table).filter_map(|row| row.get(column).copied()).collect()
    }
}

impl Chains {
    /// One of them by itself.
    pub fn only(&self, chain: &Chain) -> Self {
        Self { list: vec![chain.clone()], weights: self.weights.clone() }
    }

    /// One chain after the other.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.list.iter().flat_map(|chain| chain.members.iter().copied())
    }

    /// The members that have a row.
    pub fn measured(&self, table: &Table) -> impl Iterator<Item = usize> {
        self.members().filter(|index| table.contains_key(index))
    }

    /// All rows, one after the other and without weights, unless there are no numbers.
    pub fn joined(&self, table: &Table) -> Option<Series> {
        let lengths = self.lengths(|chain| chain.rows(table).map(Vec::len).sum());
        let samples = self.list.iter().flat_map(|chain| chain.rows(table)).flatten().copied();
        (!lengths.is_empty()).then(|| Series::new(samples, &lengths))
    }

    /// The weighted means of the columns that every row has.
    pub fn columns(&self, table: &Table) -> Vec<Series> {
        let lengths = self.lengths(|chain| chain.rows(table).count());
        let rows: Vec<_> = self.list.iter().flat_map(|chain| chain.rows(table)).collect();
        let width = rows.iter().map(|row| row.len()).min().unwrap_or(0);
        let weights = self
            .weights
            .as_ref()
            .map(|all| Vec::from_iter(self.measured(table).map(|index| all[index])));
        let mean = |i: usize| {
            let plain = Series::new(rows.iter().map(|row| row[i]), &lengths);
            match &weights {
                Some(weights) => plain.weighted(weights),
                None => plain,
            }
        };
        (0..width).map(mean).collect()
    }

    /// The samples of a series that was made of this table's columns.
    pub fn history(&self, table: &Table, series: Option<&Series>) -> History {
        let mut samples = series.into_iter().flat_map(Series::samples);
        self.members().map(|index| table.get(&index).and_then(|_| samples.next())).collect()
    }

    /// Extends a quantity that was made of this table's columns to all members, so that it can be
    /// combined with those of other tables.
    pub fn spread(&self, table: &Table, quantity: Quantity) -> Quantity {
        let present = self.members().map(|index| table.contains_key(&index));
        let series = quantity.series.spread(present, self.lengths(|chain| chain.members.len()));
        Quantity { series, ..quantity }
    }

    /// The first column, as it was measured.
    pub fn first_column(&self, table: &Table) -> History {
        self.members().map(|index| table.get(&index)?.first().copied()).collect()
    }

    fn lengths(&self, length: impl Fn(&Chain) -> usize) -> Arc<[usize]> {
        self.list.iter().map(length).filter(|&length| length > 0).collect()
    }
}
