//! A condition's tree, with every name resolved.

use bigdecimal::BigDecimal;
use regex::Regex;

#[derive(Debug)]
pub(super) enum Node {
    Null,
    Bool(bool),
    Number(BigDecimal),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    Fact(Fact),
    /// The item of the loop at this depth.
    Item(usize),
    Field(Box<Node>, String),
    Has(Box<Node>, String),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    /// The test, and the two values.
    Choice(Box<[Node; 3]>),
    /// What it goes over, and its body.
    Loop(Loop, Box<[Node; 2]>),
    /// With its receiver as the first argument. Every argument is evaluated first.
    Call(Function, Vec<Node>),
}

/// What a condition is told of a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fact {
    Arguments,
    Now,
    Principal,
    Roles,
    Conversation,
    Project,
    Folder,
    ToolName,
    Tags,
    Writes,
    Destructive,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Loop {
    All,
    Exists,
    ExistsOne,
    Map,
    Filter,
}

#[derive(Debug, Clone)]
pub(super) enum Function {
    Not,
    Negate,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equals,
    Differs,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Index,
    Size,
    Sum,
    Contains,
    StartsWith,
    EndsWith,
    Matches(Regex),
    LowerAscii,
    UpperAscii,
    Trim,
    Split,
    String,
    Int,
    Double,
    Timestamp,
    Duration,
    Clock(ClockField, tz::TimeZone),
    Inside,
    Host,
    Commands,
    IsScript,
    Paths,
    Seen,
    CameFrom,
    Ran,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum ClockField {
    FullYear,
    Month,
    Date,
    DayOfWeek,
    Hours,
    Minutes,
}
