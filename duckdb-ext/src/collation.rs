//! Values that DuckDB does not compare by their bytes: collated strings, intervals (one day equals
//! 24 hours), bit strings, times with an offset, and anything that holds them.
//!
//! Each column that a kernel compares comes with a companion, `transom_collate(column)`. For these
//! types it is a blob that compares as DuckDB would, and the query is changed to compare that. For
//! all others it is a constant that nothing reads.

use std::sync::OnceLock;

use arrow_array::{Array, BinaryViewArray};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, SortOptions};
use transom::{Error, Fill, Function, Metric, Query, Result};

use crate::bridge::ColumnType;
use crate::ffi::{
    Arguments, Context, Extension, LogicalType, ScalarFunction, TypeId, Value, Vector,
};

pub fn register(extension: &Extension) -> Result<()> {
    extension.add_scalar("transom_collate", Collate)
}

/// How DuckDB compares a type's values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    /// As the kernels do.
    Plain,
    /// As the kernels compare the companion.
    Collated,
    /// By the rules of a language. The API gives the companion for equality, but not for order.
    Linguistic,
}

impl Comparison {
    pub fn of(logical: &LogicalType, context: Context) -> Result<Self> {
        let strictest = |count: usize| {
            (0..count).try_fold(Self::Plain, |strictest, index| {
                Ok(strictest.max(Self::of(&logical.child(index)?, context)?))
            })
        };
        match logical.id()? {
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR => {
                let collation = match logical.parameter_count()? {
                    0 => context.setting("default_collation")?,
                    _ => logical.parameter(0)?.1.to_text()?,
                };
                let of_part = |part| match part {
                    "" | "binary" | "c" | "posix" => Self::Plain,
                    "nocase" | "noaccent" | "nfc" => Self::Collated,
                    _ => Self::Linguistic,
                };
                Ok(collation.to_lowercase().split('.').map(of_part).fold(Self::Plain, Ord::max))
            }
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_INTERVAL
            | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TIME_TZ
            | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIT => Ok(Self::Collated),
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_LIST | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_ARRAY => {
                strictest(1)
            }
            TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_STRUCT | TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_TUPLE => {
                strictest(logical.parameter_count()?)
            }
            _ => Ok(Self::Plain),
        }
    }
}

/// What a metric does with the values of one of its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// Tells them apart.
    Equality,
    /// Orders them.
    Order,
    /// Returns the least or greatest, as this aggregate does of two columns.
    Extreme(&'static str),
    /// Returns one of them in some other way.
    Rank,
}

/// The argument whose values a metric compares, if any.
fn compared_argument(metric: &Metric) -> Option<(usize, Use)> {
    let Function::Builtin(name) = &metric.function else { return None };
    Some(match transom::aggregate::signature(name)?.name.to_ascii_lowercase().as_str() {
        "count_distinct" | "nunique" => (0, Use::Equality),
        "imin" | "imax" => (0, Use::Order),
        "arg_min" | "arg_max" => (1, Use::Order),
        "min" => (0, Use::Extreme("arg_min")),
        "max" => (0, Use::Extreme("arg_max")),
        "mode" | "quantile_disc" | "searchk" => (0, Use::Rank),
        _ => return None,
    })
}

/// Whether the query compares the values of this column.
pub fn is_compared(query: &Query, column: &str) -> bool {
    query.by.iter().any(|key| key == column)
        || query.metrics.iter().any(|metric| {
            let argument = compared_argument(metric).and_then(|(index, _)| metric.args.get(index));
            argument.is_some_and(|argument| argument == column)
                || metric.order_by.iter().any(|key| key.column == column)
        })
}

