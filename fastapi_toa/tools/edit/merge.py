"""Lays the fields that a model gave over a stored record, to make the whole body of a write. It does no I/O."""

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

# Stands for no value: one that is not stored, not shown, or not to be written.
ABSENT: Any = object()

_ANY = Shape([{}], {})
_MASK = re.compile(r"[*•●]{3,}|[\[<(](?i:redacted|masked|hidden)[\]>)]|REDACTED")
# `sk-****abcd`, `j***@example.com` or `**** **** 4242`. But so is `f***`, which a person wrote.
_PARTIAL_MASK = re.compile(r"[^\s*•●]*[*•●]{3,}(?:[ -][*•●]{3,})*(?:[^\s*•●]*|[ -]\d+)")
_may_hold_mask = pattern_test(r"\*\*\*|[•●]|(?i:redacted|masked|hidden)")


class Stored(NamedTuple):
    """A part of the record: its `value`, and that value as a model is `shown` it, which is ABSENT if hidden."""

    value: Any = ABSENT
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

    def at(self, key: str | None) -> Stored:
        if key not in self.keys:
            return NOTHING
        return Stored(self.value[key], self.shown.get(key, ABSENT) if type(self.shown) is dict else ABSENT)

    def members(self) -> list[Stored]:
        if type(self.value) is not list:
            return []
        shown = self.shown if type(self.shown) is list else [ABSENT] * len(self.value)
        return list(map(Stored, self.value, shown))

    def secrets(self) -> Iterator[Any]:
        """Each text and number in it that a model is not shown."""
        if self.value is not self.shown and self.value != self.shown:
            if type(self.value) in (dict, list):
                for part in self.members() or map(self.at, self.keys):
                    yield from part.secrets()
            elif self.value is not None and type(self.value) is not bool:
                yield self.value


NOTHING = Stored()


class UnknownField(Exception):
    """The body's root was given a key that is neither a field of it, nor shown in the record."""


