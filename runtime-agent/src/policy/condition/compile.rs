//! Turns CEL into a [`Node`], and refuses every name that would have no meaning.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use cameleer_control_proto::text;
use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators};
use regex::{Regex, RegexBuilder};

use super::Needs;
use super::node::{ClockField, Fact, Function, Loop, Node};

const LONGEST_SOURCE: usize = 16 << 10;
const DEEPEST: u16 = 32;
/// The parser takes more for that depth than the runtime's threads have.
const PARSERS_STACK: usize = 64 << 20;
const LARGEST_PATTERN: usize = 1 << 20;

const FACTS: [(&str, Fact); 11] = [
    ("args", Fact::Arguments),
    ("now", Fact::Now),
    ("caller.principal", Fact::Principal),
    ("caller.roles", Fact::Roles),
    ("caller.conversation", Fact::Conversation),
    ("caller.project", Fact::Project),
    ("caller.folder", Fact::Folder),
    ("tool.name", Fact::ToolName),
    ("tool.tags", Fact::Tags),
    ("tool.writes", Fact::Writes),
    ("tool.destructive", Fact::Destructive),
];

const LOOPS: [(&str, Loop); 5] = [
    ("all", Loop::All),
    ("exists", Loop::Exists),
    ("exists_one", Loop::ExistsOne),
    ("map", Loop::Map),
    ("filter", Loop::Filter),
];

const CLOCK_FIELDS: [(&str, ClockField); 6] = [
    ("getFullYear", ClockField::FullYear),
    ("getMonth", ClockField::Month),
    ("getDate", ClockField::Date),
    ("getDayOfWeek", ClockField::DayOfWeek),
    ("getHours", ClockField::Hours),
    ("getMinutes", ClockField::Minutes),
];

/// Each with how many arguments it takes, its receiver included.
static FUNCTIONS: [(&str, Function, RangeInclusive<usize>); 37] = [
    (operators::LOGICAL_NOT, Function::Not, 1..=1),
    (operators::NEGATE, Function::Negate, 1..=1),
    (operators::ADD, Function::Add, 2..=2),
    (operators::SUBSTRACT, Function::Subtract, 2..=2),
    (operators::MULTIPLY, Function::Multiply, 2..=2),
    (operators::DIVIDE, Function::Divide, 2..=2),
    (operators::MODULO, Function::Remainder, 2..=2),
    (operators::EQUALS, Function::Equals, 2..=2),
    (operators::NOT_EQUALS, Function::Differs, 2..=2),
    (operators::LESS, Function::Less, 2..=2),
    (operators::LESS_EQUALS, Function::AtMost, 2..=2),
    (operators::GREATER, Function::Greater, 2..=2),
    (operators::GREATER_EQUALS, Function::AtLeast, 2..=2),
    (operators::IN, Function::In, 2..=2),
    (operators::INDEX, Function::Index, 2..=2),
    ("size", Function::Size, 1..=1),
    ("sum", Function::Sum, 1..=1),
    ("contains", Function::Contains, 2..=2),
    ("startsWith", Function::StartsWith, 2..=2),
    ("endsWith", Function::EndsWith, 2..=2),
    ("lowerAscii", Function::LowerAscii, 1..=1),
    ("upperAscii", Function::UpperAscii, 1..=1),
    ("trim", Function::Trim, 1..=1),
    ("split", Function::Split, 2..=2),
    ("string", Function::String, 1..=1),
    ("int", Function::Int, 1..=1),
    ("double", Function::Double, 1..=1),
    ("timestamp", Function::Timestamp, 1..=1),
    ("duration", Function::Duration, 1..=1),
    ("inside", Function::Inside, 2..=3),
    ("host", Function::Host, 1..=1),
    ("commands", Function::Commands, 1..=1),
    ("isScript", Function::IsScript, 1..=1),
    ("paths", Function::Paths, 1..=1),
    ("seen", Function::Seen, 1..=1),
    ("cameFrom", Function::CameFrom, 2..=2),
    ("ran", Function::Ran, 2..=2),
];

type Compiled = Result<Node, String>;

#[derive(Default)]
struct Compiler<'a> {
    needs: Needs,
    /// The names of the items of the loops around this place.
    items: Vec<&'a str>,
    depth: u16,
}

pub(super) fn compile(source: &str) -> Result<(Node, Needs), String> {
    if source.trim().is_empty() {
        return Err("it is empty".into());
    }
    if source.len() > LONGEST_SOURCE {
        return Err(format!("it is longer than {LONGEST_SOURCE} bytes"));
    }
    check_decimals(source)?;
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(PARSERS_STACK).spawn_scoped(scope, || parse(source));
        let thread = thread.map_err(|error| format!("it cannot be parsed now: {error}"))?;
        thread.join().unwrap_or_else(|_| Err("this is not CEL".into()))
    })
}

