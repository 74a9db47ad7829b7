//! Ed25519 keys, as C2SP's `signed-note` and `tlog-cosignature` spell them.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use signed_note::{Note, Signature, StandardSigner, StandardVerifier, Verifier, key_id};

const ED25519: u8 = 1;
const COSIGNATURE: u8 = 4;

/// The private key of a log.
pub struct SigningKey {
    name: String,
    key: ed25519_dalek::SigningKey,
}

/// The public key of a log, written `NAME+ID+KEY`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicKey(String);

/// The public key of a witness, written likewise.
#[derive(Debug, Clone)]
pub struct WitnessKey {
    name: String,
    id: u32,
    key: ed25519_dalek::VerifyingKey,
}

impl SigningKey {
    /// `name` must have no space and no `+`, and `seed` must be random.
    pub fn new(name: &str, seed: [u8; 32]) -> Self {
        Self { name: name.into(), key: seed.into() }
    }

    /// Reads what [`secret`](Self::secret) gives.
    pub fn parse(line: &str) -> Option<Self> {
        StandardSigner::new(line).ok()?;
        let [_, _, name, _, key] = line.splitn(5, '+').collect::<Vec<_>>()[..] else { return None };
        Some(Self::new(name, BASE64_STANDARD.decode(key).ok()?.get(1..)?.try_into().ok()?))
    }

    /// One line for a key file.
    pub fn secret(&self) -> String {
        let tagged = |key: &[u8; 32]| [&[ED25519][..], key].concat();
        let id = key_id(&self.name, &tagged(self.key.verifying_key().as_bytes()));
        format!("PRIVATE+KEY+{}+{id:08x}+{}", self.name, BASE64_STANDARD.encode(tagged(self.key.as_bytes())))
    }

    /// What verifies its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(signed_note::new_ed25519_verifier_key(&self.name, &self.key.verifying_key()))
    }

    pub(super) fn sign(&self, note: &mut Note) {
        let signer = StandardSigner::new(&self.secret()).expect("it is spelt as a key");
        note.add_sigs(&[&signer]).expect("its name is valid");
    }
}

impl PublicKey {
    pub(super) fn verifier(&self) -> Box<dyn Verifier> {
        Box::new(StandardVerifier::new(&self.0).expect("it has been checked"))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let checked = StandardVerifier::new(text).map(|_| Self(text.into()));
        checked.map_err(
            |_| "expected a key as `cameleer audit key` prints it; for one in a file, write \"$(cat FILE)\"",
        )
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl WitnessKey {
    /// The line of `note` that is this witness's valid cosignature, if there is one.
    pub fn cosignature(&self, note: &str) -> Option<String> {
        let (text, lines) = note.rsplit_once("\n\n")?;
        let is_ours = |line: &&str| {
            let signature = Signature::from_bytes(line.as_bytes()).ok();
            signature
                .is_some_and(|it| (it.name(), it.id()) == (&self.name, self.id) && self.verifies(text, &it))
        };
        lines.lines().find(is_ours).map(|line| format!("{line}\n"))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn verifies(&self, text: &str, signature: &Signature) -> bool {
        let Some((time, signature)) = signature.signature().split_first_chunk() else { return false };
        let message = format!("cosignature/v1\ntime {}\n{text}\n", u64::from_be_bytes(*time));
        let signature = ed25519_dalek::Signature::from_slice(signature);
        signature.is_ok_and(|signature| self.key.verify_strict(message.as_bytes(), &signature).is_ok())
    }
}

impl FromStr for WitnessKey {
    type Err = &'static str;

    /// Witnesses publish their key under either type, and always cosign under the one.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let [name, id, key] = text.trim().splitn(3, '+').collect::<Vec<_>>()[..] else { return None };
            let tagged = BASE64_STANDARD.decode(key).ok()?;
            let [ED25519 | COSIGNATURE, key @ ..] = &tagged[..] else { return None };
            let witness = Self {
                name: name.into(),
                id: key_id(name, &[&[COSIGNATURE], key].concat()),
                key: key.try_into().ok()?,
            };
            (u32::from_str_radix(id, 16) == Ok(key_id(name, &tagged))).then_some(witness)
        };
        parse().ok_or("expected a witness's Ed25519 key, as NAME+ID+KEY")
    }
}
