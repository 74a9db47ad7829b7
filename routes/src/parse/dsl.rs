//! Routes in Rust. Each method writes what the YAML step of its name would hold.

use serde_json::{Value, json};

/// Collects the routes of one [`add_routes`](crate::CamelContext::add_routes).
#[derive(Debug, Default)]
pub struct RouteBuilder {
    routes: Vec<(String, Steps)>,
    handlers: Vec<Value>,
}

/// A list of steps.
#[derive(Debug, Default)]
pub struct Steps(Vec<Value>);

/// An expression or a condition.
#[derive(Debug, Clone)]
pub struct Expression(Value);

/// An expression in the Simple language.
pub fn simple(source: &str) -> Expression {
    Expression(json!({"simple": source}))
}

/// A fixed value.
pub fn constant(value: impl Into<Value>) -> Expression {
    Expression(json!({"constant": value.into()}))
}

/// The value of a header.
pub fn header(name: &str) -> Expression {
    Expression(json!({"header": name}))
}

/// What a JSONPath finds in the body.
pub fn jsonpath(path: &str) -> Expression {
    Expression(json!({"jsonpath": path}))
}

/// The pieces of the body between each `token`.
pub fn tokenize(token: &str) -> Expression {
    Expression(json!({"tokenize": token}))
}

impl RouteBuilder {
    /// Starts a route that consumes from `uri`.
    pub fn from(&mut self, uri: &str) -> &mut Steps {
        &mut self.routes.push_mut((uri.to_owned(), Steps::default())).1
    }

    /// Ends any of these routes successfully with `steps`, when a step throws `class`.
    pub fn on_exception(&mut self, class: &str, steps: impl FnOnce(&mut Steps)) {
        self.handlers
            .push(json!({"onException": {"exception": class, "handled": true, "steps": list(steps)}}));
    }

    pub(crate) fn finish(self) -> Value {
        let routes =
            self.routes.into_iter().map(|(uri, steps)| json!({"from": {"uri": uri, "steps": steps.0}}));
        routes.chain(self.handlers).collect()
    }
}

fn list(define: impl FnOnce(&mut Steps)) -> Vec<Value> {
    let mut steps = Steps::default();
    define(&mut steps);
    steps.0
}

impl Steps {
    /// Adds any step, with the keys that it has in YAML.
    pub fn step(&mut self, name: &str, keys: Value) -> &mut Self {
        self.0.push(json!({name: keys}));
        self
    }

    /// Sends to an endpoint.
    pub fn to(&mut self, uri: &str) -> &mut Self {
        self.step("to", uri.into())
    }

    /// Sends to an endpoint whose URI holds values.
    pub fn to_d(&mut self, uri: &str) -> &mut Self {
        self.step("toD", uri.into())
    }

    /// Runs what [`add_processor`](crate::CamelContext::add_processor) registered as `name`.
    pub fn process(&mut self, name: &str) -> &mut Self {
        self.step("process", name.into())
    }

    /// Lets a model work on the body.
    pub fn agent(&mut self, agent: AgentDefinition) -> &mut Self {
        self.step("agent", agent.0)
    }

    /// Sets the body.
    pub fn set_body(&mut self, value: Expression) -> &mut Self {
        self.step("setBody", value.0)
    }

    /// Sets a header.
    pub fn set_header(&mut self, name: &str, value: Expression) -> &mut Self {
        self.step("setHeader", json!({"name": name, "expression": value.0}))
    }

    /// Sets an exchange property.
    pub fn set_property(&mut self, name: &str, value: Expression) -> &mut Self {
        self.step("setProperty", json!({"name": name, "expression": value.0}))
    }

    /// Sets a variable.
    pub fn set_variable(&mut self, name: &str, value: Expression) -> &mut Self {
        self.step("setVariable", json!({"name": name, "expression": value.0}))
    }

    /// Writes a Simple template to the log.
    pub fn log(&mut self, message: &str) -> &mut Self {
        self.step("log", message.into())
    }

    /// Ends the route.
    pub fn stop(&mut self) -> &mut Self {
        self.step("stop", Value::Null)
    }

    /// Runs `steps` if `condition` holds.
    pub fn filter(&mut self, condition: Expression, steps: impl FnOnce(&mut Self)) -> &mut Self {
        self.step("filter", json!({"expression": condition.0, "steps": list(steps)}))
    }

    /// Runs `then` if `condition` holds, and `otherwise` if not.
    pub fn choice(
        &mut self,
        condition: Expression,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) -> &mut Self {
        self.step(
            "choice",
            json!({"when": [{"expression": condition.0, "steps": list(then)}], "otherwise": list(otherwise)}),
        )
    }

    /// Runs `steps` for each of `items`.
    pub fn split(&mut self, items: Expression, steps: impl FnOnce(&mut Self)) -> &mut Self {
        self.step("split", json!({"expression": items.0, "steps": list(steps)}))
    }

    /// Runs `steps`, and `catch` if one of them throws `class`.
    pub fn do_try(
        &mut self,
        steps: impl FnOnce(&mut Self),
        class: &str,
        catch: impl FnOnce(&mut Self),
    ) -> &mut Self {
        self.step(
            "doTry",
            json!({"steps": list(steps), "doCatch": [{"exception": class, "steps": list(catch)}]}),
        )
    }
}

/// The `agent` step.
#[derive(Debug, Clone)]
#[must_use]
pub struct AgentDefinition(Value);

impl AgentDefinition {
    /// An agent on a model endpoint such as `openai:chat-completion?model=gpt-5.4-mini`.
    pub fn new(model: &str) -> Self {
        Self(json!({"model": model}))
    }

    /// Sets any key of the step, such as `("deadline", "60s")`.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }

    /// Offers the tools with these comma-separated tags.
    pub fn tools(self, tags: &str) -> Self {
        self.option("tools", tags)
    }

    /// Sets the instructions.
    pub fn system_message(self, text: &str) -> Self {
        self.option("systemMessage", text)
    }

    /// With `memory`, keeps conversations in the store.
    pub fn memory(self, memory: &str) -> Self {
        self.option("memory", memory)
    }

    /// Limits the model calls for one message.
    pub fn max_turns(self, turns: u32) -> Self {
        self.option("maxTurns", turns)
    }
}
