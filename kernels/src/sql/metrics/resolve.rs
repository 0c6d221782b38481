//! Finds the aggregates in a select list, and says what each name outside them refers to.

use std::collections::HashMap;

use super::builtin::{self, Contents};
use super::{Aggregate, BOUNDS, Selected};
use crate::aggregate::{Signature, signatures};
use crate::error::invalid;
use crate::limits::{METRICS, METRICS_BYTES};
use crate::sql::columns::Inputs;
use crate::sql::message::{abridged, code, suggestion};
use crate::sql::syntax::{CallSite, Item, Token, Use, check_size, print, rewrite};
use crate::sql::{FunctionKind, Host};
use crate::{Error, Metric, Result};

/// Who computes a call.
enum Owner {
    Kernel(&'static Signature),
    HostAggregate,
    HostScalar,
    /// The host, which cannot say whether it is an aggregate.
    HostUnknown,
}

fn owner(site: &CallSite, host: Host) -> Result<Owner> {
    let signature = builtin::lookup(site.name);
    if let Some(signature) = signature
        && !builtin::belongs_to_host(site, signature)?
    {
        return Ok(Owner::Kernel(signature));
    }
    let contents = Contents::of(site);
    let has_aggregate_syntax = site.within_group
        || site.filter.is_some()
        || site.over.is_some()
        || contents.distinct
        || !contents.order_by.is_empty();
    Ok(match (host.function_kind)(&site.name.to_ascii_lowercase()) {
        FunctionKind::Missing if signature.is_some() => {
            return Err(builtin::unsupported_form(site));
        }
        // CAST and its like look like calls, but are syntax.
        FunctionKind::Missing if !site.tokens[0].is_keyword() => {
            let public = signatures().iter().filter(|signature| builtin::is_public(signature));
            let names = public.flat_map(|s| [s.name].into_iter().chain(s.aliases.iter().copied()));
            return Err(invalid!(
                "unknown function `{}` in {}. {}Transom's aggregates and the host's functions are \
                 allowed",
                abridged(site.name),
                code(site.tokens),
                suggestion(site.name, names)
            ));
        }
        FunctionKind::Aggregate => Owner::HostAggregate,
        FunctionKind::Unknown if signature.is_some() || has_aggregate_syntax => {
            Owner::HostAggregate
        }
        FunctionKind::Unknown => Owner::HostUnknown,
        FunctionKind::Scalar | FunctionKind::Missing => Owner::HostScalar,
    })
}

/// The text of the first aggregate in `expression`. Window functions are none.
fn find_aggregate(expression: &[Token], host: Host) -> Result<Option<String>> {
    let mut found = None;
    rewrite(expression, &mut |used| {
        if let Use::Call(site) = used
            && found.is_none()
            && matches!(owner(site, host)?, Owner::Kernel(_) | Owner::HostAggregate)
        {
            found = Some(code(site.tokens));
        }
        Ok(None)
    })?;
    Ok(found)
}

/// Checks that the argument `what` is computed from each row alone.
pub fn check_per_row(what: &str, expression: &[Token], host: Host) -> Result<()> {
    refuse_expansion(what, expression)?;
    find_aggregate(expression, host)?.map_or(Ok(()), |aggregate| {
        Err(invalid!(
            "{what} is computed for each row, so it cannot hold {aggregate}. Put that in metrics, or \
             in the input query"
        ))
    })
}

/// Refuses calls that give several rows or columns, which would upset the other expressions.
fn refuse_expansion(what: &str, expression: &[Token]) -> Result<()> {
    let refuse = &mut |used: Use| match used {
        Use::Call(site) if site.tokens[0].is_any(&["unnest", "unlist", "columns"]) => {
            Err(invalid!(
                "{} in {what} gives several rows or columns for one. Put it in a query of its own",
                code(site.tokens)
            ))
        }
        _ => Ok(None),
    };
    rewrite(expression, refuse).map(drop)
}

/// What a name outside any aggregate stands for.
struct Meaning {
    token: Token,
    is_metric: bool,
}

/// Builds the select list, entry by entry.
pub struct Resolver<'a> {
    pub(super) host: Host<'a>,
    pub(super) inputs: &'a mut Inputs,
    pub(super) aggregates: Vec<Aggregate>,
    pub(super) selected: Vec<Selected>,
    scope: HashMap<String, Meaning>,
    by_fingerprint: HashMap<String, String>,
    text_length: usize,
}

impl<'a> Resolver<'a> {
    /// Starts with the bounds and `keys` in scope, each a name and the kernel's column.
    pub fn new(host: Host<'a>, inputs: &'a mut Inputs, keys: &[(String, String)]) -> Self {
        let bounds = BOUNDS.iter().map(|&bound| (bound, bound));
        let mut scope = HashMap::new();
        for (name, column) in bounds.chain(keys.iter().map(|(a, b)| (a.as_str(), b.as_str()))) {
            let meaning = Meaning { token: Token::name(column), is_metric: false };
            scope.entry(host.dialect.fold(name)).or_insert(meaning);
        }
        let (aggregates, selected, by_fingerprint) = Default::default();
        Self { host, inputs, aggregates, selected, scope, by_fingerprint, text_length: 0 }
    }

