//! Tools whose definitions come from elsewhere. A source's first list is pinned in the store. Until an operator accepts
//! it, a tool that changes is withdrawn, and one that comes later asks for every call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use cameleer_control_proto::command::Accept;
use cameleer_control_proto::reply::{Accepted, Change};
use cameleer_control_proto::{Error, ErrorCode};
use serde_json::Value;

use super::Catalog;
use super::pins::{Unpinned, roster, stored};
use super::tool::{EntryKind, Tool};
use crate::operator::Operator;
use crate::pattern;
use crate::store::{StoreError, Tx};
use crate::{digest, lock};

/// A tool, with its definition as its source gave it. Options of our own may change without anyone's consent.
pub struct Imported {
    /// The tool.
    pub tool: Tool,
    /// What is pinned.
    pub given: Value,
}

/// What each source has last offered.
#[derive(Default)]
pub(crate) struct Imports(BTreeMap<String, Vec<Offer>>);

struct Offer {
    tool: Arc<Tool>,
    given: Value,
    unpinned: Option<Unpinned>,
}

impl Offer {
    fn is_withdrawn(&self) -> bool {
        matches!(self.unpinned, Some(Unpinned::Changed(_)))
    }
}

impl Catalog {
    /// Replaces the tools of `source`. Those that have changed since they were pinned are held back.
    pub(crate) async fn import(&self, source: &str, tools: Vec<Imported>) -> Result<(), StoreError> {
        let mut imports = self.imports.lock().await;
        let offers = tools.into_iter().map(|Imported { mut tool, given }| {
            // A call that was parked for one source's tool must not run as another's.
            let mut identity = vec![source.into(), Value::from(tool.definition.hash.as_str())];
            identity.extend(
                tool.definition.provider().and_then(|provider| provider.place.clone()).map(Value::from),
            );
            tool.definition.hash = digest::hash(&identity.into());
            Offer { tool: Arc::new(tool), given, unpinned: None }
        });
        let mut offers: Vec<_> = offers.collect();
        self.settle(source, &mut offers, true).await?;
        for offer in offers.iter().filter(|offer| offer.unpinned.is_some()) {
            let name = offer.tool.name();
            let what = if offer.is_withdrawn() {
                "has changed, so it is withdrawn"
            } else {
                "is new, so its calls need approval"
            };
            tracing::warn!("{name} {what}: see `cameleer tool show {name}`");
        }
        imports.0.insert(source.to_owned(), offers);
        Ok(())
    }

    /// Compares `offers` with their pins, and publishes those that agree.
    async fn settle(&self, source: &str, offers: &mut [Offer], is_new: bool) -> Result<(), StoreError> {
        let pinned = |of_tools: bool| {
            let definitions = offers.iter().map(|offer| (&offer.tool.definition, &offer.given));
            let chosen = definitions.filter(|(it, _)| it.pin && (it.kind() == EntryKind::Tool) == of_tools);
            chosen.map(|(it, given)| (it.name.clone(), given.clone())).collect::<Vec<_>>()
        };
        let (tools, others) = (pinned(true), pinned(false));
        // A source that has listed tools and no prompt has had its first list of prompts.
        let is_blank = tools.is_empty() && others.is_empty();
        let mut unpinned = HashMap::new();
        if !tools.is_empty() {
            unpinned = stored::offer(&self.store, format!("source:{source}"), tools).await?;
        }
        if !is_blank {
            unpinned.extend(stored::offer(&self.store, format!("prompts:{source}"), others).await?);
        }
        let mut has_changed = is_new;
        for offer in offers.iter_mut() {
            let now = unpinned.remove(offer.tool.name());
            has_changed |= now != offer.unpinned;
            offer.tool.is_unaccepted.store(now.is_some(), Ordering::Relaxed);
            offer.unpinned = now;
        }
        if has_changed {
            self.replace(
                &mut lock(&self.sources),
                source,
                offers.iter().filter(|offer| !offer.is_withdrawn()).map(|offer| Arc::clone(&offer.tool)),
            );
        }
        Ok(())
    }

