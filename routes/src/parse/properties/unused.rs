//! Finds the `camel.*` properties that do nothing here. Whoever sets one believes that it is in force.

use std::sync::PoisonError;

use cameleer_control_proto::text::cut;
use cameleer_runtime_agent::{Faults, Setting, squash};

use super::{Properties, variable_name};

/// The host reads these groups, and reports the names in them that it does not know.
const HOST_GROUPS: [&str; 3] = ["AI", "SERVER", "CONTROL"];

/// Camel's other groups. Any further variable that starts with `CAMEL_`, such as `CAMEL_HOME`, is no property.
const CAMEL_GROUPS: [&str; 13] = [
    "BEANS",
    "COMPONENT",
    "DEBUG",
    "HEALTH",
    "MAIN",
    "MANAGEMENT",
    "METRICS",
    "OPENTELEMETRY",
    "OPENTELEMETRY2",
    "REST",
    "SSL",
    "TRACE",
    "VAULT",
];

/// What a data source may have, though no route uses it. Its driver follows from its address.
const BEAN_PROPERTIES: [&str; 6] = ["url", "jdbcurl", "username", "user", "password", "driverclassname"];

impl Properties {
    /// Reports each `camel.*` property that nothing reads. Call it once the routes have been compiled.
    pub(crate) fn check_camel_names(&self, schemes: &[&str]) -> Result<(), Faults> {
        let is_property = |name: &&String| {
            let group = name.strip_prefix("CAMEL_").and_then(|rest| rest.split_once('_'));
            group.is_some_and(|(group, _)| CAMEL_GROUPS.contains(&group))
        };
        let variables = self.environment.keys().filter(is_property).filter_map(|name| self.variable(name));
        let all = self.files.iter().chain(&self.direct).cloned().chain(variables);

        let asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner);
        let mut faults = Faults::default();
        for Setting { key, origin, .. } in all {
            if !asked.contains(&squash(&key)) && does_nothing(&key, schemes) {
                let fault =
                    origin.fault(format!("the property `{}` does nothing in Cameleer", cut(&key, 80)));
                faults.push(fault.hint("remove it, or check its spelling"));
            }
        }
        faults.or(())
    }
}

fn does_nothing(key: &str, schemes: &[&str]) -> bool {
    let name = variable_name(key);
    let (first, rest) = name.split_once('_').unwrap_or((&name, ""));
    let (group, rest) = rest.split_once('_').unwrap_or((rest, ""));
    let is_hosts = HOST_GROUPS.contains(&group) && !rest.is_empty();
    if first != "CAMEL" {
        return is_hosts && (first == "CAMELEER" || strsim::damerau_levenshtein(first, "CAMEL") == 1);
    }
    match group {
        "MAIN" => rest != "NAME",
        // One file may serve several integrations, so it is enough that the component exists.
        "COMPONENT" => !schemes.iter().any(|scheme| rest.starts_with(&(variable_name(scheme) + "_"))),
        "BEANS" => {
            key.splitn(4, '.').nth(3).is_some_and(|it| !BEAN_PROPERTIES.contains(&squash(it).as_str()))
        }
        _ => !is_hosts,
    }
}
