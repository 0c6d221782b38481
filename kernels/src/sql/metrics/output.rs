//! Writes the kernel's metrics and the final select list, with empty windows filled.
//!
//! A rule applies to a metric's final value. The kernel can fill only a bare aggregate. For an
//! expression it gives the neighbouring windows' aggregates, and the expression is evaluated on those.

use std::collections::HashMap;

use super::fill::{Rule, Rules};
use super::{Aggregate, BOUNDS, Resolver, Selected};
use crate::sql::columns::Names;
use crate::sql::syntax::{Token, Use, print, quote_name, quote_text, rewrite};
use crate::sql::{Column, Value};
use crate::{Fill, Filling, Literal, Metric, Result};

/// An aggregate that the host computes, over rows that the kernel collects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostAggregate {
    /// The column by which [`Call::after`](crate::sql::Call::after) refers to its value.
    pub name: String,
    /// The function's name, as typed.
    pub function: String,
    /// One call over [`columns`](Self::columns). If the host does not know what kind of function
    /// that is, it may be a scalar function around aggregates, keys and bounds, or be invalid.
    pub sql: String,
    /// The kernel's column that holds each window's rows, as a list of structs.
    pub rows: String,
    /// The names of the structs' fields, in order. Never empty.
    pub columns: Vec<String>,
}

#[derive(Default)]
pub struct Output {
    pub metrics: Vec<Metric>,
    pub host_aggregates: Vec<HostAggregate>,
    pub columns: Vec<Column>,
    /// Whether `columns` read the kernel's fill markers.
    pub markers: bool,
}

pub fn output(resolver: Resolver, fill: Option<&Value>) -> Result<Output> {
    let Resolver { host, inputs, aggregates, selected, .. } = resolver;
    let rules = fill.map(|fill| Rules::new(fill, &selected, host.dialect)).transpose()?;
    let mut writer = Writer {
        aggregates: aggregates.iter().map(|a| (a.metric.name.as_str(), a)).collect(),
        selected: &selected,
        names: &mut inputs.names,
        variants: HashMap::new(),
        output: Output::default(),
    };
    for (index, Selected { name, expression }) in selected.iter().enumerate() {
        let rule = match &rules {
            Some(Rules::Each(rules)) => Some(&rules[index]),
            Some(Rules::Shared(rule)) if writer.takes_shared_rule(expression)? => Some(rule),
            _ => None,
        };
        let sql = match rule {
            Some(rule) => writer.filled(expression, rule)?,
            None => writer.evaluated(expression, &Fill::Empty)?,
        };
        writer.output.columns.push(Column { name: name.clone(), sql });
    }
    Ok(writer.output)
}

struct Writer<'a> {
    aggregates: HashMap<&'a str, &'a Aggregate>,
    selected: &'a [Selected],
    names: &'a mut Names,
    /// For each aggregate, the column that holds it under each fill.
    variants: HashMap<&'a str, Vec<(Fill, String)>>,
    output: Output,
}

