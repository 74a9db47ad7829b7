//! The steps and spellings of route files.

use serde_json::json;

use crate::harness::{Backend, Reply, World, says, tool, until};

#[test]
fn a_file_as_a_visual_editor_saves_it_runs() {
    let routes = "\u{feff}# Saved on Windows, with a café.
- route:
    id: route-1
    description: Looks things up
    startupOrder: 1
    from:
      id: from-1
      uri: langchain4j-tools
      parameters:
        toolName: size
        read-only-hint: 'true'
        parameter.n: int
    steps:
      - set-header: {name: unit, expression: {constant: {expression: ' pièces '}}}
      - to: {uri: direct, parameters: {name: classify}}
      - to: {uri: 'log:out', id: to-1, disabled: false}
      - setBody: {disabled: true, constant: never}
- from:
    uri: direct:classify
    steps:
      - choice:
          when:
            - expression: {simple: {expression: '${header.n} range 1..9', id: s-1}}
              steps:
                - transform: {simple: 'few ${header.unit}'}
                - stop
          otherwise:
            steps:
              - setBody: {constant: 'resource:classpath:texts/many.txt'}
";
    let world = World::new();
    world.write("routes/app.yaml", routes.replace('\n', "\r\n"));
    world.write("routes/texts/many.txt", "many\r\n");
    world.start("routes/app.yaml");
    assert_eq!([3, 30].map(|n| world.text("size", json!({"n": n}))), ["few pièces", "many"]);
}

