mod feed;
mod screen;
mod session;
mod terminal;

use std::io;
use std::pin::pin;
use std::time::Duration;

use cameleer_control_proto::command::Decide;
use cameleer_control_proto::reply::{CallReply, Status};
use cameleer_control_proto::{Command, Error, ErrorCode, platform, text};
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use self::feed::Waiting;
use self::session::{Action, Choice, Session};
use self::terminal::Terminal;
use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};
use crate::target::Target;

/// How often the screen is looked at again, so that times count on and the keys come alive.
const TICK: Duration = Duration::from_millis(100);

/// Go through the calls that wait, one at a time, and decide each with a key
///
/// It shows the calls of every integration, oldest first, and new ones as they come. A call takes no key until it has been on
/// the screen for a second in which none was pressed, and is approved only after its last line has been shown.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  cameleer tool review\n  cameleer tool review orders --for 15m")]
pub(crate) struct Review {
    #[command(flatten)]
    target: Target,
    /// The name to record as the approver [default: SUDO_USER, or your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// How long "allow for a while" lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = crate::commands::duration)]
    lasts: Duration,
}

impl Review {
    pub(super) async fn run(self, output: Output) -> Result {
        if output.json || !Terminal::is_there() {
            return Err(Error::new(ErrorCode::Usage, "`tool review` needs a terminal")
                .hint("scripts use `cameleer tool approvals --json`, `approve` and `deny`"));
        }
        // A TARGET that names nothing is a slip. Without one, integrations may come later.
        if self.target.is_given() {
            self.target.all().await?;
        }
        let mut session = Session::new(self.lasts);
        let mut deciding = FuturesUnordered::new();
        let reviewed =
            self.review(&mut session, &mut deciding, |waiting, choice| self.decide(waiting, choice)).await;

        // The screen is gone, so this is what stays in the terminal.
        session.reports.iter().try_for_each(|report| output::print(report).map(drop))?;
        while let Some((_, report)) = deciding.next().await {
            output::print(report.unwrap_or_else(|refusal| refusal))?;
        }
        reviewed.map(|()| Exit::Done).map_err(|error| exit::failed("cannot use the terminal", error))
    }

    /// A decision is carried out beside the review, since an approved call may run for long.
    async fn review<F: Future<Output = Decided>>(
        &self,
        session: &mut Session,
        deciding: &mut FuturesUnordered<F>,
        decide: impl Fn(Waiting, Choice) -> F,
    ) -> io::Result<()> {
        let mut termination = pin!(platform::termination()?);
        let mut terminal = Terminal::take()?;
        let mut events = EventStream::new();
        let mut lists = pin!(feed::lists(&self.target));
        let mut fetching = FuturesUnordered::new();
        loop {
            fetching.extend(session.call_to_fetch().map(feed::whole));
            terminal.show(screen::draw(session, terminal.size()?))?;
            tokio::select! {
                event = events.next() => match event.transpose()? {
                    Some(Event::Key(key)) => match session.press(key) {
                        Some(Action::Decide(waiting, choice)) => deciding.push(decide(waiting, choice)),
                        Some(Action::Quit) => return Ok(()),
                        None => {}
                    },
                    Some(Event::Paste(text)) => session.paste(&text),
                    Some(_) => {}
                    None => return Ok(()),
                },
                Some(list) = lists.next() => session.update(list),
                Some(whole) = fetching.next() => session.show(whole),
                Some((handle, report)) = deciding.next() => session.report(&handle, report),
                () = &mut termination => return Ok(()),
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    async fn decide(&self, Waiting { integration, call }: Waiting, choice: Choice) -> Decided {
        let handle = call.handle.clone();
        let decide = |reason| Decide { handle: handle.clone(), by: super::approver(self.by.clone()), reason };
        let (verb, answer) = match choice {
            Choice::Approve => ("approved", super::approve::approve(&integration, decide(None), None).await),
            Choice::Allow => {
                ("allowed", super::approve::approve(&integration, decide(None), Some(self.lasts)).await)
            }
            Choice::Deny(reason) => ("denied", integration.send(&Command::Deny(decide(Some(reason)))).await),
            Choice::Settle { done } => {
                let verb = if done { "settled as done" } else { "settled as not done" };
                (verb, integration.send(&Command::Settle { decide: decide(None), done }).await)
            }
        };
        let subject = format!("{} {handle}", call.tool);
        let line = |words: String| text::cut(&text::visible(&words), 500).into_owned();
        let report = match answer {
            Ok(CallReply { status, text, .. }) if matches!(verb, "approved" | "allowed") => {
                let but = if status == Status::Completed { "" } else { ", but" };
                Ok(line(format!("{subject} {verb}{but}: {text}")))
            }
            Ok(_) => Ok(line(format!("{subject} {verb}"))),
            Err(error) => Err(line(format!("{subject} was not {verb}: {}", error.message))),
        };
        (handle, report)
    }
}

/// A handle, and what became of its decision or why that was refused.
type Decided = (String, std::result::Result<String, String>);
