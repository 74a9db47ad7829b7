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

use super::{Component, Functions};
use crate::address::Address;
use crate::compiler::Compiler;
use crate::exception::Flow;
use crate::headers::Source;
use crate::pipeline::Processor;
use crate::program::Program;
use crate::simple::Template;
use crate::step::Built;
use crate::{Exception, Exchange, value};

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

struct Exec {
    program: PathBuf,
    arguments: Vec<Template>,
    folder: PathBuf,
    out_file: Option<PathBuf>,
    timeout: Option<Duration>,
    exit_values: Vec<i32>,
    uses_stderr: bool,
    takes_arguments_header: bool,
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    let (name, origin, options) =
        (compiler.faults.keep(address.name()), address.origin.clone(), &mut address.options);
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
    let exec = Exec {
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
    if script_index(&exec.program, &words).is_some_and(|index| exec.arguments[index].has_holes()) {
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

#[async_trait]
impl Processor for Exec {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let input = value::text(&exchange.body).into_owned();
        let mut command = platform::child(&self.program);
        command.args(self.arguments(exchange)?).current_dir(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, group) = ProcessGroup::spawn(&mut command)
            .map_err(|error| self.failed(format!("cannot be started: {error}")))?;

        let (stdin, stdout, stderr, program) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take(), exchange.program());
        let feed = async move {
            if let Some(mut stdin) = stdin {
                // A program need not read its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            Ok(())
        };
        let run = async {
            let ((), stdout, stderr) = tokio::try_join!(feed, read(stdout, program), read(stderr, program))?;
            let status = child.wait().await.map_err(|error| self.failed(error.to_string()))?;
            Ok((status.code().ok_or_else(|| self.failed(format!("ended with {status}")))?, stdout, stderr))
        };
        let ran = match self.timeout {
            Some(limit) => tokio::time::timeout(limit, run)
                .await
                .unwrap_or_else(|_| Err(self.failed(format!("was ended after {limit:?}")))),
            None => run.await,
        };
        let (code, stdout, stderr) = ran.inspect_err(|_: &Exception| exchange.saw(Evidence::NoAnswer))?;
        group.release();

        exchange.headers.report("CamelExecExitValue", code);
        exchange.headers.report("CamelExecStderr", stderr.as_str());
        if !self.exit_values.is_empty() && !self.exit_values.contains(&code) {
            let failure = self.failed(format!("exited with {code}: {}", cut(stderr.trim(), 500)));
            return Err(failure.with("exitValue", code).with("stdout", stdout).with("stderr", stderr).into());
        }
        exchange.saw(Evidence::Done);
        exchange.body = match &self.out_file {
            Some(path) => {
                read(
                    Some(
                        tokio::fs::File::open(path)
                            .await
                            .map_err(|error| self.failed(format!("left no `outFile`: {error}")))?,
                    ),
                    exchange.program(),
                )
                .await?
            }
            None if stdout.is_empty() && self.uses_stderr => stderr,
            None => stdout,
        }
        .into();
        Ok(())
    }
}

impl Exec {
    fn arguments(&self, exchange: &Exchange) -> Result<Vec<String>, Exception> {
        let is_order = |name: &&str| name.starts_with("CamelExecCommand") && *name != "CamelExecCommandArgs";
        if let Some(name) = exchange.headers.iter().map(|(name, _)| name).find(is_order) {
            return Err(self.failed(format!("does not take `{name}`; use the endpoint's option")));
        }
        let render = |words: &[Template]| words.iter().map(|word| word.render(exchange)).collect();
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

    fn failed(&self, what: String) -> Exception {
        let name = self.program.file_name().unwrap_or_default().display();
        Exception::new("org.apache.camel.component.exec.ExecException", format!("`{name}` {what}"))
    }
}

async fn read(source: Option<impl AsyncRead + Unpin>, program: &Program) -> Result<String, Exception> {
    let mut bytes = Vec::new();
    if let Some(source) = source {
        let read = source.take(program.max_size as u64 + 1).read_to_end(&mut bytes).await;
        read.map_err(|error| Exception::new("java.io.IOException", error.to_string()))?;
    }
    program.check_size("the program's output", bytes.len())?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
