"""Recognizes a route's own pagination, in its arguments and in the names of its response's fields."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from ..core.names import fold, name_words
from ..schema.shape import Shape
from . import vocabulary
from .signature import IN_BODY, Place, Signature

_NEXT_PAGE = re.compile(vocabulary.NEXT_PAGE_PATTERN)
_TOTAL = re.compile(vocabulary.TOTAL_PATTERN)
_POSITION = f"{vocabulary.PAGE_NUMBER_PATTERN}|{vocabulary.OFFSET_PATTERN}|{vocabulary.CURSOR_PATTERN}"
_PAGE_ARGUMENT = re.compile(f"{_POSITION}|{vocabulary.PAGE_SIZE_PATTERN}|size")

_MAX_DEPTH = 3
_MAX_FIELDS = 12
# An object with this many keys is a map of records, and not a page.
_MIN_MAP_SIZE = 50
_MAX_KEYS = 1000

Role = Literal["page", "offset", "cursor", "size", "switch"]


def is_page_argument(name: str) -> bool:
    """Whether an argument selects one of the route's pages."""
    return _PAGE_ARGUMENT.fullmatch(fold(name)) is not None


def points_to_next_page(name: str) -> bool:
    """Whether a field points to the next page, as `next_cursor` does and `total` does not."""
    return _NEXT_PAGE.fullmatch(fold(name)) is not None


def is_total(name: str) -> bool:
    return _TOTAL.fullmatch(fold(name)) is not None


def is_pagination_field(name: str) -> bool:
    """Whether a field points to the route's next page, or counts its rows."""
    return points_to_next_page(name) or is_total(name)


def pagination_fields(response: Any) -> dict[tuple[str, ...], Any]:
    """The pagination fields of a response, outside any list, by the keys that lead to them. Shallow ones come first."""
    found: dict[tuple[str, ...], Any] = {}
    level: list[tuple[tuple[str, ...], Any]] = [((), response)] if type(response) is dict else []
    for _ in range(_MAX_DEPTH):
        next_level = []
        for keys, parent in level:
            for key, value in parent.items() if len(parent) < _MAX_KEYS else ():
                if is_pagination_field(key) and type(value) is not list:
                    found[*keys, key] = value
                if type(value) is dict and len(parent) < _MIN_MAP_SIZE:
                    next_level.append(((*keys, key), value))
        level = next_level
    return dict(islice(found.items(), _MAX_FIELDS))


@dataclass(frozen=True)
class PageArgument:
    """An argument that takes part in paging, or such a field of an object in the arguments."""

    role: Role
    # The tool's argument, then the keys inside it.
    keys: tuple[str, ...]
    wire_name: str
    shape: Shape
    is_required: bool
    is_fixed: bool

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def may_be_filter(self) -> bool:
        """Whether the name could also be a filter's, as in `after=2026-07-10`."""
        return fold(self.keys[-1]) in ("after", "afterid")

    @property
    def default(self) -> Any:
        return self.shape.keyword("default")

    @property
    def minimum(self) -> int | None:
        return self._bound("minimum", "exclusiveMinimum", 1)

    @property
    def maximum(self) -> int | None:
        return self._bound("maximum", "exclusiveMaximum", -1)

    def _bound(self, inclusive: str, exclusive: str, step: int) -> int | None:
        for keyword, offset in ((inclusive, 0), (exclusive, step)):
            if type(bound := self.shape.keyword(keyword)) in (int, float):
                return int(bound) + offset
        return None

    @property
    def first(self) -> int | None:
        """The first page's number or offset, or None if the route does not declare it."""
        if self.role == "offset":
            return 1 if self.minimum == 1 else 0
        declared = (as_count(self.default), self.minimum)
        return next((number for number in declared if self.role == "page" and number in (0, 1)), None)

    def value_in(self, arguments: Mapping[str, Any]) -> Any:
        value: Any = arguments
        for key in self.keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        return None if value == "" else value

    def set_in(self, arguments: Mapping[str, Any], value: Any) -> dict[str, Any]:
        """A copy of the arguments with this value. With None, the copy is unchanged."""
        return dict(arguments) if value is None else _with_member(arguments, self.keys, value)


def _with_member(parent: Any, keys: tuple[str, ...], value: Any) -> dict[str, Any]:
    members = dict(parent) if isinstance(parent, Mapping) else {}
    return members | {keys[0]: _with_member(members.get(keys[0]), keys[1:], value) if keys[1:] else value}


