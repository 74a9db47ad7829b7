//! Clients retry and operators approve while processes are killed at seeded random moments.
//!
//! `CAMELEER_TEST_KILLS` says how many kills there are, and `CAMELEER_TEST_SEED` when they come.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::gateway::{offer, sent_arguments, upstream};
use crate::harness::{Backend, Mcp, Process, Reply, World, pause, tool, until};

const CLIENTS: u64 = 6;

pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_effect_happens_twice_or_without_its_record() {
    let run = Run::new(2, "");
    // These calls take the store past 65,536 keys, so kills also meet it while it moves keys to its index.
    run.world.sql(&format!(
        "INSERT INTO call_keys WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 65530)
         SELECT n, {} FROM numbers;
         UPDATE totals SET data = '{{\"last_id\":65530}}'",
        if run.world.postgres().is_some() { "md5(n::text)" } else { "lower(hex(randomblob(16)))" }
    ));
    run.disturb(setting("CAMELEER_TEST_KILLS", 25), |run, random| run.restart(random.usize(..2)));
    assert!(run.world.postgres().is_some() || run.world.number("SELECT count(*) FROM key_index") > 1000);
}

/// Under load, records are committed together.
#[test]
fn every_read_that_was_answered_under_load_is_in_the_chain() {
    let (world, first) = World::running(&tool("look", "readOnlyHint: true", ""), "--mcp");
    let (apps, answered) = ([first, world.start("app.camel.yaml --mcp")], Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for client in 0..24 {
            let (mcp, answered) = (Mcp::at(&apps[client % 2].url), &answered);
            scope.spawn(move || {
                for id in (0..).map(|number| format!("{client}-{number}")) {
                    let params = json!({"name": "look", "_meta": {"io.cameleer/toolCallId": id}});
                    let Some(answer) = mcp.try_request("tools/call", params) else { break };
                    answered.lock().unwrap().push((id, answer));
                }
            });
        }
        let _leaving = Leaving(|| apps.iter().for_each(|app| world.kill(app)));
        until("many are answered", || answered.lock().unwrap().len() > 1000);
    });
    world.start("app.camel.yaml");
    let mut records = HashMap::<String, u32>::new();
    for record in world.records() {
        *records.entry(record["callId"].as_str().unwrap().into()).or_default() += 1;
    }
    for (id, answer) in answered.into_inner().unwrap() {
        assert_eq!((records.get(&id), &answer["result"]["isError"]), (Some(&1), &json!(false)), "{id}");
    }
    assert_eq!(world.json("audit verify")["ok"], true);
}

pub(crate) struct Run {
    pub(crate) world: World,
    backend: Backend,
    /// The server of an imported tool.
    upstream: Backend,
    flags: String,
    pub(crate) processes: Mutex<Vec<Process>>,
}

impl Run {
    pub(crate) fn new(processes: usize, flags: &str) -> Self {
        // The effect happens when the request arrives. The answer takes a moment, for a kill to land in.
        let backend = Backend::answering(|_, before| {
            pause(Duration::from_millis(before as u64 % 20));
            Reply::status(200)
        });
        let (upstream, _) = upstream(json!([offer("pay", json!({"destructiveHint": false}))]));
        let (world, flags) = (
            if flags.contains("camel.ai.store") { World::on_sqlite() } else { World::new() },
            format!("app.camel.yaml --mcp --prop camel.ai.mcp.up.url={} {flags}", upstream.url),
        );
        let pay = format!(
            r#"toD: "{}/${{header.id}}?httpMethod=POST", setBody: {{simple: "paid ${{header.id}}"}}"#,
            backend.url
        );
        world.write(
            "app.camel.yaml",
            tool(
                "pay",
                r#"parameter.id: string, parameter.large: boolean, approval: "${header.large}""#,
                &pay,
            ),
        );
        let processes = Mutex::new((0..processes).map(|_| world.start(&flags)).collect());
        Self { world, backend, upstream, flags, processes }
    }

    pub(crate) fn restart(&self, index: usize) {
        let victim = self.processes.lock().unwrap()[index].clone();
        self.world.kill(&victim);
        let next = self.world.start(&self.flags);
        self.processes.lock().unwrap()[index] = next;
    }

