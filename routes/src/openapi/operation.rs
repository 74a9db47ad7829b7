//! One operation: the arguments of its tool, and the request that they make.

use cameleer_runtime_agent::{Arguments, is_reserved_name};
use reqwest::Method;
use reqwest::header::HeaderValue;
use serde_json::{Map, Value, json};
use url::Url;

use super::body::{Media, file_schema, is_file};
use super::credentials::{Credentials, KeyPlace};
use super::description::{Description, Listed};
use super::schema::{Schemas, items};
use super::style::Style;
use crate::component::PlainRequest;
use crate::language::simple::encode;

/// No argument can set these.
const OWN_HEADERS: [&str; 8] = [
    "accept",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "transfer-encoding",
];

pub(super) struct Operation {
    method: Method,
    pub(super) base: Url,
    path: String,
    parameters: Vec<Parameter>,
    body: Option<Body>,
    /// The header that takes the call's key.
    key_header: Option<String>,
    /// Whether it is sent the API's credentials.
    pub(super) is_secured: bool,
    pub(super) key_place: Option<KeyPlace>,
    pub(super) input_schema: Value,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Place {
    Path,
    Query,
    Header,
    Cookie,
}

struct Parameter {
    argument: String,
    name: String,
    place: Place,
    style: Style,
}

struct Body {
    media: Media,
    is_required: bool,
    arguments: BodyArguments,
}

enum BodyArguments {
    /// Each field is an argument of the same name.
    Fields(Vec<String>),
    /// This one argument is all of it.
    Whole(String),
}

/// The arguments so far.
#[derive(Default)]
struct Input {
    properties: Map<String, Value>,
    required: Vec<String>,
    /// For each field of an optional body, those that must come with it.
    companions: Map<String, Value>,
}

impl Input {
    /// Rules ignore case and underscores where they look for a misspelling, and model APIs take only some characters.
    fn can_have(&self, name: &str) -> bool {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        is_plain
            && (1..=64).contains(&name.len())
            && !is_reserved_name(name)
            && !self.properties.keys().any(|other| other.eq_ignore_ascii_case(name))
    }

    /// Under `name`, or as near to that as it can have.
    fn add(&mut self, name: &str, place: &str, schema: Value, is_required: bool) -> Result<String, String> {
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c), "_");
        let plain = if plain == name { name } else { plain.trim_matches('_') };
        let choices = [plain.to_owned(), format!("{place}_{plain:.50}")];
        let argument =
            choices.into_iter().find(|it| self.can_have(it)).ok_or(format!("it has `{name}` twice"))?;
        self.properties.insert(argument.clone(), schema);
        self.required.extend(is_required.then(|| argument.clone()));
        Ok(argument)
    }
}

impl Place {
    pub(super) fn named(name: &Value) -> Option<Self> {
        let all = [
            ("path", Self::Path),
            ("query", Self::Query),
            ("header", Self::Header),
            ("cookie", Self::Cookie),
        ];
        all.into_iter().find(|(known, _)| name == known).map(|(_, place)| place)
    }
}

