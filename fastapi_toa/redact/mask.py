"""Replaces credentials with `[hidden]` in everything that the model receives.

A credential is recognized by its name (`password`), by its form (a JWT, a URL's password), or because we sent it.
"""

from __future__ import annotations

import re
from base64 import urlsafe_b64decode
from collections.abc import Callable, Collection, Iterable
from string import ascii_letters, digits
from typing import Any

from pydantic_core import from_json

from ..core.names import unique_name
from ..core.patterns import pattern_test
from ..routes.credentials import (
    CREDENTIAL_NAME_PATTERN,
    MAX_NAME_LENGTH,
    is_credential,
    is_credential_name,
    looks_like_token,
)
from ..values.numbers import encode_exact, exact_value
from ..values.pathset import PathSet
from ..values.table import Table
from ..values.walk import texts_in
from .invisible import INVISIBLE_HINT, without_invisible
from .known import MIN_SUBSTRING_SECRET_LENGTH, KnownSecret
from .placeholder import HIDDEN

# The strings that an output schema lists, as (field name, string). The name is None for a map's value, "" for a key.
Literals = Collection[tuple[str | None, str]]


_JWT_START = "eyJ|eyAi|ewo|ew0K"

_may_hold_credential = pattern_test(
    rf"""{CREDENTIAL_NAME_PATTERN}(?:\\*["']\s*:\s*[b\\"'\[]|\\*["']?\s*=|\s*:|>|%3[dD])"""
    rf"|(?:{_JWT_START})[A-Za-z0-9_-]*\."
    r"""|:\\*/\\*/[^/\s:@"]*:[^\s"<>]+@"""
    # An escaped letter could spell any of those.
    r"|\\u00[2-7]"
    rf"|{INVISIBLE_HINT}"
)

_NAME_IN_TEXT = re.compile(CREDENTIAL_NAME_PATTERN)

