//! Progress shows only on a terminal, and leaves nothing behind.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn bar(length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{wide_bar} {percent:>3}%, {eta} left").expect("the template is valid");
    // The length of a pipe is not known.
    let bar = if length == 0 { ProgressBar::hidden() } else { ProgressBar::new(length) };
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Shows that `work` goes on, and for how long it has.
pub(crate) async fn while_doing<T>(what: &'static str, work: impl Future<Output = T>) -> T {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("the template is valid");
    let spinner =
        ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear).with_message(what);
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(Duration::from_millis(200), &mut work).await {
            Ok(done) => return done,
            Err(_) => spinner.tick(),
        }
    }
}
