//! One subscription among others on its stream that each have a predicate of their own, which no event has.

use std::time::Instant;

use anyhow::Result;
use tripletide::{Engine, Knowledge};

use super::subscriptions::{self, events, parse, throughput, watcher};
use crate::print_heading;

pub(super) fn run(count: usize) -> Result<()> {
    print_heading(&["Window", "Starting them", "Events/s", "Without them"]);
    for window in [Some("RANGE PT60S STEP PT1S"), None] {
        let measure = |idle: usize| -> Result<(f64, f64)> {
            let (engine, start) = (Engine::start(Knowledge::new())?, Instant::now());
            let register = |number: usize| {
                let suffix = if number == 0 { String::new() } else { number.to_string() };
                let text = watcher(window, number).replace("madeBySensor", &format!("madeBySensor{suffix}"));
                Ok(engine.register(&parse(
                    number,
                    &text.replace("hasSimpleResult", &format!("hasSimpleResult{suffix}")),
                )?)?)
            };
            let subscriptions = (0..=idle).map(register).collect::<Result<Vec<_>>>()?;
            subscriptions::start(&engine)?;
            Ok((start.elapsed().as_secs_f64(), throughput(&engine, &subscriptions, events()?)?.0))
        };
        let ((_, alone), (starting, among)) = (measure(0)?, measure(count)?);
        let window = window.map_or("Each event alone".into(), |window| format!("`{window}`"));
        println!(
            "| {window} | {starting:.1} s | {:.0}k, {:.0}% | {:.0}k |",
            among / 1e3,
            among / alone * 100.0,
            alone / 1e3
        );
    }
    Ok(())
}
