//! Reads the Rust DSL and properties. The DSL builds the tree that YAML does, in which every node knows its file and line.

pub(crate) mod braces;
pub(crate) mod dsl;
pub(crate) mod properties;

pub use self::dsl::RouteBuilder;
pub use self::properties::Properties;
