//! `direct:NAME` calls another route with the same exchange.

use std::sync::Arc;

use async_trait::async_trait;
use cameleer_control_proto::text::cut;

use super::{Component, Functions};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::language::simple::Template;
use crate::run::exception::Flow;
use crate::run::pipeline::Built;
use crate::run::pipeline::{Processor, Route};
use crate::run::{Exception, Exchange};

pub(super) const COMPONENT: Component = Component {
    schemes: &["direct"],
    functions: |option| if option.is_empty() { Functions::InToD } else { Functions::Never },
    producer: Some(producer),
    consumer: Some(consumer),
    ..Component::NONE
};

struct Direct(Template);

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    // These are about waiting for a consumer, and ours is there from the start.
    let _ = ["block", "timeout", "failIfNoConsumers"].map(|name| address.options.take(name));
    let name = compiler.faults.keep(address.name())?;
    let template = compiler.check(Template::parse(&name), &address.origin)?;
    if !template.has_holes() {
        compiler.wanted_directs.push((name, address.origin.clone()));
    } else if template.prefix().is_empty() {
        // A caller could otherwise reach any route, an undo step included.
        compiler.fault(address.fault("needs fixed text before a value").hint("write `direct:lookup-${...}`"));
    }
    Some(Box::new(Direct(template)))
}

fn consumer(address: &mut Address, route: Arc<Route>, compiler: &mut Compiler) {
    let Some(name) = compiler.faults.keep(address.name()) else { return };
    if compiler.directs.insert(name.clone(), route).is_some() {
        compiler.fault(address.origin.fault(format!("two routes consume `direct:{name}`")));
    }
}

#[async_trait]
impl Processor for Direct {
    async fn process(&self, exchange: &mut Exchange) -> Flow {
        let name = self.0.render(exchange)?;
        let route = exchange.program().direct(&name).cloned();
        route
            .ok_or_else(|| Exception::illegal(format!("no route consumes `direct:{}`", cut(&name, 80))))?
            .process(exchange)
            .await
    }
}
