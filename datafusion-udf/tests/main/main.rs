//! Transom in a real DataFusion session.

mod calls;
mod citizen;
mod fusion;
mod live;
mod order;
mod per_window;
mod support;

#[path = "../../examples/live_bars.rs"]
mod example;
#[path = "../../benches/live/feed.rs"]
mod feed;
#[path = "../../benches/live/nexmark.rs"]
mod nexmark;

#[test]
fn the_example_runs() {
    example::main().unwrap();
}
