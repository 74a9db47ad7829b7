use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::*;

/// `true`, `false`, or why it is undecided.
fn test(source: &str, arguments: &Value) -> String {
    let tool = Subject { name: "pay".into(), tags: vec!["money".into()], writes: true };
    let scope = Scope {
        tool: &tool,
        is_destructive: false,
        caller: &Caller { roles: vec!["clerk".into()], ..Caller::default() },
        arguments: arguments.as_object().unwrap(),
        now: "2027-07-02T22:30:00Z".parse().unwrap(),
        history: None,
    };
    match Condition::compile(source).unwrap_or_else(|problem| panic!("{source}: {problem}")).test(scope) {
        Ok(answered) => answered.holds.to_string(),
        Err(Undecided::Because(why)) => why,
        Err(Undecided::WithoutHistory) => "history".into(),
    }
}

#[test]
fn these_hold() {
    let arguments: Value = serde_json::from_str(
        r#"{"a": 0.1, "b": 0.2, "near": 99.999999999999999999, "big": 9007199254740993, "text": "Ab,c", "none": null,
            "lines": [{"price": 1.10}, {"price": 2}], "x-y": {"k": [1]}}"#,
    )
    .unwrap();
    for source in [
        "args.a + args.b == 0.3",
        "args.near < 100 && 100 > args.near",
        "args.big != 9007199254740992 && args.big % 2 == 1",
        "args.near == double('99.999999999999999999')",
        "7 / 2 == 3.5 && int(-3.9) == -3 && int('12') == 12u",
        "args.lines.map(l, l.price).sum() == 3.1",
        "args.lines.all(l, l.price > 1) && args.lines.exists_one(l, l.price == 2)",
        "args.lines.filter(l, args.lines.exists(m, m.price > l.price)).size() == 1",
        "args['x-y'] == {'k': [1.0]} && 'k' in args['x-y'] && args['x-y'].all(key, key == 'k')",
        "has(args.none) && args.none == null && !has(args.other) && !has(caller.conversation)",
        "args.text.lowerAscii().split(',')[1] == 'c' && args.text.matches('^A') && size(args.text) == 4",
        "string(args.lines[0]).contains('price') && args.text + '!' in ['Ab,c!']",
        "tool.writes && !tool.destructive && 'money' in tool.tags && 'clerk' in caller.roles",
        "caller.principal == 'anonymous' ? tool.name.startsWith('p') : false",
        "now.getHours() == 22 && now.getHours('+02:00') == 0 && now.getDayOfWeek('+02:00') == 6 && now.getMonth() == 6",
        "now - timestamp('2027-07-02T22:00:00Z') == duration('30m')",
        // One side that settles it is enough, wherever it stands.
        "args.other > 1 || true",
        "!(args.other > 1 && false)",
        "!(false && seen('web'))",
    ] {
        assert_eq!(test(source, &arguments), "true", "{source}");
    }
}

#[test]
fn what_cannot_be_told_is_undecided() {
    let arguments = json!({"text": "100", "list": [1, "a"], "none": null});
    for (source, why) in [
        ("args.other > 1", "`other` is missing"),
        ("args.text == 100", "it compares a text with a number"),
        ("args.text != 100", "it compares a text with a number"),
        ("args.none < 1", "it compares null with a number"),
        ("2 in args.list", "it compares a number with a text"),
        ("args.list.all(it, it > 0)", "it compares a text with a number"),
        ("args.list[2] == 1", "a list has no such item"),
        ("1 / 0 == 1", "it divides by zero"),
        ("args.text", "a text stands where true or false is needed"),
        ("args.other > 1 || seen('web')", "history"),
    ] {
        assert_eq!(test(source, &arguments), why, "{source}");
    }
}

#[test]
fn no_call_makes_a_condition_take_long() {
    let arguments: Value = json!({"many": vec![1; 5000], "long": "x".repeat(1 << 20), "huge": "1e999".parse::<serde_json::Number>().unwrap()});
    for source in [
        "args.many.all(a, args.many.all(b, args.many.all(c, true)))",
        "args.many.exists(a, args.many.exists(b, args.other))",
        "args.many.all(a, !args.long.contains('y'))",
        "args.many.map(a, args.long + args.long).size() > 0",
        "args.many.all(a, string(args) != '')",
        "args.many.all(a, has(args.many))",
        "args.long.split('').size() > 0",
    ] {
        assert_eq!(test(source, &arguments), "it takes more than 1000000 steps", "{source}");
    }
    assert_eq!(
        test("args.huge * args.huge * args.huge * args.huge > 0", &arguments),
        "a result is out of range"
    );
}