    /// The definitions that are pinned under these names.
    pub(crate) async fn pinned(&self, names: Vec<String>) -> Result<HashMap<String, Value>, StoreError> {
        self.store.read(move |tx| stored::definitions(tx, &names)).await
    }

    /// Publishes what an operator has accepted through another process.
    pub(crate) async fn follow_pins(&self) -> Result<(), StoreError> {
        self.follow_callers_tools().await?;
        let mut imports = self.imports.lock().await;
        for (source, offers) in
            imports.0.iter_mut().filter(|(_, offers)| offers.iter().any(|offer| offer.unpinned.is_some()))
        {
            self.settle(source, offers, false).await?;
        }
        Ok(())
    }

    /// The tools that have changed or are new.
    pub(crate) async fn changes_to_accept(&self) -> Vec<Change> {
        let change = |offer: &Offer| {
            let pinned = match offer.unpinned.as_ref()? {
                // Another source has the name.
                Unpinned::Changed(_) if self.tool(offer.tool.name()).is_some() => return None,
                Unpinned::Changed(pinned) => pinned.clone(),
                Unpinned::New => Value::Null,
            };
            Some(Change {
                integration: self.name.clone(),
                name: offer.tool.name().to_owned(),
                pinned,
                offered: offer.given.clone(),
                hash: digest::hash(&offer.given),
            })
        };
        let mut changes: Vec<_> = self.imports.lock().await.0.values().flatten().filter_map(change).collect();
        changes.extend(self.changes_by_callers().await);
        changes
    }

    /// Notes that `operator` has been shown `change`, so that they accept nothing else by mistake.
    pub(crate) async fn note_shown(&self, change: &Change, operator: &Operator) -> Result<(), StoreError> {
        let (change, operator) = (change.clone(), operator.to_string());
        self.store.commit(move |tx| stored::note_shown(tx, &change, &operator)).await
    }

    pub(crate) async fn accept(&self, asked: &Accept, operator: &Operator) -> Result<Accepted, Error> {
        let pattern = &asked.tool;
        let changes = self.changes_to_accept().await;
        let accepted: Vec<_> =
            changes.iter().filter(|change| pattern::matches(pattern, &change.name)).cloned().collect();
        if accepted.is_empty() {
            self.check_pattern(pattern)
                .map_err(|error| error.suggest(pattern, changes.iter().map(|it| it.name.as_str())))?;
            let message = format!("`{pattern}` has not changed, so there is nothing to accept");
            return Err(Error::new(ErrorCode::BadRequest, message));
        }
        for change in &accepted {
            self.check_shown(change, asked.hash.as_deref(), operator).await?;
        }
        for change in &accepted {
            let (change, operator) = (change.clone(), operator.to_string());
            let accept = move |tx: &mut Tx<'_>| {
                stored::accept(tx, &change, &operator)?;
                roster::note_change(tx)
            };
            self.store.sync(accept).await?;
        }
        self.follow_pins().await?;
        Ok(Accepted { accepted })
    }

    /// Refuses a definition that is not the one that the operator names, or has read.
    async fn check_shown(
        &self,
        change: &Change,
        named: Option<&str>,
        operator: &Operator,
    ) -> Result<(), Error> {
        /// Fewer digits could be matched on purpose.
        const SHORTEST: usize = 12;

        let name = &change.name;
        let meant = match named {
            Some(hash) if hash.len() < SHORTEST => {
                return Err(Error::new(
                    ErrorCode::BadRequest,
                    format!("a hash needs {SHORTEST} digits or more"),
                ));
            }
            Some(hash) => vec![hash.to_ascii_lowercase()],
            None => {
                let (name, operator) = (name.clone(), operator.to_string());
                self.store.read(move |tx| stored::shown(tx, &name, &operator)).await?
            }
        };
        if meant.is_empty() || meant.iter().any(|hash| change.hash.starts_with(hash)) {
            return Ok(());
        }
        let message = format!("tool `{name}` has changed again since it was shown, so nothing was accepted");
        Err(Error::new(ErrorCode::DefinitionChanged, message)
            .hint(format!("read it with `cameleer tool show {name}`")))
    }
}
