//! Which link of a server a caller gets, and how many there may be.
//!
//! A server may keep state, so each principal has its own. Two of its clients have one each if the server could tell them
//! apart. Only a server without sessions, or one that the configuration shares, has one link for all.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::client::Failure;
use super::config::Address;
use super::connect::Eras;
use super::link::{Connection, Link, Purpose, Visitor};
use super::upstream::Upstream;
use crate::channel::Profile;
use crate::lock;

/// A caller chooses its capabilities, and must not get every link by that.
const MOST_FOR_A_PRINCIPAL: usize = 8;
/// A link that was used more lately than this is not ended for another principal's sake.
const IN_USE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Pool {
    /// The one from the start, until a principal takes it over or it makes way.
    common: Option<Arc<Link>>,
    owned: HashMap<String, Vec<Arc<Link>>>,
}

impl Pool {
    fn find(&self, visitor: &Visitor<'_>, purpose: Purpose) -> Option<&Arc<Link>> {
        let has_right_login =
            |link: &&Arc<Link>| (link.purpose == Purpose::OwnLogin) == (purpose == Purpose::OwnLogin);
        let own = self.owned.get(visitor.principal)?.iter().filter(has_right_login);
        let Some(profile) = &visitor.profile else {
            return own.max_by_key(|link| {
                let visits = lock(&link.visits);
                (visitor.session.is_some() && visits.last_session.as_deref() == visitor.session, visits.last)
            });
        };
        // Roots narrow what a server may touch, so a client keeps its own for as long as it is there.
        let has_own_roots = |link: &Link| {
            visitor.guest.is_some_and(|it| link.roots.borrow().guest.ptr_eq(&Arc::downgrade(it)))
        };
        let is_free = |link: &Link| link.roots.borrow().guest.strong_count() == 0;
        let suits = |link: &Link| {
            link.purpose == Purpose::OnlyClient
                || (link.profile == *profile && (is_free(link) || has_own_roots(link)))
        };
        own.filter(|link| suits(link)).max_by_key(|link| has_own_roots(link))
    }

    fn give(&mut self, principal: &str, link: &Arc<Link>) {
        link.principal.get_or_init(|| principal.to_owned());
        self.owned.entry(principal.to_owned()).or_default().push(Arc::clone(link));
    }

    fn end(&mut self, link: &Link) {
        link.end.cancel();
        self.owned.retain(|_, links| {
            links.retain(|link| !link.end.is_cancelled());
            !links.is_empty()
        });
    }

    /// Ends the link that has been idle longest, if `principal` could not have another otherwise.
    fn make_room(&mut self, principal: &str, most: usize) -> Result<(), Failure> {
        let is_at_own_limit = self.owned.get(principal).is_some_and(|own| own.len() >= MOST_FOR_A_PRINCIPAL);
        if !is_at_own_limit && self.owned.values().flatten().count() < most {
            return Ok(());
        }
        let may_end = |link: &Arc<Link>| {
            let is_own = link.principal.get().is_some_and(|owner| owner == principal);
            let idle = link.idle_time().filter(|idle| is_own || (!is_at_own_limit && *idle >= IN_USE));
            Some((idle?, Arc::clone(link)))
        };
        let longest = self.owned.values().flatten().filter_map(may_end).max_by_key(|(idle, _)| *idle);
        let (_, link) = longest.ok_or_else(|| {
            Failure::Full(format!("all of its {most} sessions, or this caller's {MOST_FOR_A_PRINCIPAL}, are in use (maxSessions)"))
        })?;
        self.end(&link);
        Ok(())
    }
}

impl Upstream {
    /// Opens the first link, and waits for what it is offered.
    pub(super) async fn start(
        self: &Arc<Self>,
        only_client: Option<(String, Option<Profile>)>,
        patience: Duration,
    ) {
        /// A server that has asked for roots may list nothing before it has them, and the client is not yet served.
        const AFTER_ASKING_FOR_ROOTS: Duration = Duration::from_secs(1);

        let fullest =
            || Profile::fullest(!self.server.is_shared, matches!(self.server.address, Address::Http(_)));
        let link = match only_client.filter(|_| !self.server.is_shared) {
            Some((principal, profile)) => {
                let link = Link::new(profile.unwrap_or_else(fullest), Purpose::OnlyClient, &self.setup.stop);
                lock(&self.pool).give(&principal, &link);
                link
            }
            None => Arc::clone(lock(&self.pool).common.insert(Link::new(
                fullest(),
                Purpose::Usual,
                &self.setup.stop,
            ))),
        };
        self.keep_open(&link, None);
        let waits_for_roots = async {
            let _ = link.roots.subscribe().wait_for(|roots| roots.are_wanted).await;
            tokio::time::sleep(AFTER_ASKING_FOR_ROOTS).await;
        };
        tokio::select! {
            () = link.settled(patience) => {}
            () = waits_for_roots, if link.has_roots_of_a_guest() => {}
        }
    }