fn parse(source: &str) -> Result<(Node, Needs), String> {
    // An environment without macros leaves `has` and the loops as calls.
    let parser = cel::Env::default().parser().enable_optional_syntax(false).max_recursion_depth(DEEPEST);
    let parsed = parser.parse(source).map_err(|problems| {
        let first = problems
            .errors
            .first()
            .map(|it| format!(" at character {}: {}", it.pos.1, text::cut(&it.msg, 100)));
        format!("this is not CEL{}", first.unwrap_or_default())
    })?;
    let mut compiler = Compiler::default();
    let root = compiler.node(&parsed)?;
    Ok((root, compiler.needs))
}

/// The parser reads a fraction as a float, whose shortest spelling must be the number that was written.
fn check_decimals(source: &str) -> Result<(), String> {
    static TEXT_OR_FRACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|([0-9]*\.[0-9]+(?:[eE][-+]?[0-9]+)?)"#)
            .expect("it is valid")
    });
    for written in TEXT_OR_FRACTION.captures_iter(source).filter_map(|found| found.get(1)) {
        let written = written.as_str();
        if written.parse().ok().and_then(decimal) != written.parse().ok() {
            return Err(format!("{written} has too many digits: write double(\"{written}\")"));
        }
    }
    Ok(())
}

fn decimal(float: f64) -> Option<BigDecimal> {
    float.to_string().parse().ok()
}

impl<'a> Compiler<'a> {
    fn node(&mut self, expression: &'a IdedExpr) -> Compiled {
        self.depth += 1;
        if self.depth > 2 * DEEPEST {
            return Err("it is nested too deeply".into());
        }
        let node = match &expression.expr {
            Expr::Literal(literal) => constant(literal),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => self.select(select, Node::Field),
            Expr::List(list) => self.nodes(&list.elements).map(Node::List),
            Expr::Map(map) => {
                map.entries.iter().map(|it| self.entry(&it.expr)).collect::<Result<_, _>>().map(Node::Map)
            }
            Expr::Call(call) => self.call(call),
            _ => Err("a policy has no message types".into()),
        };
        self.depth -= 1;
        node
    }

