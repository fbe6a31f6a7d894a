"""A successful response as it passes through the steps, and the result that is built from it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from ...core import jsontext
from ...invoke.response import RouteResult, typed_by_filename
from ...values.numbers import encode_exact, exact_value
from ...values.table import CSV_MEDIA_TYPES
from .errors import too_large
from .outcome import CallResult, as_object, free_name, text_block
from .plan import ResultPlan
from .shaping import Shaping


@dataclass(slots=True, repr=False)
class ResultDocument:
    """A response's body, with the changes that the steps have made so far."""

    kind: Literal["json", "text", "csv", "redirect", "empty", "page"]
    response: RouteResult
    # True until a step changes the JSON. The route's own bytes are then sent, and no number is parsed exactly.
    is_unchanged: bool = False
    _value: Any = None

    @property
    def value(self) -> Any:
        return self.response.value if self.is_unchanged else self._value

    @property
    def exact_value(self) -> Any:
        """The value, with every digit of its numbers."""
        return exact_value(self.response.json, self.value) if self.is_unchanged else self._value

    @property
    def size(self) -> int:
        """The length of the JSON or the text that the route sent."""
        return len(self.response.json if self.kind == "json" else self.response.value)

    def with_value(self, value: Any) -> "ResultDocument":
        return ResultDocument(self.kind, self.response, False, value)


def read_document(response: RouteResult, plan: ResultPlan) -> ResultDocument:
    """Makes the document for a response that is not binary."""
    if response.disposition:
        response = typed_by_filename(response, with_lines=plan.is_paged)
    kind = response.kind
    assert kind != "binary"
    if kind == "json":
        return ResultDocument(kind, response, True)
    is_csv = kind == "text" and response.media_type in CSV_MEDIA_TYPES
    return ResultDocument("csv" if is_csv else kind, response, False, response.value)


def encode_document(document: ResultDocument, shaping: Shaping) -> bytes:
    """The bytes of the result's first text block."""
    if document.kind == "page":
        return encode_exact(document.value)
    if not shaping.links:
        if document.is_unchanged:
            return document.response.json
        if document.kind in ("text", "csv"):
            return str(document.value).encode()
    return encode_exact(shaping.with_links(document.exact_value))


def make_result(document: ResultDocument, shaping: Shaping) -> CallResult:
    """Builds the tool's result. Raises a Problem if the document is too large to send."""
    plan, body = shaping.plan, encode_document(document, shaping)
    is_plain_text = document.kind in ("text", "csv", "empty") and not shaping.links
    # Masks and links may lengthen a response that was read within the limit, and that is allowed.
    if (plan.is_paged or plan.fields or is_plain_text) and len(body) > shaping.room:
        raise too_large(plan, plan.limit)
    if is_plain_text:
        text = document.value or f"The call succeeded (status {document.response.status}), with no content."
        return CallResult([text_block(text), *shaping.extra_blocks()])
    # A server-sent event cannot contain line breaks. JSON has them only between tokens, so they can be replaced.
    structured = body.replace(b"\n", b" ").replace(b"\r", b" ")
    if not structured.lstrip().startswith(b"{"):
        structured = b'{"result":%b}' % structured
    if shaping.etag or shaping.page:
        members = as_object(shaping.with_links(document.value))
        structured = _with_members(structured, members.keys(), {"_page": shaping.page, "_etag": shaping.etag}, plan)
    return CallResult([text_block(body.decode()), *shaping.extra_blocks()], structured)


def _with_members(structured: bytes, keys: Collection[str], members: dict[str, Any], plan: ResultPlan) -> bytes:
    """Adds members to the structured content, which has these `keys`, since some hosts show the model nothing else."""
    schema = plan.definition.output.schema or {}
    if isinstance(schema.get("additionalProperties"), dict):
        # They might not fit the type that the schema declares for the map's values.
        return structured
    added = jsontext.encode({free_name(name, keys): member for name, member in members.items() if member})
    return structured.rstrip()[:-1] + b"," + added[1:] if keys else added
