//! Finds the column in which a statement stores a value as it stands. Both databases round such a value to fit, in silence.
//!
//! A value inside an expression has no destination: what becomes of it there is what the statement's author asked for.

use serde_json::Value;

use super::statement::Statement;
use super::token::{Kind, Token};

/// A table that a statement writes to, and the values that go straight into its columns.
pub(super) struct Destination<'a> {
    /// The parts of its name, the schema's first.
    pub(super) table: Vec<&'a Token>,
    /// By their index among the statement's values.
    values: Vec<(usize, Column<'a>)>,
}

enum Column<'a> {
    Named(&'a str),
    At(usize),
}

impl<'a> Destination<'a> {
    /// The tables into which `statement` puts a value that is `wanted`.
    pub(super) fn all(statement: &'a Statement, wanted: impl Fn(&Value) -> bool) -> Vec<Self> {
        if !statement.changes_rows() || !statement.values.iter().any(&wanted) {
            return Vec::new();
        }
        let code: Vec<_> = statement.code().collect();
        let mut found: Vec<Self> = Vec::new();
        for (at, token) in code.iter().enumerate() {
            let mut rest = &code[at + 1..];
            let starts_clause = at == 0 || code[at - 1].is_any(&["(", ")"]);
            if token.is("into") || (token.is("update") && starts_clause) {
                found.push(Self { table: table(&mut rest), values: Vec::new() });
            }
            let Some(current) = found.last_mut() else { continue };
            // In a `MERGE`, the columns follow `INSERT`.
            if token.is_any(&["into", "insert"]) {
                current.values.extend(inserted(rest));
            } else if token.is_any(&["set", ","]) {
                current.values.extend(assigned(rest));
            }
        }
        for destination in &mut found {
            destination.values.retain(|(index, _)| wanted(&statement.values[*index]));
        }
        found.retain(|destination| !destination.table.is_empty() && !destination.values.is_empty());
        found
    }

    /// Each table of `statement`, with the values that are `wanted` and that it compares with a bare column.
    pub(super) fn compared(statement: &'a Statement, wanted: impl Fn(&Value) -> bool) -> Vec<Self> {
        let code: Vec<_> = statement.code().collect();
        let comparison = |at: usize| {
            let Kind::Parameter(index) = code[at].kind else { return None };
            let is_between = |token: &&&Token| {
                token.is_any(&["=", "<>", "!=", "!", "<", ">", "is", "not", "in", "(", ","])
                    || matches!(token.kind, Kind::Parameter(_))
            };
            let between = code[..at].iter().rev().take_while(is_between).count();
            let is_equality =
                code[at - between..at].iter().any(|token| token.is_any(&["=", "<>", "!=", "is", "in"]));
            let column = code[..at - between].last()?.name()?;
            (is_equality && wanted(&statement.values[index])).then_some((index, Column::Named(column)))
        };
        let of_table = |at: usize| Self {
            table: table(&mut &code[at + 1..]),
            values: (0..code.len()).filter_map(comparison).collect(),
        };
        let tables = (0..code.len()).filter(|at| code[*at].is_any(&["from", "join", "update"]));
        tables.map(of_table).filter(|it| !it.table.is_empty() && !it.values.is_empty()).collect()
    }

    /// Pairs each value's index with its column, given all of the table's columns in their order.
    pub(super) fn among<'c, T>(&self, columns: &'c [(String, T)]) -> Vec<(usize, &'c (String, T))> {
        let find = |column: &Column<'_>| match column {
            Column::Named(wanted) => columns.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)),
            Column::At(position) => columns.get(*position),
        };
        self.values.iter().filter_map(|(index, column)| Some((*index, find(column)?))).collect()
    }
}

/// Takes the next token, if it is one of `words`.
fn take(rest: &mut &[&Token], words: &[&str]) -> bool {
    let is_there = rest.first().is_some_and(|token| token.is_any(words));
    if is_there {
        rest.split_off_first();
    }
    is_there
}

/// Takes `[OR IGNORE] [ONLY] schema.table [AS alias]`.
fn table<'a>(rest: &mut &[&'a Token]) -> Vec<&'a Token> {
    if take(rest, &["or"]) {
        rest.split_off_first();
    }
    take(rest, &["only"]);
    let mut name: Vec<_> = rest.split_off_first().into_iter().copied().collect();
    while take(rest, &["."]) {
        name.extend(rest.split_off_first());
    }
    if take(rest, &["as"]) {
        rest.split_off_first();
    }
    name.retain(|part| part.name().is_some());
    name
}

/// Reads `[(columns)] VALUES (...), (...)` or `[(columns)] SELECT ...`.
fn inserted<'a>(mut rest: &[&'a Token]) -> Vec<(usize, Column<'a>)> {
    let columns = take(&mut rest, &["("]).then(|| list(&mut rest));
    while take(&mut rest, &["overriding", "system", "user", "value"]) {}
    let mut rows = Vec::new();
    if take(&mut rest, &["select"]) {
        rows.push(list(&mut rest));
    } else {
        while take(&mut rest, &["values", ","]) && take(&mut rest, &["("]) {
            rows.push(list(&mut rest));
        }
    }
    let stored = |(position, item): (usize, Option<&Token>)| {
        let Kind::Parameter(index) = item?.kind else { return None };
        match &columns {
            Some(columns) => Some((index, Column::Named((*columns.get(position)?)?.name()?))),
            None => Some((index, Column::At(position))),
        }
    };
    rows.into_iter().flat_map(|row| row.into_iter().enumerate()).filter_map(stored).collect()
}

/// Takes a list and what ends it. An item is its token, or nothing if it has several.
fn list<'a>(rest: &mut &[&'a Token]) -> Vec<Option<&'a Token>> {
    let alone = |item: Vec<&'a Token>| item.first().copied().filter(|_| item.len() == 1);
    let mut items = Vec::new();
    let mut item = Vec::new();
    let mut depth = 0;
    while let Some(&token) = rest.split_off_first() {
        if depth == 0 && token.is_any(&[")", "from", "where", "on", "union", "returning"]) {
            break;
        }
        if depth == 0 && token.is(",") {
            items.push(alone(std::mem::take(&mut item)));
            continue;
        }
        depth += i32::from(token.is_any(&["(", "["])) - i32::from(token.is_any(&[")", "]"]));
        item.push(token);
    }
    items.push(alone(item));
    items
}

/// Reads `column = value`, where no operator follows.
fn assigned<'a>(rest: &[&'a Token]) -> Option<(usize, Column<'a>)> {
    let [column, equals, value, after @ ..] = rest else { return None };
    let Kind::Parameter(index) = value.kind else { return None };
    let is_whole =
        after.first().is_none_or(|next| next.is_any(&[",", ")", "where", "from", "returning", "when"]));
    (equals.is("=") && is_whole).then_some((index, Column::Named(column.name()?)))
}
