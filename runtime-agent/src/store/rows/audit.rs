//! The audit chain and its index.

use cameleer_control_proto::audit::{Entry, Head};

use super::Tx;
use crate::store::Result;
use crate::store::connection::{Param, Row};

/// Block `n` holds the records after `n * BLOCK`. This is a part of the stored format.
pub(crate) const BLOCK: u64 = 2048;

impl Tx<'_> {
    pub(crate) fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = entry.seal(&mut self.totals.head, self.now, &self.process.instance);
        self.unwritten_records.get_mut().push((self.totals.head.seq, line));
        Ok(())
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
        let params: Vec<_> =
            records.iter().flat_map(|(seq, line)| [Param::from(*seq), line.into()]).collect();
        let (sixes, rest) = params.as_chunks::<12>();
        let sql = "INSERT INTO audit VALUES (?1, ?2), (?3, ?4), (?5, ?6), (?7, ?8), (?9, ?10), (?11, ?12)";
        sixes.iter().try_for_each(|six| self.sql.execute(sql, six))?;
        rest.chunks(2).try_for_each(|one| self.sql.execute("INSERT INTO audit VALUES (?1, ?2)", one))
    }

    pub(crate) fn audit_lines(&self, after: u64, through: u64, most: u64) -> Result<Vec<(u64, String)>> {
        self.write_records()?;
        let sql = "SELECT seq, line FROM audit WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT ?3";
        self.rows(sql, params![after.max(self.totals.pruned), through, most], |row| {
            Ok((row.int(0)?.unsigned_abs(), row.text(1)?.into()))
        })
    }

    pub(crate) fn remove_pruned_records(&self, most: u64) -> Result<()> {
        let sql =
            "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq <= ?1 ORDER BY seq LIMIT ?2)";
        self.sql.execute(sql, params![self.totals.pruned, most])?;
        self.sql.execute("DELETE FROM audit_blocks WHERE block < ?1", params![self.totals.pruned / BLOCK])
    }

    pub(crate) fn add_indexed_block(&mut self, hashes: &str) -> Result<()> {
        self.totals.indexed_blocks += 1;
        self.sql.execute(
            "INSERT INTO audit_blocks VALUES (?1, ?2)",
            params![self.totals.indexed_blocks - 1, hashes],
        )
    }

    /// The first or last block from `first` through `last` that has each of `hashes`. Every block has the empty one.
    pub(crate) fn indexed_block(
        &self,
        first: u64,
        last: u64,
        hashes: &[String; 4],
        is_last: bool,
    ) -> Result<Option<u64>> {
        macro_rules! ordered {
            ($order:literal) => {
                concat!(
                    "SELECT block FROM audit_blocks WHERE block BETWEEN ?1 AND ?2 AND instr(hashes, ?3) > 0
                     AND instr(hashes, ?4) > 0 AND instr(hashes, ?5) > 0 AND instr(hashes, ?6) > 0 ORDER BY block ",
                    $order,
                    " LIMIT 1"
                )
            };
        }
        let sql = if is_last { ordered!("DESC") } else { ordered!("ASC") };
        let [a, b, c, d] = hashes;
        Ok(self.numbers(sql, params![first, last, a, b, c, d])?.pop().map(i64::unsigned_abs))
    }
}
