//! Cuts SQL into tokens, and finds its parameters: `:#name`, `:#${...}`, `:#in:name`, `#`, and any function, in quotes or not.

use crate::language::simple::{Part, Template};

/// Stands for a function while the text is read. No statement may hold it: SQLite would take it for the end.
const HOLE: char = '\0';

#[derive(Clone)]
pub(super) struct Token {
    pub(super) kind: Kind,
    pub(super) text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A keyword, a name or digits.
    Word,
    QuotedName,
    String,
    Symbol,
    /// Space, or a comment.
    Blank,
    /// With its index among the parameters, or among the values once it is bound.
    Parameter(usize),
}

pub(super) enum Parameter {
    One(Source),
    List(Source),
}

/// Where a parameter's value comes from.
pub(super) enum Source {
    Named(String),
    Function(Template),
    /// A string with functions in it, which is bound whole.
    String(Template),
    Positional,
}

/// The two databases quote and comment in different ways.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Sqlite,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only that feature speaks it"))]
    Postgres,
}

impl Token {
    pub(super) fn new(kind: Kind, text: &str) -> Self {
        Self { kind, text: text.to_owned() }
    }

    /// Whether it is this keyword or symbol.
    pub(super) fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    pub(super) fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// The name that it spells, without quotes.
    pub(super) fn name(&self) -> Option<&str> {
        match self.kind {
            Kind::Word => Some(&self.text),
            Kind::QuotedName => self.text.get(1..self.text.len() - 1),
            _ => None,
        }
    }
}

pub(super) struct Scanner {
    is_sqlite: bool,
    /// Camel reads `?` as a parameter in a statement that a header or the body gives.
    takes_question_marks: bool,
    functions: std::vec::IntoIter<Part>,
    parameters: Vec<Parameter>,
}

