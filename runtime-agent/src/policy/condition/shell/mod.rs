//! `commands`: the programs that a shell script would start. Tree-sitter parses it. Nothing is run, and nothing is expanded but
//! `~`, `$HOME`, `$PWD` and the variables that the script plainly sets once. Every branch counts as taken.

mod place;
mod runners;
#[cfg(test)]
mod tests;
mod word;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use self::place::Place;
use self::runners::Inner;

const LONGEST: usize = 256 << 10;
const DEEPEST: usize = 150;
const MOST_COMMANDS: usize = 2000;
/// The parser reports after each hundred of its steps.
const MOST_REPORTS: usize = 10_000;

type Problem = &'static str;

const UNPARSED: Problem = "the command cannot be parsed";

/// One program, as it would be started.
#[derive(Debug, Default)]
pub(super) struct Command {
    /// Without its folder. It is empty for a redirection that belongs to no single program.
    pub(super) program: String,
    pub(super) args: Vec<String>,
    /// The arguments that are no options, and the files that it is fed, as absolute paths.
    pub(super) paths: Vec<String>,
    /// The files that its output goes to.
    pub(super) writes: Vec<String>,
    /// The programs whose output reaches it, by a pipe or a substitution.
    pub(super) from: Vec<String>,
}

/// What stands around a statement.
#[derive(Clone, Default)]
struct Around<'tree> {
    from: Vec<String>,
    redirects: Vec<Node<'tree>>,
}

/// What a command is given besides its words.
#[derive(Default)]
struct Streams {
    from: Vec<String>,
    reads: Vec<String>,
    writes: Vec<String>,
    /// A here-document or here-string.
    text: Option<String>,
}

struct Reader {
    commands: Vec<Command>,
    place: Place,
    variables: HashMap<String, String>,
    depth: usize,
}

pub(super) fn commands(script: &str, folder: &str) -> Result<Vec<Command>, Problem> {
    let mut reader =
        Reader { commands: Vec::new(), place: Place::at(folder), variables: HashMap::new(), depth: 0 };
    reader.script(script, Vec::new()).map(|()| reader.commands)
}

fn parse(script: &str) -> Result<Tree, Problem> {
    if script.len() > LONGEST {
        return Err("the command is longer than 256 KiB");
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits the library");
    let mut reports = 0;
    let mut watch = |_: &ParseState| {
        reports += 1;
        if reports > MOST_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut read = |at: usize, _| script.as_bytes().get(at..).unwrap_or_default();
    let tree =
        parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut watch)));
    tree.filter(|tree| !tree.root_node().has_error()).ok_or(UNPARSED)
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn in_field<'tree>(node: Node<'tree>, field: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(field, &mut node.walk()).collect()
}

