//! Who gives a command, as the runtime has verified it, and the words that they give with it.

use std::fmt;

use cameleer_control_proto::{Error, ErrorCode, platform};

/// A verified operator. The chain records it beside whatever name was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operator {
    /// A user of this machine, by the socket's peer credentials.
    Unix(String),
    /// The holder of a dev console token.
    Token(String),
    /// A Slack user whom the configuration or the policy names.
    Slack {
        /// Their member id.
        id: String,
        /// What their account and their token are called, or else that id.
        name: String,
    },
    /// The user of an MCP client, deciding a call of their own.
    Mcp(String),
    /// A route that is trusted to decide.
    Route(String),
}

impl Operator {
    /// The user that this process runs as.
    pub fn this_process() -> Self {
        Self::Unix(platform::user_name(platform::own_uid()))
    }

    /// The name without its kind.
    pub fn name(&self) -> &str {
        let (Self::Unix(name)
        | Self::Token(name)
        | Self::Slack { name, .. }
        | Self::Mcp(name)
        | Self::Route(name)) = self;
        name
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(name) => write!(f, "unix:{name}"),
            Self::Token(name) => write!(f, "token:{name}"),
            Self::Slack { id, .. } => write!(f, "slack:{id}"),
            Self::Mcp(name) => write!(f, "mcp:{name}"),
            Self::Route(name) => write!(f, "route:{name}"),
        }
    }
}

/// Words that an operator typed, where blank means none. They go into the chain, so they are limited.
pub(crate) fn words(what: &str, typed: Option<&str>, longest: usize) -> Result<Option<String>, Error> {
    match typed.map(str::trim).filter(|typed| !typed.is_empty()) {
        Some(typed) if typed.len() > longest => {
            Err(Error::new(ErrorCode::BadRequest, format!("{what} may have at most {longest} bytes")))
        }
        typed => Ok(typed.map(str::to_owned)),
    }
}

/// A word that narrows a command. An empty variable in a script must not widen it to everything.
pub(crate) fn narrowing(what: &str, typed: Option<&str>) -> Result<Option<String>, Error> {
    match (typed, words(&format!("a {what}"), typed, 256)?) {
        (Some(_), None) => Err(Error::new(ErrorCode::BadRequest, format!("the {what} is empty"))),
        _ => Ok(typed.map(String::from)),
    }
}
