//! `onException`: redelivers the step that failed, and then decides how the route goes on.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cameleer_runtime_agent::squash;
use cameleer_runtime_agent::yaml::{Entry, Kind, Node};
use serde_json::json;

use super::{pipeline, steps};
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::language::{Expression, Purpose};
use crate::run::exception::{Flow, Interrupt};
use crate::run::pipeline::{Pipeline, Processor, Recovery, checkpoint};
use crate::run::{Exception, Exchange};

/// The handlers that cover a step, those of its own route first.
#[derive(Clone, Default)]
pub(crate) struct Handlers(Vec<Arc<Handler>>);

struct Handler {
    selector: Selector,
    redelivery: Redelivery,
    handled: Option<Expression>,
    continued: Option<Expression>,
    steps: Pipeline,
    /// Set if it is a dead letter channel.
    dead_letter: Option<DeadLetter>,
}

/// Where a dead letter goes.
#[derive(Clone, Copy, PartialEq)]
enum DeadLetter {
    ToRoute,
    Elsewhere,
}

/// Which exceptions a `doCatch` or an `onException` is for.
pub(super) struct Selector {
    classes: Vec<String>,
    condition: Option<Expression>,
}

struct Redelivery {
    /// Negative for no limit.
    most: i64,
    delay: Duration,
    longest_delay: Duration,
    factor: f64,
}

impl Handlers {
    /// These handlers, behind the `onException`s and the `errorHandler` in `entries`.
    pub(crate) fn with(&self, entries: Vec<Entry>, compiler: &mut Compiler) -> Self {
        compiler.handlers = None;
        let read = |entry: Entry| {
            let mut fields = Fields::open(entry, "", compiler);
            let handler = if squash(&fields.name) == "errorhandler" {
                dead_letter(&mut fields, compiler)
            } else {
                Some(Handler::read(&mut fields, compiler))
            };
            fields.close(compiler);
            handler.map(Arc::new)
        };
        Self(entries.into_iter().filter_map(read).chain(self.0.iter().cloned()).collect())
    }
}

#[async_trait]
impl Recovery for Handlers {
    fn redelivers(&self) -> bool {
        self.0.iter().any(|handler| handler.redelivery.most != 0)
    }

    async fn handle(
        &self,
        mut exception: Exception,
        step: &dyn Processor,
        before: Option<Box<Exchange>>,
        exchange: &mut Exchange,
    ) -> Flow {
        let mut attempts = 0;
        let handler = loop {
            exchange.catch(exception.clone());
            let candidates = self
                .0
                .iter()
                .filter_map(|handler| Some((handler.selector.distance(&exception, exchange)?, handler)));
            let Some((_, handler)) = candidates.min_by_key(|(distance, _)| *distance) else {
                return Err(Interrupt::Unhandled(exception));
            };
            let Some((before, delay)) = before.as_deref().zip(handler.redelivery.delay_before(attempts))
            else {
                break handler;
            };
            if !exception.had_no_effect() && !is_tool_repeatable(exchange) {
                break handler;
            }
            tokio::time::sleep(delay).await;
            checkpoint(exchange).await?;
            attempts += 1;
            exchange.clone_from(before);
            exchange.headers.report("CamelRedelivered", true);
            exchange.headers.report("CamelRedeliveryCounter", attempts);
            match step.process(exchange).await {
                Err(Interrupt::Thrown(again)) => exception = again,
                flow => return flow,
            }
        };
        let holds = |condition: &Option<Expression>| {
            condition.as_ref().is_some_and(|it| it.holds(exchange).unwrap_or(false))
        };
        let is_handled = holds(&handler.handled);
        let continues = holds(&handler.continued);
        let letter =
            handler.dead_letter.filter(|_| exchange.call().is_some()).map(|to| (to, exchange.body.clone()));
        let flow = handler.steps.run(exchange).await;
        // A model would take the dead letter for the result, unless a route has put an answer in its place.
        let is_handled =
            letter.map_or(is_handled, |(to, body)| to == DeadLetter::ToRoute && body != exchange.body);
        match flow {
            Ok(()) if continues => Ok(()),
            Ok(()) | Err(Interrupt::Stop) if is_handled || continues => Err(Interrupt::Stop),
            Ok(()) | Err(Interrupt::Stop) => Err(Interrupt::Unhandled(exception)),
            failed => failed,
        }
    }
}

/// Whether this is a call of a tool that says that running it twice does no harm.
fn is_tool_repeatable(exchange: &Exchange) -> bool {
    let tool = exchange.call().and_then(|call| exchange.program().registry().ok()?.tool(call.tool()));
    tool.is_some_and(|tool| tool.is_read_only() || tool.definition().hints.idempotent == Some(true))
}

