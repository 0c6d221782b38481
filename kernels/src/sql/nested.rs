//! Looks inside an input query, for a host that only has its text.

use super::syntax::{Kind, Token, lex, print};
use super::{Input, function};
use crate::Result;

impl Input {
    /// Writes each window function that the input's query reads from, `name(arguments)`, as
    /// `outer(inner('name', arguments))`. It is for a host that cannot nest a function in itself.
    ///
    /// # Errors
    /// If the query is not one that [`Call::new`](super::Call::new) gave.
    pub fn wrap_calls(&mut self, outer: &str, inner: &str) -> Result<()> {
        if let Self::Query(query) = self {
            let mut tokens = lex("input", query)?;
            wrap(&mut tokens, outer, inner);
            *query = print(&tokens);
        }
        Ok(())
    }

    /// If the input is `(SELECT * FROM source [WHERE condition])`, over one table, file or table
    /// function, that source and condition.
    ///
    /// # Errors
    /// As [`wrap_calls`](Self::wrap_calls).
    pub fn as_filtered_source(&self) -> Result<Option<(String, Option<String>)>> {
        let Self::Query(query) = self else { return Ok(None) };
        let tokens = lex("input", query)?;
        let rest = match tokens.first().and_then(|group| group.inside('(')) {
            Some([select, star, from, rest @ ..])
                if select.is("select") && star.is("*") && from.is("from") =>
            {
                rest
            }
            Some([from, rest @ ..]) if from.is("from") => rest,
            _ => return Ok(None),
        };
        let mut parts = rest.splitn(2, |token| token.is("where"));
        let (source, condition) = (parts.next().unwrap_or_default(), parts.next());
        let is_source = match source {
            [Token { kind: Kind::Text(_), .. }] => true,
            [name, group] => name.identifier().is_some() && group.inside('(').is_some(),
            _ => source
                .split(|token| token.is("."))
                .all(|part| matches!(part, [name] if name.identifier().is_some())),
        };
        let has_more =
            condition.unwrap_or_default().iter().any(|token| token.is_any(LATER_CLAUSES));
        Ok((is_source && !has_more).then(|| (print(source), condition.map(print))))
    }
}

/// What can follow a `WHERE` clause.
const LATER_CLAUSES: &[&str] = &[
    "select",
    "group",
    "having",
    "window",
    "qualify",
    "using",
    "tablesample",
    "order",
    "limit",
    "offset",
    "fetch",
    "for",
    "union",
    "except",
    "intersect",
];

fn wrap(tokens: &mut [Token], outer: &str, inner: &str) {
    let mut in_from = false;
    for index in 0..tokens.len() {
        let (before, rest) = tokens.split_at_mut(index);
        if let Kind::Group(_, children) = &mut rest[0].kind {
            wrap(children, outer, inner);
        }
        in_from = rest[0].is("from") || in_from && !rest[0].is_any(&["select", "group", "order"]);
        let starts_table = |token: &Token| token.is_any(&["from", "join", "lateral", ","]);
        if in_from
            && before.last().is_some_and(starts_table)
            && let [name, Token { kind: Kind::Group('(', arguments), .. }, ..] = rest
            && let Some(called) = name.identifier().and_then(function)
        {
            let first = [Kind::Text(called.name.to_owned()), Kind::Symbol(",".to_owned())];
            arguments.splice(..0, first.map(|kind| Token { kind, spaced: false }));
            *arguments = vec![Token::name(inner), Token::parenthesised(std::mem::take(arguments))];
            *name = Token::name(outer);
        }
    }
}
