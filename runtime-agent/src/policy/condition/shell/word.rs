//! A word as its program would get it. What only the shell can know stays as it is written, with its `$`.

use tree_sitter::Node;

use super::super::files;
use super::{Around, Problem, Reader, children, in_field};

impl Reader {
    /// The commands that are substituted in it are added.
    pub(super) fn word(&mut self, node: Node<'_>, source: &str) -> Result<String, Problem> {
        let word = self.piece(node, source)?;
        Ok(if source[node.byte_range()].starts_with('~') { files::with_home(&word) } else { word })
    }

    /// Notes the value that an assignment or a loop gives its variable, if no other can be meant where that is used.
    pub(super) fn note_variable(&mut self, node: Node<'_>, source: &str) -> Result<(), Problem> {
        let name = node.child_by_field_name("name").or(node.child_by_field_name("variable"));
        let name = name.map_or("", |name| &source[name.byte_range()]);
        self.variables.remove(name);
        let mut around = node;
        while let Some(list) =
            around.parent().filter(|it| it.kind() == "list" && it.start_byte() == node.start_byte())
        {
            around = list;
        }
        let is_certain =
            node.kind() == "for_statement" || around.parent().is_some_and(|it| it.kind() == "program");
        let words = source.split(|it: char| !(it.is_alphanumeric() || "_${.-/".contains(it)));
        let is_set_once = words.filter(|word| *word == name).count() == 1;
        if let ([value], true) = (&in_field(node, "value")[..], is_certain && is_set_once)
            && source[value.byte_range()].matches(['(', '`']).count() <= 1
        {
            // Its command is added when the whole statement is read.
            let count = self.commands.len();
            let value = self.word(*value, source)?;
            self.commands.truncate(count);
            if !value.contains(['$', '`', ' ', '\t', '\n']) {
                self.variables.insert(name.into(), value);
            }
        }
        Ok(())
    }

    fn piece(&mut self, node: Node<'_>, source: &str) -> Result<String, Problem> {
        let written = &source[node.byte_range()];
        match node.kind() {
            "word" | "number" => Ok(unescape(written, |_| true)),
            "raw_string" => Ok(written.trim_matches('\'').into()),
            "string" => self.quoted(node, source),
            "concatenation" | "command_name" => self.deeper(|reader| {
                let parts: Vec<_> = node.children(&mut node.walk()).collect();
                parts.into_iter().map(|part| reader.piece(part, source)).collect()
            }),
            _ => {
                self.statement(node, source, Around::default())?;
                // Inside quotes, the grammar counts the space before an expansion as a part of it.
                let expansion = written.trim_start();
                let value = match expansion {
                    "$HOME" | "${HOME}" => files::home(),
                    "$PWD" | "${PWD}" | "$(pwd)" => self.place.folder.clone(),
                    "$(mktemp)" | "$(mktemp -d)" => "/tmp/mktemp".into(),
                    other => {
                        let name = other.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
                        name.and_then(|name| self.variables.get(name)).map_or(other, String::as_str).into()
                    }
                };
                Ok(written[..written.len() - expansion.len()].to_owned() + &value)
            }
        }
    }

    /// The grammar leaves line breaks out of a string's parts, so the text between its expansions is taken from the source.
    fn quoted(&mut self, node: Node<'_>, source: &str) -> Result<String, Problem> {
        let plain = |start: usize, end: usize| {
            unescape(source.get(start..end).unwrap_or_default(), |next| "$`\"\\\n".contains(next))
        };
        let mut word = String::new();
        let mut at = node.start_byte() + 1;
        for expansion in children(node).into_iter().filter(|child| child.kind() != "string_content") {
            word += &plain(at, expansion.start_byte());
            word += &self.piece(expansion, source)?;
            at = expansion.end_byte();
        }
        Ok(word + &plain(at, node.end_byte() - 1))
    }
}

fn unescape(written: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut plain = String::new();
    let mut characters = written.chars().peekable();
    while let Some(character) = characters.next() {
        match characters.next_if(|next| character == '\\' && is_escaped(*next)) {
            Some('\n') => {}
            Some(escaped) => plain.push(escaped),
            None => plain.push(character),
        }
    }
    plain
}
