//! What stands between `${` and `}`.

use std::borrow::Cow;

use cameleer_control_proto::text::{cut, nearest};
use serde_json::Value;

use super::navigation::Path;
use super::scan::{self, Scope};
use super::{Part, Predicate, Template, date};
use crate::run::value;
use crate::run::value::Type;
use crate::run::{Exception, Exchange};

/// Something that has a value.
#[derive(Debug, Clone)]
pub(crate) enum Term {
    Literal(Value),
    Template(Template),
    Read(Root, Type, Path),
    /// In a rule, a property or variable. No schema vouches for its name, so one that is not set is an error.
    Required(Box<Term>),
    /// `a ?: b`: the first that is not null, false, zero or blank, or else the last.
    FirstOf(Vec<Term>),
    Choice(Box<(Predicate, Term, Term)>),
}

/// A place in an exchange that a term reads.
pub(super) type Read<'a> = (&'a Root, &'a Path);

#[derive(Debug, Clone)]
pub(crate) enum Root {
    Body,
    /// A header, property or variable. A name with dots in it is tried whole first.
    Named(Store, String, Option<String>),
    All(Store),
    ExchangeId,
    RouteId,
    Exception,
    Now(String),
    Uuid,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Store {
    Headers,
    Properties,
    Variables,
}

const FUNCTIONS: [&str; 15] = [
    "body",
    "bodyAs",
    "header",
    "headers",
    "headerAs",
    "exchangeProperty",
    "exchangeProperties",
    "variable",
    "variables",
    "exchangeId",
    "routeId",
    "exception",
    "date",
    "uuid",
    "null",
];

impl Term {
    pub(super) fn first_of(mut choices: Vec<Self>) -> Self {
        if choices.len() == 1 {
            return choices.remove(0);
        }
        Self::FirstOf(choices.into_iter().map(Self::optional).collect())
    }

    /// The same, where its author reckons with null.
    pub(super) fn optional(self) -> Self {
        match self {
            Self::Required(term) => *term,
            Self::Template(mut template) if template.is_lone() => {
                if let Some(Part::Hole(term, place)) = template.parts.pop() {
                    template.parts.push(Part::Hole(term.optional(), place));
                }
                Self::Template(template)
            }
            other => other,
        }
    }

