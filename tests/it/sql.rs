//! The `sql:` component: transactions, pooled connections and cancelled queries. Most tests run on both databases.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::postgres::{fresh_database, psql};
use crate::harness::{Backend, Mcp, Process, World, eventually, says, tool, until};

pub(crate) const FAIL: &str =
    "throwException: {exceptionType: java.lang.IllegalStateException, message: on purpose}";
const SAVED: &str = "setBody: {constant: saved}";
const ARGUMENTS: &str =
    "parameter.id: integer, parameter.name: string, parameter.ids: array, parameter.n: number";

/// A query that no machine finishes, and that needs no memory.
const ENDLESS: &str =
    "with recursive n (i) as (select 1 union all select i from n) select max(i) as endless from n";

/// A database with the table `t (id, name)`, which a test can look at from outside.
pub(crate) enum Database {
    Sqlite(TempDir),
    Postgres(String),
}

impl Database {
    fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap()).with_table()
    }

    pub(crate) fn postgres() -> Self {
        Self::Postgres(fresh_database().expect("run this through tests/with-postgres")).with_table()
    }

    fn with_table(self) -> Self {
        self.run("create table t (id integer primary key, name text)");
        self
    }

    fn open(folder: &TempDir) -> rusqlite::Connection {
        let connection = rusqlite::Connection::open(folder.path().join("app.db")).unwrap();
        connection.busy_timeout(std::time::Duration::from_mins(1)).unwrap();
        connection
    }

    pub(crate) fn run(&self, statements: &str) {
        match self {
            Self::Sqlite(folder) => Self::open(folder).execute_batch(statements).unwrap(),
            Self::Postgres(address) => drop(psql(address, &["-c", statements])),
        }
    }

    fn select(&self, query: &str) -> String {
        match self {
            Self::Sqlite(folder) => Self::open(folder).query_row(query, [], |row| row.get(0)).unwrap(),
            Self::Postgres(address) => psql(address, &["-Atc", query]).trim().into(),
        }
    }

    /// The ids that have been committed.
    pub(crate) fn ids(&self) -> String {
        self.select("select coalesce(string_agg(cast(id as text), ',' order by id), '') from t")
    }

    /// Whether [`ENDLESS`] is running, in a transaction that has written.
    fn runs_endless(&self) -> bool {
        match self {
            Self::Sqlite(folder) => {
                let connection = Self::open(folder);
                connection.busy_timeout(std::time::Duration::ZERO).unwrap();
                connection.execute_batch("begin immediate; rollback").is_err()
            }
            Self::Postgres(_) => {
                let others = "datname = current_database() and pid <> pg_backend_pid()";
                self.select(&format!(
                    "select count(*) from pg_stat_activity where {others} and query like '%endless%'"
                )) != "0"
            }
        }
    }

    pub(crate) fn serve(&self, routes: &str) -> (World, Process) {
        let address = match self {
            Self::Sqlite(folder) => format!("jdbc:sqlite:{}/app.db", folder.path().display()),
            Self::Postgres(address) => address.clone(),
        };
        World::running(routes, &format!("--mcp --prop spring.datasource.url={address}"))
    }

    /// Asserts that after each statement a failure waits for a person, however often the call is made.
    pub(crate) fn assert_are_writes(&self, statements: &[&str]) {
        let route = |(index, text): (usize, &&str)| writer(&format!("t{index}"), &[sql(text), FAIL.into()]);
        let (world, _) = self.serve(&statements.iter().enumerate().map(route).collect::<String>());
        for (index, text) in statements.iter().enumerate().flat_map(|case| [case; 2]) {
            let reply = world.call(&format!("t{index} --call-id call-{index}"), json!({}));
            assert_eq!(reply["status"], "approval-required", "{text}: {reply}");
        }
    }
}

pub(crate) fn sql(text: &str) -> String {
    format!("to: {}", json!(format!("sql:{text}")))
}

pub(crate) fn writer(name: &str, steps: &[String]) -> String {
    tool(name, ARGUMENTS, &steps.join(", "))
}

pub(crate) fn reader(name: &str, steps: &[String]) -> String {
    tool(name, &format!("{ARGUMENTS}, readOnlyHint: true"), &steps.join(", "))
}

fn insert() -> String {
    sql("insert into t (id) values (:#id)")
}

fn catching(steps: &[String]) -> String {
    format!(
        "doTry: {{steps: [{}], doCatch: [{{exception: [java.lang.Exception], steps: [log: caught]}}]}}",
        steps.join(", ")
    )
}

pub(crate) fn number(digits: &str) -> Value {
    serde_json::from_str(digits).unwrap()
}

