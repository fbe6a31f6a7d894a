"""What `check` makes of a route from its English names and its declared responses. Each answer is a guess."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from fastapi.routing import APIRoute
from starlette.responses import FileResponse, Response

from ..compat import fastapi as fastapi_compat
from ..core.headers import is_item_stream, is_json, media_type_of
from ..core.names import name_words
from ..routes import vocabulary
from ..routes.marks import endpoint_of
from ..schema.choices import choices_of, types_of
from ..schema.walk import Schema


def is_a_read(function: str, path: str) -> bool:
    name = name_words(function)
    # The colon is that of `/orders:search`.
    literals = [part for part in re.split("[/:]", re.sub(r"\{.*?\}", "", path)) if part]
    ending = name_words(literals[-1]) if literals else []
    if vocabulary.WRITE_WORDS.intersection(name + ending):
        return False
    # `/messages/{id}/read` marks one as read, and `/list/{id}` names a thing.
    is_no_verb = ending == ["read"] or path.rstrip("/").endswith("}")
    verbs = {_verb_of(name), None if is_no_verb else _verb_of(ending)}
    return bool(
        verbs & (vocabulary.READ_VERBS | vocabulary.READ_WORDS)
        or vocabulary.READ_WORDS.intersection(name[-1:] + ending[-1:])
    )


def says_nothing(title: str) -> bool:
    return vocabulary.VAGUE_WORDS.issuperset(name_words(title))


def _verb_of(words: list[str]) -> str | None:
    return next((word for word in words if word not in vocabulary.WORDS_BEFORE_VERB), None)


def is_a_list(result: Schema) -> bool:
    """Whether a result is a list, or a page or a wrapper around one. A record that has a list is neither."""
    definitions = result.get("$defs", {})
    for node in choices_of(result, definitions):
        fields = node.get("properties", {})
        lists = {name for name, field in fields.items() if types_of(field, definitions) - {"null"} == {"array"}}
        is_page = len(fields) == 1 or any(vocabulary.PAGE_WORDS.intersection(name_words(name)) for name in fields)
        if node.get("type") == "array" or lists & vocabulary.PAGE_ROWS_KEYS or (lists and is_page):
            return True
    return False


def may_answer(route: APIRoute, status: int) -> bool:
    return route.status_code == status or any(code == str(status) for code, _ in _documented(route))


def beside_json(route: APIRoute) -> list[str]:
    """The kinds of success that are neither JSON nor a stream of it."""
    classes = list(_response_classes(route)) if route.status_code != 204 else []
    media_types = [each.media_type for each in classes if each.media_type]
    media_types += (name for code, each in _documented(route) if code[0] == "2" for name in each.get("content", ()))
    others = {each for each in map(media_type_of, media_types) if not is_json(each) and not is_item_stream(each)}
    if not others and any(issubclass(each, FileResponse) for each in classes):
        return ["a file"]
    return sorted(others)


def _documented(route: APIRoute) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for responses in (route.responses, (route.openapi_extra or {}).get("responses", {})):
        yield from ((str(code), each) for code, each in responses.items())


def _response_classes(route: APIRoute) -> Iterator[type[Response]]:
    returned = fastapi_compat.return_annotation_of(endpoint_of(route))
    for each in (fastapi_compat.response_class_of(route), returned, *get_args(returned)):
        if inspect.isclass(each) and issubclass(each, Response):
            yield each
