//! Agents that each want one effect at a time, and ask again until they are told that it is done or denied.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

use super::replica::Task;
use super::world::World;
use crate::call::{Arguments, Caller};
use crate::envelope::ledger::admit::Admitted;
use crate::envelope::ledger::arrival::Arrival;
use crate::lifecycle::{Audience, Call, Elsewhere, Intent, Kept, Keyring, Recorded, Repeats, State, Terms};
use crate::policy::Subject;
use crate::receipt::SessionChange;
use crate::store::Need;

const LEASE_OF_A_CALLER: Duration = Duration::from_mins(20);
pub(super) const WINDOW: Duration = Duration::from_hours(6);

/// The first two are routes, and the others imported. Every second one needs approval.
pub(super) const TOOLS: [&str; 4] = ["pay", "refund", "write", "delete"];

/// How an agent's calls are told apart.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Keying {
    Argument,
    CallId,
    /// As a model does that is asked again. Its agent runs the tool itself.
    NewCallIdEachTime,
    Conversation,
    /// Another agent has the same principal and tool, in another conversation.
    Twin,
    Session,
    SessionForEachCall,
    Nothing,
}

pub(super) struct CallingAgent {
    keying: Keying,
    tool: usize,
    runs_it_itself: bool,
    principal: String,
    /// What it wants now, as a place among the errands.
    errand: Option<usize>,
    /// The one that it last reached.
    pub(super) replica: usize,
    pub(super) is_waiting: bool,
    session: u32,
    calls_in_session: u32,
    calls_made: u32,
    /// The call that its session's only answer was about.
    lone_call: Option<Call>,
    /// It has its answer, and asks again all the same.
    is_repeating: bool,
}

impl CallingAgent {
    pub(super) fn crowd(random: &mut StdRng) -> Vec<Self> {
        let twins_tool = random.random_range(0..TOOLS.len());
        let all = [
            Keying::Argument,
            Keying::CallId,
            Keying::NewCallIdEachTime,
            Keying::Conversation,
            Keying::Twin,
            Keying::Twin,
            Keying::Session,
            Keying::SessionForEachCall,
            Keying::Nothing,
        ];
        let agent = |keying| Self {
            keying,
            tool: if keying == Keying::Twin { twins_tool } else { random.random_range(0..TOOLS.len()) },
            runs_it_itself: match keying {
                Keying::NewCallIdEachTime => true,
                Keying::Twin | Keying::Session | Keying::SessionForEachCall => false,
                _ => random.random(),
            },
            principal: format!("{keying:?}"),
            errand: None,
            replica: 0,
            is_waiting: false,
            session: 0,
            calls_in_session: 0,
            calls_made: 0,
            lone_call: None,
            is_repeating: false,
        };
        all.map(agent).into()
    }

    pub(super) fn lose_connection(&mut self) {
        self.is_waiting = false;
        self.session += 1;
        self.calls_in_session = 0;
        self.lone_call = None;
        self.stop_repeating_in_sessions();
    }

    /// An answered call that is made again in another conversation is a new errand.
    fn stop_repeating_in_sessions(&mut self) {
        if self.has_sessions() && std::mem::take(&mut self.is_repeating) {
            self.errand = None;
        }
    }

    /// It has run the tool itself, and Cameleer knows that.
    pub(super) fn has_its_result(&mut self, errand: usize) {
        self.errand.take_if(|own| *own == errand);
    }

    fn has_sessions(&self) -> bool {
        matches!(self.keying, Keying::Session | Keying::SessionForEachCall)
    }

    fn is_keyed(&self) -> bool {
        matches!(self.keying, Keying::Argument | Keying::CallId | Keying::NewCallIdEachTime)
    }

    fn repeats(&self) -> Repeats {
        if self.tool < 2 || self.is_keyed() { Repeats::Remembered } else { Repeats::UntilAnswered }
    }

    fn caller(&self, number: usize) -> Caller {
        let is_named = matches!(self.keying, Keying::CallId | Keying::Conversation | Keying::Twin);
        Caller {
            principal: self.principal.clone(),
            conversation: is_named.then(|| format!("conversation{number}")),
            session: self.has_sessions().then(|| format!("session{number}-{}", self.session)),
            ..Caller::default()
        }
    }
}

pub(super) fn subject(tool: &str) -> Arc<Subject> {
    Arc::new(Subject { name: tool.into(), tags: Vec::new(), writes: true })
}

impl World {
    pub(super) fn make_a_call(&mut self, free_replica: usize) {
        let number = self.random.random_range(0..self.callers.len());
        if self.callers[number].is_waiting {
            if self.is_faulty("fault: answer lost") {
                self.hang_up(number);
            }
            return;
        }
        let agent = &self.callers[number];
        let replica = if agent.calls_in_session > 0 && agent.keying == Keying::Session {
            agent.replica
        } else {
            free_replica
        };
        if self.replicas[replica].is_paused
            || self.replicas[agent.replica].is_paused && agent.lone_call.is_some()
        {
            return;
        }
        self.go_on_in_session(number);
        self.callers[number].replica = replica;
        let errand = self.errand_of(number);
        let arrival = self.arrival(number, errand, replica);
        let Intent { tool, caller, arguments_digest, .. } = &*arrival.intent;
        let assessment = self.assess(replica, tool, caller, arguments_digest);
        let admitted = self.claim_with(replica, |ledger, tx, token| {
            let is_outdated = assessment.is_outdated(tx)?;
            let admitted = ledger.admit(tx, &arrival, &assessment, token)?;
            assert_eq!(matches!(admitted, Admitted::Outdated), is_outdated, "{admitted:?}");
            Ok(admitted)
        });
        self.trace(format_args!(
            "agent {number} asks for errand {errand} of replica {replica}: {:?}",
            admitted.real()
        ));
        match admitted.real() {
            Some(Admitted::Claimed(claim)) => self.truth.belongs_to(&claim.call().id, errand),
            Some(Admitted::Waiting(call)) => self.truth.belongs_to(&call.id, errand),
            _ => {}
        }
        match admitted.known() {
            Some(Admitted::Claimed(claim)) => {
                self.callers[number].is_waiting = true;
                self.start_attempt(replica, &claim, Some(number));
            }
            Some(Admitted::Repeat(call)) => {
                self.count("repeats answered");
                self.answer(number, replica, &call);
            }
            Some(Admitted::Outdated) => self.read_policy(replica),
            Some(Admitted::Off(_)) => self.count("calls off"),
            Some(Admitted::Waiting(_)) | None => {}
            Some(other) => panic!("{other:?}"),
        }
    }

