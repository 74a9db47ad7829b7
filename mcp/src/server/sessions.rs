//! Whose each session is, and how many a principal may have.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use cameleer_runtime_agent::Session;
use cameleer_runtime_agent::limits::{JsonSize, Quota, QuotaFull, Share};
use rmcp::transport::streamable_http_server::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use crate::{McpConfig, lock};

/// A session keeps what its client said in `initialize`, so each time this weight of that counts as one more session.
const WEIGHT_OF_A_SESSION: u64 = 16 << 10;

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    quota: Quota,
    /// rmcp does not say when a session ends, so this also holds some that have.
    owners: Mutex<HashMap<String, Owner>>,
}

struct Owner {
    principal: String,
    session: Session,
    _share: Share,
}

impl Sessions {
    pub(super) fn new(config: &McpConfig) -> Self {
        let mut manager = LocalSessionManager::default();
        // rmcp searches the answers that it keeps for a resume at every request, which slows a busy session thirtyfold.
        manager.session_config.completed_cache_ttl = std::time::Duration::ZERO;
        manager.session_config.keep_alive = Some(config.session_timeout);
        Self {
            manager: Arc::new(manager),
            quota: Quota::new(config.max_sessions as u64),
            owners: Mutex::default(),
        }
    }

    pub(super) fn limit(&self) -> u64 {
        self.quota.limit()
    }

    /// The session `id`, if it is `principal`'s.
    pub(super) fn of(&self, id: &str, principal: &str) -> Option<Session> {
        self.owners().get(id).filter(|owner| owner.principal == principal).map(|owner| owner.session.clone())
    }

    /// Notes whose a new session is, or closes it if that principal has too many.
    pub(super) async fn admit(
        &self,
        id: String,
        principal: &str,
        initialize: JsonSize,
    ) -> Result<(), QuotaFull> {
        let count = 1 + initialize.weight() / WEIGHT_OF_A_SESSION;
        let mut share = self.quota.take(principal, count);
        if share.is_err() {
            let alive = self.manager.sessions.read().await;
            let mut owners = self.owners();
            owners.retain(|id, _| alive.contains_key(id.as_str()));
            share = self.quota.take(principal, count);
        }
        match share {
            Ok(share) => {
                self.owners().insert(
                    id,
                    Owner { principal: principal.to_owned(), session: Session::begin(), _share: share },
                );
                Ok(())
            }
            Err(full) => {
                let _ = self.manager.close_session(&id.into()).await;
                Err(full)
            }
        }
    }

    /// Its end is noted before its client is answered, and so before that can open the next.
    pub(super) fn forget(&self, id: &str) {
        self.owners().remove(id).iter().for_each(|owner| owner.session.end());
    }

    fn owners(&self) -> MutexGuard<'_, HashMap<String, Owner>> {
        lock(&self.owners)
    }
}
