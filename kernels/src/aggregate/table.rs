//! The built-in aggregates, by name.

use std::ops::RangeInclusive;

use arrow_schema::{DataType, SortOptions};

use super::{
    Accumulator, collect, count, covariance, distinct, ends, extreme, pick, position, powers,
    product, quantile, sum, variance, weighted,
};
use crate::{Literal, Result};

/// How a built-in aggregate is called.
#[derive(Debug)]
#[non_exhaustive]
pub struct Signature {
    /// Its name, in lower case.
    pub name: &'static str,
    /// Its other names, in lower case.
    pub aliases: &'static [&'static str],
    /// How many columns it reads.
    pub columns: RangeInclusive<usize>,
    /// How many constants follow them.
    pub params: RangeInclusive<usize>,
    /// Whether it counts something, and so is 0 in an empty window.
    pub counts: bool,
    /// Whether it takes an `ORDER BY`.
    pub takes_order: bool,
    pub(crate) family: Family,
}

/// Aggregates that can be answered from one state.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Family {
    pub(crate) name: &'static str,
    /// Whether it reads the rows' positions. Hosts must know before they know any type.
    pub(crate) uses_order: bool,
    pub(crate) build: fn(&Request<'_>) -> Result<Box<dyn Accumulator>>,
}

impl Family {
    pub(super) const fn new(
        name: &'static str,
        build: fn(&Request<'_>) -> Result<Box<dyn Accumulator>>,
    ) -> Self {
        Self { name, uses_order: false, build }
    }

    pub(super) const fn ordered(self) -> Self {
        Self { uses_order: true, ..self }
    }
}

/// Calls of one family over the same rows and columns.
pub(crate) struct Request<'a> {
    /// The types of the columns. None is a dictionary.
    pub(crate) types: &'a [DataType],
    pub(crate) order_by: &'a [(DataType, SortOptions)],
    /// The results to give, in this order. At least one, and no two are equal.
    pub(crate) wanted: &'a [Wanted],
}

/// One call.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wanted {
    /// Its [`Signature::name`].
    pub(crate) name: &'static str,
    pub(crate) params: Vec<Literal>,
}

impl Request<'_> {
    /// The name for messages.
    pub(super) fn name(&self) -> &'static str {
        self.wanted[0].name
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.wanted.iter().map(|wanted| wanted.name)
    }
}

/// An aggregate of one column.
const fn row(name: &'static str, aliases: &'static [&'static str], family: Family) -> Signature {
    Signature {
        name,
        aliases,
        columns: 1..=1,
        params: 0..=0,
        counts: false,
        takes_order: false,
        family,
    }
}

static TABLE: &[Signature] = &[
    Signature { columns: 0..=1, counts: true, ..row("count", &[], count::FAMILY) },
    Signature { counts: true, ..row("count_distinct", &[], distinct::FAMILY) },
    Signature { params: 0..=1, counts: true, ..row("nunique", &[], distinct::FAMILY) },
    row("sum", &[], sum::FAMILY),
    row("avg", &["mean"], sum::FAMILY),
    row("prod", &["product"], product::FAMILY),
    row("sum2", &[], powers::FAMILY),
    row("sum3", &[], powers::FAMILY),
    row("sum4", &[], powers::FAMILY),
    row("min", &[], extreme::FAMILY),
    row("max", &[], extreme::FAMILY),
    Signature { columns: 2..=2, ..row("arg_min", &["argmin", "min_by"], pick::ARG_MIN) },
    Signature { columns: 2..=2, ..row("arg_max", &["argmax", "max_by"], pick::ARG_MAX) },
    Signature { takes_order: true, ..row("first", &["first_value"], ends::FIRST) },
    Signature { takes_order: true, ..row("last", &["last_value"], ends::LAST) },
    Signature { takes_order: true, ..row("firstnot", &[], ends::FIRST_NOT) },
    Signature { takes_order: true, ..row("lastnot", &[], ends::LAST_NOT) },
    row("imin", &[], position::MIN),
    row("imax", &[], position::MAX),
    row("ifirstnot", &[], position::FIRST),
    row("ilastnot", &[], position::LAST),
    row("var", &["var_samp", "variance"], variance::FAMILY),
    row("var_pop", &[], variance::FAMILY),
    row("std", &["stddev", "stddev_samp"], variance::FAMILY),
    row("stddev_pop", &[], variance::FAMILY),
    row("sem", &[], variance::FAMILY),
    Signature { columns: 2..=2, ..row("covar", &["covar_samp"], covariance::FAMILY) },
    Signature { columns: 2..=2, ..row("covar_pop", &[], covariance::FAMILY) },
    Signature { columns: 2..=2, ..row("corr", &[], covariance::FAMILY) },
    Signature { columns: 2..=2, ..row("beta", &["regr_slope"], covariance::FAMILY) },
    Signature { columns: 2..=2, ..row("wsum", &[], weighted::FAMILY) },
    Signature { columns: 2..=2, ..row("wavg", &["vwap"], weighted::FAMILY) },
    row("median", &["med"], quantile::FAMILY),
    Signature { params: 1..=2, ..row("quantile", &["quantile_cont"], quantile::FAMILY) },
    Signature { params: 1..=2, ..row("percentile", &[], quantile::FAMILY) },
    Signature { params: 1..=1, ..row("quantile_disc", &[], quantile::FAMILY) },
    Signature { params: 1..=1, ..row("searchk", &[], quantile::FAMILY) },
    row("mode", &[], distinct::FAMILY),
    Signature { columns: 1..=usize::MAX, ..row("collect", &[], collect::FAMILY) },
];

/// Every built-in aggregate.
pub fn signatures() -> &'static [Signature] {
    TABLE
}

/// The built-in aggregate with this name or alias, in any case.
pub fn signature(name: &str) -> Option<&'static Signature> {
    let is_named = |known: &&str| known.eq_ignore_ascii_case(name);
    TABLE.iter().find(|row| is_named(&row.name) || row.aliases.iter().any(is_named))
}

/// As [`signature`], with an error that lists the names.
pub(crate) fn find(name: &str) -> Result<&'static Signature> {
    signature(name).ok_or_else(|| {
        let names: Vec<_> = TABLE.iter().map(|row| row.name).collect();
        crate::error::invalid!(
            "unknown aggregate '{name}'; the built-in ones are {}",
            names.join(", ")
        )
    })
}