impl Reader {
    fn script(&mut self, script: &str, from: Vec<String>) -> Result<(), Problem> {
        // The grammar cannot read a pipe behind these two in this order.
        static DOCUMENT_FIRST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(<<-? ?['"]?\w+['"]?) (2>&1)"#).expect("it is a pattern"));
        let around = Around { from, redirects: Vec::new() };
        match parse(script) {
            Ok(tree) => self.statement(tree.root_node(), script, around),
            Err(_) => {
                let reordered = DOCUMENT_FIRST.replace_all(script, "$2 $1");
                self.statement(parse(&reordered)?.root_node(), &reordered, around)
            }
        }
    }

    fn statement(&mut self, node: Node<'_>, source: &str, around: Around<'_>) -> Result<(), Problem> {
        self.deeper(|reader| match node.kind() {
            "command" => reader.command(Some(node), source, around),
            "redirected_statement" => reader.redirected(node, source, around),
            "file_redirect" => reader.command(None, source, Around { redirects: vec![node], ..around }),
            "variable_assignment" | "for_statement" => {
                reader.note_variable(node, source)?;
                reader.group(node, source, around)
            }
            "list" | "pipeline" | "negated_command" => reader.sequence(node, source, around),
            "subshell" | "command_substitution" | "process_substitution" => {
                reader.in_own_folder(|reader| reader.group(node, source, around))
            }
            _ => reader.group(node, source, around),
        })
    }

    /// The grammar gives a redirection to a whole list or pipeline, and the shell to its last command.
    fn sequence(&mut self, node: Node<'_>, source: &str, mut around: Around<'_>) -> Result<(), Problem> {
        let parts = children(node);
        let Some((last, others)) = parts.split_last() else { return Ok(()) };
        for part in others {
            let start = self.commands.len();
            self.statement(*part, source, Around { from: around.from.clone(), redirects: Vec::new() })?;
            if node.kind() == "pipeline" {
                self.add_programs_since(start, &mut around.from);
            }
        }
        if !node.children(&mut node.walk()).any(|child| child.kind() == "&&") {
            self.place.go_on_regardless();
        }
        self.statement(*last, source, around)
    }

    fn group(&mut self, node: Node<'_>, source: &str, around: Around<'_>) -> Result<(), Problem> {
        let from = around.from.clone();
        if !around.redirects.is_empty() {
            self.command(None, source, around)?;
        }
        let inside = Around { from, redirects: Vec::new() };
        let has_statements = ["program", "subshell", "compound_statement", "do_group", "if_statement"]
            .contains(&node.kind())
            || node.kind().ends_with("_clause")
            || node.kind().ends_with("_substitution")
            || node.kind() == "case_item";
        for child in children(node) {
            self.statement(child, source, inside.clone())?;
            if has_statements {
                self.place.go_on_regardless();
            }
        }
        Ok(())
    }

    fn redirected<'tree>(
        &mut self,
        node: Node<'tree>,
        source: &str,
        around: Around<'tree>,
    ) -> Result<(), Problem> {
        let body = node.child_by_field_name("body");
        let own: Vec<_> = children(node).into_iter().filter(|child| Some(*child) != body).collect();
        let mut from = around.from.clone();
        let around = Around { redirects: [around.redirects, own.clone()].concat(), ..around };
        let start = self.commands.len();
        match body {
            Some(body) => self.statement(body, source, around)?,
            None => self.command(None, source, around)?,
        }
        // What follows `<<EOF` on its line is inside that redirection.
        for document in own.into_iter().filter(|redirect| redirect.kind() == "heredoc_redirect") {
            let piped = children(document).into_iter().find(|child| child.kind() == "pipeline");
            if piped.is_some() {
                self.add_programs_since(start, &mut from);
            }
            if let Some(next) = piped.or(document.child_by_field_name("right")) {
                self.statement(next, source, Around { from: from.clone(), redirects: Vec::new() })?;
            }
        }
        Ok(())
    }

    fn command<'tree>(
        &mut self,
        node: Option<Node<'tree>>,
        source: &str,
        around: Around<'tree>,
    ) -> Result<(), Problem> {
        let start = self.commands.len();
        let mut words: Vec<String> = Vec::new();
        let mut end_of_word = None;
        let mut streams = Streams { from: around.from, ..Streams::default() };
        for part in node.into_iter().flat_map(children).chain(around.redirects) {
            match part.kind() {
                "variable_assignment" | "subshell" => self.statement(part, source, Around::default())?,
                kind if kind.ends_with("_redirect") => {
                    self.redirect(part, source, &mut words, &mut streams)?
                }
                _ => {
                    let word = self.word(part, source)?;
                    // The grammar ends a word at a backslash that follows a quote.
                    let is_joined = end_of_word.replace(part.end_byte()) == Some(part.start_byte());
                    match words.last_mut().filter(|_| is_joined) {
                        Some(start) => *start += &word,
                        None => words.push(word),
                    }
                }
            }
        }
        self.add_programs_since(start, &mut streams.from);
        self.start(&words, &streams)
    }

