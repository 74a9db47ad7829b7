//! JSONPath (RFC 9535), answering as Camel's Jayway does where route files depend on that.

mod stand_ins;

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use serde_json_path::JsonPath;

use self::stand_ins::StandIns;
use crate::language::simple::Template;
use crate::run::{Exception, Exchange, value};

const STRING: &str = r#"'(?:\\.|[^'])*'|"(?:\\.|[^"])*""#;
static QUOTED: LazyLock<Regex> = LazyLock::new(|| Regex::new(STRING).expect("it is valid"));

/// It gives one value for a definite path, and otherwise a list.
pub(crate) struct Query {
    input: Template,
    path: Template,
    /// The path, if it has no holes.
    compiled: Option<Vec<JsonPath>>,
    is_definite: bool,
    /// It ends in `.length()`.
    counts: bool,
    pub(crate) suppresses: bool,
    pub(crate) as_text: bool,
    pub(crate) unpacks: bool,
}

impl Query {
    pub(crate) fn new(source: &str, input: Template) -> Result<Self, String> {
        let counted = source.strip_suffix(".length()").or(source.strip_suffix(".size()"));
        let source = counted.unwrap_or(source);
        let path = Template::parse(&if source.starts_with('$') {
            source.to_owned()
        } else {
            format!("$.{source}")
        })?
        .in_json_path()?;
        let sample = path.sample();
        let compiled = compile(&sample).map_err(|error| format!("`{source}` is not a JSONPath: {error}"))?;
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

    pub(crate) fn run(&self, exchange: &Exchange) -> Result<Value, Exception> {
        let input = self.input.evaluate(exchange)?;
        let not_found = |why: &str| {
            if self.suppresses {
                Ok(Value::Null)
            } else {
                Err(Exception::new("com.jayway.jsonpath.PathNotFoundException", why))
            }
        };
        let Some(tree) = value::measured_tree(&input, exchange)? else {
            return not_found("jsonpath is given something that is no JSON object or array");
        };
        let mut found = self.search(&tree, exchange)?;
        let value = match &found[..] {
            [] if self.is_definite => return not_found(&format!("nothing is at {}", self.path.sample())),
            [one] if self.is_definite || self.unpacks || (self.counts && one.is_array()) => found.remove(0),
            _ => found.into(),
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

    fn search(&self, tree: &Value, exchange: &Exchange) -> Result<Vec<Value>, Exception> {
        let compile = |path: &str| {
            compile(path).map_err(|_| Exception::illegal("a value does not fit its place in the JSONPath"))
        };
        let path = self.path.render(exchange)?;
        if let Some(stand_ins) = StandIns::needed_for(&path, tree)? {
            let found = find(&compile(&stand_ins.in_path(&path))?, &stand_ins.in_tree(tree));
            return Ok(stand_ins.restore(found));
        }
        let stages = match &self.compiled {
            Some(stages) => Cow::Borrowed(stages),
            None => Cow::Owned(compile(&path)?),
        };
        Ok(find(&stages, tree))
    }
}

/// The path in stages, each but the first starting with a filter.
fn compile(path: &str) -> Result<Vec<JsonPath>, serde_json_path::ParseError> {
    static DASHED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"{STRING}|(\.?)\.(\w+(?:-\w+)+)")).expect("it is valid"));
    let bracketed = |found: &Captures<'_>| match found.get(2) {
        Some(name) => format!("{}['{}']", found[1].repeat(2), name.as_str()),
        None => found[0].to_owned(),
    };
    let path = DASHED.replace_all(path, bracketed);
    let whole = JsonPath::parse(&path)?;
    let bare = QUOTED.replace_all(&path, |found: &Captures<'_>| " ".repeat(found[0].len()));
    // A later stage has another root.
    if bare.matches('$').count() > 1 {
        return Ok(vec![whole]);
    }
    let is_stage = |at: &usize| {
        bare[..*at].matches('[').count() == bare[..*at].matches(']').count() && !bare[..*at].ends_with('.')
    };
    let ends: Vec<_> = [1]
        .into_iter()
        .chain(bare.match_indices("[?").map(|(at, _)| at).filter(is_stage))
        .chain([path.len()])
        .collect();
    ends.windows(2).map(|stage| JsonPath::parse(&format!("${}", &path[stage[0]..stage[1]]))).collect()
}

/// A filter on an object tests the object itself, where the RFC would test its members.
fn find(stages: &[JsonPath], root: &Value) -> Vec<Value> {
    let all = |stage: &JsonPath, node: &Value| stage.query(node).into_iter().cloned().collect::<Vec<_>>();
    let filter = |found: Vec<Value>, stage| {
        found
            .into_iter()
            .flat_map(|node| all(stage, &if node.is_array() { node } else { vec![node].into() }))
            .collect()
    };
    stages[1..].iter().fold(all(&stages[0], root), filter)
}