    /// A retry is promised nothing once its window is over, so the agent then wants something new.
    fn errand_of(&mut self, number: usize) -> usize {
        let agent = &mut self.callers[number];
        agent.errand.take_if(|errand| self.truth.errands[*errand].has_lapsed);
        *agent.errand.get_or_insert_with(|| {
            agent.is_repeating = false;
            let arguments = ["on", "off", "other"][self.random.random_range(0..3)];
            self.truth.begin_errand(number, arguments)
        })
    }

    fn arrival(&self, number: usize, errand: usize, replica: usize) -> Arrival {
        let agent = &self.callers[number];
        let tool = TOOLS[agent.tool];
        let caller = agent.caller(number);
        let keyring = Keyring { digests: &self.digests, tool, principal: &caller.principal };
        let key = match agent.keying {
            Keying::Argument => Some(keyring.argument(&errand.to_string())),
            Keying::CallId => Some(keyring.call_id(&errand.to_string(), caller.conversation.as_deref())),
            Keying::NewCallIdEachTime => Some(keyring.call_id(&agent.calls_made.to_string(), None)),
            _ => None,
        };
        let terms = Terms {
            repeats: agent.repeats(),
            writes: true,
            audit: true,
            window: WINDOW,
            approval_timeout: WINDOW,
            approvers: None,
            timeout: None,
            approval_endpoint: None,
            compensation: Some("undo".into()),
            elsewhere: agent
                .runs_it_itself
                .then_some(Elsewhere { lease: LEASE_OF_A_CALLER, may_go_unreported: false }),
        };
        let intent = Intent {
            tool: tool.into(),
            definition: String::new(),
            arguments_digest: self.truth.errands[errand].arguments.into(),
            arguments_size: 10,
            caller,
            key,
            key_of_0_1_0: None,
            depth: 0,
            terms,
            citation: None,
            journal: None,
        };
        self.replicas[replica].ledger.arrival(subject(tool), intent.into(), Arguments::new())
    }

    /// Sends an agent what `call` has recorded, if it has ended.
    pub(super) fn answer(&mut self, number: usize, replica: usize, call: &Call) {
        let State::Ended(ended) = &call.state else { return };
        let Some(errand) = self.callers[number].errand else { return };
        let is_done = matches!(&ended.recorded, Recorded::Result(result) if !result.is_error());
        if is_done {
            self.check_that_it_was_done(call, ended, errand, self.callers[number].keying != Keying::Twin);
        }
        if self.is_faulty("fault: answer lost") {
            return self.hang_up(number);
        }
        self.trace(format_args!("agent {number} has the answer of {}", call.id));

        let agent = &mut self.callers[number];
        let is_lone = agent.has_sessions() && agent.calls_in_session == 1;
        let to = Audience::of(&agent.caller(number));
        agent.lone_call = is_lone.then(|| call.clone());
        let would_be_known =
            agent.repeats() == Repeats::Remembered && agent.keying != Keying::NewCallIdEachTime;
        agent.is_repeating = would_be_known && self.random.random_bool(0.3);
        if !agent.is_repeating && !matches!(ended.kept, Kept::AsFailure { .. }) {
            agent.errand = None;
        }
        if self
            .transact(replica, Need::Commit, |ledger, tx| ledger.answered(tx, call, to, is_lone))
            .real()
            .is_some()
        {
            self.truth.answer_was_noted(call);
        }
    }

    /// The agent gives up on its connection, and will ask again on another.
    fn hang_up(&mut self, number: usize) {
        for task in self.replicas.iter_mut().flat_map(|replica| &mut replica.tasks) {
            if let Task::Run(_, caller) | Task::Finish(_, _, caller) = task {
                caller.take_if(|caller| *caller == number);
            }
        }
        self.callers[number].lose_connection();
    }

    fn go_on_in_session(&mut self, number: usize) {
        let agent = &mut self.callers[number];
        let is_over = agent.keying == Keying::SessionForEachCall;
        if is_over {
            agent.session += 1;
            agent.calls_in_session = 0;
        }
        agent.calls_in_session += 1;
        agent.calls_made += 1;
        let Some(call) = agent.lone_call.take() else { return };
        let change = if is_over { SessionChange::Ended } else { SessionChange::WentOn };
        let replica = agent.replica;
        if self
            .transact(replica, Need::Commit, |ledger, tx| ledger.session_changed(tx, &call, change))
            .real()
            .is_none()
        {
            self.callers[number].stop_repeating_in_sessions();
        }
    }
}
