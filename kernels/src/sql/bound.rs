//! Matches arguments to a function's parameters and options.

use super::message::{abridged, suggestion};
use super::{Arguments, FUNCTIONS, FunctionInfo, Value, function};
use crate::error::invalid;
use crate::{Duration, Error, Moment, Result};

/// Flink's names for our parameters.
const SYNONYMS: &[(&str, &str)] = &[("data", "input"), ("timecol", "time"), ("offset", "shift")];

fn proper_name(typed: &str) -> String {
    let lower = typed.trim().to_ascii_lowercase();
    SYNONYMS.iter().find(|(synonym, _)| *synonym == lower).map_or(lower, |&(_, name)| name.into())
}

/// Whether the argument of this name is SQL over the input, even when it reads no column.
pub fn holds_sql(name: &str) -> bool {
    ["input", "time", "by", "metrics", "filter"].contains(&proper_name(name).as_str())
}

/// The arguments of a call, each under its proper name.
pub struct Bound<'a> {
    pub function: &'static FunctionInfo,
    values: Vec<(&'static str, &'a Value)>,
}

impl<'a> Bound<'a> {
    pub fn new(arguments: &'a Arguments) -> Result<Self> {
        let function = function(&arguments.function).ok_or_else(|| {
            let names: Vec<_> = FUNCTIONS.iter().map(|function| function.name).collect();
            unknown("window function", &arguments.function, &names, &names)
        })?;
        let options: Vec<_> = function.options().map(|option| option.name).collect();
        let names = [function.parameters, &options].concat();
        if let Some(extra) = arguments.positional.get(function.parameters.len() + 1) {
            return Err(invalid!(
                "{} is one argument too many for {}. After shift, options go by name, as in {}",
                abridged(&extra.to_string()),
                usage(function),
                function.example
            ));
        }
        let mut bound = Self { function, values: Vec::new() };
        for (name, value) in names.iter().zip(&arguments.positional) {
            bound.set(name, value)?;
        }
        for (typed, value) in &arguments.named {
            let wanted = proper_name(typed);
            let name = names.iter().find(|name| **name == wanted);
            bound.set(name.ok_or_else(|| unknown("option", typed, &names, &options))?, value)?;
        }
        Ok(bound)
    }

    fn set(&mut self, name: &'static str, value: &'a Value) -> Result<()> {
        if *value == Value::Null {
            return Ok(());
        }
        if let Some(first) = self.get(name) {
            let [first, second] = [first, value].map(|value| abridged(&value.to_string()));
            return Err(invalid!("{name} is given twice, as {first} and as {second}. Keep one"));
        }
        self.values.push((name, value));
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&'a Value> {
        self.values.iter().find(|(given, _)| *given == name).map(|&(_, value)| value)
    }

    pub fn required(&self, name: &str) -> Result<&'a Value> {
        self.get(name).ok_or_else(|| self.missing(name))
    }

    pub fn missing(&self, name: &str) -> Error {
        let (usage, example) = (usage(self.function), self.function.example);
        invalid!("{name} is missing or NULL in {usage}. For example: {example}")
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        self.get(name).map(|value| value.duration(name)).transpose()
    }

    pub fn moment(&self, name: &str) -> Result<Option<Moment>> {
        self.get(name).map(|value| value.moment(name)).transpose()
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.get(name).map(|value| value.choice(name, choices)).transpose()
    }
}

fn usage(function: &FunctionInfo) -> String {
    format!("{}({})", function.name, function.parameters.join(", "))
}

fn unknown(what: &str, typed: &str, near: &[&str], listed: &[&str]) -> Error {
    let suggestion = suggestion(typed, near.iter().copied());
    invalid!(
        "unknown {what} `{}`. {suggestion}The {what}s are {}",
        abridged(typed),
        listed.join(", ")
    )
}
