//! The SQL examples of a Markdown page.
//!
//! Words after `sql` on a block's fence say how it runs:
//!
//! | word | meaning |
//! |---|---|
//! | `duckdb`, `datafusion` | only in that host |
//! | `error` | it must fail, with the words of the next `text` block in its message |
//! | `restart` | the host exits and DuckDB's file is opened again first |
//!
//! A table directly after a block is its last result. A last row that starts with `…` stands for
//! more rows.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::{Host, Table};

/// One `sql` block.
pub struct Example {
    /// The line of the page on which it starts.
    pub line: usize,
    /// Its statements.
    pub sql: String,
    /// The hosts that run it.
    pub hosts: Vec<Host>,
    /// Whether the host is restarted first.
    pub restart: bool,
    /// What the page says that it gives.
    pub expected: Expected,
}

/// What a page says about an example's outcome.
pub enum Expected {
    /// Only that it runs.
    Success,
    /// These rows.
    Rows {
        /// The rows as printed.
        printed: Table,
        /// Whether the page leaves some out.
        partial: bool,
    },
    /// An error with these words in it.
    Error(String),
}

impl Expected {
    /// How an example's last `result` contradicts the page.
    pub fn contradiction(&self, result: Option<&Table>) -> Option<String> {
        let Self::Rows { printed, partial } = self else { return None };
        let Some(result) = result else {
            return (!printed.rows.is_empty()).then(|| "there is no result".to_owned());
        };
        let problem = if result.columns != printed.columns {
            "the columns differ".to_owned()
        } else if (result.rows.len() > printed.rows.len()) != *partial {
            format!("the page prints {} rows", printed.rows.len())
        } else {
            format!("{:?} is not a row", result.lacks(printed)?)
        };
        Some(format!("{problem}. The result is\n{result}"))
    }
}

enum Block {
    Code { fence: String, text: String },
    Table(Vec<Vec<String>>),
}

/// The examples of a page, in order.
pub fn examples(page: &str) -> Vec<Example> {
    let blocks = blocks(page);
    let example = |(index, (span, block)): (usize, &(Range<usize>, Block))| {
        let Block::Code { fence, text } = block else { return None };
        let words: Vec<_> = fence.split_whitespace().collect();
        let words = words.strip_prefix(&["sql"])?;
        let line = page[..span.start].lines().count() + 1;
        for word in words {
            let known = ["duckdb", "datafusion", "error", "restart"];
            assert!(known.contains(word), "line {line}: `{word}` is not one of {known:?}");
        }
        let expected = match (words.contains(&"error"), blocks.get(index + 1)) {
            (true, Some((_, Block::Code { fence, text }))) if fence == "text" => {
                Expected::Error(text.clone())
            }
            (true, _) => panic!("line {line}: an error's message must follow, in a text block"),
            (_, Some((next, Block::Table(rows))))
                if page[span.end..next.start].trim().is_empty() =>
            {
                let partial = rows.last().is_some_and(|row| row[0].starts_with('…'));
                let shown = &rows[1..rows.len() - usize::from(partial)];
                Expected::Rows { printed: Table::new(rows[0].clone(), shown), partial }
            }
            _ => Expected::Success,
        };
        let named: Vec<_> =
            Host::ALL.into_iter().filter(|host| words.contains(&host.name())).collect();
        let hosts = if named.is_empty() { Host::ALL.to_vec() } else { named };
        Some(Example {
            line,
            sql: text.clone(),
            hosts,
            restart: words.contains(&"restart"),
            expected,
        })
    };
    blocks.iter().enumerate().filter_map(example).collect()
}

/// The code blocks and tables of a page, with where they are.
fn blocks(page: &str) -> Vec<(Range<usize>, Block)> {
    let mut blocks = Vec::new();
    let (mut fence, mut text) = (String::new(), String::new());
    let (mut rows, mut row) = (Vec::new(), Vec::new());
    for (event, span) in Parser::new_ext(page, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(words))) => {
                fence = words.into_string();
                text.clear();
            }
            Event::Start(Tag::TableCell) => text.clear(),
            Event::Text(piece) | Event::Code(piece) => text.push_str(&piece),
            Event::End(TagEnd::TableCell) => row.push(text.trim().to_owned()),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => rows.push(std::mem::take(&mut row)),
            Event::End(TagEnd::Table) => {
                blocks.push((span, Block::Table(std::mem::take(&mut rows))))
            }
            Event::End(TagEnd::CodeBlock) => {
                let fence = std::mem::take(&mut fence);
                blocks.push((span, Block::Code { fence, text: text.clone() }));
            }
            _ => {}
        }
    }
    blocks
}
