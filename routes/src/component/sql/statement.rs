//! One statement, and what its words say about it.

use serde_json::Value;

use super::token::{Kind, Token};

#[derive(Clone)]
pub(super) struct Statement {
    pub(super) tokens: Vec<Token>,
    /// Empty until it is bound.
    pub(super) values: Vec<Value>,
}

/// What a statement means for the transaction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Begin,
    Commit,
    Rollback,
    Savepoint,
    Release,
    RollbackToSavepoint,
    /// It hands a transaction on, past the end that its route is answerable for.
    Unsupported,
    Work,
}

impl Statement {
    /// Cuts a step's text at the semicolons that end a statement.
    pub(super) fn split(tokens: Vec<Token>) -> Vec<Self> {
        let mut statements = Vec::new();
        let mut current = Self { tokens: Vec::new(), values: Vec::new() };
        let mut brackets = 0_usize;
        let mut is_in_body = false;
        for token in tokens {
            if token.is(";") && brackets == 0 && !is_in_body {
                statements.push(Self { tokens: std::mem::take(&mut current.tokens), values: Vec::new() });
                continue;
            }
            if token.is("(") {
                brackets += 1;
            } else if token.is(")") {
                brackets = brackets.saturating_sub(1);
            } else if brackets == 0 && current.opens_body(&token) {
                is_in_body = true;
            } else if token.is("end") && current.ends_with(&[";", "atomic"]) {
                is_in_body = false;
            }
            current.tokens.push(token);
        }
        statements.push(current);
        statements.retain(|statement| statement.code().next().is_some());
        statements
    }

    /// Whether statements of its own follow `next`, as in SQLite's triggers and PostgreSQL's `BEGIN ATOMIC`.
    fn opens_body(&self, next: &Token) -> bool {
        let is_trigger = || self.code().take(3).any(|token| token.is("trigger"));
        let opens = (next.is("begin") && is_trigger()) || (next.is("atomic") && self.ends_with(&["begin"]));
        opens && self.starts_with(&["create"])
    }

    /// The tokens that are not blank.
    pub(super) fn code(&self) -> impl DoubleEndedIterator<Item = &Token> {
        self.tokens.iter().filter(|token| token.kind != Kind::Blank)
    }

    /// Whether its first token is one of `words`.
    pub(super) fn starts_with(&self, words: &[&str]) -> bool {
        self.has_at(0, words)
    }

    pub(super) fn has_at(&self, index: usize, words: &[&str]) -> bool {
        self.code().nth(index).is_some_and(|token| token.is_any(words))
    }

    pub(super) fn ends_with(&self, words: &[&str]) -> bool {
        self.code().next_back().is_some_and(|token| token.is_any(words))
    }

    pub(super) fn mentions(&self, words: &[&str]) -> bool {
        self.code().any(|token| token.is_any(words))
    }

    pub(super) fn role(&self) -> Role {
        let chains = || self.mentions(&["and"]) && !self.mentions(&["no"]);
        match self.code().next().map(|token| token.text.to_ascii_lowercase()).as_deref() {
            Some("begin" | "start") => Role::Begin,
            Some("commit" | "rollback") if self.has_at(1, &["prepared"]) => Role::Work,
            Some("commit" | "end" | "rollback" | "abort") if chains() => Role::Unsupported,
            Some("commit" | "end") => Role::Commit,
            Some("rollback") if self.mentions(&["to"]) => Role::RollbackToSavepoint,
            Some("rollback" | "abort") => Role::Rollback,
            Some("savepoint") => Role::Savepoint,
            Some("release") => Role::Release,
            Some("prepare") if self.has_at(1, &["transaction"]) => Role::Unsupported,
            _ => Role::Work,
        }
    }

    /// Whether it inserts, updates or deletes, by itself or after a `WITH`.
    pub(super) fn changes_rows(&self) -> bool {
        const VERBS: &[&str] = &["insert", "update", "delete", "merge", "replace"];
        if !self.starts_with(&["with"]) {
            return self.starts_with(VERBS);
        }
        // That leaves out `FOR UPDATE`, and the function `replace`.
        let code: Vec<_> = self.code().collect();
        code.windows(3).any(|near| near[0].is_any(&["(", ")"]) && near[1].is_any(VERBS) && !near[2].is("("))
    }

    /// Whether it selects. A function that it calls may still write.
    pub(super) fn is_query(&self) -> bool {
        self.starts_with(&["select", "values", "table", "with", "("]) && !self.changes_rows()
    }

    /// Whether it sets something on its connection that later steps will expect to find there.
    pub(super) fn leaves_state(&self) -> bool {
        const FUNCTIONS: &[&str] = &[
            "set_config",
            "pg_advisory_lock",
            "pg_advisory_lock_shared",
            "pg_try_advisory_lock",
            "pg_try_advisory_lock_shared",
            "pg_temp",
        ];
        let mut pairs = self.code().zip(self.code().skip(1));
        pairs.any(|(verb, next)| {
            verb.is_any(&["create", "into", "local"]) && next.is_any(&["temp", "temporary"])
        }) || self.starts_with(&["set", "prepare", "declare", "listen", "load", "pragma", "attach"])
            || self.mentions(FUNCTIONS)
    }

    /// The text, with what `marker` makes of each value's index.
    pub(super) fn text(&self, marker: impl Fn(usize) -> String) -> String {
        let mut text = String::new();
        for token in &self.tokens {
            match token.kind {
                Kind::Parameter(index) => text.push_str(&marker(index)),
                _ => text.push_str(&token.text),
            }
        }
        text
    }
}
