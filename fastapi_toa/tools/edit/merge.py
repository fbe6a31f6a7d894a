"""Merges the fields that a model sent into the stored record, to make the body of a write. This module does no I/O.

The rule depends on what the body's schema declares at each position:

- A model (an object with declared fields) is merged field by field. An omitted field keeps its stored value.
- A list, or a map (an object with no declared fields), is replaced. Only its secrets are kept.
- Any other value is replaced, unless it was sent back exactly as it was shown.

A secret is a stored value that we hide from the caller. A mask is a value like "***" that the app itself returns in
place of the real value. A secret can be written back, but a mask must never be.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from ...core.patterns import pattern_test
from ...core.problems import invalid_at
from ...redact.placeholder import HIDDEN, hidden_not_allowed
from ...routes.credentials import is_credential_name
from ...routes.readers import Reader
from ...schema.shape import Model, Shape
from ...values.numbers import Number, encode_exact
from ...values.walk import Location

# Marks a value that is not stored, not shown, or not to be written. None cannot, because null is a value.
ABSENT: Any = object()

_ANY_SHAPE = Shape([{}], {})
_MASK = re.compile(r"[*•●]{3,}|[\[<(](?i:redacted|masked|hidden)[\]>)]|REDACTED")
# `sk-****abcd`, `j***@example.com` or `**** **** 4242`. This also matches text that a user wrote, such as `f***`.
_PARTIAL_MASK = re.compile(r"[^\s*•●]*[*•●]{3,}(?:[ -][*•●]{3,})*(?:[^\s*•●]*|[ -]\d+)")
# A quick test of a whole record, so that most records skip the check of each string.
_may_hold_mask = pattern_test(r"\*\*\*|[•●]|(?i:redacted|masked|hidden)")


class Stored(NamedTuple):
    """The stored record or a part of it, both as the app returned it and as a model would see it."""

    value: Any = ABSENT
    # The value after redaction. ABSENT if the whole value is hidden.
    shown: Any = ABSENT

    @property
    def keys(self) -> Collection[str]:
        return self.value if type(self.value) is dict else ()

    @property
    def is_secret(self) -> bool:
        """Whether the value itself, and not just a part of it, is hidden or holds a credential."""
        if self.value is ABSENT:
            return False
        return self.shown is ABSENT or (type(self.shown) is str and self.shown != self.value)

    def child(self, key: str | None) -> Stored:
        if key not in self.keys:
            return NOTHING
        return Stored(self.value[key], self.shown.get(key, ABSENT) if type(self.shown) is dict else ABSENT)

    def list_items(self) -> list[Stored]:
        if type(self.value) is not list:
            return []
        shown = self.shown if type(self.shown) is list else [ABSENT] * len(self.value)
        return list(map(Stored, self.value, shown))

    def secrets(self) -> Iterator[Any]:
        """Yields each string and number in the value that is hidden from the model."""
        if self.value is not self.shown and self.value != self.shown:
            if type(self.value) in (dict, list):
                for child in self.list_items() or map(self.child, self.keys):
                    yield from child.secrets()
            elif self.value is not None and type(self.value) is not bool:
                yield self.value


# A record or a field that does not exist.
NOTHING = Stored()


class UnknownField(Exception):
    """The model sent a top-level name that is neither a field of the body nor visible in the record."""


class Merge:
    """One merge of a change into a record. Call `body`, and then check `lost` and `masked`.

    In the methods, `given` is what the model sent at a `location` in the body, `stored` is what the record has there,
    and `shape` is what the body accepts there. `is_replaced` is true inside a list or a map.
    """

    def __init__(
        self,
        reader: Reader,
        prefix: Location,
        may_be_secret: Callable[[str], bool],
        *,
        ignores_null: bool,
        read_failed: bool,
    ) -> None:
        # The fields whose stored values could not be kept. If the read failed, these are all the omitted fields,
        # or inside a list those that `may_be_secret`.
        self.lost: list[Location] = []
        # The fields that are left out of the body because the record has a mask there.
        self.masked: list[Location] = []
        self._reader = reader
        # See `Edit.prefix` and `Change.ignores_null`.
        self._prefix = prefix
        self._ignores_null = ignores_null
        self._may_be_secret = may_be_secret
        self._read_failed = read_failed
        self._may_hold_mask = True

    def body(
        self,
        given: dict[str, Any],
        record: Stored,
        is_set_by_server: Callable[[str], bool],
        keep_only: Collection[str] | None,
    ) -> dict[str, Any]:
        """Returns the merged body, without the top-level fields for which `is_set_by_server` is true.

        A PATCH passes `keep_only`: the only top-level fields to copy from the record if the model omitted them.
        """
        shape = self._reader.body
        self._may_hold_mask = bool(record.keys) and _may_hold_mask(encode_exact(record.value))
        model = self._choose_variant(given, record, shape.models)
        return self._merge_model(
            given, record, shape, model, (), is_replaced=False, is_set_by_server=is_set_by_server, keep_only=keep_only
        )

    def _merge_value(self, given: Any, stored: Stored, shape: Shape, location: Location, *, is_replaced: bool) -> Any:
        if type(given) is dict:
            if model := self._choose_model(given, stored, shape):
                return self._merge_model(given, stored, shape, model, location, is_replaced=is_replaced)
            return self._merge_map(given, stored, shape.map_values or _ANY_SHAPE, location)
        if type(given) is list:
            return self._merge_list(given, stored, shape, location)
        if type(given) is str and HIDDEN in given and given != stored.shown:
            raise hidden_not_allowed((*self._prefix, *location))
        # A value that comes back as it was shown is unchanged, even if it was redacted, or rounded by a JSON parser.
        if (json_equal(given, stored.shown) and (stored.is_secret or type(stored.value) is Number)) or (
            shape is not _ANY_SHAPE and is_mask(location[-1], given) and is_mask(location[-1], stored.value)
        ):
            return self._keep_stored(stored.value, shape, location, is_declared=shape is not _ANY_SHAPE)
        return given

    def _merge_model(
        self,
        given: dict[str, Any],
        stored: Stored,
        shape: Shape,
        model: Model,
        location: Location,
        *,
        is_replaced: bool,
        is_set_by_server: Callable[[str], bool] = lambda key: False,
        keep_only: Collection[str] | None = None,
    ) -> dict[str, Any]:
        fields = {name: field for name, field in model.fields.items() if not is_set_by_server(name)}
        given_as, stored_as = self._reader.matched(fields, given), self._reader.matched(model.fields, stored.keys)
        is_new_variant = len(shape.models) > 1 and model is not self._choose_variant({}, stored, shape.models)
        # A strict host sends null for what its model left alone, or drops that null itself.
        keeps_all = not is_replaced or self._ignores_null
        result = {}
        for name, field in fields.items():
            child, value = stored.child(stored_as.get(name)), given[given_as[name]] if name in given_as else ABSENT
            if value is None and is_replaced and self._ignores_null and child.value is not ABSENT:
                value = ABSENT
            if value is not ABSENT:
                result[name] = self._merge_value(value, child, field, (*location, name), is_replaced=is_replaced)
            elif keep_only is not None and name not in keep_only:
                continue
            elif self._read_failed:
                self.lost += [(*location, name)] if not is_replaced or self._may_be_secret(name) else []
            elif child.value is ABSENT or (is_new_variant and not _fits(child.value, field)):
                continue
            elif keeps_all or child.value != child.shown:
                result[name] = self._keep_stored(child.value, field, (*location, name))

        taken, claimed = set(given_as.values()), {*stored_as.values(), *model.fields}
        for key, value in given.items():
            if key in taken:
                continue
            child = stored.child(key)
            if model.extras and key not in claimed and not is_set_by_server(key):
                result[key] = self._merge_value(value, child, model.extras, (*location, key), is_replaced=True)
            elif is_replaced and child.value is ABSENT:
                result[key] = self._merge_value(value, NOTHING, _ANY_SHAPE, (*location, key), is_replaced=True)
            elif not json_equal(value, child.shown):
                raise self._unaccepted_field_error((*location, key), fields, is_shown=child.shown is not ABSENT)
        if model.extras and keep_only is None:
            for key in stored.keys:
                child = stored.child(key)
                is_left = key not in claimed and key not in given and not is_set_by_server(key)
                if is_left and (keeps_all or child.value != child.shown):
                    result[key] = self._keep_stored(child.value, model.extras, (*location, key), is_declared=False)
        return _without_absent(result)

    def _merge_map(self, given: dict[str, Any], stored: Stored, values: Shape, location: Location) -> dict[str, Any]:
        # If the whole map is hidden, it is simply replaced, like any other hidden field that the model sets.
        stored = stored if type(stored.shown) is dict else NOTHING
        result = {}
        for key, value in given.items():
            child = stored.child(key)
            # An omitted secret is kept, so null is the way to remove a secret.
            if value is not None or values.takes_null or not child.is_secret:
                result[key] = self._merge_value(
                    value, child, _ANY_SHAPE if values.is_free else values, (*location, key), is_replaced=True
                )
        for key in stored.keys:
            child = stored.child(key)
            if key not in given and (child.is_secret or (child.shown == {} and child.value)):
                result[key] = self._keep_stored(child.value, values, (*location, key), is_declared=False)
        return _without_absent(result)

    def _merge_list(self, given: list[Any], stored: Stored, shape: Shape, location: Location) -> Any:
        members = stored.list_items() if type(stored.shown) is list else []
        has_secrets = bool(members) and stored.value != stored.shown
        if has_secrets and json_equal(given, stored.shown):
            return self._keep_stored(stored.value, shape, location)
        items = shape.items if shape.items.types else _ANY_SHAPE
        by_identity: dict[str | None, list[Stored]] = {}
        for member in members:
            by_identity.setdefault(_item_key(member.shown), []).append(member)
        known = {key: group[0] for key, group in by_identity.items() if key is not None and len(group) == 1}
        # Where the body takes no id, a model that keeps to the schema sends none, and means no new members by that.
        if items.models and not any(map(_is_id, items.fields)) and not any(map(_item_key, given)):
            known = {}
        unknown = [each for key, group in by_identity.items() if key not in known for each in group]
        # Nothing tells which given member such a secret belongs to, so each must bring its own.
        for path in dict.fromkeys(path for each in unknown for path in self._secret_paths(each, items)):
            if not all(self._supplies(member, path) for member in given if _item_key(member) not in known):
                self.lost.append((*location, *path))
        merged = [
            self._merge_value(
                member, known.pop(_item_key(member) or "", NOTHING), items, (*location, index), is_replaced=True
            )
            for index, member in enumerate(given)
        ]
        return self._complete_list(merged, location)

    def _keep_stored(self, value: Any, shape: Shape, location: Location, *, is_declared: bool = True) -> Any:
        """Converts a stored value to what the body accepts. If it cannot, notes the loss and returns ABSENT."""
        if not self._may_hold_mask and shape.takes_as_it_is(value):
            return value
        kind = type(value)
        if kind is str and (_MASK.fullmatch(value) or (len(value) < 300 and _PARTIAL_MASK.fullmatch(value))):
            (self.masked if is_declared and is_mask(location[-1], value) else self.lost).append(location)
            return ABSENT
        if not shape.takes_type_of(_number_as_float(value)):
            self.lost += [] if value in (None, "", [], {}) else [location]
            return ABSENT
        if kind is Number and "string" in shape.types and not shape.is_free:
            # FastAPI reads a number as a float before Pydantic sees it, so only text brings a Decimal its digits.
            return value.text if Decimal(value.text).compare_total(Decimal(repr(_number_as_float(value)))) else value
        if kind is list:
            items = shape.items
            return self._complete_list(
                [self._keep_stored(each, items, (*location, 0), is_declared=False) for each in value], location
            )
        if kind is not dict:
            return value
        model = self._choose_model({}, Stored(value, value), shape)
        stored_as = self._reader.matched(model.fields, value) if model else {}
        fields = model.fields if model else {}
        result = {
            name: self._keep_stored(value[key], fields[name], (*location, name)) for name, key in stored_as.items()
        }
        if others := model.extras if model else shape.map_values:
            claimed = set(stored_as.values())
            for key in (key for key in value if key not in claimed):
                result[key] = self._keep_stored(value[key], others, (*location, key), is_declared=False)
        return _without_absent(result)

    def _complete_list(self, items: list[Any], location: Location) -> Any:
        """Returns the list, or notes it as lost and returns ABSENT if any item could not be kept."""
        if any(item is ABSENT for item in items):
            self.lost.append(location)
            return ABSENT
        return items

    def _choose_model(self, given: dict[str, Any], stored: Stored, shape: Shape) -> Model | None:
        """The model for an object, or None for a map. If the shape allows both, the model must declare every key."""
        if not shape.models:
            return None
        model = self._choose_variant(given, stored, shape.models)
        if shape.map_values and not model.fields.keys() >= {*given, *stored.keys}:
            return None
        return model

    def _choose_variant(self, given: dict[str, Any], stored: Stored, models: list[Model]) -> Model:
        """Picks a union's model: by the given discriminator, else by the stored one, else by the closest fields."""
        if len(models) == 1:
            return models[0]

        def rank(model: Model) -> tuple[int, ...]:
            fields = model.fields
            ours = {name: given[key] for name, key in self._reader.matched(fields, given).items()}
            theirs = {name: stored.value[key] for name, key in self._reader.matched(fields, stored.keys).items()}
            both = theirs | ours
            return (
                all(_enum_allows(value, fields[name]) for name, value in ours.items()),
                sum(
                    _enum_allows(value, fields[name])
                    for name, value in ours.items()
                    if len(fields[name].values or ()) == 1
                ),
                all(_enum_allows(value, fields[name]) for name, value in both.items()),
                sum(not json_equal(value, theirs.get(name, ABSENT)) for name, value in ours.items()),
                model.required <= both.keys(),
                sum(fields[name].takes_type_of(_number_as_float(value)) for name, value in both.items()),
                -len(fields),
            )

        return max(models, key=rank)

    def _secret_paths(self, stored: Stored, shape: Shape) -> Iterator[tuple[str, ...]]:
        """Yields the paths in a list item that the body accepts, and that hold something hidden from the model."""
        if stored.value == stored.shown or type(stored.value) is not dict:
            return
        model = self._choose_model({}, stored, shape)
        names = {key: name for name, key in self._reader.matched(model.fields, stored.keys).items()} if model else {}
        for key in stored.keys:
            child, name = stored.child(key), names.get(key, key)
            if child.value in (None, child.shown) or (model and key not in names and not model.extras):
                continue
            if child.is_secret or type(child.value) is list:
                yield (name,)
            else:
                yield from ((name, *rest) for rest in self._secret_paths(child, shape.member(name)))

    def _supplies(self, given: Any, path: tuple[str, ...]) -> bool:
        """Whether a given list item has its own value for the secret at `path`."""
        for name in path:
            key = self._reader.matched([name], given).get(name) if type(given) is dict else None
            if key is None or (given[key] is None and self._ignores_null):
                return False
            given = given[key]
        # A list of objects was shown without its secrets, so sending that list does not supply them.
        return type(given) is not list or not given or any(type(each) is not dict for each in given)

    def _unaccepted_field_error(self, location: Location, accepted: Collection[str], *, is_shown: bool) -> Exception:
        """The error for a field that the body lacks. A hidden field is reported as unknown, so it cannot be guessed."""
        if not is_shown and len(location) == 1 and not self._prefix:
            return UnknownField(location[0])
        cause = "cannot be changed by this tool, so leave it out" if is_shown else "unknown field"
        return invalid_at((*self._prefix, *location), f"{cause}; the accepted fields are {', '.join(accepted)}")


