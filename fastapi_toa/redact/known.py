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
from .forms import Span

# A shorter secret may be part of an ordinary word, and is replaced only where it stands alone.
MIN_SUBSTRING_SECRET_LENGTH = 8
_LONG_RUN = re.compile(r"[A-Za-z0-9]{8,32}")
_RUN = re.compile(r"[A-Za-z0-9]+")
_SHORT_ESCAPES = {" ": r"\+", "\n": r"\\{1,8}n", "\r": r"\\{1,8}r", "\t": r"\\{1,8}t"}
_SHORT_ESCAPES |= {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
_PART = re.compile(r"(\\*)(.?)", re.DOTALL)
_MAX_PATTERN_LENGTH = 1000
_END_LENGTH = 200
_MIN_SENT_SECRET_LENGTH = 8
_LOGIN_COOKIE = re.compile("|".join(vocabulary.LOGIN_COOKIE_PARTS).encode(), re.IGNORECASE)


class KnownSecret:
    """A string that is masked wherever it appears, even when it is escaped or URL-encoded."""

    __slots__ = ("_patterns", "needle", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        run = _LONG_RUN.search(text)
        # A part of the secret that no escaping changes, for a quick search.
        self.needle: str = run[0] if run else max(_RUN.findall(text), key=len, default="")
        self._patterns: list[re.Pattern[str]] = []

    def spans(self, text: str) -> Iterator[Span]:
        """Yields each place where the text has this secret."""
        length = len(self.text)
        if length > len(text) or self.needle not in text:
            return
        if not self._patterns:
            # A pattern for a whole document would take seconds to compile, so a long secret is found by its two ends.
            parts = (
                [self.text] if length <= _MAX_PATTERN_LENGTH else [self.text[:_END_LENGTH], self.text[-_END_LENGTH:]]
            )
            self._patterns = list(map(_pattern, parts))
        if len(self._patterns) == 1:
            yield from (match.span() for match in self._patterns[0].finditer(text))
            return
        (head, tail), position = self._patterns, 0
        while start := head.search(text, position):
            if not (end := tail.search(text, start.start() + length - _END_LENGTH)):
                return
            position = end.end()
            yield start.start(), position


def _pattern(secret: str) -> re.Pattern[str]:
    pattern = "".join(_part_pattern(*part) for part in _PART.findall(secret) if any(part))
    whole_word = rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{{2}})){pattern}(?![A-Za-z0-9])"
    return re.compile(whole_word if len(secret) < MIN_SUBSTRING_SECRET_LENGTH else pattern)


def _part_pattern(backslashes: str, character: str) -> str:
    """A pattern for a character and the backslashes before it."""
    pattern = _escaped_pattern(character) if character else ""
    if not backslashes:
        return pattern
    # Atomic, since the ways to share out the text's backslashes grow exponentially.
    backslash = rf"(?:(?i:{_escapes(backslashes[0])})|\\)"
    return f"(?>{backslash}{{{len(backslashes)},{8 * len(backslashes)}}}{pattern})"


def _escaped_pattern(character: str) -> str:
    """A pattern for the character as it is, and as URLs, JSON, Python and HTML escape it, once or repeatedly."""
    if character.isascii() and character.isalnum():
        return character
    return rf"(?:(?i:{_escapes(character)})|\\{{0,7}}{re.escape(character)})"


def _escapes(character: str) -> str:
    utf8, utf16 = (character.encode(codec, "surrogatepass") for codec in ("utf-8", "utf-16-be"))
    escapes = [
        "".join(f"%(?:25){{0,3}}{byte:02x}" for byte in utf8),
        "".join(rf"\\{{1,8}}x{byte:02x}" for byte in utf8),
        "".join(rf"\\{{1,8}}u{unit}" for unit in utf16.hex(" ", 2).split()),
        rf"&(?:#0*{ord(character)}|#x0*{ord(character):x});",
    ]
    if character in _SHORT_ESCAPES:
        escapes.append(_SHORT_ESCAPES[character])
    return "|".join(escapes)


def tokens_in(
    headers: Iterable[Header], is_exchanged: bool, scheme_names: Container[bytes]
) -> tuple[list[KnownSecret], list[KnownSecret]]:
    """Returns the exchanged token, and the caller's own credentials that we forward.

    `scheme_names` are more headers and cookies that hold credentials.
    """
    exchanged: list[KnownSecret] = []
    forwarded: list[bytes] = []
    for name, value in headers:
        if name == b"cookie":
            # Other cookies hold ids and settings, which may also appear in results.
            for cookie in value.split(b";"):
                key, _, cookie_value = cookie.strip().partition(b"=")
                if _LOGIN_COOKIE.search(key) or key.lower() in scheme_names:
                    forwarded.append(cookie_value.strip(b'"'))
        elif may_hold_token(name) or name in scheme_names:
            token = value.rpartition(b" ")[2]
            if is_exchanged and name == b"authorization":
                # A very short token may also be the user's name.
                exchanged.append(
                    KnownSecret((token if len(token) >= _MIN_SENT_SECRET_LENGTH else value).decode("latin-1"))
                )
            else:
                forwarded.append(token)
    return exchanged, [KnownSecret(token.decode("latin-1")) for token in forwarded if len(token) >= MIN_TOKEN_LENGTH]


@lru_cache(maxsize=1024)
def may_hold_token(name: bytes) -> bool:
    return name == b"cookie" or is_credential_name(name.decode("latin-1"))


def credentials_by_name(value: Any) -> Iterator[str]:
    """Yields the strings under a credential's name. It accepts shorter tokens than the masking of results does."""
    for name, member in named_values(value):
        is_long = isinstance(member, str) and len(member) >= _MIN_SENT_SECRET_LENGTH
        if is_credential(name, member) or (is_long and is_credential_name(name)):
            yield member.removeprefix("Bearer ")
