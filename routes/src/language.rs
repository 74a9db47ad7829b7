//! Expressions and predicates in each language, in the short and the nested spelling.

use std::sync::LazyLock;

use cameleer_runtime_agent::{Setting, read_named_file, squash};
use regex::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::compiler::Compiler;
use crate::fields::Fields;
use crate::simple::{Predicate, Template};
use crate::tree::Entry;
use crate::value::{self, Type};
use crate::{Exception, Exchange};

const LANGUAGES: [&str; 7] =
    ["simple", "constant", "header", "exchangeProperty", "variable", "jsonpath", "tokenize"];
/// Camel's other languages, so that they are named as what they are.
const OTHERS: [&str; 12] = [
    "groovy",
    "jq",
    "js",
    "xpath",
    "xquery",
    "method",
    "java",
    "joor",
    "datasonnet",
    "csimple",
    "spel",
    "python",
];

pub(crate) struct Expression {
    language: Language,
    result: Type,
}

enum Language {
    Constant(Value),
    Simple(Template),
    /// A list of one value for each word.
    Words(Vec<Template>),
    Predicate(Predicate),
    JsonPath(Box<Query>),
    Tokenize(Template, Regex),
}

/// What a Simple expression is for, which decides how it is read and how its values are escaped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Value,
    Condition,
    Url,
    UrlPath,
    UrlQuery,
    Statement,
    Arguments,
}

impl Expression {
    /// Takes the expression out of `fields`.
    pub(crate) fn read(fields: &mut Fields, purpose: Purpose, compiler: &mut Compiler) -> Option<Self> {
        if let Some(nested) = fields.take("expression") {
            let mut nested = Fields::open(nested, "", compiler);
            let expression = Self::read(&mut nested, purpose, compiler);
            nested.close(compiler);
            return expression;
        }
        if let Some(entry) = LANGUAGES.into_iter().find_map(|name| fields.take(name)) {
            return Self::compile(entry, purpose, compiler);
        }
        let Some(other) = fields.take_any(&OTHERS) else {
            return fields.missing(&LANGUAGES.join(", "), compiler);
        };
        let fault = other.origin.fault(format!("the language `{}` is not supported", other.key));
        compiler.fault(fault.hint(format!("use {}", LANGUAGES.join(", "))));
        None
    }

    pub(crate) fn constant(value: Value) -> Self {
        Self { language: Language::Constant(value), result: Type::Any }
    }

    fn compile(entry: Entry, purpose: Purpose, compiler: &mut Compiler) -> Option<Self> {
        let (name, data) = (squash(&entry.key), entry.node.to_value());
        if name == "constant" && (data.is_array() || (data.is_object() && data.get("expression").is_none())) {
            return Some(Self::constant(fill_data(data, &entry, compiler)));
        }
        let key = if name == "tokenize" { "token" } else { "expression" };
        let mut fields = Fields::open(entry, key, compiler);
        let source = fields.required_setting(key, compiler);
        let options = fields.options(compiler);
        let result =
            options.read("resultType", |it| Type::named(&it.value).map_err(|problem| it.fault(problem)));
        let is_trimmed = options.flag("trim").unwrap_or(name != "tokenize");
        let purpose =
            if result == Some(Type::Boolean) && source.as_ref().is_some_and(|it| it.value.contains("} ")) {
                Purpose::Condition
            } else {
                purpose
            };
        let source = source.and_then(|source| load(source, is_trimmed, compiler));
        let (origin, options) = (fields.origin.clone(), fields.options(compiler));
        let language = match name.as_str() {
            "constant" => source.map(|text| Ok(Language::Constant(text.into()))),
            "simple" => source.map(|text| simple(&text, purpose)),
            "jsonpath" => {
                let suppresses = options.flag("suppressExceptions").unwrap_or(false);
                let (as_text, unpacks) = (
                    options.flag("writeAsString").unwrap_or(false),
                    options.flag("unpackArray").unwrap_or(false),
                );
                let input = input(options);
                source.map(|text| {
                    Ok(Language::JsonPath(Box::new(Query {
                        suppresses,
                        as_text,
                        unpacks,
                        ..Query::new(&text, input?)?
                    })))
                })
            }
            "tokenize" => {
                let (is_regex, input) = (options.flag("regex").unwrap_or(false), input(options));
                source.map(|token| {
                    let pattern = if is_regex {
                        token
                    } else {
                        regex::escape(&token.replace("\\n", "\n").replace("\\t", "\t")).replace('\n', "\r?\n")
                    };
                    Ok(Language::Tokenize(input?, Regex::new(&pattern).map_err(|error| error.to_string())?))
                })
            }
            _ => source.map(|key| reference(&fields.name, &key).map(Language::Simple)),
        };
        fields.close(compiler);
        Some(Self { language: compiler.check(language?, &origin)?, result: result.unwrap_or(Type::Any) })
    }

    pub(crate) fn evaluate(&self, exchange: &Exchange) -> Result<Value, Exception> {
        let value = match &self.language {
            Language::Constant(value) => value.clone(),
            Language::Simple(template) => template.evaluate(exchange)?,
            Language::Words(words) => {
                words.iter().map(|word| word.render(exchange)).collect::<Result<_, _>>()?
            }
            Language::Predicate(predicate) => predicate.test(exchange)?.into(),
            Language::JsonPath(query) => query.run(exchange)?,
            Language::Tokenize(input, token) => {
                token.split(&input.render(exchange)?).filter(|piece| !piece.is_empty()).collect()
            }
        };
        if let Value::String(text) = &value {
            exchange.program().check_size("the value of an expression", text.len())?;
        }
        self.result.convert(value)
    }

