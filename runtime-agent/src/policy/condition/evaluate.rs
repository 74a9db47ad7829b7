//! Walks a condition's tree. Every value that it makes is paid for, so that no call can make it take long.

use serde_json::Value;

use super::datum::Datum;
use super::node::{Fact, Loop, Node};
use super::{Scope, Undecided, because};

/// The steps that one condition may take. That is enough to go through the largest request twice.
const MOST_STEPS: usize = 1_000_000;
/// What any function takes.
const MOST_ARGUMENTS: usize = 3;

pub(super) type Evaluated<'a> = Result<Datum<'a>, Undecided>;

pub(super) struct Evaluation<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) clues: Vec<String>,
    /// The items of the loops that it is in.
    items: Vec<Datum<'a>>,
    steps: usize,
}

impl<'a> Evaluation<'a> {
    pub(super) fn new(scope: Scope<'a>) -> Self {
        Self { scope, clues: Vec::new(), items: Vec::new(), steps: 0 }
    }

    pub(super) fn pay(&mut self, steps: usize) -> Result<(), Undecided> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MOST_STEPS {
            Err(because(format!("it takes more than {MOST_STEPS} steps")))
        } else {
            Ok(())
        }
    }

    pub(super) fn of(&mut self, node: &'a Node) -> Evaluated<'a> {
        // Also if it fails, since a loop goes on after that.
        self.pay(1)?;
        let value = match node {
            Node::Null => Datum::Null,
            Node::Bool(it) => Datum::Bool(*it),
            Node::Number(it) => Datum::Number(it.clone()),
            Node::Text(it) => Datum::Text(it.into()),
            Node::List(items) => Datum::List(items.iter().map(|it| self.of(it)).collect::<Result<_, _>>()?),
            Node::Map(entries) => {
                let entry = |(key, node): &'a (String, Node)| Ok((key.as_str(), self.of(node)?));
                Datum::Map(entries.iter().map(entry).collect::<Result<_, _>>()?)
            }
            Node::Fact(fact) => self.fact(*fact),
            Node::Item(depth) => self.items[*depth].clone(),
            Node::Field(of, name) => {
                self.of(of)?.field(name)?.ok_or_else(|| because(format!("`{name}` is missing")))?
            }
            Node::Has(of, name) => {
                Datum::Bool(self.of(of)?.field(name)?.inspect(|it| self.steps += it.cost()).is_some())
            }
            Node::And(sides) => Datum::Bool(!self.any(sides.iter(), |it, side| Ok(!it.test(side)?))?),
            Node::Or(sides) => Datum::Bool(self.any(sides.iter(), Self::test)?),
            Node::Choice(parts) => {
                let [test, then, otherwise] = &**parts;
                let chosen = if self.test(test)? { then } else { otherwise };
                self.of(chosen)?
            }
            Node::Loop(kind, parts) => self.go_through(*kind, &parts[0], &parts[1])?,
            Node::Call(function, arguments) => {
                let mut values = [const { Datum::Null }; MOST_ARGUMENTS];
                for (value, argument) in values.iter_mut().zip(arguments) {
                    *value = self.of(argument)?;
                }
                self.apply(function, &values[..arguments.len()])?
            }
        };
        self.pay(value.cost()).map(|()| value)
    }

    fn test(&mut self, node: &'a Node) -> Result<bool, Undecided> {
        self.of(node)?.into_bool()
    }

    /// One that holds settles it, even if another is undecided.
    pub(super) fn any<T>(
        &mut self,
        all: impl Iterator<Item = T>,
        mut holds: impl FnMut(&mut Self, T) -> Result<bool, Undecided>,
    ) -> Result<bool, Undecided> {
        let mut doubt = None;
        for each in all {
            self.pay(0)?;
            match holds(self, each) {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(Undecided::WithoutHistory) => doubt = Some(Undecided::WithoutHistory),
                Err(undecided) => _ = doubt.get_or_insert(undecided),
            }
        }
        doubt.map_or(Ok(false), Err)
    }

    fn fact(&self, fact: Fact) -> Datum<'a> {
        let Scope { tool, is_destructive, caller, arguments, now, .. } = self.scope;
        let workplace = caller.workplace.as_deref();
        match fact {
            Fact::Arguments => Datum::Object(arguments),
            Fact::Now => Datum::Time(now),
            Fact::Principal => Datum::Text(caller.principal.as_str().into()),
            Fact::Roles => Datum::texts(&caller.roles),
            Fact::Conversation => caller.conversation_id().map_or(Datum::Null, |id| Datum::Text(id.into())),
            Fact::Project => workplace.map_or(Datum::Null, |it| Datum::Text(it.project.as_str().into())),
            Fact::Folder => workplace.map_or(Datum::Null, |it| Datum::Text(it.folder.as_str().into())),
            Fact::ToolName => Datum::Text(tool.name.as_str().into()),
            Fact::Tags => Datum::texts(&tool.tags),
            Fact::Writes => Datum::Bool(tool.writes),
            Fact::Destructive => Datum::Bool(is_destructive),
        }
    }

    fn go_through(&mut self, kind: Loop, over: &'a Node, body: &'a Node) -> Evaluated<'a> {
        let items = match self.of(over)? {
            Datum::List(items) => items,
            other => self.keys_of(&other)?.into_iter().map(|key| Datum::Text(key.into())).collect(),
        };
        let with = |evaluation: &mut Self, item: &Datum<'a>| {
            evaluation.pay(item.cost())?;
            evaluation.items.push(item.clone());
            let value = evaluation.of(body);
            evaluation.items.pop();
            value
        };
        Ok(match kind {
            Loop::All => Datum::Bool(!self.any(items.iter(), |it, item| Ok(!with(it, item)?.into_bool()?))?),
            Loop::Exists => Datum::Bool(self.any(items.iter(), |it, item| with(it, item)?.into_bool())?),
            Loop::Map => Datum::List(items.iter().map(|item| with(self, item)).collect::<Result<_, _>>()?),
            Loop::Filter | Loop::ExistsOne => {
                let mut kept = Vec::new();
                for item in items.iter() {
                    kept.extend(with(self, item)?.into_bool()?.then(|| item.clone()));
                }
                if kind == Loop::Filter { Datum::List(kept.into()) } else { Datum::Bool(kept.len() == 1) }
            }
        })
    }

    pub(super) fn keys_of(&mut self, map: &Datum<'a>) -> Result<Vec<&'a str>, Undecided> {
        let keys = map.keys().ok_or_else(|| map.is_not("a list or a map"))?;
        self.pay(keys.len()).map(|()| keys)
    }

    /// The field `key`, which the map is known to have.
    pub(super) fn value_at(&mut self, map: &Datum<'a>, key: &str) -> Evaluated<'a> {
        let value = map.field(key)?.unwrap_or(Datum::Null);
        self.pay(value.cost() + Datum::Text(key.into()).cost()).map(|()| value)
    }

    pub(super) fn json_of(&mut self, value: &Datum<'a>) -> Result<Value, Undecided> {
        Ok(match value {
            Datum::Null => Value::Null,
            Datum::Bool(it) => (*it).into(),
            Datum::Number(it) => it.to_plain_string().parse().map_or(Value::Null, Value::Number),
            Datum::Text(it) => it.as_ref().into(),
            Datum::Time(it) => it.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true).into(),
            Datum::Duration(it) => format!("{}s", it.as_seconds_f64()).into(),
            Datum::List(items) => items.iter().map(|item| self.json_of(item)).collect::<Result<_, _>>()?,
            Datum::Map(_) | Datum::Object(_) => {
                let keys = self.keys_of(value)?;
                let entry = |key| Ok((key, self.value_at(value, key).and_then(|it| self.json_of(&it))?));
                keys.into_iter().map(entry).collect::<Result<_, _>>()?
            }
        })
    }
}
