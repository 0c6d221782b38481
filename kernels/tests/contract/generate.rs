//! Random cases.

use arrow_schema::TimeUnit;
use proptest::collection::{btree_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use transom::Duration::Integer as Ticks;
use transom::{
    Closed, Duration, Emit, EventTime, Fill, Filling, Literal, Metric, Moment, OnLate, Query,
    Tuning, Window, WindowKind,
};

use crate::aggregates::metric;
use crate::case::Case;
use crate::keys::KeyLayout;
use crate::row::Row;
use crate::time_type::TimeType;

/// A seeded source of cases.
pub fn runner() -> TestRunner {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 4000, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    TestRunner::new(config)
}

/// Checks a property on seeded cases, and reports the smallest failure that it finds.
#[track_caller]
pub fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    if let Err(failure) = runner().run(&strategy, property) {
        panic!("{failure}");
    }
}

pub fn row() -> impl Strategy<Value = Row> {
    let wild = prop_oneof![
        5 => select(&[0.0, -0.0, 0.5, -1.25, 2.0, 3.0]),
        1 => select(&[f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
    ];
    let big = select(&[0, -1, i64::MAX, i64::MAX - 1, i64::MIN, i64::MIN + 1]);
    let word =
        select(&["", "a", "b", "é", "twelve bytes", "twelve bytes+", "twelve bytes, and more"]);
    let values = (-800..800, -2..5, wild, big, -99_999..99_999_i64, word, any::<bool>());
    (-30..60_i64, 0..5_u16, values).prop_map(|(time, key, (x, y, wild, big, money, word, keep))| {
        Row {
            time: Some(time),
            key,
            id: 0,
            x: Some(f64::from(x) / 8.0),
            y: Some(y),
            wild: Some(wild),
            big: Some(big),
            money: Some(money),
            word: Some(word),
            keep: Some(keep),
        }
    })
}

/// A row with some of its values taken out.
fn row_with_nulls() -> impl Strategy<Value = Row> {
    (row(), any::<u16>(), 0..12).prop_map(|(row, dice, timeless)| {
        let stays = |column: u16| dice >> (2 * column) & 3 != 3;
        Row {
            time: row.time.filter(|_| timeless != 11),
            x: row.x.filter(|_| stays(0)),
            y: row.y.filter(|_| stays(1)),
            wild: row.wild.filter(|_| stays(2)),
            big: row.big.filter(|_| stays(3)),
            money: row.money.filter(|_| stays(4)),
            word: row.word.filter(|_| stays(5)),
            keep: row.keep.filter(|_| stays(6)),
            ..row
        }
    })
}

/// An order of input rows.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    Shuffled,
    Time,
    /// By time, with each row held back by up to this many ticks.
    NearlyTime(i64),
    KeyThenTime,
    Reversed,
}

impl Order {
    pub const ALL: [Self; 6] = [
        Self::Shuffled,
        Self::Time,
        Self::NearlyTime(3),
        Self::NearlyTime(15),
        Self::KeyThenTime,
        Self::Reversed,
    ];

    /// Numbers the rows and puts them in this order. Those without a time stay scattered.
    pub fn arrange(self, mut rows: Vec<Row>) -> Vec<Row> {
        rows.iter_mut().zip(1..).for_each(|(row, number)| row.id = number * 7919 % 100_003);
        rows.sort_by_key(|row| {
            let time = row.time.unwrap_or(row.id % 90 - 30);
            match self {
                Self::Shuffled => 0,
                Self::Time => time,
                Self::NearlyTime(delay) => time + row.id % (delay + 1),
                Self::KeyThenTime => i64::from(row.key) * 1000 + time,
                Self::Reversed => -time,
            }
        });
        rows
    }
}

/// Rows in any order, spread out or crowded into a few ticks, with or without NULLs.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    let rows = prop_oneof![vec(row(), 0..90), vec(row_with_nulls(), 0..90)];
    (rows, select(&[1, 1, 3, 12]), select(&Order::ALL)).prop_map(|(mut rows, crowding, order)| {
        rows.iter_mut().for_each(|row| row.time = row.time.map(|time| time / crowding));
        order.arrange(rows)
    })
}

