//! A deterministic simulation of replicas, callers, operators and a backend, on the real ledger and the real statements.
//!
//! A seed decides everything: who acts next, the time, each handle, and each fault. After every step the promises are
//! checked against what the backend has really done. `CAMELEER_TEST_SEED` replays one seed and prints its steps, and
//! `CAMELEER_TEST_FAULTS` runs until so many faults have been injected.

mod budgets;
mod callers;
mod disk;
mod elsewhere;
mod operators;
mod promises;
mod replica;
mod tasks;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;

use self::world::World;
use crate::lock;

const STEPS: usize = 600;

/// How often each kind of thing has happened.
type Counts = BTreeMap<&'static str, u64>;

/// The counts of one history, and the hash of its chain.
fn simulate(seed: u64, is_traced: bool) -> (Counts, String) {
    let mut world = World::new(seed, is_traced);
    (0..STEPS).for_each(|_| world.step());
    world.settle()
}

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

#[test]
fn the_promises_hold_under_any_faults() {
    if let Some(seed) = number_in("CAMELEER_TEST_SEED") {
        simulate(seed, true);
        return;
    }
    let wanted = number_in("CAMELEER_TEST_FAULTS").unwrap_or(4000);
    let all = Mutex::new(Counts::new());
    let broken = Mutex::new(Vec::new());
    // A long run goes on a little, to show whether there is more than one fault.
    let has_seen_enough = || lock(&broken).len() as u64 > wanted / 200_000;
    let work = || {
        loop {
            let seed = match &mut *lock(&all) {
                all if all.get("faults") >= Some(&wanted) || has_seen_enough() => return,
                all => *all.entry("histories").and_modify(|count| *count += 1).or_insert(1),
            };
            let Ok((counts, _)) = std::panic::catch_unwind(|| simulate(seed, false)) else {
                lock(&broken).push(seed);
                continue;
            };
            counts.into_iter().for_each(|(what, count)| *lock(&all).entry(what).or_default() += count);
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });

    let all = lock(&all);
    let broken = lock(&broken);
    assert!(
        broken.is_empty(),
        "the seeds {broken:?} break a promise: replay one with CAMELEER_TEST_SEED={}",
        broken[0]
    );
    println!("{all:#?}");
    // A simulation in which these never happen would prove nothing.
    for what in [
        "effects",
        "undo effects",
        "repeats answered",
        "unknown outcomes decided",
        "stale records decided",
        "unknown outcomes settled",
        "tasks ended",
        "tasks cancelled",
        "calls off",
        "leases renewed",
        "leases found lapsed",
        "late reports taken",
        "second reports",
        "calls under a grant",
        "budgets passed by a person",
        "approvals reopened",
        "outdated assessments",
    ] {
        assert!(all.contains_key(what), "{what}");
    }
}

#[test]
fn a_seed_replays_its_history_exactly() {
    assert_eq!(simulate(7, false), simulate(7, false));
    assert_ne!(simulate(7, false), simulate(8, false));
}
