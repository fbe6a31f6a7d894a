"""Turns the stored values that an edit leaves alone into what the write's body accepts."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ...core.names import fold
from ...redact.forms import Span
from ...redact.members import field_kinds
from ...redact.placeholder import HIDDEN
from ...routes.credentials import CREDENTIAL_KINDS
from ...routes.matching import id_key, is_id_name, takes_id
from ...schema.shape import Shape
from ...values.numbers import Number
from ...values.walk import Location, walk_value
from .fields import Edit, without_indexes
from .masks import has_possible_mask, has_secret_name, is_mask
from .objects import choose_model, member_shape, stored_members
from .stored import ABSENT, Stored, number_as_float

_PARSERS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
    "boolean": TypeAdapter(bool),
}
# Pydantic reads a number as a Unix time or as seconds.
_NUMERIC_FORMATS = frozenset({"date-time", "duration"})


class Credential(NamedTuple):
    """A stored string that is partly or wholly hidden, and where its hidden parts are in the string to be written."""

    stored_text: str
    spans: list[Span]


class Keeper:
    """Keeps the stored values of one record, and notes those that cannot be sent back."""

    def __init__(self, edit: Edit, record: Stored) -> None:
        # The values that the write would reset.
        self.lost: list[Location] = []
        # The optional fields that are left out, because their values cannot be sent back.
        self.left_out: list[Location] = []
        # The kept strings in which a credential is hidden from the model, by their place in the body.
        self.credentials: dict[Location, Credential] = {}
        self._edit = edit
        self._record = record
        self._may_hold_mask = bool(record.members) and has_possible_mask(record.value)

    def keep(self, stored: Stored, shape: Shape, location: Location, *, is_optional: bool = False) -> Any:
        """Returns the value to send, or ABSENT. If `is_optional`, the field may be left out of the write."""
        # Inside an object, null is sent: a handler that keeps omitted fields may still replace that object.
        is_null_field = stored.value is None and type(location[-1]) is str
        if is_null_field and (not shape.takes_null or (is_optional and len(location) == 1)):
            return ABSENT
        lost_count = len(self.lost)
        value = self._convert(stored, shape, location)
        if value is ABSENT and len(self.lost) == lost_count:
            self.lost.append(location)
        if len(self.lost) == lost_count:
            return value
        # Even a handler that keeps omitted fields replaces an object whole, so inside one a known value would be lost.
        if is_optional and (len(location) == 1 or stored.value is ABSENT):
            del self.lost[lost_count:]
            self.left_out.append(location)
        return ABSENT

    def keep_if_possible(self, stored: Stored, shape: Shape, location: Location) -> Any:
        """Like `keep`, for a value that it is no loss to drop, such as one of a union's former variant."""
        lost_count = len(self.lost)
        value = self.keep(stored, shape, location)
        del self.lost[lost_count:]
        return value

    def is_plain(self, stored: Stored, shape: Shape) -> bool:
        """A fast check that a stored value can be sent as it is, which is true of most values."""
        value = stored.value
        if value is None or value is ABSENT or self._edit.misleading or stored.has_secrets:
            return False
        return not (self._may_hold_mask and has_possible_mask(value)) and _fits(value, shape)

    def is_mask(self, stored: Stored, shape: Shape, location: Location) -> bool:
        """Whether the app returned a mask in place of this value."""
        text = stored.value
        if type(text) is not str or not self._may_hold_mask or self._edit.is_enum_value(text, shape, location):
            return False
        # We hide a whole string as a credential, and the response model may declare a string as a SecretStr.
        is_secret = stored.shown == HIDDEN or self._edit.is_misleading(location)
        is_secret = is_secret or (without_indexes(location)[-1], text) in self._named_as_credentials
        return is_mask(text, is_secret=is_secret or has_secret_name(location))

    @cached_property
    def _named_as_credentials(self) -> set[tuple[str, str]]:
        """Each key and string in the record that a member beside it names as a credential, as `key` does `value`."""
        found = set()
        for _, row in walk_value(self._record.value):
            if type(row) is dict:
                kinds = zip(row.items(), field_kinds(list(row), list(row.values()), None), strict=True)
                found |= {(key, text) for (key, text), kind in kinds if type(text) is str and kind in CREDENTIAL_KINDS}
        return found

    def _convert(self, stored: Stored, shape: Shape, location: Location) -> Any:
        value, edit = stored.value, self._edit
        if value is ABSENT or (edit.misleading and value not in (None, "", [], {}) and edit.is_misleading(location)):
            return ABSENT
        if self.is_plain(stored, shape):
            return value
        if type(value) is dict:
            return self._convert_object(stored, shape, location)
        if type(value) is list:
            if "array" not in shape.types:
                return ABSENT
            return [self.keep(item, shape.items, (*location, index)) for index, item in enumerate(stored.list_items())]
        if self.is_mask(stored, shape, location):
            return ABSENT
        if type(stored.shown) is str and stored.has_secrets:
            self.credentials[location] = Credential(value, stored.hidden_spans())
        return as_accepted(value, shape)

    def _convert_object(self, stored: Stored, shape: Shape, location: Location) -> Any:
        if "object" not in shape.types:
            return self._convert(as_id(stored, shape, location), shape, location) if id_key(stored.value) else ABSENT
        model = choose_model(self._edit.matcher, {}, stored, shape)
        result = {}
        for name, member in stored_members(self._edit.matcher, model, stored).items():
            place = (*location, name)
            is_optional = self._edit.may_be_left_out(model, place)
            value = self.keep(member, member_shape(model, name), place, is_optional=is_optional)
            if value is not ABSENT:
                result[name] = value
        return result


def as_id(stored: Stored, shape: Shape, location: Location) -> Stored:
    """The id of a related record, where the body takes an id in its place. Otherwise nothing that can be sent."""
    name = next(step for step in reversed(location) if isinstance(step, str))
    # A row that links two records has an id of its own too, as `{"id": 1, "tag_id": 7}` has for `tag_ids`.
    link_key = next((key for key in stored.members if is_id_name(name) and fold(key) == fold(name).rstrip("s")), None)
    return stored.child((link_key or id_key(stored.members)) if takes_id(shape, name) else None)


def as_accepted(value: Any, shape: Shape) -> Any:
    """A string, number or boolean in a form that the shape accepts, or ABSENT. For example, "12.50" for a float."""
    plain = number_as_float(value)
    if shape.accepts(plain):
        if type(value) is Number and "string" in shape.types and not shape.is_free:
            # FastAPI parses a number as a float before Pydantic sees it, so a Decimal keeps its digits only as text.
            return value.text if Decimal(value.text).compare_total(Decimal(repr(plain))) else value
        return value
    if type(plain) in (int, float) and shape.formats & _NUMERIC_FORMATS:
        return value
    for json_type, parser in _PARSERS.items():
        with suppress(ValidationError):
            if json_type in shape.types and shape.accepts(parsed := parser.validate_python(plain)):
                return parsed
    return ABSENT


def _fits(value: Any, shape: Shape) -> bool:
    """Whether the shape accepts a value unchanged. May be false for a union."""
    kind = type(value)
    if kind in shape.unconstrained_classes or shape.is_free:
        return True
    if kind is list:
        return "array" in shape.types and all(map(_fits, value, repeat(shape.items)))
    if kind is not dict:
        return kind is not Number and shape.accepts(value)
    if not shape.models:
        return shape.map_values is not None and all(map(_fits, value.values(), repeat(shape.map_values)))
    fields = shape.fields
    if len(shape.models) > 1 or value.keys() != fields.keys():
        return False
    return all(map(_fits, value.values(), map(fields.__getitem__, value)))
