"""Finds the credentials in what a model is about to get, and writes `[hidden]` in their place.

One is known by its name (`password`), by its form (a JWT, a URL's password), or because we sent it ourselves.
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
from .known import SHORTEST_IN_A_WORD, KnownSecret
from .placeholder import HIDDEN

# Each text that an output schema lists, after the name of its field: None for a map's values, and "" for a key.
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

# It matches a whole run of letters even where no JWT follows, so that no run is read twice.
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
_BEFORE_A_NAME = {"quoted": ('"', "'"), "bare": ("?", "&", "#", ";", "%")}


def within_json(text: str, change: Callable[[Any], Any]) -> str | None:
    """The text after `change` was applied to the JSON that it holds, or None if it holds none."""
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

    `secrets` are masked even where the tool reveals values, and `revealable` ones only elsewhere. `reveal` is True for
    everything. `literals` gives the texts that the output schema lists: those are no secret, and must stay.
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
        """A quick test of a text, or of a value's JSON. If it is false, there is nothing to mask."""
        for secret in self._known:
            if secret.needle in text:
                return True
        return _may_hold_credential(text)

    def value(self, value: Any) -> Any:
        """A masked copy of a JSON value."""
        return self._value(value, "", self._reveal, False)

    def text(self, text: str) -> str:
        """A masked copy of a whole text, in which any `name=value` or `name: value` counts as named."""
        return self._text(text, self._reveal is True, True)

    def table(self, text: str) -> str:
        """A masked copy of a CSV text, in which a cell has the name of its column."""
        if not self.may_change(text) and not _NAME_IN_TEXT.search(text.partition("\n")[0]):
            return text
        table = Table.of(text)
        is_named = any(map(is_credential_name, table.columns))

        def masked(line: str) -> str:
            if not is_named and not self.may_change(line):
                return line
            row = table.row(line)
            cells = [self.value({name: cell}).popitem()[1] for name, cell in row.items()]
            return line if cells == [*row.values()] else table.line(cells)

        return self._string(table.header, "", self._reveal is True, False) + "".join(map(masked, table.lines))

    def holds_known(self, text: str) -> bool:
        """Whether something that we sent is in the text, and may not be revealed."""
        return any(secret.mask(text) != text for secret in (self._secrets if self._reveal is True else self._known))

    def refusal(self, body: Any, others: Iterable[str] = ()) -> Any:
        """A masked copy of a refusal's JSON or text, which also lacks the `others`."""
        json = encode_exact(body).decode()
        # One or two characters would be found in any count or id.
        secrets = (KnownSecret(text) for text in set(others) if len(text) > 2)
        found = [secret for secret in secrets if secret.needle in json]
        masker = Masker([*self._secrets, *found], self._known[len(self._secrets) :], self._reveal)
        return masker._value(body, "", self._reveal, True)

    def _value(self, value: Any, name: str, reveal: PathSet | bool, in_refusal: bool) -> Any:
        kind = type(value)
        if kind is str:
            return self._string(value, name, reveal is True, in_refusal)
        if kind is list:
            # A list of sentences under `password` says what is wrong with one.
            return [
                self._value(each, "" if type(each) is str and _is_sentence(each) else name, reveal, in_refusal)
                for each in value
            ]
        if kind is dict:
            masked: dict[str, Any] = {}
            for key, member in value.items():
                onward = reveal if isinstance(reveal, bool) else (paths := reveal.after(key)).is_match or paths
                name = without_invisible(key)
                shown = name if len(name) < SHORTEST_IN_A_WORD else self._string(name, "", reveal is True, False)
                masked[unique_name(shown, masked)] = self._value(member, name, onward, in_refusal)
            return masked
        if in_refusal and any(secret.text in texts_in(value) for secret in self._secrets):
            return HIDDEN
        return value

    def _string(self, text: str, name: str, is_revealed: bool, in_refusal: bool) -> str:
        if not is_revealed and is_credential(name, text) and not self._is_literal(name, text):
            return HIDDEN
        if not self.may_change(text):
            return text
        masked = self._text(text, is_revealed, in_refusal)
        if masked != text and any(text == literal for _, literal in self._literals()):
            return text
        return masked

    def _is_literal(self, name: str, text: str) -> bool:
        literals = self._literals()
        return (name, text) in literals or (None, text) in literals

    def _text(self, text: str, is_revealed: bool, is_whole: bool) -> str:
        # First, since an invisible character could split a credential.
        text = without_invisible(text)
        inner = within_json(text, lambda value: self._value(value, "", is_revealed, False))
        text = text if inner is None else inner
        for secret in sorted(self._secrets if is_revealed else self._known, key=lambda each: -len(each.text)):
            text = secret.mask(text)
        if is_revealed or inner is not None or not _may_hold_credential(text):
            return text
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}", _JWT.sub(_without_jwt, text))
        return _without_named_values(text, is_whole)


def _is_sentence(text: str) -> bool:
    return " " in text and not looks_like_token(text)


def _without_jwt(match: re.Match[str]) -> str:
    """`surveyJson.page.title` has the form of one, but neither begins a word nor holds a header."""
    if match[2] is None:
        return match[0]
    begins_word = match[1].startswith("eyJ") and not match.string[match.start() - 1 : match.start()].isalpha()
    return HIDDEN if begins_word or b'":' in urlsafe_b64decode(match[1][: len(match[1]) // 4 * 4]) else match[0]


def _without_named_values(text: str, is_whole: bool) -> str:
    """A string within a result is often prose or code, so there only a URL's parameter or a quoted key is a name."""
    parts, done, position = [], 0, 0
    while match := _NAMED_VALUE.search(text, position):
        position, form = match.end("name"), match.lastgroup or ""
        before = text[max(match.start() - MAX_NAME_LENGTH, 0) : match.start()]
        lead = before.rstrip(_NAME_CHARACTERS)
        if not is_whole and not lead.endswith(_BEFORE_A_NAME.get(form, ())):
            continue
        if is_credential(before[len(lead) :] + match["name"], match[form]):
            parts += [text[done : match.start(form)], HIDDEN]
            done = position = match.end(form)
    return "".join([*parts, text[done:]])
