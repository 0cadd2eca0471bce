"""The server's side of logging in: SASL as Kafka has it, and TLS that asks for the client's certificate."""

import hashlib
import hmac
import ssl
from base64 import b64decode, b64encode
from collections.abc import Generator
from pathlib import Path

from services import PASSWORD, USER

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
SALT, ITERATIONS = b"pepper", 4096

# It is sent each of the client's messages and yields its answer. It returns the last answer, or None to refuse.
Login = Generator[bytes, bytes, bytes | None]


def mutual_tls(folder: Path) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    tls.load_verify_locations(folder / "ca.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    return tls


def log_in(mechanism: str) -> Login:
    first = yield b""
    if mechanism == "PLAIN":
        return b"" if first.endswith(f"\0{USER}\0{PASSWORD}".encode()) else None
    return (yield from scram("sha" + mechanism[-3:], first))


def scram(digest: str, first: bytes) -> Login:
    """RFC 5802, without channel binding."""
    bare = first.split(b",", 2)[2]
    user, nonce = bare.split(b",")[:2]
    challenge = b"%sserver,s=%s,i=%d" % (nonce, b64encode(SALT), ITERATIONS)
    final, proof = (yield challenge).rsplit(b",p=", 1)
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), SALT, ITERATIONS)
    client_key, server_key = (hmac.digest(salted, side + b" Key", digest) for side in [b"Client", b"Server"])
    exchange = b",".join([bare, challenge, final])
    signature = hmac.digest(hashlib.new(digest, client_key).digest(), exchange, digest)
    expected = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    is_known = user == f"n={USER}".encode() and b64decode(proof) == expected
    return b"v=" + b64encode(hmac.digest(server_key, exchange, digest)) if is_known else None
