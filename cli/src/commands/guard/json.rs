//! Changes one object in JSON with comments, and leaves every other byte as it is.

use std::ops::Range;

use jsonc_parser::ast::{self, Array, Object, ObjectProp};
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::{Token, TokenAndRange};
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, ParseResult};
use serde_json::{Map, Value};

/// Far more than any entry needs. It ends a loop that would not.
const MOST_STEPS: usize = 1000;

/// Text, and what goes in its place.
type Splice = (Range<usize>, String);

struct Editor<'a> {
    text: &'a str,
    tokens: &'a [TokenAndRange<'a>],
}

/// `text`, in which the object at `place` says what `wanted` does.
pub(super) fn rewrite(text: &str, place: &[&str], wanted: &Map<String, Value>) -> Option<String> {
    let root = parse(text)?.value?;
    let entry = place.iter().try_fold(&root, |value, key| Some(&last(value.as_object()?, key)?.value))?;

    // One step at a time, each on what the last has left.
    let mut changed = text[entry.start()..entry.end()].to_owned();
    for _ in 0..MOST_STEPS {
        let parsed = parse(&changed)?;
        let editor = Editor { text: &changed, tokens: parsed.tokens.as_deref()? };
        let mut splices = editor.step(parsed.value.as_ref()?.as_object()?, wanted);
        if splices.is_empty() {
            return Some([&text[..entry.start()], &changed, &text[entry.end()..]].concat());
        }
        splices.sort_by_key(|(range, _)| range.start);
        splices.into_iter().rev().for_each(|(range, new)| changed.replace_range(range, &new));
    }
    None
}

fn parse(text: &str) -> Option<ParseResult<'_>> {
    let collect = CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
    jsonc_parser::parse_to_ast(text, &collect, &ParseOptions::default()).ok()
}

/// Of two with one name, that is the one that counts.
fn last<'a, 'b>(object: &'b Object<'a>, key: &str) -> Option<&'b ObjectProp<'a>> {
    object.properties.iter().rfind(|property| property.name.as_str() == key)
}

