//! What steps and components are compiled with: their fields, their addresses, and the faults found so far.

pub(crate) mod address;
pub(crate) mod compiler;
pub(crate) mod component;
pub(crate) mod fields;
