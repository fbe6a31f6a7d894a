"""Replaces credentials with `[hidden]` in everything that the model receives.

A credential is recognized by its name (`password`), by its form (a JWT, a vendor's key), or because we sent it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..core.names import unique_name
from ..core.patterns import pattern_test
from ..routes.credentials import CREDENTIAL_NAME_PATTERN, PAGING_KINDS, Kind, is_credential_name, is_secret_value
from ..values.numbers import encode_exact
from ..values.pathset import PathSet
from ..values.table import Table
from ..values.walk import named_values, texts_in
from .assignments import ASSIGNMENT_HINT, assigned_values
from .forms import FORM_HINT, Span, form_spans, jwt_spans
from .invisible import INVISIBLE_HINT, without_invisible
from .json_text import change_json_strings
from .known import MIN_SUBSTRING_SECRET_LENGTH, KnownSecret
from .members import (
    MEMBER_HINT,
    Columns,
    field_kinds,
    is_header,
    is_row_of_values,
    item_kinds,
    listed_columns,
    row_kinds,
)
from .placeholder import HIDDEN
from .tables import TABLE_HINT, csv_rows, table_spans

# The strings that an output schema lists, as (field name, string).
# The name is None for a map's value, and "" for a key or the whole result.
Literals = Collection[tuple[str | None, str]]
# The paths whose values are not masked, or True for all paths.
Reveal = PathSet | bool

# An escaped character could spell any of the hints.
_ESCAPE_HINT = r"\\u00(?:[2-7]|0[9aAdD])"
_NAMELESS_HINT = f"{FORM_HINT}|{INVISIBLE_HINT}|{_ESCAPE_HINT}"
_has_hint_or_name = pattern_test(f"{_NAMELESS_HINT}|{CREDENTIAL_NAME_PATTERN}[^A-Za-z]")
# As one pattern, these would overflow the regex engine's cache on varied text, and be 20 times slower.
_HINT_TESTS = [pattern_test(hint) for hint in (MEMBER_HINT, ASSIGNMENT_HINT, _NAMELESS_HINT, TABLE_HINT)]
_may_name_column = pattern_test(rf'{CREDENTIAL_NAME_PATTERN}[" ]*[,;\t\r\n]')


def _may_hold_credential(text: str) -> bool:
    return _has_hint_or_name(text) and any(test(text) for test in _HINT_TESTS)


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
        reveal: Reveal = False,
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
        return self._mask_value(value, "", None, self._reveal)

    def text(self, text: str) -> str:
        """A masked copy of a whole text."""
        return self._mask_text(text, None, self._reveal is True) if self.may_change(text) else text

    def table(self, text: str) -> str:
        """A masked copy of a CSV text. Each cell is judged by the name of its column."""
        if not self.may_change(text) and not _may_name_column(text):
            return text
        table = Table.parse(text)
        lines = [self.text(table.titles)]
        # Writing a line copies the whole header, which must not be long.
        writer = replace(table, titles="", names_line="")
        for line, cells, columns in csv_rows(table):
            masked = []
            for index, (cell, kind) in enumerate(zip(cells, field_kinds(columns, cells, None), strict=True)):
                name = columns[index] if index < len(columns) else ""
                masked.append(self._mask_string(cell, name, kind, _reveal_after(self._reveal, name) is True))
            ending = line[len(line.rstrip("\r\n")) :]
            lines.append(line if masked == cells else writer.line(masked).rstrip("\r\n") + ending)
        return "".join(lines)

    def contains_known_secret(self, text: str) -> bool:
        """Whether the text contains a secret that we sent, and that may not be revealed."""
        return any(self._known_spans(text, self._reveal is True))

    def error(self, body: Any, extra_secrets: Iterable[str] = ()) -> Any:
        """A masked copy of an error's JSON or text, in which `extra_secrets` are masked too."""
        json = encode_exact(body).decode()
        # One or two characters would be found in any count or id.
        extra = (KnownSecret(text) for text in set(extra_secrets) if len(text) > 2)
        secrets = [*self._secrets, *(secret for secret in extra if secret.needle in json)]
        masker = Masker(secrets, self._known[len(self._secrets) :], self._reveal)
        return masker.value(_mask_numbers(body, {secret.text for secret in secrets}))

    def _mask_value(self, value: Any, name: str, kind: Kind | None, reveal: Reveal, columns: Columns = ()) -> Any:
        """`name` is the nearest key, and `kind` comes from whatever names the value. `columns` are listed above it."""
        if type(value) is str:
            return self._mask_string(value, name, kind, reveal is True)
        if type(value) is dict:
            return self._mask_object(value, kind, reveal, columns)
        if type(value) is list:
            return self._mask_list(value, name, kind, reveal, columns, is_row=False)
        return value

    def _mask_object(self, value: dict[str, Any], kind: Kind | None, reveal: Reveal, columns: Columns) -> Any:
        names = list(map(without_invisible, value))
        kinds = field_kinds(names, list(value.values()), kind)
        columns = listed_columns(value) or columns
        masked: dict[str, Any] = {}
        for (key, member), name, member_kind in zip(value.items(), names, kinds, strict=True):
            shown = name
            if len(name) >= MIN_SUBSTRING_SECRET_LENGTH:
                shown = self._mask_string(name, "", None, reveal is True)
            if shown in masked:
                shown = unique_name(f"{shown}_{len(masked) + 1}", masked)
            masked[shown] = self._mask_value(member, name, member_kind, _reveal_after(reveal, key), columns)
        return masked

    def _mask_list(
        self, items: list[Any], name: str, kind: Kind | None, reveal: Reveal, columns: Columns, *, is_row: bool
    ) -> list[Any]:
        if is_row or (columns and is_row_of_values(name, items)):
            kinds, columns = row_kinds(columns, items, kind), ()
        else:
            kinds = item_kinds(items, kind)
        masked = []
        for item, item_kind in zip(items, kinds, strict=True):
            if type(item) is not list:
                masked.append(self._mask_value(item, name, item_kind, reveal, columns))
            elif not masked and not columns and len(items) > 1 and is_header(item):
                masked.append([self._mask_string(cell, name, None, reveal is True) for cell in item])
                columns = item
            else:
                masked.append(self._mask_list(item, name, item_kind, reveal, columns, is_row=True))
        return masked

    def _mask_string(self, text: str, name: str, kind: Kind | None, is_revealed: bool) -> str:
        if kind and not is_revealed and is_secret_value(kind, text) and not self._is_literal(name, text):
            return HIDDEN
        if not self.may_change(text):
            return text
        masked = self._mask_text(text, kind, is_revealed)
        if masked != text and any(text == literal for _, literal in self._literals()):
            return text
        return masked

    def _is_literal(self, name: str, text: str) -> bool:
        literals = self._literals()
        return (name, text) in literals or (None, text) in literals

    def _mask_text(self, text: str, kind: Kind | None, is_revealed: bool) -> str:
        # First, since an invisible character could split a credential.
        text = without_invisible(text)
        inner_kind = kind if kind == "cursor" else None
        inner = change_json_strings(text, lambda value: self._mask_value(value, "", inner_kind, is_revealed))
        text = text if inner is None else inner
        spans = list(self._known_spans(text, is_revealed))
        if inner is None and not is_revealed:
            spans += _credential_spans(text, kind)
        return _replace_spans(text, spans)

    def _known_spans(self, text: str, is_revealed: bool) -> Iterator[Span]:
        for secret in self._secrets if is_revealed else self._known:
            yield from secret.spans(text)


