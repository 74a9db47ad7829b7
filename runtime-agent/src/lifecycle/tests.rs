//! Single transitions. The simulator in `envelope/ledger` tries them in every order.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::audit::Outcome;
use cameleer_control_proto::reply::Status;

use super::event::{ApprovalNeed, Ending, EndingKind, Event, Moment};
use super::intent::{Intent, Repeats, Terms};
use super::keys::Audience;
use super::repeat;
use super::repeat::{Series, Write};
use super::state::{Call, CallId, State, Time, Vote};
use super::step::step;
use crate::call::{Caller, ToolResult};

const HOUR: Duration = Duration::from_hours(1);

fn intent(session: &str) -> Arc<Intent> {
    let terms = Terms {
        repeats: Repeats::Remembered,
        writes: true,
        audit: true,
        window: HOUR,
        approval_timeout: HOUR,
        approvers: None,
        timeout: None,
        approval_endpoint: None,
        compensation: None,
        elsewhere: None,
    };
    Arc::new(Intent {
        journal: None,
        tool: "pay".into(),
        definition: "1".into(),
        caller: Caller { session: Some(session.into()), ..Caller::default() },
        arguments_digest: "on".into(),
        arguments_size: 0,
        key: None,
        key_of_0_1_0: None,
        depth: 0,
        terms,
        citation: None,
    })
}

fn after(call: &Call, event: Event<'_>, hours: u32) -> Option<Call> {
    let handle = format!("handle-{}", call.attempt);
    let time = Time::UNIX_EPOCH + HOUR * hours;
    let now = Moment { time, last_row: 1, holder: &"here".into(), replica: "here", handle: &handle };
    step(call, event, now).map(|transition| transition.call)
}

fn running() -> Call {
    let call = Call::new(CallId { random: "a".into(), row: 1 }, intent("first"));
    after(&call, Event::Made { intent: intent("first"), need: ApprovalNeed::None, token: 1 }, 0).unwrap()
}

fn completed() -> Ending {
    Ending::new(EndingKind::Done, Outcome::Completed, ToolResult::new(Status::Completed, "paid"))
}

fn series(writes: &[(i64, &str)]) -> Series {
    let mut series = Series::default();
    for &(ran, digest) in writes {
        series.add(Write { ran, arguments_digest: digest.into(), approved_as: None });
    }
    series
}

fn approval(handle: &str) -> Event<'_> {
    let vote =
        Vote { approver: "ann".into(), operator: None, known_as: None, reason: None, at: Time::UNIX_EPOCH };
    Event::Approved { handle, vote, intent: intent("first"), quorum: Box::leak(Box::default()), token: 2 }
}

#[test]
fn an_event_from_an_earlier_attempt_changes_nothing() {
    let unknown = Ending::unknown("pay", "lost");
    let waiting = after(&running(), Event::Ended { attempt: 1, ending: &unknown }, 0).unwrap();
    let second = after(&waiting, approval("handle-1"), 0).unwrap();
    assert_eq!(second.attempt, 2);
    assert!(after(&second, Event::Ended { attempt: 1, ending: &completed() }, 0).is_none());
    assert!(after(&second, Event::Withdrawn { attempt: 1 }, 0).is_none());

    let waiting_again = after(&second, Event::Ended { attempt: 2, ending: &unknown }, 0).unwrap();
    assert!(after(&waiting_again, approval("handle-1"), 0).is_none());
}

#[test]
fn an_unknown_outcome_never_expires() {
    let waiting =
        after(&running(), Event::Ended { attempt: 1, ending: &Ending::unknown("pay", "lost") }, 0).unwrap();
    assert_eq!(waiting.due(), None);
    assert!(after(&waiting, Event::TimePassed { has_inner_call: false }, 100_000).is_none());
}

#[test]
fn an_outcome_is_unknown_again_if_its_second_attempt_is_left_unfinished() {
    let unknown = Ending::unknown("pay", "lost");
    let waiting = after(&running(), Event::Ended { attempt: 1, ending: &unknown }, 0).unwrap();
    let second = after(&waiting, approval("handle-1"), 0).unwrap();
    let ending =
        Ending::new(EndingKind::Suspended { inner: None }, Outcome::Error, ToolResult::error("it asks"));
    let paused = after(&second, Event::Ended { attempt: 2, ending: &ending }, 0).unwrap();
    for event in [Event::Cancelled, Event::TimePassed { has_inner_call: false }] {
        assert!(after(&paused, event, 2).unwrap().request().unwrap().is_unknown_outcome());
    }
}

#[test]
fn a_call_is_anyones_until_it_is_answered_and_stale_only_after() {
    let ended = after(&running(), Event::Ended { attempt: 1, ending: &completed() }, 0).unwrap();
    let stranger = &intent("second").caller;
    let off = series(&[(2, "off")]);
    assert!(repeat::is_repeat(&ended, stranger, false));
    assert!(repeat::stale_ending(&ended, &off).is_none());

    let to = Audience::Session("first".into());
    let answered = after(&ended, Event::Answered { attempt: 1, to, is_lone_session: false }, 0).unwrap();
    assert!(!repeat::is_repeat(&answered, stranger, false));
    assert!(repeat::is_repeat(&answered, &intent("first").caller, false));
    assert!(repeat::stale_ending(&answered, &off).is_some());
    assert!(repeat::stale_ending(&answered, &series(&[(2, "off"), (3, "on"), (4, "on")])).is_some());
    assert!(repeat::stale_ending(&answered, &series(&[(1, "off"), (3, "on")])).is_none());
}

#[test]
fn a_paused_call_lasts_as_long_as_the_call_inside_it() {
    let kind = EndingKind::Suspended { inner: Some(CallId { random: "b".into(), row: 2 }) };
    let ending = Ending::new(kind, Outcome::Error, ToolResult::error("it waits"));
    let paused = after(&running(), Event::Ended { attempt: 1, ending: &ending }, 0).unwrap();
    let later = |has_inner_call| after(&paused, Event::TimePassed { has_inner_call }, 2).unwrap().state;
    assert!(matches!(later(true), State::Paused { .. }));
    assert!(matches!(later(false), State::Forgotten));
}

#[test]
fn a_write_that_ran_at_a_backup_is_doubted_for_that_reason() {
    let restored = after(&running(), Event::Restored, 0).unwrap();
    let request = restored.request().unwrap();
    assert!(request.is_unknown_outcome() && request.reason().contains("restored from a backup"));
}
