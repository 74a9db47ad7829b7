//! The endpoints that routes consume from and send to. Each is one file, and one line in [`COMPONENTS`].

mod ai_tool;
pub(crate) mod control_headers;
mod direct;
mod exec;
mod file;
mod http;
mod log;
mod mock;
#[cfg(feature = "models")]
mod model;
mod platform_http;
mod sql;
mod timer;

use std::sync::Arc;

pub(crate) use self::ai_tool::refusal;
pub(crate) use self::file::poll as poll_file;
pub(crate) use self::http::{Answer, PlainRequest, tell_caller};
pub(crate) use self::log::LogLevel;
pub(crate) use self::mock::Mocks;
#[cfg(feature = "models")]
pub(crate) use self::model::agent_step;
pub(crate) use self::platform_http::{Live, pages};
use self::sql::Connections;
use crate::compile::component::{Component, Functions};
use crate::run::Exchange;
use crate::run::exception::{Flow, Interrupt};
use crate::run::pipeline::Processor;
use crate::run::program::Program;

pub(crate) const COMPONENTS: &[Component] = &[
    ai_tool::PROMPT,
    ai_tool::RESOURCE,
    ai_tool::COMPONENT,
    direct::COMPONENT,
    exec::COMPONENT,
    file::COMPONENT,
    http::COMPONENT,
    log::COMPONENT,
    mock::COMPONENT,
    #[cfg(feature = "models")]
    model::COMPONENT,
    platform_http::COMPONENT,
    sql::COMPONENT,
    timer::COMPONENT,
];

/// Takes `exchange` through `processor`, from a door to the end. No transaction outlasts that.
pub(crate) async fn enter(
    program: &Arc<Program>,
    processor: &dyn Processor,
    exchange: &mut Exchange,
) -> Flow {
    exchange.program = Some(Arc::clone(program));
    let connections = Arc::new(Connections::default());
    exchange.connections = Some(connections.clone());
    let flow = processor.process(exchange).await;
    exchange.connections = None;
    let closed = connections.close().await;
    match flow {
        // A route that refuses does not claim to have saved anything, and its own words say more.
        Ok(()) | Err(Interrupt::Stop) if closed.is_err() && refusal(exchange).is_some() => Ok(()),
        Ok(()) | Err(Interrupt::Stop) => closed.map_err(Interrupt::Unhandled),
        flow => flow,
    }
}
