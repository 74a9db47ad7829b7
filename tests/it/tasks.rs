//! MCP tasks, for calls that wait or run long. The conformance suite has the wire format.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, Process, World, eventually, orders, pause, says, tool, until};

const SOON: &str = "--mcp --prop camel.server.mcp-task-after=50ms";

fn follower(app: &Process) -> Mcp {
    Mcp { capabilities: json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}), ..Mcp::at(&app.url) }
}

impl Mcp {
    #[track_caller]
    fn task_of(&self, tool: &str, id: &str) -> Value {
        let mut created = self.call(tool, json!({"id": id}));
        assert_eq!(
            (&created["resultType"], &created["status"]),
            (&json!("task"), &json!("working")),
            "{created}"
        );
        created["taskId"].take()
    }

    fn about(&self, method: &str, task: &Value) -> Value {
        let response = self.try_request(method, json!({"taskId": task})).unwrap();
        response.get("result").unwrap_or(&response).clone()
    }

    #[track_caller]
    fn when(&self, status: &str, task: &Value) -> Value {
        let look = || Some(self.about("tasks/get", task)).filter(|it| it["status"] != "working");
        let task = eventually("the task changes", look);
        assert_eq!(task["status"], status, "{task}");
        task
    }

    #[track_caller]
    fn text_of(&self, task: &Value) -> Value {
        self.when("completed", task)["result"]["content"][0]["text"].take()
    }
}

#[test]
fn a_waiting_call_is_a_task_that_survives_a_crash() {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, ""), "--mcp");
    let task = follower(&app).task_of("refund", "A");
    assert_eq!(follower(&app).task_of("refund", "A"), task);
    world.kill(&app);

    let client = follower(&world.start("app.camel.yaml --mcp"));
    says(client.about("tasks/get", &task)["statusMessage"].take(), "Waiting for an operator");
    world.ok(&format!("tool approve {}", world.next_handle()));
    assert_eq!([client.text_of(&task), client.text_of(&task)], ["Refunded A"; 2]);

    let denied = client.task_of("refund", "B");
    world.ok("tool deny --all");
    assert_eq!(client.when("completed", &denied)["result"]["isError"], true);
    assert_eq!(backend.count(), 1);
}

#[test]
fn a_task_belongs_to_its_principal() {
    let keys =
        "--mcp --prop camel.server.mcp-auth=api-key --prop camel.server.mcp-api-keys=a=key-one,b=key-two";
    let (world, app) = World::running(&orders(&Backend::new(), ""), keys);
    let [own, other] = ["key-one", "key-two"].map(|key| Mcp { token: Some(key.into()), ..follower(&app) });
    let task = own.task_of("refund", "A");
    for method in ["tasks/get", "tasks/cancel"] {
        assert_eq!(other.about(method, &task)["error"], own.about(method, &json!("none"))["error"]);
    }
    assert_eq!(other.about("tasks/get", &task)["error"]["code"], -32602);
    assert_eq!(world.waiting().len(), 1);
}

#[test]
fn cancelling_withdraws_the_request_also_of_a_call_inside() {
    let backend = Backend::new();
    let outer = tool("outer", "parameter.id: string", "to: ai-tool:refund");
    let (world, app) = World::running(&(orders(&backend, "") + &outer), "--mcp");
    let client = follower(&app);
    for name in ["refund", "outer"] {
        let task = client.task_of(name, "A");
        let handle = world.next_handle();
        client.about("tasks/cancel", &task);
        client.when("cancelled", &task);
        world.run(&format!("tool approve {handle}")).fails(1, "withdrawn by its caller");
    }
    assert_eq!((backend.count(), world.waiting().len()), (0, 0));
    assert_eq!(world.decisions().iter().filter(|it| *it == "withdrawn").count(), 2);
}

#[test]
fn a_task_that_has_paused_for_a_call_inside_goes_on_by_itself() {
    for options in ["idempotency: true", "idempotentHint: true", "readOnlyHint: true"] {
        let backend = Backend::new();
        let outer = tool("outer", &format!("parameter.id: string, {options}"), "to: ai-tool:refund");
        let (world, app) = World::running(&(orders(&backend, "") + &outer), "--mcp");
        let client = follower(&app);
        let task = client.task_of("outer", "A");
        until("it waits", || client.about("tasks/get", &task)["statusMessage"].is_string());
        world.ok(&format!("tool approve {}", world.next_handle()));
        assert_eq!((client.text_of(&task), backend.count()), (json!("Refunded A"), 1), "{options}");

        let task = client.task_of("outer", "B");
        until("it waits", || client.about("tasks/get", &task)["statusMessage"].is_string());
        world.ok("tool disable outer");
        world.ok(&format!("tool approve {}", world.next_handle()));
        says(client.text_of(&task), "disabled by an operator");
    }
}

#[test]
fn a_task_follows_the_call_inside_it_past_its_own_timeout_and_a_late_cancel() {
    let backend = Backend::new();
    let outer = tool("outer", "parameter.id: string, approvalTimeout: 1s", "to: ai-tool:refund");
    let (world, app) = World::running(&(orders(&backend, "") + &outer), "--mcp");
    let client = follower(&app);
    let task = client.task_of("outer", "A");
    let handle = world.next_handle();
    pause(Duration::from_millis(2500));
    world.ok(&format!("tool approve {handle}"));
    client.about("tasks/cancel", &task);
    assert_eq!((client.text_of(&task), backend.count()), (json!("Refunded A"), 1));
}

