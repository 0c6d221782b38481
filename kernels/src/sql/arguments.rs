//! A call's arguments as they were written.

use std::fmt;
use std::ops::ControlFlow;

use sqlparser::ast::{self, FunctionArg, VisitMut, VisitorMut};

use super::Value;
use super::message::{code, shown};
use super::syntax::{Token, lex, quote_name, quote_text, split};
use crate::Result;
use crate::error::invalid;

/// A function's name and its arguments, not yet checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments {
    /// The function's name, in any case.
    pub function: String,
    /// The arguments given by position.
    pub positional: Vec<Value>,
    /// The arguments given by name, in any case.
    pub named: Vec<(String, Value)>,
}

impl Arguments {
    /// Reads a whole call, such as `tumble('trades', 'ts', INTERVAL 1 MINUTE, by => 'sym')`.
    ///
    /// Names, expressions and subqueries may be unquoted, or wrapped in `TABLE(...)` and
    /// `DESCRIPTOR(...)`. They become [`Value::Text`].
    ///
    /// # Errors
    /// If the text is not one call.
    pub fn parse(call: &str) -> Result<Self> {
        let tokens = lex("the call", call.trim().trim_end_matches(';'))?;
        let parts = match &tokens[..] {
            [name, group] => name.identifier().zip(group.inside('(')),
            _ => None,
        };
        let (function, arguments) = parts.ok_or_else(|| {
            invalid!(
                "expected one call, such as tumble('trades', 'ts', '1 minute', metrics => \
                 'count(*)'), not {}",
                shown(call.trim())
            )
        })?;
        Self::from_tokens(function, arguments)
    }

    /// Reads the arguments of a call that sqlparser has parsed, as [`parse`](Self::parse) would.
    ///
    /// # Errors
    /// If a positional argument follows a named one.
    pub fn from_ast(function: &str, arguments: &[FunctionArg]) -> Result<Self> {
        let mut arguments = arguments.to_vec();
        let ControlFlow::Continue(()) = arguments.visit(&mut Requote);
        let texts: Vec<_> = arguments.iter().map(FunctionArg::to_string).collect();
        Self::from_tokens(function, &lex("the call", &texts.join(", "))?)
    }

    fn from_tokens(function: &str, tokens: &[Token]) -> Result<Self> {
        let (mut positional, mut named) = (Vec::new(), Vec::new());
        for argument in split(tokens) {
            let name = match argument {
                [name, arrow, _, ..] if arrow.is_any(&["=>", ":=", "="]) => name.identifier(),
                _ => None,
            };
            match name {
                Some(name) => named.push((name.to_owned(), Value::from_tokens(&argument[2..]))),
                None if named.is_empty() => positional.push(Value::from_tokens(argument)),
                None => {
                    return Err(invalid!(
                        "{} follows a named argument, so it needs a name too: write name => value",
                        code(argument)
                    ));
                }
            }
        }
        Ok(Self { function: function.to_owned(), positional, named })
    }
}

/// Makes strings print exactly. sqlparser leaves a quote undoubled if it looks escaped already.
struct Requote;

impl VisitorMut for Requote {
    type Break = std::convert::Infallible;

    fn pre_visit_value(&mut self, value: &mut ast::ValueWithSpan) -> ControlFlow<Self::Break> {
        if let ast::Value::SingleQuotedString(text) = &value.value {
            value.value = ast::Value::Placeholder(quote_text(text));
        }
        ControlFlow::Continue(())
    }
}

/// Prints a call that [`Arguments::parse`] reads back with the same meaning.
impl fmt::Display for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |name: &str| match name.chars().all(|ch| ch.is_ascii_alphabetic() || ch == '_') {
            true => name.to_owned(),
            false => quote_name(name),
        };
        let given = self.named.iter().filter(|(_, value)| *value != Value::Null);
        let arguments: Vec<_> = (self.positional.iter().map(Value::to_string))
            .chain(given.map(|(option, value)| format!("{} => {value}", name(option))))
            .collect();
        write!(f, "{}({})", name(&self.function), arguments.join(", "))
    }
}
