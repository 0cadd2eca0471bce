//! Cuts an input into stretches, one thread at a time, and parses them on several at once.

use std::sync::Mutex;
use std::thread;

use super::statements::{Next, Outlet, Parsed};

/// `cut` refills a stretch. Each thread has a parser that `start` makes from a copy of `collector`,
/// and which may leave out the last stretch.
pub(super) fn parse<C: Clone + Send, S: Default, B: Send, P: FnMut(&mut S, Next) -> Option<Parsed<B>>>(
    threads: usize,
    collector: &C,
    outlet: Outlet<B>,
    cut: impl FnMut(&mut S) -> Next + Send,
    start: impl Fn(C) -> P + Sync,
) {
    let shared = Mutex::new(Some((cut, outlet)));
    let work = |collector: C| -> Option<()> {
        let (mut parse, mut stretch) = (start(collector), S::default());
        loop {
            let mut guard = shared.lock().ok()?;
            let (cut, outlet) = guard.as_mut()?;
            let next = cut(&mut stretch);
            let place = outlet.reserve()?;
            guard.take_if(|_| !matches!(next, Next::More));
            drop(guard);
            place.send(parse(&mut stretch, next)?).ok()?;
        }
    };
    thread::scope(|scope| {
        for collector in vec![collector.clone(); threads.saturating_sub(1)] {
            scope.spawn(|| work(collector));
        }
        work(collector.clone());
    });
}
