"""Puts each argument in the part of the request where its route reads it. FastAPI validates the values."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import jsontext
from ..core.problems import Header, Problem, argument_error, excerpt, invalid_argument, invalid_arguments
from ..routes.operation import Operation
from ..routes.signature import IN_BODY, WHOLE_PLACES, Argument, Place, Signature
from ..schema.walk import ANY_TYPE
from .encoding import Content, Pairs, as_pairs, as_text, count_values, encode_body

ENCODED_BODY = ""

_HEADER_VALUE = re.compile(r"[\t\x20-\x7e\xa0-\xff]*")
# The limit for the path, query and headers together.
_MAX_HEAD_CHARS = 64 * 1024


@dataclass(slots=True)
class RequestParts:
    """The parts of a request that come from a call's arguments."""

    path: str = ""
    query: list[tuple[str, str]] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)
    content: Content | None = None


def build_parts(operation: Operation, given: dict[str, Any] | list[Any], *, as_tool: bool) -> RequestParts:
    """Builds a request from arguments. Raises a Problem for an argument that is unknown or cannot be encoded.

    An edit passes its body already encoded, as a `Content` under the key `ENCODED_BODY`.
    """
    signature = operation.signature
    parts = RequestParts()
    variables: dict[str, str] = {}
    fields: dict[str, Any] = {}
    whole_body = None
    count = 0
    if as_tool and type(given) is dict and type(given.get(ENCODED_BODY)) is Content:
        given = dict(given)
        parts.content = given.pop(ENCODED_BODY)
    for name, argument, value in _match_arguments(signature, given, as_tool):
        if isinstance(value, (list, dict)) and argument.place not in IN_BODY:
            # Each value takes at least two characters, so a very long list can be refused before encoding it.
            count += count_values(value, levels=2)
            if count > _MAX_HEAD_CHARS // 2:
                raise _head_too_long()
        match argument.place:
            case Place.PATH:
                may_span = argument.wire_name in operation.spanning_variables
                variables[argument.wire_name] = _path_variable(name, value, argument, may_span)
            case Place.QUERY:
                parts.query += _query_pairs(name, argument.wire_name, value, argument, operation)
            case Place.WHOLE_QUERY:
                parts.query += _whole_query_pairs(name, value, argument, operation, as_tool)
            case Place.HEADER:
                parts.headers += _header_lines(name, argument, value)
            case Place.FIELD:
                fields[argument.wire_name] = value
            case Place.WHOLE_BODY:
                whole_body = name, value
    # A server would refuse such a request in REST. Each item of a list repeats the name, so count every pair.
    length = 0
    for key, text in (*variables.items(), *parts.query, *parts.headers):
        length += len(key) + len(text) + 2
    if length > _MAX_HEAD_CHARS:
        raise _head_too_long()
    parts.path = _build_path(operation, variables)
    if whole_body and fields:
        raise invalid_argument(whole_body[0], "give either the whole body or its separate fields, not both")
    if whole_body:
        parts.content = encode_body(signature, *whole_body)
    elif fields or (signature.body and signature.body.flat and signature.body.required and not parts.content):
        parts.content = encode_body(signature, None, fields)
    return parts


def unknown_arguments(names: Sequence[str], accepted: Collection[str]) -> Problem:
    message = f"unknown argument; {_describe_accepted(accepted)}"
    return invalid_arguments([argument_error(excerpt(name), message) for name in names[:10]])


def _head_too_long() -> Problem:
    return Problem(414, f"The arguments for the path, query and headers are over {_MAX_HEAD_CHARS} characters.")


