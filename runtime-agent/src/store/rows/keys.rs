//! The keys by which a repeat finds its call.
//!
//! Keys are random, so putting one in an index on the disk rewrites a page of its own, which costs more than the rest of
//! its call. So a key is stored beside its call, in `call_keys`, and the newest are looked up in memory. When there are
//! many, they are copied to `key_index` in order, where neighbours share a page.
//!
//! Memory only says where to look: each process fills it from `call_keys`, and checks there what it finds.
//!
//! On a server, where ids do not commit in order, each key is indexed at once.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::Tx;
use crate::store::Result;

/// How many keys are gathered before they are indexed. Each takes about 40 bytes.
const GATHERED: usize = if cfg!(test) { 4 } else { 1 << 16 };
/// How many one transaction indexes, besides as many as it may have added.
const STEP: usize = if cfg!(test) { 1 } else { 128 };

/// The keys of the calls through `through` are being indexed in order, and those after `after` are left.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Indexing {
    after: u128,
    through: i64,
}

/// The keys of the calls after `after` through `through`, and some that have since been removed.
#[derive(Default)]
pub(crate) struct NewKeys {
    calls: BTreeMap<u128, i64>,
    after: i64,
    through: i64,
}

impl NewKeys {
    /// This process has given out the row `id`, so it has no keys that would have to be read.
    pub(super) fn note_own_row(&mut self, id: i64) {
        if self.through == id - 1 {
            self.through = id;
        }
    }
}

/// The number that a key spells.
fn number(key: &str) -> Option<u128> {
    const_hex::decode_to_array(key).ok().map(u128::from_be_bytes)
}

