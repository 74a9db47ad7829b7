use std::path::PathBuf;

use cameleer_control_proto::Command;
use cameleer_control_proto::audit::{Head, Verification, Verifier};
use serde_json::json;

use crate::exit::{self, Exit, Result};
use crate::output::Output;
use crate::target::Target;

/// Check that no record was edited, removed or reordered
///
/// It checks the store's chain, or a file. A file's cut tail shows only against --head, or against the store of a TARGET.
#[derive(clap::Args)]
#[command(after_long_help = "\
Examples:
  cameleer audit verify orders
  cameleer audit verify orders --file audit.jsonl
  cameleer audit verify --file orders.jsonl --head \"$(cat orders.head)\"")]
pub(crate) struct Verify {
    #[command(flatten)]
    target: Target,
    /// Verify this file of records. It needs no integration
    #[arg(long)]
    file: Option<PathBuf>,
    /// Require the chain to hold this record, as `cameleer audit head` printed it
    #[arg(long, value_name = "SEQ:HASH")]
    head: Option<Head>,
}

impl Verify {
    pub(super) async fn run(self, output: Output) -> Result {
        let mut verifier = self.head.iter().cloned().fold(Verifier::default(), Verifier::expecting);
        let is_alone = self.file.is_some() && !self.target.is_given();
        if !is_alone {
            let integration = self.target.one_or_store().await?;
            let head: Head = integration.send(&Command::AuditHead).await?;
            verifier = verifier.expecting(head.clone());
            if self.file.is_none() {
                let take = |lines: &[String]| {
                    lines.iter().for_each(|line| verifier.push(line.as_bytes()));
                    Ok(true)
                };
                // Beyond the head too, since a head that was set back would hide the records after it.
                super::read_chain(&integration, 0, u64::MAX, head.seq, take).await?;
            }
        }
        let Verification { from, head, problem } = match &self.file {
            Some(path) => std::fs::File::open(path)
                .and_then(|file| verifier.read(super::progress(file.metadata()?.len()).wrap_read(file)))
                .map_err(|error| exit::failed(format!("cannot read {}", path.display()), error))?
                .requiring_records(),
            None => verifier.finish(),
        };
        let to = if from == 0 { 0 } else { head.seq };
        let mut report = json!({"ok": problem.is_none(), "from": from, "to": to, "head": head.to_string()});
        if let Some(problem) = &problem {
            (report["problem"], report["kind"]) = (problem.to_string().into(), problem.kind().into());
        }
        output.report(&report, |_| match (&problem, from) {
            (None, 0) => "ok: the chain has no records yet".into(),
            (None, _) if is_alone && self.head.is_none() => {
                format!("ok: records {from} to {to} are intact\nhead: {head}\nWhether later records were cut off shows only against --head or a TARGET.")
            }
            (None, _) => format!("ok: records {from} to {to} are intact\nhead: {head}"),
            (Some(problem), 0) => format!("broken: {problem}"),
            (Some(problem), _) => format!("broken: {problem}\nRecords {from} to {to} follow from one another."),
        })?;
        Ok(if problem.is_none() { Exit::Done } else { Exit::Failed })
    }
}
