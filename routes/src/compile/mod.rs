//! Checks the tree, and turns it into routes that parse nothing per call.

pub(crate) mod address;
pub(crate) mod compiler;
pub(crate) mod context;
pub(crate) mod fields;
pub(crate) mod route;

pub use self::context::{CamelContext, Compiled};
