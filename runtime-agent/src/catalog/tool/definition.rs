//! What a model is told about a tool, and the hash that pins it.

use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::{Prepared, Undeclared};
use super::declared::Declared;
use super::listing::{EntryKind, Listing, Provider};
use super::parameters;
use super::schema::Schema;
use crate::call::Arguments;
use crate::fault::Origin;
use crate::limits::JsonLimits;
use crate::options::Options;
use crate::{digest, number};

/// A tool's name, description, schemas and hints.
#[derive(Debug)]
pub struct Definition {
    /// The name that callers use.
    pub name: String,
    /// A name for people.
    pub title: Option<String>,
    /// What it does.
    pub description: String,
    /// The tags by which servers and agents choose it.
    pub tags: Vec<String>,
    /// What it says about its own behaviour.
    pub hints: Hints,
    /// Whether tool search may return it.
    pub searchable: bool,
    /// Whether its result goes straight to the user.
    pub return_direct: bool,
    /// The version that its hash is pinned to.
    pub version: String,
    /// The SHA-256 of its name, title, description, schemas and hints.
    pub hash: String,
    /// How it is listed, unless it is a tool of our own.
    pub listing: Option<Listing>,
    /// Whether its schema may want an argument repeated in an HTTP header, by MCP's `x-mcp-header`.
    pub mirrors_arguments: bool,
    pub(super) has_defaults: bool,
    pub(crate) pin: bool,
    pub(crate) input: Schema,
    pub(crate) output: Option<Schema>,
    pub(crate) declared: Declared,
    pub(crate) undeclared: Undeclared,
}

/// MCP's four hints. One that is not given is not the same as one that is false.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Hints {
    /// It changes nothing.
    pub read_only: Option<bool>,
    /// It may destroy or overwrite something.
    pub destructive: Option<bool>,
    /// A second call adds nothing to the first.
    pub idempotent: Option<bool>,
    /// It reaches outside systems.
    pub open_world: Option<bool>,
}

impl Definition {
    pub(super) fn read(
        name: &str,
        origin: &Origin,
        options: &mut Options,
        mut listing: Option<Listing>,
    ) -> Self {
        let fits = |c: char| match listing {
            Some(_) => !c.is_control() && !"*?".contains(c),
            None => c.is_ascii_alphanumeric() || "_-.".contains(c),
        };
        if name.is_empty() || name.chars().count() > 128 || !name.chars().all(fits) {
            let fault = origin.fault(format!("`{name}` cannot be a tool's name"));
            options
                .faults()
                .push(fault.hint("use 1 to 128 of the characters A-Z, a-z, 0-9, `_`, `-` and `.`"));
        }
        let mut hints = Hints {
            read_only: options.flag("readOnlyHint"),
            destructive: options.flag("destructiveHint"),
            idempotent: options.flag("idempotentHint"),
            open_world: options.flag("openWorldHint"),
        };
        let mut title = options.text("title");
        let mut description = options.text("description");
        let mut input = parameters::read_input(options);
        let mut output = parameters::read_output(options);
        if let Some(listing) = &mut listing {
            hints = listing.hints(hints);
            title = listing.text("title", title);
            description = listing.text("description", description);
            input = listing.schema("inputSchema", input);
            output = listing.schema("outputSchema", output);
        }
        let description = description.unwrap_or_else(|| name.to_owned());
        let input = input.unwrap_or_else(parameters::none);
        let declared = Declared::of(input.json());
        let choices =
            [("drop", Undeclared::Drop), ("refuse", Undeclared::Refuse), ("forward", Undeclared::Forward)];
        let is_imported = listing.as_ref().is_some_and(|listing| listing.provider.is_some());
        let usual = match hints.destructive {
            _ if is_imported => Undeclared::Forward,
            Some(true) => Undeclared::Refuse,
            _ => Undeclared::Drop,
        };
        let undeclared = options.choice("undeclaredArguments", &choices).unwrap_or(usual);
        let twins = declared.twins().filter(|_| !is_imported);
        for problem in declared.check(undeclared).into_iter().chain(twins) {
            options.faults().push(origin.fault(problem));
        }
        let schemas = (input.json(), output.as_ref().map(Schema::json));
        Self {
            hash: digest::hash(&json!([name, title, description, schemas, hints])),
            name: name.to_owned(),
            title,
            description,
            tags: options.list("tags"),
            hints,
            searchable: options.flag("searchable").unwrap_or(true)
                && listing.as_ref().is_none_or(Listing::is_tool),
            return_direct: options.flag("returnDirect").unwrap_or(false),
            version: options.text("version").unwrap_or_else(|| "1".into()),
            pin: options.flag("pin").unwrap_or(true),
            mirrors_arguments: has_key(input.json(), "x-mcp-header"),
            has_defaults: has_key(input.json(), "default"),
            listing,
            input,
            output,
            declared,
            undeclared,
        }
    }

