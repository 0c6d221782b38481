//! Runs every SQL example of the manual, checks what the page prints, and snapshots the results.
//!
//! A page's examples share one session. `PAGE=streams` selects `docs/streams.md`.

use std::fs;
use std::path::PathBuf;

use transom_tests::{Example, Expected, Host, Session, Table, examples, root};

/// The name of a column that marks where an example's results start.
const MARKER: &str = "next_example";

fn pages() -> Vec<(String, PathBuf)> {
    let docs = fs::read_dir(root().join("docs")).into_iter().flatten();
    let mut pages: Vec<_> = docs
        .map(|entry| entry.unwrap().path())
        .chain([root().join("README.md")])
        .filter(|path| path.exists() && path.extension().is_some_and(|end| end == "md"))
        .map(|path| (path.file_stem().unwrap().to_string_lossy().to_lowercase(), path))
        .filter(|(name, _)| std::env::var("PAGE").map_or(true, |page| page.to_lowercase() == *name))
        .collect();
    pages.sort();
    assert!(!pages.is_empty(), "there is no such page");
    pages
}

/// Runs `examples` in a new session, and gives the results of each.
fn run(host: Host, examples: &[&Example]) -> Result<Vec<Vec<Table>>, String> {
    let session = Session::default();
    let mut results: Vec<Vec<Table>> = Vec::new();
    for process in examples.chunk_by(|_, next| !next.restart) {
        let marked = |example: &&Example| format!("SELECT 1 AS {MARKER};\n{}\n", example.sql);
        for table in session.run(host, &process.iter().map(marked).collect::<String>())? {
            // Only DataFusion prints the count of rows written, and an empty result's columns vary.
            if table.columns == [MARKER] {
                results.push(Vec::new());
            } else if table.columns != ["count"] && !table.rows.is_empty() {
                results.last_mut().unwrap().push(table);
            }
        }
    }
    assert_eq!(results.len(), examples.len(), "an example lacks its last semicolon");
    Ok(results)
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Checks the examples against their page. Gives each one's results; none for an expected error.
fn check(page: &str, host: Host, examples: &[&Example]) -> Vec<Vec<Table>> {
    let succeeds = |example: &&Example| !matches!(example.expected, Expected::Error(_));
    let session: Vec<_> = examples.iter().copied().filter(succeeds).collect();
    let results = run(host, &session).unwrap_or_else(|error| panic!("{page} in {host:?}: {error}"));
    let mut results = results.into_iter();
    let outcome = |example: &&Example| {
        let place = format!("{page}, line {}, in {host:?}", example.line);
        if let Expected::Error(words) = &example.expected {
            let earlier = session.iter().take_while(|earlier| earlier.line < example.line);
            let attempt: Vec<_> = earlier.chain([example]).copied().collect();
            let error = run(host, &attempt).err().unwrap_or_else(|| panic!("{place}: no error"));
            assert!(one_line(&error).contains(&one_line(words)), "{place}: the error is {error}");
            return Vec::new();
        }
        let tables = results.next().unwrap();
        if let Some(problem) = example.expected.contradiction(tables.last()) {
            panic!("{place}: {problem}");
        }
        tables
    };
    examples.iter().map(outcome).collect()
}

/// Calls `test` with the name and the examples of each page that has some.
fn for_each_page(test: impl Fn(&str, &[Example]) + Sync) {
    // A thread for each page, so that one page's failure does not hide another's.
    std::thread::scope(|scope| {
        for (name, path) in pages() {
            let test = &test;
            let _ = scope.spawn(move || test(&name, &examples(&fs::read_to_string(path).unwrap())));
        }
    });
}

fn snapshot(host: Host) {
    for_each_page(|page, examples| {
        let examples: Vec<_> = examples.iter().filter(|one| one.hosts.contains(&host)).collect();
        let mut text = String::new();
        for (example, tables) in examples.iter().zip(check(page, host, &examples)) {
            if !tables.is_empty() {
                text += &format!("> {}\n", one_line(&example.sql));
                text.extend(tables.iter().map(|table| format!("{table}\n")));
            }
        }
        if !text.is_empty() {
            insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(format!("{page}.{}", host.name()), text);
            });
        }
    });
}

#[test]
fn duckdb() {
    snapshot(Host::DuckDb);
}

#[test]
fn datafusion() {
    snapshot(Host::DataFusion);
}

#[test]
fn the_hosts_agree() {
    for_each_page(|page, examples| {
        let [duckdb, datafusion] = Host::ALL.map(|host| {
            let runs = |one: &&Example| {
                one.hosts.contains(&host) && !matches!(one.expected, Expected::Error(_))
            };
            let examples: Vec<_> = examples.iter().filter(runs).collect();
            let results = run(host, &examples).unwrap_or_else(|error| panic!("{page}: {error}"));
            examples.into_iter().zip(results).filter(|(one, _)| one.hosts == Host::ALL)
        });
        for ((example, duckdb), (_, datafusion)) in duckdb.zip(datafusion) {
            let place = format!("{page}, line {}", example.line);
            assert_eq!(duckdb.len(), datafusion.len(), "{place}: the number of results differs");
            for (duckdb, datafusion) in duckdb.iter().zip(&datafusion) {
                assert_eq!(duckdb.difference(datafusion), None, "{place}");
            }
        }
    });
}
