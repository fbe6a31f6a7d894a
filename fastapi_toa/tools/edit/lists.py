"""Matches the members of a given list to the stored members: by `id`, or else by equality."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from ...redact.placeholder import HIDDEN
from ...routes.matching import FieldMatcher, id_key
from ...routes.records import FieldPath
from ...schema.shape import Shape
from .keep import as_accepted
from .objects import choose_model, member_shape, stored_members
from .stored import ABSENT, NEW, Stored, json_equal, number_as_float


class Member(NamedTuple):
    """One member of the list to write. `given` is ABSENT for a member that the model left alone."""

    given: Any
    stored: Stored


class StoredList:
    """A stored list, indexed by what a model can see of each member. `shape` is that of the members."""

    def __init__(self, matcher: FieldMatcher, items: list[Stored], shape: Shape) -> None:
        self._matcher = matcher
        self._items = items
        self._shape = shape
        self._indexes: dict[Hashable, list[int]] = defaultdict(list)
        for index, item in enumerate(items):
            for key in {_id_of(item.shown), self._content_of(item.shown, shape)} - {None}:
                self._indexes[key].append(index)
        # Members may differ though they have the same id, or look the same to a model.
        self._ambiguous = {
            key
            for key, indexes in self._indexes.items()
            if any(items[index].value != items[indexes[0]].value for index in indexes[1:])
        }

    def find(self, given: Any) -> list[int]:
        """The indexes of the stored members that a given member stands for."""
        return self._indexes.get(self._key_of(given), [])

    def is_ambiguous(self, given: Any) -> bool:
        """Whether a given member stands for several stored members that differ."""
        return self._key_of(given) in self._ambiguous

    def replaced_by(self, given: list[Any]) -> list[Member]:
        if json_equal(given, [item.shown for item in self._items]):
            return list(map(Member, given, self._items))
        members = []
        for member in given:
            indexes = [] if self.is_ambiguous(member) else self.find(member)
            members.append(Member(member, self._items[indexes[0]] if indexes else NEW))
        return members

    def with_added(self, given: list[Any]) -> list[Member]:
        members = [Member(ABSENT, item) for item in self._items]
        added: dict[Hashable, Member] = {}
        for member in given:
            if indexes := self.find(member):
                members[indexes[0]] = Member(member, self._items[indexes[0]])
            else:
                added[self._content_of(member, self._shape)] = Member(member, NEW)
        return [*members, *added.values()]

    def without(self, given: list[Any]) -> list[Member]:
        removed = {index for key in set(map(self._key_of, given)) for index in self._indexes.get(key, ())}
        return [Member(ABSENT, item) for index, item in enumerate(self._items) if index not in removed]

    def secrets_at_risk(self, members: list[Member], *, ignores_null: bool) -> list[FieldPath]:
        """The hidden fields that a replacement would lose, because a member with no id may have been changed.

        The secrets of such a member could belong to any new member, so every new member must supply its own.
        """
        new = [member.given for member in members if member.stored is NEW]
        matched = {id(member.stored) for member in members}
        # If the schema has no id field, a caller that follows it sends no ids.
        has_ids = (
            not self._shape.models or id_key(self._shape.fields) or any(_id_of(member.given) for member in members)
        )
        paths: dict[FieldPath, None] = {}
        for item in self._items if new else ():
            is_identified = has_ids and len(self._indexes.get(_id_of(item.shown), ())) == 1
            if not is_identified and id(item) not in matched:
                paths |= dict.fromkeys(self._secret_paths(item, self._shape))
        return [path for path in paths if not all(self._supplies(member, path, ignores_null) for member in new)]

    def _key_of(self, given: Any) -> Hashable:
        return _id_of(given) or self._content_of(given, self._shape)

    def _content_of(self, value: Any, shape: Shape) -> Hashable:
        """A key that is equal for equal values. It skips what the body does not take, and null or hidden fields."""
        if type(value) is list:
            return "list", *(self._content_of(item, shape.items) for item in value)
        if type(value) is not dict:
            accepted = ABSENT if value is ABSENT else as_accepted(value, shape)
            plain = number_as_float(value if accepted is ABSENT else accepted)
            return type(plain) is bool, plain
        stored = Stored(value, value)
        model = choose_model(self._matcher, {}, stored, shape)
        return frozenset(
            (name, self._content_of(member.value, member_shape(model, name)))
            for name, member in stored_members(self._matcher, model, stored).items()
            if member.value not in (ABSENT, None, HIDDEN)
        )

    def _secret_paths(self, stored: Stored, shape: Shape) -> Iterator[FieldPath]:
        """Yields the paths in a member that the body accepts, and that hold something hidden from the model."""
        if not stored.members:
            return
        model = choose_model(self._matcher, {}, stored, shape)
        for name, member in stored_members(self._matcher, model, stored).items():
            if member.value is None or not member.has_secrets:
                continue
            if type(member.shown) is dict:
                yield from ((name, *rest) for rest in self._secret_paths(member, member_shape(model, name)))
            else:
                yield (name,)

    def _supplies(self, given: Any, path: FieldPath, ignores_null: bool) -> bool:
        """Whether a given member has its own value for the secret at `path`."""
        for name in path:
            key = self._matcher.match([name], given).get(name) if type(given) is dict else None
            if key is None or (given[key] is None and ignores_null):
                return False
            given = given[key]
        # A list of objects was shown without its secrets, so sending that list does not supply them.
        return type(given) is not list or not given or any(type(item) is not dict for item in given)


def repeated_id(members: list[Any]) -> int | None:
    """The index of the first member that has the id of an earlier member, but differs from that member."""
    first_with_id: dict[str, Any] = {}
    for index, member in enumerate(members):
        if (key := _id_of(member)) and first_with_id.setdefault(key, member) != member:
            return index
    return None


def _id_of(member: Any) -> str | None:
    key = id_key(member) if type(member) is dict else None
    value = member[key] if key else None
    if type(value) not in (int, float, str) or value == HIDDEN:
        return None
    # Some hosts write every number as a float.
    return f"id {int(value) if type(value) is float and value.is_integer() else value}"