impl Handler {
    fn read(fields: &mut Fields, compiler: &mut Compiler) -> Self {
        Self {
            selector: Selector::read(fields, compiler),
            redelivery: Redelivery::read(fields, compiler),
            handled: condition(fields, "handled", compiler),
            continued: condition(fields, "continued", compiler),
            steps: steps(fields, compiler),
            dead_letter: None,
        }
    }
}

/// A dead letter channel is a handler for everything that no other one names.
fn dead_letter(fields: &mut Fields, compiler: &mut Compiler) -> Option<Handler> {
    let mut channel = Fields::open(fields.require("deadLetterChannel", compiler)?, "deadLetterUri", compiler);
    let uri = channel.require("deadLetterUri", compiler);
    let address = uri.as_ref().and_then(|uri| compiler.fill(uri.node.text()?, &uri.origin));
    let is_route = address.is_some_and(|address| address.trim().starts_with("direct:"));
    let handler = Handler {
        dead_letter: Some(if is_route { DeadLetter::ToRoute } else { DeadLetter::Elsewhere }),
        selector: Selector { classes: vec!["Throwable".into()], condition: None },
        redelivery: Redelivery::read(&mut channel, compiler),
        handled: Some(Expression::constant(json!(true))),
        continued: None,
        steps: pipeline(uri.map(|uri| Entry { key: "to".into(), ..uri }).into_iter().collect(), compiler),
    };
    channel.close(compiler);
    Some(handler)
}

fn condition(fields: &mut Fields, name: &'static str, compiler: &mut Compiler) -> Option<Expression> {
    let mut entry = fields.take(name)?;
    if entry.node.text().is_some() {
        let constant = Entry { key: "constant".into(), ..entry.clone() };
        entry.node = Node { origin: entry.origin.clone(), kind: Kind::Map(vec![constant]) };
    }
    let mut fields = Fields::open(entry, "", compiler);
    let condition = Expression::read(&mut fields, Purpose::Condition, compiler);
    fields.close(compiler);
    condition
}

impl Selector {
    pub(super) fn read(fields: &mut Fields, compiler: &mut Compiler) -> Self {
        let classes: Vec<_> =
            fields.list("exception").into_iter().filter_map(|entry| compiler.setting(entry)).collect();
        compiler.caught.extend(classes.iter().cloned());
        let classes = if classes.is_empty() {
            vec!["Exception".into()]
        } else {
            classes.into_iter().map(|it| it.value).collect()
        };
        Self { classes, condition: condition(fields, "onWhen", compiler) }
    }

    /// How near the nearest of its classes is to that of `exception`, if it is for it at all.
    pub(super) fn distance(&self, exception: &Exception, exchange: &Exchange) -> Option<usize> {
        let nearest = self.classes.iter().filter_map(|class| exception.distance_to(class)).min();
        nearest.filter(|_| {
            self.condition.as_ref().is_none_or(|condition| condition.holds(exchange).unwrap_or(false))
        })
    }
}

impl Redelivery {
    fn read(fields: &mut Fields, compiler: &mut Compiler) -> Self {
        let mut policy = Self {
            most: 0,
            delay: Duration::from_secs(1),
            longest_delay: Duration::from_mins(1),
            factor: 1.0,
        };
        let Some(entry) = fields.take("redeliveryPolicy") else { return policy };
        let mut fields = Fields::open(entry, "", compiler);
        let options = fields.options(compiler);
        policy.most = options.number("maximumRedeliveries").unwrap_or(0);
        policy.delay = options.duration("redeliveryDelay").unwrap_or(policy.delay);
        policy.longest_delay = options.duration("maximumRedeliveryDelay").unwrap_or(policy.longest_delay);
        let factor = options.read("backOffMultiplier", |it| {
            it.value
                .trim()
                .parse()
                .ok()
                .filter(|factor| *factor >= 1.0)
                .ok_or_else(|| it.expected("a number from 1"))
        });
        if options.flag("useExponentialBackOff").unwrap_or(false) {
            policy.factor = factor.unwrap_or(2.0);
        }
        // These choose only what Camel logs.
        for name in [
            "retryAttemptedLogLevel",
            "retriesExhaustedLogLevel",
            "logRetryAttempted",
            "logStackTrace",
            "logExhausted",
            "logHandled",
        ] {
            options.take(name);
        }
        fields.close(compiler);
        policy
    }

    /// How long to wait after so many redeliveries, unless that was the last.
    fn delay_before(&self, done: i32) -> Option<Duration> {
        let delay = Duration::try_from_secs_f64(self.delay.as_secs_f64() * self.factor.powi(done));
        (self.most < 0 || i64::from(done) < self.most)
            .then(|| delay.unwrap_or(self.longest_delay).min(self.longest_delay))
    }
}
