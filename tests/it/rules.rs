//! Rules and settings that cannot work, and must not pass.

use serde_json::{Value, json};

use crate::harness::{Mcp, World, tool};

const SCHEMA: &str = r##"argSchema: {properties: {environment: {type: string}, id: {type: string}, tier: {enum: [prod, dev], default: prod}, any: {}, a.b: {},
      order: {$ref: "#/$defs/order"}, extra: {properties: {colour: {}}}},
      $defs: {order: {additionalProperties: false, properties: {total: {}, lines: {items: {properties: {sku: {}}}}}}}}"##;

fn guarded(name: &str, guard: &str, rule: &str) -> String {
    tool(name, &format!("{SCHEMA}, readOnlyHint: true, {guard}: {}", json!(rule)), "")
}

#[test]
fn a_name_that_no_call_can_have_is_a_fault() {
    let world = World::new();
    for (rule, fault) in [
        ("${header.enviroment} == 'prod'", "no argument `enviroment`; did you mean `environment`?"),
        ("${headers[enviroment]} == 'prod'", "`environment`?"),
        ("${in.header['enviroment']} == 'prod'", "`environment`?"),
        ("${headerAs(enviroment, String)} == 'prod'", "`environment`?"),
        ("${body[Environment]} == 'prod'", "`environment`?"),
        ("${body.get('enviroment')} == 'prod'", "`environment`?"),
        ("${header.id} == '1' || (${header.id} == 'x-${header.enviroment}')", "`environment`?"),
        ("${header.id.equals(${header.enviroment ?: 'x'})}", "`environment`?"),
        ("${header.stage == 'a' ? true : false}", "no argument `stage`"),
        ("${header.order.sum} > 5", "`order` declares no field `sum`"),
        ("${header.order[lines][0][sk]} == 'a'", "`sku`?"),
        ("${header.extra.color} == 'red'", "`colour`?"),
        ("${header.CamelAiToolPrinciple} == 'bot'", "`CamelAiToolPrincipal`?"),
        ("${header.CamelAiToolApprovedBy} == null", "a rule sees no header"),
        ("${exchangeProperty.CamelMcpSecurityRoles} contains 'a'", "a rule sees no property"),
        ("${routeId} == 'a'", "before any route runs"),
        ("${header.tier} == 'prd'", "`tier` is never `prd`; did you mean `prod`?"),
        ("${header.tier} in 'dev,live'", "`tier` is never `live`"),
        ("${header.environment} == prod'", "straight quotes"),
        ("${header.id} == header.environment", "needs `${...}`"),
        ("${header.environment} == ‘prod’", "straight quotes"),
        ("${header.environment} in ['prod','live']", "a list is 'a,b'"),
    ] {
        world.write("app.yaml", guarded("a", "approval", rule) + &guarded("b", "authorize", rule));
        let ran = world.run("validate app.yaml");
        ran.fails(1, fault);
        assert_eq!(ran.err.lines().count(), 2, "{rule}: {}", ran.err);
    }
}

#[test]
fn a_rule_compares_what_was_sent_and_never_passes_undecided() {
    let order = json!({"order": {"total": 6, "lines": [{"sku": "a"}]}});
    let huge: Value = serde_json::from_str(&format!(r#"{{"any": 5.{}}}"#, "0".repeat(500))).unwrap();
    let cases = [
        ("${header.ID} == '7'", json!({"id": "7"}), Some(true)),
        ("${header.id} == '7'", json!({"id": "007"}), Some(false)),
        ("${header.id} =~ '7'", json!({"id": "+7"}), Some(false)),
        ("${header.id} != '7'", json!({"id": "007"}), Some(true)),
        ("${header.id} in '6,7'", json!({"id": "+7"}), Some(false)),
        ("${header.any} contains '7'", json!({"any": ["007"]}), Some(false)),
        ("${header.any} in '6,7'", json!({"any": 7.0}), Some(true)),
        ("${body[environment]} == 'prod'", json!({"environment": "prod"}), Some(true)),
        ("${header.order.total} > 5 && ${header.order[lines].size()} == 1", order, Some(true)),
        ("${header.a.b} == 1 && ${header.extra.weight} == null", json!({"a.b": 1}), Some(true)),
        ("${variable.tenant} == null && ${variable.tenant} ?: 'x' == 'x'", json!({}), Some(true)),
        ("${variable.tenant} != 'a'", json!({}), None),
        ("${header.any} != 'prod'", json!({"any": ["prod"]}), None),
        ("${header.any}", json!({"any": 0}), None),
        ("${header.any} == 5", huge, None),
        ("${headerAs(any, Integer)} <= 100", json!({"any": 100.9}), None),
        ("${header.id} regex '.*DROP.*'", json!({"id": "x;\nDROP TABLE t"}), None),
    ];
    let both = |(index, (rule, ..)): (usize, &(&str, Value, Option<bool>))| {
        guarded(&format!("asks{index}"), "approval", rule)
            + &guarded(&format!("allows{index}"), "authorize", rule)
    };
    let (_world, app) = World::running(&cases.iter().enumerate().map(both).collect::<String>(), "--mcp");
    let runs = |name: String, arguments: &Value| {
        Mcp::at(&app.url).call(&name, arguments.clone())["content"][0]["text"] == "No result"
    };
    for (index, (rule, arguments, holds)) in cases.iter().enumerate() {
        assert_eq!(runs(format!("allows{index}"), arguments), *holds == Some(true), "authorize: {rule}");
        assert_eq!(runs(format!("asks{index}"), arguments), *holds == Some(false), "approval: {rule}");
    }
}

#[test]
fn a_property_takes_effect_or_is_a_fault() {
    let world = World::new();
    world.write("app.yaml", tool("x", "", r#"setBody: {constant: "{{camel.greeting}}"}"#));
    for (line, fault) in [
        ("export camel.ai.disabled-tools=x", "`export` stands before"),
        ("export CAMEL_AI_DISABLED_TOOLS=x", "`export` stands before"),
        ("-Dcamel.ai.disabled-tools=x", "`-D` stands before"),
        ("\"camel.ai.disabled-tools\"=x", "stands before"),
        ("camle.ai.disabled-tools=x", "does nothing"),
        ("camel.disabled-tools=x", "does nothing"),
        (
            "camel.opentelemetry.enabled=true",
            "application.properties:2: the property `camel.opentelemetry.enabled`",
        ),
        ("camel.main.shutdownTimeout=5", "does nothing"),
        ("camel.component.kafka.brokers=b", "does nothing"),
        ("camel.beans.db.readOnly=true", "does nothing"),
    ] {
        world.write("application.properties", format!("camel.greeting=hi\n{line}\n"));
        world.run("validate app.yaml").fails(1, fault);
    }
    for line in ["\u{a0}camel.ai.disabled-tools=x", "\u{feff}camel.ai.disabled-tools\u{a0}=\u{a0}x"] {
        world.write("application.properties", format!("camel.greeting=hi\nexport=csv\n{line}\n"));
        let app = world.start("app.yaml");
        world.call("x", json!({}));
        assert_eq!(world.decisions().last().unwrap(), "disabled", "{line}");
        world.kill(&app);
    }
}

#[test]
fn a_rule_that_depends_on_a_default_is_undecided() {
    let (world, _) = World::running(&guarded("deploy", "approval", "${header.tier} == 'prod'"), "");
    world.text("deploy", json!({"tier": "dev"}));
    world.park("deploy", json!({}));

    world.write("twice.properties", "camel.ai.disabled-tools=deploy\ncamel.ai.disabled-tools=\n");
    world.run("validate app.camel.yaml twice.properties").fails(1, "is set twice");
}