impl Operation {
    /// It fails with why it cannot be served.
    pub(super) fn read<'a>(
        listed: &Listed<'a>,
        base: Url,
        description: &'a Description,
        schemas: &mut Schemas<'a>,
        credentials: &Credentials,
    ) -> Result<Self, String> {
        schemas.begin();
        let mut operation = Self {
            method: listed.method.parse().map_err(|_| "its method is not known")?,
            base,
            // Some descriptions tell operations on one path apart by a fragment.
            path: listed.path.split('#').next().unwrap_or_default().into(),
            parameters: Vec::new(),
            body: None,
            key_header: None,
            is_secured: listed.operation["security"].as_array().is_none_or(|schemes| !schemes.is_empty()),
            key_place: credentials
                .key_place(listed.operation.get("security").unwrap_or(&description.0["security"])),
            input_schema: Value::Null,
        };
        if !operation.path.starts_with('/') || operation.method == Method::TRACE {
            return Err("its path does not start with `/`, or it would echo the credentials".into());
        }
        let mut input = Input::default();
        for parameter in parameters(listed, description)? {
            operation.add_parameter(parameter, &mut input, schemas, credentials)?;
        }
        operation.check_path()?;
        if let Some(body) = listed.operation.get("requestBody").filter(|_| !operation.only_reads()) {
            operation.body = Some(Body::read(description.resolve(body)?, &mut input, description, schemas)?);
        }

        let Input { properties, required, companions } = input;
        operation.input_schema = json!({"type": "object", "properties": properties});
        let more = [
            ("required", Value::from(required)),
            ("dependentRequired", companions.into()),
            ("$defs", schemas.definitions()?.into()),
        ];
        for (keyword, value) in
            more.into_iter().filter(|(_, value)| *value != json!([]) && *value != json!({}))
        {
            operation.input_schema[keyword] = value;
        }
        Ok(operation)
    }

    /// Where the key and each argument go, for the pin.
    pub(super) fn places(&self) -> Value {
        let name = |place: &Place| format!("{place:?}").to_lowercase();
        let parameters = self.parameters.iter().map(|it| format!("{} {}", name(&it.place), it.name));
        let key = self.key_place.as_ref().map(|(place, key)| format!("{} {key}", name(place)));
        json!({"parameters": Vec::from_iter(parameters), "key": key, "isSecured": self.is_secured})
    }

    /// The fields of an object may be written as parameters of their own. None may pose as another one, or as the key.
    fn check_pairs(&self, parameter: &Parameter, pairs: Vec<String>) -> Result<Vec<String>, String> {
        let others = self
            .parameters
            .iter()
            .map(|it| (it.place, &it.name))
            .chain(self.key_place.iter().map(|(place, name)| (*place, name)));
        for (_, name) in others
            .filter(|(place, name)| *place == parameter.place && !name.eq_ignore_ascii_case(&parameter.name))
        {
            let start = format!("{}=", encode(name)).to_lowercase();
            if pairs.iter().any(|pair| pair.to_lowercase().starts_with(&start)) {
                return Err(format!("`{}` cannot have the field `{name}`", parameter.argument));
            }
        }
        Ok(pairs)
    }

    pub(super) fn only_reads(&self) -> bool {
        [Method::GET, Method::HEAD].contains(&self.method)
    }

    fn add_parameter<'a>(
        &mut self,
        described: &'a Value,
        input: &mut Input,
        schemas: &mut Schemas<'a>,
        credentials: &Credentials,
    ) -> Result<(), String> {
        let name = described["name"].as_str().ok_or("a parameter has no name")?;
        let place =
            Place::named(&described["in"]).ok_or(format!("the parameter `{name}` is in no known place"))?;
        let lower = name.to_ascii_lowercase();
        if place == Place::Header && lower.trim_start_matches("x-") == "idempotency-key" {
            self.key_header = Some(name.into());
            return Ok(());
        }
        if (place == Place::Header && OWN_HEADERS.contains(&lower.as_str())) || credentials.fills(place, name)
        {
            return Ok(());
        }
        let usual = if matches!(place, Place::Path | Place::Header) { "simple" } else { "form" };
        let (style, schema) =
            match described["content"].as_object().and_then(|content| content.values().next()) {
                Some(content) => (Style::JSON, &content["schema"]),
                None => (Style::read(described, usual)?, &described["schema"]),
            };
        let mut schema = schemas.convert(schema)?;
        if let Some(words) = described["description"].as_str() {
            schema["description"] = cameleer_control_proto::text::cut(words.trim(), 300).into();
        }
        let is_required = place == Place::Path || described["required"] == true;
        let argument = input.add(name, described["in"].as_str().unwrap_or_default(), schema, is_required)?;
        self.parameters.push(Parameter { argument, name: name.into(), place, style });
        Ok(())
    }

    fn check_path(&self) -> Result<(), String> {
        let holes = self.path.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or_default());
        let is_declared =
            |hole: &&str| self.parameters.iter().any(|it| it.place == Place::Path && it.name == *hole);
        holes
            .into_iter()
            .find(|hole| !is_declared(hole))
            .map_or(Ok(()), |hole| Err(format!("no parameter fills `{{{hole}}}`")))
    }

    /// It fails with what the caller must mend. `key` is the same for every attempt at the call.
    pub(super) fn request(&self, arguments: &Arguments, key: &str) -> Result<PlainRequest, String> {
        let (path, fixed_query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let mut path = path.to_owned();
        let mut query: Vec<_> =
            self.base.query().into_iter().chain([fixed_query]).map(String::from).collect();
        let mut headers = Vec::from_iter(self.key_header.clone().map(|header| (header, key.to_owned())));
        let mut cookies = Vec::new();
        for parameter in &self.parameters {
            let Parameter { argument, name, place, style } = parameter;
            let value = arguments.get(argument).unwrap_or(&Value::Null);
            match place {
                Place::Path => {
                    let written = style.in_path(name, value);
                    // Any of these would make it a request for another path.
                    if written.trim_matches('.').is_empty() {
                        return Err(format!("`{argument}` cannot be empty, or only dots"));
                    }
                    path = path.replace(&format!("{{{name}}}"), &written);
                }
                _ if value.is_null() => {}
                Place::Query => query.extend(self.check_pairs(parameter, style.pairs(name, value))?),
                Place::Cookie => cookies.extend(self.check_pairs(parameter, style.pairs(name, value))?),
                Place::Header => {
                    let written = style.in_header(value);
                    HeaderValue::try_from(written.as_bytes())
                        .map_err(|_| format!("`{argument}` cannot hold a line break"))?;
                    headers.push((name.clone(), written));
                }
            }
        }
        headers.extend((!cookies.is_empty()).then(|| ("Cookie".into(), cookies.join("; "))));
        query.retain(|pair| !pair.is_empty());

        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        let body = self
            .body
            .as_ref()
            .and_then(|body| Some(body.media.write(&body.value(arguments)?)))
            .transpose()?;
        Ok(PlainRequest { method: self.method.clone(), url, headers, body })
    }
}

