//! Turns the arguments of an SQL call into a plan, the same way for every host.
//!
//! A host evaluates [`Call::before`] over the input, runs the [`Call::query`] on those columns, and
//! evaluates [`Call::after`] over the result. No schema is needed to get that far.
//!
//! ```
//! use transom::sql::{Arguments, Call, Dialect, FunctionKind, Host};
//!
//! let text = "tumble('trades', 'ts', '1m', metrics => 'sum(price * volume) / 100 AS turnover')";
//! let host = Host { dialect: Dialect::DuckDb, function_kind: &|_| FunctionKind::Unknown };
//! let call = Call::new(&Arguments::parse(text)?, host)?;
//!
//! assert_eq!(call.before[1].sql, "price * volume");
//! assert_eq!(call.query.metrics[0].name, "sum(price * volume)");
//! assert_eq!(call.after[2].sql, r#""sum(price * volume)" / 100"#);
//! # Ok::<(), transom::Error>(())
//! ```

mod arguments;
mod bound;
mod call;
mod catalog;
mod columns;
mod host;
mod input;
mod message;
mod metrics;
mod nested;
mod options;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

pub use arguments::Arguments;
pub use bound::holds_sql;
pub use call::{Call, Route};
pub use catalog::{FUNCTIONS, FunctionInfo, OPTIONS, OptionInfo, function};
pub use columns::Column;
pub use host::{Dialect, FunctionKind, Host};
pub use input::Input;
pub use metrics::HostAggregate;
pub use syntax::{quote_name, quote_text};
pub use value::Value;