impl Editor<'_> {
    /// One change that brings `object` nearer to `wanted`. None, once it is there.
    fn step(&self, object: &Object<'_>, wanted: &Map<String, Value>) -> Vec<Splice> {
        let unwanted = object.properties.iter().find(|property| !wanted.contains_key(property.name.as_str()));
        for (key, value) in wanted {
            let splices = match last(object, key) {
                Some(property) => self.change(&property.value, value),
                None => {
                    self.add(object, unwanted, format!("{}: {}", Value::from(key.as_str()), inline(value)))
                }
            };
            if !splices.is_empty() {
                return splices;
            }
        }
        unwanted.map(|property| self.remove(property)).unwrap_or_default()
    }

    fn change(&self, node: &ast::Value<'_>, wanted: &Value) -> Vec<Splice> {
        let now = Value::from(node.clone());
        match (node, &now, wanted) {
            _ if now == *wanted => Vec::new(),
            (ast::Value::Object(object), _, Value::Object(wanted)) => self.step(object, wanted),
            (ast::Value::Array(array), Value::Array(now), Value::Array(wanted))
                if !now.is_empty() && wanted.ends_with(now) =>
            {
                self.prepend(array, &wanted[..wanted.len() - now.len()])
            }
            (ast::Value::Array(array), Value::Array(now), Value::Array(wanted))
                if !wanted.is_empty() && now.ends_with(wanted) =>
            {
                let dropped = array.elements[0].start()..array.elements[now.len() - wanted.len()].start();
                vec![(dropped.clone(), self.comments_in(&dropped))]
            }
            _ => {
                let range = node.start()..node.end();
                vec![(range.clone(), self.comments_in(&range) + &inline(wanted))]
            }
        }
    }

    fn prepend(&self, array: &Array<'_>, items: &[Value]) -> Vec<Splice> {
        let at = array.elements[0].start();
        let items: Vec<_> = items.iter().map(inline).collect();
        vec![(at..at, format!("{},{}", items.join(", "), self.gap_before(at)))]
    }

    /// It takes the place of a property that is about to go, or else comes last.
    fn add(&self, object: &Object<'_>, going: Option<&ObjectProp<'_>>, property: String) -> Vec<Splice> {
        if let Some(at) = going.map(Ranged::start) {
            return vec![(at..at, format!("{property},{}", self.gap_before(at)))];
        }
        let Some(last) = object.properties.last() else {
            return vec![(object.start() + 1..object.start() + 1, property)];
        };
        let gap = self.gap_before(last.start());
        // A comment at the end of the last line stays with that.
        let on_that_line = |token: &&TokenAndRange<'_>| {
            token.end() < object.end() && !self.text[last.end()..token.start()].contains('\n')
        };
        let tail = self.after(last.end()).take_while(on_that_line).last().filter(|_| gap.contains('\n'));
        match (self.comma_after(last.end()), tail.map_or(last.end(), Ranged::end)) {
            (Some(comma), end) if comma.end <= end => vec![(end..end, format!("{gap}{property},"))],
            (_, end) if end > last.end() => {
                vec![(last.end()..last.end(), ",".into()), (end..end, format!("{gap}{property}"))]
            }
            (_, end) => vec![(end..end, format!(",{gap}{property}"))],
        }
    }

    fn remove(&self, property: &ObjectProp<'_>) -> Vec<Splice> {
        let range = property.start()..property.end();
        let comma_before = || {
            let before =
                self.tokens.iter().rfind(|token| token.end() <= range.start && !is_comment(token))?;
            (before.token == Token::Comma).then(|| before.start()..before.end())
        };
        let comma = self.comma_after(range.end).or_else(comma_before);
        let comments = self.comments_in(&range);
        // Its line goes with it, unless a comment is left there.
        let rest_of_line =
            self.text[range.end..].lines().next().unwrap_or_default().trim_start_matches([',', ' ', '\t']);
        let is_last_on_its_line = rest_of_line.starts_with('}') && self.gap_before(range.start) == " ";
        let is_bare = comments.is_empty() && (rest_of_line.is_empty() || is_last_on_its_line);
        let comments = if rest_of_line.is_empty() { comments.trim_end().to_owned() } else { comments };
        let start = if is_bare { self.text[..range.start].trim_end().len() } else { range.start };
        [(start..range.end, comments)].into_iter().chain(comma.map(|comma| (comma, String::new()))).collect()
    }

    fn after(&self, at: usize) -> impl Iterator<Item = &TokenAndRange<'_>> {
        self.tokens.iter().skip_while(move |token| token.start() < at)
    }

    fn comma_after(&self, at: usize) -> Option<Range<usize>> {
        let next = self.after(at).find(|token| !is_comment(token))?;
        (next.token == Token::Comma).then(|| next.start()..next.end())
    }

    /// Those that would be lost with `range`, each on a line of its own.
    fn comments_in(&self, range: &Range<usize>) -> String {
        let inside = self.after(range.start).take_while(|token| token.end() <= range.end);
        let gap = Some(self.gap_before(range.start)).filter(|gap| gap.contains('\n')).unwrap_or("\n");
        inside
            .filter(|token| is_comment(token))
            .map(|token| format!("{}{gap}", self.text[token.start()..token.end()].trim_end()))
            .collect()
    }

    /// The line break and the indentation before `at`, or else a space.
    fn gap_before(&self, at: usize) -> &str {
        let blank = &self.text[self.text[..at].trim_end().len()..at];
        match blank.rfind('\n') {
            Some(line) => &blank[line - usize::from(blank[..line].ends_with('\r'))..],
            None => " ",
        }
    }
}

fn is_comment(token: &TokenAndRange<'_>) -> bool {
    matches!(token.token, Token::CommentLine(_) | Token::CommentBlock(_))
}

/// As people write it on one line.
fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|(key, value)| format!("{}: {}", Value::from(key.as_str()), inline(value)))
                .collect();
            format!("{{{}}}", fields.join(", "))
        }
        scalar => scalar.to_string(),
    }
}
