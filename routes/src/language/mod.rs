//! Expressions and predicates in each language, in the short and the nested spelling.

pub(crate) mod command_line;
pub(crate) mod jsonpath;
pub(crate) mod simple;

use cameleer_runtime_agent::yaml::Entry;
use cameleer_runtime_agent::{Setting, read_named_file, squash};
use regex::Regex;
use serde_json::Value;

use crate::compile::compiler::Compiler;
use crate::compile::fields::Fields;
use crate::language::jsonpath::Query;
use crate::language::simple::{Predicate, Template};
use crate::run::headers::Source;
use crate::run::value;
use crate::run::value::Type;
use crate::run::{Exception, Exchange};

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
    /// The second is for when a step has said that the body is a form.
    TextOrForm(Template, Template),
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
    /// A body of which no step beside it says what it is.
    Body,
    /// A body that is sent as a form, if it looks like one.
    Form,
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
        let name = squash(&entry.key);
        let data = entry.node.to_value();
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
        let origin = fields.origin.clone();
        let options = fields.options(compiler);
        let language = match name.as_str() {
            "constant" => source.map(|text| Ok(Language::Constant(text.into()))),
            "simple" => source.map(|text| simple(&text, purpose)),
            "jsonpath" => {
                let suppresses = options.flag("suppressExceptions").unwrap_or(false);
                let as_text = options.flag("writeAsString").unwrap_or(false);
                let unpacks = options.flag("unpackArray").unwrap_or(false);
                let input = input(options);
                source.map(|text| {
                    let mut query = Query::new(&text, input?)?;
                    (query.suppresses, query.as_text, query.unpacks) = (suppresses, as_text, unpacks);
                    Ok(Language::JsonPath(Box::new(query)))
                })
            }
            "tokenize" => {
                let is_regex = options.flag("regex").unwrap_or(false);
                let input = input(options);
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
            Language::TextOrForm(_, form) if is_sent_as_form(exchange) => form.evaluate(exchange)?,
            Language::TextOrForm(text, _) => text.evaluate(exchange)?,
            Language::Words(words) => command_line::render(words, words.len(), exchange)?.into(),
            Language::Predicate(predicate) => predicate.test(exchange)?.into(),
            Language::JsonPath(query) => query.run(exchange)?,
            Language::Tokenize(input, token) => {
                token.split(&input.render(exchange)?).filter(|piece| !piece.is_empty()).collect()
            }
        };
        if let Value::String(text) = &value {
            exchange.program().check_size("the value of an expression", text.len())?;
        }
        self.result.convert(value, exchange)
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
        Purpose::Form if is_form(&template()?) => template()?.in_query()?,
        Purpose::Body if is_form(&template()?) => match template()?.in_query() {
            Ok(form) => return Ok(Language::TextOrForm(Template::expression(source)?, form)),
            Err(_) => Template::expression(source)?,
        },
        Purpose::Value | Purpose::Body | Purpose::Form => Template::expression(source)?,
        Purpose::UrlPath => template()?.in_url()?,
        // A lone function is how an author asks for a whole address, query, statement or list from a value.
        _ if template()?.is_lone() || (purpose == Purpose::Arguments && !template()?.has_holes()) => {
            template()?
        }
        Purpose::Url => template()?.in_whole_url()?,
        Purpose::UrlQuery => template()?.in_query()?,
        Purpose::Statement => template()?.unescaped().in_sql()?,
        Purpose::Arguments => return template()?.words().map(Language::Words),
    }))
}

fn is_form(template: &Template) -> bool {
    template.prefix().split_once('=').is_some_and(|(name, _)| !name.contains([' ', '{', '<', '"']))
}

fn is_sent_as_form(exchange: &Exchange) -> bool {
    let kind = exchange.headers.set_by("Content-Type", &[Source::Step]);
    kind.is_some_and(|kind| value::text(kind).starts_with("application/x-www-form-urlencoded"))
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