/// Asserts a plain failure, which a retry would run again.
#[track_caller]
pub(crate) fn fails(reply: Value, words: &str) {
    assert_eq!(reply["status"], "error", "{reply}");
    says(reply["text"].clone(), words);
}

macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {
            $(#[test]
            fn $test() {
                super::$test(&super::Database::sqlite());
            })*
        }

        mod on_postgres {
            $(#[test]
            #[ignore = "needs a PostgreSQL server"]
            fn $test() {
                super::$test(&super::Database::postgres());
            })*
        }
    };
}

on_both_databases!(
    a_transaction_is_saved_only_by_its_commit,
    a_transaction_is_its_routes_alone,
    a_failed_statement_spoils_its_transaction_up_to_a_savepoint,
    a_step_takes_effect_whole_or_not_at_all,
    the_items_of_a_split_share_a_transaction_or_have_their_own,
    a_query_stops_at_its_timeout,
    a_query_stops_when_it_is_cancelled,
    a_query_stops_when_its_result_is_too_large,
    no_value_reaches_the_log_in_an_error,
    a_number_is_kept_to_the_digit_or_refused,
    no_row_or_column_is_lost_in_silence,
);

fn a_transaction_is_saved_only_by_its_commit(database: &Database) {
    let refuse = "setHeader: {name: CamelAiToolIsError, constant: true}, setBody: {constant: no stock}";
    let count = "setBody: {header: CamelSqlUpdateCount}";
    let routes = writer("throws", &[sql("begin"), insert(), FAIL.into()])
        + &writer("forgets", &[sql("begin"), insert(), SAVED.into()])
        + &writer("refuses", &[sql("begin"), insert(), refuse.into()])
        + &writer("undoes", &[sql("begin"), insert(), sql("rollback"), FAIL.into()])
        + &writer("breaks", &[sql("begin; insert into t (id) values (:#id); select * from nowhere; commit")])
        + &writer("commits", &[sql("begin"), insert(), sql("commit"), count.into()])
        + &writer("inserts", &[insert()]);
    let (world, _) = database.serve(&routes);
    let failing = [
        ("throws", "on purpose"),
        ("forgets", "without `commit`"),
        ("refuses", "no stock"),
        ("undoes", "on purpose"),
        ("breaks", "nowhere"),
    ];
    for (id, (name, words)) in failing.into_iter().enumerate() {
        fails(world.call(name, json!({"id": 99})), words);
        world.text("inserts", json!({"id": id}));
    }
    assert_eq!(world.text("commits", json!({"id": 5})), "1");
    assert_eq!(database.ids(), "0,1,2,3,4,5");
}

fn a_transaction_is_its_routes_alone(database: &Database) {
    let (backend, gate) = Backend::held();
    let routes = writer("slow", &[sql("begin"), insert(), format!("to: {}", backend.url), sql("commit")])
        + &reader("count", &[sql("select count(*) from t?outputType=SelectOne")]);
    let (world, _) = database.serve(&routes);
    std::thread::scope(|scope| {
        scope.spawn(|| world.text("slow", json!({"id": 1})));
        until("the transaction is open", || backend.count() == 1);
        let seen_meanwhile = world.call("count", json!({}));
        gate.open();
        assert_eq!(seen_meanwhile["text"], "0");
    });
    assert_eq!(database.ids(), "1");
}

fn a_failed_statement_spoils_its_transaction_up_to_a_savepoint(database: &Database) {
    let again = || catching(&[insert()]);
    let routes = writer("ignores", &[sql("begin"), insert(), again(), sql("commit"), SAVED.into()])
        + &writer("goes_on", &[sql("begin"), insert(), again(), sql("insert into t (id) values (9)")])
        + &writer(
            "copes",
            &[sql("begin"), insert(), sql("savepoint s"), again(), sql("rollback to s"), sql("commit")],
        )
        + &writer("lone", &[sql("commit")]);
    let (world, _) = database.serve(&routes);
    fails(world.call("ignores", json!({"id": 1})), "it was rolled back");
    fails(world.call("goes_on", json!({"id": 2})), "roll it back first");
    world.text("copes", json!({"id": 3}));
    fails(world.call("lone", json!({})), "no transaction");
    assert_eq!(database.ids(), "3");
}