    pub fn select(&mut self, item: Item) -> Result<()> {
        refuse_expansion("metrics", item.expression)?;
        if matches!(item.expression, [star] if star.is("*")) {
            return Err(invalid!("metrics cannot be `*`. For the input's rows, leave metrics out"));
        }
        let expression = rewrite(item.expression, &mut |used| match used {
            Use::Column(column) => self.column(column).map(Some),
            Use::Path(_) => Ok(None),
            Use::Call(site) => self.call(site),
        })?;
        check_size("metrics", &expression)?;
        self.spend(&expression)?;
        let token = match &expression[..] {
            [only] => only.clone(),
            _ => Token::parenthesised(expression.clone()),
        };
        self.scope.insert(self.host.dialect.fold(&item.name), Meaning { token, is_metric: true });
        self.selected.push(Selected { name: item.name, expression });
        check_count(self.selected.len())
    }

    /// Counts text against its limit. Metrics that reuse earlier ones can double it at each step.
    fn spend(&mut self, tokens: &[Token]) -> Result<()> {
        self.text_length += print(tokens).len();
        if self.text_length > METRICS_BYTES {
            return Err(Error::Limit(format!(
                "with earlier metrics written out where their names are used, metrics is longer than \
                 {METRICS_BYTES} bytes, which is the limit. Compute some from the result"
            )));
        }
        Ok(())
    }

    fn meaning(&self, column: &Token) -> Option<&Meaning> {
        let dialect = self.host.dialect;
        self.scope.get(&dialect.fold(&dialect.name(column)?))
    }

    fn column(&mut self, column: &Token) -> Result<Token> {
        let name = abridged(column.identifier().unwrap_or_default());
        let token = self.meaning(column).map(|meaning| meaning.token.clone()).ok_or_else(|| {
            let mut known: Vec<_> = self.scope.keys().map(String::as_str).collect();
            known.sort_unstable();
            invalid!(
                "`{name}` in metrics is outside any aggregate, and is not a key, a bound or an earlier \
                 metric. {}Add it to by, or aggregate it, as in last({name})",
                suggestion(&name, known)
            )
        })?;
        if token.inside('(').is_some() {
            self.spend(std::slice::from_ref(&token))?;
        }
        Ok(token)
    }

    fn call(&mut self, site: &CallSite) -> Result<Option<Token>> {
        let owner = owner(site, self.host)?;
        match owner {
            Owner::HostScalar if site.over.is_some() => {
                builtin::tail(site)?;
                return Err(invalid!("{} has OVER, but is no aggregate", code(site.tokens)));
            }
            Owner::HostScalar => return Ok(None),
            Owner::HostUnknown if !self.may_be_aggregate(site)? => return Ok(None),
            _ => {}
        }
        let fingerprint = self.host.dialect.fingerprint(site.tokens);
        if let Some(name) = self.by_fingerprint.get(&fingerprint) {
            return Ok(Some(Token::name(name)));
        }
        for part in [Some(site.arguments), site.filter].into_iter().flatten() {
            if let Some(inner) = find_aggregate(part, self.host)? {
                return Err(invalid!(
                    "aggregates cannot be nested, but {} holds {inner}. Compute the inner one first, \
                     in the input",
                    code(site.tokens)
                ));
            }
        }
        let mut aggregate = match owner {
            Owner::Kernel(signature) => Aggregate {
                metric: builtin::metric(site, signature, self.inputs)?,
                host: None,
                counts: signature.counts,
            },
            _ => self.host_aggregate(site, matches!(owner, Owner::HostUnknown))?,
        };
        let name = self.inputs.names.claim(&print(site.tokens));
        aggregate.metric.name.clone_from(&name);
        self.aggregates.push(aggregate);
        check_count(self.aggregates.len())?;
        let token = Token::name(&name);
        self.by_fingerprint.insert(fingerprint, name);
        Ok(Some(token))
    }

    /// Whether a call reads input columns and no metric, so that it is valid only if it aggregates.
    fn may_be_aggregate(&self, site: &CallSite) -> Result<bool> {
        let (mut reads_input, mut reads_metric) = (false, false);
        rewrite(site.tokens, &mut |used| {
            if let Use::Column(column) = used {
                let meaning = self.meaning(column);
                reads_input |= meaning.is_none();
                reads_metric |= meaning.is_some_and(|meaning| meaning.is_metric);
            }
            Ok(None)
        })?;
        Ok(reads_input && !reads_metric && find_aggregate(site.arguments, self.host)?.is_none())
    }

    /// With `outer_names`, the call may be a scalar around the aggregate, and read keys and bounds.
    fn host_aggregate(&mut self, site: &CallSite, outer_names: bool) -> Result<Aggregate> {
        let tail = builtin::tail(site)?;
        let mut call = site.tokens.to_vec();
        if let Some(over) = site.over {
            call.drain(over..over + 2);
        }
        let mut args = Vec::new();
        let call = rewrite(&call, &mut |used| {
            let path = match used {
                Use::Column(column) => std::slice::from_ref(column),
                Use::Path(path) => path,
                Use::Call(_) => return Ok(None),
            };
            if let Some(meaning) = self.meaning(&path[0]).filter(|_| outer_names) {
                return Ok((path.len() == 1).then(|| meaning.token.clone()));
            }
            let name = self.inputs.column(path);
            let token = Token::name(&name);
            if !args.contains(&name) {
                args.push(name);
            }
            Ok(Some(token))
        })?;
        if args.is_empty() {
            args.push(self.inputs.any_column());
        }
        Ok(Aggregate {
            metric: Metric { args, tail, ..Metric::new("", "collect", &[]) },
            host: Some((print(&call), site.name.to_owned())),
            counts: false,
        })
    }
}

fn check_count(count: usize) -> Result<()> {
    if count > METRICS {
        return Err(Error::Limit(format!(
            "metrics has more than {METRICS} entries or aggregates, which is the limit. Split \
             the call in two"
        )));
    }
    Ok(())
}
