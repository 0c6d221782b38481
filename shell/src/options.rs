//! The `OPTIONS` of streams and jobs.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::Value;
use transom_datafusion::transom;

use crate::secrets;

/// Options by lowercase name. Each is taken by the part that it is for, and none may be left.
#[derive(Clone, Default)]
pub(crate) struct Options {
    left: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl Options {
    /// As in DataFusion, a name may have `format.` before it.
    pub fn new(entries: impl IntoIterator<Item = (String, Value)>) -> Result<Self> {
        let mut left = BTreeMap::new();
        for (name, value) in entries {
            let name = name.trim().to_lowercase();
            let name = name.strip_prefix("format.").unwrap_or(&name);
            let value = value.clone().into_string().unwrap_or_else(|| value.to_string());
            if left.insert(name.to_owned(), value).is_some() {
                return plan_err!("the option '{name}' is given twice");
            }
        }
        Ok(Self { left, known: Vec::new() })
    }

    /// The options as SQL, without secrets.
    pub fn listed(&self) -> String {
        let entry = |(name, value): (&String, &String)| {
            let value = if secrets::is_secret(name) { secrets::HIDDEN } else { value };
            format!("{} {}", quoted(name), quoted(value))
        };
        self.left.iter().map(entry).collect::<Vec<_>>().join(", ")
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.left.remove(name)
    }

    /// An option that `parse` reads. If it cannot, the message says what is `expected`.
    pub fn parsed<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let parse = |text: String| {
            parse(&text).ok_or_else(|| {
                plan_datafusion_err!("the option '{name}' is {}; write {expected}", quoted(&text))
            })
        };
        self.text(name).map(parse).transpose()
    }

    /// One of some words, in any case.
    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        words: &[(&str, T)],
    ) -> Result<Option<T>> {
        let expected = words.iter().map(|(word, _)| quoted(word)).collect::<Vec<_>>().join(" or ");
        self.parsed(name, &expected, |text| {
            let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
            found.map(|&(_, value)| value)
        })
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    pub fn count(&mut self, name: &'static str) -> Result<Option<usize>> {
        let parse = |text: &str| text.trim().parse().ok().map(NonZeroUsize::get);
        self.parsed(name, "a whole number above 0", parse)
    }

    pub fn duration(&mut self, name: &'static str) -> Result<Option<Duration>> {
        let parse = |text: &str| match text.parse().ok()? {
            transom::Duration::Integer(0) => Some(Duration::ZERO),
            transom::Duration::Interval { months: 0, nanos } => {
                nanos.try_into().ok().map(Duration::from_nanos)
            }
            _ => None,
        };
        self.parsed(name, "a duration, such as '250ms' or '10 seconds'", parse)
    }

    pub fn byte(&mut self, name: &'static str) -> Result<Option<u8>> {
        let parse = |text: &str| match text.as_bytes() {
            b"\\t" => Some(b'\t'),
            &[byte] => Some(byte).filter(|byte| !b"\r\n".contains(byte)),
            _ => None,
        };
        self.parsed(name, "one ASCII character, or \\t for a tab", parse)
    }

    /// All those whose names start with `prefix`, without it.
    pub fn prefixed(&mut self, prefix: &str) -> Vec<(String, String)> {
        let taken = self.left.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].to_owned(), value)).collect()
    }

    /// Refuses any option that was not taken.
    pub fn finish(self) -> Result<()> {
        let Some(name) = self.left.keys().next() else { return Ok(()) };
        match self.known.iter().find(|known| strsim::damerau_levenshtein(name, known) <= 2) {
            Some(known) => plan_err!("unknown option '{name}'. Did you mean '{known}'?"),
            None => plan_err!("unknown option '{name}'; here there are {}", self.known.join(", ")),
        }
    }
}

/// `text` as a SQL string.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Reads `10G`, `10gb`, `10 GiB` and plain numbers of bytes.
pub fn parse_size(text: &str) -> Option<usize> {
    let upper = text.replace(' ', "").to_uppercase();
    let size = upper.trim_end_matches('B').trim_end_matches('I');
    size.parse().or_else(|_| SessionContext::parse_capacity_limit("size", size)).ok()
}
