//! Finds the database that an endpoint means, in any of the ways that Camel's users configure one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use cameleer_runtime_agent::{Fault, Options, Origin, Setting};

use super::session::Database;
use super::sqlite::Sqlite;
use crate::compile::compiler::Compiler;

/// The databases in use, so that endpoints share their connections.
#[derive(Default)]
pub(crate) struct Databases(Mutex<HashMap<String, Arc<dyn Database>>>);

struct Source {
    url: Setting,
    user: Option<String>,
    password: Option<String>,
}

pub(super) fn find(
    named: Option<Setting>,
    origin: &Origin,
    compiler: &mut Compiler,
) -> Option<Arc<dyn Database>> {
    let source = match named {
        Some(url) if url.value.contains(':') && !url.value.starts_with('#') => Ok(Source { url, user: None, password: None }),
        Some(name) => {
            let bean = name.value.trim().trim_start_matches("#bean:").trim_start_matches('#');
            let found = of_bean(bean, compiler).or_else(|| (bean == "dataSource").then(|| of_default(compiler)).flatten());
            found.ok_or_else(|| name.expected("a JDBC address or a data source").hint(format!("set camel.beans.{bean}.url")))
        }
        None => of_default(compiler).ok_or_else(|| {
            origin.fault("`sql:` has no database").hint("set spring.datasource.url, or the option dataSource, to a JDBC address such as jdbc:sqlite:shop.db")
        }),
    };
    let program = Arc::clone(&compiler.program);
    compiler.faults.keep(source.and_then(|source| program.shared::<Databases>().open(source)))
}

fn of_default(compiler: &mut Compiler) -> Option<Source> {
    of_properties("spring.datasource", compiler).or_else(|| of_properties("forage.jdbc", compiler)).or_else(
        || {
            let settings = compiler.program.properties.under(&["camel.beans."], &mut compiler.faults);
            let mut names: Vec<_> = settings
                .iter()
                .filter_map(|it| it.key.split('.').nth(2))
                .map(String::from)
                .chain(compiler.beans.keys().cloned())
                .collect();
            names.sort();
            names.dedup();
            let mut sources: Vec<_> = names.iter().filter_map(|name| of_bean(name, compiler)).collect();
            sources.pop().filter(|_| sources.is_empty())
        },
    )
}

fn of_bean(name: &str, compiler: &mut Compiler) -> Option<Source> {
    let declared = compiler.beans.get(name).and_then(|settings| {
        let mut options: Options = settings.iter().cloned().collect();
        let user = options.text("username").or(options.text("user"));
        let password = options.text("password");
        Some(Source { url: options.filled("url").or(options.filled("jdbcUrl"))?, user, password })
    });
    declared.or_else(|| of_properties(&format!("camel.beans.{name}"), compiler))
}

fn of_properties(prefix: &str, compiler: &mut Compiler) -> Option<Source> {
    let mut get = |names: &[&str]| {
        names.iter().find_map(|name| {
            compiler.faults.keep(compiler.program.properties.get(&format!("{prefix}.{name}")))?
        })
    };
    let user = get(&["username", "user"]).map(|it| it.value);
    let password = get(&["password"]).map(|it| it.value);
    Some(Source { url: get(&["url", "jdbcUrl"])?, user, password })
}

impl Databases {
    fn open(&self, source: Source) -> Result<Arc<dyn Database>, Fault> {
        let Source { url, user, password } = source;
        let address = url.value.trim().strip_prefix("jdbc:").unwrap_or(url.value.trim());
        let (kind, rest) = address.split_once(':').unwrap_or_default();
        let file = rest.strip_prefix("file:").unwrap_or(rest);
        let path = (kind == "sqlite" && file != ":memory:").then(|| url.origin.resolve(file));
        let key = path
            .as_ref()
            .map_or_else(|| format!("{address} {user:?} {password:?}"), |path| path.display().to_string());
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(database) = open.get(&key) {
            return Ok(Arc::clone(database));
        }
        let database: Arc<dyn Database> = match kind {
            "sqlite" if rest.contains('?') => {
                return Err(url.fault("a SQLite address is a path, without options"));
            }
            "sqlite" => Arc::new(match path {
                Some(path) => Sqlite::file(path),
                None => Sqlite::in_memory().map_err(|error| url.fault(error.to_string()))?,
            }),
            #[cfg(feature = "postgres")]
            "postgresql" | "postgres" => Arc::new(super::postgres::Postgres::new(&url, user, password)?),
            _ => {
                return Err(
                    url.fault("expected an address that starts with jdbc:sqlite: or jdbc:postgresql:")
                );
            }
        };
        open.insert(key, Arc::clone(&database));
        Ok(database)
    }
}
