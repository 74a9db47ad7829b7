//! The storage and the clock that the replicas share: SQLite in memory, where a commit without a sync is only a savepoint.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::lifecycle::Time;
use crate::lock;
use crate::store::{Begun, Connection, Need, News, Param, Row, Sqlite, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub(super) struct Disk(Arc<Mutex<DiskState>>);

pub(super) struct DiskState {
    sqlite: Sqlite,
    pub(super) now: Time,
    /// The next commit seems to fail. This says whether it takes effect all the same.
    pub(super) doubt: Option<bool>,
    has_unsynced: bool,
    need: Option<Need>,
}

impl Disk {
    pub(super) fn new(now: Time) -> Self {
        let sqlite = Sqlite::open(None).unwrap();
        Self(Arc::new(Mutex::new(DiskState { sqlite, now, doubt: None, has_unsynced: false, need: None })))
    }

    pub(super) fn get(&self) -> MutexGuard<'_, DiskState> {
        lock(&self.0)
    }

    pub(super) fn lose_unsynced_writes(&self) {
        let mut disk = self.get();
        if std::mem::take(&mut disk.has_unsynced) {
            disk.sqlite.roll_back();
        }
    }

    pub(super) fn number(&self, sql: &'static str) -> i64 {
        let mut number = 0;
        self.query(sql, &[], &mut |row| row.int(0).map(|it| number = it)).unwrap();
        number
    }
}

impl Connection for Disk {
    fn begin(&mut self, need: Need, _: bool) -> Result<Begun> {
        let mut disk = self.get();
        if !std::mem::replace(&mut disk.has_unsynced, true) {
            disk.sqlite.execute("BEGIN", &[])?;
        }
        disk.sqlite.execute("SAVEPOINT operation", &[])?;
        disk.need = Some(need);
        Ok(Begun { server_time: Some(disk.now), ..Begun::default() })
    }

    fn execute(&self, sql: &'static str, params: &[Param<'_>]) -> Result<()> {
        self.get().sqlite.execute(sql, params)
    }

    fn query(
        &self,
        sql: &'static str,
        params: &[Param<'_>],
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        self.get().sqlite.query(sql, params, each)
    }

    fn script(&self, sql: &str) -> Result<()> {
        self.get().sqlite.script(sql)
    }

    fn refuse_reads(&self, name: &str, message: &str) -> Result<()> {
        self.get().sqlite.refuse_reads(name, message)
    }

    fn commit(&mut self, _: News) -> Result<()> {
        let mut disk = self.get();
        let doubt = disk.doubt.take();
        if doubt != Some(false) {
            disk.sqlite.execute("RELEASE operation", &[])?;
            if disk.need.take() == Some(Need::Sync) {
                disk.sqlite.execute("COMMIT", &[])?;
                disk.has_unsynced = false;
            }
        }
        doubt.map_or(Ok(()), |_| Err(StoreError::Unreachable("the connection broke".into())))
    }

    fn roll_back(&mut self) {
        let mut disk = self.get();
        if disk.need.take().is_some() {
            disk.sqlite.script("ROLLBACK TO operation; RELEASE operation").unwrap();
        }
    }
}
