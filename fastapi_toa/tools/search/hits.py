"""Builds the result of `search_tools`. A hit says enough to call its tool, and spends its bytes on what differs."""

import json
import re
from typing import Any, NamedTuple

from ...core import jsontext
from ...core.problems import excerpt
from ...routes.names import is_vague
from ...schema.shape import Shape
from ...schema.walk import Schema
from ..catalog.definition import Definition
from .outline import argument_type, result_outline
from .selection import Selection
from .words import adds_words

# A hit among the first few, or a search's best, is shown in full.
_FULL_HITS = 3
# A later hit with more arguments than this gives only the required ones.
_MAX_BRIEF_ARGUMENTS = 12
_MAX_RETURNS_LENGTH = 700
_MAX_VALUE_LENGTH = 40
# The start of a docstring's section that is written for programmers.
_SECTION = re.compile(
    r"^\s*(?:(?:Args|Arguments|Parameters|Returns|Raises|Yields)\b:?\s*$|:(?:param|return|raise))", re.MULTILINE
)


class _Lengths(NamedTuple):
    """The most characters for each text in a hit."""

    summary: int
    type: int
    description: int


_FULL = _Lengths(summary=200, type=500, description=120)
_BRIEF = _Lengths(summary=100, type=100, description=50)


def search_result(selection: Selection, page_bytes: int, *, has_several: bool) -> dict[str, Any]:
    """Fits the hits in a page. Later hits go first. If a search's best still does not fit, it loses its details."""
    full_count = max(_FULL_HITS, selection.best_count)
    hits = [_hit(definition, is_full=index < full_count) for index, definition in enumerate(selection.hits)]
    result: dict[str, Any] = {"tools": hits}
    if has_several and selection.unmatched:
        result["no_match"] = [excerpt(search.text) for search in selection.unmatched]
    sizes = [len(jsontext.encode(hit)) + 1 for hit in hits]
    room = page_bytes - len(jsontext.encode(result | {"tools": []}))
    while sum(sizes) > room and len(hits) > selection.best_count:
        del hits[-1], sizes[-1]
    for index in sorted(range(len(hits)), key=sizes.__getitem__, reverse=True):
        if sum(sizes) > room:
            hits[index] = _bare_hit(selection.hits[index])
            sizes[index] = len(jsontext.encode(hits[index])) + 1
    return result


def _hit(definition: Definition, *, is_full: bool) -> dict[str, Any]:
    lengths, schema = _FULL if is_full else _BRIEF, definition.input_schema
    hit: dict[str, Any] = {"name": definition.name}
    if summary := _summary(definition):
        hit["summary"] = excerpt(summary, lengths.summary)
    hit["read_only"] = definition.operation.read_only
    names, required = _argument_names(definition), schema.get("required", ())
    shown = names if is_full or len(names) <= _MAX_BRIEF_ARGUMENTS else [name for name in names if name in required]
    hit["arguments"] = {name: _argument(name, schema, lengths) for name in shown}
    if len(shown) < len(names):
        hit["more_arguments"] = len(names) - len(shown)
    if definition.edit_reader:
        hit["edit"] = True
    if definition.write_note:
        hit["note"] = definition.write_note
    if is_full and definition.operation.read_only and (returns := _returns(definition)):
        hit["returns"] = returns
    return hit


def _returns(definition: Definition) -> str:
    """The names in a read's result. Empty if they are not known."""
    output = definition.operation.output
    is_certain = output.model_schema is None
    if not is_certain and definition.redaction.hider:
        return ""
    schema = output.model_schema or definition.output.result_schema
    outline = result_outline(Shape([schema], schema.get("$defs", {})), _MAX_RETURNS_LENGTH)
    return outline if is_certain or not outline else f"{outline}, unless the app wraps it"


def _bare_hit(definition: Definition) -> dict[str, Any]:
    hit = {"name": definition.name, "read_only": definition.operation.read_only, "arguments": {}}
    return hit | {"more_arguments": len(_argument_names(definition))}


def _argument_names(definition: Definition) -> list[str]:
    """The tool's arguments, without those that `call_read_tool` and `call_write_tool` explain for every tool."""
    explained = set(definition.result_arguments)
    if definition.edit and definition.edit_reader:
        explained.update(name for name, option in definition.edit.options.items() if name == option)
    return [name for name in definition.input_schema["properties"] if name not in explained]


def _argument(name: str, schema: Schema, lengths: _Lengths) -> str:
    """An argument in a few words, such as `integer, required. In cents`."""
    declared = schema["properties"][name]
    shape = Shape([declared], schema.get("$defs", {}))
    parts = [argument_type(shape, lengths.type)]
    default, pattern = declared.get("default"), shape.keyword("pattern")
    if name in schema.get("required", ()):
        parts.append("required")
    elif default or type(default) in (int, float):
        parts.append(f"default {_short_json(default)}")
    if pattern and len(pattern) <= _MAX_VALUE_LENGTH:
        parts.append(f"matching {pattern}")
    if type(examples := shape.keyword("examples")) is list and examples:
        parts.append(f"such as {_short_json(examples[0])}")
    description = " ".join(str(declared.get("description", "")).split())
    if adds_words(description, name):
        return f"{', '.join(parts)}. {excerpt(description, lengths.description)}"
    return ", ".join(parts)


def _short_json(value: Any) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False), _MAX_VALUE_LENGTH)


def _summary(definition: Definition) -> str:
    """The title and the start of the description, each only if it adds a word. May be empty."""
    name, prose = definition.name, _SECTION.split(definition.description.removesuffix(definition.added_description))[0]
    paragraphs = [" ".join(text.split()) for text in prose.split("\n\n") if adds_words(text, name)]
    # A write's later paragraphs often say what else it does.
    text = " ".join(paragraphs[:1] if definition.operation.read_only else paragraphs)
    title = definition.title if adds_words(definition.title, f"{name} {text}") else ""
    summary = ": ".join(filter(None, (title, text)))
    if is_vague(f"{name} {summary}"):
        return f"{summary or definition.title} ({definition.operation})"
    return summary
