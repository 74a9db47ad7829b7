//! Search finds tools, and makes none callable that was not.

use serde_json::{Value, json};

use crate::harness::{Backend, Mcp, World, orders, says, tool, until};

const ON: &str = "--mcp --prop camel.server.mcp-discovery=true";

fn found(mcp: &Mcp, query: &str) -> Vec<String> {
    let result = mcp.call("search_tools", json!({"query": query}));
    result["structuredContent"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().into())
        .collect()
}

fn through(mcp: &Mcp, name: &str, arguments: Value) -> Value {
    mcp.call("call_tool", json!({"name": name, "arguments": arguments}))
}

#[test]
fn the_list_stays_small_and_the_same() {
    let routes: String = (0..300)
        .map(|number| tool(&format!("t{number}"), &format!("tags: a-rather-long-category-{number}"), ""))
        .collect();
    let (world, app) = World::running(&(routes + &tool("help", "searchable: false", "")), ON);
    let (mcp, list) =
        (Mcp::at(&app.url), || Mcp::at(&app.url).try_request("tools/list", json!({})).unwrap().to_string());
    let before = list();
    says(&*before, "a-rather-long-category-0");
    says(&*before, ", and more.");
    assert_eq!((found(&mcp, "t17")[0].as_str(), found(&mcp, "help").len()), ("t17", 0));
    assert_eq!(
        mcp.call("search_tools", json!({"query": "category", "limit": 1e9}))["structuredContent"]["tools"]
            .as_array()
            .unwrap()
            .len(),
        25
    );
    assert!(list() == before && before.len() < 2500);
    assert_eq!(mcp.tool_names(), ["call_tool", "help", "search_tools"]);
    world.ok("tool disable 't*'");
    assert_eq!(mcp.tool_names(), ["help"]);

    let off = Mcp::at(&world.start("app.camel.yaml --mcp --name off").url);
    assert_eq!(
        (off.tool_names().len(), off.call("search_tools", json!({}))["error"]["code"].clone()),
        (301, json!(-32602))
    );
    world.write("clash.yaml", tool("call_tool", "", ""));
    world.run(&format!("run clash.yaml {ON}")).fails(1, "clash.yaml:2: tool search needs the name");
}

#[test]
fn ranking_reads_identifiers_inflections_accents_and_cjk() {
    let tools = [
        ("listGitHubIssues", "Show open tickets"),
        ("getURLsForPage", "Links"),
        ("reserve", "Réserver une table au café"),
        ("tenki", "東京の天気予報を調べる"),
        ("light_on", "Turn the light on"),
        ("light_off", "Turn the light off"),
        ("light", "Tells nothing"),
    ];
    let routes =
        tools.map(|(name, description)| tool(name, &format!("description: {description}"), "")).concat()
            + &tool("pay", "parameter.how.enum: 'cheque,card'", "");
    let (world, app) = World::running(&routes, ON);
    let mcp = Mcp::at(&app.url);
    for (query, best) in [
        ("github", "listGitHubIssues"),
        ("urls", "getURLsForPage"),
        ("CAFE", "reserve"),
        ("明日の天気", "tenki"),
        ("turning lights off", "light_off"),
        ("light", "light"),
        ("cheques", "pay"),
    ] {
        assert_eq!(
            (
                found(&mcp, query)[0].as_str(),
                &world.json(&format!("tool search '{query}'"))["tools"][0]["name"]
            ),
            (best, &json!(best))
        );
    }
    assert_eq!(found(&mcp, &format!("ticket {}", "x ".repeat(500_000))), ["listGitHubIssues"]);
    for (query, words) in [(" ", "The query is empty. Try"), ("the zebra", "No tool matches this query. Try")]
    {
        says(mcp.call("search_tools", json!({"query": query}))["content"][0]["text"].clone(), words);
    }
    says(mcp.call("search_tools", json!({"q": "light"}))["content"][0]["text"].clone(), "`query` must be");
}

#[test]
fn an_answer_names_the_matches_that_did_not_fit() {
    let options = format!("description: {}", "widget ".repeat(6000));
    let (_world, app) =
        World::running(&["a", "b", "c", "d"].map(|name| tool(name, &options, "")).concat(), ON);
    let answer = Mcp::at(&app.url).call("search_tools", json!({"query": "widget"}));
    assert_eq!(answer["structuredContent"]["tools"].as_array().unwrap().len(), 2);
    says(answer["content"][0]["text"].clone(), "search for one by name: c, d.");
}

#[test]
fn call_tool_is_the_real_call() {
    let backend = Backend::new();
    let (world, app) = World::running(&orders(&backend, ""), ON);
    let mut mcp = Mcp::at(&app.url);
    assert_eq!(through(&mcp, "lookup", json!({"id": []})), mcp.call("lookup", json!({"id": []})));
    says(
        mcp.call("call_tool", json!({"name": "refund", "dry_run": true}))["content"][0]["text"].clone(),
        "go inside `arguments`",
    );
    let handle = through(&mcp, "refund", json!({"id": "A"}))["_meta"]["io.cameleer/approvalHandle"].clone();
    assert_eq!(mcp.call("refund", json!({"id": "A"}))["_meta"]["io.cameleer/approvalHandle"], handle);

    mcp.capabilities = json!({"elicitation": {}});
    let state = through(&mcp, "refund", json!({"id": "A"}))["requestState"].clone();
    let yes = json!({"approval": {"action": "accept", "content": {"approve": true}}});
    let params = json!({"name": "call_tool", "arguments": {"name": "refund", "arguments": {"id": "A"}}, "requestState": state, "inputResponses": yes});
    assert_eq!(mcp.try_request("tools/call", params).unwrap()["result"]["content"][0]["text"], "Refunded A");
    assert!(world.records().iter().all(|record| record["tool"] == "lookup" || record["tool"] == "refund"));
}

#[test]
fn a_hidden_tool_is_neither_found_nor_told_from_a_missing_one() {
    let tools = [
        ("open", "tags: public"),
        ("inner", "tags: secret"),
        ("admin", "tags: 'public,staff', allowedRoles: admin"),
        ("off", "tags: public"),
    ];
    let routes =
        tools.map(|(name, options)| tool(name, &format!("description: A widget, {options}"), "")).concat();
    let (world, app) = World::running(&routes, &format!("{ON} --dev --prop camel.server.mcp-tags=public"));
    let mcp = Mcp::at(&app.url);
    world.ok("tool disable off");
    assert_eq!([found(&mcp, "widget"), found(&mcp, "inner")].concat(), ["open"]);
    let list = mcp.try_request("tools/list", json!({})).unwrap().to_string();
    assert!(!list.contains("secret") && !list.contains("staff"));
    let missing = through(&mcp, "nothing", json!({}));
    ["inner", "admin", "off"].iter().for_each(|name| assert_eq!(through(&mcp, name, json!({})), missing));
    assert_eq!(world.decisions(), ["tool-disabled", "invalid", "invalid", "denied", "disabled"]);
    for (key, spoilt) in
        [("requestState", json!("x")), ("_meta", json!({"io.cameleer/toolCallId": "x".repeat(300)}))]
    {
        for name in ["nothing", "inner", "admin", "off"] {
            let params = json!({"name": "call_tool", "arguments": {"name": name}, key: spoilt});
            assert_eq!(mcp.try_request("tools/call", params).unwrap()["result"], missing, "{name} {key}");
        }
    }

    world.write("app.camel.yaml", tool("newer", "description: A widget, tags: public", ""));
    until("search follows the reload", || found(&mcp, "widget") == ["newer"]);
}
