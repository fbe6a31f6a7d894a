"""Merges the fields that a model sent into the stored record, to make the body of a write. This module does no I/O.

The rule depends on what the body's schema declares at each position:

- An object with declared fields (a `Model`) is merged field by field. An omitted field keeps its stored value.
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

# Marks a value that is not stored, not shown, or not to be written. None would mean JSON's null.
ABSENT: Any = object()

_ANY_SHAPE = Shape([{}], {})
_MAX_MASK_LENGTH = 300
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
        if self.value is self.shown or self.value == self.shown:
            return
        if type(self.value) is list:
            for item in self.list_items():
                yield from item.secrets()
        elif type(self.value) is dict:
            for key in self.value:
                yield from self.child(key).secrets()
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
        """Returns the value to write at one location, or ABSENT to leave it out."""
        if type(given) is dict:
            if model := self._choose_model(given, stored, shape):
                return self._merge_model(given, stored, shape, model, location, is_replaced=is_replaced)
            return self._merge_map(given, stored, shape.map_values or _ANY_SHAPE, location)
        if type(given) is list:
            return self._merge_list(given, stored, shape, location)
        if type(given) is str and HIDDEN in given and given != stored.shown:
            raise hidden_not_allowed((*self._prefix, *location))
        # A value that comes back as it was shown is unchanged, even if it was redacted, or rounded by a JSON parser.
        is_unchanged = json_equal(given, stored.shown) and (stored.is_secret or type(stored.value) is Number)
        is_declared = shape is not _ANY_SHAPE
        if is_unchanged or (is_declared and is_mask(location[-1], given) and is_mask(location[-1], stored.value)):
            return self._keep_stored(stored.value, shape, location, is_declared=is_declared)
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
        # The key of each field in `given` and in `stored`, which may be an alias or in another case.
        given_keys = self._reader.match_fields(fields, given)
        stored_keys = self._reader.match_fields(model.fields, stored.keys)
        is_new_variant = len(shape.models) > 1 and model is not self._choose_variant({}, stored, shape.models)
        result = {}

        # 1. The declared fields.
        for name, field in fields.items():
            child = stored.child(stored_keys.get(name))
            value = given[given_keys[name]] if name in given_keys else ABSENT
            if value is None and is_replaced and self._ignores_null and child.value is not ABSENT:
                value = ABSENT
            if value is not ABSENT:
                result[name] = self._merge_value(value, child, field, (*location, name), is_replaced=is_replaced)
            elif keep_only is not None and name not in keep_only:
                continue
            elif self._read_failed:
                if not is_replaced or self._may_be_secret(name):
                    self.lost.append((*location, name))
            elif child.value is ABSENT or (is_new_variant and not _fits(child.value, field)):
                continue
            elif self._keeps_omitted(child, is_replaced):
                result[name] = self._keep_stored(child.value, field, (*location, name))

        # 2. The undeclared keys that were given. If the body does not accept a key, its value must be unchanged.
        declared_keys = {*stored_keys.values(), *model.fields}
        merged_keys = set(given_keys.values())
        for key, value in given.items():
            if key in merged_keys:
                continue
            child = stored.child(key)
            if model.extras and key not in declared_keys and not is_set_by_server(key):
                result[key] = self._merge_value(value, child, model.extras, (*location, key), is_replaced=True)
            elif is_replaced and child.value is ABSENT:
                result[key] = self._merge_value(value, NOTHING, _ANY_SHAPE, (*location, key), is_replaced=True)
            elif not json_equal(value, child.shown):
                raise self._unaccepted_field_error((*location, key), fields, is_shown=child.shown is not ABSENT)

        # 3. The stored extra fields that were omitted.
        if model.extras and keep_only is None:
            for key in stored.keys:
                child = stored.child(key)
                is_omitted = key not in declared_keys and key not in given and not is_set_by_server(key)
                if is_omitted and self._keeps_omitted(child, is_replaced):
                    result[key] = self._keep_stored(child.value, model.extras, (*location, key), is_declared=False)
        return _without_absent(result)

    def _keeps_omitted(self, stored: Stored, is_replaced: bool) -> bool:
        """Whether an omitted field keeps its value. Inside a list or a map, only a field with a secret does.

        A call that has `clear` keeps every field: a strict host sends null for an unchanged field, or drops that null.
        """
        return not is_replaced or self._ignores_null or stored.value != stored.shown

    def _merge_map(self, given: dict[str, Any], stored: Stored, values: Shape, location: Location) -> dict[str, Any]:
        # If the whole map is hidden, it is simply replaced, like any other hidden field that the model sets.
        if type(stored.shown) is not dict:
            stored = NOTHING
        value_shape = _ANY_SHAPE if values.is_free else values
        result = {}
        for key, value in given.items():
            child = stored.child(key)
            # An omitted secret is kept, so null is the way to remove a secret.
            removes_secret = value is None and not values.takes_null and child.is_secret
            if not removes_secret:
                result[key] = self._merge_value(value, child, value_shape, (*location, key), is_replaced=True)
        for key in stored.keys:
            if key in given:
                continue
            child = stored.child(key)
            has_only_hidden_fields = child.shown == {} and child.value
            if child.is_secret or has_only_hidden_fields:
                result[key] = self._keep_stored(child.value, values, (*location, key), is_declared=False)
        return _without_absent(result)

    def _merge_list(self, given: list[Any], stored: Stored, shape: Shape, location: Location) -> Any:
        stored_items = stored.list_items() if type(stored.shown) is list else []
        has_secrets = bool(stored_items) and stored.value != stored.shown
        if has_secrets and json_equal(given, stored.shown):
            return self._keep_stored(stored.value, shape, location)
        item_shape = shape.items if shape.items.types else _ANY_SHAPE
        matchable, unmatchable = _index_items(stored_items, given, item_shape)

        # The secrets of an unmatchable item could belong to any new item, so every new item must supply its own.
        secret_paths = dict.fromkeys(path for item in unmatchable for path in self._secret_paths(item, item_shape))
        for path in secret_paths:
            if not all(self._supplies(item, path) for item in given if _item_key(item) not in matchable):
                self.lost.append((*location, *path))

        merged = []
        for index, item in enumerate(given):
            match = matchable.pop(_item_key(item) or "", NOTHING)
            merged.append(self._merge_value(item, match, item_shape, (*location, index), is_replaced=True))
        return self._complete_list(merged, location)

    def _keep_stored(self, value: Any, shape: Shape, location: Location, *, is_declared: bool = True) -> Any:
        """Converts a stored value to what the body accepts. If it cannot, notes the loss and returns ABSENT."""
        if not self._may_hold_mask and shape.accepts_unchanged(value):
            return value
        kind = type(value)
        if kind is str and _looks_masked(value):
            if is_declared and is_mask(location[-1], value):
                self.masked.append(location)
            else:
                self.lost.append(location)
            return ABSENT
        if not shape.takes_type_of(_number_as_float(value)):
            if value not in (None, "", [], {}):
                self.lost.append(location)
            return ABSENT
        if kind is Number and "string" in shape.types and not shape.is_free:
            # FastAPI parses a number as a float before Pydantic sees it, so a Decimal keeps its digits only as text.
            float_differs = Decimal(value.text).compare_total(Decimal(repr(_number_as_float(value))))
            return value.text if float_differs else value
        if kind is list:
            items = [self._keep_stored(item, shape.items, (*location, 0), is_declared=False) for item in value]
            return self._complete_list(items, location)
        if kind is dict:
            return self._keep_stored_object(value, shape, location)
        return value

    def _keep_stored_object(self, value: dict[str, Any], shape: Shape, location: Location) -> dict[str, Any]:
        """Renames a stored object's keys to the body's field names, and drops the keys that the body lacks."""
        model = self._choose_model({}, Stored(value, value), shape)
        result, stored_keys = {}, {}
        if model:
            stored_keys = self._reader.match_fields(model.fields, value)
            for name, key in stored_keys.items():
                result[name] = self._keep_stored(value[key], model.fields[name], (*location, name))
        extras = model.extras if model else shape.map_values
        if extras:
            declared_keys = set(stored_keys.values())
            for key, member in value.items():
                if key not in declared_keys:
                    result[key] = self._keep_stored(member, extras, (*location, key), is_declared=False)
        return _without_absent(result)

    def _complete_list(self, items: list[Any], location: Location) -> Any:
        """Returns the list, or notes it as lost and returns ABSENT if any item could not be kept."""
        if any(item is ABSENT for item in items):
            self.lost.append(location)
            return ABSENT
        return items

    def _choose_model(self, given: dict[str, Any], stored: Stored, shape: Shape) -> Model | None:
        """The `Model` for an object, or None for a map. If the shape allows both, a `Model` must declare every key."""
        if not shape.models:
            return None
        model = self._choose_variant(given, stored, shape.models)
        if shape.map_values and not model.fields.keys() >= {*given, *stored.keys}:
            return None
        return model

    def _choose_variant(self, given: dict[str, Any], stored: Stored, models: list[Model]) -> Model:
        """Picks a union's variant: by the given discriminator, else by the stored one, else by the closest fields."""
        if len(models) == 1:
            return models[0]

        def rank(model: Model) -> tuple[int, ...]:
            """How well a variant fits, with the most important measure first."""
            fields = model.fields
            new = {name: given[key] for name, key in self._reader.match_fields(fields, given).items()}
            old = {name: stored.value[key] for name, key in self._reader.match_fields(fields, stored.keys).items()}
            merged = old | new
            constants = [name for name in new if len(fields[name].values or ()) == 1]

            given_enums_fit = all(_enum_allows(value, fields[name]) for name, value in new.items())
            discriminator_matches = sum(_enum_allows(new[name], fields[name]) for name in constants)
            all_enums_fit = all(_enum_allows(value, fields[name]) for name, value in merged.items())
            changed_fields = sum(not json_equal(value, old.get(name, ABSENT)) for name, value in new.items())
            has_required = model.required <= merged.keys()
            fitting_types = sum(fields[name].takes_type_of(_number_as_float(value)) for name, value in merged.items())
            return (
                given_enums_fit,
                discriminator_matches,
                all_enums_fit,
                changed_fields,
                has_required,
                fitting_types,
                -len(fields),
            )

        return max(models, key=rank)

    def _secret_paths(self, stored: Stored, shape: Shape) -> Iterator[tuple[str, ...]]:
        """Yields the paths in a list item that the body accepts, and that hold something hidden from the model."""
        if stored.value == stored.shown or type(stored.value) is not dict:
            return
        model = self._choose_model({}, stored, shape)
        names = (
            {key: name for name, key in self._reader.match_fields(model.fields, stored.keys).items()} if model else {}
        )
        for key in stored.keys:
            child, name = stored.child(key), names.get(key, key)
            is_accepted = not model or key in names or model.extras
            if child.value in (None, child.shown) or not is_accepted:
                continue
            if child.is_secret or type(child.value) is list:
                yield (name,)
            else:
                yield from ((name, *rest) for rest in self._secret_paths(child, shape.member(name)))

    def _supplies(self, given: Any, path: tuple[str, ...]) -> bool:
        """Whether a given list item has its own value for the secret at `path`."""
        for name in path:
            key = self._reader.match_fields([name], given).get(name) if type(given) is dict else None
            if key is None or (given[key] is None and self._ignores_null):
                return False
            given = given[key]
        # A list of objects was shown without its secrets, so sending that list does not supply them.
        return type(given) is not list or not given or any(type(item) is not dict for item in given)

    def _unaccepted_field_error(self, location: Location, accepted: Collection[str], *, is_shown: bool) -> Exception:
        """The error for a field that the body lacks. A hidden field is reported as unknown, so it cannot be guessed."""
        if not is_shown and len(location) == 1 and not self._prefix:
            return UnknownField(location[0])
        cause = "cannot be changed by this tool, so leave it out" if is_shown else "unknown field"
        return invalid_at((*self._prefix, *location), f"{cause}; the accepted fields are {', '.join(accepted)}")