def as_count(value: Any) -> int | None:
    """A whole number of 0 or more, which may be written as text. None for anything else."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is str and re.fullmatch("[0-9]{1,18}", value):
        return int(value)
    return value if type(value) is int and value >= 0 else None


@dataclass(frozen=True)
class Pagination:
    """How a route's arguments select a page."""

    # The best one to follow comes first.
    positions: tuple[PageArgument, ...] = ()
    size: PageArgument | None = None
    switches: tuple[PageArgument, ...] = ()
    # Whether some argument may select a page in a way that cannot be followed, such as `/rows/{page}`.
    has_hint: bool = False

    @property
    def has_pages(self) -> bool:
        return bool(self.positions or self.size)


def read_pagination(signature: Signature, fixed: Container[str]) -> Pagination:
    """Finds the arguments that page a route. `fixed` are the arguments that a model cannot set."""
    found = list(_page_arguments(signature, fixed))
    numbered = [argument for argument in found if argument.role in ("page", "offset")]
    # A position with a default is the one that the route uses when it gets none.
    numbered.sort(key=lambda argument: (argument.default is None and not argument.is_required, argument.role != "page"))
    cursors = [argument for argument in found if argument.role == "cursor"]
    # Beside a page number, `after` is more often a filter.
    positions = numbered + [each for each in cursors if not numbered or not each.may_be_filter]
    sizes = [argument for argument in found if argument.role == "size"]
    certain = [size for size in sizes if re.fullmatch(vocabulary.PAGE_SIZE_PATTERN, _plain(size.wire_name))]
    parents = {position.keys[:-1] for position in positions}
    likely = [size for size in sizes if size.keys[:-1] in parents and (size.is_required or size.default is not None)]
    switches = tuple(argument for argument in found if argument.role == "switch" and not argument.is_fixed)
    return Pagination(tuple(positions), next(iter(certain + likely), None), switches, has_page_hint(signature))


def has_page_hint(signature: Signature) -> bool:
    names = (argument.wire_name for argument in signature.arguments)
    return any(is_page_argument(name) or fold(name) in vocabulary.PAGE_HINT_NAMES for name in names)


def _page_arguments(signature: Signature, fixed: Container[str]) -> Iterator[PageArgument]:
    pending: list[tuple[tuple[str, ...], str, Shape, bool, bool]] = []
    for name, argument in signature.by_tool_name.items():
        if argument.place not in (Place.PATH, Place.HEADER):
            has_fields = argument.place in (*IN_BODY, Place.WHOLE_QUERY) or argument.style is not None
            pending.append(((name,), argument.wire_name, signature.shapes[name], argument.required, has_fields))
    for keys, wire_name, shape, is_required, has_fields in pending:
        if role := _role(wire_name, shape):
            yield PageArgument(role, keys, wire_name, shape, is_required, keys[0] in fixed)
        elif has_fields and len(keys) < _MAX_DEPTH:
            for key, field in shape.fields.items():
                pending.append(((*keys, key), key, field, key not in shape.optional, True))


def _role(wire_name: str, shape: Shape) -> Role | None:
    name, types = _plain(wire_name), shape.types
    is_number = not types.isdisjoint(("integer", "number")) or as_count(shape.keyword("default")) is not None
    is_scalar = is_number or ("string" in types and shape.keyword("format") not in ("date", "date-time"))
    if re.fullmatch(vocabulary.PAGE_NUMBER_PATTERN, name) and is_scalar:
        return "page" if is_number else "cursor"
    if re.fullmatch(vocabulary.OFFSET_PATTERN, name) and is_scalar:
        return "offset" if is_number else "cursor"
    if re.fullmatch(vocabulary.CURSOR_PATTERN, name) and is_scalar:
        return "cursor"
    if re.fullmatch(f"{vocabulary.PAGE_SIZE_PATTERN}|{vocabulary.AMBIGUOUS_SIZE_PATTERN}", name) and is_number:
        return "size"
    is_boolean = types - {"null"} == {"boolean"} or shape.keyword("default") is False
    return "switch" if is_boolean and not vocabulary.SWITCH_WORDS.isdisjoint(name_words(wire_name)[:1]) else None


def _plain(wire_name: str) -> str:
    """Reads `page[size]` and `$skip` as `pagesize` and `skip`."""
    return re.sub(r"[\W_]", "", wire_name).lower()
