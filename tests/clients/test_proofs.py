"""Checkpoints and receipts, read by code that is not ours: pymerkle's tree, and pyca's Ed25519."""

import hashlib
import subprocess
import time
from base64 import b64decode, b64encode
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pymerkle import InmemoryTree  # type: ignore[import-untyped]

from conftest import BINARY, Cameleer, Handler, eventually, listening

WITNESS = "witness.example"


def printed(cameleer: Cameleer, *words: str) -> str:
    return subprocess.check_output([BINARY, "audit", *words], env=cameleer.env, text=True)


def tree_of(cameleer: Cameleer) -> Any:
    return InmemoryTree.init_from_entries(printed(cameleer, "export").encode().splitlines())


def key_id(name: str, key: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\n" + key).digest()[:4]


def opened(note: str, verifier: str) -> tuple[int, bytes]:
    """The size and the root in a signed note. It raises unless `verifier` has signed that."""
    name, named_id, encoded = verifier.strip().split("+", 2)
    key = b64decode(encoded)
    text, signatures = note.split("\n\n")
    dash, signer, signature = signatures.splitlines()[0].split(" ")
    assert (dash, signer, key[0]) == ("\N{EM DASH}", name, 1)
    assert b64decode(signature)[:4] == key_id(name, key) == bytes.fromhex(named_id)
    Ed25519PublicKey.from_public_bytes(key[1:]).verify(b64decode(signature)[4:], f"{text}\n".encode())
    origin, size, root = text.split("\n")
    assert origin == name
    return int(size), b64decode(root)


def node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def follows(old: tuple[int, bytes], new: tuple[int, bytes], proof: list[bytes]) -> bool:
    """RFC 9162, section 2.1.4.2."""
    if old[0] in (0, new[0]):
        return not proof and (old[0] == 0 or old == new)
    path = [old[1], *proof] if old[0] & (old[0] - 1) == 0 else proof
    first, last = old[0] - 1, new[0] - 1
    while first & 1:
        first, last = first >> 1, last >> 1
    old_root = new_root = path[0]
    for sibling in path[1:]:
        if first & 1 or first == last:
            old_root, new_root = node(sibling, old_root), node(sibling, new_root)
            while first and not first & 1:
                first, last = first >> 1, last >> 1
        else:
            new_root = node(new_root, sibling)
        first, last = first >> 1, last >> 1
    return (old_root, new_root, last) == (old[1], new[1], 0)


def test_a_checkpoint_and_a_receipt_are_the_standard_ones(cameleer: Cameleer) -> None:
    cameleer.serve_refunds("http://127.0.0.1:1")
    for order in range(11):
        cameleer.park(str(order))
    key, tree = printed(cameleer, "key"), tree_of(cameleer)
    assert opened(printed(cameleer, "checkpoint"), key) == (11, tree.get_root())

    for seq in (1, 6, 11):
        proof, note = printed(cameleer, "prove", str(seq)).split("\n\n", 1)
        header, extra, index, *path = proof.split("\n")
        theirs = [bytes.fromhex(it) for it in tree.prove_inclusion(seq).serialize()["path"]]
        theirs.remove(tree.get_leaf(seq))
        assert (header, index) == ("c2sp.org/tlog-proof@v1", f"index {seq - 1}")
        assert hashlib.sha256(b"\0" + b64decode(extra.removeprefix("extra "))).digest() == tree.get_leaf(seq)
        assert [b64decode(it) for it in path] == theirs
        assert opened(note, key) == (11, tree.get_root())


def test_a_witness_cosigns_and_its_being_down_stops_nothing(cameleer: Cameleer) -> None:
    own = Ed25519PrivateKey.generate()
    public = b"\x04" + own.public_key().public_bytes_raw()
    verifier = f"{WITNESS}+{key_id(WITNESS, public).hex()}+{b64encode(public).decode()}"
    log_keys: list[str] = []
    refusals: list[str] = []
    seen = [(0, b"")]

    class Witness(Handler):
        def do_POST(self) -> None:
            proof, note = self.rfile.read(int(self.headers["content-length"])).decode().split("\n\n", 1)
            old, *hashes = proof.split("\n")
            if not log_keys:
                refusals.append(self.path)
                return self.send_error(503)
            new = opened(note, log_keys[0])
            assert old == f"old {seen[-1][0]}"
            assert follows(seen[-1], new, [b64decode(it) for it in hashes])
            seen.append(new)
            now, text = int(time.time()), note.split("\n\n")[0]
            signature = own.sign(f"cosignature/v1\ntime {now}\n{text}\n".encode())
            line = b64encode(key_id(WITNESS, public) + now.to_bytes(8) + signature).decode()
            return self.answer("text/plain", f"\N{EM DASH} {WITNESS} {line}\n")

    with listening(Witness) as url:
        settings = {"witness.url": url, "witness.key": verifier, "checkpoint-interval": "100ms"}
        words = [f"--prop=camel.ai.audit.{name}={value}" for name, value in settings.items()]
        cameleer.serve_refunds("http://127.0.0.1:1", *words)
        cameleer.park("first")
        assert eventually(lambda: refusals)[0] == "/add-checkpoint"
        assert all(cameleer.park(order) for order in "ab")
        log_keys.append(printed(cameleer, "key").strip())
        eventually(lambda: seen[-1][0] == 3)
        assert all(cameleer.park(order) for order in "cdef")
        eventually(lambda: seen[-1][0] == 7)
        eventually(lambda: cameleer.run("audit", "verify", "--key", log_keys[0], "--witness", verifier)["ok"])
