//! An OpenAPI 3.0 or 3.1 document, and the operations that it lists.

use std::path::Path;

use cameleer_control_proto::text;
use cameleer_runtime_agent::{Fault, Origin, parse_json, read_text, yaml};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;
use wildmatch::WildMatch;

const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];
/// References that lead to references.
const LONGEST_CHAIN: usize = 32;
/// In characters.
const LONGEST_DESCRIPTION: usize = 1000;

pub(super) struct Description(pub(super) Value);

/// An operation as the document has it.
pub(super) struct Listed<'a> {
    /// Its `operationId`, or else one made of its method and path.
    pub(super) id: String,
    pub(super) method: String,
    pub(super) path: &'a str,
    pub(super) path_item: &'a Value,
    pub(super) operation: &'a Value,
}

impl Description {
    pub(super) fn read(file: &Path) -> Result<Self, Fault> {
        let at = |line| Origin::File(file.into(), line);
        let document = if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
            let text = std::fs::File::open(file).and_then(read_text);
            let text = text.map_err(|error| at(0).fault(format!("cannot read it: {error}")))?;
            parse_json(&text)
                .map_err(|(line, problem)| at(line).fault(format!("this is not valid JSON: {problem}")))?
        } else {
            let documents = yaml::read(file, yaml::Limits::default())?;
            documents.iter().map(yaml::Node::to_value).find(Value::is_object).unwrap_or_default()
        };
        // Without its quotes, YAML reads 3.1 as a number.
        match document["openapi"].to_string().trim_matches('"') {
            version if version.starts_with("3.") => Ok(Self(document)),
            _ if document.get("swagger").is_some() => {
                Err(at(0).fault("it is Swagger 2.0").hint("convert it to OpenAPI 3, as swagger2openapi does"))
            }
            _ => Err(at(0).fault("it is no OpenAPI 3 description: it has no `openapi: 3.x` at its top")),
        }
    }

    pub(super) fn operations(&self) -> Vec<Listed<'_>> {
        let mut all = Vec::new();
        let paths =
            self.0["paths"].as_object().into_iter().flatten().filter(|(path, _)| !path.starts_with("x-"));
        for (path, path_item) in paths {
            let path_item = self.resolve(path_item).unwrap_or_else(|why| {
                tracing::warn!("the operations of {path} are left out: {why}");
                &Value::Null
            });
            for (method, operation) in
                METHODS.into_iter().filter_map(|method| Some((method, path_item.get(method)?)))
            {
                let id = operation["operationId"].as_str().map(str::trim);
                let id = id.filter(|id| id.contains(|c: char| c.is_ascii_alphanumeric()));
                let words = path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
                let id = id.map_or_else(
                    || Vec::from_iter([method].into_iter().chain(words)).join("_"),
                    String::from,
                );
                all.push(Listed { id, method: method.to_uppercase(), path, path_item, operation });
            }
        }
        all
    }

    /// Whether the operation cannot do without credentials. An empty requirement among its choices says that it can.
    pub(super) fn wants_credentials(&self, listed: &Listed<'_>) -> bool {
        let security = listed.operation.get("security").unwrap_or(&self.0["security"]);
        let names_a_scheme = |choice: &Value| choice.as_object().is_some_and(|schemes| !schemes.is_empty());
        security.as_array().is_some_and(|choices| !choices.is_empty() && choices.iter().all(names_a_scheme))
    }

    /// What `part` refers to, or else itself.
    pub(super) fn resolve<'a>(&'a self, mut part: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..LONGEST_CHAIN {
            let Some(reference) = part["$ref"].as_str() else { return Ok(part) };
            part = self.target(reference)?;
        }
        Err("its references go round in a circle".into())
    }

    pub(super) fn target(&self, reference: &str) -> Result<&Value, String> {
        let shown = text::cut(reference, 200);
        let elsewhere = || format!("`{shown}` is in another file: bundle the description into one");
        let pointer =
            percent_decode_str(reference.strip_prefix('#').ok_or_else(elsewhere)?).decode_utf8_lossy();
        self.0.pointer(&pointer).ok_or_else(|| format!("`{shown}` refers to nothing"))
    }

    /// The first server that it names for the operation, with its variables at their defaults.
    pub(super) fn server(&self, listed: &Listed<'_>) -> Result<Url, String> {
        let places = [listed.operation, listed.path_item, &self.0];
        let server =
            places.into_iter().find_map(|place| place["servers"].get(0)).ok_or("it names no server")?;
        let mut address = server["url"].as_str().unwrap_or_default().to_owned();
        for (name, variable) in server["variables"].as_object().into_iter().flatten() {
            address = address.replace(&format!("{{{name}}}"), &crate::run::value::text(&variable["default"]));
        }
        let url = Url::parse(&address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        url.ok_or_else(|| {
            format!("its server `{}` is no whole http or https address", text::cut(&address, 200))
        })
    }
}

impl Listed<'_> {
    /// By its tool's `name`, by its own id, or as `tag:TAG`.
    pub(super) fn is_meant_by(&self, pattern: &str, name: &str) -> bool {
        match pattern.strip_prefix("tag:").map(WildMatch::new) {
            Some(pattern) => self.tags().any(|tag| pattern.matches(&tag)),
            None => [name, &self.id].into_iter().any(|name| WildMatch::new(pattern).matches(name)),
        }
    }

    /// A tool's tags are a list with commas.
    pub(super) fn tags(&self) -> impl Iterator<Item = String> {
        let tags = self.operation["tags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        tags.map(|tag| tag.trim().replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "-"))
    }

    /// What a model is told.
    pub(super) fn description(&self) -> String {
        let words =
            ["summary", "description"].map(|field| self.operation[field].as_str().unwrap_or_default().trim());
        let mut parts: Vec<_> = words
            .into_iter()
            .filter(|it| !it.is_empty())
            .map(|it| text::cut(it, LONGEST_DESCRIPTION))
            .collect();
        parts.dedup();
        parts.extend((self.operation["deprecated"] == true).then(|| "It is deprecated.".into()));
        parts.push(format!("{} {}", self.method, self.path).into());
        parts.join("\n")
    }
}
