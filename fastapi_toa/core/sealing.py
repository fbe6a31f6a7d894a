"""Uses `secret_key` to encrypt and authenticate values that leave the server and come back."""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from . import jsontext
from .names import as_names
from .problems import ConfigurationError

_MIN_KEY_LENGTH = 32


class SecretKeys:
    """The keys from `secret_key`, newest first. They are never used directly: each purpose derives its own."""

    def __init__(self, secret_key: str | Iterable[str]) -> None:
        keys = as_names(secret_key) if isinstance(secret_key, Iterable) else ()
        if not keys or not all(isinstance(key, str) and len(key) >= _MIN_KEY_LENGTH for key in keys):
            raise ConfigurationError(
                f"secret_key must be a string of {_MIN_KEY_LENGTH} characters or more, or a list of such strings with "
                "the newest first. "
                'Make a key with: python -c "import secrets; print(secrets.token_urlsafe(32))"'
            )
        self._keys = [key.encode() for key in dict.fromkeys(keys)]

    def derive(self, purpose: str) -> list[bytes]:
        """Derives 32 bytes from each key, newest first."""
        return [HKDF(SHA256(), 32, None, f"fastapi_toa {purpose}".encode()).derive(key) for key in self._keys]


class Sealer:
    """Seals JSON values for one purpose. Different texts can open to one value, so never count uses by the text."""

    def __init__(self, keys: SecretKeys, purpose: str) -> None:
        self._fernet = MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys.derive(purpose)])

    def seal(self, value: Any) -> str:
        return self._fernet.encrypt_at_time(jsontext.encode(value), int(time.time())).decode().rstrip("=")

    def open(self, sealed: str, *, seconds: int | None) -> Any:
        """Returns the value, or None if it is forged, was sealed for another purpose, or is older than `seconds`."""
        try:
            return jsontext.parse(self._fernet.decrypt(sealed + "=" * (-len(sealed) % 4), seconds))
        except (InvalidToken, ValueError):
            return None


class KeyedDigests:
    """Makes a digest safe to store. A plain hash would reveal short arguments."""

    def __init__(self, keys: SecretKeys, purpose: str) -> None:
        self._keys = keys.derive(purpose)

    def __call__(self, digest: str) -> list[str]:
        """The digest's HMAC under each secret key, newest first."""
        return [hmac.digest(key, digest.encode(), "sha256").hex() for key in self._keys]
