//! Reads the `fill` option.

use super::Selected;
use crate::error::invalid;
use crate::sql::message::{abridged, nearest, shown, suggestion};
use crate::sql::syntax::{Token, lex, print, split};
use crate::sql::{Dialect, Value};
use crate::{Literal, Result};

const ALLOWED: &str = "'null', 'prev', 'prev(metric)', 'linear' or a constant such as '0'";

/// A metric's value in an empty window.
#[derive(Clone)]
pub enum Rule {
    Null,
    Constant(Literal),
    /// A number with more digits than a float holds.
    Digits(String),
    Previous,
    /// The previous value of the metric at this position.
    PreviousOf(usize),
    Linear,
}

pub enum Rules {
    /// One rule for every metric that aggregates and is not a count.
    Shared(Rule),
    Each(Vec<Rule>),
}

impl Rules {
    pub fn new(value: &Value, metrics: &[Selected], dialect: Dialect) -> Result<Self> {
        let rule = |value: &Value| rule(value, metrics, dialect);
        let rules = match value {
            Value::List(elements) => elements.iter().map(rule).collect::<Result<Vec<_>>>()?,
            Value::Text(text) => match split(&lex("fill", text).unwrap_or_default())[..] {
                [] | [_] => return rule(value).map(Self::Shared),
                ref parts => parts
                    .iter()
                    .map(|part| rule(&Value::Text(print(part))))
                    .collect::<Result<_>>()?,
            },
            _ => return rule(value).map(Self::Shared),
        };
        if rules.len() != metrics.len() {
            return Err(invalid!(
                "fill lists {} rule(s) for {} metric(s). Give one for each metric, or a single rule \
                 without a list",
                rules.len(),
                metrics.len()
            ));
        }
        Ok(Self::Each(rules))
    }
}

fn rule(value: &Value, metrics: &[Selected], dialect: Dialect) -> Result<Rule> {
    let text = match value {
        Value::Null => return Ok(Rule::Null),
        Value::Bool(flag) => return Ok(Rule::Constant(Literal::Bool(*flag))),
        Value::Integer(number) => return Ok(Rule::Constant(Literal::Integer(*number))),
        _ => value.text("fill", ALLOWED)?,
    };
    // A text constant need not be SQL.
    let tokens = lex("fill", text).unwrap_or_default();
    let is_previous = |word: &Token| word.is_any(&["prev", "previous", "ffill"]);
    if let [word, group] = &tokens[..]
        && is_previous(word)
        && let Some(name) = group.inside('(')
    {
        return position(name, metrics, dialect).map(Rule::PreviousOf);
    }
    match &tokens[..] {
        [word] if word.is("null") => Ok(Rule::Null),
        [word] if word.is("linear") => Ok(Rule::Linear),
        [word] if is_previous(word) => Ok(Rule::Previous),
        _ => match (Token::literal(&tokens), nearest(text, ["null", "prev", "linear"])) {
            (Some(literal), _) => Ok(constant(literal, text)),
            (None, None) => Ok(Rule::Constant(Literal::Text(text.to_owned()))),
            (None, Some(rule)) => Err(invalid!(
                "unknown fill rule {}. Did you mean '{rule}'? A rule is {ALLOWED}. To fill with that \
                 text, put quotes inside the string",
                shown(text)
            )),
        },
    }
}

/// The rule for `literal`, which keeps the digits of its `text` where a number would lose some.
fn constant(literal: Literal, text: &str) -> Rule {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let is_plain = digits + text.matches(['-', '.']).count() == text.len();
    match literal {
        Literal::Float(_) if is_plain && digits > f64::DIGITS as usize => {
            Rule::Digits(text.to_owned())
        }
        // A code such as 000001, which is still 1 to a metric that is a number.
        Literal::Integer(_) if is_plain && digits > 1 && text.starts_with('0') => {
            Rule::Constant(Literal::Text(text.to_owned()))
        }
        _ => Rule::Constant(literal),
    }
}

fn position(name: &[Token], metrics: &[Selected], dialect: Dialect) -> Result<usize> {
    let name = match name {
        [one] => dialect.name(one),
        _ => None,
    }
    .unwrap_or_else(|| print(name));
    let names = || metrics.iter().map(|metric| metric.name.as_str());
    names().position(|metric| dialect.fold(metric) == dialect.fold(&name)).ok_or_else(|| {
        invalid!(
            "fill takes the previous value of `{}`, which is no metric. {}The metrics are {}",
            abridged(&name),
            suggestion(&name, names()),
            abridged(&names().collect::<Vec<_>>().join(", "))
        )
    })
}