    /// The grammar takes the arguments after a redirection for a part of it.
    fn redirect(
        &mut self,
        node: Node<'_>,
        source: &str,
        words: &mut Vec<String>,
        streams: &mut Streams,
    ) -> Result<(), Problem> {
        let mut arguments = in_field(node, "argument");
        let mut destinations = in_field(node, "destination").into_iter();
        let operator =
            node.children(&mut node.walk()).find(|child| !child.is_named()).map_or("", |it| it.kind());
        if let Some(destination) =
            destinations.next().filter(|it| !(operator.ends_with('&') && it.kind() == "number"))
        {
            let path = self.word(destination, source)?;
            let files = if operator.starts_with('<') { &mut streams.reads } else { &mut streams.writes };
            files.extend(self.place.resolve(&path));
        }
        arguments.extend(destinations);
        for argument in arguments {
            words.push(self.word(argument, source)?);
        }
        for child in children(node) {
            match (node.kind(), child.kind()) {
                (_, "file_descriptor") => {}
                ("herestring_redirect", _) => streams.text = Some(self.word(child, source)?),
                (_, "heredoc_body") => streams.text = Some(self.document(node, child, source)?),
                (_, kind) if kind.ends_with("_redirect") => self.redirect(child, source, words, streams)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn document(&mut self, redirect: Node<'_>, body: Node<'_>, source: &str) -> Result<String, Problem> {
        let text = &source[body.byte_range()];
        let start = children(redirect).into_iter().find(|child| child.kind() == "heredoc_start");
        let is_quoted = start.is_some_and(|start| source[start.byte_range()].contains(['\'', '"', '\\']));
        // The shell runs these, and the grammar does not see them.
        if !is_quoted && text.replace("\\`", "").contains('`') {
            return Err(UNPARSED);
        }
        self.statement(body, source, Around::default()).map(|()| text.into())
    }

    /// Adds the command in `words`, and whatever it would start in turn.
    fn start(&mut self, words: &[String], streams: &Streams) -> Result<(), Problem> {
        let (name, args) = words.split_first().map_or(("", words), |(name, args)| (name.as_str(), args));
        let program = name.rsplit('/').next().unwrap_or_default();
        // After `$(which ls)/../rm` the name is known. After `$(cat /tmp/name)` it is not.
        if program.contains(['$', '`', ')', '}', '*', '?']) {
            return Err("a program's name is known only when it runs");
        }
        if self.commands.len() == MOST_COMMANDS {
            return Err("it has more than 2000 commands");
        }
        let operands = runners::operands(program, args);
        let paths: Vec<_> = operands.iter().flat_map(|operand| self.paths_of(operand, streams)).collect();
        self.commands.push(Command {
            program: program.into(),
            args: args.to_vec(),
            paths: [paths, streams.reads.clone()].concat(),
            writes: streams.writes.clone(),
            from: streams.from.clone(),
        });
        self.place.follow(program, args, operands.first());
        for inner in runners::started_by(program, args, streams.text.as_deref())? {
            self.deeper(|reader| match inner {
                Inner::Command(words) => reader.start(&words, streams),
                Inner::Script(script) => reader.in_own_folder(|it| it.script(&script, streams.from.clone())),
            })?;
        }
        Ok(())
    }

    fn paths_of(&self, operand: &str, streams: &Streams) -> Vec<String> {
        let is_found = operand == runners::INPUT && streams.from == ["find"];
        let finds = self.commands.iter().filter(|command| is_found && command.program == "find");
        let found: Vec<_> = finds.flat_map(|find| find.paths.clone()).collect();
        if found.is_empty() { self.place.resolve(operand) } else { found }
    }

    fn add_programs_since(&self, start: usize, programs: &mut Vec<String>) {
        programs.extend(self.commands[start..].iter().map(|command| command.program.clone()));
        programs.sort_unstable();
        programs.dedup();
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Problem>) -> Result<T, Problem> {
        if self.depth == DEEPEST {
            return Err("the command is nested too deeply");
        }
        self.depth += 1;
        let done = read(self);
        self.depth -= 1;
        done
    }

    fn in_own_folder(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Problem>) -> Result<(), Problem> {
        let outer = self.place.clone();
        read(self).map(|()| self.place = outer)
    }
}
