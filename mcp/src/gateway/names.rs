//! The names under which a server's entries are published.

use std::collections::{BTreeMap, HashMap};

use cameleer_runtime_agent::EntryKind;
use sha2::{Digest, Sha256};

use super::offer::Key;

/// What the strictest model APIs take.
const LONGEST: usize = 64;

/// The name that clients see of each entry. Without a prefix, that is the server's own.
pub(super) fn published<'a>(
    prefix: &str,
    keys: impl Iterator<Item = &'a Key> + Clone,
) -> BTreeMap<&'a Key, String> {
    let plain = |name: &str| replace_odd(&format!("{prefix}{name}"), "_-.");
    let mut uses = HashMap::<_, usize>::new();
    keys.clone().for_each(|(kind, name)| *uses.entry((*kind, plain(name))).or_default() += 1);
    let name = |(kind, name): &Key| {
        if prefix.is_empty() || !matches!(kind, EntryKind::Tool | EntryKind::Prompt) {
            return name.clone();
        }
        let published = plain(name);
        let was_changed = !published.ends_with(name.as_str());
        let is_ambiguous = was_changed && (!name.is_ascii() || uses[&(*kind, published.clone())] > 1);
        if is_ambiguous || published.len() > LONGEST { with_digest(&published, name) } else { published }
    };
    keys.map(|key| (key, name(key))).collect()
}

/// The name that operators know an entry by, given the one that clients do.
pub(crate) fn in_catalog(kind: EntryKind, name: &str) -> String {
    match kind {
        EntryKind::Tool => name.to_owned(),
        EntryKind::Prompt => format!("prompt:{name}"),
        EntryKind::Resource => format!("resources:{name}"),
        EntryKind::Instructions => format!("instructions:{name}"),
    }
}

/// A server's name in a client's file, as one that properties and prefixes can hold.
pub(super) fn of_server(name: &str) -> String {
    let plain = replace_odd(name, "-");
    if name.is_ascii() { plain } else { with_digest(&plain, name) }
}

fn replace_odd(name: &str, allowed: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !allowed.contains(c), "_")
}

fn with_digest(plain: &str, original: &str) -> String {
    let digest = const_hex::encode(&Sha256::digest(original)[..4]);
    let start = format!("{plain:.*}", LONGEST - digest.len() - 1);
    format!("{}_{digest}", start.trim_end_matches('_')).trim_start_matches('_').to_owned()
}
