//! Why an integration cannot start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use super::config::Provenance;
use crate::audit::AuditFileError;
use crate::fault::Faults;
use crate::store::StoreError;

/// Why an integration cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its configuration is wrong.
    #[error(transparent)]
    Faults(#[from] Faults),
    /// Its store cannot be opened.
    #[error("cannot open the store {location}: {source}")]
    Store {
        /// Where the store is.
        location: String,
        /// What is wrong.
        source: StoreError,
    },
    /// It has run with a store that is no longer there.
    #[error(
        "the store {location} is missing or empty. A new one would forget every switch, and repeat calls that have run: \
         restore it from a backup, or remove {} to start afresh",
        record.display()
    )]
    StoreLost {
        /// Where the store was.
        location: String,
        /// The file that remembers it.
        record: PathBuf,
    },
    /// `cameleer store move` has moved its store, and the old one has been deleted.
    #[error(
        "the store has moved to {to}: set camel.ai.store to that. A new one here would forget every switch, and repeat calls \
         that have run; to start afresh all the same, remove {}",
        record.display()
    )]
    StoreMoved {
        /// The value for `camel.ai.store`, without its password.
        to: String,
        /// The file that remembers it.
        record: PathBuf,
    },
    /// Its default name belongs to an integration from somewhere else.
    #[error(
        "the name `{name}` belongs to the integration in {}{}, whose switches and results this one would take over",
        owner.folder.display(),
        owner.profile.as_ref().map_or(" with no profile".into(), |profile| format!(" with the profile `{profile}`"))
    )]
    NameTaken {
        /// The name.
        name: String,
        /// Who used it first.
        owner: Provenance,
    },
    /// Its audit file cannot be continued.
    #[error("cannot continue the audit file {}: {source}", path.display())]
    AuditFile {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        source: AuditFileError,
    },
    /// Its port cannot be bound.
    #[error("cannot listen on {address}: {source}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What is wrong.
        source: io::Error,
    },
    /// Its record or socket cannot be made.
    #[error("cannot open the control socket in {}: {source}", folder.display())]
    Socket {
        /// Where they go.
        folder: PathBuf,
        /// What is wrong.
        source: io::Error,
    },
}
