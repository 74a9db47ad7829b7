//! `doTry`, inside which no `onException` applies.

use async_trait::async_trait;
use cameleer_runtime_agent::squash;

use super::on_exception::Selector;
use super::{Built, pipeline, steps};
use crate::compile::compiler::Compiler;
use crate::compile::fields;
use crate::compile::fields::Fields;
use crate::run::Exchange;
use crate::run::exception::{Flow, Interrupt};
use crate::run::pipeline::{Pipeline, Processor};

struct Try {
    steps: Pipeline,
    catches: Vec<(Selector, Pipeline)>,
    finally: Pipeline,
}

pub(super) fn do_try(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let outer = std::mem::take(&mut compiler.handlers);
    // The clauses stand beside `steps`, or at the end of them.
    let mut entries: Vec<_> =
        fields.list("steps").into_iter().filter_map(|item| fields::only_key(item, compiler)).collect();
    let mut clauses = |name: &'static str| {
        let among: Vec<_> = entries.extract_if(.., |entry| squash(&entry.key) == squash(name)).collect();
        [among, fields.list(name)].concat()
    };
    let catches = clauses("doCatch");
    let finally = clauses("doFinally");
    let mut block =
        Try { steps: pipeline(entries, compiler), catches: Vec::new(), finally: Pipeline::default() };
    for entry in catches {
        let mut clause = Fields::open(entry, "", compiler);
        block.catches.push((Selector::read(&mut clause, compiler), steps(&mut clause, compiler)));
        clause.close(compiler);
    }
    for entry in finally {
        let mut clause = Fields::open(entry, "", compiler);
        block.finally.steps.extend(steps(&mut clause, compiler).steps);
        clause.close(compiler);
    }
    compiler.handlers = outer;
    Some(Box::new(block))
}

#[async_trait]
impl Processor for Try {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let mut flow = self.steps.run(exchange).await;
        if let Err(Interrupt::Unhandled(exception)) = &flow {
            exchange.catch(exception.clone());
            if let Some((_, steps)) =
                self.catches.iter().find(|(selector, _)| selector.distance(exception, exchange).is_some())
            {
                flow = steps.run(exchange).await;
            }
        }
        if matches!(flow, Err(Interrupt::Abort(_))) {
            return flow;
        }
        self.finally.run(exchange).await.and(flow)
    }
}
