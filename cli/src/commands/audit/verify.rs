use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cameleer_control_proto::audit::{
    Checkpoint, Head, ProofError, PublicKey, RecordReceipt, Verification, Verifier, WitnessKey,
};
use cameleer_control_proto::reply::AuditRow;
use cameleer_control_proto::{Command, Error, ErrorCode, text};
use flate2::read::MultiGzDecoder;
use serde_json::json;

use super::row;
use crate::client::Integration;
use crate::exit::{self, Exit, Result};
use crate::output::Output;
use crate::progress;
use crate::target::Target;

/// Check that no record was edited, removed or reordered
///
/// It checks the store's chain, or a file. A chain that was rewritten whole, or whose tail was cut, shows only against a
/// --checkpoint or a --head that you have kept.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit verify orders
  cameleer audit verify orders --checkpoint orders.checkpoint --key \"$(cat orders.vkey)\"
  cameleer audit verify --file orders.jsonl --head \"$(cat orders.head)\"
  cameleer audit verify --receipt refund.tlog-proof --key \"$(cat orders.vkey)\"")]
pub(crate) struct Verify {
    #[command(flatten)]
    target: Target,
    /// Verify this file of records, or an archive or the folder of them. It needs no integration
    #[arg(long)]
    file: Option<PathBuf>,
    /// Require the chain to hold this record, as `cameleer audit head` printed it
    #[arg(long, value_name = "SEQ:HASH")]
    head: Option<Head>,
    /// Require the chain to start with the records of this checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Verify one record's receipt. It needs no integration
    #[arg(long, value_name = "FILE", requires = "keys", conflicts_with_all = ["file", "head", "checkpoint"])]
    receipt: Option<PathBuf>,
    /// Require a signature by this key, or by one of several. Without --checkpoint, a new one is asked for
    #[arg(long = "key", value_name = "VKEY")]
    keys: Vec<PublicKey>,
    /// Require a cosignature by the witness with this key too
    #[arg(long = "witness", value_name = "VKEY", requires = "keys")]
    witnesses: Vec<WitnessKey>,
}

impl Verify {
    pub(super) async fn run(self, output: Output) -> Result {
        if let Some(path) = &self.receipt {
            return self.verify_receipt(path, output);
        }
        let is_alone = self.file.is_some() && !self.target.is_given();
        let integration = if is_alone { None } else { Some(self.target.one_or_store().await?) };
        let checkpoint = match self.note(integration.as_ref()).await?.map(|note| self.open(&note)).transpose()
        {
            Ok(checkpoint) => checkpoint,
            Err(error) => return unproved(&error, output),
        };
        let verifier = self.head.iter().cloned().fold(Verifier::default(), Verifier::expecting);
        let verifier = checkpoint.iter().cloned().fold(verifier, Verifier::covered_by);
        let Verification { from, head, problem } = self.read_all(verifier, integration.as_ref()).await?;

        let to = if from == 0 { 0 } else { head.seq };
        let mut report = json!({"ok": problem.is_none(), "from": from, "to": to, "head": head.to_string()});
        if let Some(problem) = &problem {
            (report["problem"], report["kind"]) = (problem.to_string().into(), problem.kind().into());
        }
        let remark = match checkpoint.map(|checkpoint| checkpoint.last_seq()).filter(|_| problem.is_none()) {
            Some(seq) => {
                report["checkpoint"] = json!({"seq": seq, "signed": !self.keys.is_empty()});
                let signature =
                    if self.keys.is_empty() { "was not checked: that needs --key" } else { "is valid" };
                format!("\nThose through {seq} are the checkpoint's, and its signature {signature}.")
            }
            None if is_alone && self.head.is_none() => {
                "\nWhether later records were cut off shows only against --checkpoint, --head or a TARGET."
                    .into()
            }
            None => String::new(),
        };
        output.report(&report, |_| match (&problem, from) {
            (None, 0) => "ok: the chain has no records yet".into(),
            (None, _) => format!("ok: records {from} to {to} are intact\nhead: {head}{remark}"),
            (Some(problem), 0) => format!("broken: {problem}"),
            (Some(problem), _) => {
                format!("broken: {problem}\nRecords {from} to {to} follow from one another.")
            }
        })?;
        Ok(if problem.is_none() { Exit::Done } else { Exit::Failed })
    }

