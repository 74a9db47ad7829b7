//! The audit chain: its records, the journal beside them, the index that finds them, the archives that they move to, the tree
//! that is signed over them, and the file that mirrors them.

mod archive;
mod chain;
mod feed;
mod index;
mod journal;
mod mirror;
mod notary;
mod search;
mod tree;

pub(crate) use self::chain::Chain;
pub use self::mirror::AuditFileError;
pub(crate) use self::mirror::Mirror;
pub(crate) use self::notary::Notary;
pub(crate) use self::search::{Search, Wanted};
pub use cameleer_control_proto::audit::*;

type Result<T> = std::result::Result<T, crate::store::StoreError>;

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
