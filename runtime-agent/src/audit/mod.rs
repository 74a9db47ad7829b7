//! The audit chain: its records, how they are verified, the index that finds them, and the file that mirrors them.

mod chain;
mod mirror;
mod search;

pub(crate) use self::chain::Chain;
pub use self::mirror::AuditFileError;
pub(crate) use self::mirror::Mirror;
pub(crate) use self::search::Wanted;
pub use cameleer_control_proto::audit::*;