type Shape = (TimeType, Window);

fn plain_time() -> impl Strategy<Value = TimeType> {
    use TimeUnit::*;
    let timestamps =
        select(&[Second, Millisecond, Microsecond, Nanosecond]).prop_map(TimeType::Timestamp);
    prop_oneof![2 => Just(TimeType::Int64), 1 => select(&[TimeType::Int32, TimeType::Date]), 2 => timestamps]
}

fn with_either_edge(shape: impl Strategy<Value = Shape>) -> impl Strategy<Value = Shape> {
    (shape, select(&[Closed::Left, Closed::Right]))
        .prop_map(|((time, window), closed)| (time, Window { closed, ..window }))
}

/// `window` on a grid that is left alone or moved in one way.
fn placed(window: impl Strategy<Value = Window>) -> impl Strategy<Value = Shape> {
    with_either_edge((plain_time(), window, 0..6, -9..10_i64).prop_map(
        |(time, mut window, how, by)| {
            match how {
                3 => window.origin = Some(Moment::Integer(by * 5)),
                4 => window.shift = Some(Ticks(by)),
                5 => window.align = Some(Ticks(by.abs() + 1)),
                _ => {}
            }
            (time, window)
        },
    ))
}

fn tumble() -> impl Strategy<Value = Window> {
    (1..15_i64).prop_map(|size| Window::tumble(Ticks(size)))
}

fn hop() -> impl Strategy<Value = Window> {
    let size = |slide: i64, slides: i64, extra: i64| Ticks(slide * slides + extra % slide);
    (1..8_i64, 1..7_i64, select(&[0, 0, 1, 3])).prop_map(move |(slide, slides, extra)| {
        Window::hop(Ticks(slide), size(slide, slides, extra))
    })
}

fn cumulate() -> impl Strategy<Value = Window> {
    (1..7_i64, 1..6_i64)
        .prop_map(|(step, steps)| Window::cumulate(Ticks(step), Some(Ticks(step * steps))))
}

fn regular() -> impl Strategy<Value = Window> {
    prop_oneof![tumble(), hop(), cumulate()]
}

pub fn tumbles() -> BoxedStrategy<Shape> {
    placed(tumble()).boxed()
}

pub fn hops() -> BoxedStrategy<Shape> {
    placed(hop()).boxed()
}

pub fn cumulates() -> BoxedStrategy<Shape> {
    placed(cumulate()).boxed()
}

pub fn infinite_cumulates() -> BoxedStrategy<Shape> {
    placed((3..12_i64).prop_map(|step| Window::cumulate(Ticks(step), None))).boxed()
}

/// Windows that leave some times out: sub-windows, hours and cut points.
pub fn partial_grids() -> BoxedStrategy<Shape> {
    let sub_window = (0..4_i64, 1..5_i64, 0..5_i64).prop_map(|(before, inside, after)| Window {
        sub_window: Some((Ticks(before), Ticks(before + inside))),
        ..Window::tumble(Ticks(before + inside + after))
    });
    let pairs = |points: Vec<Moment>| {
        points.as_chunks().0.iter().map(|&[from, to]| (from, to)).collect::<Vec<_>>()
    };
    let cut = move |(points, paired): (Vec<Moment>, bool)| {
        if paired {
            Window::new(WindowKind::Cut { buckets: pairs(points) })
        } else {
            Window::cut(&points)
        }
    };
    let once = btree_set(-35..65_i64, 2..9)
        .prop_map(|points| points.into_iter().map(Moment::Integer).collect());
    let hours = (regular(), times_of_day())
        .prop_map(move |(window, points)| Window { hours: pairs(points), ..window });
    let clock = Just(TimeType::Timestamp(TimeUnit::Millisecond));
    prop_oneof![
        placed(sub_window),
        with_either_edge((plain_time(), (once, any::<bool>()).prop_map(cut))),
        with_either_edge((
            clock,
            prop_oneof![hours, (times_of_day(), any::<bool>()).prop_map(cut)]
        )),
    ]
    .boxed()
}

