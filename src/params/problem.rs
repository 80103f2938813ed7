//! What is wrong at a place in the text, and the message that underlines it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Why a deck is refused. It displays the finished message, which starts with `error:`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct DeckError(String);

impl DeckError {
    /// An error that has no place in the text.
    pub(crate) fn plain(message: String) -> Self {
        Self(
            Renderer::plain().render(&[annotate_snippets::Group::with_title(
                Level::ERROR.primary_title(message),
            )]),
        )
    }
}

/// A text that spans point into: the deck, or one override.
#[derive(Clone, Debug)]
pub(super) struct Text {
    pub name: String,
    pub content: String,
}

/// Bytes of one of the texts. Text 0 is the deck.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub text: usize,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { span: self.clone(), key: String::new(), message: message.into(), help: None }
    }
}

/// An error on its way up the deck, gathering the dotted key that it belongs to.
#[derive(Debug)]
pub(super) struct Problem {
    span: Span,
    key: String,
    message: String,
    help: Option<String>,
}

pub(super) type Parsed<T> = Result<T, Problem>;

impl Problem {
    /// Adds the way out.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Records that the problem lies under `key`.
    pub fn within(self, key: &str) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { key: format!("{key}{dot}{}", self.key), ..self }
    }

    /// Shows the line on which the span starts.
    pub fn render(self, texts: &[Text]) -> DeckError {
        let Text { name, content } = &texts[self.span.text];
        let boundary = |at: usize| {
            (0..=at.min(content.len())).rev().find(|&i| content.is_char_boundary(i)).unwrap_or(0)
        };
        let start = boundary(self.span.bytes.start);
        let first = content[..start].rfind('\n').map_or(0, |i| i + 1);
        let last = content[start..].find('\n').map_or(content.len(), |i| start + i);
        let end = boundary(self.span.bytes.end).clamp(start, last);
        let snippet = Snippet::source(&content[first..last])
            .path(name)
            .line_start(1 + content[..first].matches('\n').count())
            .annotation(AnnotationKind::Primary.span(start - first..end - first));

        let colon = if self.key.is_empty() { "" } else { ": " };
        let title = Level::ERROR.primary_title(format!("{}{colon}{}", self.key, self.message));
        let help = self.help.map(|help| Level::HELP.message(help));
        DeckError(Renderer::plain().render(&[title.element(snippet).elements(help)]))
    }
}

/// A user's word as a message shows it: short, and with no control character left raw.
pub fn quote(word: &str) -> String {
    let mut chars = word.chars();
    let shown = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    let head: String = chars.by_ref().take(64).map(shown).collect();
    format!("`{head}{}`", if chars.next().is_some() { "..." } else { "" })
}

/// Help that names the choice nearest to `word`, or lists the choices if none is near.
pub(super) fn suggestion(word: &str, choices: &[&str]) -> Option<String> {
    if let Some(choice) = nearest(word, choices) {
        return Some(format!("did you mean {}?", quote(choice)));
    }
    let listed: Vec<_> = choices.iter().take(24).map(|choice| quote(choice)).collect();
    let more = if choices.len() > listed.len() { ", ..." } else { "" };
    (!listed.is_empty()).then(|| format!("the choices are {}{more}", listed.join(", ")))
}

/// The choice that `word` is likeliest to be a misspelling of.
pub fn nearest<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let scored = choices.iter().map(|&choice| {
        let lower = choice.to_lowercase();
        let abbreviated = word.len() >= 3 && lower.starts_with(&word);
        let edits = strsim::damerau_levenshtein(&word, &lower);
        (if abbreviated { edits.min(1) } else { edits }, choice)
    });
    let starts_otherwise = |choice: &str| choice.chars().next() != word.chars().next();
    let (edits, choice) =
        scored.min_by_key(|&(edits, choice)| (edits, starts_otherwise(choice)))?;
    let length = word.len().max(choice.len());
    // Of two letters, a changed one makes another key: Chroma's `N5` is not `m5`.
    let is_another = edits > 0 && word.len() == 2 && choice.len() == 2;
    (3 * edits <= length + 1 && !is_another).then_some(choice)
}
