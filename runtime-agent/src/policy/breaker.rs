//! The circuit breaker: after enough failures in a row, calls are refused until one trial call succeeds.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::lock;

#[derive(Debug, Clone)]
pub(crate) struct BreakerTerms {
    pub(crate) threshold: u32,
    pub(crate) delay: Duration,
    pub(crate) fallback: Option<String>,
}

/// One tool's breaker in this process, if it has one.
pub(crate) struct Breaker(Option<Arc<Circuit>>);

struct Circuit {
    terms: BreakerTerms,
    state: Mutex<State>,
}

#[derive(Debug, Clone, Copy)]
enum State {
    Closed {
        failures: u32,
    },
    Open {
        until: Instant,
    },
    /// The one trial call is out.
    Trying,
}

/// Why a call may not run.
#[derive(Debug)]
pub(crate) struct CircuitOpen {
    /// What its caller is told, if not the usual.
    pub(crate) fallback: Option<String>,
}

/// Leave to run one call. Dropped without a report, it says nothing about the tool.
#[derive(Default)]
pub(crate) struct Pass {
    circuit: Option<Arc<Circuit>>,
    is_trial: bool,
}

impl Breaker {
    pub(crate) fn new(terms: Option<BreakerTerms>) -> Self {
        Self(terms.map(|terms| Arc::new(Circuit { terms, state: Mutex::new(State::Closed { failures: 0 }) })))
    }

    pub(crate) fn check(&self) -> Result<Pass, CircuitOpen> {
        let Some(circuit) = &self.0 else { return Ok(Pass::default()) };
        let mut state = lock(&circuit.state);
        let is_trial = match *state {
            State::Closed { .. } => false,
            State::Open { until } if until <= Instant::now() => {
                *state = State::Trying;
                true
            }
            State::Open { .. } | State::Trying => {
                return Err(CircuitOpen { fallback: circuit.terms.fallback.clone() });
            }
        };
        Ok(Pass { circuit: Some(Arc::clone(circuit)), is_trial })
    }

    /// Nothing, if the tool has no breaker.
    pub(crate) fn is_open(&self) -> Option<bool> {
        Some(!matches!(*lock(&self.0.as_ref()?.state), State::Closed { .. }))
    }

    /// Leave for a call that an operator has approved. The breaker does not overrule a person.
    pub(crate) fn force(&self) -> Pass {
        self.check().unwrap_or_default()
    }
}

impl Pass {
    /// Says whether the tool worked. Only the first report counts.
    pub(crate) fn report(&mut self, worked: bool) {
        self.settle(Some(worked));
    }

    fn settle(&mut self, worked: Option<bool>) {
        let Some(circuit) = self.circuit.take() else { return };
        let mut state = lock(&circuit.state);
        let open = State::Open { until: Instant::now() + circuit.terms.delay };
        *state = match (*state, self.is_trial, worked) {
            (State::Closed { .. }, _, Some(true)) | (State::Trying, true, Some(true)) => {
                State::Closed { failures: 0 }
            }
            (State::Closed { failures }, _, Some(false)) if failures + 1 < circuit.terms.threshold => {
                State::Closed { failures: failures + 1 }
            }
            (State::Closed { .. }, _, Some(false)) | (State::Trying, true, Some(false)) => open,
            // The trial never ran, so the next call may be it.
            (State::Trying, true, None) => State::Open { until: Instant::now() },
            // A call from before the breaker opened has no say.
            (unchanged, ..) => unchanged,
        };
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.settle(None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAY: Duration = Duration::from_secs(30);

    fn breaker_after(reports: &[bool]) -> Breaker {
        let breaker = Breaker::new(Some(BreakerTerms { threshold: 2, delay: DELAY, fallback: None }));
        reports.iter().for_each(|worked| breaker.check().unwrap().report(*worked));
        breaker
    }

    #[tokio::test(start_paused = true)]
    async fn only_failures_in_a_row_open_it() {
        assert!(breaker_after(&[false, true, false]).check().is_ok());
        assert!(breaker_after(&[true, false, false]).check().is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn one_trial_call_decides_whether_it_closes() {
        let breaker = breaker_after(&[false, false]);
        for worked in [false, true] {
            tokio::time::advance(DELAY).await;
            let mut trial = breaker.check().unwrap();
            assert!(breaker.check().is_err());
            trial.report(worked);
            assert_eq!(breaker.check().is_ok(), worked);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_trial_that_never_ran_is_handed_on() {
        let breaker = breaker_after(&[false, false]);
        tokio::time::advance(DELAY).await;
        drop(breaker.check().unwrap());
        assert!(breaker.check().is_ok_and(|pass| pass.is_trial));
    }
}
