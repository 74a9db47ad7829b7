//! A call as it comes to the store, with every key under which it may be there already.

use std::sync::Arc;

use super::Ledger;
use crate::call::Arguments;
use crate::lifecycle::{Audience, CallKey, Intent, Keyring};
use crate::policy::Subject;
use crate::store::{Lock, Wants};

pub(crate) struct Arrival {
    pub(crate) tool: Arc<Subject>,
    pub(crate) intent: Arc<Intent>,
    pub(crate) arguments: Arc<Arguments>,
    pub(super) arguments_json: String,
    /// In the order in which they are tried.
    pub(super) probes: Vec<Probe>,
    /// The key that a new call takes: its caller's, or the one for everyone.
    pub(super) first_key: CallKey,
    /// The digest of its arguments as 0.1.0 would have stored them, if that is another.
    pub(super) former_digest: Option<String>,
    /// Set if it runs elsewhere and has a key.
    pub(super) twin_key: Option<CallKey>,
    /// It is stored only if it must wait.
    pub(crate) only_asks: bool,
}

/// A key to look under.
pub(super) struct Probe {
    pub(super) key: CallKey,
    /// What it finds has been shown to this caller.
    pub(super) is_shown: bool,
    /// It finds only what 0.1.0 has stored.
    pub(super) is_former: bool,
}

impl Arrival {
    /// Whoever has these is alone with every call that it may repeat.
    pub(super) fn locks(&self) -> impl Iterator<Item = Lock> {
        let of_key = self.intent.key.iter().map(|key| Lock::named(&["key", key.as_ref()]));
        of_key.chain([Lock::of_call(&self.intent)])
    }

    pub(crate) fn wants(&self) -> Wants {
        let keys = self.probes.iter().map(|probe| &probe.key).chain(&self.twin_key);
        Wants {
            locks: self.locks().collect(),
            keys: keys.map(CallKey::to_string).collect(),
            rows: Vec::new(),
        }
    }
}

impl Ledger {
    pub(crate) fn arrival(&self, tool: Arc<Subject>, intent: Arc<Intent>, arguments: Arguments) -> Arrival {
        let probes = match &intent.key {
            Some(key) => vec![Probe { key: key.clone(), is_shown: true, is_former: false }],
            None => self.probes_by_arguments(&intent, &intent.arguments_digest, false),
        };
        let has_twins = intent.terms.elsewhere.is_some() && intent.key.is_some();
        Arrival {
            tool,
            twin_key: has_twins.then(|| Keyring::of(&self.digests, &intent).twin(&intent.arguments_digest)),
            only_asks: false,
            arguments_json: serde_json::to_string(&arguments).expect("arguments have string keys"),
            arguments: arguments.into(),
            first_key: probes.iter().find(|probe| !probe.is_shown).unwrap_or(&probes[0]).key.clone(),
            probes,
            former_digest: None,
            intent,
        }
    }

    /// Also looks for the call as 0.1.0 knew it: by `keys`, and with the arguments that have `digest`.
    pub(crate) fn look_for_former(&self, arrival: &mut Arrival, keys: Vec<CallKey>, digest: Option<String>) {
        arrival.probes.extend(keys.into_iter().map(|key| Probe { key, is_shown: true, is_former: true }));
        if let (Some(digest), None) = (&digest, &arrival.intent.key) {
            arrival.probes.extend(self.probes_by_arguments(&arrival.intent, digest, true));
        }
        arrival.former_digest = digest;
    }

    fn probes_by_arguments(&self, intent: &Intent, digest: &str, is_former: bool) -> Vec<Probe> {
        let keyring = Keyring::of(&self.digests, intent);
        let any_session = intent.caller.conversation.is_none().then_some(Audience::AnySession);
        let audiences = [Some(Audience::of(&intent.caller)), Some(Audience::Everyone), any_session];
        let probe = |audience| Probe {
            key: keyring.arguments(digest, &audience),
            is_shown: audience != Audience::Everyone,
            is_former,
        };
        audiences.into_iter().flatten().map(probe).collect()
    }
}