class Merge:
    """One merge. Declared objects merge field by field; lists and free maps are replaced, but keep their secrets.

    `lost` gathers the fields whose values could not be kept. With `is_unread`, that is each one that was not given,
    and in a list each that `may_be_secret`. `masked` gathers those that are left out because the record has a mask.
    With `null_keeps`, null in a list's member leaves the field as it is. A location in an error starts with `prefix`.
    """

    def __init__(
        self,
        reader: Reader,
        prefix: Location,
        may_be_secret: Callable[[str], bool],
        *,
        null_keeps: bool,
        is_unread: bool,
    ) -> None:
        self.lost: list[Location] = []
        self.masked: list[Location] = []
        self._reader = reader
        self._prefix = prefix
        self._may_be_secret = may_be_secret
        self._null_keeps = null_keeps
        self._is_unread = is_unread
        self._may_hold_mask = True

    def body(
        self, given: dict[str, Any], record: Stored, is_closed: Callable[[str], bool], only: Collection[str] | None
    ) -> dict[str, Any]:
        """The merged body. It takes no field that `is_closed`, and with `only` carries no field but those named."""
        shape = self._reader.body
        self._may_hold_mask = bool(record.keys) and _may_hold_mask(encode_exact(record.value))
        model = self._variant(given, record, shape.models)
        return self._model(given, record, shape, model, (), is_replaced=False, is_closed=is_closed, only=only)

    def _merged(self, given: Any, stored: Stored, shape: Shape, at: Location, *, is_replaced: bool) -> Any:
        if type(given) is dict:
            if model := self._model_for(given, stored, shape):
                return self._model(given, stored, shape, model, at, is_replaced=is_replaced)
            return self._map(given, stored, shape.map_values or _ANY, at)
        if type(given) is list:
            return self._list(given, stored, shape, at)
        if type(given) is str and HIDDEN in given and given != stored.shown:
            raise hidden_not_allowed((*self._prefix, *at))
        # Sent back as it was shown, which may be masked, or rounded by the caller's parser.
        if (is_same(given, stored.shown) and (stored.is_secret or type(stored.value) is Number)) or (
            shape is not _ANY and is_mask(at[-1], given) and is_mask(at[-1], stored.value)
        ):
            return self._carried(stored.value, shape, at, is_declared=shape is not _ANY)
        return given

    def _model(
        self,
        given: dict[str, Any],
        stored: Stored,
        shape: Shape,
        model: Model,
        at: Location,
        *,
        is_replaced: bool,
        is_closed: Callable[[str], bool] = lambda key: False,
        only: Collection[str] | None = None,
    ) -> dict[str, Any]:
        fields = {name: field for name, field in model.fields.items() if not is_closed(name)}
        given_as, stored_as = self._reader.matched(fields, given), self._reader.matched(model.fields, stored.keys)
        is_new_variant = len(shape.models) > 1 and model is not self._variant({}, stored, shape.models)
        # A strict host sends null for what its model left alone, or drops that null itself.
        keeps_all = not is_replaced or self._null_keeps
        result = {}
        for name, field in fields.items():
            part, value = stored.at(stored_as.get(name)), given[given_as[name]] if name in given_as else ABSENT
            if value is None and is_replaced and self._null_keeps and part.value is not ABSENT:
                value = ABSENT
            if value is not ABSENT:
                result[name] = self._merged(value, part, field, (*at, name), is_replaced=is_replaced)
            elif only is not None and name not in only:
                continue
            elif self._is_unread:
                self.lost += [(*at, name)] if not is_replaced or self._may_be_secret(name) else []
            elif part.value is ABSENT or (is_new_variant and not _fits(part.value, field)):
                continue
            elif keeps_all or part.value != part.shown:
                result[name] = self._carried(part.value, field, (*at, name))

        taken, claimed = set(given_as.values()), {*stored_as.values(), *model.fields}
        for key, value in given.items():
            if key in taken:
                continue
            part = stored.at(key)
            if model.extras and key not in claimed and not is_closed(key):
                result[key] = self._merged(value, part, model.extras, (*at, key), is_replaced=True)
            elif is_replaced and part.value is ABSENT:
                result[key] = self._merged(value, NOTHING, _ANY, (*at, key), is_replaced=True)
            elif not is_same(value, part.shown):
                raise self._not_taken((*at, key), fields, is_shown=part.shown is not ABSENT)
        if model.extras and only is None:
            for key in stored.keys:
                part = stored.at(key)
                is_left = key not in claimed and key not in given and not is_closed(key)
                if is_left and (keeps_all or part.value != part.shown):
                    result[key] = self._carried(part.value, model.extras, (*at, key), is_declared=False)
        return _present(result)

    def _map(self, given: dict[str, Any], stored: Stored, values: Shape, at: Location) -> dict[str, Any]:
        # A map that is hidden whole is replaced like any hidden value that the model names.
        stored = stored if type(stored.shown) is dict else NOTHING
        result = {}
        for key, value in given.items():
            part = stored.at(key)
            # Since a secret that is left out stays, null is the way to remove one.
            if value is not None or values.takes_null or not part.is_secret:
                result[key] = self._merged(
                    value, part, _ANY if values.is_free else values, (*at, key), is_replaced=True
                )
        for key in stored.keys:
            part = stored.at(key)
            if key not in given and (part.is_secret or (part.shown == {} and part.value)):
                result[key] = self._carried(part.value, values, (*at, key), is_declared=False)
        return _present(result)

    def _list(self, given: list[Any], stored: Stored, shape: Shape, at: Location) -> Any:
        members = stored.members() if type(stored.shown) is list else []
        has_secrets = bool(members) and stored.value != stored.shown
        if has_secrets and is_same(given, stored.shown):
            return self._carried(stored.value, shape, at)
        items = shape.items if shape.items.types else _ANY
        by_identity: dict[str | None, list[Stored]] = {}
        for member in members:
            by_identity.setdefault(_identity(member.shown), []).append(member)
        known = {key: group[0] for key, group in by_identity.items() if key is not None and len(group) == 1}
        # Where the body takes no id, a model that keeps to the schema sends none, and means no new members by that.
        if items.models and not any(map(_is_id, items.fields)) and not any(map(_identity, given)):
            known = {}
        unknown = [each for key, group in by_identity.items() if key not in known for each in group]
        # Nothing tells which given member such a secret belongs to, so each must bring its own.
        for place in dict.fromkeys(place for each in unknown for place in self._secret_places(each, items)):
            if not all(self._has(member, place) for member in given if _identity(member) not in known):
                self.lost.append((*at, *place))
        merged = [
            self._merged(member, known.pop(_identity(member) or "", NOTHING), items, (*at, index), is_replaced=True)
            for index, member in enumerate(given)
        ]
        return self._whole(merged, at)

    def _carried(self, value: Any, shape: Shape, at: Location, *, is_declared: bool = True) -> Any:
        """A stored value as the body takes it, or ABSENT."""
        if not self._may_hold_mask and shape.takes_as_it_is(value):
            return value
        kind = type(value)
        if kind is str and (_MASK.fullmatch(value) or (len(value) < 300 and _PARTIAL_MASK.fullmatch(value))):
            (self.masked if is_declared and is_mask(at[-1], value) else self.lost).append(at)
            return ABSENT
        if not shape.takes_type_of(_plain(value)):
            self.lost += [] if value in (None, "", [], {}) else [at]
            return ABSENT
        if kind is Number and "string" in shape.types and not shape.is_free:
            # FastAPI reads a number as a float before Pydantic sees it, so only text brings a Decimal its digits.
            return value.text if Decimal(value.text).compare_total(Decimal(repr(_plain(value)))) else value
        if kind is list:
            items = shape.items
            return self._whole([self._carried(each, items, (*at, 0), is_declared=False) for each in value], at)
        if kind is not dict:
            return value
        model = self._model_for({}, Stored(value, value), shape)
        stored_as = self._reader.matched(model.fields, value) if model else {}
        fields = model.fields if model else {}
        result = {name: self._carried(value[key], fields[name], (*at, name)) for name, key in stored_as.items()}
        if others := model.extras if model else shape.map_values:
            claimed = set(stored_as.values())
            for key in (key for key in value if key not in claimed):
                result[key] = self._carried(value[key], others, (*at, key), is_declared=False)
        return _present(result)

    def _whole(self, members: list[Any], at: Location) -> Any:
        if any(member is ABSENT for member in members):
            self.lost.append(at)
            return ABSENT
        return members

    def _model_for(self, given: dict[str, Any], stored: Stored, shape: Shape) -> Model | None:
        """None for a free map. Where either would do, it is the model that declares every key."""
        if not shape.models:
            return None
        model = self._variant(given, stored, shape.models)
        if shape.map_values and not model.fields.keys() >= {*given, *stored.keys}:
            return None
        return model

    def _variant(self, given: dict[str, Any], stored: Stored, models: list[Model]) -> Model:
        """The choice of a union that the given discriminator names, else the stored one, else the closest in fields."""
        if len(models) == 1:
            return models[0]

        def rank(model: Model) -> tuple[int, ...]:
            fields = model.fields
            ours = {name: given[key] for name, key in self._reader.matched(fields, given).items()}
            theirs = {name: stored.value[key] for name, key in self._reader.matched(fields, stored.keys).items()}
            both = theirs | ours
            return (
                all(_is_listed(value, fields[name]) for name, value in ours.items()),
                sum(
                    _is_listed(value, fields[name])
                    for name, value in ours.items()
                    if len(fields[name].values or ()) == 1
                ),
                all(_is_listed(value, fields[name]) for name, value in both.items()),
                sum(not is_same(value, theirs.get(name, ABSENT)) for name, value in ours.items()),
                model.required <= both.keys(),
                sum(fields[name].takes_type_of(_plain(value)) for name, value in both.items()),
                -len(fields),
            )

        return max(models, key=rank)

    def _secret_places(self, stored: Stored, shape: Shape) -> Iterator[tuple[str, ...]]:
        """The fields of a list's member that the body takes, and that hold something which a model is not shown."""
        if stored.value == stored.shown or type(stored.value) is not dict:
            return
        model = self._model_for({}, stored, shape)
        names = {key: name for name, key in self._reader.matched(model.fields, stored.keys).items()} if model else {}
        for key in stored.keys:
            part, name = stored.at(key), names.get(key, key)
            if part.value in (None, part.shown) or (model and key not in names and not model.extras):
                continue
            if part.is_secret or type(part.value) is list:
                yield (name,)
            else:
                yield from ((name, *rest) for rest in self._secret_places(part, shape.member(name)))

    def _has(self, given: Any, place: tuple[str, ...]) -> bool:
        for name in place:
            key = self._reader.matched([name], given).get(name) if type(given) is dict else None
            if key is None or (given[key] is None and self._null_keeps):
                return False
            given = given[key]
        # A list was shown without its secrets, so it is not known to have them.
        return type(given) is not list or not given or any(type(each) is not dict for each in given)

    def _not_taken(self, at: Location, accepted: Collection[str], *, is_shown: bool) -> Exception:
        """A hidden member is refused like one that does not exist, whatever its value."""
        if not is_shown and len(at) == 1 and not self._prefix:
            return UnknownField(at[0])
        cause = "cannot be changed by this tool, so leave it out" if is_shown else "unknown field"
        return invalid_at((*self._prefix, *at), f"{cause}; the accepted fields are {', '.join(accepted)}")