    pub(super) fn links(&self) -> Vec<Arc<Link>> {
        let pool = lock(&self.pool);
        pool.common.iter().chain(pool.owned.values().flatten()).cloned().collect()
    }

    /// The link that `visitor` has, or a new one. It may not be connected yet.
    pub(super) fn link_for(self: &Arc<Self>, visitor: &Visitor<'_>) -> Result<Arc<Link>, Failure> {
        let has_login = self.logins.as_ref().is_some_and(|logins| logins.has_own(visitor.principal));
        let purpose = if has_login { Purpose::OwnLogin } else { Purpose::Usual };
        let mut pool = lock(&self.pool);
        let common = pool.common.as_ref().filter(|common| !has_login && self.is_for_all(common, visitor));
        let link = match pool.find(visitor, purpose).or(common) {
            Some(link) => Arc::clone(link),
            None => self.open(&mut pool, visitor, purpose)?,
        };
        link.welcome(visitor);
        Ok(link)
    }

    /// The link of `visitor`, once it is connected.
    pub(super) async fn connection_for(
        self: &Arc<Self>,
        visitor: &Visitor<'_>,
    ) -> Result<(Arc<Link>, Arc<Connection>), Failure> {
        /// A call waits at least this long for its server to start.
        const PATIENCE: Duration = Duration::from_secs(30);

        let link = self.link_for(visitor)?;
        let connection = link.connected(self.server.start_timeout.max(PATIENCE)).await?;
        Ok((link, connection))
    }

    fn is_for_all(&self, common: &Link, visitor: &Visitor<'_>) -> bool {
        let is_in_its_era = || {
            visitor.profile.as_ref().is_none_or(|profile| profile.has_rounds)
                || *lock(&self.eras) == Eras::OnlyStateless
        };
        self.server.is_shared
            || common.current().is_some_and(|connection| {
                let client = &connection.client;
                client.is_stateless() && (!client.has_rounds() || is_in_its_era())
            })
    }

    fn open(
        self: &Arc<Self>,
        pool: &mut Pool,
        visitor: &Visitor<'_>,
        purpose: Purpose,
    ) -> Result<Arc<Link>, Failure> {
        pool.make_room(visitor.principal, self.server.max_sessions)?;
        // Two processes of one server may be in each other's way, so the one from the start is taken over, or ends.
        let unused = pool.common.take_if(|_| matches!(self.server.address, Address::Command(_)));
        let link = match unused {
            Some(unused) if visitor.profile.as_ref().is_none_or(|profile| *profile == unused.profile) => {
                unused
            }
            unused => {
                let link = Link::new(visitor.profile.clone().unwrap_or_default(), purpose, &self.setup.stop);
                link.principal.get_or_init(|| visitor.principal.to_owned());
                self.keep_open(&link, unused);
                link
            }
        };
        pool.give(visitor.principal, &link);
        Ok(link)
    }

    /// Waits until `link` has been idle for long enough, and ends it.
    pub(super) async fn end_when_idle(&self, link: &Link) {
        let allowed = self.server.idle_timeout;
        loop {
            let idle = {
                // Whoever takes a link notes that under this lock.
                let mut pool = lock(&self.pool);
                let idle = link.principal.get().and_then(|_| link.idle_time()).unwrap_or_default();
                if idle >= allowed {
                    return pool.end(link);
                }
                idle
            };
            tokio::time::sleep(allowed - idle).await;
        }
    }

    /// Makes the links that the login of `principal`, or else the integration's, bears on connect again.
    pub(super) fn reconnect(&self, principal: Option<&str>) {
        for link in self.links().iter().filter(|link| link.login() == principal) {
            link.current()
                .iter()
                .for_each(|it| link.give_up(it, Failure::NotSent("its login has changed".into())));
            link.nudge.notify_one();
        }
    }
}