/// Makes `query` compare `companion` wherever it compared `column`.
///
/// If the column is a key, the result is the metrics that now give the key's spelling, of which the
/// first that is not NULL counts.
pub fn substitute(
    query: &mut Query,
    column: &str,
    companion: &str,
    comparison: Comparison,
) -> Result<Vec<String>> {
    for metric in &mut query.metrics {
        let compared = compared_argument(metric).filter(|&(index, _)| metric.args[index] == column);
        let is_sort_key = metric.order_by.iter().any(|key| key.column == column);
        let is_ordered = is_sort_key || compared.is_some_and(|(_, how)| how != Use::Equality);
        if compared.is_some_and(|(_, how)| how == Use::Rank)
            || is_ordered && comparison == Comparison::Linguistic
        {
            return Err(Error::Invalid(format!(
                "`{}` cannot follow the rules by which DuckDB compares `{column}`. Give it a plain \
                 value, such as x COLLATE \"C\", icu_sort_key(x, 'de') or epoch(x)",
                metric.name
            )));
        }
        for key in metric.order_by.iter_mut().filter(|key| key.column == column) {
            key.column = companion.to_owned();
        }
        match compared {
            Some((_, Use::Extreme(function))) => {
                metric.function = Function::Builtin(function.to_owned());
                metric.args.push(companion.to_owned());
            }
            Some((index, _)) => metric.args[index] = companion.to_owned(),
            None => {}
        }
    }
    Ok(substitute_key(query, column, companion))
}

fn substitute_key(query: &mut Query, column: &str, companion: &str) -> Vec<String> {
    let Some(key) = query.by.iter_mut().find(|key| *key == column) else { return Vec::new() };
    *key = companion.to_owned();
    // An empty window has no spelling of its own, and before a key's first row no previous one.
    let fills = match &query.fill {
        None => vec![Fill::Empty],
        Some(filling) if filling.from.is_none() => vec![Fill::Previous],
        Some(_) => vec![Fill::Previous, Fill::Next],
    };
    let spelling = |(index, fill)| {
        let name = format!("{companion}_{index}");
        query.metrics.push(Metric::new(&name, "min", &[column]).with_fill(fill));
        name
    };
    fills.into_iter().enumerate().map(spelling).collect()
}

/// `transom_collate(value)`. DuckDB normalises the argument after the return type is settled.
struct Collate;

struct Bound {
    blob: ColumnType,
    unused: Value,
    /// Only the result's type tells, since binding sees the argument as it was normalised.
    is_plain: OnceLock<bool>,
}

impl ScalarFunction for Collate {
    type Bound = Bound;
    const COLLATES: bool = true;

    fn return_type(&self, arguments: Arguments, context: Context) -> Result<LogicalType> {
        arguments.expect(1)?;
        let id = match Comparison::of(&arguments.logical_type(0)?, context)? {
            Comparison::Plain => TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BIGINT,
            _ => TypeId::DUCKDB_V2_LOGICAL_TYPE_ID_BLOB,
        };
        LogicalType::simple(context, id)
    }

    fn bind(&self, _: Arguments, context: Context) -> Result<Bound> {
        Ok(Bound {
            blob: ColumnType::for_arrow(context, &DataType::Binary)?,
            unused: Value::integer(context, 0)?,
            is_plain: OnceLock::new(),
        })
    }

    fn run(&self, bound: &Bound, arguments: &[Vector], result: Vector) -> Result<()> {
        let Bound { blob, unused, is_plain } = bound;
        if is_plain.get().is_none() {
            let is_blob = result.logical_type()?.equals(blob.logical())?;
            is_plain.get_or_init(|| !is_blob);
        }
        if is_plain.get() == Some(&true) {
            return result.repeat(unused, result.rows()?);
        }
        let values = ColumnType::new(arguments[0].logical_type()?)?.read(arguments[0])?;
        let order = SortOptions { descending: false, nulls_first: false };
        let field = SortField::new_with_options(values.data_type().clone(), order);
        let rows =
            RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(&values))?;
        let key = |row| values.is_valid(row).then(|| rows.row(row).data());
        let keys: BinaryViewArray = (0..values.len()).map(key).collect();
        blob.write(&keys, result)
    }
}
