//! What needs a PostgreSQL server. `tests/with-postgres` starts one, and names it in `CAMELEER_TEST_POSTGRES`.

use serde_json::json;

use crate::harness::{World, says, tool};

fn server() -> String {
    std::env::var("CAMELEER_TEST_POSTGRES").expect("run this through tests/with-postgres")
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn sql_binds_and_reads_the_servers_types() {
    let setup = r#"- from:
    uri: timer:setup?repeatCount=1&delay=0
    steps:
      - to: "sql:drop table if exists sql_test; create table sql_test (id int primary key, paid numeric, day date, tags text[], facts jsonb)"
"#;
    let arguments = "parameter.id: integer, parameter.paid: string, parameter.day: string, parameter.tags: array, parameter.facts: object";
    let routes = setup.to_owned()
        + &tool(
            "add",
            arguments,
            r#"to: "sql:insert into sql_test values (:#id, :#paid, :#day, :#tags, :#facts)", setBody: {header: CamelSqlUpdateCount}"#,
        )
        + &tool(
            "find",
            "parameter.ids: array, readOnlyHint: true",
            r#"to: "sql:select * from sql_test where id in (:#in:ids) order by id;""#,
        );
    let (world, _) = World::running(
        &routes,
        &format!("--prop spring.datasource.url={}", server().replace("postgres:", "jdbc:postgresql:")),
    );
    let whole = json!({"id": 1, "paid": "12345678901234567890.12", "day": "2030-01-31", "tags": ["a\"b", "c"], "facts": {"n": 1}});
    assert_eq!(
        [whole.clone(), json!({"id": 2, "paid": "10.50"})].map(|row| world.text("add", row)),
        ["1", "1"]
    );
    says(world.call("add", json!({"id": 1}))["text"].clone(), "duplicate key");
    let sparse = json!({"id": 2, "paid": 10.5, "day": null, "tags": null, "facts": null});
    assert_eq!(world.call("find", json!({"ids": [2, 1, 9]}))["structured"], json!([whole, sparse]));
    assert_eq!(world.text("find", json!({"ids": []})), "[]");
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn sql_keeps_a_value_a_value() {
    let select = format!(
        r#"toD: {{uri: "sql:select :#v as named, '<${{header.v}}>' as quoted", parameters: {{dataSource: "{}"}}}}"#,
        server()
    );
    let (_world, app) =
        World::running(&tool("t", "parameter.v: string, readOnlyHint: true", &select), "--mcp");
    crate::values::for_any_string(&app.url, |value, result| {
        assert_eq!(result["structuredContent"], json!([{"named": value, "quoted": format!("<{value}>")}]))
    });
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn a_connection_lost_during_a_statement_is_an_unknown_outcome() {
    let (world, _) = World::running(
        &tool("t", "", r#"to: "sql:select pg_terminate_backend(pg_backend_pid())""#),
        &format!("--prop spring.datasource.url={}", server()),
    );
    world.park("t", json!({}));
}
