"""Reads JSON-RPC 2.0 requests, and writes responses. This is the only module that imports jsonrpcserver.

jsonrpcserver's codes and response types write every error. Its dispatcher is not used: it costs almost as much as a
REST call, and cannot respond before a route's background tasks run.
"""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core import jsontext
from ..core.problems import Problem

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # It calls importlib.resources.read_text on import.
    from jsonrpcserver import codes
    from jsonrpcserver.response import ErrorResponse, serialize_error


class ErrorKind(NamedTuple):
    """The code and the message of a JSON-RPC error."""

    code: int
    message: str


PARSE_ERROR = ErrorKind(codes.ERROR_PARSE_ERROR, "Parse error")
INVALID_REQUEST = ErrorKind(codes.ERROR_INVALID_REQUEST, "Invalid Request")
METHOD_NOT_FOUND = ErrorKind(codes.ERROR_METHOD_NOT_FOUND, "Method not found")
INVALID_PARAMS = ErrorKind(codes.ERROR_INVALID_PARAMS, "Invalid params")
INTERNAL_ERROR = ErrorKind(codes.ERROR_INTERNAL_ERROR, "Internal error")
ACCESS_REFUSED = ErrorKind(-32000, "Access refused")
CALL_REFUSED = ErrorKind(-32001, "Call refused")
BATCH_TOO_LONG = ErrorKind(-32002, "Batch too long")


@dataclass(slots=True)
class Request:
    """A JSON-RPC request, or one member of a batch."""

    id: Any
    method: str = ""
    params: Any = ()
    is_notification: bool = False
    # Why the request is invalid, or None if it is valid.
    error: str | None = None


def read_request(member: Any) -> Request:
    if not isinstance(member, dict):
        return Request(None, error="A request must be a JSON object.")
    id_ = member.get("id")
    if id_ is not None and type(id_) is not int and (type(id_) not in (str, float) or jsontext.why_invalid(id_)):
        return Request(None, error='"id" must be a string, a number or null.')
    method, params = member.get("method"), member.get("params")
    if member.get("jsonrpc") != "2.0":
        return Request(id_, error='"jsonrpc" must be "2.0".')
    if not isinstance(method, str):
        return Request(id_, error='"method" must be a string.')
    if params is None:
        # The specification has no null here, but clients send it for a call with no arguments.
        params = {}
    elif not isinstance(params, (dict, list)):
        return Request(id_, error='"params" must be an object or an array, or left out.')
    return Request(id_, method, params, "id" not in member)


def success(id_: Any, result_json: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","result":%b,"id":%b}' % (result_json, jsontext.encode(id_))


def failure(id_: Any, problem: Problem, kind: ErrorKind | None = None) -> bytes:
    code, message = kind or _kind_for_status(problem.status)
    return jsontext.encode(serialize_error(ErrorResponse(code, message, problem.document, id_)))


def error_code(problem: Problem) -> int:
    return _kind_for_status(problem.status).code


def _kind_for_status(status: int) -> ErrorKind:
    if status == 422:
        return INVALID_PARAMS
    if status in (401, 403):
        return ACCESS_REFUSED
    return INTERNAL_ERROR if status >= 500 else CALL_REFUSED
