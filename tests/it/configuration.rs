//! Properties, and `--dev`.

use serde_json::json;

use crate::harness::{Backend, World, says, tool, until};

#[test]
fn each_source_of_properties_overrides_those_before_it() {
    let mut world = World::new();
    world.write("app/app.yaml", tool("t", "", r#"setBody: {constant: "{{x.a}} {{x.b}} {{x.c}} {{x.d}} {{x.e}} {{x.f:default}} {{env:GREETING}}"}"#));
    world.write("app/application.properties", "\u{feff}! from C:\\users\r\nx.a = caf\u{e9}  \r\nx.b=1\r\nx.c:1\r\ncamel.ai.disabledTools={{env:UNSET}}\r\n");
    world.write("more.properties", "x.b=file\nx.c=2\n");
    world.write("app/application-prod.properties", "x.c=profile\nx.d=3\n");
    world.variables =
        [("X_D", "variable"), ("X_E", "4"), ("GREETING", "hi"), ("CAMEL_AI_DISABLED_TOOLS", "")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
    world.start("app/app.yaml --properties more.properties --profile prod --prop x.e=flag");
    assert_eq!(world.text("t", json!({})), "café file profile variable flag default hi");

    world.variables.push(("CAMEL_SERVER_PROT".into(), "1".into()));
    world
        .run("validate app/app.yaml --profile prod --prop x.e=1")
        .fails(1, "did you mean `camel.server.port`?");
}

#[test]
fn a_limit_above_its_ceiling_is_refused() {
    let world = World::new();
    world.write("app.yaml", tool("t", "", ""));
    for (limit, most) in [("json", 100), ("route", 250), ("yaml", 250)] {
        let validate =
            |depth| world.run(&format!("validate app.yaml --prop camel.ai.max-{limit}-depth={depth}"));
        assert_eq!(validate(most).code, 0);
        validate(most + 1).fails(1, &format!("up to {most}"));
    }
}

#[test]
fn other_programs_get_none_of_our_secrets() {
    let mut world = World::on_sqlite();
    let secrets = ["CAMELEER_TOKEN", "CAMEL_X", "PGPASSWORD"].map(|name| (name, "hunter2"));
    world.variables.extend(
        secrets.into_iter().chain([("OTHER", "named")]).map(|(name, value)| (name.into(), value.into())),
    );
    world.write("app.yaml", tool("t", "", r#"to: "exec:env?env.My_Name={{env:OTHER}}""#));
    world.start("app.yaml");
    let variables = world.text("t", json!({}));
    assert!(variables.contains("My_Name=named") && !variables.contains("hunter2"), "{variables}");
}

#[test]
fn arguments_may_come_from_a_file_as_people_save_it() {
    let (world, _) = World::running(
        &tool("t", "parameter.name: string, readOnlyHint: true", "setBody: {header: name}"),
        "",
    );
    let text = "\u{feff}{\r\n  // who\r\n  \"name\": \"Zoë\",\r\n}\r\n";
    world.write("utf8.json", text);
    world.write("utf16.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(
        ["utf8", "utf16"].map(|name| world.ok(&format!("tool call t --args @{name}.json"))),
        ["Zoë\n", "Zoë\n"]
    );
    world.write("cut.json", "{\n\"name\": Zoe}");
    world.run("tool call t --args @cut.json").fails(1, "cut.json:2");
    world.run("tool call t --args '[1]'").fails(2, "must be a JSON object");
}

#[test]
fn dev_mode_reloads_lets_calls_finish_and_keeps_good_routes() {
    let (backend, gate) = Backend::held();
    let version = |word: &str| {
        tool(
            "t",
            &format!("description: {word}, readOnlyHint: true"),
            &format!(r#"to: "{}", setBody: {{constant: {word}}}"#, backend.url),
        )
    };
    let (world, app) = World::running(&version("old"), "--dev");
    let running = world.command("tool call t").stdout(std::process::Stdio::piped()).spawn().unwrap();
    until("the call runs", || backend.count() == 1);
    world.write("app.camel.yaml", version("new"));
    until("the routes are reloaded", || world.json("tool list")["tools"][0]["description"] == "new");
    gate.open();
    assert_eq!(running.wait_with_output().unwrap().stdout, b"old\n");

    world.write("app.camel.yaml", version("newer").replace("setBody", "setBdy"));
    until("the fault is logged", || app.log().contains("old routes keep running"));
    says(app.log(), "app.camel.yaml:4");
    assert_eq!(world.text("t", json!({})), "new");
}

#[test]
fn dev_mode_names_the_properties_that_it_does_not_apply() {
    let world = World::new();
    world.write("app.yaml", tool("t", "readOnlyHint: true", r#"setBody: {constant: "{{word}}"}"#));
    world.write("application.properties", "word=old\ncamel.ai.max-call-depth=5\n");
    let app = world.start("app.yaml --dev");
    let changed =
        "word=new\ncamel.ai.maxCallDepth=5\ncamel.ai.max-route-depth=9\ncamel.ai.disabled-tools=t\n";
    world.write("application.properties", changed);
    until("the routes are reloaded", || app.log().contains("reloaded"));
    assert_eq!(world.text("t", json!({})), "new");
    says(app.log(), "the change of `camel.ai.disabled-tools` is not applied");
    assert_eq!(app.log().matches("is not applied").count(), 1);
}
