use cameleer_control_proto::reply::{self, GrantRow};
use cameleer_control_proto::{Command, text};

use crate::commands::gathered::Gathered;
use crate::exit::Result;
use crate::output::Output;
use crate::table::{self, Table};
use crate::target::Target;

/// List the grants that are in force
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool grants\n  cameleer tool grants orders --json")]
pub(crate) struct Grants {
    #[command(flatten)]
    target: Target,
}

impl Grants {
    pub(super) async fn run(self, output: Output) -> Result {
        let gathered = Gathered::of(&self.target.all_or_stopped().await?, &Command::Grants, merge).await?;
        gathered.report(output, |all| {
            let mut table = Table::new(&[
                "INTEGRATION",
                "GRANT",
                "TOOL",
                "PRINCIPAL",
                "USED",
                "UNTIL",
                "BY",
                "WHEN",
                "WAIVES",
            ]);
            for it in &all.grants {
                table.row(&[
                    &it.integration,
                    &it.id,
                    &it.tool,
                    it.principal.as_deref().unwrap_or("anyone"),
                    &it.max.map_or(it.used.to_string(), |max| format!("{} of {max}", it.used)),
                    &table::time(it.until),
                    &it.operator,
                    it.when.as_deref().unwrap_or_default(),
                    &it.waives.join(", "),
                ]);
            }
            let table = table.column_if("INTEGRATION", gathered.is_several);
            let table = table.column_if("WHEN", all.grants.iter().any(|grant| grant.when.is_some()));
            if all.grants.is_empty() { "No grant is in force.".into() } else { table.render() }
        })
    }
}

pub(super) fn merge(all: &mut reply::Grants, more: reply::Grants) {
    all.grants.extend(more.grants);
}

pub(super) fn describe(grant: &GrantRow) -> String {
    text::visible(&format!("grant {}: {grant}", grant.id)).into_owned()
}
