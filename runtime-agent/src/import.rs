//! Tools whose definitions come from elsewhere. Each is pinned in the store when it is first seen, and one that
//! changes is withdrawn until an operator accepts it.

use std::collections::BTreeMap;
use std::sync::Arc;

use cameleer_control_proto::reply::{Accepted, Change};
use serde_json::Value;

use crate::{AiRegistry, Error, ErrorCode, Operator, StoreError, Tool, switch};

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
    /// What is pinned, if that is something else.
    differs_from: Option<Value>,
}

impl Imports {
    fn withdrawn(&self) -> impl Iterator<Item = (&str, &Offer)> {
        self.0.iter().flat_map(|(source, offers)| {
            offers
                .iter()
                .filter(|offer| offer.differs_from.is_some())
                .map(move |offer| (source.as_str(), offer))
        })
    }
}

impl AiRegistry {
    /// Replaces the tools of `source`. Those that have changed since they were pinned are held back.
    pub async fn import(&self, source: &str, tools: Vec<Imported>) -> Result<(), StoreError> {
        let mut imports = self.0.imports.lock().await;
        let offers = tools.into_iter().map(|Imported { mut tool, given }| {
            // A call that was parked for one source's tool must not run as another's.
            tool.definition.hash = crate::digest::hash(&serde_json::json!([source, tool.definition.hash]));
            Offer { tool: Arc::new(tool), given, differs_from: None }
        });
        let mut offers: Vec<_> = offers.collect();
        self.settle(source, &mut offers, true).await?;
        for offer in offers.iter().filter(|offer| offer.differs_from.is_some()) {
            let name = offer.tool.name();
            tracing::warn!(
                "the definition of {name} has changed, so it is withdrawn: see `cameleer tool show {name}`"
            );
        }
        imports.0.insert(source.to_owned(), offers);
        Ok(())
    }

    /// Compares `offers` with their pins, and publishes those that agree.
    async fn settle(&self, source: &str, offers: &mut [Offer], is_new: bool) -> Result<(), StoreError> {
        let wanted = offers
            .iter()
            .filter(|offer| offer.tool.definition.pin)
            .map(|offer| (offer.tool.name().to_owned(), offer.given.clone()));
        let (mut others, mut has_changed) = (self.0.store.pin(wanted.collect()).await?, is_new);
        for offer in offers.iter_mut() {
            let other = others.remove(offer.tool.name());
            has_changed |= other != std::mem::replace(&mut offer.differs_from, other.clone());
        }
        if has_changed {
            self.replace(
                source,
                offers
                    .iter()
                    .filter(|offer| offer.differs_from.is_none())
                    .map(|offer| Arc::clone(&offer.tool)),
            );
        }
        Ok(())
    }

    /// Publishes what an operator has accepted through another process.
    pub(crate) async fn follow_pins(&self) -> Result<(), StoreError> {
        let mut imports = self.0.imports.lock().await;
        for (source, offers) in
            imports.0.iter_mut().filter(|(_, offers)| offers.iter().any(|offer| offer.differs_from.is_some()))
        {
            self.settle(source, offers, false).await?;
        }
        Ok(())
    }

    /// The tools that are withdrawn because they changed.
    pub(crate) async fn changes_to_accept(&self) -> Vec<Change> {
        let change = |(_, offer): (_, &Offer)| Change {
            integration: self.name().to_owned(),
            name: offer.tool.name().to_owned(),
            pinned: offer.differs_from.clone().unwrap_or_default(),
            offered: offer.given.clone(),
        };
        self.0
            .imports
            .lock()
            .await
            .withdrawn()
            .filter(|(_, offer)| self.tool(offer.tool.name()).is_none())
            .map(change)
            .collect()
    }

    pub(crate) async fn accept(&self, pattern: &str, operator: &Operator) -> Result<Accepted, Error> {
        let changes = self.changes_to_accept().await;
        let mut accepted = Vec::new();
        for change in changes.iter().filter(|change| switch::matches(pattern, &change.name)) {
            self.0.store.repin(change.name.clone(), change.offered.clone(), operator.to_string()).await?;
            accepted.push(change.clone());
        }
        if accepted.is_empty() {
            let unchanged = || {
                Error::new(
                    ErrorCode::BadRequest,
                    format!("`{pattern}` has not changed, so there is nothing to accept"),
                )
            };
            return Err(self.matching(pattern).map_or_else(
                |error| error.suggest(pattern, changes.iter().map(|it| it.name.as_str())),
                |_| unchanged(),
            ));
        }
        self.follow_pins().await?;
        Ok(Accepted { accepted })
    }
}