impl Scanner {
    pub(super) fn scan(
        template: Template,
        dialect: Dialect,
        takes_question_marks: bool,
    ) -> Result<(Vec<Token>, Vec<Parameter>), String> {
        let mut text = String::new();
        let mut functions = Vec::new();
        for part in template.parts {
            match part {
                Part::Text(more) if more.contains(HOLE) => {
                    return Err("a statement cannot hold U+0000".into());
                }
                Part::Text(more) => text.push_str(&more),
                function => {
                    text.push(HOLE);
                    functions.push(function);
                }
            }
        }

        let mut scanner = Self {
            is_sqlite: dialect == Dialect::Sqlite,
            takes_question_marks,
            functions: functions.into_iter(),
            parameters: Vec::new(),
        };
        let mut tokens = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (length, token) = scanner.next(rest)?;
            tokens.push(token);
            rest = &rest[length..];
        }
        Ok((tokens, scanner.parameters))
    }

    /// The token that `rest` starts with, and how many bytes it takes.
    fn next(&mut self, rest: &str) -> Result<(usize, Token), String> {
        if let Some((length, parameter)) = self.parameter(rest) {
            return Ok((length, self.add(parameter)));
        }
        if self.takes_question_marks && rest.starts_with("??") {
            return Ok((2, Token::new(Kind::Symbol, "?")));
        }
        let (kind, length) = self.measure(rest)?;
        let text = &rest[..length];
        if !text.contains(HOLE) {
            return Ok((length, Token::new(kind, text)));
        }
        if !text.starts_with('\'') {
            return Err("a value cannot stand in a comment, a quoted name, or an E'' or $$ string".into());
        }
        let string = self.string(&text[1..length - 1]);
        Ok((length, self.add(Parameter::One(Source::String(string)))))
    }

    fn add(&mut self, parameter: Parameter) -> Token {
        self.parameters.push(parameter);
        Token::new(Kind::Parameter(self.parameters.len() - 1), "")
    }

    fn parameter(&mut self, rest: &str) -> Option<(usize, Parameter)> {
        let marker = [":#in:", ":#"].into_iter().find(|marker| rest.starts_with(marker)).unwrap_or_default();
        let after = &rest[marker.len()..];
        let (length, source) = if after.starts_with(HOLE) {
            (1, Source::Function(Template { parts: vec![self.functions.next()?] }))
        } else if marker.is_empty() {
            // `#>` and `#-` are PostgreSQL's operators on JSON.
            let is_hash = rest.strip_prefix('#').is_some_and(|next| !next.starts_with(['>', '-']));
            let is_question = self.takes_question_marks && rest.starts_with('?') && !rest.starts_with("??");
            (is_hash || is_question).then_some((1, Source::Positional))?
        } else {
            let name = &after[..span(after, is_in_name)];
            (!name.is_empty()).then(|| (name.len(), Source::Named(name.to_owned())))?
        };
        let parameter = if marker == ":#in:" { Parameter::List(source) } else { Parameter::One(source) };
        Some((marker.len() + length, parameter))
    }

    fn string(&mut self, inside_quotes: &str) -> Template {
        let mut string = Template::default();
        for c in inside_quotes.replace("''", "'").chars() {
            match c {
                HOLE => string.parts.extend(self.functions.next()),
                _ => string.push(c),
            }
        }
        string
    }

    /// The kind and length of the token that `rest` starts with, which is no parameter.
    fn measure(&self, rest: &str) -> Result<(Kind, usize), String> {
        let first = rest.chars().next().unwrap_or_default();
        let unclosed = || format!("a {first} in the statement is not closed");
        if let Some(tag) = dollar_tag(rest).filter(|_| !self.is_sqlite) {
            let inside = rest[tag.len()..].find(tag).ok_or_else(unclosed)?;
            return Ok((Kind::String, inside + 2 * tag.len()));
        }
        Ok(match first {
            '\'' => (Kind::String, quoted(rest, false).ok_or_else(unclosed)?),
            'e' | 'E' if !self.is_sqlite && rest[1..].starts_with('\'') => {
                (Kind::String, 1 + quoted(&rest[1..], true).ok_or("a ' in the statement is not closed")?)
            }
            '"' => (Kind::QuotedName, quoted(rest, false).ok_or_else(unclosed)?),
            '`' if self.is_sqlite => (Kind::QuotedName, quoted(rest, false).ok_or_else(unclosed)?),
            '[' if self.is_sqlite => (Kind::QuotedName, rest.find(']').ok_or_else(unclosed)? + 1),
            '-' if rest.starts_with("--") => {
                (Kind::Blank, span(rest, |c| c != '\n' && (self.is_sqlite || c != '\r')))
            }
            '/' if rest.starts_with("/*") => {
                (Kind::Blank, comment(rest, !self.is_sqlite).ok_or("a /* in the statement is not closed")?)
            }
            _ if is_blank(first) => (Kind::Blank, span(rest, is_blank)),
            _ if is_in_name(first) => (Kind::Word, span(rest, |c| is_in_name(c) || c == '$')),
            _ => (Kind::Symbol, first.len_utf8()),
        })
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_blank(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\u{feff}'
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

/// The `$$` or `$tag$` that `text` starts with.
fn dollar_tag(text: &str) -> Option<&str> {
    let name = text.strip_prefix('$').filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()))?;
    let length = span(name, is_in_name);
    name[length..].starts_with('$').then(|| &text[..length + 2])
}

/// The length of what the quote at the start of `text` encloses, with both quotes. A doubled quote does not end it.
fn quoted(text: &str, has_escapes: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = bytes[0];
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' if has_escapes => at += 2,
            byte if byte == quote && bytes.get(at + 1) == Some(&quote) => at += 2,
            byte if byte == quote => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn comment(text: &str, nests: bool) -> Option<usize> {
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"*/" => depth -= 1,
            b"/*" if nests => depth += 1,
            _ => {
                at += 1;
                continue;
            }
        }
        at += 2;
    }
    Some(at)
}
