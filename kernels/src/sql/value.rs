//! The value of an argument.

use std::fmt;

use super::message::abridged;
use super::syntax::{Kind, Token, print, quote_text, split};
use crate::error::invalid;
use crate::time::DAY;
use crate::{Duration, Error, Literal, Moment, Result};

/// A constant argument, in a form that does not depend on the host.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// As an argument, the same as leaving it out.
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A whole number.
    Integer(i64),
    /// A string, or the text of a date, a time or any other number.
    Text(String),
    /// An SQL `INTERVAL`.
    Interval {
        /// Whole months.
        months: i32,
        /// Whole days.
        days: i32,
        /// The rest.
        nanos: i128,
    },
    /// A list.
    List(Vec<Value>),
}

impl Value {
    /// The value as a duration.
    ///
    /// # Errors
    /// If it is none. The message names the argument `what`.
    pub fn duration(&self, what: &str) -> Result<Duration> {
        match *self {
            Self::Integer(ticks) => Ok(Duration::Integer(ticks)),
            Self::Interval { months, days, nanos } => {
                let nanos = nanos.saturating_add(i128::from(days) * DAY);
                Ok(Duration::Interval { months, nanos })
            }
            Self::Text(ref text) => text.parse().map_err(|error| invalid!("{what}: {error}")),
            _ => Err(self.mismatch(what, "a duration, such as '5 minutes'")),
        }
    }

    /// The value as a point in time or a time of day.
    ///
    /// # Errors
    /// If it is none. The message names the argument `what`.
    pub fn moment(&self, what: &str) -> Result<Moment> {
        match self {
            Self::Integer(ticks) => Ok(Moment::Integer(*ticks)),
            Self::Text(text) => text.parse().map_err(|error| invalid!("{what}: {error}")),
            _ => Err(self.mismatch(what, "a time, such as '2025-01-06 09:30' or '09:30'")),
        }
    }

    pub(super) fn text(&self, what: &str, expected: &str) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text.trim()),
            _ => Err(self.mismatch(what, expected)),
        }
    }

    pub(super) fn count(&self, what: &str) -> Result<i64> {
        let count = match self {
            Self::Integer(count) => Some(*count),
            Self::Text(text) => text.trim().parse().ok(),
            _ => None,
        };
        count.ok_or_else(|| self.mismatch(what, "a number of rows, such as 100"))
    }

    /// The choice that the value names, in any case.
    pub(super) fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| self.is(word));
        chosen.map(|&(_, choice)| choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| quote_text(word)).collect();
            self.mismatch(what, &words.join(" or "))
        })
    }

    pub(super) fn flag(&self, what: &str) -> Result<bool> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            _ if self.is("true") || self.is("false") => Ok(self.is("true")),
            _ => Err(self.mismatch(what, "true or false")),
        }
    }

    /// Whether the value is the string `word`, in any case.
    pub(super) fn is(&self, word: &str) -> bool {
        matches!(self, Self::Text(text) if text.trim().eq_ignore_ascii_case(word))
    }

    /// The elements of a list, or else the value alone.
    pub(super) fn elements(&self) -> &[Self] {
        match self {
            Self::List(elements) => elements,
            _ => std::slice::from_ref(self),
        }
    }

    pub(super) fn mismatch(&self, what: &str, expected: &str) -> Error {
        invalid!("{what} must be {expected}, not {}", abridged(&self.to_string()))
    }

    /// The value of an argument as it is written in a call. What is no constant stays SQL text.
    pub(super) fn from_tokens(tokens: &[Token]) -> Self {
        Self::constant(tokens).unwrap_or_else(|| match tokens {
            [wrapper, group] if wrapper.is_any(&["table", "descriptor"]) => {
                Self::from_tokens(group.inside('(').unwrap_or(&tokens[1..]))
            }
            _ => Self::Text(print(tokens)),
        })
    }

    fn constant(tokens: &[Token]) -> Option<Self> {
        match Token::literal(tokens) {
            Some(Literal::Bool(flag)) => return Some(Self::Bool(flag)),
            Some(Literal::Integer(number)) => return Some(Self::Integer(number)),
            Some(Literal::Text(text)) => return Some(Self::Text(text)),
            Some(Literal::Float(_)) | None => {}
        }
        let list = |group: &Token| {
            Some(Self::List(split(group.inside('[')?).into_iter().map(Self::from_tokens).collect()))
        };
        match tokens {
            [null] if null.is("null") => Some(Self::Null),
            [group] => list(group),
            [array, group] if array.is("array") => list(group),
            [cast, group] if cast.is("cast") => {
                let mut parts = group.inside('(')?.split(|token| token.is("as"));
                Self::constant(parts.next()?)?.kept_by_cast(parts.next()?.first()?)
            }
            [_, cast, name @ ..] if cast.is("::") && name.iter().all(is_part_of_type) => {
                Self::constant(&tokens[..1])?.kept_by_cast(name.first()?)
            }
            [interval, rest @ ..] if interval.is("interval") => interval_text(rest).map(Self::Text),
            [minus, interval, rest @ ..] if minus.is("-") && interval.is("interval") => {
                match interval_text(rest)?.parse().ok()? {
                    Duration::Integer(ticks) => ticks.checked_neg().map(Self::Integer),
                    Duration::Interval { months, nanos } => Some(Self::Interval {
                        months: months.checked_neg()?,
                        days: 0,
                        nanos: nanos.checked_neg()?,
                    }),
                }
            }
            [name, rest @ .., Token { kind: Kind::Text(text), .. }]
                if name.is_any(&["date", "time", "timestamp", "timestamptz", "datetime"])
                    && rest
                        .iter()
                        .all(|word| word.is_any(&["with", "without", "time", "zone"])) =>
            {
                Self::Text(text.clone()).kept_by_cast(name)
            }
            _ => None,
        }
    }

    /// The value, unless a cast to the type `name` would drop its date or its time of day. Only a
    /// host can evaluate such a cast.
    fn kept_by_cast(self, name: &Token) -> Option<Self> {
        let is_cut = match self.moment("") {
            Ok(Moment::Local(nanos)) => name.is("time") || (name.is("date") && nanos % DAY != 0),
            Ok(Moment::Instant(_)) => name.is_any(&["date", "time"]),
            _ => false,
        };
        (!is_cut).then_some(self)
    }
}

fn is_part_of_type(token: &Token) -> bool {
    matches!(token.kind, Kind::Word(_) | Kind::Group(..))
}

/// What follows the keyword `INTERVAL`, as the text of a duration.
fn interval_text(tokens: &[Token]) -> Option<String> {
    let (amount, unit) = match tokens {
        [amount @ .., Token { kind: Kind::Word(unit), .. }] => (amount, unit.as_str()),
        _ => (tokens, ""),
    };
    let amount = match Token::literal(amount)? {
        Literal::Text(text) => text,
        Literal::Integer(number) => number.to_string(),
        Literal::Float(number) => number.to_string(),
        Literal::Bool(_) => return None,
    };
    Some(format!("{amount} {unit}").trim_end().to_owned())
}

/// Prints the value as an SQL constant.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(&quote_text(text)),
            Self::Interval { .. } => {
                write!(f, "INTERVAL '{}'", self.duration("").map_err(|_| fmt::Error)?)
            }
            Self::List(elements) => {
                let elements: Vec<_> = elements.iter().map(Self::to_string).collect();
                write!(f, "[{}]", elements.join(", "))
            }
        }
    }
}
