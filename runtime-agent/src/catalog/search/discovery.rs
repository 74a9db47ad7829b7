//! The two tools that stand in for a large catalog: one finds tools, and the other calls what was found.
//!
//! Neither is in the registry. A search is no call, and `call_tool` only unwraps one for [`AiRegistry::call`](crate::AiRegistry::call), so
//! nothing becomes callable by being found.

use std::collections::HashMap;

use cameleer_control_proto::reply::Status;
use serde_json::{Value, json};

use super::terms;
use crate::call::ToolResult;
use crate::catalog::Catalog;
use crate::catalog::tool::Tool;
use crate::fault::Fault;

/// The name of the tool that searches.
pub const SEARCH: &str = "search_tools";
/// The name of the tool that calls.
pub const CALL: &str = "call_tool";

const USUAL_LIMIT: u64 = 5;
const LARGEST_LIMIT: u64 = 25;
/// The bytes of matches in one answer. The first is given whatever its size, and none is ever cut.
const LARGEST_ANSWER: usize = 100_000;
/// The bytes that the categories may take.
const CATEGORIES: usize = 700;

/// Whether `name` is one of the two.
pub fn is_own(name: &str) -> bool {
    name == SEARCH || name == CALL
}

/// Refuses a tool that one of the two would hide.
pub fn check(tool: &Tool) -> Result<(), Fault> {
    if is_own(tool.name()) {
        Err(tool.origin.fault(format!("tool search needs the name `{}` for itself", tool.name())))
    } else {
        Ok(())
    }
}

/// The two as MCP tool objects in order of name, unless no searchable tool is `visible`.
pub fn definitions(registry: &impl AsRef<Catalog>, visible: impl Fn(&Tool) -> bool) -> Option<[Value; 2]> {
    let catalog = catalog(registry, visible)?;
    let call = json!({
        "name": CALL,
        "description": "Call a tool that search_tools has found. The answer is that tool's own.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "The tool's exact name"},
                "arguments": {"type": "object", "description": "Its arguments, which must match its inputSchema", "additionalProperties": true},
            },
            "required": ["name"],
        },
    });
    let search = json!({
        "name": SEARCH,
        "description": format!("Find tools that are not listed here, best first, with their schemas. Then use call_tool. {catalog}"),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Keywords for what you want to do, or a tool's name"},
                "limit": {"type": "integer", "description": format!("How many tools at most: {USUAL_LIMIT} unless given, and up to {LARGEST_LIMIT}")},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    });
    Some([call, search])
}

/// A sentence on what there is to find: the commonest tags, and then the commonest words of names.
fn catalog(registry: &impl AsRef<Catalog>, visible: impl Fn(&Tool) -> bool) -> Option<String> {
    const ACTIONS: [&str; 14] = [
        "add", "api", "create", "delete", "fetch", "find", "get", "info", "list", "mcp", "remove", "search",
        "set", "update",
    ];
    let index = registry.as_ref().index.load();
    let (mut count, mut topics) = (0, HashMap::<(bool, String), u32>::new());
    for tool in index.tools().iter().filter(|tool| visible(tool)) {
        count += 1;
        tool.definition.tags.iter().for_each(|tag| *topics.entry((false, tag.clone())).or_default() += 1);
        terms::words(tool.name(), |word, is_compound| {
            if !is_compound
                && word.len() > 2
                && !terms::is_common(word)
                && !ACTIONS.contains(&word)
                && !word.contains(char::is_numeric)
            {
                *topics.entry((true, word.to_owned())).or_default() += 1;
            }
        });
    }
    let mut topics: Vec<_> = topics
        .into_iter()
        .map(|((is_word, topic), count)| (is_word, std::cmp::Reverse(count), topic))
        .collect();
    topics.sort_unstable();
    let mut named = Vec::new();
    let mut room = CATEGORIES;
    let mut is_whole = true;
    for (.., topic) in topics.into_iter().filter(|(.., topic)| topic.chars().count() <= 40) {
        match room.checked_sub(topic.len() + 2) {
            _ if named.contains(&topic) => {}
            Some(left) => {
                room = left;
                named.push(topic);
            }
            None => is_whole = false,
        }
    }
    let size = if count == 1 { "There is 1 tool.".into() } else { format!("There are {count} tools.") };
    let more = if is_whole { "" } else { ", and more" };
    (count > 0).then(|| {
        if named.is_empty() { size } else { format!("{size} Categories: {}{more}.", named.join(", ")) }
    })
}

