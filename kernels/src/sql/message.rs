//! The recurring parts of error messages.

use super::syntax::{Token, print, quote_text};

/// Longer values are cut short, so that the rest of a message stays in sight.
const SHOWN_CHARACTERS: usize = 120;

pub fn abridged(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// A string as the user would have typed it.
pub fn shown(text: &str) -> String {
    quote_text(&abridged(text).replace('\0', "\\0"))
}

/// An expression in backticks.
pub fn code(tokens: &[Token]) -> String {
    format!("`{}`", abridged(&print(tokens)))
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = abridged(typed).to_lowercase();
    let allowed = (typed.chars().count() + 1) / 3;
    let distance = |name: &str| strsim::osa_distance(&typed, &name.to_lowercase());
    let best = candidates.into_iter().min_by_key(|name| distance(name))?;
    (distance(best) <= allowed).then_some(best)
}

/// A sentence, with a space after it, that offers the nearest candidate. Empty if none is near.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map(|name| format!("Did you mean `{name}`? ")).unwrap_or_default()
}
