//! What counts against a limit, until it expires. Amounts are also added up under their key, so that a sum costs the same
//! however many there are.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, Zero};
use chrono::{DateTime, Utc};

use super::{Count, Tx};
use crate::lifecycle::Time;
use crate::store::connection::{Param, Row};
use crate::store::{Lock, Result, StoreError};

/// The amounts under one key, as this transaction has them.
#[derive(Default)]
pub(super) struct Balance {
    /// What it has added to the stored total.
    change: BigDecimal,
    /// That total, without the amounts that have expired and have yet to be removed.
    stored: Option<BigDecimal>,
    /// The budget and the principal that it is now to be listed under.
    names: Option<(String, String)>,
}

impl Tx<'_> {
    /// When the `nth` newest use of `key` stops counting, if there are that many.
    pub(crate) fn nth_rate_use(&self, key: &str, nth: u32) -> Result<Option<DateTime<Utc>>> {
        self.lock(|| [Lock::named(&["spend", key])])?;
        let sql = "SELECT expires FROM spends WHERE key = ?1 AND expires > ?2 ORDER BY expires DESC LIMIT 1 OFFSET ?3";
        Ok(self
            .numbers(sql, params![key, self.now, i64::from(nth) - 1])?
            .pop()
            .and_then(DateTime::from_timestamp_millis))
    }

    /// Lets no use of `key` count for longer than `until`.
    pub(crate) fn cut_rate_uses(&self, key: &str, until: Time) -> Result<()> {
        self.sql
            .execute("UPDATE spends SET expires = ?2 WHERE key = ?1 AND expires > ?2", params![key, until])
    }

    pub(crate) fn add_rate_use(&mut self, key: &str, until: DateTime<Utc>) -> Result<()> {
        self.add_to(Count::RateUses, 1);
        let id = self.next_row();
        self.sql.execute("INSERT INTO spends (id, key, expires) VALUES (?1, ?2, ?3)", params![id, key, until])
    }

    /// The sum of the amounts under `key` that count now.
    pub(crate) fn spent(&mut self, key: &str) -> Result<BigDecimal> {
        self.lock(|| [Lock::named(&["spend", key])])?;
        if self.balance(key).stored.is_none() {
            // It is one statement, so that no sweep comes between the two.
            let sql = "SELECT total, CAST(1 AS BIGINT) FROM balances WHERE key = ?1
                UNION ALL SELECT amount, -1 FROM spends WHERE key = ?1 AND expires <= ?2";
            let parts = self.rows(sql, params![key, self.now], |row| Ok(amount(row, 0)? * row.int(1)?))?;
            self.balance(key).stored = Some(parts.into_iter().sum());
        }
        let Balance { stored, change, .. } = self.balance(key);
        Ok(stored.iter().fold(change.clone(), |change, stored| change + stored))
    }

    /// Counts `amount` under `key` until then. The call in the row `call` may give it back.
    pub(crate) fn spend(
        &mut self,
        key: &str,
        amount: &BigDecimal,
        until: Time,
        call: Option<i64>,
    ) -> Result<()> {
        if amount.is_zero() {
            return Ok(());
        }
        self.balance(key).change += amount;
        self.add_to(Count::RateUses, 1);
        let id = self.next_row();
        let sql = "INSERT INTO spends (id, key, expires, amount, call) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.sql.execute(sql, params![id, key, until, &amount.to_string(), call])
    }

    /// Says that `principal` has spent under `key` from the budget of the rule `budget`.
    pub(crate) fn name_balance(&mut self, key: &str, budget: &str, principal: &str) -> Result<()> {
        self.balance(key).names = Some((budget.into(), serde_json::to_string(principal)?));
        Ok(())
    }

    /// Up to `most` of that budget's balances, each with who has last spent from it. They count what has just expired.
    pub(crate) fn balances_of(&self, budget: &str, most: u64) -> Result<Vec<(String, BigDecimal)>> {
        let sql = "SELECT principal, total FROM balances WHERE budget = ?1 LIMIT ?2";
        self.rows(sql, params![budget, most], |row| {
            Ok((serde_json::from_str(row.text(0)?)?, amount(row, 1)?))
        })
    }

    /// Removes what the call in the row `call` may give back.
    pub(crate) fn give_back(&mut self, call: i64) -> Result<()> {
        self.remove_spends("DELETE FROM spends WHERE call = ?1 RETURNING key, amount", params![call])
    }

    /// What the call in the row `call` has spent so far can no longer be given back.
    pub(crate) fn settle_spends(&self, call: i64) -> Result<()> {
        self.sql.execute("UPDATE spends SET call = NULL WHERE call = ?1", params![call])
    }

    pub(crate) fn remove_expired_spends(&mut self, most: u64) -> Result<()> {
        let sql = "DELETE FROM spends WHERE id IN (SELECT id FROM spends WHERE expires <= ?1 LIMIT ?2) RETURNING key, amount";
        self.remove_spends(sql, params![self.now, most])
    }

    fn remove_spends(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<()> {
        let removed = self.rows(sql, params, |row| Ok((row.text(0)?.to_owned(), amount(row, 1)?)))?;
        self.add_to(Count::RateUses, -(removed.len() as i64));
        for (key, amount) in removed.into_iter().filter(|(_, amount)| !amount.is_zero()) {
            let balance = self.balance(&key);
            balance.change -= amount;
            balance.stored = None;
        }
        Ok(())
    }

    fn balance(&mut self, key: &str) -> &mut Balance {
        self.balances.entry(key.into()).or_default()
    }

    /// By key: the change, and the budget and the principal if they are to be named.
    pub(super) fn changed_balances(&self) -> BTreeMap<&str, (String, Option<&String>, Option<&String>)> {
        let changed = self.balances.iter().filter(|(_, balance)| !balance.change.is_zero());
        let changes = changed.map(|(key, Balance { change, names, .. })| {
            let (budget, principal) = names.as_ref().map(|(budget, principal)| (budget, principal)).unzip();
            (key.as_str(), (change.normalized().to_string(), budget, principal))
        });
        changes.collect()
    }

    pub(super) fn write_balances(&self) -> Result<()> {
        for (key, (_, budget, principal)) in self.changed_balances() {
            let stored =
                self.rows("SELECT total FROM balances WHERE key = ?1", params![key], |row| amount(row, 0))?;
            let total = stored.into_iter().sum::<BigDecimal>() + &self.balances[key].change;
            if total.is_zero() {
                self.sql.execute("DELETE FROM balances WHERE key = ?1", params![key])?;
            } else {
                let sql = "INSERT INTO balances VALUES (?1, ?2, ?3, ?4) ON CONFLICT (key) DO UPDATE
                    SET total = ?2, budget = coalesce(?3, balances.budget), principal = coalesce(?4, balances.principal)";
                self.sql.execute(sql, params![key, &total.normalized().to_string(), budget, principal])?;
            }
        }
        Ok(())
    }
}

/// A use of a rate limit has none.
fn amount(row: &dyn Row, index: usize) -> Result<BigDecimal> {
    match row.text(index)? {
        "" => Ok(BigDecimal::zero()),
        text => text.parse().map_err(|_| StoreError::Damaged("an amount is no number".into())),
    }
}
