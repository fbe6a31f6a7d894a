"""Describes the fields of a redacted result for the view: each one's label, and how to write its numbers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any

from ....core.names import name_words
from ....routes import vocabulary
from ....routes.aliases import field_names, models_in, nested_types
from ....routes.operation import Operation
from ....schema.shape import Shape
from ....values.paths import split_path
from ....values.table import Table
from ...labels import field_label, name_as_words
from ...query.pick import Pick, Total

# Has `key` and `label`. It may have `format`, `role`, and the `fields` of the objects under that key.
Field = dict[str, Any]

_MAX_DEPTH = 8
_MAX_NAME_LENGTH = 80
_NAME = re.compile(r"_?[a-z]+[0-9]?(?:(?:_[a-z]+|[A-Z][A-Za-z]*)[0-9]?)*|(?:[A-Z][a-z]+)+")
_TOTAL_WORDS = {"count": "Count of", "sum": "Sum of", "min": "Lowest", "max": "Highest", "mean": "Average"}


def describe_fields(values: Sequence[Any], shape: Shape, depth: int = 0) -> list[Field]:
    """The fields that these values have. A list stands for its members."""
    if depth > _MAX_DEPTH:
        return []
    if lists := [value for value in values if type(value) is list]:
        return describe_fields(list(chain.from_iterable(lists)), shape.items, depth + 1)
    objects = [value for value in values if type(value) is dict]
    nested: dict[str, list[Any]] = {}
    for members in objects:
        for key, member in members.items():
            if type(member) in (dict, list):
                nested.setdefault(key, []).append(member)
    fields = []
    for key in dict.fromkeys(chain.from_iterable(objects)):
        field = _describe(key, shape)
        if key in nested:
            field["fields"] = describe_fields(nested[key], shape.member(key), depth + 1)
        fields.append(field)
    return fields


def describe_columns(table: Table) -> list[Field]:
    """The columns of a CSV table. All its cells are text, so a cell that spells a number is taken for one."""
    # With semicolons, 1.250 may mean more than a thousand, so the cells stay as they were written.
    default = "text" if table.delimiter == ";" else "number"
    return [
        {"key": name, "label": _undeclared_label(name), "format": _named_format(name) or default}
        for name in table.columns
    ]


def describe_groups(pick: Pick, row: Shape) -> list[Field]:
    """The keys and totals of a query's groups. `row` is the shape of the rows that were grouped."""
    keys = [_describe_path(path, row) | {"key": path, "role": "group"} for path in pick.group_by]
    return keys + [_describe_total(total, row) for total in pick.totals]


def _describe_total(total: Total, row: Shape) -> Field:
    operands = [_describe_path(path, row) for path in total.fields]
    subject = " minus ".join(_in_sentence(operand["label"]) for operand in operands)
    label = f"{_TOTAL_WORDS[total.op]} {subject}" if subject else "Count"
    field = {"key": total.name, "label": label, "role": "total"}
    if total.op == "mean":
        field["format"] = "mean"
    elif total.op in ("min", "max") and len(operands) == 1 and "format" in operands[0]:
        field["format"] = operands[0]["format"]
    return field


def _in_sentence(label: str) -> str:
    return label[:1].lower() + label[1:] if label[1:2].islower() else label


def _describe_path(path: str, shape: Shape) -> Field:
    field, labels = Field(), []
    for key in split_path(path):
        parent = shape if "object" in shape.types else shape.items
        field, shape = _describe(key, parent), parent.member(key)
        labels.append(field["label"])
    return field | {"label": " / ".join(labels) or "Value"}


def _describe(key: str, parent: Shape) -> Field:
    if key in parent.fields:
        label, number_format = _declared(key, parent.fields[key])
    elif parent.map_values and not parent.map_values.is_free:
        # A map's keys are data.
        label, number_format = key, None
    else:
        label, number_format = _undeclared_label(key), _named_format(key)
    return {"key": key, "label": label} | ({"format": number_format} if number_format else {})


@lru_cache(maxsize=4096)
def _declared(key: str, shape: Shape) -> tuple[str, str | None]:
    label = field_label(key, shape)
    if shape.values or _named_format(label) == "code":
        return label, "code"
    return label, _named_format(key)


def _undeclared_label(key: str) -> str:
    """A key such as `SKU-12` or `ann@example.com` is data, and stays as it is."""
    return name_as_words(key) if len(key) < _MAX_NAME_LENGTH and _NAME.fullmatch(key) else key


def _named_format(name: str) -> str | None:
    """`code` is a number that gets no separators. `time` is a number that may be Unix time."""
    words = name_words(name) or [""]
    if words[-1] in vocabulary.CODE_LAST_WORDS or words[0] in vocabulary.CODE_FIRST_WORDS:
        return "code"
    return "time" if re.fullmatch(vocabulary.UNIX_TIME_PATTERN, " ".join(words)) else None


def walk_fields(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        yield field
        yield from walk_fields(field.get("fields", ()))


@lru_cache(maxsize=1024)
def decimal_names(operation: Operation) -> frozenset[str]:
    """The names of the response's Decimal fields. JSON has them as strings, and their schema says no more."""
    fields = (field for model in models_in(operation.route.response_model) for field in model.items())
    decimals = (field_names(name, field) for name, field in fields if Decimal in nested_types(field.annotation))
    return frozenset(chain.from_iterable(decimals))