#[test]
fn steps_shape_the_message() {
    let grouped =
        "aggregationStrategy: '#class:org.apache.camel.processor.aggregate.GroupedBodyAggregationStrategy'";
    let data = r#"setBody: {constant: '{"items": [{"sku": "a", "n": 1}, {"sku": "b", "n": 5}]}'}"#;
    let cases = [
        (format!("{data}, setBody: {{jsonpath: '$.items[?(@.n > 2)].sku'}}"), r#"["b"]"#),
        (format!("{data}, setBody: {{jsonpath: '$.items.length()'}}"), "2"),
        (format!("{data}, setBody: {{jsonpath: {{expression: $.none, suppressExceptions: true}}}}"), "No result"),
        (format!("{data}, unmarshal: {{json: {{}}}}, setBody: {{simple: '${{body[items][last]}}'}}, marshal: {{json: {{library: Jackson}}}}"), r#"{"sku":"b","n":5}"#),
        (format!("{data}, split: {{jsonpath: $.items, {grouped}, steps: [setBody: {{simple: '${{exchangeProperty.CamelSplitIndex}}${{body[sku]}}'}}]}}"), r#"["0a","1b"]"#),
        ("setBody: {constant: 'a;b'}, split: {tokenize: ';', parallelProcessing: true, steps: [setBody: {constant: lost}, stop]}".into(), "a;b"),
        ("setHeaders: {headers: [{name: xa, constant: 1}, {name: xb, header: XA}]}, removeHeaders: {pattern: 'x*', excludePattern: xb}, setBody: {simple: '${header.xa}/${header.xb}'}".into(), "/1"),
        ("setVariable: {name: v, constant: '007'}, setProperty: {name: p, variable: v}, setBody: {exchangeProperty: p}, convertBodyTo: int, delay: 1".into(), "7"),
        (format!("{data}, setBody: {{jsonpath: '$..items.length()'}}"), "2"),
        (r#"setBody: {constant: '{"ok": true, "a-b": {"ok": false}}'}, setBody: {jsonpath: '$[?(@.ok == true)].a-b.ok'}"#.into(), "[false]"),
        ("setBody: {simple: '[${body} ?: http://x/y]'}".into(), "[http://x/y]"),
        ("pollEnrich: 'file:nowhere?fileName=x'".into(), "No result"),
        ("filter: {simple: '${body} == null', steps: [setBody: {simple: '${routeId}'}]}".into(), "route13"),
    ];
    let routes: String =
        cases.iter().enumerate().map(|(index, (steps, _))| tool(&format!("t{index}"), "", steps)).collect();
    let (world, _) = World::running(&routes, "");
    for (index, (steps, expected)) in cases.iter().enumerate() {
        assert_eq!(world.text(&format!("t{index}"), json!({})), *expected, "{steps}");
    }
}

#[test]
fn exceptions_are_caught_and_redelivered_as_in_camel() {
    let backend = Backend::answering(|request, before| {
        Reply::status(if request.target == "/flaky" && before < 3 {
            503
        } else if request.target == "/gone" {
            404
        } else {
            200
        })
    });
    let routes = r#"
- onException:
    exception: [java.lang.Exception]
    handled: {constant: "true"}
    steps: [setBody: {simple: "handled ${exception.message}"}]
- onException:
    exception: [org.apache.camel.http.base.HttpOperationFailedException]
    redeliveryPolicy: {maximumRedeliveries: 2, redeliveryDelay: 1}
- onException: {exception: [java.lang.IllegalStateException], continued: {constant: true}}
- from: {uri: "ai-tool:flaky", steps: [to: "{{url}}/once", to: "{{url}}/flaky?refusalStatusCodeRange=503"]}
- from: {uri: "ai-tool:throws", steps: [throwException: {message: boom}, setBody: {constant: never}]}
- from: {uri: "ai-tool:goes-on", steps: [throwException: {exceptionType: java.lang.IllegalStateException}, setBody: {constant: on}]}
- from:
    uri: ai-tool:tries
    steps:
      - doTry:
          steps: [to: "{{url}}/gone"]
          doCatch:
            - exception: [java.lang.Exception]
              onWhen: {simple: "${exception.statusCode} == 500"}
              steps: [setBody: {constant: wrong}]
            - exception: [org.apache.camel.CamelException]
              steps: [setBody: {simple: "caught ${exception.statusCode}"}]
          doFinally:
            steps: [setBody: {simple: "${body}, finally"}]
"#;
    let (world, _) = World::running(routes, &format!("--prop url={}", backend.url));
    assert_eq!(
        ["flaky", "throws", "goes-on", "tries"].map(|name| world.text(name, json!({}))),
        ["done", "handled boom", "on", "caught 404, finally"]
    );
    assert_eq!(backend.targets(), ["/once", "/flaky", "/flaky", "/flaky", "/gone"]);
}

#[test]
fn endless_recursion_meets_a_limit_that_nothing_catches() {
    let routes = tool("t", "readOnlyHint: true", "to: direct:again")
        + r#"- from: {uri: "direct:again", steps: [doTry: {steps: [to: "direct:again"], doCatch: [{steps: [to: "direct:again"]}]}]}"#;
    let (world, _) = World::running(&routes, "--prop camel.ai.max-route-depth=250");
    says(world.call("t", json!({}))["text"].clone(), "camel.ai.max-route-depth");
}

#[test]
fn a_timer_fires_as_often_as_it_is_told() {
    let backend = Backend::new();
    let routes = format!(
        r#"- from: {{uri: "timer:t?period=1&delay=0&repeatCount=3", steps: [toD: "{}/${{header.CamelTimerCounter}}"]}}"#,
        backend.url
    );
    let (world, _) = World::running(&routes, "");
    until("it has fired", || backend.count() == 3);
    world.ok("stop");
    assert_eq!(backend.targets(), ["/1", "/2", "/3"]);
}

#[test]
fn a_program_runs_beside_its_route_file_and_is_ended_at_its_timeout() {
    let world = World::new();
    world.write("tools/notes.txt", "beside");
    let routes = tool("cat", "", r#"setBody: {constant: "stdin,"}, to: "exec:cat?args=- notes.txt""#)
        + &tool("fails", "readOnlyHint: true", r#"to: "exec:cat?args=missing&exitValues=0""#)
        + &tool("hangs", "", r#"to: "exec:sleep?args=600&timeout=50""#);
    world.write("tools/app.yaml", routes);
    world.start("tools/app.yaml");
    assert_eq!(world.text("cat", json!({})), "stdin,beside");
    says(world.call("fails", json!({}))["text"].clone(), "`cat` exited with 1");
    world.park("hangs", json!({}));
}

#[test]
fn json_text_is_measured_before_it_is_parsed() {
    let steps = [
        "unmarshal: {json: {}}",
        "convertBodyTo: List",
        "setBody: {jsonpath: '$[0]'}",
        "setBody: {simple: '${body[0]}'}",
        "split: {simple: '${body}', steps: [stop]}",
    ];
    let route = |(index, step)| {
        let steps = format!("setBody: {{header: v}}, {step}, setBody: {{constant: parsed}}");
        tool(&format!("t{index}"), "parameter.v: string, readOnlyHint: true", &steps)
    };
    let routes: String = steps.into_iter().enumerate().map(route).collect();
    let (world, _) = World::running(&routes, "--prop camel.ai.max-json-values=100");
    let list = |length| json!({"v": json!(vec![0; length]).to_string()});
    for name in (0..steps.len()).map(|index| format!("t{index}")) {
        assert_eq!(world.text(&name, list(99)), "parsed");
        says(world.call(&name, list(100))["text"].clone(), "camel.ai.max-json-values");
    }
}
