"""Lays a model's change over the stored record, to make the body of a write. This module does no I/O.

- What the model gives is written as given, unless it stands for the stored value, as `[hidden]` does.
- Objects and maps merge key by key. `keep.py` converts each stored value that the model left alone.
- A list is replaced, added to or removed from. A replaced member keeps only what the model could not see.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from ...core.problems import invalid_at
from ...redact.marks import hidden_not_allowed, may_hold_mark, refuse_marked_key, refuse_marked_text
from ...redact.placeholder import HIDDEN
from ...schema.shape import Model, Shape
from ...values.numbers import Number
from ...values.walk import Location, texts_in
from .change import Change
from .fields import Edit
from .keep import Credential, Keeper, as_id
from .lists import Member, StoredList, repeated_id
from .masks import has_secret_name, is_mask, may_hold_mask
from .objects import ANY_SHAPE, choose_model, member_shape, stored_members
from .paths import PathChange, end_at_nothing, paths_by_index, paths_by_key
from .stored import ABSENT, NEW, UNKNOWN, Stored, json_equal
from .text import EditedText


class UnknownField(Exception):
    """The model sent a top-level name that is neither a field of the body nor visible in the record."""


class Difference(NamedTuple):
    """One value that an edit sets, for a preview. `after` is ABSENT for a key that is removed."""

    location: Location
    before: Stored
    after: Any
    # "add" or "remove" if `after` has only those members of a list, or "text" for a part of a text.
    kind: str = "replace"


class _Place(NamedTuple):
    """A position in the body."""

    location: Location
    shape: Shape
    # The entries of `clear` and `text_edits` that lead to this place, or through it.
    paths: Collection[PathChange] = ()
    # Whether the value here is a field that may be left out if its stored value cannot be sent back.
    is_optional: bool = False
    # Whether the value here is under a key of a map, and not in a declared field.
    is_map_entry: bool = False
    # Whether this is inside a member of a list that is being replaced.
    is_replaced: bool = False


class Merge:
    """One merge of a change into a record. Raises a Problem if the change is not valid for that record.

    `body` may be sent only if `keeper.lost` and `unreadable_maps` are empty. In the methods, `given` is what the model
    sent for a place, or ABSENT, and `stored` is what the record has there.
    """

    def __init__(self, edit: Edit, change: Change, record: Stored, *, read_failed: bool = False) -> None:
        self.keeper = Keeper(edit, record)
        # The maps that the change would replace, though their other keys are not known.
        self.unreadable_maps: list[Location] = []
        self.differences: list[Difference] = []
        self._edit = edit
        self._change = change
        self._record = record
        self._read_failed = read_failed
        self.body: dict[str, Any] = self._merge(change.fields, record, _Place((), edit.body, change.paths))

    def _merge(self, given: Any, stored: Stored, place: _Place) -> Any:
        """Returns the value to write at one place, or ABSENT to leave it out."""
        if given is not ABSENT and self._stands_for_stored(given, stored, place):
            given = ABSENT
        if any(not path.rest for path in place.paths):
            if any(path.text_edit for path in place.paths):
                return self._edit_text(given, stored, place)
            return self._clear(given, stored, place)
        if given is ABSENT and not place.paths:
            return self.keeper.keep(stored, place.shape, place.location, is_optional=place.is_optional)
        leads_into_list = given is ABSENT and (type(stored.value) is list or "object" not in place.shape.types)
        if type(given) is list or leads_into_list:
            return self._merge_list(given, stored, place)
        if type(given) is dict or given is ABSENT:
            return self._merge_object(given, stored, place)
        self._check_scalar(given, stored, place)
        self.differences.append(Difference(place.location, stored, given))
        return given

    # Strings, numbers and booleans

    def _stands_for_stored(self, given: Any, stored: Stored, place: _Place) -> bool:
        """Whether a value came back as it was shown: hidden by us, masked by the app, or rounded by a JSON parser."""
        if type(given) is not str:
            return type(stored.value) is Number and json_equal(given, stored.shown)
        if stored.has_secrets and given in (stored.shown, HIDDEN):
            return True
        if given == HIDDEN and stored is UNKNOWN:
            # A value exists but cannot be read. Only a top-level field has a chance to be kept by leaving it out.
            return len(place.location) == 1
        if given == HIDDEN:
            return stored is not NEW and has_secret_name(place.location)
        return given == stored.value and self.keeper.is_mask(stored, place.shape, place.location)

    def _check_scalar(self, given: Any, stored: Stored, place: _Place) -> None:
        """Refuses a value that the model cannot have meant to store."""
        at = self._argument_location(place.location)
        if place.paths:
            raise next(iter(place.paths)).error("but the call also gives that field a value")
        self._check_erasable(place)
        if given is None and place.is_map_entry and not place.shape.takes_null:
            clear = self._edit.option_name("clear")
            raise invalid_at(at, f"cannot be null. To remove the key, put its path in {clear}")
        if type(given) is not str or given == stored.shown:
            return
        if may_hold_mark(given):
            if HIDDEN in given and (stored.has_secrets or (stored is UNKNOWN and self._read_failed)):
                raise hidden_not_allowed(at)
            refuse_marked_text(given, at)
        looks_masked = may_hold_mask(given) and is_mask(given, is_secret=has_secret_name(place.location))
        if looks_masked and self._may_be_copied_mask(given, stored, place):
            raise invalid_at(at, "looks like a mask, and would replace the real value. Send that value, or omit it")

    def _may_be_copied_mask(self, given: str, stored: Stored, place: _Place) -> bool:
        """Whether the app may have shown this string in place of a value, though not here and now."""
        if self._edit.is_enum_value(given, place.shape, place.location):
            return False
        if stored is UNKNOWN or self.keeper.is_mask(stored, place.shape, place.location):
            return has_secret_name(place.location)
        # The model may have moved the mask to a new key or a new member of a list.
        return stored is NEW and given in self._stored_texts

    @cached_property
    def _stored_texts(self) -> set[str]:
        return set(texts_in(self._record.members))

    def _clear(self, given: Any, stored: Stored, place: _Place) -> Any:
        path = next(path for path in place.paths if not path.rest)
        if type(given) is dict and place.shape.map_values:
            # The model has named the erasure of the map's other keys.
            self.differences.append(Difference(place.location, stored, {}))
            return self._merge_object(given, NEW, place._replace(paths=()))
        if given not in (ABSENT, None) or not place.location:
            raise path.error("but the call also gives that field a value")
        if not (place.is_map_entry or place.shape.takes_null):
            raise path.error("which cannot be null. To empty a map, also send {} for it")
        self._check_erasable(place)
        cleared = ABSENT if place.is_map_entry else None
        if stored is not NEW:
            self.differences.append(Difference(place.location, stored, cleared))
        return cleared

    def _check_erasable(self, place: _Place) -> None:
        """Refuses to erase an object that has a field which the model may not change, such as `permissions`."""
        withheld = self._edit.tool.withheld
        inner = {name for shape in place.shape.descendants for name in shape.fields} if withheld else ()
        if names := withheld.intersection(inner):
            cause = f"cannot be cleared, because this tool may not change its field {min(names)}"
            raise invalid_at(self._argument_location(place.location), cause)

    def _edit_text(self, given: Any, stored: Stored, place: _Place) -> Any:
        first = next(path for path in place.paths if path.text_edit)
        if given is not ABSENT or not all(path.text_edit and not path.rest for path in place.paths):
            raise first.error("but the call also changes that field in another way")
        if self._read_failed:
            return self.keeper.keep(UNKNOWN, place.shape, place.location)
        if stored.value is None and stored.shown is None and stored is not NEW:
            stored = Stored("", "")
        if stored.shown is ABSENT or self.keeper.keep_if_possible(stored, ANY_SHAPE, place.location) is ABSENT:
            raise first.error("whose stored text cannot be read. Send its whole new value")
        if type(stored.value) is not str or not place.shape.takes_free_text:
            raise first.error("which is not a text field")
        edited = EditedText(stored)
        for path in place.paths:
            assert path.text_edit
            try:
                edited.apply(path.text_edit)
            except ValueError as error:
                raise path.error(f"which {error}") from None
            old, new = path.text_edit
            self.differences.append(Difference(place.location, Stored(old, old), new, "text"))
        self.keeper.credentials[place.location] = Credential(stored.value, edited.hidden_spans)
        return edited.text

    # Objects and maps

    def _merge_object(self, given: Any, stored: Stored, place: _Place) -> Any:
        edit, location = self._edit, place.location
        if self.keeper.is_mask(stored, ANY_SHAPE, location):
            stored = UNKNOWN
        elif type(stored.value) is not dict and stored is not UNKNOWN:
            if given is ABSENT:
                end_at_nothing(place.paths)
                return self._merge(ABSENT, stored, place._replace(paths=())) if stored is not NEW else ABSENT
            stored = NEW
        given = {} if given is ABSENT else given
        model = choose_model(edit.matcher, given, stored, place.shape)
        is_patch_root = edit.is_patch and not location
        if stored is UNKNOWN and not model.fields and not is_patch_root:
            if place.is_optional or (self._read_failed and (edit.is_patch or not location)):
                self.unreadable_maps.append(location)
            stored = NEW

        members = {} if stored is NEW else stored_members(edit.matcher, model, stored)
        values = self._given_members(given, model, stored, place)
        paths = paths_by_key(place.paths, {*model.fields, *members, *values}, is_open=stored is UNKNOWN)
        is_union = len(place.shape.models) > 1 and bool(model.fields and stored.members)
        is_new_variant = is_union and model is not choose_model(edit.matcher, {}, stored, place.shape)
        sends_omitted = not (is_patch_root or place.is_replaced)
        result = {}
        for name in members | values | paths:
            if not location and edit.is_set_by_server(name):
                continue
            member = members.get(name, UNKNOWN if stored is UNKNOWN else NEW)
            is_named = name in values or name in paths
            if sends_omitted and not is_named and self.keeper.is_plain(member, member_shape(model, name)):
                result[name] = member.value
                continue
            inner = self._member_place(place, model, name, paths.get(name, ()))
            if is_named:
                value = self._merge(values.get(name, ABSENT), member, inner)
            elif is_new_variant:
                value = self.keeper.keep_if_possible(member, inner.shape, inner.location)
            elif sends_omitted or (place.is_replaced and self._is_unseen(member, inner, stored)):
                value = self.keeper.keep(member, inner.shape, inner.location, is_optional=inner.is_optional)
            else:
                continue
            if value is not ABSENT:
                result[name] = value
        return result

    def _member_place(self, place: _Place, model: Model, name: str, paths: Collection[PathChange]) -> _Place:
        location = (*place.location, name)
        # A PATCH changes only the keys that it sends, so null is its way to clear one.
        is_patch_field = self._edit.is_patch and len(location) == 1
        # After a failed read, a handler that resets omitted fields would erase the record.
        is_optional = self._edit.may_be_left_out(model, location) and (is_patch_field or not self._read_failed)
        is_map_entry = name not in model.fields and not is_patch_field
        return _Place(location, member_shape(model, name), paths, is_optional, is_map_entry, place.is_replaced)

    def _given_members(self, given: dict[str, Any], model: Model, stored: Stored, place: _Place) -> dict[str, Any]:
        """The given values by their names in the body. Any other key must be the record's, and unchanged."""
        edit, is_root = self._edit, not place.location
        fields = edit.unfixed_fields(model) if is_root else model.fields
        names = {key: name for name, key in edit.matcher.match(fields, given).items()}
        values = {}
        for key, value in given.items():
            refuse_marked_key(self._argument_location((*place.location, key)))
            if key in names:
                if value is not None or not self._change.ignores_null or stored is NEW:
                    values[names[key]] = value
                continue
            shown = stored.child(key).shown
            is_extra = model.extras and key not in model.fields and not (is_root and edit.is_set_by_server(key))
            # The route itself validates a new member of a list.
            if is_extra or (place.is_replaced and key not in stored.members):
                values[key] = value
            elif not json_equal(value, shown):
                raise self._unaccepted_field_error((*place.location, key), fields, is_shown=shown is not ABSENT)
        return values

    def _is_unseen(self, member: Stored, place: _Place, parent: Stored) -> bool:
        """Whether a field that was left out of a replaced member is one that the model could not have sent.

        In a call that has `clear`, every field counts: a strict host sends null for an unchanged field, or drops it.
        """
        name = str(place.location[-1])
        if parent is UNKNOWN:
            return self._read_failed and self._edit.may_be_secret(name)
        is_hidden = member is UNKNOWN or member.has_secrets or name in self._edit.tool.withheld
        return is_hidden or self._change.ignores_null or self.keeper.is_mask(member, place.shape, place.location)

    # Lists

    def _merge_list(self, given: Any, stored: Stored, place: _Place) -> Any:
        location, shape = place.location, place.shape.items if place.shape.items.types else ANY_SHAPE
        items = stored.list_items()
        if "object" not in shape.types:
            items = [as_id(item, shape, location) if item.members else item for item in items]
        if given is ABSENT and type(stored.value) is not list:
            end_at_nothing(place.paths)
            if stored is UNKNOWN:
                raise next(iter(place.paths)).error("so also send the whole value of that list")
            return ABSENT if stored is NEW else self._merge(ABSENT, stored, place._replace(paths=()))

        mode = "replace" if place.is_replaced else self._change.list_mode
        if self._read_failed and mode != "replace":
            return self.keeper.keep(UNKNOWN, place.shape, location)
        if given is ABSENT:
            members = [Member(ABSENT, item) for item in items]
        elif mode == "replace":
            members = self._replaced_members(given, stored, items, place._replace(shape=shape))
        else:
            members = self._changed_members(given, stored, items, place._replace(shape=shape))

        difference_count = len(self.differences)
        paths = paths_by_index(place.paths, len(members))
        is_replaced = place.is_replaced or (given is not ABSENT and mode == "replace")
        result = [
            self._merge(*member, _Place((*location, index), shape, paths[index], is_replaced=is_replaced))
            for index, member in enumerate(members)
        ]
        if given is not ABSENT:
            self.differences[difference_count:] = [Difference(location, stored, given, mode)]
        return result

    def _replaced_members(self, given: list[Any], stored: Stored, items: list[Stored], place: _Place) -> list[Member]:
        if type(stored.shown) is not list:
            return [Member(member, UNKNOWN if stored is UNKNOWN else NEW) for member in given]
        stored_list = StoredList(self._edit.matcher, items, place.shape)
        members = stored_list.replaced_by(given)
        if stored.has_secrets:
            for index, member in enumerate(members):
                if member.stored is NEW and any(HIDDEN in text for text in texts_in(member.given)):
                    raise hidden_not_allowed(self._argument_location((*place.location, index)))
            at_risk = stored_list.secrets_at_risk(members, ignores_null=self._change.ignores_null)
            self.keeper.lost += [(*place.location, *path) for path in at_risk]
        return members

    def _changed_members(self, given: list[Any], stored: Stored, items: list[Stored], place: _Place) -> list[Member]:
        """The members after `lists` has added or removed the given ones."""
        at, mode = self._argument_location(place.location), self._change.list_mode
        is_empty = stored.value is None and stored.shown is None
        if not is_empty and (type(stored.shown) is not list or UNKNOWN in items):
            raise invalid_at(at, f"cannot be read, so lists={mode!r} cannot change it. Send the whole list instead")
        stored_list = StoredList(self._edit.matcher, items, place.shape)
        for index, member in enumerate(given):
            if stored_list.is_ambiguous(member):
                raise invalid_at((*at, index), "matches several different members of the stored list")
            if mode == "remove" and not stored_list.find(member):
                raise invalid_at((*at, index), "is not in the stored list. Give a member's id, or all of its fields")
        if (repeated := repeated_id(given)) is not None:
            raise invalid_at((*at, repeated), "has the same id as an earlier member. Send each member once")
        return stored_list.with_added(given) if mode == "add" else stored_list.without(given)

    # Errors

    def _argument_location(self, location: Location) -> Location:
        return (*self._edit.prefix, *location)

    def _unaccepted_field_error(self, location: Location, accepted: Collection[str], *, is_shown: bool) -> Exception:
        """The error for a field that the body lacks. A hidden field is reported as unknown, so it cannot be guessed."""
        if not is_shown and len(location) == 1 and not self._edit.prefix:
            return UnknownField(location[0])
        cause = "cannot be changed by this tool, so leave it out" if is_shown else "unknown field"
        return invalid_at(self._argument_location(location), f"{cause}; the accepted fields are {', '.join(accepted)}")