impl Tx<'_> {
    /// The id of the call that `key` finds.
    pub(crate) fn key_holder(&mut self, key: &str) -> Result<Option<i64>> {
        if let Some(batch) = &self.batch {
            let known = batch.keys.borrow().get(key).copied();
            return known.map_or_else(|| self.indexed_holder(key), Ok);
        }
        self.read_new_keys()?;
        match number(key).and_then(|number| self.new_keys.calls.get(&number)) {
            Some(&id) if self.has_key(key, id)? => Ok(Some(id)),
            _ => self.indexed_holder(key),
        }
    }

    /// Lets `key`, which finds nothing, find the call that was inserted last.
    pub(crate) fn add_first_key(&mut self, key: &str, id: i64) -> Result<()> {
        if self.batch.is_some() {
            return self.add_indexed_key(key, id);
        }
        self.insert_key(key, id)?;
        self.keys_added += 1;
        let Some(number) = number(key) else { return self.index_key(key, id) };
        self.new_keys.calls.insert(number, id);
        Ok(())
    }

    /// Lets `key` find the call, in place of any other.
    pub(crate) fn take_key(&mut self, key: &str, id: i64) -> Result<()> {
        match self.key_holder(key)? {
            Some(holder) if holder == id => return Ok(()),
            Some(holder) => self.remove_key(key, holder)?,
            None => {}
        }
        // Other processes look only for the keys of calls that are new to them.
        self.add_indexed_key(key, id)
    }

    fn add_indexed_key(&self, key: &str, id: i64) -> Result<()> {
        let Some(batch) = &self.batch else {
            self.insert_key(key, id)?;
            return self.index_key(key, id);
        };
        batch.keys.borrow_mut().insert(key.into(), Some(id));
        let sql = "WITH own AS (INSERT INTO call_keys VALUES (?2, ?1)) INSERT INTO key_index VALUES (?1, ?2)";
        self.sql.execute(sql, params![key, id])
    }

    /// Forgets what was read ahead of the keys of the call `id`.
    fn forget_keys(&self, id: i64) {
        self.batch.iter().for_each(|batch| batch.keys.borrow_mut().retain(|_, holder| *holder != Some(id)));
    }

    pub(crate) fn remove_key(&mut self, key: &str, id: i64) -> Result<()> {
        if let Some(number) = number(key).filter(|number| self.new_keys.calls.get(number) == Some(&id)) {
            self.new_keys.calls.remove(&number);
        }
        self.delete_key(key, id)
    }

    /// Indexes the next few keys, if enough have gathered. Any process carries on where another has stopped.
    pub(crate) fn index_some_keys(&mut self) -> Result<()> {
        self.read_new_keys()?;
        let (after, through) = match self.totals.indexing {
            Some(Indexing { after, through }) => (Bound::Excluded(after), through),
            None if self.new_keys.calls.len() >= GATHERED => (Bound::Unbounded, self.totals.last_id),
            None => return Ok(()),
        };
        let mut due = self.new_keys.calls.range((after, Bound::Unbounded)).filter(|(_, id)| **id <= through);
        for (&number, &id) in due.by_ref().take(STEP + 2 * self.keys_added) {
            self.index_key(&const_hex::encode(number.to_be_bytes()), id)?;
            self.totals.indexing = Some(Indexing { after: number, through });
        }
        if due.next().is_none() {
            (self.totals.indexing, self.totals.keys_indexed) = (None, through);
        }
        Ok(())
    }

    fn read_new_keys(&mut self) -> Result<()> {
        let indexed = self.totals.keys_indexed;
        let last = self.totals.last_id;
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

impl Tx<'_> {
    pub(crate) fn keys_of(&self, id: i64) -> Result<Vec<String>> {
        self.rows("SELECT key FROM call_keys WHERE call = ?1", params![id], |row| Ok(row.text(0)?.into()))
    }

    pub(super) fn remove_keys(&self, id: i64) -> Result<()> {
        self.forget_keys(id);
        let sql =
            "DELETE FROM key_index WHERE key IN (SELECT key FROM call_keys WHERE call = ?1) AND call = ?1";
        self.sql.execute(sql, params![id])?;
        self.sql.execute("DELETE FROM call_keys WHERE call = ?1", params![id])
    }

    fn has_key(&self, key: &str, id: i64) -> Result<bool> {
        Ok(self.count("SELECT 1 FROM call_keys WHERE call = ?2 AND key = ?1", params![key, id])? > 0)
    }

    /// In order of their calls.
    fn keys_after<T>(&self, id: i64, read: fn(&str) -> T) -> Result<Vec<(T, i64)>> {
        let sql = "SELECT key, call FROM call_keys WHERE call > ?1 ORDER BY call";
        self.rows(sql, params![id], |row| Ok((read(row.text(0)?), row.int(1)?)))
    }

    fn indexed_holder(&self, key: &str) -> Result<Option<i64>> {
        Ok(self.numbers("SELECT call FROM key_index WHERE key = ?1", params![key])?.pop())
    }

    fn insert_key(&self, key: &str, id: i64) -> Result<()> {
        self.sql.execute("INSERT INTO call_keys VALUES (?2, ?1)", params![key, id])
    }

    /// Does nothing if the call no longer has the key.
    fn index_key(&self, key: &str, id: i64) -> Result<()> {
        let sql = "INSERT INTO key_index SELECT key, call FROM call_keys WHERE call = ?2 AND key = ?1 ON CONFLICT DO NOTHING";
        self.sql.execute(sql, params![key, id])
    }

    fn delete_key(&self, key: &str, id: i64) -> Result<()> {
        self.forget_keys(id);
        self.sql.execute("DELETE FROM key_index WHERE key = ?1 AND call = ?2", params![key, id])?;
        self.sql.execute("DELETE FROM call_keys WHERE call = ?2 AND key = ?1", params![key, id])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::store::{Store, StoreAddress, StoreError};

    fn key(number: u128) -> String {
        format!("{:032x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
    }

    /// Each step is a process, an action, a key, and the place of a call among those that there are.
    async fn agrees_with_a_map(steps: Vec<(usize, u8, u128, usize)>) {
        let folder = tempfile::tempdir().unwrap();
        let address = StoreAddress::for_test(folder.path());
        let open = || Store::for_test(address.clone());
        let mut stores = [open().await, open().await];
        let mut calls = vec![];
        let mut expected = HashMap::new();
        for (process, action, number, place) in steps {
            let old = calls.get(place % calls.len().max(1)).copied();
            let held = expected.get(&number).copied();
            let act = move |tx: &mut Tx<'_>| {
                let key = key(number);
                assert_eq!(tx.key_holder(&key)?, held);
                match (action, old, held) {
                    (0..=6, _, None) => {
                        let id = tx.next_row();
                        tx.add_first_key(&key, id)?;
                    }
                    (7 | 8, Some(id), _) => tx.take_key(&key, id)?,
                    (9, _, Some(id)) => tx.remove_key(&key, id)?,
                    (10, Some(id), _) => tx.remove_keys(id)?,
                    _ => {}
                }
                if action == 0 {
                    Err(StoreError::Damaged("rolled back".into()))
                } else {
                    Ok(tx.totals.last_id)
                }
            };
            let last = stores[process].commit(act).await;
            match (action, old, held) {
                (1..=6, _, None) => _ = expected.insert(number, *calls.push_mut(last.unwrap())),
                (7 | 8, Some(id), _) => _ = expected.insert(number, id),
                (9, ..) => _ = expected.remove(&number),
                (10, Some(id), _) => {
                    expected.retain(|_, holder| *holder != id);
                    calls.retain(|call| *call != id);
                }
                (11, ..) => stores[process] = open().await,
                _ => {}
            }
        }
        let check = move |tx: &mut Tx<'_>| {
            for number in 0..40 {
                assert_eq!(tx.key_holder(&key(number))?, expected.get(&number).copied());
            }
            assert!(tx.totals.keys_indexed > 0);
            Ok(())
        };
        for store in stores {
            store.read(check.clone()).await.unwrap();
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
