//! What a call reads.

use sqlparser::ast::Ident;

use super::syntax::{Kind, Token, is_query, lex, print, quote_name, quote_text};
use super::{Dialect, Value};
use crate::Result;

/// With one of these last, `a.b` is a file and not the table `b` of the schema `a`.
const FILE_EXTENSIONS: &[&str] = &[
    "parquet", "csv", "tsv", "json", "jsonl", "ndjson", "arrow", "arrows", "avro", "xlsx", "gz",
    "zst", "bz2", "xz",
];

/// The rows that a call reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    /// A table, view or CTE. The parts of its name are quoted, with the host's case rule applied.
    Table(Vec<Ident>),
    /// A file, or any other text that is not an SQL name.
    File(String),
    /// A query, with its parentheses.
    Query(String),
}

impl Input {
    /// The input as it would follow `FROM`.
    pub fn sql(&self) -> String {
        match self {
            Self::Table(parts) => {
                parts.iter().map(|part| quote_name(&part.value)).collect::<Vec<_>>().join(".")
            }
            Self::File(path) => quote_text(path),
            Self::Query(query) => query.clone(),
        }
    }

    pub(super) fn new(value: &Value, dialect: Dialect) -> Result<Self> {
        let expected = "a table, a file or a query in parentheses, as a string";
        let text = value.text("input", expected)?;
        let tokens = match lex("input", text) {
            Ok(tokens) => tokens,
            Err(error) if looks_like_query(text) || text.contains('\0') => return Err(error),
            // Paths need not be SQL: `data/*.parquet` opens a comment.
            Err(_) => return Ok(Self::File(text.to_owned())),
        };
        let sql = print(&tokens);
        let is_query = is_query(&tokens) && !starts_path(&tokens);
        Ok(match &tokens[..] {
            [] => return Err(value.mismatch("input", expected)),
            [group] if group.inside('(').is_some() => Self::Query(sql),
            [Token { kind: Kind::Text(path), .. }] => Self::File(path.clone()),
            [name, group] if !is_query && is_call(name, group) => {
                Self::Query(format!("(SELECT * FROM {sql})"))
            }
            _ if is_query || looks_like_query(text) => Self::Query(format!("({sql})")),
            // In `a--b.csv`, the comment is part of a path.
            _ => match table(&tokens, dialect).filter(|_| unquoted(&sql) == unquoted(text)) {
                Some(parts) => Self::Table(parts),
                None => Self::File(text.to_owned()),
            },
        })
    }
}

/// Printing changes how names are quoted.
fn unquoted(text: &str) -> String {
    text.replace(['`', '"'], "")
}

/// Whether the first word, though it may be a keyword, only starts a name such as `pivot.csv`.
fn starts_path(tokens: &[Token]) -> bool {
    match tokens {
        [first, next @ Token { kind: Kind::Symbol(_), spaced: false }, ..] => {
            !first.is("select") || next.is_any(&[".", "/", "-"])
        }
        _ => false,
    }
}

fn is_call(name: &Token, group: &Token) -> bool {
    name.identifier().is_some() && group.inside('(').is_some()
}

fn looks_like_query(text: &str) -> bool {
    let is_keyword =
        |word: &str| ["select", "with", "from"].iter().any(|k| k.eq_ignore_ascii_case(word));
    text.split_once(char::is_whitespace).is_some_and(|(first, _)| is_keyword(first))
        || (text.starts_with('(') && !text.rsplit('.').next().is_some_and(is_extension))
}

fn is_extension(word: &str) -> bool {
    FILE_EXTENSIONS.iter().any(|extension| extension.eq_ignore_ascii_case(word))
}

fn table(tokens: &[Token], dialect: Dialect) -> Option<Vec<Ident>> {
    if matches!(tokens, [_, .., Token { kind: Kind::Word(last), .. }] if is_extension(last)) {
        return None;
    }
    let part = |part: &[Token]| match part {
        [name] => Some(Ident::with_quote('"', dialect.name(name)?)),
        _ => None,
    };
    tokens.split(|token| token.is(".")).map(part).collect()
}
