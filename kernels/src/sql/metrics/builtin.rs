//! Turns a call of one of our aggregates into a [`Metric`].

use crate::aggregate::{Signature, signature};
use crate::error::invalid;
use crate::sql::Value;
use crate::sql::columns::Inputs;
use crate::sql::message::code;
use crate::sql::syntax::{CallSite, Kind, Token, lex, print, sole_column, split};
use crate::{Duration, Error, Metric, Result, SortKey};

/// Kernels that SQL reaches through other syntax. Their names stay free for users' functions.
const INTERNAL: &[&str] = &["collect", "count_distinct"];
/// Aggregates whose last argument `k` is one more value to skip.
const SKIPPING: &[&str] = &["firstNot", "lastNot", "ifirstNot", "ilastNot"];
/// Aggregates that a host may have with one more argument, to give a list of the top n.
const TOP_N: &[&str] = &["min", "max", "arg_min", "arg_max"];
/// Aggregates whose result an `ORDER BY` would change, although their kernels take none.
const ORDER_SENSITIVE: &[&str] = &["arg_min", "arg_max", "imin", "imax", "ifirstNot", "ilastNot"];
/// Aggregates that a descending `ORDER BY` would make count from the greatest value.
const RANKING: &[&str] = &["quantile", "quantile_disc", "percentile", "searchK"];
/// Names that no host has with our meaning, so that a call must never be left to the host.
const OURS_ALONE: &[&str] = &[
    "quantile",
    "sem",
    "percentile",
    "searchK",
    "nunique",
    "sum2",
    "sum3",
    "sum4",
    "wsum",
    "vwap",
    "firstNot",
    "lastNot",
    "ifirstNot",
    "ilastNot",
    "imin",
    "imax",
];

pub fn lookup(name: &str) -> Option<&'static Signature> {
    signature(name).filter(|signature| is_public(signature))
}

pub fn is_public(signature: &Signature) -> bool {
    !INTERNAL.contains(&signature.name)
}

fn among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// What stands between an aggregate's parentheses.
pub struct Contents<'a> {
    pub distinct: bool,
    arguments: Vec<&'a [Token]>,
    pub order_by: Vec<&'a [Token]>,
    ignore_nulls: bool,
}

impl<'a> Contents<'a> {
    pub fn of(site: &CallSite<'a>) -> Self {
        let mut ignore_nulls = site.ignore_nulls.unwrap_or(false);
        let mut without_nulls = |tokens: &'a [Token]| match tokens {
            [rest @ .., how, nulls] if how.is_any(&["ignore", "respect"]) && nulls.is("nulls") => {
                ignore_nulls = how.is("ignore");
                rest
            }
            _ => tokens,
        };
        let (distinct, tokens) = match site.arguments {
            [word, rest @ ..] if word.is_any(&["distinct", "all"]) => (word.is("distinct"), rest),
            tokens => (false, tokens),
        };
        let order = tokens.array_windows().position(|[a, b]| a.is("order") && b.is("by"));
        let (arguments, order_by) =
            order.map_or((tokens, &[][..]), |at| (&tokens[..at], &tokens[at + 2..]));
        let (arguments, order_by) =
            (split(without_nulls(arguments)), split(without_nulls(order_by)));
        Self { distinct, arguments, order_by, ignore_nulls }
    }
}

/// Whether the call is in a form that only the host's aggregate of that name can have.
pub fn belongs_to_host(site: &CallSite, signature: &Signature) -> Result<bool> {
    let contents = Contents::of(site);
    let is_list = |argument: &&[Token]| matches!(argument, [group] if group.inside('[').is_some());
    let foreign = site.within_group
        || (contents.distinct && signature.name != "count")
        || (!contents.order_by.is_empty()
            && !signature.takes_order
            && among(signature.name, ORDER_SENSITIVE))
        || (among(signature.name, TOP_N)
            && contents.arguments.len() == signature.columns.end() + 1)
        || (*signature.params.end() > 0 && contents.arguments.get(1).is_some_and(is_list));
    if foreign && among(site.name, OURS_ALONE) {
        return Err(unsupported_form(site));
    }
    Ok(foreign)
}

/// The error for a form of one of our aggregates that the host does not have either.
pub fn unsupported_form(site: &CallSite) -> Error {
    invalid!(
        "{} is not supported: {} takes no DISTINCT, ORDER BY, WITHIN GROUP, list or further \
         argument",
        code(site.tokens),
        site.name
    )
}

