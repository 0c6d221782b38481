//! Generated cases as SQL in both hosts, many to a process: as they are, and with mistakes.
//!
//! `TRANSOM_CALLS` sets how many calls each host gets.

mod mistakes;
mod spelling;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use transom::Metric;
use transom_tests::{Connection, Host};

use crate::aggregates::{CALLS, metric};
use crate::case::Case;
use crate::event_time::modelled_streams;
use crate::generate::{self, cases, filled, metrics, runner};
use crate::model::Model;
use mistakes::Mistake;
use spelling::Arguments;

const MISTAKES_PER_CASE: usize = 3;
/// How much a host may grow once it is warm. Its allocator's caches come and go by this much.
const GROWTH_BYTES: u64 = 64 << 20;

fn valid_cases() -> impl Strategy<Value = Case> {
    let any_metrics = || metrics(CALLS.to_vec());
    let cases = prop_oneof![
        3 => cases(generate::any_windows(), any_metrics()),
        1 => cases(generate::grids(), Just(Vec::new())).prop_map(filled),
        2 => modelled_streams(),
    ];
    cases.prop_map(|mut case| {
        case.rows.truncate(30);
        let has_sql = |metric: &Metric| !metric.name.contains("collect");
        case.query.metrics.retain(has_sql);
        // Keeps the firings of one window apart when rows are sorted as text.
        case.query.metrics.insert(0, metric("count()"));
        case
    })
}

/// What is wrong with the hosts' results, if anything.
fn check_valid(hosts: &mut [Connection; 2], case: &Case, call: &Arguments) -> Option<String> {
    let expected = spelling::result(case, &Model::bounded(case).emitted());
    Host::ALL.iter().zip(hosts).find_map(|(host, connection)| {
        let problem = match connection.run(&format!("SELECT * FROM {call}")) {
            Ok(ours) if ours.rows.is_empty() && expected.rows.is_empty() => None,
            Ok(ours) => ours.difference(&expected),
            Err(error) => Some(error),
        };
        Some(format!("{host:?} against the model: {}\n{call}", problem?))
    })
}

/// A mistake may be refused or not, but hosts that accept it must give as many rows.
fn check_mistaken(hosts: &mut [Connection; 2], call: &Arguments) -> Option<String> {
    let sql = format!("SELECT count(*) FROM (SELECT * FROM {call} LIMIT 10000) AS windows");
    let [duckdb, datafusion] = hosts.each_mut().map(|host| host.run(&sql).ok());
    Some(format!("the hosts disagree: {}\n{call}", duckdb?.difference(&datafusion?)?))
}

#[test]
#[ignore = "needs the hosts, which `make test` builds"]
fn generated_calls_agree_with_the_model_or_are_refused() {
    let calls = std::env::var("TRANSOM_CALLS").map_or(600, |calls| calls.parse().unwrap());
    let rounds = usize::div_ceil(calls, 1 + MISTAKES_PER_CASE);
    let strategy = (valid_cases(), proptest::collection::vec(Mistake::any(), MISTAKES_PER_CASE));
    let (mut runner, mut hosts) = (runner(), Host::ALL.map(Connection::open));
    let (mut problems, mut warm) = (Vec::new(), [0; 2]);
    for round in 0..rounds {
        let (case, mistakes) = strategy.new_tree(&mut runner).unwrap().current();
        let (table, call) = (spelling::table(&case), Arguments::new(&case));
        hosts.iter_mut().for_each(|host| drop(host.execute(&table)));
        let mut found = Vec::from_iter(check_valid(&mut hosts, &case, &call));
        found.extend(mistakes.iter().filter_map(|it| check_mistaken(&mut hosts, &it.make(&call))));
        problems.extend(found.iter().map(|problem| format!("{problem}\n{table}\n")));
        if round == rounds / 4 {
            warm = hosts.each_ref().map(Connection::resident_bytes);
        }
    }
    let last = hosts.each_ref().map(Connection::resident_bytes);
    println!("{calls} calls in each host. Bytes in use after a quarter: {warm:?}, then {last:?}");
    assert!(problems.is_empty(), "{} problems:\n{}", problems.len(), problems.join("\n"));
    assert!(last.iter().zip(warm).all(|(&last, warm)| last < warm + GROWTH_BYTES), "a host leaks");
}