impl<'a> Writer<'a> {
    fn aggregate(&self, column: &Token) -> Option<&'a Aggregate> {
        self.aggregates.get(column.identifier()?).copied()
    }

    /// The kernel's aggregate that is the whole expression.
    fn bare(&self, expression: &[Token]) -> Option<&'a Aggregate> {
        let [only] = expression else { return None };
        match only.inside('(') {
            Some(inner) => self.bare(inner),
            None => self.aggregate(only).filter(|aggregate| aggregate.host.is_none()),
        }
    }

    /// Counts are 0 in an empty window, and keys and bounds are still known there.
    fn takes_shared_rule(&self, expression: &[Token]) -> Result<bool> {
        let mut aggregates = false;
        rewrite(expression, &mut |used| {
            aggregates |= matches!(used, Use::Column(column) if self.aggregate(column).is_some());
            Ok(None)
        })?;
        Ok(aggregates && !self.bare(expression).is_some_and(|aggregate| aggregate.counts))
    }

    fn filled(&mut self, expression: &[Token], rule: &Rule) -> Result<String> {
        let by_kernel = match rule {
            Rule::Null => Some(Fill::Null),
            Rule::Constant(constant) => Some(Fill::Constant(constant.clone())),
            Rule::Digits(digits) => Some(Fill::Constant(Literal::Text(digits.clone()))),
            Rule::Previous => Some(Fill::Previous),
            Rule::Linear => Some(Fill::Linear),
            Rule::PreviousOf(_) => None,
        };
        if let Some(fill) = by_kernel.filter(|_| self.bare(expression).is_some()) {
            return self.evaluated(expression, &fill);
        }
        self.output.markers = true;
        let [filled, has_previous, fraction] =
            [Filling::FILLED, Filling::HAS_PREVIOUS, Filling::FRACTION].map(quote_name);
        // In a window with rows, every fill gives the window's own aggregates.
        let fill =
            if matches!(rule, Rule::Previous | Rule::Linear) { Fill::Previous } else { Fill::Null };
        let own = self.evaluated(expression, &fill)?;
        // A cast to the metric's own type would round a fraction for an integer metric, and each
        // host in its own way. So the number widens the type, and is then read from its digits.
        let widening = |digits: &str, number: &str| {
            format!("ELSE cast_to_type('{digits}', CASE WHEN true THEN {own} ELSE {number} END) ")
        };
        let otherwise = match rule {
            Rule::Null => String::new(),
            Rule::Digits(digits) => widening(digits, digits),
            Rule::Constant(Literal::Float(number)) if number.fract().abs() > 0.0 => {
                widening(&number.to_string(), &format!("{number:?}"))
            }
            Rule::Constant(constant) => format!("ELSE cast_to_type({}, {own}) ", sql_of(constant)),
            Rule::Previous => {
                return Ok(format!("CASE WHEN NOT {filled} OR {has_previous} THEN {own} END"));
            }
            Rule::PreviousOf(index) => {
                let other = self.evaluated(&self.selected[*index].expression, &Fill::Previous)?;
                format!("WHEN {has_previous} THEN cast_to_type({other}, {own}) ")
            }
            Rule::Linear => {
                let next = self.evaluated(expression, &Fill::Next)?;
                let [from, to] = [own, next].map(|value| format!("CAST({value} AS DOUBLE)"));
                return Ok(format!(
                    "CASE WHEN NOT {filled} THEN {from} ELSE {from} + ({to} - {from}) * {fraction} END"
                ));
            }
        };
        Ok(format!("CASE WHEN NOT {filled} THEN {own} {otherwise}END"))
    }

    /// The expression over aggregates that the kernel fills by `fill`, and their window's bounds.
    fn evaluated(&mut self, expression: &[Token], fill: &Fill) -> Result<String> {
        let bounds = match fill {
            Fill::Previous => [Filling::PREVIOUS_START, Filling::PREVIOUS_END],
            Fill::Next => [Filling::NEXT_START, Filling::NEXT_END],
            _ => BOUNDS,
        };
        let tokens = rewrite(expression, &mut |used| {
            let Use::Column(column) = used else { return Ok(None) };
            if let Some(bound) = BOUNDS.iter().position(|&name| column.identifier() == Some(name)) {
                return Ok(Some(Token::name(bounds[bound])));
            }
            Ok(self.aggregate(column).map(|aggregate| Token::name(&self.variant(aggregate, fill))))
        })?;
        Ok(print(&tokens))
    }

    fn variant(&mut self, aggregate: &'a Aggregate, fill: &Fill) -> String {
        let base = &aggregate.metric.name;
        let variants = self.variants.entry(base).or_default();
        if let Some((_, name)) = variants.iter().find(|(known, _)| known == fill) {
            return name.clone();
        }
        let name = if variants.is_empty() { base.clone() } else { self.names.claim(base) };
        variants.push((fill.clone(), name.clone()));
        let mut metric =
            Metric { name: name.clone(), fill: fill.clone(), ..aggregate.metric.clone() };
        if let Some((sql, function)) = aggregate.host.clone() {
            metric.name = self.names.claim(&format!("rows of {name}"));
            let (name, rows, columns) = (name.clone(), metric.name.clone(), metric.args.clone());
            self.output.host_aggregates.push(HostAggregate { name, function, sql, rows, columns });
        }
        self.output.metrics.push(metric);
        name
    }
}

fn sql_of(constant: &Literal) -> String {
    match constant {
        Literal::Bool(flag) => flag.to_string(),
        Literal::Integer(number) => number.to_string(),
        Literal::Float(number) if number.is_finite() => format!("{number:?}"),
        Literal::Float(number) => quote_text(&number.to_string()),
        Literal::Text(text) => quote_text(text),
    }
}