    /// What clients know it as.
    pub fn kind(&self) -> EntryKind {
        self.listing.as_ref().map_or(EntryKind::Tool, |listing| listing.kind)
    }

    /// The server that it is imported from, if it is.
    pub fn provider(&self) -> Option<&Provider> {
        self.listing.as_ref()?.provider.as_ref()
    }

    /// The JSON Schema of its arguments.
    pub fn input_schema(&self) -> &Value {
        self.input.json()
    }

    /// The JSON Schema of its structured result.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output.as_ref().map(Schema::json)
    }

    /// Whether `structured` is a result that its output schema allows, if it has one.
    pub fn allows_output(&self, structured: &Value) -> bool {
        self.output.as_ref().is_none_or(|schema| schema.problems(structured).is_empty())
    }

    /// The names of the arguments that it declares.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        self.declared.names()
    }

    /// Its object in MCP's list.
    pub fn to_mcp(&self) -> Value {
        if let Some(listing) = &self.listing {
            return listing.entry.clone();
        }
        let Hints { read_only, destructive, idempotent, open_world } = self.hints;
        let hints = [
            ("readOnlyHint", read_only),
            ("destructiveHint", destructive),
            ("idempotentHint", idempotent),
            ("openWorldHint", open_world),
        ];
        let hints: Value = hints.into_iter().filter_map(|(name, hint)| Some((name, hint?))).collect();
        let fields = [
            ("name", Some(self.name.as_str().into())),
            ("title", self.title.as_deref().map(Value::from)),
            ("description", Some(self.description.as_str().into())),
            ("inputSchema", Some(self.input_schema().clone())),
            ("outputSchema", self.output_schema().cloned()),
            ("annotations", Some(hints).filter(|hints| *hints != json!({}))),
        ];
        fields.into_iter().filter_map(|(name, field)| Some((name, field?))).collect()
    }

    /// What a parked call remembers of it.
    pub(crate) fn fingerprint(&self) -> String {
        [&self.hash[..32], " (version ", &self.version, ")"].concat()
    }

    /// The arguments that would run, or the text that tells the model how to mend them.
    pub(crate) fn accept(&self, sent: Value, limits: JsonLimits) -> Result<Prepared, String> {
        let problems = match self.declared.prepare(sent, self.undeclared, limits) {
            Ok(Prepared { arguments, dropped }) => {
                let arguments = Value::Object(arguments);
                match (self.input.problems(&arguments), arguments) {
                    (problems, Value::Object(arguments)) if problems.is_empty() => {
                        return Ok(Prepared { arguments, dropped });
                    }
                    (problems, _) => problems,
                }
            }
            Err(problems) => problems,
        };
        let mut text = format!("Invalid arguments for tool {}:\n- {}", self.name, problems.join("\n- "));
        if let Some(example) = self.input.example() {
            text = format!("{text}\nExample of valid arguments: {example}");
        }
        Err(text)
    }

    /// `arguments` as 0.1.0 stored them, if that is something else: it rounded numbers, and dropped more.
    pub(crate) fn as_stored_by_0_1_0(&self, arguments: &Arguments) -> Option<Arguments> {
        let was_dropped = |name: &str, value: &Value| {
            let declares_some = self.input_schema().get("properties").is_some();
            let is_undeclared = declares_some && !self.declared.has(name) && !self.declared.tolerates(name);
            is_undeclared || (value.is_null() && self.input_schema()["properties"][name]["nullable"] == true)
        };
        if !arguments.iter().any(|(name, value)| was_dropped(name, value) || number::needs_rounding(value)) {
            return None;
        }
        let mut stored = arguments.clone();
        stored.retain(|name, value| !was_dropped(name, value));
        stored.values_mut().for_each(number::round_all);
        Some(stored)
    }
}

/// At any depth.
fn has_key(schema: &Value, key: &str) -> bool {
    match schema {
        Value::Object(fields) => fields.contains_key(key) || fields.values().any(|field| has_key(field, key)),
        Value::Array(items) => items.iter().any(|item| has_key(item, key)),
        _ => false,
    }
}