/// Answers a call of `search_tools`.
pub async fn search(
    registry: &impl AsRef<Catalog>,
    arguments: &Value,
    visible: impl Fn(&Tool) -> bool,
) -> ToolResult {
    let limit = arguments["limit"]
        .as_f64()
        .or(arguments["limit"].as_str().and_then(|limit| limit.trim().parse().ok()));
    let limit = limit.map_or(USUAL_LIMIT, |limit| (limit as u64).clamp(1, LARGEST_LIMIT));
    let query = match &arguments["query"] {
        Value::String(query) => query.trim(),
        Value::Null
            if arguments
                .as_object()
                .is_none_or(|given| given.keys().all(|name| name == "query" || name == "limit")) =>
        {
            ""
        }
        _ => return ToolResult::error("Invalid arguments for tool search_tools: `query` must be a string."),
    };
    let mut tools = Vec::new();
    let mut texts = Vec::new();
    let mut size = 0;
    let matches = registry.as_ref().search_by_meaning(query, limit as usize, &visible).await;
    for tool in matches.iter().map(|tool| tool.definition.to_mcp()) {
        let text = tool.to_string();
        size += text.len();
        if size > LARGEST_ANSWER && !tools.is_empty() {
            break;
        }
        tools.push(tool);
        texts.push(text);
    }
    let rest: Vec<_> = matches[tools.len()..].iter().map(|tool| tool.name()).collect();
    let (text, message) = if tools.is_empty() {
        let what = if query.is_empty() { "The query is empty" } else { "No tool matches this query" };
        let catalog =
            catalog(registry, visible).unwrap_or_else(|| "There are no tools to search now.".into());
        let text =
            format!("{what}. Try other keywords for the action and its object, or a category. {catalog}");
        (text.clone(), Some(text))
    } else if rest.is_empty() {
        (format!(r#"{{"tools":[{}]}}"#, texts.join(",")), None)
    } else {
        let message =
            format!("These match too, and did not fit; search for one by name: {}.", rest.join(", "));
        (json!({"tools": tools, "message": message}).to_string(), Some(message))
    };
    let message = message.map(|message| ("message", message.into()));
    ToolResult {
        structured: Some([("tools", Value::from(tools))].into_iter().chain(message).collect()),
        ..ToolResult::new(Status::Completed, text)
    }
}

/// The name and the arguments that a call of `call_tool` stands for, or what to tell its model.
pub fn unwrap(mut call: Value) -> Result<(String, Value), String> {
    let invalid = |what: &str| {
        format!(
            "Invalid arguments for tool call_tool: {what}. Example: {{\"name\":\"tool\",\"arguments\":{{}}}}"
        )
    };
    let name = call["name"].as_str().ok_or_else(|| invalid("`name` must be a tool's name"))?.to_owned();
    // Dropped in silence, a `dry_run` beside `name` would run for real.
    if call.as_object().is_some_and(|fields| fields.keys().any(|key| key != "name" && key != "arguments")) {
        return Err(invalid("the tool's own arguments go inside `arguments`"));
    }
    Ok(match call["arguments"].take() {
        Value::Null => (name, json!({})),
        Value::String(text) => {
            (name, serde_json::from_str(&text).map_err(|_| invalid("`arguments` is not an object"))?)
        }
        arguments => (name, arguments),
    })
}

/// The one answer of `call_tool` for a tool that a search could not have found, whether or not it exists.
pub fn not_found() -> ToolResult {
    ToolResult::error(
        "There is no such tool to call: it is unknown, disabled or not allowed. Use search_tools to find one.",
    )
}
