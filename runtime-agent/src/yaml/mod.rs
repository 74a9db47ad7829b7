//! Reads YAML into the tree, within limits on nesting and on what aliases may add.

mod tree;
mod typed;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

pub use self::tree::{Entry, Kind, Node};
pub use self::typed::{Located, read_yaml};
use crate::fault::{Fault, Origin};
use crate::options::read_text;

/// A space that YAML takes for a letter, where its syntax needs a real one: in the indent, or beside a key's colon.
static FALSE_SPACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[ -]*([\w.-]+:)?[\u{a0}\u{2007}\u{202f}\u{3000}]").expect("it is valid"));

/// What a file may hold.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How many levels of lists and maps.
    pub depth: usize,
    /// About how many bytes of memory aliases may add to one file.
    pub alias_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { depth: 100, alias_bytes: 64 << 20 }
    }
}

/// A node, with its depth and about the bytes that it takes.
#[derive(Clone)]
struct Measured(Node, usize, usize);

/// The documents of a file.
pub fn read(path: &Path, limits: Limits) -> Result<Vec<Node>, Fault> {
    let file: Arc<Path> = path.into();
    let text = std::fs::File::open(path).and_then(read_text);
    let text =
        text.map_err(|error| Origin::File(Arc::clone(&file), 0).fault(format!("cannot read it: {error}")))?;
    parse(&text, &file, limits)
}

/// The documents in `text`, which is that of `file`.
pub(crate) fn parse(text: &str, file: &Arc<Path>, limits: Limits) -> Result<Vec<Node>, Fault> {
    let (mut documents, mut anchors, mut added) = (Vec::new(), HashMap::<usize, Measured>::new(), 0);
    // The lists and maps that are open, each with its anchor and its children so far.
    let mut open: Vec<(Origin, usize, Vec<Measured>)> = Vec::new();
    for parsed in Parser::new_from_str(text) {
        let (event, span) = parsed.map_err(|error| {
            let at = |line| Origin::File(Arc::clone(file), line);
            let line = error.marker().line();
            // The parser often stumbles only on the next line.
            let mut nearby = text.lines().zip(1..=line).skip(line.saturating_sub(2));
            match nearby.find(|(text, _)| FALSE_SPACE.is_match(text)) {
                Some((_, line)) => false_space(&at(line)),
                None => at(line).fault(format!("this is not valid YAML: {}", error.info())),
            }
        })?;
        let origin = Origin::File(Arc::clone(file), span.start.line());
        let too_deep = || {
            origin.fault(format!(
                "the nesting is deeper than {} levels (camel.ai.max-yaml-depth)",
                limits.depth
            ))
        };
        let (anchor, measured) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() >= limits.depth {
                    return Err(too_deep());
                }
                open.push((origin, anchor_id, Vec::new()));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some((origin, anchor, children)) = open.pop() else { continue };
                let depth = 1 + children.iter().map(|child| child.1).max().unwrap_or(0);
                let bytes = size_of::<Entry>() + children.iter().map(|child| child.2).sum::<usize>();
                let nodes = children.into_iter().map(|child| child.0);
                let kind = if matches!(event, Event::MappingEnd { .. }) {
                    map(nodes)?
                } else {
                    Kind::List(nodes.collect())
                };
                (anchor, Measured(Node { origin, kind }, depth, bytes))
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let bytes = size_of::<Entry>() + value.len();
                if is_plain && FALSE_SPACE.is_match(&value) {
                    return Err(false_space(&origin));
                }
                let kind = if is_plain && ["", "~"].contains(&&*value) {
                    Kind::Empty
                } else {
                    Kind::Text(value.into_owned(), is_plain)
                };
                (anchor_id, Measured(Node { origin, kind }, 0, bytes))
            }
            Event::Alias { anchor_id, .. } => {
                let named = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| origin.fault("this alias is inside what it names"))?;
                added += named.2;
                if added > limits.alias_bytes {
                    return Err(origin.fault(format!(
                        "aliases expand to more than {} bytes (camel.ai.max-yaml-alias-size)",
                        limits.alias_bytes
                    )));
                }
                if open.len() + named.1 > limits.depth {
                    return Err(too_deep());
                }
                (0, named.clone())
            }
            _ => continue,
        };
        if anchor > 0 {
            anchors.insert(anchor, measured.clone());
        }
        match open.last_mut() {
            Some((.., children)) => children.push(measured),
            None => documents.push(measured.0),
        }
    }
    Ok(documents)
}

fn false_space(origin: &Origin) -> Fault {
    origin.fault("a no-break space stands where YAML needs an ordinary one").hint("type the space again")
}

fn map(mut nodes: impl Iterator<Item = Node>) -> Result<Kind, Fault> {
    let mut entries = Vec::<Entry>::new();
    let mut merged = Vec::new();
    let mut seen = std::collections::HashSet::new();
    while let Some((key, node)) = nodes.next().zip(nodes.next()) {
        let name = key.text().ok_or_else(|| {
            key.origin.fault("a key must be text").hint("put quotes around a value that starts with `{{`")
        })?;
        if matches!(key.kind, Kind::Text(_, true)) && name.ends_with(char::is_whitespace) {
            return Err(false_space(&key.origin));
        }
        match (name, node.kind) {
            ("<<", Kind::Map(more)) => merged.extend(more),
            ("<<", Kind::List(maps)) => merged.extend(
                maps.into_iter().flat_map(|it| if let Kind::Map(more) = it.kind { more } else { Vec::new() }),
            ),
            _ if !seen.insert(name.to_owned()) => {
                return Err(key.origin.fault(format!("the key `{name}` stands twice")));
            }
            (_, kind) => entries.push(Entry {
                key: name.to_owned(),
                origin: key.origin.clone(),
                node: Node { origin: node.origin, kind },
            }),
        }
    }
    entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
    Ok(Kind::Map(entries))
}
