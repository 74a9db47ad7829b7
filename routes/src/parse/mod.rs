//! Reads YAML, the Rust DSL and properties into one tree, in which every node knows its file and line.

pub(crate) mod braces;
pub(crate) mod dsl;
pub(crate) mod properties;
pub(crate) mod tree;
pub(crate) mod yaml;

pub use self::dsl::RouteBuilder;
pub use self::properties::Properties;
