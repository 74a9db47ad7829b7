//! Camel-style routes, in YAML or in Rust, as the tools of a Cameleer registry.
//!
//! Both spellings build one tree, which [`CamelContext::compile`] checks and compiles once. Nothing is parsed
//! per call, and no value is ever read as a part of a route.
//!
//! ```
//! use cameleer_routes::{CamelContext, simple};
//! use cameleer_runtime_agent::{Agent, Config, ToolCall};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut context = CamelContext::new();
//! context.add_routes(|b| {
//!     b.from("ai-tool:weather?description=Weather for a city&parameter.city=string&readOnlyHint=true")
//!         .set_body(simple("${header.city}: 21 degrees"));
//! });
//! let agent = Agent::open(Config::with_properties("weather", [("camel.ai.store", "memory")])?).await?;
//! let _routes = context.start(agent.registry()).await?;
//!
//! let call = ToolCall::new("weather", json!({"city": "Oslo"})).with_call_id("call-1");
//! assert_eq!(agent.registry().call(call).await.text, "Oslo: 21 degrees");
//! # Ok(())
//! # }
//! ```

mod compile;
mod component;
mod context;
mod endpoints;
mod language;
mod openapi;
mod parse;
mod routes;
mod run;
mod step;

pub use context::CamelContext;
pub use language::simple::SimpleRules;
pub use openapi::{OpenApiConfig, OpenApis};
pub use parse::dsl::{AgentDefinition, Expression, Steps, constant, header, jsonpath, simple, tokenize};
pub use parse::{Properties, RouteBuilder};
pub use routes::{Compiled, Routes};
pub use run::value::is_same_value;
pub use run::{Exception, Exchange, Headers};
