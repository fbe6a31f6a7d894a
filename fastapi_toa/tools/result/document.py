"""A successful response on its way through the steps, and the result that is made of it."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import from_json

from ...core import jsontext
from ...invoke.response import Result, typed_by_filename
from ...values.numbers import encode_exact, exact_value
from ...values.table import CSV_MEDIA_TYPES, Table
from .errors import too_large
from .outcome import CallResult, free_name, text_block
from .plan import ResultPlan
from .shaping import Shaping


@dataclass(slots=True, repr=False)
class Document:
    """A response's body, as far as the steps have changed it."""

    kind: Literal["json", "text", "csv", "redirect", "empty", "page"]
    value: Any
    response: Result
    # True until a step changes `value`. The route's own bytes are then sent, and no number is parsed exactly.
    is_unchanged: bool = False
    # The value before `fields` narrowed it, which `pick` filters and sorts by. For CSV, a Table.
    before_fields: Any = None
    # For CSV, the columns that `fields` kept.
    table: Table | None = None

    @property
    def exact_value(self) -> Any:
        """The value, with every digit of its numbers."""
        return exact_value(self.response.json, self.value) if self.is_unchanged else self.value

    def changed(self, value: Any, before_fields: Any = None, table: Table | None = None) -> "Document":
        return Document(self.kind, value, self.response, False, before_fields, table)


def read_document(response: Result, plan: ResultPlan) -> Document:
    """The document for any response but a binary one."""
    if response.disposition:
        response = typed_by_filename(response, with_lines=plan.is_paged)
    kind = response.kind
    assert kind != "binary"
    if kind == "text" and response.media_type in CSV_MEDIA_TYPES:
        return Document("csv", response.value, response)
    return Document(kind, response.value, response, kind == "json")


def encode_document(document: Document, shaping: Shaping) -> bytes:
    """The bytes of the result's first text block."""
    if document.kind == "page":
        return encode_exact(document.value)
    if not shaping.links:
        if document.is_unchanged:
            return document.response.json
        if document.kind in ("text", "csv"):
            return str(document.value).encode()
    return encode_exact(shaping.with_links(document.exact_value))


def make_result(document: Document, shaping: Shaping) -> CallResult:
    """Raises a Problem if the document is too large to send."""
    plan, body = shaping.plan, encode_document(document, shaping)
    is_plain_text = document.kind in ("text", "csv", "empty") and not shaping.links
    # Masks and links may lengthen a response that was read within the limit, which is no reason to refuse it.
    if (plan.is_paged or plan.fields or is_plain_text) and len(body) > shaping.room:
        raise too_large(plan, plan.limit)
    if is_plain_text:
        text = document.value or f"The call succeeded (status {document.response.status}), with no content."
        return CallResult([text_block(text), *shaping.further_blocks()])
    is_object = bool(shaping.links) or type(document.value) is dict
    # JSON has line breaks only between its tokens, and an event of a stream may not have any.
    structured = body.replace(b"\n", b" ").replace(b"\r", b" ") if document.is_unchanged else body
    if not is_object:
        structured = b'{"result":%b}' % structured
    if shaping.etag:
        structured = _with_etag(structured, shaping.etag, plan)
    return CallResult([text_block(body.decode()), *shaping.further_blocks()], structured)


def _with_etag(structured: bytes, etag: str, plan: ResultPlan) -> bytes:
    """Some hosts show their model only the structured content."""
    schema = plan.definition.output.schema or {}
    if isinstance(schema.get("additionalProperties"), dict):
        # The values of a typed map leave no place for it.
        return structured
    members = from_json(structured)
    added = jsontext.encode({free_name("_etag", members): etag})
    return structured.rstrip()[:-1] + b"," + added[1:] if members else added
