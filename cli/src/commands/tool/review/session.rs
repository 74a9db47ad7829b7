//! Which call is on the screen, and what a key does to it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::feed::{List, Waiting};

/// A call takes keys once it has been shown for so long without one. A key that is held down, or was meant for the call
/// before, starts that time again.
const QUIET: Duration = Duration::from_secs(1);
/// In bytes. The runtime takes no more.
const LONGEST_REASON: usize = 2000;

pub(super) struct Session {
    pub(super) list: List,
    pub(super) shown: Option<Shown>,
    pub(super) reports: Vec<String>,
    pub(super) allowed_for: Duration,
    skipped: HashSet<String>,
    /// Those that still wait, as for a second approver, are not shown again.
    decided: HashSet<String>,
    is_fetching: bool,
}

pub(super) struct Shown {
    pub(super) waiting: Waiting,
    pub(super) prompt: Option<Prompt>,
    pub(super) view: View,
    quiet_since: Instant,
}

/// What part of a call's text is on the screen. Drawing it sets all but `top`.
#[derive(Default)]
pub(super) struct View {
    pub(super) lines: Vec<String>,
    pub(super) width: usize,
    pub(super) top: usize,
    pub(super) height: usize,
    pub(super) has_shown_end: bool,
}

pub(super) enum Prompt {
    Reason(String),
    RunAgain,
}

pub(super) enum Choice {
    Approve,
    Allow,
    Deny(String),
    Settle { done: bool },
}

pub(super) enum Action {
    Decide(Waiting, Choice),
    Quit,
}

impl Session {
    pub(super) fn new(allowed_for: Duration) -> Self {
        Self {
            list: List::default(),
            shown: None,
            reports: Vec::new(),
            allowed_for,
            skipped: HashSet::new(),
            decided: HashSet::new(),
            is_fetching: false,
        }
    }

    /// The calls that are neither skipped nor decided.
    pub(super) fn open_calls(&self) -> impl Iterator<Item = &Waiting> {
        let is_open = |handle| !self.skipped.contains(handle) && !self.decided.contains(handle);
        self.list.calls.iter().filter(move |waiting| is_open(&waiting.call.handle))
    }

    pub(super) fn skipped(&self) -> usize {
        self.list.calls.iter().filter(|waiting| self.skipped.contains(&waiting.call.handle)).count()
    }

    /// The next call, if the screen is free for one.
    pub(super) fn call_to_fetch(&mut self) -> Option<Waiting> {
        let next = self.open_calls().next().filter(|_| self.shown.is_none() && !self.is_fetching).cloned();
        self.is_fetching |= next.is_some();
        next
    }

    pub(super) fn show(&mut self, waiting: Option<Waiting>) {
        self.is_fetching = false;
        self.shown = waiting.map(|waiting| Shown {
            waiting,
            prompt: None,
            view: View::default(),
            quiet_since: Instant::now(),
        });
    }

    /// A call stays while its reason is typed, or the rest of that would be taken for keys.
    pub(super) fn update(&mut self, list: List) {
        self.list = list;
        let is_listed =
            |shown: &Shown| self.list.calls.iter().any(|it| it.call.handle == shown.waiting.call.handle);
        if let Some(gone) = self.shown.take_if(|shown| shown.prompt.is_none() && !is_listed(shown)) {
            let call = &gone.waiting.call;
            let why = if self.list.problems.is_empty() { "waits no longer" } else { "cannot be reached" };
            self.reports.push(format!("{} {} {why}", call.tool, call.handle));
        }
    }

    /// A call whose decision was refused is shown again.
    pub(super) fn report(&mut self, handle: &str, report: Result<String, String>) {
        if report.is_err() {
            self.decided.remove(handle);
        }
        self.reports.push(report.unwrap_or_else(|refusal| refusal));
    }

    /// Pasted text is never keys.
    pub(super) fn paste(&mut self, text: &str) {
        if let Some(Shown { prompt: Some(Prompt::Reason(reason)), .. }) = &mut self.shown {
            text.chars().for_each(|letter| add(reason, if letter.is_control() { ' ' } else { letter }));
        }
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return matches!(key.code, KeyCode::Char('c' | 'd')).then_some(Action::Quit);
        }
        let is_typing = self.shown.as_ref().is_some_and(|shown| shown.prompt.is_some());
        if key.code == KeyCode::Char('q') && !is_typing {
            return Some(Action::Quit);
        }
        let Some(shown) = &mut self.shown else {
            if key.code == KeyCode::Char('r') {
                self.skipped.clear();
            }
            return None;
        };
        if !shown.takes_keys() {
            shown.quiet_since = Instant::now();
            return None;
        }
        if key.code == KeyCode::Char('s') && !is_typing {
            self.skipped.insert(shown.waiting.call.handle.clone());
            self.shown = None;
            return None;
        }
        let choice = match shown.prompt.take() {
            Some(prompt) => shown.answer(prompt, key.code),
            None => shown.choose(key.code),
        }?;
        let waiting = self.shown.take()?.waiting;
        self.decided.insert(waiting.call.handle.clone());
        Some(Action::Decide(waiting, choice))
    }
}

impl Shown {
    pub(super) fn takes_keys(&self) -> bool {
        self.quiet_since.elapsed() >= QUIET
    }

    fn choose(&mut self, key: KeyCode) -> Option<Choice> {
        let view = &mut self.view;
        match (key, self.waiting.call.outcome_unknown) {
            (KeyCode::Down | KeyCode::Char('j'), _) => view.top += 1,
            (KeyCode::Up | KeyCode::Char('k'), _) => view.top = view.top.saturating_sub(1),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => view.top += view.height,
            (KeyCode::PageUp | KeyCode::Char('b'), _) => view.top = view.top.saturating_sub(view.height),
            (KeyCode::End | KeyCode::Char('G'), _) => view.top = view.lines.len(),
            (KeyCode::Char('a'), false) if view.has_shown_end => return Some(Choice::Approve),
            (KeyCode::Char('w'), false) if view.has_shown_end => return Some(Choice::Allow),
            (KeyCode::Char('d'), false) => self.prompt = Some(Prompt::Reason(String::new())),
            (KeyCode::Char('y'), true) => return Some(Choice::Settle { done: true }),
            (KeyCode::Char('n'), true) => return Some(Choice::Settle { done: false }),
            (KeyCode::Char('r'), true) if view.has_shown_end => self.prompt = Some(Prompt::RunAgain),
            _ => {}
        }
        None
    }

    fn answer(&mut self, prompt: Prompt, key: KeyCode) -> Option<Choice> {
        let Prompt::Reason(mut reason) = prompt else {
            return (key == KeyCode::Enter).then_some(Choice::Approve);
        };
        match key {
            KeyCode::Enter => return Some(Choice::Deny(reason)),
            KeyCode::Esc => return None,
            KeyCode::Backspace => _ = reason.pop(),
            KeyCode::Char(letter) => add(&mut reason, letter),
            _ => {}
        }
        self.prompt = Some(Prompt::Reason(reason));
        None
    }
}

fn add(reason: &mut String, letter: char) {
    if reason.len() + letter.len_utf8() <= LONGEST_REASON {
        reason.push(letter);
    }
}