fn a_step_takes_effect_whole_or_not_at_all(database: &Database) {
    let routes = writer("two", &[sql("insert into t (id) values (:#id); insert into t values (1, ';')")])
        + &writer("one", &[sql("update t set name = 'all' returning id?outputType=SelectOne")])
        + &writer("none", &[sql("update t set name = 'none' where id = 0"), FAIL.into()]);
    let (world, _) = database.serve(&routes);
    world.text("two", json!({"id": 2}));
    fails(world.call("two", json!({"id": 3})), "onstraint");
    fails(world.call("one", json!({})), "found 2 rows");
    fails(world.call("none", json!({})), "on purpose");
    assert_eq!(database.ids(), "1,2");
    assert_eq!(database.select("select name from t where id = 1"), ";");
}

fn the_items_of_a_split_share_a_transaction_or_have_their_own(database: &Database) {
    let each = |steps: &[String]| {
        format!("split: {{header: ids, parallelProcessing: true, steps: [{}]}}", steps.join(", "))
    };
    let item = || sql("insert into t (id) values (:#${body})");
    let routes = writer("shared", &[sql("begin"), each(&[item()]), sql("commit")])
        + &writer("own", &[each(&[sql("begin"), item(), sql("commit")])])
        + &writer("forgets", &[each(&[sql("begin"), item()]), SAVED.into()]);
    let (world, _) = database.serve(&routes);
    world.text("shared", json!({"ids": [1, 2]}));
    assert_eq!(world.call("shared", json!({"ids": [3, 1, 4]}))["status"], "error");
    world.park("own", json!({"ids": [5, 1, 6]}));
    fails(world.call("forgets", json!({"ids": [7, 8]})), "without `commit`");
    assert_eq!(database.ids(), "1,2,5,6");
}

fn a_query_stops_at_its_timeout(database: &Database) {
    let endless = [sql("begin"), insert(), sql(ENDLESS), sql("commit")].join(", ");
    let routes = tool("reads", "readOnlyHint: true, timeout: 100ms", &sql(ENDLESS))
        + &tool("writes", "parameter.id: integer, timeout: 300ms", &endless)
        + &writer("inserts", &[insert()]);
    let (world, _) = database.serve(&routes);
    // More than there are connections.
    for _ in 0..11 {
        says(world.call("reads", json!({}))["text"].clone(), "timed out");
    }
    says(world.call("writes", json!({"id": 1}))["text"].clone(), "timed out");
    until("the queries have stopped", || !database.runs_endless());
    until("the call has ended", || world.json("tool calls")["calls"] == json!([]));
    assert_eq!(world.waiting(), [] as [Value; 0], "what was rolled back needs no person");
    world.text("inserts", json!({"id": 2}));
    assert_eq!(database.ids(), "2");
}

fn a_query_stops_when_it_is_cancelled(database: &Database) {
    let endless = [sql("begin"), insert(), sql(ENDLESS), sql("commit")].join(", ");
    let (world, _) = database.serve(&tool("writes", "parameter.id: integer, timeout: 0", &endless));
    std::thread::scope(|scope| {
        scope.spawn(|| world.call("writes", json!({"id": 1})));
        until("the query runs", || database.runs_endless());
        world.ok("tool disable writes --cancel");
    });
    until("the query has stopped", || !database.runs_endless());
    assert_eq!(database.ids(), "");
}

fn a_query_stops_when_its_result_is_too_large(database: &Database) {
    let flood =
        "with recursive n (i) as (select 1 union all select i from n) select :#name as endless from n";
    let (world, _) = database.serve(&writer("floods", &[sql("begin"), insert(), sql(flood), sql("commit")]));
    fails(world.call("floods", json!({"id": 1, "name": "x".repeat(100_000)})), "max-result-size");
    until("the query has stopped", || !database.runs_endless());
    assert_eq!(database.ids(), "");
}

fn no_value_reaches_the_log_in_an_error(database: &Database) {
    let statements: &[&str] = match database {
        Database::Sqlite(_) => {
            database.run("create trigger no before insert on t begin select raise(abort, 'not for' || upper(new.name)); end");
            &["select json_extract('{}', :#name)", "insert into t values (1, :#name)"]
        }
        Database::Postgres(_) => {
            database.run("create function no(name text) returns int language plpgsql as $$ begin raise 'not for%', upper(name); end $$");
            &[
                "select cast(:#name as int)",
                "select substr(:#name, 2)::json",
                "select :#name::regclass",
                "select no(:#name)",
                "insert into t values (1, :#name); select name::date from t",
                "create unique index on t (name); insert into t values (1, :#name), (2, :#name)",
            ]
        }
    };
    let route = |(index, text): (usize, &&str)| writer(&format!("t{index}"), &[sql(text)]);
    let (world, app) = database.serve(&statements.iter().enumerate().map(route).collect::<String>());
    for index in 0..statements.len() {
        for name in ["hunter2", "a\"hunter2' b"] {
            fails(world.call(&format!("t{index}"), json!({"name": name})), "SQL");
        }
    }
    let kept = (app.log() + &world.ok("audit export")).to_lowercase();
    assert!(kept.contains("not ***") && !kept.contains("unter2"), "{kept}");
}

