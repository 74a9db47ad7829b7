//! Times as people type them. One without an offset is this machine's.

use chrono::{DateTime, Days, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

/// For a whole day, its start.
pub(super) fn start(text: &str) -> Result<DateTime<Utc>, String> {
    read(text, 0)
}

/// For a whole day, its end.
pub(super) fn end(text: &str) -> Result<DateTime<Utc>, String> {
    read(text, 1)
}

fn read(text: &str, days_on: u64) -> Result<DateTime<Utc>, String> {
    let text = text.trim();
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let words = text.to_lowercase();
    if let Some(local) = local_time(&words, days_on) {
        // When the clocks go forward, an hour does not exist.
        let later = || (local + TimeDelta::hours(1)).and_local_timezone(Local).earliest();
        return Ok(local.and_local_timezone(Local).earliest().or_else(later).unwrap_or_default().to_utc());
    }
    let ago = if words == "now" { "0s" } else { words.trim_end_matches("ago") };
    let ago = super::duration(ago).map_err(|_| {
        "expected a time such as 2h, yesterday, 14:30, 2030-01-31, '2030-01-31 14:30' or 2030-01-31T03:00:00Z"
    })?;
    Ok(DateTime::UNIX_EPOCH.max(Utc::now() - ago))
}

fn local_time(words: &str, days_on: u64) -> Option<NaiveDateTime> {
    let today = Local::now().date_naive();
    let day = |word: &str| match word {
        "today" => Some(today),
        "yesterday" => today.pred_opt(),
        date => date.parse::<NaiveDate>().ok(),
    };
    if let Some(day) = day(words) {
        return Some(day.checked_add_days(Days::new(days_on))?.and_time(NaiveTime::MIN));
    }
    let (date, time) = words.rsplit_once([' ', 't']).unwrap_or(("today", words));
    Some(day(date.trim())?.and_time(time.parse().ok()?))
}
