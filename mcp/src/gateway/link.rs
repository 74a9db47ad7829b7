//! A session or process of a server that is kept open for one principal, or for all. It outlasts its connections.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client::{Client, Failure};
use super::offer::Offer;
use super::resources::Claims;
use super::watch::Watch;
use crate::channel::{Guest, LogLevel, News, Profile};
use crate::lock;

/// Whom a link is wanted for.
#[derive(Clone)]
pub(crate) struct Visitor<'a> {
    pub(crate) principal: &'a str,
    /// Nothing, for a call that no MCP client waits for, such as one that an operator has approved.
    pub(crate) profile: Option<Profile>,
    pub(crate) guest: Option<&'a Arc<Guest>>,
    /// The MCP session that a call was made in.
    pub(crate) session: Option<&'a str>,
}

pub(super) struct Link {
    /// Unset, while it is everyone's or nobody's.
    pub(super) principal: OnceLock<String>,
    /// What the server is told of its client.
    pub(super) profile: Profile,
    pub(super) purpose: Purpose,
    pub(super) opened: Instant,
    state: watch::Sender<State>,
    /// Asks for the lists to be read, or for the next attempt to connect.
    pub(super) nudge: Notify,
    /// Has a token for each call that is on its way.
    pub(super) calls: TaskTracker,
    pub(super) visits: Mutex<Visits>,
    pub(super) roots: watch::Sender<Roots>,
    pub(super) watches: Mutex<HashMap<String, Weak<Watch>>>,
    /// Its resources as they were last listed, and whether it has announced no change since.
    pub(super) claims: Mutex<Option<(Arc<Claims>, bool)>>,
    /// The last few resources that results have linked to, and that no list has.
    pub(super) linked: Mutex<VecDeque<String>>,
    pub(super) end: CancellationToken,
    pub(super) has_ended: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Usual,
    /// It uses its principal's own login.
    OwnLogin,
    /// It is for the client on our stdin, and lasts as long as that.
    OnlyClient,
}

#[derive(Clone, Default)]
struct State {
    phase: Phase,
    /// What it was last offered.
    offer: Option<Arc<Offer>>,
    /// Why it failed, if it has not been up since.
    complaint: Option<Failure>,
}

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Connecting,
    Up(Arc<Connection>),
    Down,
}

pub(super) struct Connection {
    pub(super) client: Client,
    /// Cancelled when it is given up. The calls that are on their way over it go on.
    pub(super) given_up: CancellationToken,
    log_level: Mutex<Option<LogLevel>>,
    /// Wakes when the server confirms a subscription of the stateless era.
    pub(super) acknowledged: Notify,
}

pub(super) struct Visits {
    pub(super) last: Instant,
    pub(super) last_session: Option<String>,
    guests: Vec<Weak<Guest>>,
}

#[derive(Default)]
pub(super) struct Roots {
    /// Who is asked for them.
    pub(super) guest: Weak<Guest>,
    /// What a client has last said.
    pub(super) known: Option<Value>,
    pub(super) are_wanted: bool,
    /// How often the server has been answered.
    pub(super) answers: u64,
}