#[test]
fn a_fault_names_its_cause() {
    let deep = format!("{}1{} == 1", "(".repeat(2000), ")".repeat(2000));
    let long = format!("{}1 == 1", "1 + ".repeat(2000));
    for (source, words) in [
        ("arg.amount > 1", "did you mean `args`?"),
        ("tool.write", "did you mean `tool.writes`?"),
        ("insde(args.path, '/a')", "did you mean `inside`?"),
        ("inside(args.path, 'src')", "must start with `/`"),
        ("host()", "cannot take 0 value(s)"),
        ("args.a >", "this is not CEL at character"),
        ("args.a.matches('(')", "unclosed group"),
        ("args.a.matches(args.b)", "a pattern in quotes"),
        ("seen(args.label)", "a label must be a text"),
        ("ran('a', args)", "is written as"),
        ("args.a > 99.999999999999999999", "too many digits"),
        ("now.getHours('Europe/Olso') > 1", "no time zone"),
        (" ", "empty"),
        (&deep, "not CEL"),
        (&long, ""),
    ] {
        let problem = Condition::compile(source).unwrap_err();
        assert!(problem.contains(words), "{source}: {problem}");
    }
}

#[test]
fn a_host_is_the_one_that_would_be_reached() {
    for (address, host) in [
        ("https://Docs.Example.com./a?b=c@d", "docs.example.com"),
        ("https://good.example@evil.example/", "evil.example"),
        ("https://user:pw@good.example:8443", "good.example"),
        ("good.example/path", "good.example"),
        ("ann@Good.example", "good.example"),
        ("http://0x7f.1/", "127.0.0.1"),
        ("http://[::ffff:10.0.0.1]/", "10.0.0.1"),
        ("git://b\u{fc}cher.example", "xn--bcher-kva.example"),
        ("http://evil%2Eexample", "evil.example"),
    ] {
        assert_eq!(host::of(address).as_deref(), Ok(host), "{address}");
    }
    for address in [
        "https://good.example\\@evil.example",
        "https://good.example#@evil.example",
        "https://good.exa\tmple",
        "a@evil.example,b@good.example",
        "evil.example,b@good.example",
        "good.example/@evil.example",
        "evil.example?x=https://good.example",
        "file:///etc/passwd",
        "mailto:a@good.example",
        "//good.example",
        "",
    ] {
        assert!(host::of(address).is_err(), "{address}");
    }
}

#[test]
fn a_path_is_inside_where_it_leads() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| format!("{}/{path}", root.path().display());
    ["src/deep", "other"].iter().for_each(|folder| std::fs::create_dir_all(at(folder)).unwrap());
    symlink("../other", at("src/out")).unwrap();
    symlink("../new.txt", at("src/dangling")).unwrap();
    symlink("src/deep", at("in")).unwrap();
    symlink("loop", at("src/loop")).unwrap();
    let is_inside = |path: &str| path::is_inside(path, &at("src"), Some(&at(""))).ok();

    for path in ["src", "src/a.py", "src/new/new/a.py", "./src/deep/../a.py", "in/a.py", &at("src//a.py")] {
        assert_eq!(is_inside(path), Some(true), "{path}");
    }
    for path in
        ["src/../b.py", "srcs/a.py", "src/out/a.py", "src/dangling", "src/new/../out/a.py", "/etc/passwd"]
    {
        assert_eq!(is_inside(path), Some(false), "{path}");
    }
    for path in [
        "src/out/../a.py",
        "in/../a.py",
        "src/loop",
        "/proc/self/cwd/a",
        "~/src/a.py",
        "file:///etc",
        " /etc",
        "src\\..\\a",
        "",
    ] {
        assert_eq!(is_inside(path), None, "{path}");
    }
    assert!(path::is_inside("src/a.py", &at("src"), None).is_err());
    assert_eq!(path::is_inside(&at("src/deep/a.py"), &at("in"), None), Ok(true));
}