/// Increasing hours of less than a day, which may cross midnight.
fn times_of_day() -> impl Strategy<Value = Vec<Moment>> {
    (btree_set(0..24_i64, 2..7), 0..24_i64).prop_map(|(hours, from)| {
        hours.into_iter().map(|hour| Moment::TimeOfDay((from + hour) % 24)).collect()
    })
}

/// Windows across New York's clock changes, and months.
pub fn calendars() -> BoxedStrategy<Shape> {
    let months = |months| Duration::Interval { months, nanos: 0 };
    let monthly = vec![
        Window::tumble(months(1)),
        Window::hop(months(1), months(2)),
        Window::cumulate(months(1), Some(months(3))),
    ];
    let zoned = prop_oneof![3 => regular(), 1 => Just(Window::tumble(Ticks(24)))];
    with_either_edge(prop_oneof![
        3 => (select(&[TimeType::SPRING, TimeType::AUTUMN]), zoned),
        1 => (Just(TimeType::Date), select(monthly)),
    ])
    .boxed()
}

pub fn sessions() -> BoxedStrategy<Shape> {
    with_either_edge((plain_time(), (1..12_i64).prop_map(|gap| Window::session(Ticks(gap)))))
        .boxed()
}

pub fn counts() -> BoxedStrategy<Shape> {
    (
        plain_time(),
        (1..6_i64, 0..8_i64).prop_map(|(slide, more)| Window::count(slide + more, slide)),
    )
        .boxed()
}

/// Windows that follow from a row's time and a grid.
pub fn grids() -> BoxedStrategy<Shape> {
    prop_oneof![tumbles(), hops(), cumulates(), partial_grids(), calendars()].boxed()
}

pub fn any_windows() -> BoxedStrategy<Shape> {
    prop_oneof![5 => grids(), 1 => infinite_cumulates(), 2 => sessions(), 1 => counts()].boxed()
}

/// Metrics that show which rows a window has and in what order, some with a filter.
pub fn bars() -> impl Strategy<Value = Vec<Metric>> {
    let calls = [
        "count()",
        "sum(id)",
        "first(id)",
        "last(x)",
        "max(x)",
        "min(word)",
        "vwap(x, y)",
        "median(x)",
        "collect(id)",
    ];
    metrics(calls.to_vec())
}

pub fn metrics(calls: Vec<&'static str>) -> impl Strategy<Value = Vec<Metric>> {
    let one = (select(calls), option::weighted(0.2, Just("keep".to_owned())));
    vec(one.prop_map(|(call, filter)| Metric { filter, ..metric(call) }), 1..6)
}

/// Bounded cases without fill. In hops some metrics have tails, and some counts have no time.
pub fn cases(
    shape: BoxedStrategy<Shape>,
    metrics: impl Strategy<Value = Vec<Metric>>,
) -> impl Strategy<Value = Case> {
    let keys = prop_oneof![1 => Just(KeyLayout::None), 5 => select(KeyLayout::all())];
    let tails = vec(option::weighted(0.2, 1..20_i64), 6);
    (rows(), shape, metrics, tails, any::<bool>(), keys, select(Tuning::all())).prop_map(
        |(rows, (time, window), metrics, tails, untimed, keys, tuning)| {
            let mut query = Query { metrics, ..Query::new(window, "ts") };
            let even = query.window.hours.is_empty() && !matches!(time, TimeType::NewYork(_));
            for (index, (metric, tail)) in query.metrics.iter_mut().zip(tails).enumerate() {
                if let (WindowKind::Hop { size: Ticks(size), .. }, true) =
                    (&query.window.kind, even)
                {
                    metric.tail = tail.map(|tail| Ticks(tail.min(*size)));
                }
                metric.name = format!(
                    "{index}: {} filter {:?} tail {:?}",
                    metric.name, metric.filter, metric.tail
                );
            }
            if untimed && matches!(query.window.kind, WindowKind::Count { .. }) {
                query.time = None;
            }
            Case { time, keys, query, rows, tuning }
        },
    )
}

