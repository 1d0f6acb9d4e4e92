"""RSA keys from files, and the SHA-256 signatures that WeChat Pay and Alipay share."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256

from recon.model.errors import UsageError

T = TypeVar("T")


class Keys:
    """The merchant's private key, and the channel's public ones."""

    def __init__(self, root: Path, key_file: str, public_key_files: Sequence[str]) -> None:
        self._private = _load(root, key_file, _private_key, "an RSA private key without a passphrase")
        self._public = [
            _load(root, name, _public_key, "an RSA public key or certificate") for name in public_key_files
        ]
        if self._private.public_key() in self._public:
            raise UsageError("public_key_file holds your own public key; it must be the channel's")

    def sign(self, message: str) -> str:
        return b64encode(self._private.sign(message.encode(), PKCS1v15(), SHA256())).decode()

    def verifies(self, message: bytes, signature: str) -> bool:
        for key in self._public:
            with suppress(InvalidSignature, ValueError):
                key.verify(b64decode(signature, validate=True), message, PKCS1v15(), SHA256())
                return True
        return False


def certificates(root: Path, name: str) -> list[x509.Certificate]:
    return _load(root, name, x509.load_pem_x509_certificates, "certificates in PEM form")


def _load(root: Path, name: str, parse: Callable[[bytes], T | None], wanted: str) -> T:
    if len(name) > 255 or "-----" in name:
        raise UsageError("recon.toml holds a key where the name of its file belongs")
    try:
        data = (root / Path(name).expanduser()).read_bytes()
    except OSError as error:
        raise UsageError(
            f"recon.toml names the file {name}, which cannot be read: {error.strerror}"
        ) from None
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if loaded := parse(data):
            return loaded
    raise UsageError(f"{name} does not hold {wanted}")


def _private_key(data: bytes) -> RSAPrivateKey | None:
    """Alipay's tools write keys as bare base64."""
    if b"-----BEGIN" in data:
        key = serialization.load_pem_private_key(data, None)
    else:
        key = serialization.load_der_private_key(b64decode(data), None)
    return key if isinstance(key, RSAPrivateKey) else None


def _public_key(data: bytes) -> RSAPublicKey | None:
    key: object
    if b"-----BEGIN CERTIFICATE" in data:
        key = x509.load_pem_x509_certificate(data).public_key()
    elif b"-----BEGIN" in data:
        key = serialization.load_pem_public_key(data)
    else:
        key = serialization.load_der_public_key(b64decode(data))
    return key if isinstance(key, RSAPublicKey) else None
