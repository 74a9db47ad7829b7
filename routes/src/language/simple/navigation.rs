//! What follows a function's name: `[key]`, `.field`, `?.field` and Java's common methods.

use std::borrow::Cow;

use cameleer_control_proto::text::{cut, nearest};
use serde_json::Value;

use super::function::Term;
use super::operator::regex;
use super::scan::{self, Scope};
use crate::run::{Exception, Exchange, value};

#[derive(Debug, Clone, Default)]
pub(crate) struct Path(Vec<Hop>);

#[derive(Debug, Clone)]
struct Hop {
    is_null_safe: bool,
    to: To,
}

#[derive(Debug, Clone)]
enum To {
    Key(Term),
    /// A key of a map, or else a method without its brackets.
    Field(String),
    Method(&'static str, Vec<Term>),
}

/// Each method, with its fewest and most arguments.
const METHODS: &[(&str, usize, usize)] = &[
    ("size", 0, 0),
    ("length", 0, 0),
    ("isEmpty", 0, 0),
    ("isBlank", 0, 0),
    ("toString", 0, 0),
    ("trim", 0, 0),
    ("strip", 0, 0),
    ("toUpperCase", 0, 0),
    ("toLowerCase", 0, 0),
    ("intValue", 0, 0),
    ("keySet", 0, 0),
    ("values", 0, 0),
    ("get", 1, 1),
    ("getOrDefault", 2, 2),
    ("containsKey", 1, 1),
    ("contains", 1, 1),
    ("startsWith", 1, 1),
    ("endsWith", 1, 1),
    ("equals", 1, 1),
    ("equalsIgnoreCase", 1, 1),
    ("indexOf", 1, 1),
    ("concat", 1, 1),
    ("charAt", 1, 1),
    ("substring", 1, 2),
    ("replace", 2, 2),
    ("replaceAll", 2, 2),
    ("matches", 1, 1),
    ("split", 1, 1),
];

impl Path {
    pub(super) fn parse(mut rest: &str, scope: Scope) -> Result<Self, String> {
        let mut hops = Vec::new();
        while !rest.is_empty() {
            let is_null_safe = rest.starts_with('?');
            rest = &rest[usize::from(is_null_safe)..];
            rest = rest.strip_prefix('.').filter(|it| it.starts_with('[')).unwrap_or(rest);
            let to = if rest.starts_with('[') {
                let key;
                (key, rest) = scan::split_first(rest);
                let key = key[1..].strip_suffix(']').ok_or("a `[` is not closed")?;
                let is_bare = scan::unquote(key).is_none() && !scan::has_function(key);
                To::Key(if is_bare { Term::Literal(key.into()) } else { Term::operand(key, scope)? })
            } else {
                let hop = rest.strip_prefix('.').unwrap_or_default();
                let (name, after) = hop.split_at(
                    hop.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).unwrap_or(hop.len()),
                );
                if name.is_empty() {
                    return Err(format!(
                        "`{}` is not expected; operators go outside the braces",
                        cut(rest, 20)
                    ));
                }
                let list;
                (list, rest) = if after.starts_with('(') { scan::split_first(after) } else { ("", after) };
                if list.is_empty() { To::Field(name.to_owned()) } else { method(name, list, scope)? }
            };
            hops.push(Hop { is_null_safe, to });
        }
        Ok(Self(hops))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys and arguments in it.
    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().flat_map(|hop| match &hop.to {
            To::Key(key) => std::slice::from_ref(key),
            To::Field(_) => &[],
            To::Method(_, arguments) => arguments.as_slice(),
        })
    }

    /// The members that it goes through, as far as they are known at start.
    pub(super) fn literal_keys(&self) -> Vec<String> {
        let key = |hop: &Hop| match &hop.to {
            To::Key(key) => key.literal_text(),
            To::Field(name) => Some(name.clone()),
            To::Method("get" | "getOrDefault" | "containsKey", arguments) => {
                arguments.first()?.literal_text()
            }
            To::Method(..) => None,
        };
        self.0.iter().map_while(key).collect()
    }

