//! An entry of the catalog that is given in MCP's own terms: an imported tool, a prompt, a resource, or instructions.
//!
//! All but tools only read, and go through the envelope as read-only tools do. That gives them its switches, its pins, its
//! redaction and its records.

use serde_json::Value;

use super::definition::Hints;
use super::schema::Schema;

/// What clients know an entry of the catalog as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EntryKind {
    /// A model calls it.
    Tool,
    /// It gives messages for a model.
    Prompt,
    /// It gives the contents of a resource, or of any that one server has.
    Resource,
    /// A server's words on how to use it.
    Instructions,
}

impl EntryKind {
    /// The field of its MCP result that a [`ToolResult`](crate::ToolResult) holds as `content`.
    pub fn content_field(self) -> &'static str {
        match self {
            Self::Tool | Self::Instructions => "content",
            Self::Prompt => "messages",
            Self::Resource => "contents",
        }
    }
}

/// How an entry is listed. Its handler returns a whole MCP result as the body, which is passed on as it is.
#[derive(Debug, Clone)]
pub struct Listing {
    /// What it is.
    pub kind: EntryKind,
    /// What MCP lists, under the name that clients see.
    pub entry: Value,
    /// Where it is imported from, if it is.
    pub provider: Option<Provider>,
}

/// The server behind an imported entry.
#[derive(Debug, Clone)]
pub struct Provider {
    /// The server's name.
    pub server: String,
    /// The entry's name there.
    pub name: String,
    /// Where the server runs, if that may differ between the processes of the integration.
    pub place: Option<String>,
}

/// An option of our own goes before what a tool's entry says, and clients are told ours.
impl Listing {
    pub(super) fn is_tool(&self) -> bool {
        self.kind == EntryKind::Tool
    }

    pub(super) fn text(&mut self, field: &str, own: Option<String>) -> Option<String> {
        if let Some(own) = own.as_deref().filter(|_| self.is_tool()) {
            self.entry[field] = own.into();
        }
        let given = self.entry.get(field).unwrap_or(&self.entry["annotations"][field]);
        own.or(given.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned))
    }

    pub(super) fn schema(&mut self, field: &str, own: Option<Schema>) -> Option<Schema> {
        if let Some(own) = own.as_ref().filter(|_| self.is_tool()) {
            self.entry[field] = own.json().clone();
        }
        own.or_else(|| self.entry.get(field).cloned().map(Schema::of_another_server))
    }

    pub(super) fn hints(&mut self, own: Hints) -> Hints {
        if !self.is_tool() {
            return Hints { read_only: Some(true), ..Hints::default() };
        }
        let mut hint = |name: &str, own: Option<bool>| {
            own.into_iter().for_each(|own| self.entry["annotations"][name] = own.into());
            self.entry["annotations"][name].as_bool()
        };
        let read_only = hint("readOnlyHint", own.read_only);
        // MCP's default: a tool that says nothing may destroy.
        let may_destroy = hint("destructiveHint", own.destructive) != Some(false) && read_only != Some(true);
        Hints {
            read_only,
            destructive: own.destructive.or(Some(may_destroy)),
            idempotent: hint("idempotentHint", own.idempotent),
            open_world: hint("openWorldHint", own.open_world),
        }
    }
}
