//! `exec:PROGRAM?args=...` runs a program without a shell. A value is one argument, or a part of one.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_control_proto::platform::{self, ProcessGroup};
use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::Evidence;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use super::{Component, Functions};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::component::control_headers;
use crate::language::command_line;
use crate::language::simple::Template;
use crate::run::exception::Flow;
use crate::run::exits::EXIT_VALUE;
use crate::run::headers::Source;
use crate::run::pipeline::Built;
use crate::run::pipeline::Processor;
use crate::run::{Exception, Exchange, descriptors, value};

pub(super) const COMPONENT: Component = Component {
    schemes: &["exec"],
    path_options: &["executable"],
    functions: |option| if option == "args" { Functions::InToD } else { Functions::Never },
    producer: Some(producer),
    ..Component::NONE
};

/// Programs that run the argument after `-c` or `-e` as code.
const INTERPRETERS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "ksh", "python", "node", "perl", "ruby", "php"];

/// Three pipes, and the handle by which the program is waited for.
const DESCRIPTORS: u8 = 4;

struct Exec {
    program: PathBuf,
    arguments: Vec<Template>,
    /// In how many of the arguments the program looks for options.
    option_count: usize,
    /// The variables that it gets besides the harmless ones.
    variables: Vec<(String, String)>,
    folder: PathBuf,
    out_file: Option<PathBuf>,
    timeout: Option<Duration>,
    exit_values: Vec<i32>,
    uses_stderr: bool,
    takes_arguments_header: bool,
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    let name = compiler.faults.keep(address.name());
    let origin = address.origin.clone();
    let options = &mut address.options;
    let absolute = |path: PathBuf| std::path::absolute(Path::new(".").join(&path)).unwrap_or(path);
    let folder = absolute(options.path("workingDir").unwrap_or_else(|| origin.resolve(".")));
    let exit_values = options.read("exitValues", |it| {
        it.items()
            .iter()
            .map(|item| item.parse())
            .collect::<Result<_, _>>()
            .map_err(|_| it.expected("numbers"))
    });
    let arguments = Template::parse(&options.text("args").unwrap_or_default()).and_then(Template::words);
    let variables = options.take_prefixed("env.");
    for (name, setting) in &variables {
        if name.is_empty() || name.contains(['=', '\0']) {
            compiler.fault(setting.fault("expected env.NAME=value"));
        }
    }
    let mut exec = Exec {
        option_count: 0,
        variables: variables.into_iter().map(|(name, setting)| (name, setting.value)).collect(),
        out_file: options.text("outFile").map(|name| folder.join(name)),
        timeout: options.period("timeout"),
        exit_values: exit_values.unwrap_or_default(),
        uses_stderr: options.flag("useStderrOnEmptyStdout").unwrap_or(false),
        takes_arguments_header: options.flag("allowControlHeaders").unwrap_or(false),
        arguments: compiler.check(arguments, &origin)?,
        program: name
            .map(|name| if name.contains('/') { absolute(origin.resolve(&name)) } else { name.into() })?,
        folder,
    };
    let words: Vec<_> = exec.arguments.iter().map(Template::sample).collect();
    let script = script_index(&exec.program, &words);
    // What follows a script is the script's to read, and these two programs look for options only at the start.
    let prints = ["echo", "printf"].iter().any(|name| exec.program.ends_with(name));
    exec.option_count = script.unwrap_or(if prints { 1 } else { words.len() });
    if script.is_some_and(|index| exec.arguments[index].has_holes()) {
        let fault = address.fault("would run a value as code");
        compiler
            .fault(fault.hint(
                "pass it as an argument after the script: -c 'grep -- \"$1\" notes' sh ${header.word}",
            ));
    }
    Some(Box::new(exec))
}

/// Which argument an interpreter would run as code, also one behind `env` or `sudo`.
fn script_index(program: &Path, arguments: &[String]) -> Option<usize> {
    let is_interpreter = |word: &str| {
        INTERPRETERS.contains(
            &word
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
        )
    };
    let start = if is_interpreter(&program.to_string_lossy()) {
        0
    } else {
        arguments.iter().position(|word| is_interpreter(word))? + 1
    };
    let flags = arguments[start..].iter().take_while(|word| word.starts_with('-') || *word == "pipefail");
    let takes_code = flags
        .clone()
        .any(|flag| flag == "--eval" || (!flag.starts_with("--") && flag.contains(['c', 'e', 'p', 'r'])));
    Some(start + flags.count()).filter(|index| takes_code && *index < arguments.len())
}

/// What a program left behind.
struct Ended {
    code: i32,
    stdout: String,
    stderr: String,
}