def is_mask(name: str | int, value: Any) -> bool:
    """Whether a declared field's value is certainly a mask. A partial mask counts only under a credential's name."""
    if type(value) is not str or len(value) >= _MAX_MASK_LENGTH:
        return False
    return bool(_MASK.fullmatch(value) or (_PARTIAL_MASK.fullmatch(value) and is_credential_name(str(name))))


def _looks_masked(text: str) -> bool:
    """Whether a string may be a mask, whatever its field is called."""
    return bool(_MASK.fullmatch(text) or (len(text) < _MAX_MASK_LENGTH and _PARTIAL_MASK.fullmatch(text)))


def _enum_allows(value: Any, shape: Shape) -> bool:
    """Whether the value is one of the shape's enum values or its constant. True if the shape has neither."""
    return shape.values is None or value in shape.values


def _fits(value: Any, shape: Shape) -> bool:
    return shape.takes_type_of(_number_as_float(value)) and _enum_allows(value, shape)


def _is_id(key: str) -> bool:
    return key.lower() in ("id", "_id")


def _index_items(stored: list[Stored], given: list[Any], shape: Shape) -> tuple[dict[str, Stored], list[Stored]]:
    """Splits a stored list into the items that a given item can match, by their unique keys, and the other items."""
    groups: dict[str | None, list[Stored]] = {}
    for item in stored:
        groups.setdefault(_item_key(item.shown), []).append(item)
    matchable = {key: group[0] for key, group in groups.items() if key is not None and len(group) == 1}
    # If the schema has no id field, a caller that follows it sends no ids. That does not mean that its items are new.
    if shape.models and not any(map(_is_id, shape.fields)) and not any(map(_item_key, given)):
        matchable = {}
    unmatchable = [item for key, group in groups.items() if key not in matchable for item in group]
    return matchable, unmatchable


def _item_key(item: Any) -> str | None:
    """The key that matches a given list item to a stored item: an object's `id`, or a string's own text."""
    if type(item) is str:
        return f"text {item}"
    if type(item) is not dict:
        return None
    for key, value in item.items():
        if _is_id(key) and type(value) in (int, float, str) and HIDDEN not in str(value):
            # Some hosts write every number as a float.
            if type(value) is float and value.is_integer():
                value = int(value)
            return f"id {value}"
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
