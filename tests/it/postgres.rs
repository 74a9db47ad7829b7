//! What needs a PostgreSQL server. `tests/with-postgres` starts one, and names it in `CAMELEER_TEST_POSTGRES`.

use serde_json::json;

use crate::harness::postgres::{Cluster, Proxy};
use crate::harness::{Mcp, Ran, World, says, tool};
use crate::sql::{Database, FAIL, fails, number, reader, sql, writer};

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
    let arguments = "parameter.id: integer, parameter.paid: number, parameter.day: string, parameter.tags: array, parameter.facts: object";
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
    let (world, app) = World::running(
        &routes,
        &format!("--mcp --prop spring.datasource.url={}", server().replace("postgres:", "jdbc:postgresql:")),
    );
    let whole = json!({"id": 1, "paid": number("12345678901234567890.12"), "day": "2030-01-31", "tags": ["a\"b", null, ""], "facts": {"n": 1}});
    assert_eq!(
        [whole.clone(), json!({"id": 2, "paid": number("10.50")})]
            .map(|row| Mcp::at(&app.url).call("add", row)["content"][0]["text"].clone()),
        ["1", "1"]
    );
    says(world.call("add", json!({"id": 1}))["text"].clone(), "duplicate key");
    let sparse = json!({"id": 2, "paid": number("10.50"), "day": null, "tags": null, "facts": null});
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
fn a_lost_connection_is_an_unknown_outcome_only_during_the_commit() {
    let cluster = Cluster::start();
    cluster.sql("create table t (id int)");
    let proxy = Proxy::to(&cluster);
    let routes =
        writer("dies", &[sql("insert into t values (1); select pg_terminate_backend(pg_backend_pid())")])
            + &writer("commits", &[sql("insert into t values (2)")]);
    let (world, _) = World::running(&routes, &format!("--prop spring.datasource.url={}", proxy.address));
    fails(world.call("dies", json!({})), "terminating connection");
    proxy.cut_the_commit_after("insert into t values (2)");
    world.park("commits", json!({}));
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn a_write_by_any_means_is_not_repeated_after_a_failure() {
    let database = Database::postgres();
    database.run(
        "create function pay() returns int language sql as 'insert into t (id) values (1) returning id';
        create procedure pay_and_fail() language plpgsql as $$ begin insert into t (id) values (5); commit; raise 'no'; end $$",
    );
    database.assert_are_writes(&[
        "select pay()",
        "do $do$ begin insert into t (id) values (2); end $do$",
        "with new as (insert into t (id) values (3) returning id) select id from new",
        "with new as (insert into t (id) values (4)) select 1 where false",
        "call pay_and_fail()",
        "create index concurrently on t (name)",
        "notify somebody",
    ]);
    assert_eq!(database.ids(), "1,2,3,4,5");

    let routes = writer("reads", &[sql("do $$ begin perform 'insert'; end $$"), FAIL.into()]);
    fails(database.serve(&routes).0.call("reads", json!({})), "on purpose");
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn every_kind_of_statement_gives_its_rows() {
    let database = Database::postgres();
    database.run(
        "create type mood as enum ('glad');
        create procedure twice(n int, out doubled int, out how mood) language sql as $$ select n * 2, 'glad'::mood $$",
    );
    let cases = [
        ("show server_encoding", json!([{"server_encoding": "UTF8"}])),
        ("explain (costs off) select :#id", json!([{"QUERY PLAN": "Result"}])),
        ("call twice(:#id, null, null)", json!([{"doubled": 14, "how": "glad"}])),
        (
            "with new as (insert into t values (:#id, :#name) returning *) select *, array[1.10, null] as list from new",
            json!([{"id": 7, "name": null, "list": [number("1.10"), null]}]),
        ),
        ("with one as (select 8 as id) insert into t select id from one returning id", json!([{"id": 8}])),
        (
            "select id from t where (:#name is null or name = :#name) order by id",
            json!([{"id": 7}, {"id": 8}]),
        ),
        (
            "select json_build_object('name', :#name) as built, 'glad'::mood",
            json!([{"built": {"name": null}, "mood": "glad"}]),
        ),
        (r"select E'\';#' as a, $x$';#$x$ as b /* /* ; */ # */", json!([{"a": "';#", "b": "';#"}])),
        (
            "create function f() returns int begin atomic select 1; select case when true then 2 end; end; select f()",
            json!([{"f": 2}]),
        ),
    ];
    let tools = cases.iter().enumerate().map(|(index, (text, _))| writer(&format!("t{index}"), &[sql(text)]));
    let (world, _) = database.serve(&tools.collect::<String>());
    for (index, (text, rows)) in cases.iter().enumerate() {
        let reply = world.call(&format!("t{index}"), json!({"id": 7}));
        assert_eq!(reply["structured"], *rows, "{text}: {reply}");
    }
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn a_session_keeps_its_settings_for_one_route_and_no_other() {
    let database = Database::postgres();
    database.run(
        "create function leave() returns void language plpgsql as $$ begin
            perform set_config('work_mem', '77kB', false), pg_advisory_lock(7);
            create temp table mine (id int); listen news; set role pg_monitor;
        end $$",
    );
    let look = sql(
        "select current_setting('work_mem') as memory, current_user::text as who, to_regclass('mine')::text as temporary,
        (select count(*) from pg_listening_channels()) + (select count(*) from pg_prepared_statements where from_sql)
            + (select count(*) from pg_locks where locktype = 'advisory' and objid = 7) as held",
    );
    let routes = writer("leaves", &[sql("select leave()")])
        + &writer("prepares", &[sql("do $$ begin execute 'prepare mine as select 1'; end $$")])
        + &writer("sets", &[sql("set work_mem = '88kB'"), look.clone()])
        + &reader("looks", &[look]);
    let (world, _) = database.serve(&routes);
    let clean = world.text("looks", json!({}));
    for leaves in ["leaves", "prepares", "sets"] {
        let own = world.text(leaves, json!({}));
        assert_eq!(own.contains("88kB"), leaves == "sets");
        assert_eq!(world.text("looks", json!({})), clean, "after {leaves}");
    }
}

/// Calls a tool that selects `what` through `address`.
fn select_through(world: &World, address: &str, what: &str) -> String {
    world.write("app.camel.yaml", reader("t", &[sql(&format!("select {what}?outputType=SelectOne"))]));
    world.start(&format!("app.camel.yaml --prop 'spring.datasource.url={address}'"));
    let reply = world.call("t", json!({}));
    world.ok("stop");
    reply["text"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn the_parameters_of_jdbc_and_libpq_are_obeyed_or_refused() {
    let world = World::on_sqlite();
    let address = server().replace("postgres:", "jdbc:postgresql:");
    let parameters = "connectTimeout=10&socketTimeout=30&tcpKeepAlive=true&targetServerType=preferSecondary&prepareThreshold=0\
        &currentSchema=a,+b&options=-c+work_mem=99kB&ApplicationName=My+shop&readOnly=true&gssencmode=disable";
    let settings = "string_agg(current_setting(name), '|') from unnest(array['statement_timeout', 'search_path', 'work_mem', \
        'application_name', 'transaction_read_only']) as name";
    assert_eq!(
        select_through(&world, &format!("{address}?{parameters}"), settings),
        "30s|a, b|99kB|My shop|on"
    );
    for (parameter, named) in [
        ("sslcrl=x", "sslcrl"),
        ("gssencmode=require", "gssencmode"),
        ("sslmode=no", "sslmode"),
        ("readOnly=true&targetServerType=primary", "readOnly"),
    ] {
        world
            .run(&format!("validate app.camel.yaml --prop spring.datasource.url={address}?{parameter}"))
            .fails(1, named);
    }
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn certificates_are_taken_and_checked_as_the_address_says() {
    let cluster = Cluster::start();
    let mut world = World::on_sqlite();
    let folder = &cluster.folder;
    let shell = |world: &World, script: &str| {
        let ran = Ran::from(world.program("sh").args(["-ec", script]).current_dir(folder).output().unwrap());
        assert_eq!(ran.code, 0, "{ran:?}");
    };
    let certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
    cluster.sql("create role carded login");
    shell(
        &world,
        &format!(
            "{certify} -subj /CN=carded -keyout client.key -out client.crt -CA root.pem -CAkey root.key
            openssl pkcs8 -topk8 -nocrypt -in client.key -outform DER -out client.pk8
            {certify} -subj /CN=localhost -keyout own.key -out own.crt
            echo \"ssl_ca_file = '{folder}/root.pem'\" >>data/postgresql.conf
            printf '%s\\n' 'hostssl all carded all cert' 'host all cameleer all trust' >data/pg_hba.conf"
        ),
    );
    cluster.control("restart");
    let uses_tls = |world: &World, address: &str, query: &str| {
        select_through(
            world,
            &format!("{address}?{query}"),
            "ssl from pg_stat_ssl where pid = pg_backend_pid()",
        )
    };
    let by_number = &cluster.address;
    let by_name = &by_number.replace("127.0.0.1", "localhost");
    let carded = &by_number.replace("cameleer@", "carded@");
    let root = format!("sslrootcert={folder}/root.pem");

    assert_eq!(uses_tls(&world, by_number, "sslmode=allow"), "true");
    assert_eq!(uses_tls(&world, by_name, &format!("{root}&sslmode=verify-ca")), "true");
    says(uses_tls(&world, by_name, &root), "certificate");
    for key in ["client.key", "client.pk8"] {
        assert_eq!(
            uses_tls(&world, carded, &format!("{root}&sslcert={folder}/client.crt&sslkey={folder}/{key}")),
            "true"
        );
    }
    says(uses_tls(&world, carded, &root), "client certificate");
    says(uses_tls(&world, by_number, "sslrootcert=system"), "certificate");
    world.variables.push(("SSL_CERT_FILE".into(), format!("{folder}/root.pem")));
    assert_eq!(uses_tls(&world, by_number, "sslrootcert=system"), "true");

    shell(&world, "cat own.key >data/server.key; cat own.crt >data/server.crt");
    cluster.control("restart");
    let own = format!("sslrootcert={folder}/own.crt");
    assert_eq!(uses_tls(&world, by_number, &own), "true");
    assert_eq!(uses_tls(&world, by_name, &format!("{own}&sslmode=verify-full")), "true");
    says(uses_tls(&world, by_number, &format!("{own}&sslmode=verify-full")), "certificate");
    says(uses_tls(&world, by_number, &root), "certificate");
}