    pub(super) fn follow<'a>(
        &self,
        mut value: Cow<'a, Value>,
        exchange: &Exchange,
    ) -> Result<Cow<'a, Value>, Exception> {
        for (index, hop) in self.0.iter().enumerate() {
            if value.is_null() {
                let is_fine = index == 0 || hop.is_null_safe;
                return if is_fine {
                    Ok(value)
                } else {
                    Err(Exception::illegal("an expression reads a part of null; `?.` allows that"))
                };
            }
            value = match &hop.to {
                To::Key(key) => member(value, &value::text(&*key.evaluate(exchange)?), exchange)?,
                To::Field(name) if is_method_of(name, &value) => {
                    Cow::Owned(call(name, &value, &[], exchange)?)
                }
                To::Field(name) => member(value, name, exchange)?,
                To::Method(name, arguments) => {
                    let arguments: Result<Vec<_>, _> =
                        arguments.iter().map(|it| it.evaluate(exchange).map(Cow::into_owned)).collect();
                    Cow::Owned(call(name, &value, &arguments?, exchange)?)
                }
            };
        }
        Ok(value)
    }
}

fn method(name: &str, list: &str, scope: Scope) -> Result<To, String> {
    let arguments = scan::arguments(list[1..].strip_suffix(')').ok_or("a `(` is not closed")?);
    match (
        METHODS.iter().find(|(known, ..)| *known == name),
        name.strip_prefix("get").and_then(|it| it.split_at_checked(1)),
    ) {
        (Some((name, fewest, most)), _) if (*fewest..=*most).contains(&arguments.len()) => Ok(To::Method(
            name,
            arguments.into_iter().map(|it| Term::operand(it, scope)).collect::<Result<_, _>>()?,
        )),
        (Some(_), _) => Err(format!("`{name}` does not take {} argument(s)", arguments.len())),
        (None, Some((first, rest))) if arguments.is_empty() => Ok(To::Field(first.to_lowercase() + rest)),
        (None, _) => {
            let hint = nearest(name, METHODS.iter().map(|(name, ..)| *name))
                .map(|near| format!("; did you mean `{near}`?"));
            Err(format!("there is no method `{}`{}", cut(name, 40), hint.unwrap_or_default()))
        }
    }
}

/// On a map only `size` is a method without brackets: a missing `length` or `values` is a missing key.
fn is_method_of(name: &str, value: &Value) -> bool {
    match value {
        Value::Object(fields) => name == "size" && !fields.contains_key(name),
        _ => METHODS.iter().any(|(known, fewest, _)| *known == name && *fewest == 0),
    }
}

fn member<'a>(of: Cow<'a, Value>, key: &str, exchange: &Exchange) -> Result<Cow<'a, Value>, Exception> {
    fn find<'v>(tree: &'v Value, key: &str) -> Result<&'v Value, Exception> {
        let Value::Array(items) = tree else { return Ok(&tree[key]) };
        let index = match key.strip_prefix("last") {
            Some("") => items.len().checked_sub(1),
            Some(back) => back
                .strip_prefix('-')
                .and_then(|back| items.len().checked_sub(1)?.checked_sub(back.parse().ok()?)),
            None => key.parse().ok(),
        };
        let missing =
            || Exception::illegal(format!("a list of {} has no item `{}`", items.len(), cut(key, 40)));
        index.and_then(|index| items.get(index)).ok_or_else(missing)
    }
    if let Cow::Borrowed(tree @ (Value::Array(_) | Value::Object(_))) = of {
        return find(tree, key).map(Cow::Borrowed);
    }
    let tree = value::measured_tree(&of, exchange)?.ok_or_else(|| {
        Exception::illegal(format!("`{}` is read from a value that is no map or list", cut(key, 40)))
    })?;
    find(&tree, key).cloned().map(Cow::Owned)
}

