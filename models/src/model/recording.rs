//! `record` and `replay`: a file with one response a line. Requests, and so keys, are never in it.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use cameleer_control_proto::platform;
use cameleer_runtime_agent::{Faults, Origin, Setting, read_named_file};
use serde::{Deserialize, Serialize};

use super::ModelError;
use crate::Response;

#[derive(Serialize, Deserialize)]
struct RecordedExchange<R> {
    response: R,
}

fn path(setting: &Setting) -> PathBuf {
    let name = setting.value.trim();
    setting.origin.resolve(name.strip_prefix("file:").or(name.strip_prefix("classpath:")).unwrap_or(name))
}

pub(super) struct Recorder(PathBuf);

impl Recorder {
    pub(super) fn new(setting: &Setting) -> Self {
        Self(path(setting))
    }

    pub(super) fn append(&self, response: &Response) -> Result<(), ModelError> {
        let line = format!("{}\n", serde_json::json!(RecordedExchange { response }));
        let written = platform::private_file()
            .append(true)
            .create(true)
            .open(&self.0)
            .and_then(|mut file| file.write_all(line.as_bytes()));
        written.map_err(|error| ModelError(format!("cannot record to {}: {error}", self.0.display())))
    }
}

pub(super) struct Replay {
    path: PathBuf,
    responses: Vec<Response>,
    used: AtomicUsize,
}

impl Replay {
    pub(super) fn load(setting: &Setting) -> Result<Self, Faults> {
        let path = path(setting);
        let mut faults = Faults::default();
        let text = read_named_file(setting, &path)?;
        let lines = text.lines().zip(1..).filter(|(line, _)| {
            !line.trim().is_empty()
                && !line.trim_start().starts_with('#')
                && !line.trim_start().starts_with("//")
        });
        let read = |(line, number): (&str, usize)| {
            let wrong = |error: serde_json::Error| {
                Origin::File(path.as_path().into(), number)
                    .fault(format!("this is not a recorded response: {error}").replace(" line 1", ""))
            };
            faults
                .keep(serde_json::from_str::<RecordedExchange<Response>>(line.trim()).map_err(wrong))
                .map(|line| line.response)
        };
        let responses = lines.filter_map(read).collect();
        faults.or(Self { path, responses, used: AtomicUsize::new(0) })
    }

    pub(super) fn next(&self) -> Result<Response, ModelError> {
        let index = self.used.fetch_add(1, Ordering::Relaxed);
        let name = self.path.display();
        let spent = || {
            ModelError(format!(
                "the recording {name} has run out: it has {} response(s), and one more was asked for",
                self.responses.len()
            ))
        };
        self.responses.get(index).cloned().ok_or_else(spent)
    }
}