impl Link {
    pub(super) fn new(profile: Profile, purpose: Purpose, stop: &CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            principal: OnceLock::new(),
            profile,
            purpose,
            opened: Instant::now(),
            state: watch::Sender::default(),
            nudge: Notify::new(),
            calls: TaskTracker::new(),
            visits: Mutex::new(Visits { last: Instant::now(), last_session: None, guests: Vec::new() }),
            roots: watch::Sender::default(),
            watches: Mutex::default(),
            claims: Mutex::default(),
            linked: Mutex::default(),
            end: stop.child_token(),
            has_ended: CancellationToken::new(),
        })
    }

    /// The principal whose own login it uses.
    pub(super) fn login(&self) -> Option<&str> {
        self.principal.get().filter(|_| self.purpose == Purpose::OwnLogin).map(String::as_str)
    }

    pub(super) fn current(&self) -> Option<Arc<Connection>> {
        if let Phase::Up(connection) = &self.state.borrow().phase {
            Some(Arc::clone(connection))
        } else {
            None
        }
    }

    pub(super) fn offer(&self) -> Option<Arc<Offer>> {
        self.state.borrow().offer.clone()
    }

    pub(super) fn complaint(&self) -> Option<String> {
        self.state.borrow().complaint.as_ref().map(Failure::to_string)
    }

    pub(super) fn set_connecting(&self) {
        self.state.send_modify(|state| state.phase = Phase::Connecting);
    }

    pub(super) fn set_up(&self, connection: &Arc<Connection>, offer: Arc<Offer>) {
        self.state.send_replace(State {
            phase: Phase::Up(Arc::clone(connection)),
            offer: Some(offer),
            complaint: None,
        });
    }

    pub(super) fn set_down(&self, why: Failure) {
        self.state.send_modify(|state| (state.phase, state.complaint) = (Phase::Down, Some(why)));
    }

    /// Has another connection made in place of this one.
    pub(super) fn give_up(&self, connection: &Connection, why: Failure) {
        if !connection.given_up.is_cancelled() {
            self.set_down(why);
            connection.given_up.cancel();
        }
    }

    /// Waits for the first attempt to connect, but not past `patience` after it began.
    pub(super) async fn settled(&self, patience: Duration) {
        let mut states = self.state.subscribe();
        let has_tried = states.wait_for(|state| state.offer.is_some() || state.complaint.is_some());
        let _ = tokio::time::timeout_at(self.opened + patience, has_tried).await;
    }

    /// Waits for a connection, without asking for one.
    pub(super) async fn next_connection(&self) -> Arc<Connection> {
        let mut states = self.state.subscribe();
        loop {
            if let Some(connection) = self.current().filter(|connection| !connection.given_up.is_cancelled())
            {
                return connection;
            }
            let _ = states.changed().await;
        }
    }

    /// The connection, after one attempt to make it if there is none.
    pub(super) async fn connected(&self, patience: Duration) -> Result<Arc<Connection>, Failure> {
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        let mut states = self.state.subscribe();
        let attempt = async {
            if matches!(states.borrow_and_update().phase, Phase::Down) {
                self.nudge.notify_one();
                let _ = states.changed().await;
            }
            let _ = states.wait_for(|state| !matches!(state.phase, Phase::Connecting)).await;
        };
        let _ = Box::pin(timeout(patience, self.has_ended.run_until_cancelled(attempt))).await;
        let silent = || Failure::NotSent("it has not answered yet".into());
        self.current().ok_or_else(|| self.state.borrow().complaint.clone().unwrap_or_else(silent))
    }

    /// Whether its server's roots are those of a client that can be asked at any time.
    pub(super) fn has_roots_of_a_guest(&self) -> bool {
        self.principal.get().is_some() && self.profile.has("roots") && !self.profile.has_rounds
    }

    pub(super) fn welcome(&self, visitor: &Visitor<'_>) {
        let mut visits = lock(&self.visits);
        visits.last = Instant::now();
        if visitor.session.is_some() && visits.last_session.as_deref() != visitor.session {
            visits.last_session = visitor.session.map(str::to_owned);
        }
        let Some(guest) = visitor.guest.map(Arc::downgrade) else { return };
        if !visits.guests.iter().any(|known| known.ptr_eq(&guest)) {
            visits.guests.retain(|known| known.strong_count() > 0);
            visits.guests.push(guest.clone());
            if self.has_roots_of_a_guest() && visitor.guest.is_some_and(|guest| guest.can_be_asked()) {
                self.roots.send_modify(|roots| roots.guest = guest);
                self.announce_roots();
            }
        }
    }

    /// Has the server ask for the roots again, if it has been given any.
    pub(super) fn announce_roots(&self) {
        if let Some(connection) = self.current().filter(|_| self.roots.borrow().answers > 0) {
            connection.client.post(json!({"method": "notifications/roots/list_changed"}));
        }
    }

    /// Oldest first.
    pub(super) fn guests(&self) -> Vec<Arc<Guest>> {
        lock(&self.visits).guests.iter().filter_map(Weak::upgrade).collect()
    }

    pub(super) fn tell_guests(&self, news: &News) {
        self.guests().iter().for_each(|guest| guest.tell(news.clone()));
    }

    /// For how long nobody has used it. Nothing, if somebody does.
    pub(super) fn idle_time(&self) -> Option<Duration> {
        let is_watched = lock(&self.watches).values().any(|watch| watch.strong_count() > 0);
        let is_in_use = self.purpose == Purpose::OnlyClient || !self.calls.is_empty() || is_watched;
        (!is_in_use).then(|| lock(&self.visits).last.elapsed())
    }
}

impl Connection {
    pub(super) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            given_up: CancellationToken::new(),
            log_level: Mutex::default(),
            acknowledged: Notify::new(),
        })
    }

    /// Tells a server of the older era which logs are wanted, unless it knows.
    pub(super) async fn set_log_level(&self, level: LogLevel) {
        let client = &self.client;
        let is_news = lock(&self.log_level).replace(level) != Some(level);
        if is_news && !client.has_rounds() && client.declares("logging") {
            let asked = client.ask("logging/setLevel", json!({"level": level.name()}));
            let _ = Box::pin(timeout(Duration::from_secs(2), asked)).await;
        }
    }
}
