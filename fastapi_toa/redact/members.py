"""Decides what names each member of an object, a list or a table's row: its key, its column, or a member beside it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..core.names import fold, name_words
from ..routes import vocabulary
from ..routes.credentials import (
    CREDENTIAL_KINDS,
    CREDENTIAL_NAME_PATTERN,
    MAX_NAME_LENGTH,
    Kind,
    any_of,
    is_credential_name,
    looks_like_token,
    name_kind,
)

# Matches any JSON in which a credential's name is a key, the name in a row, or a member of a list.
_QUOTE, _SPACE = r'\\*"', r"(?:\s|\\+[nrt])*"
MEMBER_HINT = (
    rf'{CREDENTIAL_NAME_PATTERN}{_QUOTE}{_SPACE}:{_SPACE}[\\"\[{{]'
    rf"|(?:(?i:{any_of(vocabulary.ROW_NAME_WORDS)}){_QUOTE}{_SPACE}:|[\[,]){_SPACE}{_QUOTE}"
    rf'[^"]*{CREDENTIAL_NAME_PATTERN}{_QUOTE}{_SPACE}[,\]}}]'
)

# The names of a table's columns.
Columns = Sequence[str]

_MIN_WORD_LENGTH = 6
# A string that can be a name: an identifier, a path, or a label of a few words.
_LABEL = re.compile(r"[\w./:\[\]-]{1,100}+(?: [\w./()-]{1,40}+){0,3} ?")
_PLAIN_NAME = re.compile(r"[A-Za-z][a-z_ ]{1,40}")


class _Field(NamedTuple):
    """What a field's name says."""

    kind: Kind | None
    holds_name: bool
    holds_value: bool
    lists_columns: bool
    is_public: bool
    is_descriptive: bool


@lru_cache(maxsize=4096)
def _field(name: str) -> _Field:
    words = name_words(name)
    last = words[-1] if words else ""
    is_public = last in vocabulary.PUBLIC_FIELD_WORDS
    is_descriptive = last in vocabulary.DESCRIPTIVE_FIELD_WORDS
    return _Field(
        kind=name_kind(name),
        holds_name=last in vocabulary.ROW_NAME_WORDS and name[-1].isalpha(),
        holds_value=not (is_public or is_descriptive or vocabulary.ROW_VALUE_WORDS.isdisjoint(words)),
        lists_columns=last in vocabulary.COLUMN_LIST_WORDS,
        is_public=is_public,
        is_descriptive=is_descriptive,
    )


def field_kinds(names: Sequence[str], values: Sequence[Any], outer: Kind | None) -> list[Kind | None]:
    """The kind of each value of an object or a table's row. `outer` is the kind of the name above the values."""
    fields = [_field(name[-MAX_NAME_LENGTH:]) for name in names[: len(values)]]
    fields += [_field("")] * (len(values) - len(fields))
    has_value = any(field.holds_value for field in fields)
    if outer is None and not has_value:
        return [field.kind for field in fields]
    labels = [value for field, value in zip(fields, values, strict=True) if field.holds_name and _is_label(value)]
    label = next(filter(is_credential_name, labels), labels[0] if labels else "")
    label_kind = name_kind(label)
    kinds: list[Kind | None] = []
    for field, value in zip(fields, values, strict=True):
        if outer == "cursor" and field.kind == "bare token":
            kinds.append("cursor")
        elif field.kind not in (None, "position"):
            kinds.append(field.kind)
        elif field.holds_value and label_kind not in (None, "position"):
            # A choice in a menu, such as `{"label": "Password", "value": "password"}`, holds no secret.
            is_choice = type(value) is str and value != label and fold(value) == fold(label)
            kinds.append(None if is_choice else label_kind)
        elif outer == "cursor" and type(value) is str:
            kinds.append("cursor")
        elif field.is_public:
            kinds.append(None)
        elif has_value and field.holds_name:
            # The name beside a value is no secret, unless the `key` is itself an API key.
            kinds.append("key" if outer in CREDENTIAL_KINDS else None)
        else:
            kinds.append(_inherited_kind(field, value, outer))
    return kinds


def names_a_value(name: str, fields: Iterable[str]) -> bool:
    """Whether a field may say what another of these fields holds, as `key` does for `value`, or `columns` for rows."""
    field = _field(name[-MAX_NAME_LENGTH:])
    return field.lists_columns or (field.holds_name and any(_field(other).holds_value for other in fields))