# This matches a whole run of letters even if it is not a JWT, so that no run is scanned twice.
_JWT = re.compile(rf"((?:{_JWT_START})[\w-]*+)(\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?)?", re.ASCII)
_URL_PASSWORD = re.compile(
    r"""(:\\*+/\\*+/[^/\s:@"'\[]{0,256}+:)(?!\d++[/?#,;)])"""
    r"""[^\s"<>@]{1,512}+(?:@[^\s"<>@/?#,]{0,512}+(?=@))*+(?=@(?!sha256:))"""
)
_NAMED_VALUE = re.compile(
    rf"""(?P<name>{CREDENTIAL_NAME_PATTERN})(?:
        (?:\\*+["'])?[ ]?[:=]\s{{0,3}}b?(?P<quote>\\*+["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n]))++)(?=(?P=quote))
        | (?:=|%3[dD])(?P<bare>[^\s&;"'<>]++)
        | >(?P<element>[^<>\s][^<>]*+)(?=</)
        | [ ]?[:=][ ]++(?P<line>(?:(?i:bearer|basic|token)[ ])?[^\s"']\S*+)(?=[ ]*+\r?$)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_NAME_CHARACTERS = ascii_letters + digits + "_.-"
_NAME_PREFIXES = {"quoted": ('"', "'"), "bare": ("?", "&", "#", ";", "%")}


def change_json_text(text: str, change: Callable[[Any], Any]) -> str | None:
    """Applies `change` to the JSON in a string, and returns the new string. Returns None if the string is not JSON."""
    if not text.lstrip().startswith(("{", "[", '"{', '"[')):
        return None
    try:
        value = exact_value(text, from_json(text))
    except ValueError:
        return None
    changed = encode_exact(change(value))
    return text if changed == encode_exact(value) else changed.decode()


class Masker:
    """Masks credentials for one call.

    `secrets` are always masked. `revealable` secrets are masked except at the paths in `reveal`, which is True for all
    paths. `literals` returns the strings that the output schema lists, which are not secret and must stay.
    """

    __slots__ = ("_known", "_literals", "_reveal", "_secrets")

    def __init__(
        self,
        secrets: Iterable[KnownSecret] = (),
        revealable: Iterable[KnownSecret] = (),
        reveal: PathSet | bool = False,
        literals: Callable[[], Literals] = tuple,
    ) -> None:
        self._secrets = [*secrets]
        self._known = [*self._secrets, *revealable]
        self._reveal = reveal
        self._literals = literals

    def may_change(self, text: str) -> bool:
        """Quickly tests a text, or a value's JSON. False means that there is nothing to mask."""
        for secret in self._known:
            if secret.needle in text:
                return True
        return _may_hold_credential(text)

    def value(self, value: Any) -> Any:
        """A masked copy of a JSON value."""
        return self._mask_value(value, "", self._reveal, False)

    def text(self, text: str) -> str:
        """A masked copy of a whole text, in which any `name=value` or `name: value` counts as named."""
        return self._mask_text(text, self._reveal is True, True)

    def table(self, text: str) -> str:
        """A masked copy of a CSV text. Each cell is judged by the name of its column."""
        if not self.may_change(text) and not _NAME_IN_TEXT.search(text.partition("\n")[0]):
            return text
        table = Table.parse(text)
        has_credential_column = any(map(is_credential_name, table.columns))

        def masked(line: str) -> str:
            if not has_credential_column and not self.may_change(line):
                return line
            row = table.row(line)
            cells = [self.value({name: cell}).popitem()[1] for name, cell in row.items()]
            return line if cells == [*row.values()] else table.line(cells)

        return self._mask_string(table.header, "", self._reveal is True, False) + "".join(map(masked, table.lines))

    def contains_known_secret(self, text: str) -> bool:
        """Whether the text contains a secret that we sent, and that may not be revealed."""
        return any(secret.mask(text) != text for secret in (self._secrets if self._reveal is True else self._known))

    def error(self, body: Any, extra_secrets: Iterable[str] = ()) -> Any:
        """A masked copy of an error's JSON or text, in which `extra_secrets` are masked too."""
        json = encode_exact(body).decode()
        # One or two characters would be found in any count or id.
        secrets = (KnownSecret(text) for text in set(extra_secrets) if len(text) > 2)
        found = [secret for secret in secrets if secret.needle in json]
        masker = Masker([*self._secrets, *found], self._known[len(self._secrets) :], self._reveal)
        return masker._mask_value(body, "", self._reveal, True)

    def _mask_value(self, value: Any, name: str, reveal: PathSet | bool, in_error: bool) -> Any:
        kind = type(value)
        if kind is str:
            return self._mask_string(value, name, reveal is True, in_error)
        if kind is list:
            # A list of sentences under `password` holds validation messages, not passwords.
            return [
                self._mask_value(item, "" if type(item) is str and _is_sentence(item) else name, reveal, in_error)
                for item in value
            ]
        if kind is dict:
            masked: dict[str, Any] = {}
            for key, member in value.items():
                inner_reveal = reveal
                if not isinstance(reveal, bool):
                    paths = reveal.after(key)
                    inner_reveal = True if paths.is_match else paths
                name = shown = without_invisible(key)
                if len(name) >= MIN_SUBSTRING_SECRET_LENGTH:
                    shown = self._mask_string(name, "", reveal is True, False)
                masked[unique_name(shown, masked)] = self._mask_value(member, name, inner_reveal, in_error)
            return masked
        if in_error and any(secret.text in texts_in(value) for secret in self._secrets):
            return HIDDEN
        return value

    def _mask_string(self, text: str, name: str, is_revealed: bool, in_error: bool) -> str:
        if not is_revealed and is_credential(name, text) and not self._is_literal(name, text):
            return HIDDEN
        if not self.may_change(text):
            return text
        masked = self._mask_text(text, is_revealed, in_error)
        if masked != text and any(text == literal for _, literal in self._literals()):
            return text
        return masked

    def _is_literal(self, name: str, text: str) -> bool:
        literals = self._literals()
        return (name, text) in literals or (None, text) in literals

    def _mask_text(self, text: str, is_revealed: bool, is_whole: bool) -> str:
        # First, since an invisible character could split a credential.
        text = without_invisible(text)
        inner = change_json_text(text, lambda value: self._mask_value(value, "", is_revealed, False))
        if inner is not None:
            text = inner
        for secret in sorted(self._secrets if is_revealed else self._known, key=lambda secret: -len(secret.text)):
            text = secret.mask(text)
        if is_revealed or inner is not None or not _may_hold_credential(text):
            return text
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}", _JWT.sub(_mask_jwt, text))
        return _mask_named_values(text, is_whole)


def _is_sentence(text: str) -> bool:
    return " " in text and not looks_like_token(text)


def _mask_jwt(match: re.Match[str]) -> str:
    """Masks a match that starts a word or has a JSON header. `surveyJson.page.title` matches, but does neither."""
    if match[2] is None:
        return match[0]
    begins_word = match[1].startswith("eyJ") and not match.string[match.start() - 1 : match.start()].isalpha()
    if begins_word:
        return HIDDEN
    header = urlsafe_b64decode(match[1][: len(match[1]) // 4 * 4])
    return HIDDEN if b'":' in header else match[0]


def _mask_named_values(text: str, is_whole: bool) -> str:
    """Masks each value that follows a credential's name, as in `password=...`.

    A string inside a result is often prose or code. So unless `is_whole`, only URL parameters and quoted keys count as
    names.
    """
    parts, copied_to, position = [], 0, 0
    while match := _NAMED_VALUE.search(text, position):
        position, form = match.end("name"), match.lastgroup or ""
        before = text[max(match.start() - MAX_NAME_LENGTH, 0) : match.start()]
        before_name = before.rstrip(_NAME_CHARACTERS)
        if not is_whole and not before_name.endswith(_NAME_PREFIXES.get(form, ())):
            continue
        if is_credential(before[len(before_name) :] + match["name"], match[form]):
            parts += [text[copied_to : match.start(form)], HIDDEN]
            copied_to = position = match.end(form)
    return "".join([*parts, text[copied_to:]])