/// Whether the windows are back to back and of one length.
pub fn is_plain_tumble(case: &Case) -> bool {
    let window = &case.query.window;
    let whole = window.hours.is_empty() && window.sub_window.is_none();
    whole
        && matches!(window.kind, WindowKind::Tumble { size: Ticks(_) })
        && !matches!(case.time, TimeType::NewYork(_))
}

/// Makes a case fill its empty windows, with a metric for each rule that a stream has.
pub fn filled(mut case: Case) -> Case {
    let rules = [
        ("count(x)", Fill::Empty),
        ("count(y)", Fill::Null),
        ("avg(x)", Fill::Constant(Literal::Float(1.5))),
        ("last(x)", Fill::Previous),
        ("max(view)", Fill::Previous),
        ("first(x)", Fill::PreviousOf("last(x)".into())),
    ];
    case.query.metrics.retain(|metric| !metric.name.contains("collect"));
    case.query.metrics.extend(rules.map(|(call, fill)| metric(call).with_fill(fill)));
    case.query.fill = Some(Filling::default());
    case
}

/// `cases` with watermarks and the other event-time rules that their windows allow.
pub fn with_clocks(cases: impl Strategy<Value = Case>) -> impl Strategy<Value = Case> {
    let delay = || (0..10_i64).prop_map(Ticks);
    let clocks = prop_oneof![
        2 => delay().prop_map(|shared| (Some(shared), None)),
        1 => delay().prop_map(|own| (None, Some(own))),
        1 => (delay(), delay()).prop_map(|(shared, own)| (Some(shared), Some(own))),
    ];
    let sometimes =
        |chance, range: std::ops::Range<i64>| option::weighted(chance, range.prop_map(Ticks));
    let options = (
        sometimes(0.5, 1..20),
        sometimes(0.2, 1..4),
        sometimes(0.2, 5..40),
        select(&[Emit::Final, Emit::Updates]),
    );
    (cases, clocks, options).prop_map(
        |(mut case, (watermark, key_watermark), (lateness, resolution, max_ahead, emit))| {
            let clocks = EventTime {
                watermark,
                key_watermark,
                max_ahead,
                on_late: OnLate::Drop,
                ..EventTime::default()
            };
            case.query.event_time = match case.query.window.kind {
                WindowKind::Count { .. } if case.query.time.is_none() => EventTime::default(),
                WindowKind::Count { .. } => clocks,
                WindowKind::Session { .. } => EventTime { lateness, emit, ..clocks },
                _ => EventTime {
                    lateness,
                    emit,
                    resolution: resolution.filter(|_| case.query.window.hours.is_empty()),
                    ..clocks
                },
            };
            case
        },
    )
}

/// Streams with any mix of options, also those whose details the model leaves open.
pub fn any_streams() -> impl Strategy<Value = Case> {
    let sometimes = |range: std::ops::Range<i64>| option::weighted(0.3, range.prop_map(Ticks));
    let extras = (sometimes(1..6), sometimes(5..40), option::weighted(0.3, sometimes(1..20)));
    let metrics = prop_oneof![bars(), metrics(crate::aggregates::CALLS.to_vec())];
    (with_clocks(cases(any_windows(), metrics)), extras).prop_map(
        |(mut case, (update_every, key_ttl, fill_limit))| {
            let kind = case.query.window.kind.clone();
            if case.query.time.is_some() {
                case.query.event_time.key_ttl = key_ttl;
            }
            if !matches!(kind, WindowKind::Count { .. }) {
                case.query.event_time.update_every = update_every;
            }
            let has_gaps = !matches!(
                kind,
                WindowKind::Count { .. }
                    | WindowKind::Session { .. }
                    | WindowKind::Cumulate { size: None, .. }
            );
            if let (Some(limit), true) = (fill_limit, has_gaps) {
                case = filled(case);
                case.query.fill = Some(Filling { limit, ..Filling::default() });
            }
            case
        },
    )
}
