//! Pinning: a definition may not change under a name and version that people already trust.
//!
//! A pin is the hash of a definition under its tool and version, and [`standing`] is the one comparison. A tool of our own
//! is pinned in the manifest, and its author must raise its version. An imported one is pinned in the store, and an
//! operator must accept it.

mod manifest;
pub(super) mod roster;
pub(super) mod stored;

pub(crate) use self::manifest::{ManifestPins, check_manifest};
pub(crate) use self::stored::Unpinned;

/// A definition, as far as it is pinned.
#[derive(Debug, Clone, Copy)]
struct Pin<'a> {
    tool: &'a str,
    version: &'a str,
    hash: &'a str,
}

/// Where pins are kept.
trait PinBook {
    type Error;

    fn pinned_hash(&self, tool: &str, version: &str) -> Result<Option<String>, Self::Error>;
}

/// How a definition that is offered stands to its pin.
#[derive(Debug, PartialEq)]
enum Standing {
    Pinned,
    New,
    /// This hash is pinned.
    Changed(String),
}

fn standing<B: PinBook>(book: &B, offered: Pin<'_>) -> Result<Standing, B::Error> {
    Ok(match book.pinned_hash(offered.tool, offered.version)? {
        None => Standing::New,
        Some(hash) if hash == offered.hash => Standing::Pinned,
        Some(hash) => Standing::Changed(hash),
    })
}
