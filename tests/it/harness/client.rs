//! Plain HTTP, and MCP as the bytes that its specification asks for.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::World;

pub(crate) fn http() -> &'static Client {
    static CLIENT: LazyLock<Client> =
        LazyLock::new(|| Client::builder().no_proxy().tls_certs_only([]).timeout(None).build().unwrap());
    &CLIENT
}

/// A client of revision 2026-07-28.
#[derive(Clone)]
pub(crate) struct Mcp {
    pub(crate) url: String,
    pub(crate) token: Option<String>,
    pub(crate) capabilities: Value,
}

impl Mcp {
    pub(crate) fn at(base: &str) -> Self {
        Self { url: format!("{base}/mcp"), token: None, capabilities: json!({}) }
    }

    /// Adds what every request of that revision says about its client.
    pub(crate) fn introduce(params: &mut Value, capabilities: &Value) {
        let meta = &mut params["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        meta["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
        meta["io.modelcontextprotocol/clientInfo"] = json!({"name": "test", "version": "1"});
    }

    pub(crate) fn prepare(&self, method: &str, mut params: Value) -> RequestBuilder {
        Self::introduce(&mut params, &self.capabilities);
        let request = http().post(&self.url).header("accept", "application/json, text/event-stream");
        let request = request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
        let name = params["name"].as_str().or(params["taskId"].as_str());
        let request = name.iter().fold(request, |request, name| request.header("mcp-name", *name));
        self.token
            .iter()
            .fold(request, RequestBuilder::bearer_auth)
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    /// The messages that answer a request, as they come.
    pub(crate) fn stream(&self, method: &str, params: Value) -> impl Iterator<Item = Value> + use<> {
        let response = self.prepare(method, params).send().unwrap();
        BufReader::new(response).lines().map_while(Result::ok).flat_map(|line| messages(&line))
    }

    /// The JSON-RPC response, if one came.
    pub(crate) fn try_request(&self, method: &str, params: Value) -> Option<Value> {
        messages(&self.prepare(method, params).send().ok()?.text().ok()?).pop()
    }

    #[track_caller]
    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        let response = self.try_request("tools/call", json!({"name": tool, "arguments": arguments})).unwrap();
        response.get("result").unwrap_or(&response).clone()
    }

    pub(crate) fn tool_names(&self) -> Vec<String> {
        let response = self.try_request("tools/list", json!({})).unwrap();
        response["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }
}

/// A session of revision 2025-11-25.
pub(crate) struct Session {
    pub(crate) client: Mcp,
    id: String,
}

impl Session {
    #[track_caller]
    pub(crate) fn open(client: &Mcp) -> Self {
        Self::try_open(client).unwrap()
    }

    pub(crate) fn try_open(client: &Mcp) -> Result<Self, String> {
        let mut session = Self { client: client.clone(), id: String::new() };
        let response = session.post(initialize(&client.capabilities));
        let Some(id) = response.headers().get("mcp-session-id") else { return Err(response.text().unwrap()) };
        session.id = id.to_str().unwrap().into();
        session.post(json!({"method": "notifications/initialized"}));
        Ok(session)
    }

    pub(crate) fn send(&self, method: reqwest::Method) -> RequestBuilder {
        let request =
            http().request(method, &self.client.url).header("accept", "application/json, text/event-stream");
        let request = if self.id.is_empty() { request } else { request.header("mcp-session-id", &self.id) };
        self.client.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub(crate) fn post(&self, mut message: Value) -> reqwest::blocking::Response {
        message["jsonrpc"] = "2.0".into();
        self.send(reqwest::Method::POST).json(&message).send().unwrap()
    }

    /// The messages on a request's stream, as they come.
    pub(crate) fn stream(&self, method: &str, params: Value) -> impl Iterator<Item = Value> + use<> {
        let response = self.post(json!({"id": fastrand::u32(..), "method": method, "params": params}));
        BufReader::new(response).lines().map_while(Result::ok).flat_map(|line| messages(&line))
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Value {
        self.stream("tools/call", json!({"name": tool, "arguments": arguments})).last().unwrap()["result"]
            .take()
    }
}

/// A client that has started `app.camel.yaml` as its server.
pub(crate) struct StdioClient {
    server: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl StdioClient {
    pub(crate) fn start(world: &World, flags: &str) -> Self {
        let mut command = world.command(&format!("run app.camel.yaml --mcp-stdio --port 0 {flags}"));
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap()).lines();
        Self { server, output }
    }

    /// Opens a session of revision 2025-11-25.
    pub(crate) fn initialize(&mut self, capabilities: &Value) {
        self.send(initialize(capabilities));
        assert_eq!(self.receive()["result"]["protocolVersion"], "2025-11-25");
        self.send(json!({"method": "notifications/initialized"}));
    }

    pub(crate) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub(crate) fn receive(&mut self) -> Value {
        serde_json::from_str(&self.output.next().unwrap().unwrap()).unwrap()
    }
}

impl Drop for StdioClient {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

fn initialize(capabilities: &Value) -> Value {
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
    json!({"id": 0, "method": "initialize", "params": params})
}

/// The messages in a JSON body or an event stream.
pub(crate) fn messages(body: &str) -> Vec<Value> {
    body.lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data:").unwrap_or(line)).ok())
        .collect()
}
