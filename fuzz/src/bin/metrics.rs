//! Any text in `metrics`, `by`, `filter` or `fill` runs or is an error.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use transom::aggregate::signatures;
use transom::sql::{Dialect, quote_text};
use transom_fuzz::{VALUES, pick, run};

const WORDS: &str = "( ) [ ] { } , , * / - :: . -> := => AS DISTINCT ORDER BY DESC NULLS FIRST IGNORE \
    FILTER WHERE WITHIN GROUP OVER CASE WHEN THEN END CAST INTERVAL NULL true 0.5 2 '2s' 'lower' a b \
    window_start window_end list lambda prev next linear RANGE PRECEDING SELECT";

#[derive(Arbitrary, Debug)]
enum Piece<'a> {
    Call(u8, Vec<Piece<'a>>),
    Column(u8),
    Word(u8),
    Raw(&'a str),
}

fn sql(pieces: &[Piece]) -> String {
    let spell = |piece: &Piece| match piece {
        Piece::Call(function, inside) => {
            format!("{}({})", pick(signatures(), *function).name, sql(inside))
        }
        Piece::Column(column) => pick(&VALUES, *column).to_string(),
        Piece::Word(word) => pick(&WORDS.split_whitespace().collect::<Vec<_>>(), *word).to_string(),
        Piece::Raw(text) => text.to_string(),
    };
    pieces.iter().map(spell).collect::<Vec<_>>().join(" ")
}

fuzz_target!(|input: (bool, Vec<Piece>, [Option<Vec<Piece>>; 3])| {
    let (duckdb, metrics, others) = input;
    let mut text = format!("hop('t', 'ts', '2s', '6s', metrics => {}", quote_text(&sql(&metrics)));
    for (option, pieces) in ["fill", "by", "filter"].iter().zip(others) {
        text.extend(pieces.map(|pieces| format!(", {option} => {}", quote_text(&sql(&pieces)))));
    }
    let dialect = if duckdb { Dialect::DuckDb } else { Dialect::DataFusion { normalize: true } };
    drop(run(&(text + ")"), dialect));
});
