//! Hands the chain's records to an outside reader, at least once each and in order, from one process at a time.

use std::time::Duration;

use cameleer_control_proto::reply::AuditRow;
use serde::{Deserialize, Serialize};

use super::Result;
use super::chain::Chain;
use super::search::{Search, Wanted};
use crate::lifecycle::Time;
use crate::store::Tx;

/// How long a process keeps its turn, after it was last given records.
const TURN: Duration = Duration::from_secs(30);
const MOST_ROWS: usize = 512;
const MOST_BYTES: usize = 1 << 20;

/// Where a reader stands.
#[derive(Default, Serialize, Deserialize)]
struct Place {
    /// The last record that it has.
    seq: u64,
    /// The process that feeds it, and until when.
    turn: Option<(String, Time)>,
}

impl Chain {
    /// A reader that is new begins with the next record.
    pub(crate) async fn open_feed(&self, reader: &str) -> Result<()> {
        let name = place_name(reader);
        let open = move |tx: &mut Tx<'_>| match tx.meta::<Place>(&name)? {
            Some(_) => Ok(()),
            None => tx.set_meta(&name, &Place { seq: tx.totals.head.seq, turn: None }),
        };
        self.store.commit(open).await
    }

    /// The next of the synced records that `reader` lacks. None while it is another process's turn.
    pub(crate) async fn unfed(&self, reader: &str) -> Result<Vec<AuditRow>> {
        let name = place_name(reader);
        let take_turn = move |tx: &mut Tx<'_>| {
            let Place { seq, turn } = tx.meta(&name)?.unwrap_or_default();
            let own = tx.process.instance.to_string();
            let is_taken = turn.is_some_and(|(holder, until)| holder != own && until > tx.now);
            if is_taken || seq >= tx.totals.synced {
                return Ok(None);
            }
            tx.set_meta(&name, &Place { seq, turn: Some((own, tx.now + TURN)) })?;
            Ok(Some((seq, tx.totals.synced)))
        };
        let Some((after, through)) = self.store.commit(take_turn).await? else { return Ok(Vec::new()) };
        let rows = Search::new(Wanted::default(), after, through, false).take(self, MOST_ROWS).await?;
        let mut bytes = 0;
        let rows = rows.into_iter().take_while(|row| {
            let has_room = bytes < MOST_BYTES;
            bytes += row.line.len() + row.journal.len();
            has_room
        });
        Ok(rows.map(|row| self.with_journal(row)).collect())
    }

    /// Says that `reader` has the records through `seq`, and gives up the turn.
    pub(crate) async fn note_fed(&self, reader: &str, seq: u64) -> Result<()> {
        let name = place_name(reader);
        let advance = move |tx: &mut Tx<'_>| {
            let place: Place = tx.meta(&name)?.unwrap_or_default();
            tx.set_meta(&name, &Place { seq: place.seq.max(seq), turn: None })
        };
        self.store.commit(advance).await
    }
}

fn place_name(reader: &str) -> String {
    format!("feed:{reader}")
}
