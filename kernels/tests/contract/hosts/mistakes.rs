//! Ways to get a call wrong.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::spelling::Arguments;

const OPTIONS: &str = "shift by metrics filter closed origin align timezone hours sub_window slide \
    fill fill_from fill_to fill_limit watermark key_watermark lateness resolution emit update_every \
    flush on_late max_ahead key_ttl idle_timeout colour";

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "NULL", "''", "' '", "0", "1", "-1", "3", "1.5", "1e308", "true", "false", "[]", "[NULL]", "[1, 1]",
    "[2, 1]", "[[1, 2], [2]]", "[0, 9223372036854775807]", "9223372036854775807", "-9223372036854775807",
    "'0s'", "'-1h'", "'2 hours'", "'1 day'", "'1 month'", "'1 month 1 day'", "'1M'", "'292 years'",
    "'2000000 months'", "'9223372036854775807 seconds'", "INTERVAL '1 day'", "'infinite'",
    "'24:00'", "'25:00'", "'0000-01-01'", "'9999-12-31 23:59:59.999999999'", "'1970-02-30'",
    "DATE '1970-01-02'", "['09:00-09:00']", "['22:00-02:00', '01:00-03:00']", "['0s', '1 hour']",
    "'Mars/Olympus'", "'Australia/Lord_Howe'", "'right'", "'late'", "'updates'", "'linear'", "'prev(m9)'",
    "'t'", "'ts'", "'k, k'", "'*'", "'count(*)'", "'sum(ts)'", "'median(k, 2)'", "'k > 1'", "'['",
    "''''", "'\"'", "'k; DROP TABLE t'", "'k --'", "'k /*'", "') --'", "'(SELECT 1)'", "'窗口'",
];

const FRAGMENTS: &[&str] =
    &["", "(", ")", ",", ";", "*", " DISTINCT ", " OVER ()", " AS ", "\"", "''", "-", "9", "窗"];

#[derive(Clone, Debug)]
pub enum Mistake {
    Omit(Index),
    Replace(Index, &'static str),
    Add(&'static str, &'static str),
    /// Puts a fragment in place of a character inside an argument.
    Mistype(Index, Index, &'static str),
}

impl Mistake {
    pub fn any() -> impl Strategy<Value = Self> {
        let options = select(OPTIONS.split_whitespace().collect::<Vec<_>>());
        prop_oneof![
            1 => any::<Index>().prop_map(Self::Omit),
            3 => (any::<Index>(), select(VALUES)).prop_map(|(at, value)| Self::Replace(at, value)),
            5 => (options, select(VALUES)).prop_map(|(name, value)| Self::Add(name, value)),
            2 => (any::<[Index; 2]>(), select(FRAGMENTS))
                .prop_map(|([argument, at], fragment)| Self::Mistype(argument, at, fragment)),
        ]
    }

    pub fn make(&self, call: &Arguments) -> Arguments {
        let mut call = call.clone();
        match *self {
            Self::Omit(at) => drop(call.values.remove(at.index(call.values.len()))),
            Self::Replace(at, value) => at.get_mut(&mut call.values).1 = value.to_owned(),
            Self::Add(name, value) => call.values.push((Some(name), value.to_owned())),
            Self::Mistype(argument, at, fragment) => {
                let value = &mut argument.get_mut(&mut call.values).1;
                let mut text = value.trim_matches('\'').replace('\'', "\"") + " ";
                let at = at.index(text.len());
                text.replace_range(at..=at, fragment);
                *value = format!("'{text}'");
            }
        }
        call
    }
}
