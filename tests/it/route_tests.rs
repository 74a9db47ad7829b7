//! `cameleer test`.

use crate::harness::{World, repository, says, tool};

fn example(edit: impl Fn(String) -> String) -> World {
    let world = World::new();
    for name in ["support-agent.camel.yaml", "support-agent.test.yaml", "refund.jsonl"] {
        let text = std::fs::read_to_string(repository().join("examples/agents").join(name)).unwrap();
        world.write(&format!("agents/{name}"), edit(text));
    }
    world
}

#[test]
fn the_example_passes_however_its_files_are_saved() {
    for world in [example(|text| text), example(|text| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")))]
    {
        says(world.ok("test agents"), "2 passed, 0 failed");
        assert!(!world.home.join("state").exists(), "a test has a store of its own");
    }
}

#[test]
fn a_failure_shows_the_step_and_both_values() {
    let world = example(|text| {
        text.replace(
            "status: completed, mocks: {\"mock:payments\": 1}",
            "status: denied, mocks: {\"mock:payments\": 2}",
        )
    });
    insta::assert_snapshot!(world.transcript(&["test agents/support-agent.test.yaml"]), @r#"
    $ cameleer test agents/support-agent.test.yaml
    FAIL the agent's refund waits for a person, and is paid once
         agents/support-agent.test.yaml:15: step 2 (approve)
         status: expected "denied", got "completed"
         mock:payments: expected 2 message(s), got 1
    ok   a retried refund is paid once, and a denied one is not paid
    1 passed, 1 failed
    [exit 1]
    "#);
    assert_eq!(world.json("test agents")["failed"], 1);
}

#[test]
fn nothing_passes_by_being_misspelt_or_missing() {
    example(|text| text.replace("bodyContains", "bodyContain"))
        .run("test agents")
        .fails(1, "support-agent.test.yaml:22: unknown field `bodyContain`");
    says(
        example(|text| text.replace("\"mock:payments\": 0", "\"mock:paymnets\": 0")).run("test agents").out,
        "no such endpoint",
    );
    says(
        example(|text| text.replace("name: refund,", "name: refnud,")).run("test agents").out,
        "error: expected none, got \"There is no tool named refnud",
    );
    let short = example(|text| {
        text.lines().filter(|line| !line.contains("Sorry about")).collect::<Vec<_>>().join("\n")
    });
    says(short.run("test agents").out, "refund.jsonl has run out: it has 2 response(s)");
    says(
        example(|text| text.replace("\"tool_use\",\"id\":\"c2\"", "\"tool\"")).run("test agents").out,
        "refund.jsonl:2: this is not a recorded response",
    );

    let world = World::new();
    world.write("empty/a.test.yaml", "# nothing yet\n");
    world.run("test empty").fails(1, "no test was found");
}

#[test]
fn it_compensates_and_expects_errors() {
    let world = World::new();
    let failing = "- from: {uri: 'direct:fail', steps: [throwException: {exceptionType: IOException, message: no route to host}]}\n";
    world.write(
        "a.camel.yaml",
        tool("book", "compensation: 'mock:undo'", "setBody: {constant: booked}") + failing,
    );
    let steps = [
        "{callTool: {name: book, conversation: trip, principal: bot}, expect: {isError: false, body: booked}}",
        "{compensate: {conversation: trip}, expect: {mocks: {'mock:undo': 1}}}",
        "{send: {to: 'direct:fail'}, expect: {error: no route}}",
    ];
    let test = |steps: &[&str]| {
        format!("- test: {{name: t, routes: [a.camel.yaml], steps: [{}]}}\n", steps.join(", "))
    };
    world.write("a.test.yaml", test(&steps) + &test(&["{send: {to: 'direct:fail'}}"]));
    let tests = world.json("test a.test.yaml")["tests"].take();
    assert_eq!((&tests[0]["ok"], &tests[1]["ok"]), (&true.into(), &false.into()), "{tests}");
}

#[test]
fn numbers_are_sent_and_compared_to_the_digit() {
    let world = World::new();
    world.write("a.yaml", "- from: {uri: 'direct:show', steps: [setBody: {simple: '<${body}>'}]}\n");
    let cases = [
        ("direct:show", "89014103211118510720", "<89014103211118510720>", true),
        (
            "direct:show",
            "[1.000000000000000001, 0.00000001, 007]",
            r#"'<[1.000000000000000001,0.00000001,"007"]>'"#,
            true,
        ),
        ("mock:same", "{a: 1.50}", "{a: 1.5}", true),
        ("mock:same", "89014103211118510720", "89014103211118510721", false),
        ("mock:same", "[1.000000000000000001]", "[1.0]", false),
    ];
    let test = |(to, sent, expected, _)| {
        let step = format!("{{send: {{to: '{to}', body: {sent}}}, expect: {{body: {expected}}}}}");
        format!("- test: {{name: t, routes: [a.yaml], steps: [{step}]}}\n")
    };
    world.write("a.test.yaml", cases.map(test).concat());
    let tests = world.json("test a.test.yaml")["tests"].take();
    for (index, (.., passes)) in cases.into_iter().enumerate() {
        assert_eq!(tests[index]["ok"], passes, "{}", tests[index]);
    }
}