    fn nodes(&mut self, expressions: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Node>, String> {
        expressions.into_iter().map(|expression| self.node(expression)).collect()
    }

    fn operands<const COUNT: usize>(&mut self, call: &'a CallExpr) -> Result<Box<[Node; COUNT]>, String> {
        self.nodes(&call.args)?.try_into().map_err(|_| "an operator lacks an operand".into())
    }

    fn entry(&mut self, entry: &'a EntryExpr) -> Result<(String, Node), String> {
        match entry {
            EntryExpr::MapEntry(entry) => match &entry.key.expr {
                Expr::Literal(LiteralValue::String(key)) => {
                    Ok((key.inner().into(), self.node(&entry.value)?))
                }
                _ => Err("a map's keys must be texts in quotes".into()),
            },
            EntryExpr::StructField(_) => Err("a policy has no message types".into()),
        }
    }

    fn name(&mut self, name: &str) -> Compiled {
        if let Some(depth) = self.items.iter().rposition(|item| *item == name) {
            return Ok(Node::Item(depth));
        }
        let Some((_, fact)) = FACTS.iter().find(|(known, _)| *known == name) else {
            return Err(unknown("name", name, FACTS.iter().map(|(known, _)| *known)));
        };
        self.needs.reads_arguments |= *fact == Fact::Arguments;
        Ok(Node::Fact(*fact))
    }

    fn select(&mut self, select: &'a SelectExpr, node: fn(Box<Node>, String) -> Node) -> Compiled {
        if let Expr::Ident(group) = &select.operand.expr
            && ["caller", "tool"].contains(&group.as_str())
            && !self.items.contains(&group.as_str())
        {
            return self.name(&format!("{group}.{}", select.field));
        }
        let operand = self.node(&select.operand)?;
        self.note_field(&operand, &select.field);
        Ok(node(operand.into(), select.field.clone()))
    }

    fn note_field(&mut self, of: &Node, field: &str) {
        if matches!(of, Node::Fact(Fact::Arguments)) {
            self.needs.arguments.insert(field.into());
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Compiled {
        let name = call.func_name.as_str();
        if let Some((_, kind)) = LOOPS.iter().find(|(known, _)| *known == name) {
            return self.looping(*kind, call);
        }
        match (name, &call.args[..]) {
            (operators::LOGICAL_AND, _) => self.operands(call).map(Node::And),
            (operators::LOGICAL_OR, _) => self.operands(call).map(Node::Or),
            (operators::CONDITIONAL, _) => self.operands(call).map(Node::Choice),
            ("has", [IdedExpr { expr: Expr::Select(select), .. }]) => {
                Ok(match self.select(select, Node::Has)? {
                    fact @ Node::Fact(_) => Node::Call(Function::Differs, vec![fact, Node::Null]),
                    has => has,
                })
            }
            ("has", _) => Err("`has` takes a field, as in has(args.note)".into()),
            _ => {
                let arguments = self.nodes(call.target.as_deref().into_iter().chain(&call.args))?;
                self.function(name, arguments)
            }
        }
    }

    fn looping(&mut self, kind: Loop, call: &'a CallExpr) -> Compiled {
        let (Some(over), [IdedExpr { expr: Expr::Ident(item), .. }, body]) = (&call.target, &call.args[..])
        else {
            return Err(format!("`{0}` is written as args.items.{0}(item, ...)", call.func_name));
        };
        let over = self.node(over)?;
        self.items.push(item);
        let body = self.node(body)?;
        self.items.pop();
        Ok(Node::Loop(kind, [over, body].into()))
    }

    fn function(&mut self, name: &str, mut arguments: Vec<Node>) -> Compiled {
        let clock_field = CLOCK_FIELDS.iter().find(|(known, _)| *known == name).map(|(_, field)| *field);
        let prepared = match (name, clock_field, &arguments[..]) {
            ("matches", _, [_, Node::Text(pattern)]) => Some(Function::Matches(regex(pattern)?)),
            ("matches", ..) => return Err("`matches` takes a pattern in quotes".into()),
            (_, Some(field), [_]) => Some(Function::Clock(field, tz::TimeZone::utc())),
            (_, Some(field), [_, Node::Text(zone)]) => Some(Function::Clock(field, time_zone(zone)?)),
            (_, Some(_), _) => return Err(format!("`{name}` takes nothing, or a time zone in quotes")),
            _ => None,
        };
        if let Some(function) = prepared {
            arguments.truncate(1);
            return Ok(Node::Call(function, arguments));
        }

        let Some((_, function, counts)) = FUNCTIONS.iter().find(|(known, ..)| *known == name) else {
            let plain =
                FUNCTIONS.iter().map(|it| it.0).filter(|known| known.starts_with(char::is_alphabetic));
            let others = LOOPS.iter().map(|it| it.0).chain(CLOCK_FIELDS.iter().map(|it| it.0));
            return Err(unknown("function", name, plain.chain(others).chain(["has", "matches"])));
        };
        if !counts.contains(&arguments.len()) {
            return Err(format!("`{name}` cannot take {} value(s)", arguments.len()));
        }
        self.note_needs(function, &arguments)?;
        Ok(Node::Call(function.clone(), arguments))
    }

    /// History is kept only for what is known here.
    fn note_needs(&mut self, function: &Function, arguments: &[Node]) -> Result<(), String> {
        match (function, arguments) {
            (Function::Index, [of, Node::Text(field)]) | (Function::In, [Node::Text(field), of]) => {
                self.note_field(of, field)
            }
            (Function::Seen, [Node::Text(label)]) => _ = self.needs.seen.insert(label.clone()),
            (Function::CameFrom, [_, Node::Text(label)]) => _ = self.needs.came_from.insert(label.clone()),
            (Function::Seen | Function::CameFrom, _) => return Err("a label must be a text in quotes".into()),
            (Function::Ran, [Node::Text(tool), Node::Map(fields)]) => {
                self.needs.ran.insert((tool.clone(), fields.iter().map(|(name, _)| name.clone()).collect()));
            }
            (Function::Ran, _) => return Err(r#"`ran` is written as ran("verify", {"id": args.id})"#.into()),
            (Function::Inside, [_, Node::Text(folder)] | [_, _, Node::Text(folder)])
                if !folder.starts_with('/') =>
            {
                return Err(format!("the folder `{folder}` must start with `/`"));
            }
            _ => {}
        }
        Ok(())
    }
}

fn constant(literal: &LiteralValue) -> Compiled {
    Ok(match literal {
        LiteralValue::Null => Node::Null,
        LiteralValue::Boolean(it) => Node::Bool(*it.inner()),
        LiteralValue::Int(it) => Node::Number(it.inner().into()),
        LiteralValue::UInt(it) => Node::Number(it.inner().into()),
        LiteralValue::Double(it) => Node::Number(decimal(*it.inner()).ok_or("a number is too large")?),
        LiteralValue::String(it) => Node::Text(it.inner().into()),
        LiteralValue::Bytes(_) => return Err("a policy has no bytes".into()),
    })
}

fn regex(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).size_limit(LARGEST_PATTERN).build().map_err(|error| {
        let error = error.to_string();
        format!(
            "the pattern is wrong: {}",
            error.lines().last().unwrap_or_default().trim_start_matches("error: ")
        )
    })
}

fn time_zone(name: &str) -> Result<tz::TimeZone, String> {
    let is_name = name.starts_with(char::is_alphabetic) && !name.contains('.');
    let zone = match name.parse::<chrono::FixedOffset>() {
        Ok(offset) => tz::TimeZone::fixed(offset.local_minus_utc()).ok(),
        Err(_) => is_name.then(|| tz::TimeZone::from_posix_tz(&format!(":{name}")).ok()).flatten(),
    };
    zone.ok_or_else(|| {
        format!("this machine knows no time zone `{name}`: write one as Europe/Oslo or +01:00")
    })
}

fn unknown<'a>(what: &str, typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match text::nearest(typed, known.clone()) {
        Some(near) => format!("there is no {what} `{typed}`: did you mean `{near}`?"),
        None => format!("there is no {what} `{typed}`: there are {}", known.collect::<Vec<_>>().join(", ")),
    }
}
