//! The columns that the host computes for the kernel, and their names.

use std::collections::{HashMap, HashSet};

use super::Dialect;
use super::message::abridged;
use super::syntax::{Token, print, quote_name, sole_column};
use crate::Error;

/// A named SQL expression for the host to evaluate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// The name, unquoted. It can hold any character.
    pub name: String,
    /// The expression.
    pub sql: String,
}

impl Column {
    pub(super) fn reference(name: &str) -> Self {
        Self { name: name.to_owned(), sql: quote_name(name) }
    }
}

/// Hands out names that are unique in any host, and readable because errors show them.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = abridged(wanted);
        while !self.0.insert(name.to_ascii_lowercase()) {
            name = format!("{name} #{}", self.0.len());
        }
        name
    }
}

/// The expressions over the input, each once.
pub struct Inputs {
    dialect: Dialect,
    pub columns: Vec<Column>,
    /// Shared with the kernel's metrics, which sit beside the keys in its output.
    pub names: Names,
    /// The complaint about the first clause that the kernels would not heed.
    pub unheeded: Option<Error>,
    by_fingerprint: HashMap<String, String>,
}

impl Inputs {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            columns: Vec::new(),
            names: Names::default(),
            unheeded: None,
            by_fingerprint: HashMap::new(),
        }
    }

    /// The name of the column that holds `expression`.
    pub fn column(&mut self, expression: &[Token]) -> String {
        let fingerprint = self.dialect.fingerprint(expression);
        if let Some(name) = self.by_fingerprint.get(&fingerprint) {
            return name.clone();
        }
        let name = self.separate_column(expression);
        self.by_fingerprint.insert(fingerprint, name.clone());
        name
    }

    /// The name of a new column that holds `expression`.
    pub fn separate_column(&mut self, expression: &[Token]) -> String {
        match sole_column(expression).and_then(|column| self.dialect.name(column)) {
            Some(name) => self.push(&name, quote_name(&name)),
            None => self.push(&print(expression), print(expression)),
        }
    }

    /// The name of some column, for what only needs to see the rows go by.
    pub fn any_column(&mut self) -> String {
        match self.columns.first() {
            Some(column) => column.name.clone(),
            None => self.push("true", "true".to_owned()),
        }
    }

    pub fn push(&mut self, wanted: &str, sql: String) -> String {
        let name = self.names.claim(wanted);
        self.columns.push(Column { name: name.clone(), sql });
        name
    }
}