/// Its digits without a point or the zeros that add nothing, and the power of ten that goes with them.
fn exact(number: &str) -> (String, i64) {
    let (plain, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    let sign = if whole.starts_with('-') { "-" } else { "" };
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let significant = digits.trim_end_matches('0');
    let power =
        power.parse::<i64>().unwrap() + (digits.len() - significant.len()) as i64 - fraction.len() as i64;
    (format!("{sign}{}", significant.trim_start_matches('0')), power)
}

fn a_number_is_kept_to_the_digit_or_refused(database: &Database) {
    database.run("create table n (spelt text, whole bigint, decimal numeric, money numeric(30, 2), float float8, small float4)");
    let columns = ["spelt", "whole", "decimal", "money", "float", "small"];
    let mut routes = reader("echo", &[sql("select :#n as n")]);
    for column in columns {
        routes += &writer(
            column,
            &[sql(&format!("insert into n ({column}) values (:#n) returning {column} as n"))],
        );
    }
    routes += &reader("find", &[sql("select spelt as n from n where spelt = :#n")]);
    routes += &writer("update", &[sql("update n set spelt = null, float = :#name where spelt is not null")]);
    let (world, app) = database.serve(&routes);
    let read_back = |tool: &str, digits: &str| {
        // A number may come twice, and is then meant twice.
        let meta = json!({"io.cameleer/toolCallId": fastrand::u64(..)});
        let params = json!({"name": tool, "arguments": {"n": number(digits)}, "_meta": meta});
        let result = Mcp::at(&app.url).try_request("tools/call", params).unwrap()["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true && !text.contains("would round") {
            let error_id = text.trim_end_matches('.').rsplit(' ').next().unwrap();
            let cause = eventually("the cause is logged", || {
                app.log().lines().find(|line| line.contains(error_id)).map(String::from)
            });
            assert!(cause.contains("out of range"), "{digits}: {cause}");
        }
        let cell = &result["structuredContent"][0]["n"];
        (!cell.is_null()).then(|| cell.to_string().replace('"', ""))
    };

    let has_decimals = matches!(database, Database::Postgres(_));
    for digits in ["89014103211118510720", "1.000000000000000001", "0.00000001"] {
        assert_eq!(read_back("spelt", digits).unwrap(), digits);
        // PostgreSQL refuses to compare text with a number.
        if matches!(database, Database::Sqlite(_)) {
            assert_eq!(read_back("find", digits).unwrap(), digits);
        }
        let fits = has_decimals || digits == "0.00000001";
        for tool in ["echo", "decimal"] {
            assert_eq!(read_back(tool, digits).as_deref(), fits.then_some(digits), "{tool}");
        }
    }
    assert_eq!(read_back("float", "0.00000001").unwrap(), "0.00000001");
    assert_eq!(read_back("whole", "9007199254740993").unwrap(), "9007199254740993");
    assert_eq!(read_back("float", "9007199254740993"), None);
    assert_eq!(read_back("money", "1.005").is_none(), has_decimals);
    fails(world.call("update", json!({"name": "1.000000000000000001"})), "`float` would round");

    let config =
        Config { cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let numbers = r"-?([1-9][0-9]{0,3}|[1-9][0-9]{14,21})(\.[0-9]{1,3}|\.[0-9]{12,20})?(e-?[1-9])?";
    let survives = |(digits, column): (String, &str)| {
        for kept in [read_back("echo", &digits), read_back(column, &digits)].into_iter().flatten() {
            prop_assert_eq!(exact(&kept), exact(&digits), "{} in {}", kept, column);
        }
        Ok(())
    };
    TestRunner::new(config).run(&(numbers, prop::sample::select(columns.to_vec())), survives).unwrap();
}

fn no_row_or_column_is_lost_in_silence(database: &Database) {
    database.run("insert into t values (1, 'Doe, Jo'), (2, null)");
    let routes = reader("others", &[sql("select id from t where id not in (:#in:ids) order by id")])
        + &reader("also", &[sql("select id from t where id in (2, :#in:ids)")])
        + &reader("pairs", &[sql("select a.id, b.id from t a join t b on a.id < b.id")])
        + &reader("by_body", &["setBody: {header: name}".into(), sql("select id from t where name = #")])
        + &reader("too_many", &["setBody: {header: ids}".into(), sql("select id from t where id = #")]);
    let (world, _) = database.serve(&routes);
    assert_eq!(world.text("others", json!({"ids": []})), r#"[{"id":1},{"id":2}]"#);
    assert_eq!(world.text("others", json!({"ids": [1]})), r#"[{"id":2}]"#);
    assert_eq!(world.text("others", json!({})), "[]");
    assert_eq!(world.text("also", json!({"ids": []})), r#"[{"id":2}]"#);
    assert_eq!(world.text("pairs", json!({})), r#"[{"id":1,"id_2":2}]"#);
    assert_eq!(world.text("by_body", json!({"name": "Doe, Jo"})), r#"[{"id":1}]"#);
    fails(world.call("too_many", json!({"ids": [1, 2]})), "is given 2");
}

#[test]
fn a_write_to_sqlite_by_any_means_is_not_repeated_after_a_failure() {
    let database = Database::sqlite();
    database.run(
        "create view v as select id from t;
        create trigger through instead of insert on v begin insert into t (id) values (new.id); end",
    );
    database.assert_are_writes(&[
        "insert into t (id) values (1) returning id",
        "insert into v values (2)",
        "with one as (select 3 as id) insert into t (id) select id from one",
        "create trigger other after delete on t begin select case when 1 then 2 end; select 3; end",
        "pragma user_version = 7",
        "pragma journal_mode = wal",
        "vacuum",
    ]);
    assert_eq!(database.ids(), "1,2,3");

    let routes =
        writer("reads", &[sql("create table if not exists t (id); pragma table_info(t)"), FAIL.into()]);
    fails(database.serve(&routes).0.call("reads", json!({})), "on purpose");
}

#[test]
fn a_connection_to_sqlite_keeps_its_state_for_one_route_and_no_other() {
    let look = sql(
        "select (select count(*) from temp.sqlite_schema) as temporary, last_insert_rowid() as id, foreign_keys from pragma_foreign_keys",
    );
    let leave = [
        sql("pragma foreign_keys = off; create table t (id integer primary key)"),
        sql("create temp table mine (id)"),
    ];
    let routes = writer("leaves", &[leave.join(", "), insert(), look.clone()])
        + &reader("looks", &[look])
        + &reader("finds", &[sql("select id from t")]);
    let (world, _) = World::running(&routes, "--prop spring.datasource.url=jdbc:sqlite::memory:");
    assert_eq!(world.text("leaves", json!({"id": 7})), r#"[{"temporary":1,"id":7,"foreign_keys":0}]"#);
    assert_eq!(world.text("looks", json!({})), r#"[{"temporary":0,"id":0,"foreign_keys":1}]"#);
    assert_eq!(world.text("finds", json!({})), r#"[{"id":7}]"#);
}

#[test]
fn each_control_header_is_obeyed_or_refused() {
    let set = |name: &str, value: Value| format!("setHeader: {{name: {name}, constant: {value}}}");
    let run_body = |text: &str| {
        format!("setBody: {{constant: {}}}, {}", json!(text), sql("x?useMessageBodyForSql=true"))
    };
    let refused = [
        ("CamelSqlRetrieveGeneratedKeys", sql("select 1")),
        ("CamelSqlGeneratedColumns", sql("select 1")),
        ("CamelSqlDataSource", sql("select 1")),
        ("CamelSqlParameters", sql("select :#id")),
        ("CamelSqlQuery", sql("commit")),
    ];
    let mut routes =
        reader(
            "query",
            &[set("CamelSqlQuery", json!("select ? as a")), "setBody: {header: id}".into(), sql("select 0")],
        ) + &reader(
            "listed",
            &[set("CamelSqlParameters", json!(["x", "y"])), run_body("select ? as a, # as b")],
        ) + &reader("named", &[set("CamelSqlParameters", json!({"id": "x"})), run_body("select :#id as a")]);
    for (header, step) in &refused {
        routes += &reader(header, &[set(header, json!(true)), step.clone()]);
    }
    let (world, _) = World::running(&routes, "--prop spring.datasource.url=jdbc:sqlite::memory:");
    assert_eq!(world.text("query", json!({"id": 7})), r#"[{"a":7}]"#);
    assert_eq!(world.text("listed", json!({})), r#"[{"a":"x","b":"y"}]"#);
    assert_eq!(world.text("named", json!({"id": 7})), r#"[{"a":"x"}]"#);
    for (header, _) in refused {
        fails(world.call(header, json!({})), &format!("`{header}` cannot be obeyed"));
    }
}