    /// The checkpoint that the chain is held against.
    async fn note(&self, integration: Option<&Integration>) -> Result<Option<String>> {
        match (&self.checkpoint, integration) {
            (Some(path), _) => read_signed(path).map(Some),
            (None, _) if self.keys.is_empty() => Ok(None),
            (None, Some(integration)) => integration.send(&Command::AuditCheckpoint).await.map(Some),
            (None, None) => {
                Err(Error::new(ErrorCode::Usage, "a file has no signature: --key needs --checkpoint"))
            }
        }
    }

    fn open(&self, note: &str) -> std::result::Result<Checkpoint, ProofError> {
        if self.keys.is_empty() {
            Checkpoint::read(note)
        } else {
            Checkpoint::verify(note, &self.keys, &self.witnesses)
        }
    }

    async fn read_all(
        &self,
        mut verifier: Verifier,
        integration: Option<&Integration>,
    ) -> Result<Verification> {
        if let Some(integration) = integration {
            let head: Head = integration.send(&Command::AuditHead).await?;
            verifier = verifier.expecting(head.clone());
            if self.file.is_none() {
                let take = |lines: &[String]| {
                    lines.iter().for_each(|line| verifier.push(line.as_bytes()));
                    Ok(true)
                };
                // Beyond the head too, since a head that was set back would hide the records after it.
                super::read_chain(integration, 0, u64::MAX, head.seq, take).await?;
            }
        }
        let Some(path) = &self.file else { return Ok(verifier.finish()) };
        let read = if path.is_dir() || is_archive(path) {
            archives_in(path).and_then(|files| verifier.starting_anywhere().read(Archives::new(files)))
        } else {
            File::open(path)
                .and_then(|file| verifier.read(progress::bar(file.metadata()?.len()).wrap_read(file)))
        };
        Ok(read
            .map_err(|error| exit::failed(format!("cannot read {}", path.display()), error))?
            .requiring_records())
    }

    fn verify_receipt(&self, path: &Path, output: Output) -> Result {
        let verify =
            |receipt: RecordReceipt| Ok((receipt.verify(&self.keys, &self.witnesses)?, receipt.line));
        let (checkpoint, line) = match RecordReceipt::read(&read_signed(path)?).and_then(verify) {
            Ok(proved) => proved,
            Err(error) => return unproved(&error, output),
        };
        let record = AuditRow { line, ..AuditRow::default() };
        let words = format!(
            "ok: this record is in the log {}\n{}",
            text::visible(&checkpoint.origin),
            row::lines(&record)?
        );
        output.report(
            &json!({"ok": true, "origin": checkpoint.origin, "record": row::json(&record)?}),
            |_| words,
        )?;
        Ok(Exit::Done)
    }
}

fn unproved(error: &ProofError, output: Output) -> Result {
    let kind = match error {
        ProofError::Malformed(_) => "malformed",
        ProofError::Unsigned | ProofError::NotWitnessed(_) => "signature",
        ProofError::NotIncluded => "not-included",
    };
    output.report(&json!({"ok": false, "problem": error.to_string(), "kind": kind}), |_| {
        format!("broken: {error}")
    })?;
    Ok(Exit::Failed)
}

/// A note or a receipt as it was signed, whatever an editor, a shell or a mail has made of its line endings.
fn read_signed(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(cameleer_runtime_agent::read_text);
    let text = text.map_err(|error| exit::failed(format!("cannot read {}", path.display()), error))?;
    Ok(text.trim().lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "gz")
}

/// In the order of the chain.
fn archives_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(is_archive(path).then(|| path.into())));
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        files.extend(archives_in(&entry?.path())?);
    }
    files.sort();
    Ok(files)
}

/// The text of several archives, of which one is open at a time.
struct Archives {
    files: indicatif::ProgressBarIter<std::vec::IntoIter<PathBuf>>,
    open: Option<MultiGzDecoder<File>>,
}

impl Archives {
    fn new(files: Vec<PathBuf>) -> Self {
        Self { files: progress::bar(files.len() as u64).wrap_iter(files.into_iter()), open: None }
    }
}

impl Read for Archives {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(count @ 1..) = self.open.as_mut().map(|open| open.read(buffer)).transpose()? {
                return Ok(count);
            }
            let Some(next) = self.files.next() else { return Ok(0) };
            self.open = Some(MultiGzDecoder::new(File::open(next)?));
        }
    }
}
