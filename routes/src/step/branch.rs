//! `choice` and `filter`.

use async_trait::async_trait;

use super::{Built, steps};
use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::language::{Expression, Purpose};
use crate::run::Exchange;
use crate::run::exception::Flow;
use crate::run::pipeline::{Pipeline, Processor};

/// Runs the first branch whose condition holds.
struct Choice(Vec<(Expression, Pipeline)>);

#[async_trait]
impl Processor for Choice {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        for (condition, steps) in &self.0 {
            if condition.holds(exchange)? {
                return steps.run(exchange).await;
            }
        }
        Ok(())
    }
}

pub(super) fn choice(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let mut branches = Vec::new();
    for entry in fields.list("when") {
        let mut when = Fields::open(entry, "", compiler);
        branches.extend(branch(&mut when, compiler));
        when.close(compiler);
    }
    if let Some(entry) = fields.take("otherwise") {
        let mut otherwise = Fields::open(entry, "steps", compiler);
        branches.push((Expression::constant(true.into()), steps(&mut otherwise, compiler)));
        otherwise.close(compiler);
    }
    Some(Box::new(Choice(branches)))
}

pub(super) fn filter(fields: &mut Fields, compiler: &mut Compiler) -> Built {
    let has_steps = fields.has_filled("steps");
    let (condition, steps) = branch(fields, compiler)?;
    if !has_steps {
        // It would guard nothing, and the steps after it would run for every message.
        compiler.fault(
            fields.origin.fault("`filter` has no `steps`").hint("indent the steps that it guards under it"),
        );
    }
    Some(Box::new(Choice(vec![(condition, steps)])))
}

fn branch(fields: &mut Fields, compiler: &mut Compiler) -> Option<(Expression, Pipeline)> {
    let steps = steps(fields, compiler);
    Some((Expression::read(fields, Purpose::Condition, compiler)?, steps))
}