    /// Everything that it reads from an exchange.
    pub(super) fn reads(&self) -> Vec<Read<'_>> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Template(template) => template.terms().flat_map(Self::reads).collect(),
            Self::Read(root, _, path) => {
                [(root, path)].into_iter().chain(path.terms().flat_map(Self::reads)).collect()
            }
            Self::Required(term) => term.reads(),
            Self::FirstOf(choices) => choices.iter().flat_map(Self::reads).collect(),
            Self::Choice(choice) => [choice.0.reads(), choice.1.reads(), choice.2.reads()].concat(),
        }
    }

    /// The place that it reads, if it is nothing but that.
    pub(super) fn place(&self) -> Option<Read<'_>> {
        match self {
            Self::Read(root, _, path) if path.is_empty() => Some((root, path)),
            Self::Template(template) if template.is_lone() => template.terms().next()?.place(),
            _ => None,
        }
    }

    /// Its text, if that is the same for every exchange.
    pub(super) fn literal_text(&self) -> Option<String> {
        match self {
            Self::Literal(constant) => Some(value::text(constant).into_owned()),
            Self::Template(template) if !template.has_holes() => Some(template.sample()),
            _ => None,
        }
    }

    /// Reads a quoted string, a number, a word, or a function with its braces.
    pub(super) fn operand(source: &str, scope: Scope) -> Result<Self, String> {
        let source = source.trim();
        let template =
            |text| Template::parse_in(text, scope.inner()?).map(|it| Self::Template(it.unescaped()));
        match (scan::unquote(source), serde_json::from_str::<Value>(source)) {
            _ if source.is_empty() => Err("a value is missing".into()),
            (Some(text), _) => template(text),
            _ if source.starts_with(['\'', '"']) => {
                Err(format!("`{}` is not one quoted string", cut(source, 30)))
            }
            _ if scan::has_function(source) => template(source),
            (None, Ok(scalar)) if !scalar.is_array() && !scalar.is_object() => Ok(Self::Literal(scalar)),
            _ => Ok(Self::Literal(source.into())),
        }
    }

    /// Like [`operand`](Self::operand), inside braces, where a function needs none of its own.
    pub(super) fn inner_operand(source: &str, scope: Scope) -> Result<Self, String> {
        let source = source.trim();
        let word = source.split(['.', '[', '(', ':', '?']).next().unwrap_or_default();
        if FUNCTIONS.contains(&word) || scan::split_once(source, " ? ").is_some() {
            Self::function(source, scope.inner()?)
        } else {
            Self::operand(source, scope)
        }
    }

    pub(super) fn function(source: &str, scope: Scope) -> Result<Self, String> {
        let source = source.trim();
        if let Some(pattern) = source.strip_prefix("date:now") {
            let pattern = date::pattern(
                pattern
                    .strip_prefix(':')
                    .or(pattern.is_empty().then_some("yyyy-MM-dd'T'HH:mm:ssXXX"))
                    .ok_or("expected `date:now:PATTERN`")?,
            )?;
            return Ok(Self::Read(Root::Now(pattern), Type::Any, Path::default()));
        }
        if let Some((condition, branches)) = scan::split_once(source, " ? ") {
            let (then, otherwise) = scan::split_once(branches, " : ").ok_or("a ` ? ` needs a ` : `")?;
            let condition = Predicate::inner(condition, scope.inner()?)?;
            return Ok(Self::Choice(Box::new((
                condition,
                Self::inner_operand(then, scope)?,
                Self::inner_operand(otherwise, scope)?,
            ))));
        }
        if let Some((first, mut rest)) = scan::split_once(source, " ?: ") {
            let mut choices = vec![if scan::opening(first).is_some() {
                Self::operand(first, scope)
            } else {
                Self::function(first, scope.inner()?)
            }?];
            while let Some((next, after)) = scan::split_once(rest, " ?: ") {
                choices.push(Self::inner_operand(next, scope)?);
                rest = after;
            }
            choices.push(Self::inner_operand(rest, scope)?);
            return Ok(Self::first_of(choices));
        }
        Self::read(source.strip_prefix("in.").unwrap_or(source), scope)
            .map_err(|problem| format!("in `${{{}}}`: {problem}", cut(source, 60)))
    }

    fn read(source: &str, scope: Scope) -> Result<Self, String> {
        let (name, mut rest) =
            source.split_at(source.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(source.len()));
        let mut arguments = Vec::new();
        if rest.starts_with('(') {
            let list;
            (list, rest) = scan::split_first(rest);
            arguments = scan::arguments(list[1..].strip_suffix(')').ok_or("a `(` is not closed")?);
        }
        let store = match name {
            "header" | "headers" => Some(Store::Headers),
            "exchangeProperty" | "exchangeProperties" => Some(Store::Properties),
            "variable" | "variables" => Some(Store::Variables),
            _ => None,
        };
        let bare = |text: &str| scan::unquote(text).unwrap_or(text).to_owned();
        let (root, kind) = match (store, name, &arguments[..]) {
            (Some(store), _, []) if name.ends_with('s') && ["", ".size", ".size()"].contains(&rest) => {
                (Root::All(store), Type::Any)
            }
            (Some(store), _, []) => (named(store, &mut rest)?, Type::Any),
            (_, "body", []) => (Root::Body, Type::Any),
            (_, "bodyAs" | "mandatoryBodyAs", [kind]) => (Root::Body, Type::named(kind)?),
            (_, "headerAs", [key, kind]) => {
                (Root::Named(Store::Headers, bare(key), None), Type::named(kind)?)
            }
            (_, "exchangeId" | "id", []) => (Root::ExchangeId, Type::Any),
            (_, "routeId", []) => (Root::RouteId, Type::Any),
            (_, "exception", []) if rest.is_empty() || rest == ".stacktrace" => {
                return Self::operand("${exception.class.name}: ${exception.message}", scope);
            }
            (_, "exception", []) => (Root::Exception, Type::Any),
            (_, "uuid", []) => (Root::Uuid, Type::Any),
            (_, "null", []) if rest.is_empty() => return Ok(Self::Literal(Value::Null)),
            (_, "date", _) => return Err("the only date is `date:now:PATTERN`".into()),
            (_, "env" | "sysenv" | "properties", _) => {
                return Err("write configuration as `{{key}}` or `{{env:NAME}}`".into());
            }
            _ if FUNCTIONS.contains(&name) => return Err(format!("`{name}` does not take these arguments")),
            _ => {
                let hint = nearest(name, FUNCTIONS).map(|near| format!("; did you mean `{near}`?"));
                return Err(format!("there is no function `{}`{}", cut(name, 40), hint.unwrap_or_default()));
            }
        };
        let is_unchecked = matches!(root, Root::Named(Store::Properties | Store::Variables, ..));
        let read = Self::Read(root, kind, Path::parse(rest, scope)?);
        Ok(if scope.is_rule && is_unchecked { Self::Required(Box::new(read)) } else { read })
    }

    pub(super) fn evaluate<'a>(&'a self, exchange: &'a Exchange) -> Result<Cow<'a, Value>, Exception> {
        match self {
            Self::Literal(value) => Ok(Cow::Borrowed(value)),
            Self::Template(template) => template.evaluate(exchange).map(Cow::Owned),
            Self::Read(root, kind, path) => {
                if let Root::Named(store, _, Some(whole)) = root
                    && let Some(value) = store.get(whole, exchange)
                {
                    return Ok(Cow::Borrowed(value));
                }
                let value = root.read(exchange);
                path.follow(
                    if *kind == Type::Any {
                        value
                    } else {
                        Cow::Owned(kind.convert(value.into_owned(), exchange)?)
                    },
                    exchange,
                )
            }
            Self::Required(term) => Some(term.evaluate(exchange)?)
                .filter(|value| !value.is_null())
                .ok_or_else(|| Exception::illegal("a property or variable is not set")),
            Self::FirstOf(choices) => {
                let mut value = Cow::Owned(Value::Null);
                for choice in choices {
                    value = choice.evaluate(exchange)?;
                    if !(value.is_null() || *value == false || value::is_zero_or_blank(&value)) {
                        break;
                    }
                }
                Ok(value)
            }
            Self::Choice(choice) => {
                (if choice.0.test(exchange)? { &choice.1 } else { &choice.2 }).evaluate(exchange)
            }
        }
    }
}

