//! Consistent checkpoints of a running query.
//!
//! DataFusion's operators pass on only batches, so no marker can travel with the rows. Instead the
//! sources pause. An operator asks for input only when it has given up all its output, so once every
//! source and every operator with state is waiting for input, no row is between them. Then they save.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Context;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::exec::{LookupJoinExec, PerWindowExec, WindowAggregateExec, WindowAssignExec};

/// What one operator saved. Later releases read it.
#[derive(Clone, Debug, Default)]
pub struct OperatorState {
    /// How far each of its inputs had come.
    pub progress: Vec<i64>,
    /// Its windows or rows.
    pub parts: Vec<Vec<u8>>,
}

/// Takes checkpoints of one execution of a plan.
///
/// Add it to the `SessionConfig` that executes the plan, as an extension, and give each partition of
/// each source a [`Member`]. Read all the plan's partitions in one task. For a checkpoint, call
/// [`begin`](Self::begin), and read on until [`finish`](Self::finish) gives the states. They follow
/// from exactly the rows that the sources have given, and lack exactly the rows that the plan has.
#[derive(Debug)]
pub struct Checkpointer {
    /// The addresses of the operators with state. They are the first members.
    operators: Vec<usize>,
    round: Mutex<Round>,
}

#[derive(Debug)]
struct Round {
    phase: Phase,
    members: Vec<Activity>,
    restored: Vec<Option<OperatorState>>,
    saved: Vec<Option<OperatorState>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    Draining,
    Saving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Activity {
    Busy,
    Waiting,
    Ended,
}

impl Checkpointer {
    /// Prepares to run `plan`.
    ///
    /// # Errors
    ///
    /// If an operator keeps rows that cannot be saved.
    pub fn new(
        plan: &Arc<dyn ExecutionPlan>,
        is_source: fn(&dyn ExecutionPlan) -> bool,
    ) -> Result<Arc<Self>> {
        let mut operators = Vec::new();
        find_operators(plan, is_source, &mut operators)?;
        let count = operators.len();
        let (members, saved) = (vec![Activity::Busy; count], vec![None; count]);
        let round =
            Mutex::new(Round { phase: Phase::Running, members, restored: saved.clone(), saved });
        Ok(Arc::new(Self { operators, round }))
    }

    /// Makes the plan, which must not have been executed, go on from an earlier checkpoint.
    ///
    /// # Errors
    ///
    /// If the `states` are too few or too many. Each operator checks its own when it starts.
    pub fn restore(&self, states: Vec<OperatorState>) -> Result<()> {
        let (saved, count) = (states.len(), self.operators.len());
        if saved != count {
            return plan_err!(
                "it is of another query, with {saved} windows and joins instead of {count}"
            );
        }
        self.round().restored = states.into_iter().map(Some).collect();
        Ok(())
    }

    /// The member for one partition of a source.
    pub fn add_source(self: &Arc<Self>) -> Member {
        let members = &mut self.round().members;
        members.push(Activity::Busy);
        Member { checkpointer: Arc::clone(self), index: members.len() - 1 }
    }

    /// Pauses the sources, unless a checkpoint has already begun.
    pub fn begin(&self) {
        let mut round = self.round();
        if round.phase == Phase::Running {
            round.phase = Phase::Draining;
            let waiting = round.members.iter_mut().filter(|member| **member == Activity::Waiting);
            waiting.for_each(|member| *member = Activity::Busy);
        }
    }

    /// The states, once all are saved. The sources then go on when the plan is next polled.
    ///
    /// Call it whenever the plan is pending or has ended, with the context that polled it.
    pub fn finish(&self, cx: &mut Context<'_>) -> Option<Vec<OperatorState>> {
        let round = &mut *self.round();
        if round.phase == Phase::Draining && !round.members.contains(&Activity::Busy) {
            round.phase = Phase::Saving;
            cx.waker().wake_by_ref();
        }
        if round.phase != Phase::Saving || round.saved.iter().any(Option::is_none) {
            return None;
        }
        round.phase = Phase::Running;
        let states = round.saved.iter_mut().zip(&round.members);
        states
            .map(|(state, member)| match member {
                Activity::Ended => state.clone(),
                _ => state.take(),
            })
            .collect()
    }

    fn round(&self) -> MutexGuard<'_, Round> {
        self.round.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The part that a source's partition, or an operator, plays in checkpoints.
#[derive(Clone, Debug)]
pub struct Member {
    checkpointer: Arc<Checkpointer>,
    index: usize,
}

impl Member {
    /// Says that all earlier output is taken, and more is wanted. While this returns `true`, a
    /// source must be pending. It needs no waker for that.
    pub fn wait(&self) -> bool {
        self.set(Activity::Waiting) != Phase::Running
    }

    /// Says that there will be no more output.
    pub fn end(&self) {
        self.set(Activity::Ended);
    }

    pub(crate) fn of(operator: &dyn ExecutionPlan, context: &TaskContext) -> Option<Self> {
        let checkpointer = context.session_config().get_extension::<Checkpointer>()?;
        let index = checkpointer.operators.iter().position(|&it| it == address(operator))?;
        Some(Self { checkpointer, index })
    }

    pub(crate) fn work(&self) {
        self.set(Activity::Busy);
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.checkpointer.round().phase != Phase::Running
    }

    pub(crate) fn must_save(&self) -> bool {
        let round = self.checkpointer.round();
        round.phase == Phase::Saving && round.saved[self.index].is_none()
    }

    pub(crate) fn save(&self, state: OperatorState) {
        self.checkpointer.round().saved[self.index] = Some(state);
    }

    pub(crate) fn take_restored(&self) -> Option<OperatorState> {
        self.checkpointer.round().restored[self.index].take()
    }

    fn set(&self, activity: Activity) -> Phase {
        let mut round = self.checkpointer.round();
        round.members[self.index] = activity;
        round.phase
    }
}

fn address(operator: &dyn ExecutionPlan) -> usize {
    std::ptr::from_ref(operator).addr()
}

/// Lists the operators with state under `plan`, and checks that the others hold no rows.
fn find_operators(
    plan: &Arc<dyn ExecutionPlan>,
    is_source: fn(&dyn ExecutionPlan) -> bool,
    found: &mut Vec<usize>,
) -> Result<()> {
    if is_source(plan.as_ref()) {
        return Ok(());
    }
    if !plan.boundedness().is_unbounded() {
        return plan_err!(
            "this query cannot have checkpoints: a LIMIT, or the rows of a bounded table, would start over at each restart"
        );
    }
    let looks_up = plan.is::<PerWindowExec>() || plan.is::<LookupJoinExec>();
    let passes_rows_on = plan.is::<ProjectionExec>()
        || plan.is::<FilterExec>()
        || plan.is::<UnionExec>()
        || plan.is::<UnnestExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<WindowAssignExec>()
        || plan.is::<LookupJoinExec>();
    if plan.is::<WindowAggregateExec>() || plan.is::<PerWindowExec>() {
        found.push(address(plan.as_ref()));
    } else if !passes_rows_on || plan.fetch().is_some() {
        return plan_err!(
            "this query cannot have checkpoints: {} holds rows or state that cannot be saved. Group, rank \
             and join streams by window_start and window_end, and join tables on equal keys",
            plan.name()
        );
    }
    let is_table = |input: &Arc<dyn ExecutionPlan>| looks_up && !input.boundedness().is_unbounded();
    let mut streams = plan.children().into_iter().filter(|input| !is_table(input));
    streams.try_for_each(|input| find_operators(input, is_source, found))
}
