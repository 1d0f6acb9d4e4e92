"""Keys that are made for each run of the tests."""

from base64 import b64decode, b64encode
from datetime import datetime
from functools import cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat


@cache
def key(owner):
    return rsa.generate_private_key(65537, 2048)


def sign(owner, message):
    return b64encode(key(owner).sign(message, padding.PKCS1v15(), SHA256())).decode()


def is_signed_by(owner, message, signature):
    try:
        key(owner).public_key().verify(b64decode(signature), message, padding.PKCS1v15(), SHA256())
    except (InvalidSignature, ValueError):
        return False
    return True


def private_bytes(owner, encoding=Encoding.PEM):
    return key(owner).private_bytes(encoding, PrivateFormat.PKCS8, NoEncryption())


def public_bytes(owner, encoding=Encoding.PEM):
    return key(owner).public_key().public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)


def certificate(owner, serial):
    issuer = x509.Name.from_rfc4514_string("CN=Test Root,O=Test,C=CN")
    builder = x509.CertificateBuilder(
        issuer, issuer, key(owner).public_key(), serial, datetime(2026, 1, 1), datetime(2036, 1, 1)
    )
    return builder.sign(key(owner), SHA256()).public_bytes(Encoding.PEM)