    pub(crate) fn holds(&self, exchange: &Exchange) -> Result<bool, Exception> {
        let value = self.evaluate(exchange)?;
        Ok(value::is_true(&value) && value.as_array().is_none_or(|items| !items.is_empty()))
    }

    /// Its value, if that is known at start.
    pub(crate) fn as_constant(&self) -> Option<&Value> {
        if let Language::Constant(value) = &self.language { Some(value) } else { None }
    }
}

fn simple(source: &str, purpose: Purpose) -> Result<Language, String> {
    let template = || Template::parse(source);
    Ok(Language::Simple(match purpose {
        Purpose::Condition => return Predicate::parse(source).map(Language::Predicate),
        Purpose::Value => Template::expression(source)?,
        Purpose::UrlPath => template()?.in_url()?,
        // A lone function is how an author asks for a whole address, query, statement or list from a value.
        _ if template()?.is_lone() => template()?,
        Purpose::Url => template()?.in_whole_url()?,
        Purpose::UrlQuery => template()?.in_query()?,
        Purpose::Statement => template()?.unescaped().in_sql()?,
        Purpose::Arguments => return template()?.words().map(Language::Words),
    }))
}

fn reference(store: &str, name: &str) -> Result<Template, String> {
    let store = if squash(store) == "exchangeproperty" { "exchangeProperty" } else { store };
    Template::parse(&format!("${{{store}['{name}']}}"))
}

/// What `jsonpath` and `tokenize` read: the body, unless `source` names something else.
fn input(options: &mut cameleer_runtime_agent::Options) -> Result<Template, String> {
    let source = options.text("source").or(options.text("headerName").map(|name| format!("header:{name}")));
    match source.as_deref().map(|source| source.split_once(':').unwrap_or(("variable", source))) {
        None => Template::parse("${body}"),
        Some(("property", name)) => reference("exchangeProperty", name),
        Some((store, name)) => reference(store, name),
    }
}

fn load(source: Setting, is_trimmed: bool, compiler: &mut Compiler) -> Option<String> {
    let resource = source.value.trim().strip_prefix("resource:");
    let text =
        match resource.map(|it| it.strip_prefix("file:").or(it.strip_prefix("classpath:")).unwrap_or(it)) {
            Some(path) => compiler
                .faults
                .keep(read_named_file(&source, &source.origin.resolve(path)))?
                .replace("\r\n", "\n"),
            None => source.value,
        };
    Some(if is_trimmed { text.trim().to_owned() } else { text })
}

fn fill_data(data: Value, entry: &Entry, compiler: &mut Compiler) -> Value {
    match data {
        Value::String(text) => compiler.fill(&text, &entry.origin).into(),
        Value::Array(items) => items.into_iter().map(|item| fill_data(item, entry, compiler)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (key, fill_data(field, entry, compiler))).collect()
        }
        scalar => scalar,
    }
}

/// A JSONPath query (RFC 9535) that answers as Camel's does: one value for a definite path, and otherwise a list.
struct Query {
    input: Template,
    path: Template,
    /// The path, if it has no holes.
    compiled: Option<JsonPath>,
    is_definite: bool,
    /// It ends in `.length()`.
    counts: bool,
    suppresses: bool,
    as_text: bool,
    unpacks: bool,
}

impl Query {
    fn new(source: &str, input: Template) -> Result<Self, String> {
        static QUOTED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"'(\\.|[^'])*'|"(\\.|[^"])*""#).expect("it is valid"));
        let counted = source.strip_suffix(".length()").or(source.strip_suffix(".size()"));
        let source = counted.unwrap_or(source);
        let path = Template::parse(&if source.starts_with('$') {
            source.to_owned()
        } else {
            format!("$.{source}")
        })?
        .in_json_path()?;
        let sample = path.sample();
        let compiled =
            JsonPath::parse(&sample).map_err(|error| format!("`{source}` is not a JSONPath: {error}"))?;
        let bare = QUOTED.replace_all(&sample, "");
        let is_definite = !bare.contains(['*', '?', ',', ':']) && !bare.contains("..");
        let compiled = (!path.has_holes()).then_some(compiled);
        Ok(Self {
            input,
            path,
            compiled,
            is_definite,
            counts: counted.is_some(),
            suppresses: false,
            as_text: false,
            unpacks: false,
        })
    }

    fn run(&self, exchange: &Exchange) -> Result<Value, Exception> {
        let input = self.input.evaluate(exchange)?;
        let not_found = |why: &str| {
            if self.suppresses {
                Ok(Value::Null)
            } else {
                Err(Exception::new("com.jayway.jsonpath.PathNotFoundException", why))
            }
        };
        let Some(tree) = value::tree(&input) else {
            return not_found("jsonpath is given something that is no JSON object or array");
        };
        let filled;
        let path = match &self.compiled {
            Some(path) => path,
            None => {
                filled = JsonPath::parse(&self.path.render(exchange)?)
                    .map_err(|_| Exception::illegal("a value does not fit its place in the JSONPath"))?;
                &filled
            }
        };
        let found = path.query(&tree).all();
        let value = match found[..] {
            [] if self.is_definite => return not_found(&format!("nothing is at {}", self.path.sample())),
            [one] if self.is_definite || self.unpacks => one.clone(),
            _ => found.into_iter().cloned().collect(),
        };
        Ok(match value {
            Value::Array(items) if self.counts => items.len().into(),
            Value::Object(fields) if self.counts => fields.len().into(),
            Value::Array(items) if self.as_text && !self.is_definite => {
                items.iter().map(|item| value::text(item)).collect()
            }
            value if self.as_text => value::text(&value).into(),
            value => value,
        })
    }
}
