//! Calls inside a call's input.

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
}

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