def is_mask(name: str | int, value: Any) -> bool:
    """Whether a declared field's value is certainly a mask. A partial mask counts only under a credential's name."""
    if type(value) is not str or len(value) >= 300:
        return False
    return bool(_MASK.fullmatch(value) or (_PARTIAL_MASK.fullmatch(value) and is_credential_name(str(name))))


def _enum_allows(value: Any, shape: Shape) -> bool:
    """Whether the value is one of the shape's enum values or its constant. True if the shape has neither."""
    return shape.values is None or value in shape.values


def _fits(value: Any, shape: Shape) -> bool:
    return shape.takes_type_of(_number_as_float(value)) and _enum_allows(value, shape)


def _is_id(key: str) -> bool:
    return key.lower() in ("id", "_id")


def _item_key(item: Any) -> str | None:
    """The key that matches a given list item to a stored item: an object's `id`, or a string's own text."""
    if type(item) is str:
        return f"text {item}"
    for key, value in item.items() if type(item) is dict else ():
        if _is_id(key) and type(value) in (int, float, str) and HIDDEN not in str(value):
            # Some hosts write every number as a float.
            return f"id {int(value) if type(value) is float and value.is_integer() else value}"
    return None


def json_equal(given: Any, shown: Any) -> bool:
    """Whether two values are equal as JSON, where true is not 1. A long number is compared as a float."""
    if type(given) is dict and type(shown) is dict:
        return given.keys() == shown.keys() and all(json_equal(value, shown[key]) for key, value in given.items())
    if type(given) is list and type(shown) is list:
        return len(given) == len(shown) and all(map(json_equal, given, shown))
    return bool(given == _number_as_float(shown)) and (type(given) is bool) == (type(shown) is bool)


def _number_as_float(value: Any) -> Any:
    return float(value.text) if type(value) is Number else value


def _without_absent(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not ABSENT}
