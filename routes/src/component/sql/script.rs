//! The statements of one step, and the values that are bound to them.

use serde_json::Value;

use super::statement::{Role, Statement};
use super::token::{Dialect, Kind, Parameter, Scanner, Source, Token};
use crate::language::simple::Template;
use crate::run::{Exception, Exchange, value};

pub(super) struct Script {
    statements: Vec<Statement>,
    parameters: Vec<Parameter>,
    dialect: Dialect,
}

impl Script {
    /// Reads an endpoint's own text.
    pub(super) fn written(text: &str, dialect: Dialect) -> Result<Self, String> {
        Self::read(Template::parse(text)?, dialect, false)
    }

    /// Reads what a header or the body gives, in which nothing is a function.
    pub(super) fn given(text: &str, dialect: Dialect) -> Result<Self, String> {
        Self::read(Template::literal(text), dialect, true)
    }

    fn read(template: Template, dialect: Dialect, takes_question_marks: bool) -> Result<Self, String> {
        let (tokens, parameters) = Scanner::scan(template, dialect, takes_question_marks)?;
        let statements = Statement::split(tokens);
        if statements.is_empty() {
            return Err("there is no statement to run".into());
        }
        if statements.iter().any(|statement| statement.role() == Role::Unsupported) {
            return Err(
                "`AND CHAIN` and `PREPARE TRANSACTION` are not supported; commit, and begin again".into()
            );
        }
        Ok(Self { statements, parameters, dialect })
    }

    pub(super) fn has_parameters(&self) -> bool {
        !self.parameters.is_empty()
    }

    /// Whether it only begins or ends a transaction or a savepoint.
    pub(super) fn is_control(&self) -> bool {
        self.statements.iter().all(|statement| statement.role() != Role::Work)
    }

    /// Gives each statement its values. `given` is the body, or what stands in for it.
    pub(super) fn bind(&self, given: &Value, exchange: &Exchange) -> Result<Vec<Statement>, Exception> {
        let mut positional = self.positional(given)?.into_iter();
        let mut find = |source: &Source| match source {
            Source::Named(name) => named(name, given, exchange),
            Source::Function(template) => template.evaluate(exchange),
            Source::String(template) => Ok(template.render(exchange)?.into()),
            Source::Positional => Ok(positional.next().unwrap_or_default()),
        };
        let mut statements = Vec::new();
        for statement in &self.statements {
            let mut bound = Statement { tokens: Vec::new(), values: Vec::new() };
            let mut rest = statement.tokens.iter();
            while let Some(token) = rest.next() {
                let Kind::Parameter(index) = token.kind else {
                    bound.tokens.push(token.clone());
                    continue;
                };
                match &self.parameters[index] {
                    Parameter::One(source) => add_values(&mut bound, vec![find(source)?]),
                    Parameter::List(source) => match items(&find(source)?) {
                        items if items.is_empty() => self.close_over_empty_list(&mut bound, &mut rest),
                        items => add_values(&mut bound, items),
                    },
                }
            }
            statements.push(bound);
        }
        Ok(statements)
    }

    /// One value for each `#`.
    fn positional(&self, given: &Value) -> Result<Vec<Value>, Exception> {
        let is_positional = |parameter: &&Parameter| matches!(parameter, Parameter::One(Source::Positional));
        let wanted = self.parameters.iter().filter(is_positional).count();
        let values = match wanted {
            0 => Vec::new(),
            // A lone `#` takes text whole, commas and all.
            1 if given.is_string() => vec![given.clone()],
            _ => value::items(given),
        };
        if values.len() != wanted {
            let problem = format!("the statement has {wanted} `#`, and is given {} value(s)", values.len());
            return Err(Exception::illegal(problem));
        }
        Ok(values)
    }

    /// Leaves a list out, so that nothing is `IN` it and everything is `NOT IN` it. A null would make both unknown.
    fn close_over_empty_list(&self, bound: &mut Statement, rest: &mut std::slice::Iter<'_, Token>) {
        let mut take_last = |word: &str| {
            let last = bound.tokens.iter().rposition(|token| token.kind != Kind::Blank);
            last.filter(|last| bound.tokens[*last].is(word)).map(|last| bound.tokens.truncate(last)).is_some()
        };
        if take_last(",") {
            return;
        }
        if rest.clone().find(|token| token.kind != Kind::Blank).is_some_and(|next| next.is(",")) {
            rest.find(|token| token.is(","));
            return;
        }
        // SQLite takes `IN ()` as it stands.
        if self.dialect == Dialect::Sqlite || !take_last("(") {
            return;
        }
        let opening = match take_last("in") {
            true if take_last("not") => "<> ALL ('{}'",
            true => "= ANY ('{}'",
            false => "(",
        };
        bound.tokens.push(Token::new(Kind::Symbol, opening));
    }
}

fn named(name: &str, given: &Value, exchange: &Exchange) -> Result<Value, Exception> {
    // Only a map counts: text that a caller chose must not stand in for the headers that rules have seen.
    let found = given.get(name).or(exchange.headers.get(name)).or(exchange.variables.get(name)).cloned();
    let left_out = || exchange.call().filter(|call| call.declares(name)).map(|_| Value::Null);
    found.or_else(left_out).ok_or_else(|| Exception::illegal(format!("nothing gives `:#{name}` a value")))
}

/// What is missing or blank is a null, and not an empty list: `NOT IN` must not match every row for want of an argument.
fn items(list: &Value) -> Vec<Value> {
    match value::tree(list) {
        Some(tree) if tree.is_array() => value::items(&tree),
        _ => Some(value::items(list)).filter(|items| !items.is_empty()).unwrap_or_else(|| vec![Value::Null]),
    }
}

fn add_values(bound: &mut Statement, values: Vec<Value>) {
    for (index, value) in values.into_iter().enumerate() {
        if index > 0 {
            bound.tokens.push(Token::new(Kind::Symbol, ","));
        }
        bound.tokens.push(Token::new(Kind::Parameter(bound.values.len()), ""));
        bound.values.push(value);
    }
}