def _reveal_after(reveal: Reveal, key: str) -> Reveal:
    if isinstance(reveal, bool):
        return reveal
    paths = reveal.after(key)
    return True if paths.is_match else paths


def _credential_spans(text: str, kind: Kind | None) -> Iterator[Span]:
    """Yields the credentials in a text that is not JSON. `kind` is that of the text's own name."""
    # A cursor is opaque, and may look like anything. A next-page URL may also hold a real credential.
    if kind == "cursor" and not any(character in text for character in " ?@"):
        return
    yield from form_spans(text)
    yield from table_spans(text)
    cursor_starts = set()
    for value_kind, span in assigned_values(text):
        if value_kind in PAGING_KINDS:
            cursor_starts.add(span[0])
        else:
            yield span
    # A signed cursor has the form of a JWT. Under `next`, a URL with no query may be a sign-in link instead.
    is_paging = kind == "cursor" or (kind == "position" and ("/" not in text or "?" in text))
    if not is_paging or " " in text:
        yield from (span for span in jwt_spans(text) if span[0] not in cursor_starts)


def _replace_spans(text: str, spans: list[Span]) -> str:
    """The text with `[hidden]` in place of each span. Spans that overlap become one."""
    parts, copied_to = [], 0
    for start, end in sorted(spans):
        if start >= copied_to:
            parts += [text[copied_to:start], HIDDEN]
        copied_to = max(copied_to, end)
    return "".join([*parts, text[copied_to:]])


def _mask_numbers(value: Any, secrets: set[str]) -> Any:
    """Masks each number that is a secret. Only an error can take this, since a result must fit its schema."""
    if type(value) is list:
        return [_mask_numbers(item, secrets) for item in value]
    if type(value) is dict:
        return {key: _mask_numbers(member, secrets) for key, member in value.items()}
    return value if type(value) is str or secrets.isdisjoint(texts_in(value)) else HIDDEN


def is_secret_default(name: str, default: Any, formats: Container[str | None]) -> bool:
    """Whether a field's default may be a credential. `formats` are those that the field's schema declares."""
    if type(default) not in (str, dict, list):
        return False
    members = {name: default}
    has_secret_name = any(type(value) is str and is_credential_name(key) for key, value in named_values(members))
    return "password" in formats or has_secret_name or bool(Masker().value(members) != members)
