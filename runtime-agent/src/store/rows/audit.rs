//! The audit chain, with its journal, its index and its tree.

use cameleer_control_proto::audit::{Entry, Head, Sealer};
use tlog_tiles::Hash;

use super::{Totals, Tx};
use crate::store::connection::{Param, Row};
use crate::store::unsealed::Unsealed;
use crate::store::{Result, StoreError};

/// Block `n` holds the records after `n * BLOCK`. This is a part of the stored format.
pub(crate) const BLOCK: u64 = 2048;

#[derive(Debug, Clone)]
pub(crate) struct RecordRow {
    pub(crate) seq: u64,
    pub(crate) line: String,
    /// Its entry as it is stored, or else empty.
    pub(crate) journal: String,
}

impl RecordRow {
    pub(crate) fn is_erased(&self) -> bool {
        self.journal.starts_with(' ')
    }

    pub(crate) fn has_entry(&self) -> bool {
        !self.journal.is_empty() && !self.is_erased()
    }
}

impl Totals {
    /// The last record that has left the store. The sweep may have yet to remove it.
    pub(crate) fn gone(&self) -> u64 {
        self.pruned.max(self.archived)
    }
}

impl Tx<'_> {
    pub(crate) fn append(&mut self, entry: &Entry) {
        let mut record = Unsealed::with_room_for(1);
        record.add(entry, self.process);
        self.append_all(&record);
    }

    pub(in crate::store) fn append_all(&mut self, records: &Unsealed) {
        if let Some(batch) = &mut self.batch {
            return batch.records.extend(records.iter().map(|(fields, entry)| (fields.into(), entry.into())));
        }
        let sealer = Sealer::at(self.now);
        for (fields, journal) in records.iter() {
            let line = sealer.seal(fields, &mut self.totals.head);
            let row = RecordRow { seq: self.totals.head.seq, line, journal: journal.into() };
            self.unwritten_records.get_mut().push(row);
        }
    }

    /// Moves the head on to the last record, if that was committed without the totals.
    pub(super) fn follow_records(&mut self) -> Result<()> {
        let sql = "SELECT seq, substr(line, -66, 64) FROM audit WHERE seq > ?1 ORDER BY seq DESC LIMIT 1";
        let read = |row: &dyn Row| Ok(Head { seq: row.int(0)?.unsigned_abs(), hash: row.text(1)?.into() });
        if let Some(last) = self.rows(sql, params![self.totals.head.seq], read)?.pop() {
            self.totals.head = last;
        }
        Ok(())
    }

    /// Most of what an insert costs is for its statement, so records go in together.
    pub(crate) fn write_records(&self) -> Result<()> {
        let records = self.unwritten_records.take();
        let mut params = Vec::with_capacity(3 * records.len());
        for RecordRow { seq, line, journal } in &records {
            params.extend([Param::from(*seq), line.into(), Some(journal).filter(|it| !it.is_empty()).into()]);
        }
        let (sixes, rest) = params.as_chunks::<18>();
        let sql = "INSERT INTO audit VALUES
            (?1, ?2, ?3), (?4, ?5, ?6), (?7, ?8, ?9), (?10, ?11, ?12), (?13, ?14, ?15), (?16, ?17, ?18)";
        sixes.iter().try_for_each(|six| self.sql.execute(sql, six))?;
        rest.chunks(3).try_for_each(|one| self.sql.execute("INSERT INTO audit VALUES (?1, ?2, ?3)", one))
    }

    /// Of those that are still in the store.
    pub(crate) fn audit_lines(&self, after: u64, through: u64, most: u64) -> Result<Vec<(u64, String)>> {
        self.write_records()?;
        let sql = "SELECT seq, line FROM audit WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT ?3";
        self.rows(sql, params![after.max(self.totals.gone()), through, most], |row| {
            Ok((row.int(0)?.unsigned_abs(), row.text(1)?.into()))
        })
    }

    /// The first or the last `most` of those whose line holds `text`, from that end.
    pub(crate) fn audit_rows(
        &self,
        (after, through): (u64, u64),
        text: &str,
        is_backwards: bool,
        most: u64,
    ) -> Result<Vec<RecordRow>> {
        macro_rules! ordered {
            ($order:literal) => {
                concat!(
                    "SELECT seq, line, journal FROM audit WHERE seq > ?1 AND seq <= ?2 AND instr(line, ?3) > 0 ORDER BY seq ",
                    $order,
                    " LIMIT ?4"
                )
            };
        }
        self.write_records()?;
        let sql = if is_backwards { ordered!("DESC") } else { ordered!("ASC") };
        self.rows(sql, params![after.max(self.totals.gone()), through, text, most], |row| {
            Ok(RecordRow {
                seq: row.int(0)?.unsigned_abs(),
                line: row.text(1)?.into(),
                journal: row.text(2)?.into(),
            })
        })
    }

    /// Brings these records into the system's cache. That reads ahead only for whoever goes forwards.
    pub(crate) fn warm_records(&self, (after, through): (u64, u64)) -> Result<()> {
        let sql = "SELECT count(*) FROM audit WHERE seq > ?1 AND seq <= ?2";
        self.numbers(sql, params![after, through]).map(drop)
    }

    /// Overwrites its entry with as many spaces. SQLite would move the rows around a shorter one, and leave copies of those.
    pub(crate) fn erase_entry(&self, seq: u64, bytes: usize) -> Result<()> {
        self.sql.execute("UPDATE audit SET journal = ?2 WHERE seq = ?1", params![seq, &" ".repeat(bytes)])
    }

    pub(crate) fn remove_gone_records(&self, most: u64) -> Result<()> {
        let sql =
            "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq <= ?1 ORDER BY seq LIMIT ?2)";
        self.sql.execute(sql, params![self.totals.gone(), most])?;
        let first_kept = self.totals.pruned / BLOCK;
        self.sql.execute("DELETE FROM block_names WHERE block < ?1", params![first_kept])?;
        self.sql.execute("DELETE FROM block_digests WHERE block < ?1", params![first_kept])
    }

    pub(crate) fn subtree(&self, level: u8, place: u64) -> Result<Hash> {
        let sql = "SELECT hash FROM subtrees WHERE level = ?1 AND place = ?2";
        let read = |row: &dyn Row| Ok(Hash::parse_hash(row.text(0)?).ok());
        let hash = self.rows(sql, params![u64::from(level), place], read)?.pop().flatten();
        hash.ok_or_else(|| StoreError::Damaged("a hash of the chain's tree is missing".into()))
    }

    pub(crate) fn add_subtree(&self, level: u8, place: u64, hash: Hash) -> Result<()> {
        let sql = "INSERT INTO subtrees VALUES (?1, ?2, ?3)";
        self.sql.execute(sql, params![u64::from(level), place, &hash.to_string()])
    }

    pub(crate) fn add_indexed_block(&mut self, names: &str, digests: &str) -> Result<()> {
        let block = self.totals.indexed_blocks;
        self.totals.indexed_blocks += 1;
        self.sql.execute("INSERT INTO block_names VALUES (?1, ?2)", params![block, names])?;
        self.sql.execute("INSERT INTO block_digests VALUES (?1, ?2)", params![block, digests])
    }

    /// The first or last block from `first` through `last` that has each of these hashes. Every block has the empty one.
    pub(crate) fn indexed_block(
        &self,
        (first, last): (u64, u64),
        [tool, principal, digest, decision]: &[String; 4],
        is_last: bool,
    ) -> Result<Option<u64>> {
        macro_rules! ordered {
            ($order:literal) => {
                concat!(
                    "SELECT block FROM block_names WHERE block BETWEEN ?1 AND ?2
                     AND instr(hashes, ?3) > 0 AND instr(hashes, ?4) > 0 AND instr(hashes, ?5) > 0
                     AND (length(?6) = 0 OR (SELECT instr(own.hashes, ?6) FROM block_digests AS own WHERE own.block = block_names.block) > 0)
                     ORDER BY block ",
                    $order,
                    " LIMIT 1"
                )
            };
        }
        let sql = if is_last { ordered!("DESC") } else { ordered!("ASC") };
        let blocks = self.numbers(sql, params![first, last, tool, principal, decision, digest]);
        Ok(blocks?.pop().map(i64::unsigned_abs))
    }
}
