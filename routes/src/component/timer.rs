//! `timer:NAME` starts its route again and again, one run at a time, in every process of the integration.

use std::sync::Arc;
use std::time::Duration;

use cameleer_control_proto::text::visible;
use cameleer_runtime_agent::parse_duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Component;
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::run::consumer::Timer;
use crate::run::pipeline::Route;
use crate::run::program::Program;
use crate::run::{Exception, Exchange};

pub(super) const COMPONENT: Component = Component {
    schemes: &["timer"],
    path_options: &["timerName"],
    consumer: Some(consumer),
    ..Component::NONE
};

fn consumer(address: &mut Address, route: Arc<Route>, compiler: &mut Compiler) {
    let options = &mut address.options;
    let delay = options.read("delay", |it| {
        if it.value.trim().starts_with('-') {
            Ok(Duration::ZERO)
        } else {
            parse_duration(&it.value).map_err(|problem| it.fault(problem))
        }
    });
    options.flag("includeMetadata");
    compiler.timers.push(Timer {
        startup_order: 0,
        name: address.path.clone(),
        route,
        delay: delay.unwrap_or(Duration::from_secs(1)),
        period: options.period("period").unwrap_or(Duration::from_secs(1)),
        repeats: options.number::<i64>("repeatCount").map_or(0, |count| count.max(0).unsigned_abs()),
        is_fixed_rate: options.flag("fixedRate").unwrap_or(false),
    });
}

impl Timer {
    /// Whether it runs once, at once. The start waits for such a route, so that it can prepare a database.
    pub(crate) fn is_setup(&self) -> bool {
        self.repeats == 1 && self.delay.is_zero()
    }

    pub(crate) async fn run(self, program: Arc<Program>, stop: CancellationToken) {
        let mut due = Instant::now() + self.delay;
        for count in (1..).take_while(|count| self.repeats == 0 || *count <= self.repeats) {
            if stop.run_until_cancelled(tokio::time::sleep_until(due)).await.is_none() {
                return;
            }
            let mut exchange = Exchange::default();
            for (name, fact) in [
                ("CamelTimerName", self.name.as_str().into()),
                ("CamelTimerCounter", serde_json::Value::from(count)),
            ] {
                exchange.headers.report(name, fact.clone());
                exchange.properties.insert(name.into(), fact);
            }
            if let Err(interrupt) = super::enter(&program, &*self.route, &mut exchange).await {
                tracing::warn!(
                    "the route `{}` failed: {}",
                    self.route.id,
                    visible(&Exception::from(interrupt).to_string())
                );
            }
            due = if self.is_fixed_rate {
                (due + self.period).max(Instant::now())
            } else {
                Instant::now() + self.period
            };
        }
    }
}
