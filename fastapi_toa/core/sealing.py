"""`secret_key`: encrypts and authenticates the values that we hand out and take back."""

import base64
import time
from collections.abc import Iterable
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from . import jsontext
from .names import as_names
from .problems import ConfigurationError

_SHORTEST = 32


class SecretKeys:
    """The operator's keys, the newest first. Nothing uses one directly: each purpose derives its own."""

    def __init__(self, secret_key: str | Iterable[str]) -> None:
        keys = as_names(secret_key) if isinstance(secret_key, Iterable) else ()
        if not keys or not all(isinstance(key, str) and len(key) >= _SHORTEST for key in keys):
            raise ConfigurationError(
                f"secret_key takes text of {_SHORTEST} characters or more, or a list of such with the newest first. "
                'Make one with: python -c "import secrets; print(secrets.token_urlsafe(32))"'
            )
        self._keys = [key.encode() for key in dict.fromkeys(keys)]

    def derive(self, purpose: str) -> list[bytes]:
        """32 bytes for each key, the newest first."""
        return [HKDF(SHA256(), 32, None, f"fastapi_toa {purpose}".encode()).derive(key) for key in self._keys]


class Sealer:
    """Seals JSON values for one purpose. Several spellings open alike, so never count uses by the sealed text."""

    def __init__(self, keys: SecretKeys, purpose: str) -> None:
        self._fernet = MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys.derive(purpose)])

    def seal(self, value: Any) -> str:
        return self._fernet.encrypt_at_time(jsontext.encode(value), int(time.time())).decode().rstrip("=")

    def open(self, sealed: str, *, seconds: int | None) -> Any:
        """The value, or None if it is not ours, is for another purpose, or is older than `seconds`."""
        try:
            return jsontext.parse(self._fernet.decrypt(sealed + "=" * (-len(sealed) % 4), seconds))
        except (InvalidToken, ValueError):
            return None
