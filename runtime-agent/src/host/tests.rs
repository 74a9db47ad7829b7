//! The envelope against a small model of its promises, and the cases that need a Rust host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cameleer_control_proto::ErrorCode;
use cameleer_control_proto::audit::Verifier;
use cameleer_control_proto::home::Home;
use cameleer_control_proto::reply::Status;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::agent::Agent;
use super::config::Config;
use super::registry::AiRegistry;
use super::upkeep;
use crate::call::{Arguments, ToolCall};
use crate::catalog::{Tool, ToolError};
use crate::options::{Options, Setting};
use crate::policy::ToolAuthorizationPolicy;
use proptest::prelude::*;

/// Longer than `approvalTimeout` and `idempotencyWindow`.
const LATER: Duration = Duration::from_mins(61);

#[derive(Debug, Clone, Copy)]
enum Event {
    Call(u8),
    /// With how the run would end.
    Approve(u8, End),
    Deny(u8),
    Disable,
    Enable,
    TimePasses,
    Restart,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum End {
    Completed,
    Failed,
    Unknown,
}

/// What the promises say of one call.
#[derive(Debug, Clone, PartialEq)]
enum Known {
    Waiting {
        handle: String,
        ran_before: bool,
    },
    Completed,
    /// It failed after approval. Unless it had run before, it is forgotten once its caller has heard.
    Failed {
        ran_before: bool,
    },
    Denied,
}

struct System {
    config: Config,
    registry: AiRegistry,
    /// How the next run ends, and which calls have run.
    world: Arc<Mutex<(End, Vec<u8>)>>,
}

impl System {
    async fn start(config: Config, world: Arc<Mutex<(End, Vec<u8>)>>) -> Self {
        let (registry, seen) =
            (Agent::open(config.clone()).await.unwrap().registry().clone(), Arc::clone(&world));
        let pay = Tool::named("pay").required("id", "integer").destructive().handler(move |arguments, _| {
            let mut world = seen.lock().unwrap();
            world.1.push(arguments["id"].as_u64().unwrap() as u8);
            std::future::ready(match world.0 {
                End::Completed => Ok("paid"),
                End::Failed => Err(ToolError::Failed("no".into())),
                End::Unknown => Err(ToolError::Unknown("lost".into())),
            })
        });
        registry.publish("test", [pay.unwrap()]).unwrap();
        Self { config, registry, world }
    }
}

/// Beside a server of `tests/with-postgres`, the store is there.
fn config(home: &std::path::Path) -> Config {
    let server = std::env::var("CAMELEER_TEST_POSTGRES").ok().filter(|_| cfg!(feature = "postgres"));
    let mut options: Options =
        server.map(|address| Setting::new("camel.ai.store", address)).into_iter().collect();
    Config::read(&crate::digest::random_id(12), Home::at(home), &mut options)
}

async fn check(events: Vec<Event>) {
    let folder = tempfile::tempdir().unwrap();
    let config = config(folder.path());
    let mut system = System::start(config, Arc::new(Mutex::new((End::Completed, Vec::new())))).await;
    let (mut calls, mut handles, mut is_off, mut runs) =
        (HashMap::<u8, Known>::new(), HashMap::<u8, String>::new(), false, Vec::new());
    for event in events {
        let registry = &system.registry;
        match event {
            Event::Call(id) => {
                // In conversations of their own, neither makes the other stale.
                let call = ToolCall::new("pay", json!({"id": id})).with_conversation(id.to_string());
                let result = registry.call(call).await;
                let expected = match calls.get(&id) {
                    _ if is_off => (Status::Error, false, None),
                    None => {
                        let handle = result.handle.clone().unwrap();
                        assert_ne!(handles.insert(id, handle.clone()).as_ref(), Some(&handle));
                        calls.insert(id, Known::Waiting { handle: handle.clone(), ran_before: false });
                        (Status::ApprovalRequired, false, Some(handle))
                    }
                    Some(Known::Waiting { handle, .. }) => {
                        (Status::ApprovalRequired, true, Some(handle.clone()))
                    }
                    Some(Known::Completed) => (Status::Completed, true, None),
                    Some(Known::Denied) => (Status::Denied, true, None),
                    Some(Known::Failed { ran_before }) => {
                        if !ran_before {
                            calls.remove(&id);
                        }
                        (Status::Error, true, None)
                    }
                };
                assert_eq!((result.status, result.duplicate, result.handle), expected);
            }
            Event::Approve(id, end) => {
                system.world.lock().unwrap().0 = end;
                let decided = registry.approve(handles.get(&id).map_or("none", String::as_str), "test").await;
                match (calls.get(&id), decided) {
                    (Some(Known::Waiting { .. }), decided) if is_off => {
                        assert_eq!(decided.unwrap_err().code, ErrorCode::ToolDisabled)
                    }
                    (Some(&Known::Waiting { ran_before, .. }), decided) => {
                        runs.push(id);
                        let next = match (end, decided.unwrap().handle) {
                            (End::Completed, None) => Known::Completed,
                            (End::Failed, None) => Known::Failed { ran_before },
                            (End::Unknown, Some(handle)) => {
                                assert_ne!(handles.insert(id, handle.clone()).as_ref(), Some(&handle));
                                Known::Waiting { handle, ran_before: true }
                            }
                            other => panic!("{other:?}"),
                        };
                        calls.insert(id, next);
                    }
                    (_, decided) => assert!(decided.is_err()),
                }
            }
            Event::Deny(id) => {
                let is_waiting = matches!(calls.get(&id), Some(Known::Waiting { .. }));
                assert_eq!(
                    registry
                        .deny(handles.get(&id).map_or("none", String::as_str), "test", "no")
                        .await
                        .is_ok(),
                    is_waiting
                );
                calls.extend(is_waiting.then_some((id, Known::Denied)));
            }
            Event::Disable => {
                registry.disable("pay").await.unwrap();
                is_off = true;
            }
            Event::Enable => {
                registry.enable("pay").await.unwrap();
                is_off = false;
            }
            Event::TimePasses => {
                system.config.clock.advance(LATER);
                calls.retain(|_, known| matches!(known, Known::Waiting { ran_before: true, .. }));
                // Whether or not the sweep has come by must make no difference.
                if runs.len() % 2 == 0 {
                    upkeep::round(registry).await.unwrap();
                }
            }
            Event::Restart => {
                let System { config, world, registry } = system;
                drop(registry);
                system = System::start(config, world).await;
            }
        }
        assert_eq!(system.world.lock().unwrap().1, runs, "after {event:?}");
    }
    let chain = &system.registry.parts().chain;
    let mut verifier = Verifier::default();
    chain.audit_page(0, u64::MAX).await.unwrap().lines.iter().for_each(|line| verifier.push(line.as_bytes()));
    assert_eq!(verifier.expecting(chain.head().await.unwrap()).finish().problem, None);
    let records = system.registry.audit().records().await.unwrap();
    assert_eq!(records.iter().filter(|record| record.entry.outcome.is_some()).count(), runs.len());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_order_of_events_keeps_the_promises(events in prop::collection::vec(prop_oneof![
        6 => (0..2u8).prop_map(Event::Call),
        5 => (0..2u8, prop::sample::select(&[End::Completed, End::Failed, End::Unknown][..])).prop_map(|(id, end)| Event::Approve(id, end)),
        2 => (0..2u8).prop_map(Event::Deny),
        1 => Just(Event::Disable),
        2 => Just(Event::Enable),
        2 => Just(Event::TimePasses),
        1 => Just(Event::Restart),
    ], 0..50)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(check(events));
    }
}

async fn in_memory() -> AiRegistry {
    Agent::open(Config::with_properties("test", [("camel.ai.store", "memory")]).unwrap())
        .await
        .unwrap()
        .registry()
        .clone()
}

#[tokio::test]
async fn a_tool_that_panics_fails_its_own_call_and_nothing_else() {
    let registry = in_memory().await;
    let tool =
        |name: &str| Tool::named(name).optional("fail", "boolean").option("readOnlyHint", name == "read");
    let run = async |arguments: Arguments, _| {
        if arguments.contains_key("fail") { panic!("on purpose") } else { Ok("fine") }
    };
    registry.publish("test", ["read", "write"].map(|name| tool(name).handler(run).unwrap())).unwrap();
    for (name, status) in [("read", Status::Error), ("write", Status::ApprovalRequired)] {
        assert_eq!(registry.call(ToolCall::new(name, json!({"fail": true}))).await.status, status);
        assert_eq!(registry.call(ToolCall::new(name, json!({}))).await.text, "fine");
    }
}

#[tokio::test]
async fn a_policy_decides_by_principal_and_listeners_hear_of_switches() {
    struct OnlySupport;

    #[async_trait::async_trait]
    impl ToolAuthorizationPolicy for OnlySupport {
        async fn authorize(&self, call: &ToolCall) -> Result<(), String> {
            if call.caller.principal == "support" { Ok(()) } else { Err("ask support".into()) }
        }
    }

    let registry = in_memory().await;
    let tool = || {
        Tool::named("t").option("authorizationPolicy", "#support").handler(async |_, _| Ok("ran")).unwrap()
    };
    assert!(registry.publish("test", [tool()]).is_err());
    registry.add_policy("support", OnlySupport);
    registry.publish("test", [tool()]).unwrap();
    assert_eq!(
        registry.call(ToolCall::new("t", json!({}))).await.text,
        "Not authorized to call t: ask support"
    );
    assert_eq!(registry.call(ToolCall::new("t", json!({})).with_principal("support")).await.text, "ran");

    let (told, mut hears) = tokio::sync::mpsc::unbounded_channel();
    registry.on_change(move || _ = told.send(()));
    registry.disable("t").await.unwrap();
    assert_eq!(hears.recv().await, Some(()));
}

#[tokio::test]
async fn a_completed_conversation_has_nothing_to_undo() {
    let registry = in_memory().await;
    registry
        .publish(
            "test",
            [Tool::named("t").option("compensation", "direct:undo").handler(async |_, _| Ok("ran")).unwrap()],
        )
        .unwrap();
    registry.call(ToolCall::new("t", json!({})).with_conversation("c")).await;
    assert_eq!(registry.complete("c").await.unwrap(), 1);
    assert!(registry.compensate("c").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_secret_in_a_hosts_reason_stays_out_of_the_chain() {
    let registry = in_memory().await;
    registry
        .publish("test", [Tool::named("t").destructive().handler(async |_, _| Ok("ran")).unwrap()])
        .unwrap();
    let handle = registry.call(ToolCall::new("t", json!({}))).await.handle.unwrap();
    registry.deny(&handle, "ann", &format!("it holds ghp_{}", "a1".repeat(18))).await.unwrap();
    let denial = registry.audit().records().await.unwrap().pop().unwrap();
    assert_eq!(denial.entry.note.as_deref(), Some("it holds [REDACTED:secret]"));
}
