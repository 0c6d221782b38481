//! Printed results, in one spelling for both hosts.

use std::fmt;

use jiff::{Timestamp, civil};

/// A result, with its rows sorted.
#[derive(Clone, Debug)]
pub struct Table {
    /// The column names.
    pub columns: Vec<String>,
    /// The values as text. Zoned times are in UTC.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table of the values as a host or a page spells them.
    pub fn new(columns: Vec<String>, rows: &[Vec<String>]) -> Self {
        let respell = |cell: &String| map_items(cell, respell_time);
        let mut rows: Vec<Vec<_>> =
            rows.iter().map(|row| row.iter().map(respell).collect()).collect();
        rows.sort();
        Self { columns, rows }
    }

    /// The tables in a host's output: Markdown from DuckDB, boxes from DataFusion.
    pub(crate) fn parse_all(output: &str) -> Vec<Self> {
        let lines: Vec<&str> = ["", ""].into_iter().chain(output.lines()).chain([""]).collect();
        let is_row = |line: &str| line.starts_with("| ");
        let cells = |line: &str| -> Vec<String> {
            let inside = line.strip_prefix("| ").and_then(|line| line.strip_suffix(" |"));
            inside
                .unwrap_or(line)
                .split(" | ")
                .map(|cell| cell.trim().replace("\\|", "|"))
                .collect()
        };
        let mut tables: Vec<(Vec<String>, Vec<Vec<String>>)> = Vec::new();
        for nearby in lines.windows(4).filter(|nearby| is_row(nearby[2])) {
            let opens_box = !is_row(nearby[0]) && nearby[1].starts_with("+-");
            match tables.last_mut() {
                Some((_, rows)) if !opens_box && !nearby[3].starts_with("|-") => {
                    rows.push(cells(nearby[2]));
                }
                _ => tables.push((cells(nearby[2]), Vec::new())),
            }
        }
        tables.into_iter().map(|(columns, rows)| Self::new(columns, &rows)).collect()
    }

    /// How this differs from `other`, apart from column names and the last digits of floats.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if (self.rows.len(), self.columns.len()) != (other.rows.len(), other.columns.len()) {
            let shape = |table: &Self| format!("{} rows of {:?}", table.rows.len(), table.columns);
            return Some(format!("{} against {}", shape(self), shape(other)));
        }
        self.rows.iter().zip(&other.rows).find_map(|(ours, theirs)| {
            let column = ours.iter().zip(theirs).position(|(a, b)| !same(a, b, 0.0))?;
            Some(format!("column {} differs:\n{ours:?}\n{theirs:?}", self.columns[column]))
        })
    }

    /// The first of the rows that a page prints, perhaps rounded, which is not among ours.
    pub(crate) fn lacks<'a>(&self, printed: &'a Self) -> Option<&'a Vec<String>> {
        let mut unmatched: Vec<_> = self.rows.iter().collect();
        printed.rows.iter().find(|row| {
            let found = unmatched.iter().position(|ours| {
                ours.iter().zip(*row).all(|(ours, printed)| same(ours, printed, rounding(printed)))
            });
            found.map(|index| unmatched.remove(index)).is_none()
        })
    }
}

/// One line for each row, with floats at ten digits.
impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.columns.join(" | "))?;
        self.rows.iter().try_for_each(|row| {
            let cells: Vec<_> = row.iter().map(|cell| map_items(cell, round)).collect();
            writeln!(out, "{}", cells.join(" | "))
        })
    }
}

/// Applies `change` to a value, or to each item of a list.
fn map_items(cell: &str, change: fn(&str) -> Option<String>) -> String {
    let items = cell.split(", ").map(|piece| {
        let item = piece.trim_matches(['[', ']', '\'']);
        change(item).map_or(piece.to_owned(), |new| piece.replace('\'', "").replace(item, &new))
    });
    items.collect::<Vec<_>>().join(", ")
}

fn respell_time(text: &str) -> Option<String> {
    if !text.contains(':') {
        None
    } else if let Ok(instant) = text.parse::<Timestamp>() {
        Some(instant.strftime("%F %T%.f+00").to_string())
    } else if let Ok(local) = text.parse::<civil::DateTime>() {
        Some(local.strftime("%F %T%.f").to_string())
    } else {
        text.parse::<civil::Time>().ok().map(|time| time.to_string())
    }
}

fn round(text: &str) -> Option<String> {
    let float: f64 = text.parse().ok().filter(|_| text.parse::<i128>().is_err())?;
    format!("{float:.9e}").parse::<f64>().ok().map(|rounded| format!("{rounded:?}"))
}

/// Half a unit in the last printed decimal.
fn rounding(printed: &str) -> f64 {
    let decimals = printed.rsplit_once('.').map(|(_, rest)| rest.trim_end_matches(']').len());
    decimals.map_or(0.0, |decimals| 0.5 * 0.1_f64.powi(decimals as i32))
}

/// Whether two values agree: integers and text exactly, floats to nine digits or within `slack`.
fn same(a: &str, b: &str, slack: f64) -> bool {
    let items = |cell| str::split(cell, ", ").map(|item| item.trim_matches(['[', ']']));
    items(a).count() == items(b).count()
        && items(a).zip(items(b)).all(|(a, b)| match (a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(x), Ok(y)) if a.parse::<i128>().is_err() || b.parse::<i128>().is_err() => {
                let close = (x - y).is_finite() && (x - y).abs() <= slack + 1e-9 * x.abs().max(1.0);
                x == y || close || (x.is_nan() && y.is_nan())
            }
            _ => a == b,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUCKDB: &str = "\
|  t | x |
|----|--:|
| 2013-03-10 05:00:00+00 | [1.0, nan] |
| a |
|---|
| 9007199254740993 |";

    const DATAFUSION: &str = "\
+---+---+
| t | x |
+---+---+
| 2013-03-10T00:00:00-05:00 | [1.0000000000001, NaN] |
+---+---+
+---+
| a |
+---+
| 9007199254740992 |
+---+";

    #[test]
    fn spellings_agree_but_integers_are_exact() {
        let (duckdb, datafusion) = (Table::parse_all(DUCKDB), Table::parse_all(DATAFUSION));
        assert_eq!((duckdb.len(), datafusion.len()), (2, 2));
        assert_eq!(duckdb[0].difference(&datafusion[0]), None);
        assert_eq!(duckdb[0].to_string(), datafusion[0].to_string());
        assert!(duckdb[1].difference(&datafusion[1]).is_some());
    }

    #[test]
    fn a_printed_number_may_be_rounded_but_not_wrong() {
        let table = |value: &str| Table::new(vec!["x".into()], &[vec![value.into()]]);
        assert_eq!(table("10.3333").lacks(&table("10.33")), None);
        assert!(table("10.3333").lacks(&table("10.34")).is_some());
        assert!(table("inf").lacks(&table("10.34")).is_some());
    }
}
