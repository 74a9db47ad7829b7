//! The envelope that every call goes through: [`admit`] it, run it, report it.
//!
//! A caller can be answered only through a [`Responder`], which commits the call's record first, so no early return can
//! skip the audit. A tool is run only by [`run::admitted`], which takes an [`Admission`].

mod admit;
mod answer;
mod approval;
mod approve;
mod assess;
mod authorize;
mod backoff;
mod cache;
mod compensate;
mod conversation;
mod deny;
mod door;
mod elsewhere;
mod ending;
mod endpoints;
mod explain;
mod hold;
mod identity;
mod in_flight;
mod journaling;
mod ledger;
mod notice;
mod noting;
mod refusal;
mod relay;
mod repeat;
mod replay;
mod run;
mod seats;
mod spans;
mod stats;
mod task;
mod upkeep;
mod waiting;
mod watch;
mod work;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use cameleer_control_proto::{Error, ErrorCode};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

pub(crate) use self::backoff::Backoff;
use self::cache::Cache;
pub use self::conversation::Conversation;
pub use self::elsewhere::{Lapse, Report};
use self::endpoints::EndpointSlot;
pub use self::endpoints::{Delivery, Endpoints};
pub use self::hold::Hold;
use self::in_flight::InFlight;
use self::journaling::JournalRoom;
use self::ledger::Ledger;
pub(crate) use self::ledger::{NotWaiting, WaitingBrief};
pub use self::notice::{Bulletin, Flood, Messenger, PendingCall, Undelivered};
pub use self::repeat::Recalled;
use self::seats::Seats;
pub(crate) use self::stats::Labels;
use self::stats::Stats;
pub use self::task::{PausedTask, Task, TaskState};
pub use self::waiting::CallOutcome;
use self::watch::Watch;
use crate::audit::Chain;
use crate::catalog::Catalog;
use crate::limits::{Limits, Quota};
use crate::policy::{History, Rulebook, Switchboard};
use crate::store::{Scope, Store, StoreError, Tx};
use crate::trace::Tracer;

/// How long to wait before trying again to write what must be written.
const RETRY: Duration = Duration::from_millis(250);

pub(crate) struct EnvelopeSettings {
    /// The integration's.
    pub(crate) name: String,
    pub(crate) limits: Limits,
    /// Whether calls are recorded, unless their tool says otherwise.
    pub(crate) audits: bool,
    /// Whether the console has one token that every operator can get.
    pub(crate) is_token_shared: bool,
}

/// The door for calls, and the state of the calls that this process serves.
pub(crate) struct Envelope {
    settings: EnvelopeSettings,
    store: Arc<Store>,
    chain: Chain,
    catalog: Arc<Catalog>,
    switchboard: Arc<Switchboard>,
    pub(crate) rulebook: Rulebook,
    history: Arc<History>,
    ledger: Arc<Ledger>,
    cache: Cache,
    journal_room: JournalRoom,
    seats: Seats,
    held: Quota,
    watch: Watch,
    in_flight: InFlight,
    notice_due: Notify,
    /// The names of those that this process tells.
    messengers: Mutex<Vec<&'static str>>,
    /// The turns at conversations that this process has or waits for.
    turns: Arc<Mutex<HashSet<String>>>,
    pub(crate) endpoints: EndpointSlot,
    pub(crate) stats: Stats,
    /// The address of the page, once it is served.
    pub(crate) console_url: OnceLock<String>,
    pub(crate) tracer: OnceLock<Arc<dyn Tracer>>,
    /// Everything that a stop waits for. It is closed once the stop has begun.
    pub(crate) tasks: TaskTracker,
}

impl Envelope {
    pub(crate) fn new(
        settings: EnvelopeSettings,
        store: Arc<Store>,
        chain: Chain,
        catalog: Arc<Catalog>,
        switchboard: Arc<Switchboard>,
    ) -> Self {
        let limits = settings.limits;
        Self {
            settings,
            chain,
            ledger: Ledger::new(store.digests().clone(), limits, Arc::clone(&switchboard)).into(),
            rulebook: Rulebook::new(Arc::clone(&store)),
            history: History::new(Arc::clone(&store), limits.history.into()).into(),
            store,
            catalog,
            switchboard,
            cache: Cache::new(limits.cache_size),
            journal_room: JournalRoom::default(),
            seats: Seats::new(&limits),
            held: Quota::new(limits.held_calls),
            watch: Watch::default(),
            in_flight: InFlight::default(),
            notice_due: Notify::new(),
            messengers: Mutex::default(),
            turns: Arc::default(),
            endpoints: EndpointSlot::default(),
            stats: Stats::default(),
            console_url: OnceLock::new(),
            tracer: OnceLock::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Starts work that a stop waits for, unless the stop has begun. It takes no seat: a flood of calls must
    /// not lock operators out.
    fn spawn_for_operator<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<JoinHandle<T>, Error> {
        if self.tasks.is_closed() {
            return Err(Error::new(
                ErrorCode::Busy,
                format!("`{}` is stopping, so nothing was run", self.settings.name),
            ));
        }
        Ok(self.tasks.spawn(work))
    }

    /// Syncs an operation that may take a lease, and writes about `bytes` of a caller's data.
    ///
    /// A commit that fails may have taken effect. Nobody would run that attempt, so it is withdrawn.
    async fn claim_with<T: Send + 'static>(
        self: &Arc<Self>,
        scope: Scope,
        bytes: usize,
        mut operation: impl FnMut(&Ledger, &mut Tx<'_>, u64) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let ledger = Arc::clone(&self.ledger);
        let token = ledger.token();
        let done = self.store.sync_in(scope, bytes, move |tx| operation(&ledger, tx, token)).await;
        if let Err(StoreError::InDoubt(_) | StoreError::Unavailable(_)) = &done {
            tokio::spawn(Arc::clone(self).withdraw(token));
        }
        done
    }

    async fn withdraw(self: Arc<Self>, token: u64) {
        loop {
            let ledger = Arc::clone(&self.ledger);
            match self.store.sync(move |tx| ledger.withdraw(tx, token)).await {
                Ok(()) | Err(StoreError::Closed) => return,
                Err(error) if error.is_final() => return,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }
}