    /// Runs clients and operators through `count` disturbances, and then checks the promises.
    pub(crate) fn disturb(&self, count: u64, disturbance: impl Fn(&Self, &mut fastrand::Rng)) {
        let (seed, is_over, clients) =
            (setting("CAMELEER_TEST_SEED", 1), AtomicBool::new(false), AtomicU64::new(CLIENTS));
        let answers = Mutex::new(HashMap::new());
        std::thread::scope(|scope| {
            for client in 0..CLIENTS {
                let (is_over, clients, answers) = (&is_over, &clients, &answers);
                scope.spawn(move || {
                    let _leaving = Leaving(|| _ = clients.fetch_sub(1, Ordering::Relaxed));
                    let mut random = fastrand::Rng::with_seed(seed + client + 1);
                    for id in (0..)
                        .map(|number| format!("{client}-{number}"))
                        .take_while(|_| !is_over.load(Ordering::Relaxed))
                    {
                        let is_completed = self.call_until_settled(&id, &mut random);
                        answers.lock().unwrap().insert(id, is_completed);
                    }
                });
            }
            for _ in 0..2 {
                scope.spawn(|| {
                    while clients.load(Ordering::Relaxed) > 0 {
                        let asking =
                            self.world.waiting().into_iter().filter(|call| call["outcomeUnknown"] == false);
                        asking
                            .for_each(|call| _ = self.world.run(&format!("tool approve {}", call["handle"])));
                    }
                });
            }
            let (mut random, _leaving) =
                (fastrand::Rng::with_seed(seed), Leaving(|| is_over.store(true, Ordering::Relaxed)));
            for _ in 0..count {
                pause(Duration::from_millis(random.u64(..150)));
                disturbance(self, &mut random);
            }
        });
        self.check(&answers.into_inner().unwrap(), count);
    }

    /// Whether the call completed, rather than being parked as unknown.
    fn call_until_settled(&self, id: &str, random: &mut fastrand::Rng) -> bool {
        // A call is known by a call id, or by its conversation and arguments. An imported one is until it is answered.
        let key = if random.u8(..3) == 0 { "io.cameleer/toolCallId" } else { "io.cameleer/conversationId" };
        let is_imported = key == "io.cameleer/conversationId" && random.bool();
        let (params, paid) = if is_imported {
            (json!({"name": "up_pay", "arguments": {"do": id}, "_meta": {key: id}}), "as it said".into())
        } else {
            let arguments = json!({"id": id, "large": random.u8(..4) == 0});
            (json!({"name": "pay", "arguments": arguments, "_meta": {key: id}}), format!("paid {id}"))
        };
        crate::harness::eventually("the call is settled", || {
            let url = random.choice(&*self.processes.lock().unwrap()).unwrap().url.clone();
            let result = Mcp::at(&url).try_request("tools/call", params.clone())?["result"].take();
            let text = result["content"][0]["text"].as_str()?;
            match result["_meta"]["io.cameleer/status"].as_str()? {
                // Some clients ask again even though they have their answer.
                "completed" if text == paid => (is_imported || random.u8(..4) > 0).then_some(true),
                "approval-required" => text.contains("is unknown").then_some(false),
                _ => None,
            }
        })
    }

    #[expect(clippy::print_stdout, reason = "the documented long run reports its counts")]
    fn check(&self, answers: &HashMap<String, bool>, disturbances: u64) {
        until("no claim is left running", || self.world.json("tool calls")["calls"] == json!([]));
        let count = |all: Vec<String>| {
            all.into_iter().fold(HashMap::<_, u32>::new(), |mut counts, id| {
                *counts.entry(id).or_default() += 1;
                counts
            })
        };
        let imported =
            sent_arguments(&self.upstream).into_iter().map(|it| it["do"].as_str().unwrap().to_owned());
        let effects = count(
            self.backend.targets().iter().map(|target| target[1..].to_owned()).chain(imported).collect(),
        );
        let records = self.world.records();
        let id = |record: &Value| {
            record["callId"].as_str().or(record["conversationId"].as_str()).unwrap().to_owned()
        };
        let [completed, unknown] = ["completed", "unknown"]
            .map(|outcome| count(records.iter().filter(|it| it["outcome"] == outcome).map(id).collect()));
        let parked = count(self.world.waiting().iter().map(id).collect());

        assert!(effects.keys().all(|id| answers.contains_key(id)));
        for (id, is_completed) in answers {
            let [effects, completed, unknown, parked] =
                [&effects, &completed, &unknown, &parked].map(|counts| counts.get(id).copied().unwrap_or(0));
            assert!(effects <= 1, "{id} had its effect {effects} times");
            if *is_completed {
                assert_eq!((effects, completed, unknown, parked), (1, 1, 0, 0), "{id} was answered");
            } else {
                assert_eq!((completed, unknown, parked), (0, 1, 1), "{id} was interrupted");
            }
        }
        assert_eq!(self.world.json("audit verify")["ok"], true);
        assert!(!completed.is_empty() && !unknown.is_empty(), "the run must see both endings");
        let (calls, unknown, effects, records) = (answers.len(), unknown.len(), effects.len(), records.len());
        println!(
            "{disturbances} disturbances, {calls} calls, {unknown} parked as unknown, {effects} effects, none twice, {records} records"
        );
    }
}

/// Runs its closure however a thread ends, so that a failure does not leave the others waiting.
struct Leaving<F: Fn()>(F);

impl<F: Fn()> Drop for Leaving<F> {
    fn drop(&mut self) {
        self.0();
    }
}
