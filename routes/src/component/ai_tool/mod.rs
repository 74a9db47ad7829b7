//! `ai-tool:NAME` publishes a route as a tool, and calls tools through the envelope. A prompt and a resource are published
//! as a read-only tool is.

mod consumer;
mod interaction;
mod producer;
mod prompt;
mod resource;

use cameleer_runtime_agent::squash;

pub(crate) use self::consumer::refusal;
use super::{Component, Functions};

pub(super) const COMPONENT: Component = Component {
    schemes: &["ai-tool", "langchain4j-tools", "spring-ai-tools"],
    path_options: &["toolName", "toolId"],
    // A rule holds functions, and a description or a schema may speak of them.
    functions: |option| {
        if ["", "operation", "compensation", "approvalendpoint"].contains(&squash(option).as_str()) {
            Functions::Never
        } else {
            Functions::Always
        }
    },
    producer: Some(producer::build),
    consumer: Some(consumer::build),
};

pub(super) const PROMPT: Component = Component {
    schemes: &["ai-prompt"],
    path_options: &["promptName"],
    producer: None,
    consumer: Some(prompt::build),
    ..COMPONENT
};

pub(super) const RESOURCE: Component = Component {
    schemes: &["ai-resource"],
    path_options: &["resourceName"],
    producer: None,
    consumer: Some(resource::build),
    ..COMPONENT
};