/// The kernel's metric for the call, not yet named.
pub fn metric(site: &CallSite, signature: &Signature, inputs: &mut Inputs) -> Result<Metric> {
    let contents = Contents::of(site);
    let mut arguments: Vec<_> = contents.arguments.iter().map(|tokens| tokens.to_vec()).collect();
    let function = match (signature.name, &contents.arguments[..]) {
        ("count", [_]) if contents.distinct => "count_distinct",
        ("count", [[only]]) if only.is("*") || matches!(only.kind, Kind::Number(_)) => {
            arguments.clear();
            "count"
        }
        ("first", _) if contents.ignore_nulls => "firstNot",
        ("last", _) if contents.ignore_nulls => "lastNot",
        (name, [value, skipped]) if among(name, SKIPPING) => {
            arguments = vec![null_if(value, skipped)?];
            name
        }
        (name, _) => name,
    };
    check_arguments(site, signature, &arguments)?;
    inputs.unheeded = inputs.unheeded.take().or_else(|| unheeded(site, signature, &contents));
    let (columns, constants) = arguments.split_at(arguments.len().min(*signature.columns.end()));
    let constant = |tokens: &Vec<Token>| {
        Token::literal(tokens).ok_or_else(|| {
            invalid!(
                "{} in {} must be a plain constant, such as 0.5",
                code(tokens),
                code(site.tokens)
            )
        })
    };
    let order_by = contents.order_by.iter().filter(|_| signature.takes_order);
    Ok(Metric {
        args: columns.iter().map(|column| inputs.column(column)).collect(),
        params: constants.iter().map(constant).collect::<Result<_>>()?,
        filter: site.filter.map(|condition| inputs.column(condition)),
        order_by: order_by.map(|term| sort_key(term, inputs)).collect(),
        tail: tail(site)?,
        ..Metric::new("", function, &[])
    })
}

/// The error for a clause that would change the result, if the kernel took any notice of it.
fn unheeded(site: &CallSite, signature: &Signature, contents: &Contents) -> Option<Error> {
    let descends = contents.order_by.iter().copied().flatten().any(|word| word.is("desc"));
    let way_out = match signature.name {
        _ if site.repeats_a_clause => "Give FILTER and OVER once each",
        "nunique" if contents.ignore_nulls => "Use count(DISTINCT x), which skips NULLs",
        "count" if contents.distinct && contents.arguments.is_empty() => {
            "Say what is to be distinct"
        }
        name if descends && among(name, RANKING) => {
            "Leave out ORDER BY, and count from the least value"
        }
        _ => return None,
    };
    Some(invalid!("{} is not supported. {way_out}", code(site.tokens)))
}

fn check_arguments(site: &CallSite, signature: &Signature, arguments: &[Vec<Token>]) -> Result<()> {
    let (name, call) = (site.name, code(site.tokens));
    let least = signature.columns.start() + signature.params.start();
    let most = signature.columns.end() + signature.params.end();
    let most = most + usize::from(among(signature.name, SKIPPING));
    if !(least..=most).contains(&arguments.len()) {
        let range = if least == most { least.to_string() } else { format!("{least} to {most}") };
        return Err(invalid!(
            "{name} takes {range} argument(s), but {call} has {}",
            arguments.len()
        ));
    }
    let order_by = Contents::of(site).order_by;
    let mut parts = arguments.iter().map(Vec::as_slice).chain(site.filter).chain(order_by);
    if parts.any(|part| part.iter().all(|token| token.is("*"))) {
        return Err(invalid!("{call} lacks a column or an expression. Only count takes `*`"));
    }
    Ok(())
}

/// `nullif(value, skipped)`, but always of the value's type, which DataFusion's is not.
fn null_if(value: &[Token], skipped: &[Token]) -> Result<Vec<Token>> {
    let operand = |tokens: &[Token]| match sole_column(tokens) {
        Some(_) => print(tokens),
        None => format!("({})", print(tokens)),
    };
    let (value, skipped) = (operand(value), operand(skipped));
    lex("metrics", &format!("CASE WHEN {value} = {skipped} THEN NULL ELSE {value} END"))
}

/// NULLs go last unless the term says otherwise. The hosts differ in this, and results must not.
fn sort_key(term: &[Token], inputs: &mut Inputs) -> SortKey {
    let (term, nulls_first) = match term {
        [rest @ .., nulls, place] if nulls.is("nulls") && !rest.is_empty() => {
            (rest, place.is("first"))
        }
        _ => (term, false),
    };
    let (term, descending) = match term {
        [rest @ .., way] if way.is_any(&["asc", "desc"]) && !rest.is_empty() => {
            (rest, way.is("desc"))
        }
        _ => (term, false),
    };
    SortKey { column: inputs.column(term), descending, nulls_first }
}

/// The length in `OVER (RANGE length PRECEDING)`.
pub fn tail(site: &CallSite) -> Result<Option<Duration>> {
    let Some(over) = site.over else { return Ok(None) };
    let frame = match site.tokens[over + 1].inside('(') {
        Some([range, between, frame @ .., and, current, row])
            if range.is("range")
                && between.is("between")
                && and.is("and")
                && current.is("current")
                && row.is("row") =>
        {
            frame
        }
        Some([range, frame @ ..]) if range.is("range") => frame,
        _ => &[],
    };
    match frame {
        [length @ .., preceding] if preceding.is("preceding") => {
            Value::from_tokens(length).duration("OVER (RANGE ... PRECEDING)").map(Some)
        }
        _ => Err(invalid!(
            "{} is not supported in metrics. The only OVER is that of an aggregate in a hop, as in \
             avg(price) OVER (RANGE INTERVAL '5 minutes' PRECEDING). Apply other window functions \
             to the result",
            code(site.tokens)
        )),
    }
}