/// Takes the name off the front of `.name`, `:name` or `[name]`.
fn named(store: Store, rest: &mut &str) -> Result<Root, String> {
    let (name, whole, after) = if let Some(path) = rest.strip_prefix(['.', ':']) {
        let end = path.find(['.', '[', '?']).unwrap_or(path.len());
        let is_dotted = end < path.len() && !path.contains(['[', '(', '?']);
        (&path[..end], is_dotted.then(|| path.to_owned()), &path[end..])
    } else {
        let (key, after) = scan::split_first(rest);
        let key = key.strip_prefix('[').and_then(|key| key.strip_suffix(']')).unwrap_or_default();
        (scan::unquote(key).unwrap_or(key), None, after)
    };
    // An operator inside the braces would otherwise be a part of a name that nothing has, and so always null.
    if name.is_empty()
        || name.contains(['$', '(', '=', '<', '>', '&', '|'])
        || (name.contains(' ') && !rest.starts_with('['))
    {
        return Err("expected a name; operators go outside the braces".into());
    }
    *rest = after;
    Ok(Root::Named(store, name.to_owned(), whole))
}

impl Root {
    fn read<'a>(&self, exchange: &'a Exchange) -> Cow<'a, Value> {
        Cow::Owned(match self {
            Self::Body => return Cow::Borrowed(&exchange.body),
            Self::Named(store, name, _) => {
                return Cow::Borrowed(store.get(name, exchange).unwrap_or(&Value::Null));
            }
            Self::All(Store::Headers) => exchange.headers.to_map().into(),
            Self::All(Store::Properties) => exchange.properties.clone().into(),
            Self::All(Store::Variables) => exchange.variables.clone().into(),
            Self::ExchangeId => exchange.id.get_or_init(|| uuid::Uuid::new_v4().to_string()).as_str().into(),
            Self::RouteId => (*exchange.route_id).into(),
            Self::Exception => exchange.exception.as_ref().map(Exception::to_value).into(),
            Self::Now(pattern) => chrono::Local::now()
                .format(pattern)
                .to_string()
                .replace(date::ZERO_OFFSET, "Z")
                .replace(date::MARK, "")
                .into(),
            Self::Uuid => uuid::Uuid::new_v4().to_string().into(),
        })
    }
}

impl Store {
    fn get<'a>(self, name: &str, exchange: &'a Exchange) -> Option<&'a Value> {
        match self {
            Self::Headers => exchange.headers.get(name),
            Self::Properties => exchange.properties.get(name),
            Self::Variables => exchange.variables.get(name),
        }
    }
}
