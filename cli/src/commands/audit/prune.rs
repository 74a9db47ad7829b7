use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use cameleer_control_proto::audit::{Head, Problem, Record, Verification, Verifier};
use cameleer_control_proto::reply::AuditPage;
use cameleer_control_proto::{Command, Error, ErrorCode, platform};
use chrono::{DateTime, Utc};
use serde_json::json;

use crate::client::Integration;
use crate::commands::moment;
use crate::exit::{self, Exit, Result};
use crate::output::Output;
use crate::progress;
use crate::target::Target;

/// Take old records out of the chain, into a file of yours or for good
///
/// Nothing is removed before the archive is on the disk and verifies. What remains verifies alone, and joined to the
/// archive. Given the same archive again, it adds to it.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit prune orders --before 90d --archive orders-archive.jsonl
  cameleer audit prune orders --before 400d --discard
  cameleer audit export orders | cat orders-archive.jsonl - | cameleer audit verify --file /dev/stdin")]
pub(crate) struct Prune {
    #[command(flatten)]
    target: Target,
    /// The records older than this, such as 90d, or from before this time, such as 2030-01-31
    #[arg(long, value_name = "WHEN", value_parser = moment::start)]
    before: DateTime<Utc>,
    /// The file that takes them: a new one, or the archive that this chain continues
    #[arg(long, value_name = "FILE", required_unless_present = "discard")]
    archive: Option<PathBuf>,
    /// Delete them, with the archives that hold them
    #[arg(long, conflicts_with = "archive")]
    discard: bool,
}

impl Prune {
    pub(super) async fn run(self, output: Output) -> Result {
        let integration = self.target.one_or_store().await?;
        let through: u64 = integration.send(&Command::AuditBefore(self.before)).await?;
        let head: Head = integration.send(&Command::AuditHead).await?;
        let first: AuditPage = integration.send(&Command::AuditPage { after: 0, through: u64::MAX }).await?;
        let from = first.next + 1 - first.lines.len() as u64 - first.missing;
        let from = Some(from).filter(|from| *from <= through);
        if from.is_some() {
            let last = match &self.archive {
                Some(path) => Self::archive(path, &integration, through).await?,
                None => next_record(&integration, through)
                    .await?
                    .map_or(head, |it| Head { seq: through, hash: it.prev }),
            };
            progress::while_doing("removing", integration.send::<()>(&Command::AuditPrune(last))).await?;
        }
        let archive = self.archive.map(|path| path.display().to_string());
        let count = from.map_or(0, |from| through - from + 1);
        output.report(
            &json!({"pruned": count, "from": from, "to": from.map(|_| through), "archive": archive}),
            |_| match (from, &archive) {
                (Some(from), Some(archive)) => format!("records {from} to {through} were moved to {archive}"),
                (Some(from), None) => format!("records {from} to {through} were deleted"),
                (None, _) => "no record is that old".into(),
            },
        )?;
        Ok(Exit::Done)
    }

    /// Brings the archive up to the record `through`, and names that as it was read back.
    async fn archive(path: &Path, integration: &Integration, through: u64) -> Result<Head> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::new(ErrorCode::Failed, format!("nothing was pruned: {} {why}", path.display()))
        };
        let unusable = |error: io::Error| refuse(&format!("cannot be written: {error}"));
        let mut file =
            platform::private_file().read(true).append(true).create(true).open(path).map_err(unusable)?;
        file.try_lock().map_err(|_| refuse(&"is being written by another command"))?;
        let verify = |file: &File| match read_back(file).map_err(unusable)? {
            // The record that names an archive's start may still be in the store.
            Verification { problem: None | Some(Problem::Headless(_)), head, .. } => Ok(head),
            Verification { problem: Some(Problem::Torn), .. } => {
                Err(refuse(&"ends in half a line, as an interrupted prune leaves it")
                    .hint("remove that line: the store still has its record"))
            }
            Verification { problem: Some(problem), .. } => {
                Err(refuse(&format!("is not a whole archive: {problem}")))
            }
        };

        let end = verify(&file)?;
        if end.seq > 0 && next_record(integration, end.seq).await?.is_none_or(|next| next.prev != end.hash)
            || end.seq > through
        {
            return Err(refuse(&"holds other records than those before this chain's").hint("name a new file"));
        }
        let mut last_byte = [b'\n'];
        if end.seq > 0 {
            file.seek(io::SeekFrom::End(-1))
                .and_then(|_| file.read_exact(&mut last_byte))
                .map_err(unusable)?;
        }
        let mut gap = if last_byte == [b'\n'] { "" } else { "\n" };
        let write = |lines: &[String]| {
            file.write_all(format!("{}{}\n", std::mem::take(&mut gap), lines.join("\n")).as_bytes())
                .map(|()| true)
                .map_err(unusable)
        };
        super::read_chain(integration, end.seq, through, through, write).await?;
        let folder = std::path::absolute(path).and_then(|path| File::open(path.with_file_name("")));
        file.sync_all().and_then(|()| folder?.sync_all()).map_err(unusable)?;
        Some(verify(&file)?).filter(|last| last.seq == through).ok_or_else(|| {
            exit::failed("nothing was pruned", anyhow::anyhow!("the store lacks record {through}"))
        })
    }
}

fn read_back(mut file: &File) -> io::Result<Verification> {
    file.rewind()?;
    Verifier::default().read(progress::bar(file.metadata()?.len()).wrap_read(file))
}

async fn next_record(integration: &Integration, after: u64) -> Result<Option<Record>> {
    let page: AuditPage = integration.send(&Command::AuditPage { after, through: u64::MAX }).await?;
    page.lines
        .first()
        .map(|line| serde_json::from_str(line))
        .transpose()
        .map_err(|error| exit::failed("a record cannot be read", error))
}
