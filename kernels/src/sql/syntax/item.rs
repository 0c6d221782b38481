//! One entry of a select list.

use super::token::{Kind, Token};
use crate::Result;
use crate::error::invalid;
use crate::sql::Dialect;
use crate::sql::message::code;
use crate::sql::syntax::print;

/// An expression and the name of its column.
pub struct Item<'a> {
    pub expression: &'a [Token],
    pub name: String,
}

impl<'a> Item<'a> {
    /// Reads `expression [[AS] name]` or `name: expression`. Without a name, the column is named
    /// as the host would name a column or field, and otherwise by the expression's text.
    pub fn new(what: &str, tokens: &'a [Token], dialect: Dialect) -> Result<Self> {
        let (expression, alias) = match tokens {
            [expression @ .., keyword, alias] if keyword.is("as") => (expression, Some(alias)),
            [alias, colon, expression @ ..] if colon.is(":") => (expression, Some(alias)),
            [expression @ .., alias] if ends_with_alias(tokens) => (expression, Some(alias)),
            _ => (tokens, None),
        };
        let name = match (alias, expression) {
            (_, []) => None,
            (None, [.., last]) if last.is("as") => None,
            (Some(Token { kind: Kind::Text(name), .. }), _) => Some(name.clone()),
            (Some(alias), _) => dialect.name(alias),
            (None, [.., last]) if is_path(expression) => dialect.name(last),
            (None, _) => Some(print(expression)),
        };
        let name = name.filter(|name| !name.is_empty()).ok_or_else(|| {
            invalid!("cannot read {} in {what}: write `expression AS name`", code(tokens))
        })?;
        Ok(Self { expression, name })
    }
}

fn is_path(tokens: &[Token]) -> bool {
    tokens
        .split(|token| token.is("."))
        .all(|part| matches!(part, [one] if one.identifier().is_some()))
}

/// Whether the last token is a name that follows a complete expression.
fn ends_with_alias(tokens: &[Token]) -> bool {
    let [before @ .., previous, last] = tokens else { return false };
    if last.identifier().is_none() || last.is_any(&["end", "isnull", "notnull", "precision", "as"])
    {
        return false;
    }
    match (&previous.kind, before.last()) {
        (Kind::Symbol(_), _) => false,
        (Kind::Word(_), None) => !previous.is("not"),
        (Kind::Word(_), Some(earlier)) => {
            previous.is_any(&["end", "null", "nulls"]) || matches!(earlier.kind, Kind::Symbol(_))
        }
        (_, earlier) => !earlier.is_some_and(|word| word.is("interval")),
    }
}