def _match_arguments(
    signature: Signature, given: dict[str, Any] | list[Any], as_tool: bool
) -> list[tuple[str, Argument, Any]]:
    named = signature.arguments_by_name(as_tool=as_tool)
    if isinstance(given, list):
        if len(given) > len(named):
            raise invalid_argument(
                "params", f"{len(given)} values were given; {_describe_accepted(named)}, in that order"
            )
        given = dict(zip(named, given, strict=False))
    if jsontext.why_invalid(given):
        causes = ((name, jsontext.why_invalid({name: value})) for name, value in given.items())
        raise invalid_arguments([argument_error(excerpt(name), cause) for name, cause in causes if cause])
    matched, unknown = [], []
    for name, value in given.items():
        if argument := named.get(name) or _undeclared_argument(signature, name, as_tool):
            matched.append((name, argument, value))
        else:
            unknown.append(name)
    if unknown:
        raise unknown_arguments(unknown, named)
    return matched


def _undeclared_argument(signature: Signature, name: str, as_tool: bool) -> Argument | None:
    if name in WHOLE_PLACES and not as_tool:
        return Argument(name, WHOLE_PLACES[name], "", {})
    # A tool renames `page[size]` to `page_size`. The original name must not then be accepted as an extra field.
    if signature.body and signature.body.extras is not False and name not in signature.by_name:
        return Argument(name, Place.FIELD, name, {}, types=ANY_TYPE)
    return None


def _describe_accepted(named: Collection[str]) -> str:
    return f"the accepted arguments are {', '.join(named)}" if named else "no arguments are accepted"


def _path_variable(name: str, value: Any, argument: Argument, may_span: bool) -> str:
    if argument.style:
        text = "".join(text for _, text in as_pairs(name, argument.wire_name, value, argument))
    else:
        text = "" if value is None or isinstance(value, (list, dict)) else as_text(name, value, argument)
    if not text:
        raise invalid_argument(name, "must be a number or a non-empty string")
    if "/" in text and not may_span:
        raise invalid_argument(name, "must not contain '/'")
    if "." in text and not {".", ".."}.isdisjoint(text.split("/")):
        raise invalid_argument(name, "must not be '.' or '..', or contain either as a path segment")
    return text


def _build_path(operation: Operation, variables: dict[str, str]) -> str:
    names = operation.path_variables
    if not names:
        return operation.path
    if len(variables) < len(names):
        raise invalid_arguments([argument_error(name, "Field required") for name in names if name not in variables])
    path = operation.fill_path(variables)
    # Matching the path again catches a value that a converter rejects, or that runs into the next variable.
    read_back = operation.pattern.fullmatch(path)
    if read_back is None or read_back.groupdict() != variables:
        message = f"does not match the path {operation.node.template}"
        raise invalid_arguments([argument_error(name, message) for name in names])
    return path


def _query_pairs(name: str, key: str, value: Any, declared: Argument | None, operation: Operation) -> Pairs:
    taken = {*operation.signature.query, *operation.credential_keys} if isinstance(value, dict) else ()
    return as_pairs(name, key, value, declared, taken)


def _whole_query_pairs(name: str, query: Any, argument: Argument, operation: Operation, as_tool: bool) -> Pairs:
    if query is None:
        return []
    if not isinstance(query, dict):
        raise invalid_argument(name, "must be an object")
    known = operation.signature.query
    pairs = []
    for key, value in query.items():
        if key in operation.credential_keys:
            raise invalid_argument(name, f"{key} is a credential; put it in the URL of this request")
        if as_tool and key not in known:
            raise invalid_argument(name, f"{excerpt(key)} is unknown; {_describe_accepted(known)}")
        declared = known.get(key)
        # A procedure that passes the whole `query` may repeat any parameter, as a URL may.
        if declared and not declared.style and not argument.schema:
            declared = None
        pairs += _query_pairs(name, key, value, declared, operation)
    return pairs


def _header_lines(name: str, argument: Argument, value: Any) -> list[Header]:
    texts = [text for _, text in as_pairs(name, "", value, argument)]
    if not all(map(_HEADER_VALUE.fullmatch, texts)):
        raise invalid_argument(name, "contains a character that is not allowed in a header")
    return [(argument.wire_name.lower().encode(), text.strip().encode("latin-1")) for text in texts]