#[test]
fn a_long_write_goes_on_when_it_is_cancelled_and_a_long_read_stops() {
    let (backend, gate) = Backend::held();
    let read = tool(
        "read",
        "parameter.id: string, readOnlyHint: true",
        &format!("to: '{}?httpMethod=GET'", backend.url),
    );
    let (world, app) = World::running(&(orders(&backend, "approval: never") + &read), SOON);
    let client = follower(&app);
    let [write, read, kept] =
        [("refund", "A"), ("read", "A"), ("read", "B")].map(|(name, id)| client.task_of(name, id));
    assert_eq!(client.task_of("refund", "A"), write);
    assert_eq!(world.json("tool calls")["calls"].as_array().unwrap().len(), 3);
    [&write, &read].iter().for_each(|task| drop(client.about("tasks/cancel", task)));
    client.when("cancelled", &read);
    until("the read has stopped", || world.json("tool calls")["calls"].as_array().unwrap().len() == 2);

    gate.open();
    assert_eq!([client.text_of(&write), client.text_of(&kept)], ["Refunded A", "done"]);
    assert_eq!(backend.count(), 3);
}

#[test]
fn a_crash_ends_the_task_of_a_read_and_leaves_that_of_a_write_to_a_person() {
    let (backend, _gate) = Backend::held();
    let read = tool(
        "read",
        "parameter.id: string, readOnlyHint: true",
        &format!("to: '{}?httpMethod=GET'", backend.url),
    );
    let (world, app) = World::running(&(orders(&backend, "approval: never") + &read), SOON);
    let [write, read] = ["refund", "read"].map(|name| follower(&app).task_of(name, "A"));
    world.kill(&app);

    let client = follower(&world.start("app.camel.yaml --mcp"));
    assert_eq!(client.when("completed", &read)["result"]["isError"], true);
    let handle = world.next_handle();
    client.about("tasks/cancel", &write);
    says(client.about("tasks/get", &write)["statusMessage"].take(), "to check the outcome");
    world.ok(&format!("tool settle {handle} --done"));
    says(client.text_of(&write), "it was done");
}

#[test]
fn a_task_leaves_the_store_with_its_window() {
    let (world, app) =
        World::running(&orders(&Backend::new(), "approvalTimeout: 1s, idempotencyWindow: 3s"), "--mcp");
    let client = follower(&app);
    let task = client.task_of("refund", "A");
    says(client.text_of(&task), "Nobody decided");
    until("nothing is left", || {
        world.number("SELECT (SELECT count(*) FROM tasks) + (SELECT count(*) FROM holdings)") == 0
    });
    assert_eq!(client.about("tasks/get", &task)["error"]["code"], -32602);
}

#[test]
fn the_gateway_follows_a_servers_task() {
    let backend = Backend::new();
    let form = "setHeader: {name: CamelAiToolElicitSchema, constant: {type: object, properties: {name: {type: string}}}}";
    let steps = format!(
        "{form}, to: 'ai-tool:current?operation=elicit', setBody: {{simple: 'Hello ${{body[name]}}'}}"
    );
    let routes =
        orders(&backend, "task: required") + &tool("ask", "parameter.id: string, task: always", &steps);
    let (behind, server) = World::running(&routes, "--mcp --prop camel.server.mcp-client-approvals=false");
    let world = World::new();
    let gateway = world.start(&format!(
        "--name app {SOON} --prop camel.ai.mcp.up.url={}/mcp --prop camel.ai.mcp.up.approval=never",
        server.url
    ));

    // This client knows no tasks, and the server's tool requires one.
    std::thread::scope(|scope| {
        let calling = scope.spawn(|| world.text("up_refund", json!({"id": "A"})));
        behind.ok(&format!("tool approve {}", behind.next_handle()));
        assert_eq!(calling.join().unwrap(), "Refunded A");
    });

    let mut client = follower(&gateway);
    client.capabilities["elicitation"] = json!({});
    let task = client.task_of("up_refund", "B");
    behind.next_handle();
    client.about("tasks/cancel", &task);
    until("the server's request is withdrawn", || behind.waiting().is_empty());
    assert_eq!(backend.count(), 1);

    let patient = world.start(&format!(
        "--name app --mcp --prop camel.ai.mcp.up.url={}/mcp --prop camel.ai.mcp.up.approval=never --prop camel.ai.mcp.up.task=always",
        server.url
    ));
    client.url = follower(&patient).url;
    let task = client.task_of("up_ask", "A");
    let asking = client.when("input_required", &task);
    let (key, request) = asking["inputRequests"].as_object().unwrap().iter().next().unwrap();
    says(request["params"]["message"].clone(), r#"The MCP server "up" asks"#);
    let answers = json!({key: {"action": "accept", "content": {"name": "Ann"}}});
    client.try_request("tasks/update", json!({"taskId": task, "inputResponses": answers}));
    assert_eq!(client.text_of(&task), "Hello Ann");
}
