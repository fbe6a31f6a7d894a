"""The heuristics of `check`, which guess what a route does from its English names and its declared responses."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from fastapi.routing import APIRoute
from starlette.responses import FileResponse, Response

from ..compat import fastapi as fastapi_compat
from ..core.headers import is_item_stream, is_json, media_type_of
from ..core.names import name_words
from ..routes import vocabulary
from ..routes.effects import path_segments
from ..routes.marks import endpoint_of
from ..routes.operation import Operation
from ..schema.choices import choices_of, types_of
from ..schema.walk import Schema


def looks_like_read(operation: Operation) -> bool:
    """Whether a POST's function name and path suggest that it only reads."""
    if operation.method != "POST" or operation.effect != "action" or operation.route.status_code in (201, 202, 204):
        return False
    name, path = name_words(operation.function_name), operation.path
    segments = path_segments(path)
    ending = segments[-1] if segments else []
    if vocabulary.WRITE_WORDS.intersection(name + ending):
        return False
    # The last word is not a read verb in `/messages/{id}/read`, which marks a message, or in `/list/{id}`.
    ending_is_not_verb = ending == ["read"] or path.rstrip("/").endswith("}")
    verbs = {_leading_verb(name)}
    if not ending_is_not_verb:
        verbs.add(_leading_verb(ending))
    last_words = name[-1:] + ending[-1:]
    has_read_verb = bool(verbs & (vocabulary.READ_VERBS | vocabulary.READ_WORDS))
    return has_read_verb or bool(vocabulary.READ_WORDS.intersection(last_words))


def is_vague_title(title: str) -> bool:
    return vocabulary.VAGUE_WORDS.issuperset(name_words(title))


def _leading_verb(words: list[str]) -> str | None:
    return next((word for word in words if word not in vocabulary.WORDS_BEFORE_VERB), None)


def is_list_result(result: Schema) -> bool:
    """Whether a result is a list, or a page or wrapper around a list. A record with a list field does not count."""
    definitions = result.get("$defs", {})
    for node in choices_of(result, definitions):
        fields = node.get("properties", {})
        lists = {name for name, field in fields.items() if types_of(field, definitions) - {"null"} == {"array"}}
        is_page = len(fields) == 1 or any(vocabulary.PAGE_WORDS.intersection(name_words(name)) for name in fields)
        if node.get("type") == "array" or lists & vocabulary.PAGE_ROWS_KEYS or (lists and is_page):
            return True
    return False


def declares_status(route: APIRoute, status: int) -> bool:
    return route.status_code == status or any(code == str(status) for code, _ in _documented_responses(route))


def non_json_media_types(route: APIRoute) -> list[str]:
    """Returns the media types of the route's successful responses, except JSON and streams of JSON."""
    classes = list(_response_classes(route)) if route.status_code != 204 else []
    declared = [response_class.media_type for response_class in classes if response_class.media_type]
    for code, response in _documented_responses(route):
        if code[0] == "2":
            declared += response.get("content", ())
    media_types = map(media_type_of, declared)
    others = {media_type for media_type in media_types if not is_json(media_type) and not is_item_stream(media_type)}
    if not others and any(issubclass(response_class, FileResponse) for response_class in classes):
        return ["a file"]
    return sorted(others)


def _documented_responses(route: APIRoute) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yields the status code and description of each response in `responses=` and `openapi_extra=`."""
    for responses in (route.responses, (route.openapi_extra or {}).get("responses", {})):
        yield from ((str(code), response) for code, response in responses.items())


def _response_classes(route: APIRoute) -> Iterator[type[Response]]:
    returned = fastapi_compat.return_annotation_of(endpoint_of(route))
    for candidate in (fastapi_compat.response_class_of(route), returned, *get_args(returned)):
        if inspect.isclass(candidate) and issubclass(candidate, Response):
            yield candidate
