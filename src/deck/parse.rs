//! From text to a deck.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::links::Gauge;
use super::selftest::{CoherencyTest, DslashTest, FillTest, ScratchTest, VectorTest};
use super::whole::Deck;
use crate::params::{
    Checked, DeckError, Document, Fault, MAX_BYTES, Named, check_size, reference, table_name,
};
use crate::quarks::{Position, Quark, Smear, Source};
use crate::tasks::{Kind, POINT_SINK, builtin, usage_of};

/// The most contractions and other tasks on one configuration.
const MAX_TASKS: usize = 100_000;

impl Deck {
    /// The text of a deck. No more than the limit is ever read.
    pub fn read_text(path: impl AsRef<Path>) -> Result<String, DeckError> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let name = path.display().to_string();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| DeckError::plain(format!("cannot read the deck {name}: {error}")))?;
        check_size(&name, bytes.len())?;
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            DeckError::plain(format!(
                "the deck {name} is not UTF-8 text at line {line}; save it with the encoding UTF-8"
            ))
        })
    }

    /// Parses `text`, which messages call `name`, with overrides of the form `KEY=VALUE`. It may ask
    /// for these `kinds` of measurement.
    pub fn parse_with(
        kinds: &[Kind],
        text: &str,
        name: &str,
        overrides: &[String],
    ) -> Result<Self, DeckError> {
        let arrays = kinds.iter().filter(|kind| kind.is_array).map(|kind| kind.table);
        let arrays: Vec<_> = arrays.chain(["dslash_test"]).collect();
        let document = Arc::new(Document::parse(text, name, overrides, &arrays)?);
        let deck = Self::read(&document, kinds, Err).map_err(|fault| document.underline(fault))?;
        if deck.is_idle() {
            return Err(DeckError::plain(format!(
                "the deck {name} asks for nothing; it needs [gauge] or a test such as [vector_test]"
            )));
        }
        if let Some(size) = deck.lattice.size {
            deck.check_against(size)?;
        }
        // A short table may stand for thousands of momenta, so each is weighed before all are.
        let name = format!("{name}, with its defaults written out,");
        deck.asked().try_fold(0, |bytes, table| {
            let bytes = bytes + table.parameters().to_string().len();
            check_size(&name, bytes).map(|()| bytes)
        })?;
        check_size(&name, deck.as_run().len())?;
        Ok(deck)
    }

    /// The same with the built-in measurements.
    #[cfg(test)]
    pub fn parse(text: &str, name: &str, overrides: &[String]) -> Result<Self, DeckError> {
        Self::parse_with(&builtin(), text, name, overrides)
    }

    /// A deck that an output folder holds. If a program with other `kinds` of measurement wrote it,
    /// those are left out, and all that it defines counts as used.
    pub fn stored(kinds: &[Kind], text: &str) -> Option<Self> {
        let document = Arc::new(Document::parse(text, "", &[], &[]).ok()?);
        let mut has_others = false;
        let note_others = |_| {
            has_others = true;
            Ok(())
        };
        let mut deck = Self::read(&document, kinds, note_others).ok().filter(|d| !d.is_idle())?;
        if has_others {
            let owned = |names: Vec<&str>| Vec::from_iter(names.into_iter().map(String::from));
            deck.usage.quarks.extend(owned(deck.quarks.names()));
            deck.usage.sources.extend(owned(deck.sources.names()));
            deck.usage.sinks.extend(owned(deck.sinks.names()));
        }
        Some(deck)
    }

    /// `unknown` decides on a table that is none of the deck's.
    fn read(
        document: &Arc<Document>,
        kinds: &[Kind],
        unknown: impl FnOnce(Fault) -> Checked<()>,
    ) -> Checked<Self> {
        let tables: Vec<_> = kinds.iter().map(|kind| kind.table).collect();
        let (deck, unknown_table) = document.read_part::<Self>(&tables);
        unknown_table.map_or(Ok(()), unknown)?;
        let mut deck = Self { document: Some(document.clone()), ..deck? };
        deck.settle_definitions()?;
        let mut chain = deck.generate.take();
        let settled = chain.as_mut().map_or(Ok(()), |chain| chain.settle(&deck.definitions()));
        settled.map_err(|fault| fault.within("generate"))?;
        deck.generate = chain;
        DslashTest::limit(&deck.dslash_tests)?;
        for (number, test) in deck.dslash_tests.iter().enumerate() {
            test.check(deck.lattice.is_open())
                .map_err(|fault| fault.within(number).within("dslash_test"))?;
        }
        CoherencyTest::limit(deck.coherency_test.as_slice())?;
        VectorTest::limit(deck.vector_test.as_slice())?;
        FillTest::limit(deck.fill_test.as_slice())?;
        ScratchTest::limit(deck.scratch_test.as_slice())?;

        for &kind in kinds {
            let tables = (kind.read)(document, &deck.definitions())?;
            deck.measurements.push((kind, tables));
        }
        deck.limit(MAX_TASKS, "contractions", |table| table.task_count(&deck.definitions()))?;
        deck.refuse_two_definitions()?;
        deck.check_weights()?;
        deck.usage = usage_of(deck.tasks(), &deck.definitions())?;
        deck.use_what_own_tables_name();
        deck.resolve_links().map(|()| deck)
    }

    /// A user's task may take a quark, a source or a sink from the definitions, without any `Solve`.
    fn use_what_own_tables_name(&mut self) {
        let is_own = |kind: &Kind| builtin().iter().all(|known| known.table != kind.table);
        let own = self.measurements.iter().filter(|(kind, _)| is_own(kind));
        let mut pending: Vec<_> =
            own.flat_map(|(_, asked)| asked).map(|table| table.parameters()).collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(keys) => pending.extend(keys.into_values()),
                Value::String(name) => {
                    self.usage
                        .quarks
                        .extend(self.quarks.get(&name).map(|_| table_name(&name).into()));
                    self.usage.sinks.extend(self.sinks.get(&name).map(|_| name.clone()));
                    if self.sources.get(&name).is_some() {
                        let placer = self.definitions().placer(&name).0.to_owned();
                        self.usage.sources.extend([name, placer]);
                    }
                }
                _ => {}
            }
        }
    }

    fn settle_definitions(&mut self) -> Checked<()> {
        self.run.settle();
        self.gauge.iter().try_for_each(Gauge::check).map_err(|fault| fault.within("gauge"))?;
        let is_open = self.lattice.is_open();
        let quark = |quark: &mut Quark| quark.settle().and_then(|()| quark.fits(None, is_open));
        self.quarks.settle(quark).map_err(|fault| fault.within("quark"))?;

        let sources = self.sources.clone();
        let source =
            |source: &mut Source| check_lender(source, &sources).and_then(|()| source.settle());
        self.sources.settle(source).map_err(|fault| fault.within("source"))?;
        if self.sinks.get(POINT_SINK).is_some_and(|sink| sink.smear.is_some()) {
            let message = "the sink `point` always exists, and is never smeared";
            return Err(Fault::at("sink.point.smear", message).help("give this sink another name"));
        }
        self.sinks
            .settle(|sink| Smear::settle(&mut sink.smear))
            .map_err(|fault| fault.within("sink"))
    }

    fn is_idle(&self) -> bool {
        self.gauge.is_none()
            && self.coherency_test.is_none()
            && self.vector_test.is_none()
            && self.fill_test.is_none()
            && self.scratch_test.is_none()
    }
}

/// Refuses a `position.of` that names no source with positions of its own, or too small a set.
fn check_lender(source: &Source, sources: &Named<Source>) -> Checked<()> {
    let Position::Of(name) = &source.position else { return Ok(()) };
    let Some(lender) = sources.get(name) else {
        return reference("source", name, &sources.names())
            .map_err(|f| f.within("of").within("position"));
    };
    if let Position::Of(_) = lender.position {
        return Err(Fault::at("position.of", format!("{name} has no positions of its own"))
            .help("name the source that gives or draws them"));
    }
    let available = lender.count.unwrap_or(1);
    if source.count.is_some_and(|count| count > available) {
        return Err(Fault::at("count", format!("{name} has only {available} position(s)"))
            .help("remove `count` to take them all"));
    }
    Ok(())
}
