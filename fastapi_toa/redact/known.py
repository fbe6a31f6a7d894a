"""Secrets that we know by value, because the request to the app carried them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from typing import Any

from ..core.problems import Header
from ..routes import vocabulary
from ..routes.credentials import MIN_TOKEN_LENGTH, is_credential, is_credential_name
from ..values.walk import named_values
from .placeholder import HIDDEN

# A shorter secret may be part of an ordinary word, and is replaced only where it stands alone.
SHORTEST_IN_A_WORD = 8
_LONG_RUN = re.compile(r"[A-Za-z0-9]{8,32}")
_RUN = re.compile(r"[A-Za-z0-9]+")
_SHORT_ESCAPES = {" ": r"\+", "\n": r"\\{1,8}n", "\r": r"\\{1,8}r", "\t": r"\\{1,8}t"}
_SHORTEST_SENT = 8
_LOGIN_COOKIE = re.compile("|".join(vocabulary.LOGIN_COOKIE_PARTS).encode(), re.IGNORECASE)


class KnownSecret:
    """A text that is masked wherever it appears, also when it is escaped or URL-encoded.

    `needle` is a part of it that every such spelling leaves as it is.
    """

    __slots__ = ("_pattern", "needle", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        run = _LONG_RUN.search(text)
        self.needle: str = run[0] if run else max(_RUN.findall(text), key=len, default="")
        self._pattern: re.Pattern[str] | None = None

    def mask(self, text: str) -> str:
        if self.needle not in text:
            return text
        if self._pattern is None:
            pattern = "".join(map(_spellings, self.text))
            is_short = len(self.text) < SHORTEST_IN_A_WORD
            alone = rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{{2}})){pattern}(?![A-Za-z0-9])"
            self._pattern = re.compile(alone if is_short else pattern)
        return self._pattern.sub(HIDDEN, text)


def _spellings(character: str) -> str:
    """A pattern for the character as it is, and as URLs, JSON, Python and HTML escape it, once or repeatedly."""
    if character.isascii() and character.isalnum():
        return character
    utf8, utf16 = (character.encode(codec, "surrogatepass") for codec in ("utf-8", "utf-16-be"))
    escapes = [
        "".join(f"%(?:25){{0,3}}{byte:02x}" for byte in utf8),
        "".join(rf"\\{{1,8}}x{byte:02x}" for byte in utf8),
        "".join(rf"\\{{1,8}}u{unit}" for unit in utf16.hex(" ", 2).split()),
        rf"&(?:#0*{ord(character)}|#x0*{ord(character):x}|amp|lt|gt|quot|apos);",
    ]
    escapes += [_SHORT_ESCAPES[character]] if character in _SHORT_ESCAPES else []
    return rf"(?:(?i:{'|'.join(escapes)})|\\{{0,7}}{re.escape(character)})"


def tokens_in(
    headers: Iterable[Header], is_exchanged: bool, named: Container[bytes]
) -> tuple[list[KnownSecret], list[KnownSecret]]:
    """The exchanged token, and the caller's own credentials that we forward. `named` headers and cookies hold some."""
    exchanged: list[KnownSecret] = []
    forwarded: list[bytes] = []
    for name, value in headers:
        if name == b"cookie":
            # Other cookies hold ids and settings, which results rightly hold too.
            cookies = (cookie.strip().partition(b"=") for cookie in value.split(b";"))
            forwarded += (
                each.strip(b'"') for key, _, each in cookies if _LOGIN_COOKIE.search(key) or key.lower() in named
            )
        elif may_hold_token(name) or name in named:
            token = value.rpartition(b" ")[2]
            if is_exchanged and name == b"authorization":
                # A very short one may also be the user's name.
                exchanged.append(KnownSecret((token if len(token) >= _SHORTEST_SENT else value).decode("latin-1")))
            else:
                forwarded.append(token)
    return exchanged, [KnownSecret(token.decode("latin-1")) for token in forwarded if len(token) >= MIN_TOKEN_LENGTH]


@lru_cache(maxsize=1024)
def may_hold_token(name: bytes) -> bool:
    return name == b"cookie" or is_credential_name(name.decode("latin-1"))


def credentials_by_name(value: Any) -> Iterator[str]:
    """The texts under a credential's name. A fixed token may be shorter than one that is found in a result."""
    for name, member in named_values(value):
        is_long = isinstance(member, str) and len(member) >= _SHORTEST_SENT
        if is_credential(name, member) or (is_long and is_credential_name(name)):
            yield member.removeprefix("Bearer ")
