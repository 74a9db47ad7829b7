//! A click is an operator's command, and goes through the same door as any other.

use std::time::Duration;

use cameleer_control_proto::command::Decide;
use cameleer_control_proto::{Command, Error, ErrorCode, text};
use cameleer_runtime_agent::Operator;
use serde_json::Value;

use super::{Slack, message};

const ALLOWED_FOR: Duration = Duration::from_hours(1);

#[derive(Clone, Copy)]
pub(super) enum Button {
    Approve,
    Deny,
    Allow,
    Done,
    NotDone,
    RunAgain,
}

impl Button {
    const ALL: [Self; 6] =
        [Self::Approve, Self::Deny, Self::Allow, Self::Done, Self::NotDone, Self::RunAgain];

    pub(super) fn id_and_label(self) -> (&'static str, &'static str) {
        match self {
            Self::Approve => ("approve", "Approve"),
            Self::Deny => ("deny", "Deny"),
            Self::Allow => ("allow", "Allow for an hour"),
            Self::Done => ("done", "It was done"),
            Self::NotDone => ("not-done", "It was not done"),
            Self::RunAgain => ("run-again", "Run again"),
        }
    }

    fn command(self, decide: Decide) -> Command {
        match self {
            Self::Approve | Self::RunAgain => Command::Approve(decide),
            Self::Deny => Command::Deny(decide),
            Self::Allow => Command::ApproveFor { decide, for_ms: ALLOWED_FOR.as_millis() as u64 },
            Self::Done => Command::Settle { decide, done: true },
            Self::NotDone => Command::Settle { decide, done: false },
        }
    }
}

impl Slack {
    /// The message is brought up to date as it is after any decision. Only a refusal is answered here, to whoever clicked.
    pub(super) async fn click(&self, payload: &Value) {
        let action = &payload["actions"][0];
        let button = Button::ALL.into_iter().find(|button| action["action_id"] == button.id_and_label().0);
        let (Some(button), Some(handle), Some(user)) =
            (button, action["value"].as_str(), payload["user"]["id"].as_str())
        else {
            return;
        };
        let decide = async {
            let operator = self.operator(user).await?;
            let username = payload["user"]["username"].as_str().filter(|_| operator.name() == user);
            let decide = Decide { handle: handle.into(), by: username.map(String::from), reason: None };
            self.control.execute(button.command(decide), &operator).await
        };
        let Err(refusal) = decide.await else { return };
        tracing::info!(user = %text::visible(user), "a click in Slack was refused: {}", text::visible(&refusal.message));

        let mut reply = message::message("That did not work", vec![message::section(&explain(&refusal))]);
        reply["channel"] = payload["channel"]["id"].clone();
        reply["user"] = user.into();
        if let Err(undelivered) = self.ask("chat.postEphemeral", &self.config.bot_token, &reply).await {
            tracing::warn!("slack was not told of that: {}", undelivered.why);
        }
    }

    /// Anyone in the channel can click.
    async fn operator(&self, user: &str) -> Result<Operator, Error> {
        let name = self.config.operators.get(user);
        let operator = Operator::Slack { id: user.into(), name: name.map_or(user, String::as_str).into() };
        if name.is_some() || self.registry.names_operator(&operator).await? {
            return Ok(operator);
        }
        let message =
            format!("{operator} is not an operator of `{}`, so nothing was decided", self.registry.name());
        Err(Error::new(ErrorCode::NotAuthorized, message)
            .hint("camel.ai.notify.slack.operators names them, and so can the policy"))
    }
}

fn explain(refusal: &Error) -> String {
    let hint = match refusal.code {
        // Slack gives a click to any one of an app's connections.
        ErrorCode::UnknownHandle => Some("each integration needs a Slack app of its own"),
        _ => refusal.hint.as_deref(),
    };
    text::visible(&refusal.message).into_owned()
        + &hint.map(|hint| format!("\nHint: {hint}")).unwrap_or_default()
}
