//! Digests that tell equal values from different ones, and random identifiers.
//!
//! Digests of callers' data are keyed, because a plain hash of an order number can be guessed.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::number;

/// HMAC-SHA-256 under the store's key.
#[derive(Clone)]
pub(crate) struct Digests(Hmac<Sha256>);

impl Digests {
    pub(crate) fn new(key: &[u8]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    pub(crate) fn arguments(&self, arguments: &Map<String, Value>) -> String {
        let mut bytes = Vec::with_capacity(256);
        write_object(arguments, &mut bytes);
        self.bytes(&bytes)
    }

    pub(crate) fn value(&self, value: &Value) -> String {
        self.bytes(&canonical(value))
    }

    pub(crate) fn text(&self, text: &str) -> String {
        self.bytes(text.as_bytes())
    }

    /// A digest of `parts` in which no part can run into the next.
    pub(crate) fn key(&self, parts: &[&str]) -> String {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(part.as_bytes());
            // No UTF-8 has this byte.
            mac.update(&[0xff]);
        }
        const_hex::encode(&mac.finalize().into_bytes()[..16])
    }

    fn bytes(&self, bytes: &[u8]) -> String {
        const_hex::encode(self.0.clone().chain_update(bytes).finalize().into_bytes())
    }
}

/// The SHA-256 of a value that is no secret, such as a definition.
///
/// Manifests and pins hold these hashes, and they count a number only as far as a float does.
pub(crate) fn hash(value: &Value) -> String {
    let mut value = value.clone();
    number::round_all(&mut value);
    const_hex::encode(Sha256::digest(canonical(&value)))
}

/// JSON with sorted keys and one spelling for each number.
fn canonical(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(value, &mut bytes);
    bytes
}

fn write(value: &Value, to: &mut Vec<u8>) {
    match value {
        Value::Object(fields) => write_object(fields, to),
        Value::Array(items) => {
            to.push(b'[');
            for (index, item) in items.iter().enumerate() {
                to.extend((index > 0).then_some(b','));
                write(item, to);
            }
            to.push(b']');
        }
        Value::Number(number) => to.extend(number::canonical(number).as_bytes()),
        scalar => write_plain(scalar, to),
    }
}

fn write_object(fields: &Map<String, Value>, to: &mut Vec<u8>) {
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_unstable_by_key(|(name, _)| *name);
    to.push(b'{');
    for (index, (name, value)) in fields.into_iter().enumerate() {
        to.extend((index > 0).then_some(b','));
        write_plain(name, to);
        to.push(b':');
        write(value, to);
    }
    to.push(b'}');
}

fn write_plain(value: &impl serde::Serialize, to: &mut Vec<u8>) {
    serde_json::to_writer(to, value).expect("a scalar can be written to memory");
}

/// `length` characters from the system's randomness, five bits each, with no letters that look alike.
pub(crate) fn random_id(length: usize) -> String {
    id_from(length, system_randomness)
}

/// A cryptographic generator that the system seeds. Asking the system each time would slow every write.
pub(crate) fn system_randomness(bytes: &mut [u8]) {
    rand::fill(bytes);
}

/// Like [`random_id`], from the bytes that `fill` gives.
pub(crate) fn id_from(length: usize, fill: impl FnOnce(&mut [u8])) -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut bytes = vec![0; length];
    fill(&mut bytes);
    bytes.into_iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn digest(json: &str) -> String {
        Digests::new(b"key").value(&serde_json::from_str(json).unwrap())
    }

    #[test]
    fn order_and_spelling_do_not_count() {
        assert_eq!(
            digest(r#"{"a":25.50,"b":{"x":1e2,"y":-0.0}}"#),
            digest(r#"{"b":{"y":0,"x":100},"a":25.5}"#)
        );
    }

    #[test]
    fn the_key_counts_and_parts_stay_apart() {
        assert_ne!(Digests::new(b"a").text("order 7"), Digests::new(b"b").text("order 7"));
        assert_ne!(Digests::new(b"a").key(&["ab", "c"]), Digests::new(b"a").key(&["a", "bc"]));
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            (0..3).prop_map(Value::from),
            r#"[a1",:]{0,2}"#.prop_map(Value::from)
        ];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("[ab]", inner), 0..3).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn digests_are_equal_exactly_when_values_are(a in values(), b in values()) {
            prop_assert_eq!(hash(&a) == hash(&b), a == b);
            prop_assert_eq!(serde_json::from_slice::<Value>(&canonical(&a)).unwrap(), a);
        }

        #[test]
        fn neighbouring_64_bit_integers_differ(big in (1u64 << 53)..u64::MAX, small in i64::MIN..-(1 << 53)) {
            prop_assert_ne!(digest(&big.to_string()), digest(&(big + 1).to_string()));
            prop_assert_ne!(digest(&small.to_string()), digest(&(small + 1).to_string()));
        }
    }
}
