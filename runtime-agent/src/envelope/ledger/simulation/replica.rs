//! A process: what it has claimed and still has to do, and its chores.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cameleer_control_proto::audit::Outcome;
use cameleer_control_proto::reply::Status;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::disk::Disk;
use super::elsewhere::Lent;
use super::world::{Committed, World};
use crate::call::ToolResult;
use crate::digest::Digests;
use crate::envelope::ledger::upkeep::is_lease_amiss;
use crate::envelope::ledger::{Claim, Ledger};
use crate::lifecycle::{Call, Ending, EndingKind, State};
use crate::limits::Limits;
use crate::lock;
use crate::options::Options;
use crate::policy::{InForce, Switchboard};
use crate::store::{Database, Need, Process, Shared, StoreError, Tx};

/// Long enough that the real time which a history takes never counts.
pub(super) const LEASE: Duration = Duration::from_hours(1);

pub(super) struct Replica {
    pub(super) instance: String,
    pub(super) database: Database,
    pub(super) ledger: Arc<Ledger>,
    pub(super) in_force: InForce,
    pub(super) is_paused: bool,
    pub(super) tasks: Vec<Task>,
}

pub(super) enum Task {
    /// With the caller who waits for it.
    Run(Call, Option<usize>),
    Finish(Call, Ending, Option<usize>),
    Withdraw(u64),
}

impl Replica {
    pub(super) fn start(disk: &Disk, digests: &Digests, number: u64, has_lease: bool) -> Self {
        let instance = format!("replica{number}");
        let random = Mutex::new(StdRng::seed_from_u64(number));
        let randomness = Box::new(move |bytes: &mut [u8]| lock(&random).fill(bytes));
        let process = Process { instance: instance.as_str().into(), replica: instance.clone(), randomness };
        let shared = Shared::new(process, has_lease.then_some(LEASE));
        let mut database = Database::new(Box::new(disk.clone()), shared.into(), true);
        database
            .transact(Need::Sync, &Default::default(), true, |tx| {
                if has_lease { Ok(()) } else { tx.save_owner(None) }
            })
            .unwrap();

        let limits = Limits::read(&mut Options::default());
        let switchboard = Switchboard::new(Vec::new(), Arc::default());
        let ledger = Ledger::new(digests.clone(), limits, switchboard.into()).into();
        Self { instance, database, ledger, in_force: InForce::default(), is_paused: false, tasks: Vec::new() }
    }
}

impl World {
    pub(super) fn do_a_task(&mut self, replica: usize) {
        let count = self.replicas[replica].tasks.len();
        if count == 0 {
            return;
        }
        let index = self.random.random_range(0..count);
        let left = match self.replicas[replica].tasks.swap_remove(index) {
            Task::Run(call, caller) => {
                let ending = self.run_handler(&call);
                if ending.has_no_effect() {
                    self.truth.spending.had_no_effect(&call);
                }
                Some(Task::Finish(call, ending, caller))
            }
            Task::Finish(call, ending, caller) => self.finish(replica, call, ending, caller),
            Task::Withdraw(token) => {
                let withdrawn = self.transact(replica, Need::Sync, |ledger, tx| ledger.withdraw(tx, token));
                withdrawn.known().is_none().then_some(Task::Withdraw(token))
            }
        };
        self.replicas[replica].tasks.extend(left);
    }

    /// It never looks at its lease, like a step that was already on its way.
    pub(super) fn run_handler(&mut self, call: &Call) -> Ending {
        let failure = |kind| Ending::new(kind, Outcome::Error, ToolResult::error("no"));
        match self.random.random_range(0..12) {
            0 => failure(EndingKind::Failed { inner: None }),
            1 | 2 => failure(EndingKind::Suspended { inner: None }),
            3 => Ending::unknown(&call.intent.tool, "it never arrived"),
            4 => {
                self.have_effect(call);
                Ending::unknown(&call.intent.tool, "its answer was lost")
            }
            _ => {
                let result = ToolResult::new(Status::Completed, self.have_effect(call).to_string());
                Ending::new(EndingKind::Done, Outcome::Completed, result)
            }
        }
    }

    fn finish(&mut self, replica: usize, call: Call, ending: Ending, caller: Option<usize>) -> Option<Task> {
        let finished = self.transact(replica, Need::Sync, |ledger, tx| ledger.finish(tx, &call, &ending));
        if let Some(Some(Call { state: State::Ended(_), .. })) = finished.real() {
            self.note_end(&call.id);
        }
        let Some(finished) = finished.known() else {
            caller.into_iter().for_each(|caller| self.callers[caller].is_waiting = false);
            return Some(Task::Finish(call, ending, None));
        };
        if let Some(caller) = caller {
            self.callers[caller].is_waiting = false;
            finished.iter().for_each(|ended| self.answer(caller, replica, ended));
        }
        None
    }

    /// Runs an operation that may claim a call, as `Envelope::claim_with` does.
    pub(super) fn claim_with<T>(
        &mut self,
        replica: usize,
        operation: impl FnOnce(&Ledger, &mut Tx<'_>, u64) -> Result<T, StoreError>,
    ) -> Committed<T> {
        let token = self.replicas[replica].ledger.token();
        let done = self.transact(replica, Need::Sync, |ledger, tx| operation(ledger, tx, token));
        if !matches!(done, Committed::Yes(_)) {
            self.replicas[replica].tasks.push(Task::Withdraw(token));
        }
        done
    }

    pub(super) fn start_attempt(&mut self, replica: usize, claim: &Claim, caller: Option<usize>) {
        self.check_that_it_is_on(claim.call());
        self.check_spending(claim.call());
        self.truth.has_begun(claim.call());
        match caller.filter(|_| claim.call().intent.terms.elsewhere.is_some()) {
            Some(agent) => self.lent.push(Lent::new(claim.call().clone(), agent)),
            None => self.replicas[replica].tasks.push(Task::Run(claim.call().clone(), caller)),
        }
    }

    pub(super) fn do_chores(&mut self, replica: usize) {
        let owners =
            self.transact(replica, Need::Sync, |_, tx| Ok((tx.owners()?, Arc::clone(&tx.holder), tx.now)));
        let Some((owners, own, now)) = owners.known() else { return };
        for owner in owners.into_iter().filter(|owner| *owner.id != *own) {
            let has_lost_lock =
                !self.has_leases && self.replicas.iter().all(|alive| alive.instance != owner.id);
            if has_lost_lock || is_lease_amiss(&owner, now) {
                self.transact(replica, Need::Sync, |ledger, tx| ledger.recover(tx, &owner.id));
            }
        }
        self.transact(replica, Need::Commit, |ledger, tx| ledger.sweep(tx));
    }
}
