//! The columns that DataFusion computes for the kernels.

use std::collections::HashSet;

use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::{named, project};

/// Named expressions over a window's input.
#[derive(Default)]
pub(crate) struct Operands {
    columns: Vec<(String, Expr)>,
    /// Every name given out, in lower case.
    names: HashSet<String>,
}

impl Operands {
    /// Adds `expr` under exactly `name`, unless that is defined already.
    pub fn define(&mut self, name: &str, expr: Expr) {
        if self.columns.iter().all(|(known, _)| known != name) {
            self.names.insert(name.to_lowercase());
            self.columns.push((name.to_owned(), expr));
        }
    }

    /// The name of the column that holds `expr`. A new one is named after `wish`.
    pub fn add(&mut self, expr: Expr, wish: &str) -> String {
        if let Some((name, _)) = self.columns.iter().find(|(_, known)| *known == expr) {
            return name.clone();
        }
        let name = self.fresh_name(wish);
        self.columns.push((name.clone(), expr));
        name
    }

    /// As [`add`](Self::add), named after the expression, so that the kernels' errors can be read.
    pub fn column(&mut self, expr: Expr) -> String {
        let wish = expr.qualified_name().1;
        self.add(expr, &wish)
    }

    /// `wish`, numbered if that name is taken.
    pub fn fresh_name(&mut self, wish: &str) -> String {
        let (mut name, mut number) = (wish.to_owned(), 0);
        while !self.names.insert(name.to_lowercase()) {
            number += 1;
            name = format!("{wish}:{number}");
        }
        name
    }

    pub fn project(&self, input: LogicalPlan) -> Result<LogicalPlan> {
        project(input, self.columns.iter().map(|(name, expr)| named(expr.clone(), name)))
    }
}