def is_mask(name: str | int, value: Any) -> bool:
    """Whether a declared field's value is surely a mask. One that is masked in part must be named as a credential."""
    if type(value) is not str or len(value) >= 300:
        return False
    return bool(_MASK.fullmatch(value) or (_PARTIAL_MASK.fullmatch(value) and is_credential_name(str(name))))


def _is_listed(value: Any, shape: Shape) -> bool:
    return shape.values is None or value in shape.values


def _fits(value: Any, shape: Shape) -> bool:
    return shape.takes_type_of(_plain(value)) and _is_listed(value, shape)


def _is_id(key: str) -> bool:
    return key.lower() in ("id", "_id")


def _identity(member: Any) -> str | None:
    """What tells a member from the others of its list: an object's `id`, or the text itself."""
    if type(member) is str:
        return f"text {member}"
    for key, value in member.items() if type(member) is dict else ():
        if _is_id(key) and type(value) in (int, float, str) and HIDDEN not in str(value):
            # Some hosts write every number as a float.
            return f"id {int(value) if type(value) is float and value.is_integer() else value}"
    return None


def is_same(given: Any, shown: Any) -> bool:
    """Equal as JSON, in which true is not 1, and with a long number as a float holds it."""
    if type(given) is dict and type(shown) is dict:
        return given.keys() == shown.keys() and all(is_same(value, shown[key]) for key, value in given.items())
    if type(given) is list and type(shown) is list:
        return len(given) == len(shown) and all(map(is_same, given, shown))
    return bool(given == _plain(shown)) and (type(given) is bool) == (type(shown) is bool)


def _plain(value: Any) -> Any:
    return float(value.text) if type(value) is Number else value


def _present(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not ABSENT}