fn call(method: &str, on: &Value, arguments: &[Value], exchange: &Exchange) -> Result<Value, Exception> {
    let texts: Vec<_> = arguments.iter().map(value::text).collect();
    let [first, second] = [0, 1].map(|index| texts.get(index).map_or("", |it| &**it));
    let is_for_trees = ["size", "keySet", "values", "containsKey", "get", "getOrDefault"].contains(&method);
    let tree = if is_for_trees || !on.is_string() { value::measured_tree(on, exchange)? } else { None };
    Ok(match (method, tree.as_deref()) {
        ("size" | "length", Some(Value::Array(items))) => items.len().into(),
        ("size" | "length", Some(Value::Object(fields))) => fields.len().into(),
        ("isEmpty", Some(tree)) => (call("size", tree, &[], exchange)? == 0).into(),
        ("contains", Some(Value::Array(items))) => items
            .iter()
            .any(|item| value::is_same_value(item, &arguments[0]) || value::text(item) == first)
            .into(),
        ("containsKey", Some(Value::Object(fields))) => fields.contains_key(first).into(),
        ("keySet", Some(Value::Object(fields))) => fields.keys().map(String::as_str).collect(),
        ("values", Some(Value::Object(fields))) => fields.values().cloned().collect(),
        ("getOrDefault", Some(Value::Object(fields))) => fields.get(first).unwrap_or(&arguments[1]).clone(),
        ("get", Some(tree)) => member(Cow::Borrowed(tree), first, exchange)?.into_owned(),
        ("intValue", _) => value::decimal(on)
            .and_then(|number| value::whole_part(&number))
            .ok_or_else(|| Exception::illegal("`intValue` is called on a value that is no number"))?,
        _ => call_on_text(method, &value::text(on), first, second, texts.len())?,
    })
}

fn call_on_text(
    method: &str,
    text: &str,
    first: &str,
    second: &str,
    count: usize,
) -> Result<Value, Exception> {
    // Java counts UTF-16 units. Counting characters differs only in never cutting one in half.
    let offset =
        |index: &str| text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(index.parse().ok()?);
    let out_of_range = || Exception::illegal(format!("`{method}` reaches outside its text"));
    Ok(match method {
        "size" | "length" => text.chars().count().into(),
        "isEmpty" => text.is_empty().into(),
        "isBlank" => text.trim().is_empty().into(),
        "toString" => text.into(),
        "trim" | "strip" => text.trim().into(),
        "toUpperCase" => text.to_uppercase().into(),
        "toLowerCase" => text.to_lowercase().into(),
        "contains" => text.contains(first).into(),
        "startsWith" => text.starts_with(first).into(),
        "endsWith" => text.ends_with(first).into(),
        "equals" => (text == first).into(),
        "equalsIgnoreCase" => (text.to_lowercase() == first.to_lowercase()).into(),
        "indexOf" => text.find(first).map_or(-1, |at| text[..at].chars().count() as i64).into(),
        "concat" => [text, first].concat().into(),
        "charAt" => offset(first)
            .and_then(|at| text[at..].chars().next())
            .ok_or_else(out_of_range)?
            .to_string()
            .into(),
        "substring" => {
            let range = offset(first).zip(if count == 1 { Some(text.len()) } else { offset(second) });
            range.and_then(|(start, end)| text.get(start..end)).ok_or_else(out_of_range)?.into()
        }
        "replace" => text.replace(first, second).into(),
        "replaceAll" => regex(first, false).map_err(Exception::illegal)?.replace_all(text, second).into(),
        "matches" => regex(first, true).map_err(Exception::illegal)?.is_match(text).into(),
        "split" => {
            let mut pieces: Vec<_> = regex(first, false).map_err(Exception::illegal)?.split(text).collect();
            while pieces.len() > 1 && pieces.pop_if(|last| last.is_empty()).is_some() {}
            pieces.into()
        }
        _ => return Err(Exception::illegal(format!("`{method}` is called on a value of another type"))),
    })
}
