//! `split`: runs its steps for each item, each on a copy of the exchange.

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::Value;

use super::{Built, steps};
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::language::{Expression, Purpose};
use crate::run::exception;
use crate::run::exception::{Flow, Interrupt};
use crate::run::pipeline::{Pipeline, Processor};
use crate::run::{Exchange, value};

/// The size of Camel's default thread pool.
const IN_PARALLEL: usize = 10;

struct Split {
    items: Expression,
    delimiter: String,
    steps: Pipeline,
    keep: Keep,
    stops_on_exception: bool,
    at_once: usize,
}

/// What the body is afterwards.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    Original,
    Latest,
    All,
}

pub(super) fn split(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let steps = steps(fields, compiler);
    let items = Expression::read(fields, Purpose::Value, compiler);
    let options = fields.options(compiler);
    let keep = options.read("aggregationStrategy", |it| {
        match exception::simple_name(it.value.trim_start_matches("#class:")) {
            "GroupedBodyAggregationStrategy" => Ok(Keep::All),
            "UseLatestAggregationStrategy" => Ok(Keep::Latest),
            "UseOriginalAggregationStrategy" => Ok(Keep::Original),
            _ => Err(it.expected("Camel's GroupedBody-, UseLatest- or UseOriginalAggregationStrategy")),
        }
    });
    // Bodies are in memory whole, so there is nothing to stream.
    options.flag("streaming");
    Some(Box::new(Split {
        delimiter: options.filled("delimiter").map_or(",".into(), |it| it.value),
        stops_on_exception: options.flag("stopOnException").unwrap_or(false),
        at_once: if options.flag("parallelProcessing") == Some(true) { IN_PARALLEL } else { 1 },
        keep: keep.unwrap_or(Keep::Original),
        items: items?,
        steps,
    }))
}

#[async_trait]
impl Processor for Split {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let whole = self.items.evaluate(exchange)?;
        let items = match (value::measured_tree(&whole, exchange)?, &whole) {
            (Some(tree), _) => value::items(&tree),
            (None, Value::String(text)) if !text.is_empty() => {
                text.split(&self.delimiter).map(Value::from).collect()
            }
            (None, other) => value::items(other),
        };
        let visit = exchange.visit("(split)");
        let size = items.len();
        let original = exchange.body.take();
        let mut bodies = Vec::new();
        let mut failure = None;
        let mut exits = exchange.headers.exits.clone();
        let has_stopped = std::sync::atomic::AtomicBool::new(false);
        {
            let model = &*exchange;
            let has_stopped = &has_stopped;
            let runs = items
                .into_iter()
                .enumerate()
                .take_while(|_| !has_stopped.load(std::sync::atomic::Ordering::Relaxed))
                .map(|(index, body)| {
                    let mut part =
                        Exchange { body, split_path: format!("{visit}/{index}/"), ..model.clone() };
                    let facts = [
                        ("CamelSplitIndex", Value::from(index)),
                        ("CamelSplitSize", size.into()),
                        ("CamelSplitComplete", (index + 1 == size).into()),
                    ];
                    for (name, fact) in facts {
                        part.headers.report(name, fact.clone());
                        part.properties.insert(name.into(), fact);
                    }
                    async move { (self.steps.run(&mut part).await, part.body, part.headers.exits) }
                });
            // Items that have started are always waited for, so that none is cut off inside a step.
            let mut runs = futures_util::stream::iter(runs).buffered(self.at_once).boxed();
            while let Some((flow, body, item_exits)) = runs.next().await {
                exits.join(&item_exits);
                match flow {
                    Ok(()) | Err(Interrupt::Stop) => {
                        bodies.extend((self.keep != Keep::Original).then_some(body))
                    }
                    Err(interrupt) => {
                        let is_abort = matches!(interrupt, Interrupt::Abort(_));
                        has_stopped.fetch_or(
                            is_abort || self.stops_on_exception,
                            std::sync::atomic::Ordering::Relaxed,
                        );
                        failure = if is_abort { Some(interrupt) } else { failure.or(Some(interrupt)) };
                    }
                }
            }
        }
        exchange.headers.exits = exits;
        exchange.body = match self.keep {
            Keep::All if failure.is_none() => bodies.into(),
            Keep::Latest if failure.is_none() => bodies.pop().unwrap_or(original),
            _ => original,
        };
        failure.map_or(Ok(()), Err)
    }
}
