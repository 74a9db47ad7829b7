//! Chooses what happens next, and injects the faults.

use std::time::Duration;

use chrono::TimeDelta;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::Counts;
use super::callers::CallingAgent;
use super::disk::Disk;
use super::elsewhere::Lent;
use super::promises::Truth;
use super::replica::{LEASE, Replica};
use crate::digest::Digests;
use crate::envelope::ledger::Ledger;
use crate::lifecycle::Time;
use crate::store::{Database, Need, Process, Shared, StoreError, Tx};

const REPLICAS: usize = 3;

pub(super) struct World {
    pub(super) random: StdRng,
    pub(super) disk: Disk,
    pub(super) digests: Digests,
    /// As on a server. Otherwise a lock tells who lives.
    pub(super) has_leases: bool,
    pub(super) replicas: Vec<Replica>,
    pub(super) callers: Vec<CallingAgent>,
    /// The attempts that callers run themselves.
    pub(super) lent: Vec<Lent>,
    pub(super) truth: Truth,
    /// What reads the store for the checks, and is never disturbed.
    pub(super) inspector: Database,
    fault_rate: f64,
    started: u64,
    counts: Counts,
    is_traced: bool,
}

/// What became of a transaction.
pub(super) enum Committed<T> {
    Yes(T),
    /// It took effect, and its process does not know.
    Secretly(T),
    No,
}

impl<T> Committed<T> {
    /// As its process sees it.
    pub(super) fn known(self) -> Option<T> {
        if let Self::Yes(output) = self { Some(output) } else { None }
    }

    pub(super) fn real(&self) -> Option<&T> {
        if let Self::Yes(output) | Self::Secretly(output) = self { Some(output) } else { None }
    }
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let disk = Disk::new(Time::UNIX_EPOCH + Duration::from_hours(500_000));
        let digests = Digests::new(b"simulation");
        let has_leases = random.random();
        let inspector = Shared::new(Process::named("inspector"), None);
        Self {
            replicas: (0..REPLICAS as u64)
                .map(|number| Replica::start(&disk, &digests, number, has_leases))
                .collect(),
            callers: CallingAgent::crowd(&mut random),
            lent: Vec::new(),
            truth: Truth::default(),
            inspector: Database::new(Box::new(disk.clone()), inspector.into(), true),
            fault_rate: random.random_range(0.02..0.3),
            started: REPLICAS as u64,
            counts: Counts::new(),
            random,
            disk,
            digests,
            has_leases,
            is_traced,
        }
    }

    pub(super) fn step(&mut self) {
        let tick = TimeDelta::seconds(self.random.random_range(0..120));
        self.move_clock(tick);
        let replica = self.random.random_range(0..REPLICAS);
        if self.replicas[replica].is_paused {
            self.replicas[replica].is_paused = self.random.random_bool(0.9);
            return;
        }
        match self.random.random_range(0..100) {
            0..35 => self.make_a_call(replica),
            35..60 => self.do_a_task(replica),
            60..72 => self.act_elsewhere(replica),
            72..90 => self.operate(replica),
            _ => self.do_chores(replica),
        }
        if self.random.random_bool(self.fault_rate / 2.0) {
            self.disturb(replica);
        }
        self.count("steps");
        self.check_the_store();
    }

    fn disturb(&mut self, replica: usize) {
        match self.random.random_range(0..10) {
            0..4 => {
                self.note_fault("fault: crash");
                self.restart(replica);
            }
            4..6 => {
                self.note_fault("fault: unsynced writes lost");
                self.disk.lose_unsynced_writes();
                self.truth.lose_unsynced_writes();
                (0..REPLICAS).for_each(|replica| self.restart(replica));
            }
            6..8 => {
                self.note_fault("fault: pause past a lease");
                self.replicas[replica].is_paused = true;
                self.move_clock(TimeDelta::from_std(LEASE).unwrap());
            }
            _ => {
                self.note_fault("fault: clock jump");
                let minutes = [-8 * 24 * 60, -120, -30, 30, 120, 8 * 24 * 60][self.random.random_range(0..6)];
                self.move_clock(TimeDelta::minutes(minutes));
            }
        }
    }

    fn restart(&mut self, replica: usize) {
        self.started += 1;
        self.replicas[replica] = Replica::start(&self.disk, &self.digests, self.started, self.has_leases);
        self.truth.synced();
        self.callers
            .iter_mut()
            .filter(|caller| caller.replica == replica)
            .for_each(CallingAgent::lose_connection);
    }

    fn move_clock(&mut self, by: TimeDelta) {
        self.disk.get().now += by;
        let now = self.disk.get().now;
        self.truth.time_is(now);
    }

    pub(super) fn transact<T>(
        &mut self,
        replica: usize,
        need: Need,
        operation: impl FnOnce(&Ledger, &mut Tx<'_>) -> Result<T, StoreError>,
    ) -> Committed<T> {
        let doubt = self.is_faulty("fault: commit in doubt").then(|| self.random.random());
        self.disk.get().doubt = doubt;
        let Replica { database, ledger, .. } = &mut self.replicas[replica];
        let mut output = None;
        let committed = database.transact(need, &Default::default(), true, |tx| {
            operation(ledger, tx).map(|it| output = Some(it))
        });
        if need == Need::Sync && doubt != Some(false) {
            self.truth.synced();
        }
        match (output, doubt) {
            (Some(output), None) => Committed::Yes(output),
            (Some(output), Some(true)) => Committed::Secretly(output),
            (Some(_), Some(false)) => Committed::No,
            (None, _) => panic!("the store failed: {committed:?}"),
        }
    }

    pub(super) fn inspect<T>(&mut self, look: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError>) -> T {
        let mut output = None;
        self.inspector
            .transact(Need::Read, &Default::default(), true, |tx| look(tx).map(|it| output = Some(it)))
            .unwrap();
        output.unwrap()
    }

    pub(super) fn is_faulty(&mut self, fault: &'static str) -> bool {
        let is_faulty = self.random.random_bool(self.fault_rate);
        if is_faulty {
            self.note_fault(fault);
        }
        is_faulty
    }

    fn note_fault(&mut self, fault: &'static str) {
        self.count("faults");
        self.count(fault);
        self.trace(format_args!("{fault}"));
    }

    pub(super) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub(super) fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{} {what}", self.disk.get().now);
        }
    }

    /// Ends the faults, and lets all time pass. What is then left must wait for a person, who settles it.
    pub(super) fn settle(mut self) -> (Counts, String) {
        self.fault_rate = 0.0;
        for replica in 0..REPLICAS {
            while !self.replicas[replica].tasks.is_empty() {
                self.do_a_task(replica);
            }
        }
        // A lease from before the clock was set back takes one round to be noticed, and one to lapse.
        for _ in 0..3 {
            self.move_clock(TimeDelta::from_std(LEASE / 2).unwrap());
            (0..REPLICAS).for_each(|replica| self.do_chores(replica));
        }
        self.check_that_nothing_runs();
        for _ in 0..3 {
            self.move_clock(TimeDelta::days(400));
            self.do_chores(0);
            self.deny_all();
        }
        let head = self.check_that_nothing_is_left();
        (self.counts, head)
    }
}
