//! Everything that is wrong with a file is reported in one go, with its line.

use insta::assert_snapshot;

use crate::harness::World;

#[test]
fn every_fault_is_named_with_its_line_and_the_nearest_word() {
    let world = World::new();
    world.write(
        "bad.yaml",
        r#"- route:
    from:
      uri: ai-tool:refund
      parameters:
        destructivHint: true
        parameter.amount: numbr
        approval: "${header.amount}>500"
        compensation: direct:undo
        timeout: soon
      steps:
        - setBdy: {constant: x}
        - setBody: {simple: "${hedaer.id}"}
        - setBody: {groovy: "1"}
        - setHeader: {nme: x, constant: y}
        - to: kafka:orders
        - to: "http://localhost/${header.id}"
        - toD: "http://${header.host}/x"
        - toD: "${header.uri}"
        - to: "http://localhost?throwExceptionOnFailur=false&proxyAuthPassword=s3cret"
        - to: "{{payments.url}}"
        - to: direct:udno
        - toD: "exec:sh?args=-c 'echo ${header.id}'"
        - to: sql:select 1
        - log: one
          to: log:two
- from: {uri: "direct:undo"}
- from: {uri: "direct:undo"}
- rest: {}
"#,
    );
    world.write("tabs.yaml", "- from:\n\turi: direct:a\n");
    world.write("twice.yaml", "- from:\n    uri: direct:a\n    uri: direct:b\n");
    world.write("latin.yaml", b"# ok\n# caf\xe9\n");
    world.write("empty.yaml", "");
    let lines = [
        "validate bad.yaml --prop camel.ai.stroe=memory",
        "validate tabs.yaml twice.yaml latin.yaml empty.yaml missing.yaml",
    ];
    assert_snapshot!(world.transcript(&lines), @r#"
    $ cameleer validate bad.yaml --prop camel.ai.stroe=memory
    error: bad.yaml:5: unknown tool option `destructivHint` (did you mean `destructiveHint`?)
    error: bad.yaml:6: `parameter.amount`: expected string, integer, number, boolean, object or array, found `numbr` (did you mean `number`?)
    error: bad.yaml:7: `approval`: `${header.amount}>500` is not a condition: write `${...} == 'text'`, with spaces around the operator
    error: bad.yaml:9: `timeout`: expected a duration such as 500ms, 30s or 1h15m, of at most 100 years, found `soon`
    error: bad.yaml:11: the step `setBdy` is not supported (did you mean `setBody`?)
    error: bad.yaml:12: in `${hedaer.id}`: there is no function `hedaer`; did you mean `header`?
    error: bad.yaml:13: the language `groovy` is not supported (use simple, constant, header, exchangeProperty, variable, jsonpath, tokenize)
    error: bad.yaml:14: unknown `setHeader` key `nme` (did you mean `name`?)
    error: bad.yaml:15: the component `kafka` is not supported (the components are ai-prompt, ai-resource, ai-tool, langchain4j-tools, spring-ai-tools, direct, exec, file, http, https, log, mock, openai, llm, azure-openai, anthropic, gemini, google-vertexai, aws-bedrock, platform-http, sql, timer)
    error: bad.yaml:16: `to` does not fill in the `${...}` in the path (use `toD`)
    error: bad.yaml:17: a value cannot be a part of the host
    error: bad.yaml:18: a value cannot choose the component or the host (write them out; a step that sets `CamelHttpUri` can take a whole address from a value)
    error: bad.yaml:19: the `http:` option `proxyAuthPassword` is not supported (`CamelHttpQuery` can send a query parameter of that name)
    error: bad.yaml:19: the `http:` option `throwExceptionOnFailur` is not supported (did you mean `throwExceptionOnFailure`?)
    error: bad.yaml:20: the property `payments.url` is not set (set it in application.properties, or with --prop)
    error: bad.yaml:21: no route consumes `direct:udno` (did you mean `undo`?)
    error: bad.yaml:22: `exec:` would run a value as code (pass it as an argument after the script: -c 'grep -- "$1" notes' sh ${header.word})
    error: bad.yaml:23: `sql:` has no database (set spring.datasource.url, or the option dataSource, to a JDBC address such as jdbc:sqlite:shop.db)
    error: bad.yaml:25: `to` stands beside `log` (indent it under `log`, or start a new item with `-`)
    error: bad.yaml:27: two routes consume `direct:undo`
    error: bad.yaml:28: `rest` is not supported at the top of a file (a file is a list of route, from, onException, errorHandler, beans)
    error: --prop: unknown property `camel.ai.stroe` (did you mean `camel.ai.store`?)
    [exit 1]
    $ cameleer validate tabs.yaml twice.yaml latin.yaml empty.yaml missing.yaml
    error: empty.yaml: it holds no routes (`cameleer init FILE` writes an example)
    error: latin.yaml: cannot read it: line 2 is not UTF-8: save the file as UTF-8
    error: missing.yaml: cannot read it: No such file or directory (os error 2)
    error: tabs.yaml:2: this is not valid YAML: tabs disallowed within this context (block indentation)
    error: twice.yaml:3: the key `uri` stands twice
    [exit 1]
    "#);
    assert_eq!(world.run("run bad.yaml --background").err, world.run("validate bad.yaml").err);
}

#[test]
fn nesting_and_alias_bombs_meet_a_limit() {
    let world = World::new();
    world.write("deep.yaml", "- ".repeat(100_000));
    world.run("validate deep.yaml").fails(1, "camel.ai.max-yaml-depth");
    let levels = (1..30).map(|level| format!("- &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)));
    world.write("bomb.yaml", "- &a0 x\n".to_owned() + &levels.collect::<String>());
    world.run("validate bomb.yaml").fails(1, "camel.ai.max-yaml-alias-size");
}

#[test]
fn a_message_names_the_cause_and_nothing_else() {
    let world = World::new();
    world.write(
        "filter.yaml",
        "- from: {uri: 'direct:a', steps: [filter: {simple: '${body}', steps: [lgo: x]}]}\n",
    );
    world.write("k8s.yaml", "apiVersion: v1\nkind: Service\n");
    world.write("openapi.yaml", "openapi: 3.1.0\ninfo: {title: Shop}\npaths: {}\n");
    world.write("space1.yaml", "- route:\n    id:\u{a0}a\n    from: {uri: 'direct:b'}\n");
    world.write("space2.yaml", "- from:\n    uri: direct:c\n    steps:\n      - log:\u{a0}hello\n");
    world.write("space3.yaml", "- from:\n    uri\u{a0}: direct:d\n");
    world.write("name.test.yaml", "- test:\n    name:\n    routes: []\n    steps: []\n");
    world.write("space.test.yaml", "- test:\n    name:\u{a0}a\n    routes: []\n");
    let lines = ["validate filter.yaml k8s.yaml openapi.yaml space1.yaml space2.yaml space3.yaml", "test ."];
    assert_snapshot!(world.transcript(&lines), @r"
    $ cameleer validate filter.yaml k8s.yaml openapi.yaml space1.yaml space2.yaml space3.yaml
    error: filter.yaml:1: the step `lgo` is not supported (did you mean `log`?)
    error: k8s.yaml:1: this is a Kubernetes resource, not a route file (of those, only an `Integration` with its routes under `spec.flows` is read)
    error: openapi.yaml:1: this is an OpenAPI description, not a route file (publish its operations with `--openapi FILE`)
    error: space1.yaml:2: a no-break space stands where YAML needs an ordinary one (type the space again)
    error: space2.yaml:4: a no-break space stands where YAML needs an ordinary one (type the space again)
    error: space3.yaml:2: a no-break space stands where YAML needs an ordinary one (type the space again)
    [exit 1]
    $ cameleer test .
    error: ./name.test.yaml:2: the test's `name` is empty (say what the test shows)
    error: ./space.test.yaml:2: a no-break space stands where YAML needs an ordinary one (type the space again)
    [exit 1]
    ");
}
