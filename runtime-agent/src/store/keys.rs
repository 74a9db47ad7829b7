//! The keys by which a repeat finds its call.
//!
//! Keys are random, so putting one in an index on the disk rewrites a page of its own, which costs more than the rest of
//! its call. So a key is stored beside its call, in `call_keys`, and the newest are looked up in memory. When there are
//! many, they are copied to `key_index` in order, where neighbours share a page.
//!
//! Memory only says where to look: each process fills it from `call_keys`, and checks there what it finds.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::Result;
use super::database::Tx;
use super::model::Indexing;

/// How many keys are gathered before they are indexed. Each takes about 40 bytes.
const GATHERED: usize = if cfg!(test) { 4 } else { 1 << 16 };
/// How many one transaction indexes, besides as many as it may have added.
const STEP: usize = if cfg!(test) { 1 } else { 128 };

/// The keys of the calls after `after` through `through`, and some that have since been removed.
#[derive(Default)]
pub(super) struct NewKeys {
    calls: BTreeMap<u128, i64>,
    after: i64,
    through: i64,
}

/// The number that a key spells. Every key does but an undo step's.
fn number(key: &str) -> Option<u128> {
    const_hex::decode_to_array(key).ok().map(u128::from_be_bytes)
}

impl Tx<'_> {
    /// The id of the call that `key` finds.
    pub(super) fn holder(&mut self, key: &str) -> Result<Option<i64>> {
        self.read_new_keys()?;
        match number(key).and_then(|number| self.new_keys.calls.get(&number)) {
            Some(&id) if self.has_key(key, id)? => Ok(Some(id)),
            _ => self.indexed_holder(key),
        }
    }

    /// Lets `key`, which finds nothing, find the call that was inserted last.
    pub(super) fn add_first_key(&mut self, key: &str, id: i64) -> Result<()> {
        self.insert_key(key, id)?;
        let Some(number) = number(key) else { return self.index_key(key, id) };
        self.new_keys.calls.insert(number, id);
        if self.new_keys.through == id - 1 {
            self.new_keys.through = id;
        }
        Ok(())
    }

    /// Lets `key` find the call, unless it finds another already.
    pub(super) fn add_key(&mut self, key: &str, id: i64) -> Result<()> {
        if self.holder(key)?.is_some() {
            return Ok(());
        }
        // Other processes look only for the keys of calls that are new to them.
        self.insert_key(key, id)?;
        self.index_key(key, id)
    }

    /// Lets `key` find the call, in place of any other.
    pub(super) fn take_key(&mut self, key: &str, id: i64) -> Result<()> {
        if let Some(holder) = self.holder(key)? {
            self.remove_key(key, holder)?;
        }
        self.insert_key(key, id)?;
        self.index_key(key, id)
    }

    pub(super) fn remove_key(&mut self, key: &str, id: i64) -> Result<()> {
        if let Some(number) = number(key).filter(|number| self.new_keys.calls.get(number) == Some(&id)) {
            self.new_keys.calls.remove(&number);
        }
        self.delete_key(key, id)
    }

    /// Indexes the next few keys, if enough have gathered. Any process carries on where another has stopped.
    pub(super) fn index_some_keys(&mut self) -> Result<()> {
        self.read_new_keys()?;
        let (after, through) = match self.summary.indexing {
            Some(Indexing { after, through }) => (Bound::Excluded(after), through),
            None if self.new_keys.calls.len() >= GATHERED => (Bound::Unbounded, self.summary.last_id),
            None => return Ok(()),
        };
        let mut due = self.new_keys.calls.range((after, Bound::Unbounded)).filter(|(_, id)| **id <= through);
        for (&number, &id) in due.by_ref().take(STEP + 2 * self.claimed.len()) {
            self.index_key(&const_hex::encode(number.to_be_bytes()), id)?;
            self.summary.indexing = Some(Indexing { after: number, through });
        }
        if due.next().is_none() {
            (self.summary.indexing, self.summary.keys_indexed) = (None, through);
        }
        Ok(())
    }

    fn read_new_keys(&mut self) -> Result<()> {
        let (indexed, last) = (self.summary.keys_indexed, self.summary.last_id);
        if self.new_keys.after < indexed {
            self.new_keys.calls.retain(|_, id| *id > indexed);
        }
        if self.new_keys.through < last {
            let added = self.keys_after(self.new_keys.through.max(indexed), number)?;
            self.new_keys.calls.extend(added.into_iter().filter_map(|(number, id)| Some((number?, id))));
        }
        (self.new_keys.after, self.new_keys.through) = (indexed, last);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::{Need, StoreError};
    use super::*;
    use crate::Agent;
    use crate::host::tests::config;

    fn key(number: u128) -> String {
        format!("{:032x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
    }

    /// Each step is a process, an action, a key, and the place of a call among those that there are.
    async fn agrees_with_a_map(steps: Vec<(usize, u8, u128, usize)>) {
        let folder = tempfile::tempdir().unwrap();
        let config = config(folder.path());
        let open = || async { Agent::open(config.clone()).await.unwrap() };
        let (mut agents, mut calls, mut expected) = ([open().await, open().await], vec![], HashMap::new());
        for (process, action, number, place) in steps {
            let (old, held) =
                (calls.get(place % calls.len().max(1)).copied(), expected.get(&number).copied());
            let act = move |tx: &mut Tx<'_>| {
                let key = key(number);
                assert_eq!(tx.holder(&key)?, held);
                match (action, old, held) {
                    (0..=6, _, None) => {
                        tx.summary.last_id += 1;
                        tx.add_first_key(&key, tx.summary.last_id)?;
                        tx.index_some_keys()?;
                    }
                    (7, Some(id), _) => tx.add_key(&key, id)?,
                    (8, Some(id), _) => tx.take_key(&key, id)?,
                    (9, _, Some(id)) => tx.remove_key(&key, id)?,
                    (10, Some(id), _) => tx.remove_call(id)?,
                    _ => {}
                }
                if action == 0 {
                    Err(StoreError::Damaged("rolled back".into()))
                } else {
                    Ok(tx.summary.last_id)
                }
            };
            let last = agents[process].registry().0.store.writer.run(Need::Commit, act).await;
            match (action, old, held) {
                (1..=6, _, None) => _ = expected.insert(number, *calls.push_mut(last.unwrap())),
                (7, Some(id), None) | (8, Some(id), _) => _ = expected.insert(number, id),
                (9, ..) => _ = expected.remove(&number),
                (10, Some(id), _) => {
                    expected.retain(|_, holder| *holder != id);
                    calls.retain(|call| *call != id);
                }
                (11, ..) => agents[process] = open().await,
                _ => {}
            }
        }
        let check = move |tx: &mut Tx<'_>| {
            for number in 0..40 {
                assert_eq!(tx.holder(&key(number))?, expected.get(&number).copied());
            }
            assert!(tx.summary.keys_indexed > 0);
            Ok(())
        };
        for agent in agents {
            agent.registry().0.store.writer.run(Need::Read, check.clone()).await.unwrap();
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(10), ..Default::default() })]

        #[test]
        fn processes_find_each_others_keys_before_during_and_after_indexing(
            steps in prop::collection::vec((0..2_usize, 0..12_u8, 0..40_u128, 0..99_usize), 150)
        ) {
            tokio::runtime::Runtime::new().unwrap().block_on(agrees_with_a_map(steps));
        }
    }
}
