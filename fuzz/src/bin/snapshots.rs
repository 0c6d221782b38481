//! A snapshot or a log of changes that was altered, and given a new checksum, is refused or gives a
//! stream that goes on without a panic.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use transom::aggregate::signatures;
use transom::sql::Dialect;
use transom::{Plan, Result, Stream};
use transom_fuzz::{ROWS, VALUES, bind, pick};

/// Calls without their keys, metrics and closing bracket.
const WINDOWS: [&str; 10] = [
    "tumble('t', 'n', 6, watermark => 8",
    "tumble('t', 'zoned', '3s', key_watermark => '4s', fill => 'prev', fill_limit => '1m'",
    "hop('t', 'ts', '4s', '10s', watermark => '3s', align => '4s', lateness => '4s', emit => 'updates'",
    "hop('t', 'n', 1, 40, watermark => 3, key_ttl => 9, max_ahead => 20",
    "cumulate('t', 'day', '5d', '20d', watermark => '3d', update_every => '2d'",
    "cumulate('t', 'n', 1000000000000000000, 'infinite', watermark => 3",
    "time_bucket_cut('t', 'n', [0, 9, 30, 40], watermark => 3",
    "session('t', 'ts', '5s', watermark => '6s', lateness => '4s', emit => 'updates'",
    "count_window('t', 'n', 5, slide => 2, watermark => 3",
    "count_window('t', NULL, 3",
];
const KEYS: [&str; 5] = ["NULL", "'word'", "'x, keep'", "'list'", "'pair'"];
const MORE_ARGUMENTS: [&str; 5] = ["", ", x", ", 0.5", ", 2", " ORDER BY word"];
/// The length of the magic and the version.
const PREFIX: usize = 12;

/// A change at some place in the bytes.
#[derive(Arbitrary, Debug)]
enum Edit {
    Set(u8),
    Insert(u8),
    Remove,
    /// Replaces a byte with a variable-length integer this many bytes long, near its greatest value.
    Huge {
        length: u8,
        low: u8,
    },
}

#[derive(Arbitrary, Debug)]
struct Input {
    window: u8,
    keys: u8,
    aggregate: u8,
    column: u8,
    more_arguments: u8,
    in_changes: bool,
    edits: Vec<(u16, Edit)>,
}

fn alter(bytes: &mut Vec<u8>, edits: &[(u16, Edit)]) {
    bytes.truncate(bytes.len() - size_of::<u32>());
    for (place, edit) in edits.iter().take(8) {
        let at = PREFIX + usize::from(*place) % (bytes.len() - PREFIX);
        let new = match *edit {
            Edit::Set(byte) => vec![byte],
            Edit::Insert(byte) => vec![byte, bytes[at]],
            Edit::Remove => vec![],
            Edit::Huge { length, low } => {
                let (middle, high) = *pick(&[(3, 0x0f), (8, 0x01), (17, 0x03)], length);
                [vec![!(low & 3)], vec![0xff; middle], vec![high]].concat()
            }
        };
        bytes.splice(at..=at, new);
    }
    bytes.extend(crc32fast::hash(bytes).to_le_bytes());
}

fn resume(input: &Input) -> Result<()> {
    let text = format!(
        "{}, by => {}, metrics => '{}({}{}) AS m')",
        pick(&WINDOWS, input.window),
        pick(&KEYS, input.keys),
        pick(signatures(), input.aggregate).name,
        pick(&VALUES, input.column),
        pick(&MORE_ARGUMENTS, input.more_arguments),
    );
    let (call, rows) = bind(&text, Dialect::DuckDb)?;
    let plan = Plan::new(&call.query, &rows.schema())?;
    let third = |index: usize| rows.slice(index * ROWS / 3, ROWS / 3);

    let mut stream = Stream::new(&plan)?;
    stream.push(&third(0))?;
    let mut snapshot = stream.snapshot(b"")?;
    stream.track_changes();
    stream.push(&third(1))?;
    let mut changes = stream.take_changes(b"")?;
    alter(if input.in_changes { &mut changes } else { &mut snapshot }, &input.edits);

    let (mut stream, _) = Stream::restore(&plan, &snapshot)?;
    match input.in_changes {
        true => drop(stream.apply_changes(&changes)?),
        false => drop(stream.push(&third(1))),
    }
    stream.track_changes();
    drop(stream.open_windows());
    drop(stream.push(&third(2)));
    drop(stream.snapshot(b""));
    stream.flush().map(drop)
}

// The kernels catch the panics of Arrow's row parser. Without the fuzzer's hook, only a panic that
// escapes ends the run.
fuzz_target!(init: drop(std::panic::take_hook()), |input: Input| drop(resume(&input)));
