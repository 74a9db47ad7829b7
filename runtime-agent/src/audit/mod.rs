//! The audit chain: its records, and how they are verified.

pub(crate) mod mirror;

pub use self::mirror::AuditFileError;
pub(crate) use self::mirror::Mirror;
pub use cameleer_control_proto::audit::*;
