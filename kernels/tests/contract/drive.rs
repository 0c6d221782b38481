//! The ways in which a case's rows reach the kernels.

use std::ops::Range;

use arrow_array::RecordBatch;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use transom::{Aggregator, Position, Result, Stream};

use crate::case::{Case, Emitted};
use crate::row::Row;

/// How the input is cut into batches.
#[derive(Clone, Debug)]
pub struct Cuts {
    /// Batch lengths, repeated as needed. At least one is not 0.
    pub lengths: Vec<usize>,
    /// Whether batches are slices of one, rather than arrays and dictionaries of their own.
    pub sliced: bool,
}

impl Cuts {
    pub fn every(rows: usize) -> Self {
        Self { lengths: vec![rows.max(1)], sliced: true }
    }

    pub fn any() -> impl Strategy<Value = Self> {
        (prop_oneof![1..10_usize, 1..100_usize], vec(0..20_usize, 0..4), any::<bool>()).prop_map(
            |(first, more, sliced)| Self { lengths: [vec![first], more].concat(), sliced },
        )
    }

    /// Each batch, with the positions of its rows.
    pub fn batches(&self, case: &Case) -> Vec<(Range<usize>, RecordBatch)> {
        let whole = case.batch(&case.rows);
        let mut start = 0;
        let next = |&length: &usize| {
            let rows = start..(start + length).min(case.rows.len());
            start = rows.end;
            let batch = if self.sliced {
                whole.slice(rows.start, rows.len())
            } else {
                case.batch(&case.rows[rows.clone()])
            };
            (rows.start < case.rows.len()).then_some((rows, batch))
        };
        self.lengths.iter().cycle().map_while(next).collect()
    }
}

/// How bounded input is shared among aggregators.
#[derive(Clone, Copy, Debug)]
pub enum Sharing {
    One,
    /// Batches are dealt to this many in turn, the last batch first if the flag says so.
    Batches(usize, bool),
    /// Rows are dealt to three, which are told each row's position.
    Rows,
    /// One aggregator gets every other batch, and another all the rest at once.
    Mixed,
    /// One aggregator is emptied into three pieces now and then, and each piece is finished alone.
    Spilled,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub cuts: Cuts,
    pub sharing: Sharing,
    pub threads: usize,
}

impl Delivery {
    pub fn any() -> impl Strategy<Value = Self> {
        let dealt = (2..9_usize, any::<bool>())
            .prop_map(|(parts, backwards)| Sharing::Batches(parts, backwards));
        let sharing = prop_oneof![
            Just(Sharing::One),
            dealt,
            Just(Sharing::Rows),
            Just(Sharing::Mixed),
            Just(Sharing::Spilled)
        ];
        (Cuts::any(), sharing, select(&[1, 2, 8])).prop_map(|(cuts, sharing, threads)| Self {
            cuts,
            sharing,
            threads,
        })
    }

    /// Runs the case as a bounded query.
    pub fn run(&self, case: &Case) -> Result<Vec<RecordBatch>> {
        let plan = case.plan();
        let held = [0, 500, usize::MAX][self.cuts.lengths[0] % 3];
        let aggregator = || Aggregator::new(&plan).holding_up_to(held);
        let aggregators = |count: usize| (0..count).map(|_| aggregator()).collect::<Vec<_>>();
        let mut batches = self.cuts.batches(case);
        let parts = match self.sharing {
            Sharing::Batches(count, backwards) => {
                let mut parts = aggregators(count);
                if backwards {
                    batches.reverse();
                }
                for (turn, (rows, batch)) in batches.iter().enumerate() {
                    parts[turn % count].push_at(batch, Position::From(rows.start as _))?;
                    if turn == 5 {
                        parts[0].fold_waiting_rows()?;
                    }
                }
                parts
            }
            Sharing::Rows => {
                let mut parts = aggregators(3);
                for (rows, _) in batches {
                    for (turn, part) in (0..).zip(&mut parts) {
                        let dealt =
                            rows.clone().filter(|&position| case.rows[position].id % 3 == turn);
                        let (positions, rows): (Vec<i64>, Vec<Row>) = dealt
                            .map(|position| (position as i64, case.rows[position].clone()))
                            .unzip();
                        part.push_at(&case.batch(&rows), Position::Each(&positions))?;
                    }
                }
                parts
            }
            Sharing::Mixed => {
                let mut parts = aggregators(2);
                for (rows, batch) in batches.iter().step_by(2) {
                    parts[0].push_at(batch, Position::From(rows.start as _))?;
                }
                let between = batches.iter().skip(1).step_by(2).flat_map(|(rows, _)| rows.clone());
                let (positions, rows): (Vec<i64>, Vec<Row>) =
                    between.map(|position| (position as i64, case.rows[position].clone())).unzip();
                parts[1].push_at(&case.batch(&rows), Position::Each(&positions))?;
                parts
            }
            Sharing::Spilled if plan.can_split() => {
                let (mut source, mut pieces) = (Aggregator::new(&plan), aggregators(3));
                for run in batches.chunks(2).chain([&[][..]]) {
                    for (rows, batch) in run {
                        source.push_at(batch, Position::From(rows.start as _))?;
                    }
                    for (piece, bytes) in pieces.iter_mut().zip(source.split_off(3)?) {
                        piece.absorb(&bytes)?;
                    }
                }
                let finished = pieces.into_iter().chain([source]).map(Aggregator::finish);
                return Ok(finished.collect::<Result<Vec<_>>>()?.concat());
            }
            Sharing::One | Sharing::Spilled => {
                let mut only = aggregator();
                batches.iter().try_for_each(|(_, batch)| only.push(batch))?;
                return only.finish();
            }
        };
        let windows = Aggregator::combine(parts, self.threads)?;
        (0..windows.partitions()).flat_map(|partition| windows.read(partition)).collect()
    }
}

