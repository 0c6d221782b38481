//! What the fuzz targets share: a small table, and a stand-in for a host.

use std::sync::{Arc, LazyLock};

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, StructArray};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use transom::sql::{Arguments, Call, Dialect, FunctionKind, Host};
use transom::{Aggregator, Assigner, Plan, Result};

/// The columns that can be the time.
pub const TIMES: [&str; 5] = ["ts", "n", "zoned", "day", "nanos"];
/// A column of each kind of value.
pub const VALUES: [&str; 8] = ["x", "n", "money", "word", "keep", "list", "pair", "ts"];
/// The rows in the table.
pub const ROWS: usize = 24;

static TABLE: LazyLock<RecordBatch> = LazyLock::new(|| {
    let numbers = |of: fn(i64) -> Option<i64>| -> ArrayRef {
        Arc::new(Int64Array::from_iter((0..ROWS as i64).map(of)))
    };
    let times = numbers(|row| Some(row * 2 - row * 7 % 5));
    let small = numbers(|row| (row % 5 != 4).then_some(row * row % 7 - 1));
    let typed = |array: &ArrayRef, data_type| cast(array, &data_type).expect("a cast of numbers");
    let word = typed(&small, DataType::Utf8);
    let lists = (0..ROWS as i32).map(|row| Some((0..row % 3).map(Some)));
    let pair = StructArray::from(vec![
        (Arc::new(Field::new("word", DataType::Utf8, true)), word.clone()),
        (Arc::new(Field::new("n", DataType::Int64, true)), small.clone()),
    ]);
    let new_york = Some("America/New_York".into());
    let zoned = typed(&times, DataType::Timestamp(TimeUnit::Second, None)).to_data();
    let zoned = zoned.into_builder().data_type(DataType::Timestamp(TimeUnit::Second, new_york));
    RecordBatch::try_from_iter([
        ("x", typed(&small, DataType::Float64)),
        ("ts", typed(&times, DataType::Timestamp(TimeUnit::Second, None))),
        ("zoned", arrow_array::make_array(zoned.build().expect("the same layout"))),
        ("nanos", typed(&times, DataType::Timestamp(TimeUnit::Nanosecond, None))),
        ("day", typed(&typed(&times, DataType::Int32), DataType::Date32)),
        ("n", times),
        ("money", typed(&small, DataType::Decimal128(20, 2))),
        ("keep", typed(&small, DataType::Boolean)),
        ("word", word),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
        ("pair", Arc::new(pair)),
    ])
    .expect("columns of one length")
});

/// The item that `choice` picks.
pub fn pick<T>(items: &[T], choice: u8) -> &T {
    &items[usize::from(choice) % items.len()]
}

/// Reads a call, and gives it with its input. An expression stands for the table's first column.
pub fn bind(text: &str, dialect: Dialect) -> Result<(Call, RecordBatch)> {
    let host = Host { dialect, function_kind: &|_| FunctionKind::Unknown };
    let call = Call::new(&Arguments::parse(text)?, host)?;
    let column = |name: &str| TABLE.column_by_name(name).unwrap_or(TABLE.column(0)).clone();
    let columns = call.before.iter().map(|before| (&before.name, column(&before.name)));
    let rows = RecordBatch::try_from_iter(columns)?;
    Ok((call, rows))
}

/// Plans a call, and starts to run it unless that could make millions of windows at once.
pub fn run(text: &str, dialect: Dialect) -> Result<()> {
    let (Call { query, .. }, rows) = bind(text, dialect)?;
    let plan = Plan::new(&query, &rows.schema())?;
    if let Ok(assigner) = Assigner::new(&query.window, rows.column(0).data_type())
        && assigner.max_windows_per_row() < 100
    {
        assigner.assign(rows.column(0))?;
    }
    if !query.event_time.has_clock() {
        let mut aggregator = Aggregator::new(&plan);
        aggregator.push(&rows)?;
        let windows = Aggregator::combine(vec![aggregator], 1)?;
        if windows.partitions() > 0 {
            windows.read(0).next().transpose()?;
        }
    }
    Ok(())
}