#[async_trait]
impl Processor for Exec {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        control_headers::refuse(control_headers::EXEC, exchange)?;
        let mut command = platform::child(&self.program);
        command
            .args(self.arguments(exchange)?)
            .envs(self.variables.iter().cloned())
            .current_dir(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

        let _descriptors = descriptors::take(DESCRIPTORS, exchange).await?;
        let (child, group) = ProcessGroup::spawn(&mut command)
            .map_err(|error| self.failed(format!("cannot be started: {error}")))?;
        let ended = self.wait_for(child, exchange).await;
        let evidence = if ended.is_ok() { Evidence::ProgramEnded } else { Evidence::NoAnswer };
        exchange.saw(evidence);
        let ended = ended.map_err(|exception| exception.after(evidence))?;
        group.release();
        Ok(self.take_output(ended, exchange).await.map_err(|exception| exception.after(evidence))?)
    }
}

impl Exec {
    /// Gives the program the body, and reads its output until it ends.
    async fn wait_for(&self, mut child: Child, exchange: &Exchange) -> Result<Ended, Exception> {
        let stdin = child.stdin.take();
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // A program need not read its input.
                let _ = stdin.write_all(value::text(&exchange.body).as_bytes()).await;
            }
            Ok(())
        };
        let stdout = read(child.stdout.take(), exchange);
        let stderr = read(child.stderr.take(), exchange);
        let run = async {
            let ((), stdout, stderr) = tokio::try_join!(feed, stdout, stderr)?;
            let status = child.wait().await.map_err(|error| self.failed(error.to_string()))?;
            let code = status.code().ok_or_else(|| self.failed(format!("ended with {status}")))?;
            Ok(Ended { code, stdout, stderr })
        };
        match self.timeout {
            Some(limit) => tokio::time::timeout(limit, run)
                .await
                .unwrap_or_else(|_| Err(self.failed(format!("was ended after {limit:?}")))),
            None => run.await,
        }
    }

    async fn take_output(&self, ended: Ended, exchange: &mut Exchange) -> Result<(), Exception> {
        let Ended { code, stdout, stderr } = ended;
        exchange.headers.report(EXIT_VALUE, code);
        exchange.headers.report("CamelExecStderr", stderr.as_str());
        // A model may read this, so it leaves out stderr, which may hold anything.
        let failure = || format!("The program `{}` failed: it exited with {code}.", self.name());
        exchange.headers.exits.record((code != 0 && self.exit_values.is_empty()).then(failure));
        if !self.exit_values.is_empty() && !self.exit_values.contains(&code) {
            let failure = self.failed(format!("exited with {code}: {}", cut(stderr.trim(), 500)));
            return Err(failure.with("exitValue", code).with("stdout", stdout).with("stderr", stderr));
        }
        let output = match &self.out_file {
            Some(path) => {
                let file = tokio::fs::File::open(path).await;
                let file = file.map_err(|error| self.failed(format!("left no `outFile`: {error}")))?;
                read(Some(file), exchange).await?
            }
            None if stdout.is_empty() && self.uses_stderr => stderr,
            None => stdout,
        };
        exchange.body = output.into();
        Ok(())
    }

    fn arguments(&self, exchange: &Exchange) -> Result<Vec<String>, Exception> {
        let render = |words: &[Template]| command_line::render(words, self.option_count, exchange);
        match exchange.headers.set_by("CamelExecCommandArgs", &[Source::Step, Source::Sent]) {
            None => render(&self.arguments),
            Some(_) if !self.takes_arguments_header => {
                Err(self.failed("takes `CamelExecCommandArgs` only with allowControlHeaders=true".into()))
            }
            Some(Value::Array(items)) => {
                let words: Vec<_> = items.iter().map(|item| value::text(item).into_owned()).collect();
                let refuse = |_| {
                    Err(self.failed(
                        "would run `CamelExecCommandArgs` as code; put the script into `args` or a file"
                            .into(),
                    ))
                };
                script_index(&self.program, &words).map_or(Ok(words), refuse)
            }
            Some(line) => render(&Template::literal(&value::text(line)).words().map_err(Exception::illegal)?),
        }
    }

    fn name(&self) -> impl std::fmt::Display {
        self.program.file_name().unwrap_or_default().display()
    }

    fn failed(&self, what: String) -> Exception {
        let name = self.name();
        Exception::new("org.apache.camel.component.exec.ExecException", format!("`{name}` {what}"))
    }
}

async fn read(source: Option<impl AsyncRead + Unpin>, exchange: &Exchange) -> Result<String, Exception> {
    const PIECE: u64 = 64 << 10;

    let Some(mut source) = source else { return Ok(String::new()) };
    let mut bytes = Vec::new();
    let unreadable = |error: std::io::Error| Exception::new("java.io.IOException", error.to_string());
    while (&mut source).take(PIECE).read_to_end(&mut bytes).await.map_err(unreadable)? > 0 {
        exchange.program().check_size("the program's output", bytes.len())?;
        exchange.make_room(bytes.len() as u64).await;
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    exchange.make_room_for(&text).await;
    Ok(text)
}
