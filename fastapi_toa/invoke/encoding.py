"""Encodes JSON values for a request: as text in the style that a route declares, or as a body."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import urlencode

import httpx2

from ..core import jsontext
from ..core.problems import Problem, excerpt, invalid_argument
from ..routes.signature import FILE, Argument, Body, Signature, Style

Pairs = list[tuple[str, str]]

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_EXPLODED_SEPARATORS = {"simple": ",", "label": ".", "matrix": ";"}
MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[\x20-\x7e]*)?", re.ASCII)
_PART_OVERHEAD = 100
_MAX_FORM_OVERHEAD = 1024 * 1024
_MAX_FORM_PARTS = _MAX_FORM_OVERHEAD // _PART_OVERHEAD


class Content(NamedTuple):
    """An encoded request body."""

    content_type: str
    data: bytes


class Joined(str):
    """Several values joined into one string. Its commas are separators, so they are not escaped in a URL."""


def as_pairs(name: str, key: str, value: Any, declared: Argument | None, taken: Collection[str] = ()) -> Pairs:
    """Encodes a value as key and text pairs for a path, query, header or form.

    `name` is the caller's name for the argument, and `key` is the route's. An object's members may not use the keys in
    `taken`.
    """
    if declared is None or declared.style is None or value is None:
        return [(key, text) for text in _texts(name, value, declared)]
    style = declared.style
    if style.name == "json":
        return [(key, jsontext.encode(value).decode())]
    if isinstance(value, dict) and "object" in declared.types:
        return _object_pairs(name, key, value, style, taken)
    texts = _texts(name, value, declared)
    if not texts or style.name == "deepObject" or (style.explode and style.name not in _EXPLODED_SEPARATORS):
        return [(key, text) for text in texts]
    if isinstance(value, list):
        _check_separable(name, texts, _separator(style))
    if style.name == "matrix" and style.explode:
        texts = [f"{key}={text}" for text in texts]
    return [(key, _joined(key, texts, style))]


def as_text(name: str, value: Any, declared: Argument | None) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, float):
        return str(value)
    # Parsing has already turned a version such as 1.10 into 1.1.
    if declared and declared.types <= {"string", "null"}:
        raise invalid_argument(name, "must be a string, so put it in quotes")
    # Write no exponent, since Starlette's float converter does not match one.
    return format(Decimal(repr(value)), "f")


def _as_list(name: str, value: Any, declared: Argument | None) -> list[Any]:
    if not isinstance(value, list):
        return [] if value is None else [value]
    # A route that expects one value would quietly take the last.
    if declared and "array" not in declared.types:
        raise invalid_argument(name, "takes one value, not a list")
    # The route would get its default, and for a filter that often means everything.
    if not value and not (declared and declared.schema.get("default") == []):
        raise invalid_argument(name, "is an empty list, which a URL or form cannot carry; leave it out for the default")
    return value


def count_values(value: Any, levels: int = 1) -> int:
    """Counts the strings that a value would encode to, without encoding it. Objects are opened `levels` deep."""
    if isinstance(value, dict) and levels:
        return sum([count_values(member, levels - 1) for member in value.values()])
    return len(value) if isinstance(value, list) else 1


def _texts(name: str, value: Any, declared: Argument | None) -> list[str]:
    members = _as_list(name, value, declared)
    if any(member is None or isinstance(member, list | dict) for member in members):
        raise invalid_argument(name, "must be text, a number or a boolean, or a flat list of them")
    return [as_text(name, member, declared) for member in members]


def _object_pairs(name: str, key: str, value: dict[str, Any], style: Style, taken: Collection[str]) -> Pairs:
    if any(isinstance(member, dict) for member in value.values()):
        raise invalid_argument(name, "must be a flat object, with no object inside it")
    pairs = [(part, text) for part, member in value.items() for text in _texts(name, member, None)]
    if style.name == "deepObject":
        _check_separable(name, value, "[]")
        pairs = [(f"{key}[{part}]", text) for part, text in pairs]
    elif not style.explode or style.name in _EXPLODED_SEPARATORS:
        return _object_in_one_text(name, key, pairs, style)
    elif style.keys is not None and (unknown := value.keys() - style.keys):
        raise invalid_argument(
            name, f"has no key {excerpt(min(unknown))}; its keys are {', '.join(sorted(style.keys))}"
        )
    # Each pair is now a separate parameter, which could replace another argument or a credential.
    for part, _ in pairs:
        if part != key and part in taken:
            raise invalid_argument(name, f"may not set {excerpt(part)}")
    return pairs


def _object_in_one_text(name: str, key: str, pairs: Pairs, style: Style) -> Pairs:
    if len(dict(pairs)) < len(pairs):
        raise invalid_argument(name, "must be a flat object, with one value for each key")
    texts = [text for pair in pairs for text in pair]
    _check_separable(name, texts, _separator(style))
    if style.explode:
        _check_separable(name, dict(pairs), "=")
        texts = [f"{part}={text}" for part, text in pairs]
    return [(key, _joined(key, texts, style))] if texts else []


def _separator(style: Style) -> str:
    return _EXPLODED_SEPARATORS[style.name] if style.explode else _SEPARATORS.get(style.name, ",")


def _joined(key: str, texts: list[str], style: Style) -> Joined:
    prefix = {"label": ".", "matrix": ";" if style.explode else f";{key}="}.get(style.name, "")
    return Joined(prefix + _separator(style).join(texts))


def _check_separable(name: str, texts: Collection[str], separators: str) -> None:
    """Raises if a text contains a separator. Escaping would not help: Starlette decodes before the route splits."""
    for separator in separators:
        if any(separator in text for text in texts):
            raise invalid_argument(
                name, f"has a member that contains {separator!r}, which this route reads as a separator"
            )


def body_for(body: Body, value: Any) -> Body:
    """Chooses the body for this value. A route that takes JSON or a form gets the form if a file is sent."""
    if not body.upload or not isinstance(value, dict):
        return body
    for key, member in value.items():
        declared = body.upload.fields.get(key)
        if declared is None:
            continue
        if key in body.upload_only and member is not None:
            return body.upload
        first = member[0] if isinstance(member, list) and member else member
        if declared.only_files and is_file_object(first):
            return body.upload
    return body


def encode_body(signature: Signature, name: str | None, value: Any) -> Content | None:
    """Encodes a request body. `name` is the argument that has the whole body, or None if `value` has its fields."""
    body = signature.body and body_for(signature.body, value)
    if body is None and is_file_object(value) and "content_type" in value:
        return _decode_file("body", value, "")
    if body is None or body.encoding == "json":
        return Content(body.media_type if body else "application/json", jsontext.encode(value))
    if value is None:
        return None
    if body.encoding == "form":
        if not isinstance(value, dict):
            raise invalid_argument(str(name), "must be an object of form fields")
        return _encode_form(body, name, value)
    if body.encoding == "bytes":
        return _decode_file(str(name), value, body.media_type)
    if not isinstance(value, str):
        raise invalid_argument(str(name), f"must be a string of {body.media_type}")
    return Content(body.media_type, value.encode())


def _encode_form(body: Body, body_argument: str | None, fields: dict[str, Any]) -> Content:
    multipart = body.media_type == "multipart/form-data"
    if sum(_count_parts(body.fields.get(key), value) for key, value in fields.items()) > _MAX_FORM_PARTS:
        raise _form_too_large()
    parts: list[tuple[str, Any]] = []
    for key, value in fields.items():
        declared, name = body.fields.get(key), body_argument or key
        if declared and declared.is_styled_text:
            parts += [(part, (None, text.encode())) for part, text in as_pairs(name, key, value, declared, body.fields)]
        else:
            parts += [
                (key, _form_part(name, member, declared, multipart)) for member in _as_list(name, value, declared)
            ]
    # Each member of a list repeats its name, so a small request could ask for an enormous form.
    if sum(len(key) + _PART_OVERHEAD for key, _ in parts) > _MAX_FORM_OVERHEAD:
        raise _form_too_large()
    if not multipart or not parts:
        pairs = [(key, part[1]) for key, part in parts]
        return Content("application/x-www-form-urlencoded", urlencode(pairs).encode())
    request = httpx2.Request("POST", "/", files=parts)
    return Content(request.headers["content-type"], request.read())


def _count_parts(declared: Argument | None, value: Any) -> int:
    return count_values(value, levels=1 if declared and declared.style else 0)


def _form_too_large() -> Problem:
    return Problem(413, "The form has too many fields, or names that are too long.", code="request_too_large")


def _form_part(name: str, value: Any, declared: Argument | None, multipart: bool) -> tuple[Any, ...]:
    # `bytes = File()` would accept any text, such as a file's path, as the content.
    if (declared and declared.only_files) or (multipart and is_file_object(value)):
        content = _decode_file(name, value, "application/octet-stream")
        return value.get("filename") or "file", content.data, content.content_type
    is_scalar = isinstance(value, str | int | float)
    return None, as_text(name, value, declared).encode() if is_scalar else jsontext.encode(value)


def is_file_object(value: Any) -> bool:
    """Whether a JSON value has the form in which a caller sends a file."""
    return isinstance(value, dict) and "base64" in value and value.keys() <= FILE["properties"].keys()


def _decode_file(name: str, value: Any, default_type: str) -> Content:
    if not is_file_object(value) or not all(isinstance(member, str | None) for member in value.values()):
        raise invalid_argument(name, 'must be a file: {"filename": ..., "content_type": ..., "base64": ...}')
    content_type = value.get("content_type") or default_type
    if not MEDIA_TYPE.fullmatch(content_type):
        raise invalid_argument(name, "has a content_type that is not a media type, such as image/png")
    try:
        # The `base64` command wraps its lines.
        return Content(content_type, base64.b64decode("".join(value["base64"].split()), validate=True))
    except (ValueError, AttributeError):
        raise invalid_argument(name, "has content that is not valid base64") from None