/// What a stream's caller may do between batches.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Nothing,
    Advance(i64),
    Hold(Option<i64>),
    Flush,
    ReportWaiting,
}

impl Call {
    /// One for each of the first batches.
    pub fn some() -> impl Strategy<Value = Vec<Self>> {
        let call = prop_oneof![
            6 => Just(Self::Nothing),
            2 => (-40..50_i64).prop_map(Self::Advance),
            2 => proptest::option::of(-40..50_i64).prop_map(Self::Hold),
            1 => Just(Self::Flush),
            1 => Just(Self::ReportWaiting),
        ];
        prop_oneof![Just(Vec::new()), vec(call, 1..30)]
    }

    pub fn make(self, case: &Case, stream: &mut Stream) -> Result<Vec<Emitted>> {
        let windows = match self {
            Self::Nothing => Vec::new(),
            Self::Advance(to) => stream.advance_ticks(case.time.native(to))?,
            Self::Hold(at) => stream.hold_watermark(at.map(|at| case.time.native(at)))?,
            Self::Flush => stream.flush()?,
            Self::ReportWaiting => stream.report_waiting()?,
        };
        Ok(case.read(&windows))
    }
}

/// All that a stream gave.
#[derive(Default)]
pub struct Streamed {
    pub emitted: Vec<Emitted>,
    /// The positions of the late rows in the whole input.
    pub late: Vec<u64>,
}

impl Streamed {
    pub fn push(
        &mut self,
        case: &Case,
        stream: &mut Stream,
        (rows, batch): &(Range<usize>, RecordBatch),
    ) -> Result<()> {
        let output = stream.push(batch)?;
        self.emitted.extend(case.read(&output.windows));
        self.late.extend(output.late.iter().map(|index| rows.start as u64 + index));
        Ok(())
    }

    /// Pushes every batch into `stream`, each followed by one of the `calls` while they last, and
    /// flushes it. `between` runs after every push and call.
    pub fn run(
        case: &Case,
        cuts: &Cuts,
        calls: &[Call],
        mut stream: Stream,
        mut between: impl FnMut(&mut Stream) -> Result<()>,
    ) -> Result<Self> {
        let mut streamed = Self::default();
        for (index, batch) in cuts.batches(case).iter().enumerate() {
            streamed.push(case, &mut stream, batch)?;
            between(&mut stream)?;
            if let Some(call) = calls.get(index) {
                streamed.emitted.extend(call.make(case, &mut stream)?);
                between(&mut stream)?;
            }
        }
        streamed.emitted.extend(Call::Flush.make(case, &mut stream)?);
        Ok(streamed)
    }

    pub fn unbroken(case: &Case, cuts: &Cuts, calls: &[Call]) -> Result<Self> {
        Self::run(case, cuts, calls, Stream::new(&case.plan())?, |_| Ok(()))
    }

    /// Requires the same late rows, and the same windows in the same order for each key.
    pub fn same_as(&self, expected: &Self, case: &Case) -> Result<(), TestCaseError> {
        prop_assert_eq!(&self.late, &expected.late, "the late rows differ");
        case.same_order(&self.emitted, &expected.emitted)
    }
}