def may_be_named_by_neighbour(name: str) -> bool:
    """Whether another member, or a list of columns, may say that a credential lies under this key."""
    return _field(name[-MAX_NAME_LENGTH:]).holds_value or name.lower() in vocabulary.ROW_LIST_NAMES


def _inherited_kind(field: _Field, value: Any, outer: Kind | None) -> Kind | None:
    if outer not in CREDENTIAL_KINDS:
        return field.kind
    if field.is_descriptive:
        return "key"
    # Under `password`, a sentence is a message, and an object is more often settings than a password.
    if outer == "password" and not field.holds_value and (type(value) is dict or _is_sentence(value)):
        return "secret"
    # Under `secrets`, even a plain word is likely to be a password.
    if outer == "secret" and type(value) is str and len(value) >= _MIN_WORD_LENGTH and " " not in value:
        return "password"
    return outer


def row_kinds(columns: Columns, cells: list[Any], outer: Kind | None) -> list[Kind | None]:
    """The kind of each cell of a row. `columns` is empty if they have no names."""
    if _is_pair(cells) and not (columns and is_credential_name(columns[0])):
        return [None, name_kind(cells[0])]
    return field_kinds(columns, cells, outer) if columns else item_kinds(cells, outer)


def item_kinds(items: list[Any], outer: Kind | None) -> list[Kind | None]:
    """The kind of each member of a list."""
    # Two words, such as `["password", "confirmation"]`, are more often a list of fields.
    if outer is None and _is_pair(items) and not items[1].replace("_", "").isalpha():
        return [None, name_kind(items[0])]
    kinds: list[Kind | None] = []
    for previous, item in zip(["", *items], items, strict=False):
        follows_option = type(previous) is str and previous.startswith("--") and _names_credential(previous)
        if follows_option and type(item) is str and not item.startswith("-"):
            kinds.append(name_kind(previous))
        else:
            # A list of sentences under `password` holds validation messages, not passwords.
            kinds.append(None if outer and _is_sentence(item) else outer)
    return kinds


def _is_pair(items: list[Any]) -> bool:
    """Whether a list is a credential's name and its value, such as `["DB_PASS", "hunter2"]`."""
    if len(items) != 2 or type(items[1]) is not str or not _names_credential(items[0]):
        return False
    second = items[1]
    is_count = second.isdigit() and len(second) < 4
    is_column = _PLAIN_NAME.fullmatch(second) and (_field(second).is_public or _field(second).is_descriptive)
    return not (is_count or is_column)


def is_row_of_values(name: str, items: list[Any]) -> bool:
    """Whether a list is a row of the columns that are listed above it, as in `{"keys": [...], "values": [...]}`."""
    return name.lower() in vocabulary.ROW_LIST_NAMES and not any(type(item) is list for item in items)


def listed_columns(value: dict[str, Any]) -> list[str] | None:
    """The column names of a table such as `{"columns": [...], "rows": [[...], ...]}`."""
    for key, member in value.items():
        if type(member) is list and member and _field(key[-MAX_NAME_LENGTH:]).lists_columns:
            names = [_column_name(column) for column in member]
            if _may_hold_secrets(names):
                return names
    return None


def _column_name(column: Any) -> str:
    if type(column) is not dict:
        return column if _is_label(column) else ""
    labels = [value for key, value in column.items() if _field(key[-MAX_NAME_LENGTH:]).holds_name and _is_label(value)]
    return str(next((label for label in labels if _may_hold_secrets([label])), column.get("name", "")))


def is_header(row: list[Any]) -> bool:
    """Whether a row names the columns of the rows below it, and one of those columns may hold credentials."""
    return all(type(cell) is str for cell in row) and _may_hold_secrets(row) and not _is_pair(row)


def _may_hold_secrets(columns: list[str]) -> bool:
    fields = [_field(name[-MAX_NAME_LENGTH:]) for name in columns if _is_label(name)]
    has_named_values = any(field.holds_name for field in fields) and any(field.holds_value for field in fields)
    return has_named_values or any(field.kind in CREDENTIAL_KINDS for field in fields)


def _is_label(value: Any) -> bool:
    if type(value) is not str or not _LABEL.fullmatch(value):
        return False
    first_word, space, _ = value.partition(" ")
    return not (space and first_word.lower() in vocabulary.CAPTION_WORDS)


def _names_credential(value: Any) -> bool:
    return _is_label(value) and is_credential_name(value)


def _is_sentence(value: Any) -> bool:
    return type(value) is str and " " in value and not looks_like_token(value)