/// The operation's own take the place of its path's.
fn parameters<'a>(listed: &Listed<'a>, description: &'a Description) -> Result<Vec<&'a Value>, String> {
    let mut all: Vec<&Value> = Vec::new();
    for parameter in
        items(&listed.path_item["parameters"]).iter().chain(items(&listed.operation["parameters"]))
    {
        let parameter = description.resolve(parameter)?;
        all.retain(|other| (&other["name"], &other["in"]) != (&parameter["name"], &parameter["in"]));
        all.push(parameter);
    }
    // Where two have one name, that of the path keeps it.
    all.sort_by_key(|parameter| parameter["in"] != "path");
    Ok(all)
}

impl Body {
    fn read<'a>(
        described: &'a Value,
        input: &mut Input,
        description: &'a Description,
        schemas: &mut Schemas<'a>,
    ) -> Result<Self, String> {
        let (mut media, schema) = Media::choose(&described["content"], description)?;
        let is_required = described["required"] == true;
        let fields = schemas.fields(schema)?;
        let mut files = Map::new();
        if let Media::Multipart(names) = &mut media {
            let found = fields.properties.iter().filter(|(_, property)| is_file(property, description));
            files = found.map(|(name, property)| ((*name).into(), file_schema(property))).collect();
            names.extend(files.keys().cloned());
        }

        let mut trial = Input {
            properties: input.properties.keys().map(|name| (name.clone(), Value::Null)).collect(),
            ..Input::default()
        };
        let fits = |(name, _): &(&str, &Value)| {
            trial.can_have(name) && trial.add(name, "", Value::Null, false).is_ok()
        };
        let is_closed_and_empty = description.resolve(schema)?["additionalProperties"] == false;
        let can_be_fields = !fields.is_open
            && (!fields.properties.is_empty() || is_closed_and_empty)
            && fields.properties.iter().all(fits);
        let arguments = match &media {
            Media::Text(_) => {
                BodyArguments::Whole(input.add("body", "request", json!({"type": "string"}), is_required)?)
            }
            Media::File(_) => {
                BodyArguments::Whole(input.add("body", "request", file_schema(&Value::Null), is_required)?)
            }
            _ if can_be_fields => {
                let mut names = Vec::new();
                for (name, property) in &fields.properties {
                    let schema = files.shift_remove(*name).map_or_else(|| schemas.convert(property), Ok)?;
                    names.push(input.add(name, "", schema, is_required && fields.required.contains(name))?);
                }
                let needed: Vec<_> =
                    names.iter().filter(|name| fields.required.contains(&name.as_str())).collect();
                if !is_required && !needed.is_empty() {
                    input.companions = names.iter().map(|name| (name.clone(), json!(needed))).collect();
                }
                BodyArguments::Fields(names)
            }
            _ if files.is_empty() => {
                BodyArguments::Whole(input.add("body", "request", schemas.convert(schema)?, is_required)?)
            }
            _ => {
                for (name, property) in &fields.properties {
                    let schema = schemas.convert(property)?;
                    files.entry(*name).or_insert(schema);
                }
                let schema = json!({"type": "object", "properties": files});
                BodyArguments::Whole(input.add("body", "request", schema, is_required)?)
            }
        };
        Ok(Self { media, is_required, arguments })
    }

    /// Nothing, if no body is sent.
    fn value(&self, arguments: &Arguments) -> Option<Value> {
        match &self.arguments {
            BodyArguments::Whole(name) => arguments.get(name).cloned(),
            BodyArguments::Fields(names) => {
                let given =
                    names.iter().filter_map(|name| Some((name.clone(), arguments.get(name)?.clone())));
                Some(Map::from_iter(given))
                    .filter(|fields| self.is_required || !fields.is_empty())
                    .map(Value::Object)
            }
        }
    }
}
