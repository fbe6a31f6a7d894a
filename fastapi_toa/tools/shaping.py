"""Turns what a route answered into the result of `tools/call`.

The steps are always in this order: hide, mask credentials, check against the output schema, keep the `fields`, and cut
a page. A result that needs none of them is sent as the route's own bytes. Search promises no output schema, so there
a result may have another shape than its route declares, as when middleware puts a wrapper around it.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import from_json

from ..core import jsontext
from ..core.headers import media_type_of
from ..core.limits import Limits
from ..core.problems import Header, Problem, excerpt, invalid_argument
from ..http.request import Credentials
from ..invoke.invoker import Outcome, did_run
from ..invoke.request import FileTooLarge
from ..invoke.response import Result, filename_in, typed_by_filename
from ..routes.pagination import is_page_argument
from ..routes.signature import Place
from ..values.numbers import encode_exact, exact_value
from ..values.pathset import PathSet, only
from ..values.table import CSV_MEDIA_TYPES, Table
from ..values.walk import texts_in
from .definition import Definition
from .fields import narrowed, own_pages_note, wanted_fields, wrapped_parts
from .output import free_name
from .paging import Pager
from .pick import WHOLE, Pick, invalid_pick, not_there
from .refusals import bounded, redacted
from .secrets import SHORTEST_IN_A_WORD

# What model APIs take as a picture. Any other kind would fail the whole conversation.
_IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})

_LONGEST_ETAG = 500

Links = dict[str, Any]


class FileInfo(NamedTuple):
    content_type: str
    filename: str | None


@dataclass(slots=True, repr=False)
class CallResult:
    """The result of `tools/call`. `structured` is its `structuredContent`, already encoded.

    `status` and `headers` are the route's. `problem` is what an error's text says. `file` describes a
    download that was too large to send, and that the person may be given a link to.
    """

    content: list[dict[str, Any]]
    structured: bytes | None = None
    status: int = 200
    headers: Sequence[Header] = ()
    problem: Problem | None = None
    file: FileInfo | None = None

    def encode(self, beside: bytes = b"") -> bytes:
        """`beside` are more members of the object, each after a comma."""
        content = jsontext.encode(self.content)
        if self.structured is not None:
            return b'{"content":%b,"structuredContent":%b,"isError":false%b}' % (content, self.structured, beside)
        return b'{"content":%b,"isError":%b%b}' % (content, b"true" if self.problem else b"false", beside)


class Shaper:
    """Shapes the answer to one call. It is made before the route runs, and raises a Problem for bad `fields` or `pick`.

    `beside` is None unless the call came through search. `credentials` are those that the app is shown. `limit` bounds
    the text that is sent, `read_limit` the response that is read, and `file_limit` a binary one.
    """

    def __init__(
        self,
        definition: Definition,
        arguments: Mapping[str, Any],
        beside: Mapping[str, Any] | None,
        limits: Limits,
        credentials: Credentials,
    ) -> None:
        tool = definition.tool
        self._definition, self._output, self._limits = definition, definition.output, limits
        self._masker = self._output.masker(credentials)
        self._carried: list[str] = []
        self._fields: list[str] | None = None
        self._pick: Pick | None = None
        self._is_found = beside is not None
        self._is_paged = tool.pick or self._is_found
        self._fits = None if self._is_found and not self._output.hider else self._output.fits
        self.limit = self.read_limit = limits.tool_result_bytes
        self.file_limit: int | None = None
        if tool.fields or self._is_paged:
            self._read_choice(arguments, beside or {})

    def _read_choice(self, arguments: Mapping[str, Any], beside: Mapping[str, Any]) -> None:
        """Through search, a tool's own `fields` and `pick` may also stand among its arguments."""
        definition, tool = self._definition, self._definition.tool
        wanted = partial(wanted_fields, definition, is_promised=not self._is_found)
        fields, pick = wanted(beside.get("fields")), Pick.of(beside.get("pick"))
        self._fields = fields or (wanted(arguments.get("fields")) if tool.fields else None)
        self._pick = pick or (Pick.of(arguments.get("pick")) if tool.pick else None)
        if self._pick and self._pick.offset and not definition.operation.read_only:
            raise invalid_pick("offset", "would run this write again for each page, so nothing ran")
        if self._is_paged:
            self.limit = self._page_bytes
            self.file_limit = self.limit // 4 * 3
        if self._is_paged or self._fields:
            self.read_limit = max(self._limits.rpc_reply_bytes, self.read_limit)

    @property
    def _page_bytes(self) -> int:
        return int(min(self._limits.tool_page_bytes, self._limits.tool_result_bytes))

    def keep_secret(self, values: Iterable[Any]) -> None:
        """Keeps these JSON values, which the request carries and the model was never shown, out of a refusal."""
        self._carried += texts_in([*values])

    def redact(self, body: Any) -> Any:
        """What the model may see of a refusal's JSON or text."""
        return redacted(body, self._output, self._masker, self._carried)

    def progress(self, item: bytes) -> str:
        """The message that reports one item of a stream."""
        text = item.decode(errors="replace")
        if self._output.hider or self._fields or self._masker.may_change(text):
            try:
                value = self._shown(exact_value(item, from_json(item, allow_inf_nan=False)))
                text = encode_exact(only(value, PathSet.of(self._fields)) if self._fields else value).decode()
            except ValueError:
                text = "" if self._output.hider or self._fields else self._masker.text(text)
        return excerpt(text, 200)

    def result(self, answered: Outcome, links: Links | None = None) -> CallResult:
        links = links and self._masked_links(links, answered)
        if isinstance(answered, FileTooLarge):
            result = self._file(answered.content_type, answered.disposition, links)
        elif isinstance(answered, Problem):
            result = self._error(self._advised(answered), links)
        else:
            try:
                result = self._with_etag(self._selected(answered, links), answered, links)
            except RecursionError:
                too_deep = Problem(502, "The response is nested too deeply.", code="unreadable_result")
                result = self._error(did_run(too_deep, self._definition.operation), links)
            except Problem as problem:
                result = self._not_sent(problem, links)
        result.status, result.headers = answered.status, answered.headers
        return result

    def _selected(self, answered: Result, links: Links | None) -> CallResult:
        """The result with `fields` and `pick` applied. If they do not fit a write's result, the whole result."""
        try:
            return self._success(answered, links)
        except Problem as problem:
            # An error would make the model repeat the write.
            if problem.code != "invalid_arguments" or self._definition.operation.read_only:
                raise
            reason = self._masker.text(problem.document["detail"])
        note = f"The write succeeded, so do not repeat it. The result is not narrowed, because of {reason}"
        self._fields = self._pick = None
        self.limit -= len(note.encode()) if self._is_paged else 0
        result = self._success(answered, links)
        result.content.insert(1, text_block(note))
        return result

    def _with_etag(self, result: CallResult, answered: Result, links: Links | None) -> CallResult:
        """Adds the response's ETag as a text block, and to the structured content, which some hosts show alone."""
        etag = next((value.decode("latin-1") for name, value in answered.headers if name == b"etag"), None)
        if etag is None or len(etag) > _LONGEST_ETAG or self._masked_links({"etag": etag}, answered)["etag"] != etag:
            return result
        position = len(result.content) - len(_blocks(links))
        result.content.insert(position, text_block(jsontext.encode({"etag": etag}).decode()))
        is_typed_map = isinstance((self._output.schema or {}).get("additionalProperties"), dict)
        if result.structured and not is_typed_map:
            names = from_json(result.structured)
            member = jsontext.encode({free_name("_etag", names): etag})
            result.structured = result.structured.rstrip()[:-1] + b"," + member[1:] if names else member
        return result

    def _not_sent(self, problem: Problem, links: Links | None) -> CallResult:
        if problem.code != "result_does_not_fit":
            problem.document["detail"] = problem.document["detail"].removesuffix(".") + "."
            did_run(problem, self._definition.operation)
        return self._error(problem, links)

    def _file(self, content_type: str, disposition: str, links: Links | None) -> CallResult:
        """The error for a binary response that does not fit a page."""
        operation, members = self._definition.operation, {"content_type": media_type_of(content_type)}
        detail = f"The response is a file of more than {self.file_limit} bytes, which is too large for a result."
        result = self._error(did_run(Problem(413, detail, code="result_too_large", members=members), operation), links)
        if operation.read_only and not self._output.hider:
            result.file = FileInfo(content_type, self._filename(disposition))
        return result

    def _filename(self, disposition: str) -> str | None:
        filename = filename_in(disposition)
        return excerpt(self._masker.text(filename), 200) if filename else None

    def _success(self, result: Result, links: Links | None) -> CallResult:
        """Raises a Problem."""
        if result.disposition:
            result = typed_by_filename(result, with_lines=self._is_paged)
        kind, output = result.kind, self._output
        if kind == "json" and (result.all_json or not output.hider):
            return self._json(result, links)
        if output.hider and kind != "redirect" and result.value:
            detail = "The response is not JSON, so the fields that this tool hides cannot be taken out of it."
            raise Problem(502, detail, code="unreadable_result")
        if kind == "binary":
            if output.fits and not self._is_found:
                raise _misfit(result, {})
            # Its content type did not say that it is binary, so it was read whole.
            if self._is_paged and len(result.value["base64"]) > self.limit:
                return self._file(result.value["content_type"], result.disposition, links)
            blocks = [self._binary(result)]
            if filename := self._filename(result.disposition):
                about = {"filename": filename, "content_type": media_type_of(result.value["content_type"])}
                blocks.append(text_block(jsontext.encode(about).decode()))
            return CallResult([*blocks, *_blocks(links)])
        value = result.value
        if kind == "redirect":
            value = value | {"location": self._unhidden(value["location"])}
        value = self._masked_text(result) if kind == "text" else self._masker.value(value)
        if output.fits and not self._is_found:
            raise _misfit(result, {"response": value})
        if kind == "text":
            return self._text(result, value, links)
        if kind == "redirect" or links:
            return self._within_limit(encode_exact(_with_links(value, links)), links)
        return CallResult([text_block(_no_content(result))])

    def _json(self, result: Result, links: Links | None) -> CallResult:
        output, value, body = self._output, result.value, result.json
        text = body.decode()
        fits = self._fits is None or self._fits(_structured(value))
        is_shown_as_sent = not output.hider and not self._masker.may_change(text)
        if fits and is_shown_as_sent and not (self._fields or self._pick or links) and len(body) <= self.limit:
            # JSON has line breaks only between its tokens, and an event of a stream may have none.
            body = body.replace(b"\n", b" ").replace(b"\r", b" ")
            structured = body if type(value) is dict else b'{"result":%b}' % body
            return CallResult([{"type": "text", "text": text}], structured)

        sent = exact_value(text, value)
        whole = sent if is_shown_as_sent else self._shown(sent)
        if not fits and self._fits and not self._may_send(sent, whole, self._fits):
            raise _misfit(result, self._quoted(sent))
        value = narrowed(self._definition, whole, self._fields) if self._fields else whole
        is_picked = self._pick and (type(value) in (list, dict, str) or self._pick.at)
        if not is_picked and (value is not sent or len(body) <= self.limit or not self._is_paged):
            body = encode_exact(_with_links(value, links) if links else value)
            if len(body) <= self._room(links) or not self._is_paged:
                return self._within_limit(body, links)
        return self._page(result, value, whole, links)

    def _may_send(self, sent: Any, shown: Any, fits: Callable[[Any], bool]) -> bool:
        """Whether a response that did not fit the output schema as it was `sent` may go out as it is `shown`."""
        # A hidden field may have been what did not fit, and so may a number that is too large for a float.
        if fits(_with_decimals(_structured(shown))):
            return True
        if not self._is_found or not self._output.hider:
            return False
        # With neither a hidden name nor the declared shape in it, a hidden value may be there under another name.
        _, removed = self._output.hider.anywhere(sent)
        return bool(removed) or any(fits(_structured(part)) for _, part in wrapped_parts(self._definition, shown))

    def _text(self, result: Result, text: str, links: Links | None) -> CallResult:
        rows = Table.of(text) if result.media_type in CSV_MEDIA_TYPES and (self._fields or self._is_paged) else None
        shown = rows
        if rows and self._fields and text:
            for name in self._fields:
                if name not in rows.columns:
                    raise invalid_argument("fields", not_there(name, "", rows.columns))
            shown = rows.only(self._fields)
            text = shown.text
        body = encode_exact(_with_links(text, links)) if links else text.encode()
        if self._is_paged and (self._pick or len(body) > self._room(links)):
            if rows and shown:
                whole = list(map(rows.row, rows.lines))
                value = whole if shown is rows else list(map(shown.row, shown.lines))
                return self._page(result, value, whole, links, shown)
            return self._page(result, text, text, links)
        if links:
            return self._within_limit(body, links)
        if len(body) > self.limit:
            raise self._too_large(self.limit)
        return CallResult([text_block(text or _no_content(result))])

    def _binary(self, result: Result) -> dict[str, Any]:
        media_type, content = media_type_of(result.value["content_type"]), result.value["base64"]
        data = base64.b64decode(content)
        try:
            content = base64.b64encode(self._masker.text(data.decode()).encode()).decode()
        except UnicodeDecodeError:
            if self._masker.holds_known(data.decode("latin-1")):
                detail = "The response is a file that holds a credential."
                raise Problem(502, detail, code="unreadable_result") from None
        media_type = "image/jpeg" if media_type == "image/jpg" else media_type
        if media_type in _IMAGES or media_type.startswith("audio/"):
            return {"type": media_type.partition("/")[0], "data": content, "mimeType": media_type}
        resource = {"uri": f"toa://result/{self._definition.tool.name}", "mimeType": media_type, "blob": content}
        return {"type": "resource", "resource": resource}

    def _shown(self, value: Any) -> Any:
        hider = self._output.hider
        return self._masker.value(hider.result(value) if hider else value)

    def _masked_text(self, result: Result) -> str:
        is_table = result.media_type in CSV_MEDIA_TYPES
        return self._masker.table(result.value) if is_table else self._masker.text(result.value)

    def _masked_links(self, links: Links, answered: Outcome) -> Links:
        """An address may hold a value that the body hides. A call with a masked argument is left out."""
        hider, hidden = self._output.hider, []
        if hider and isinstance(answered, Result):
            hidden = [text for text in texts_in(hider.anywhere(answered.value)[1]) if len(text) >= SHORTEST_IN_A_WORD]
        masked: Links = self._masker.refusal({name: self._unhidden(each) for name, each in links.items()}, hidden)
        if masked.get("arguments") != links.get("arguments"):
            del masked["tool"], masked["arguments"]
        return masked

    def _unhidden(self, value: Any) -> Any:
        """For what is no part of the body, such as an address, whose query may have a hidden name."""
        return self._output.hider.anywhere(value)[0] if self._output.hider else value

    def _quoted(self, value: Any) -> dict[str, Any]:
        """Of a response that does not fit. If no hidden name is in it, the field may be there under another."""
        if self._output.hider:
            value, removed = self._output.hider.anywhere(value)
            if not removed:
                return {}
        return {"response": self._masker.value(value)}

    def _page(
        self, result: Result, value: Any, whole: Any, links: Links | None, rows: Table | None = None
    ) -> CallResult:
        is_read = self._definition.operation.read_only
        note = own_pages_note(self._definition, whole, result.headers)
        if not is_read:
            note = "The result is cut to this part. The operation did run, so do not repeat it for the rest."
        pager = Pager(value, whole, self._room(links), rows, note, is_read, {"_links": links} if links else {})
        return self._within_limit(encode_exact(pager.page(self._pick or WHOLE)), links)

    def _room(self, links: Links | None) -> int:
        """What is left for the first block of text."""
        return self.limit - len(jsontext.encode(links)) if links else self.limit

    def _within_limit(self, body: bytes, links: Links | None) -> CallResult:
        # Masks and links may add to a whole response, which is no reason to refuse it.
        if len(body) > self._room(links) and (self._is_paged or self._fields):
            raise self._too_large(self.limit)
        structured = body if body.startswith(b"{") else b'{"result":%b}' % body
        return CallResult([text_block(body.decode()), *_blocks(links)], structured)

    def _advised(self, problem: Problem) -> Problem:
        """With the arguments that would make a response that was too long a shorter one."""
        if problem.status != 413 or problem.code != "result_too_large":
            return problem
        advised = self._too_large(self.read_limit)
        problem.document["detail"] = did_run(advised, self._definition.operation).document["detail"]
        return problem

    def _too_large(self, limit: int) -> Problem:
        definition, detail = self._definition, f"The result is over the limit of {limit} bytes."
        if definition.operation.read_only:
            optional = (name for name, each in definition.arguments.items() if each.place is not Place.PATH)
            names = sorted(optional, key=lambda name: not is_page_argument(name))[:20]
            names += ["fields"] * (definition.tool.fields and limit < self._limits.rpc_reply_bytes)
            detail += f" Ask for less with: {', '.join(names)}." if names else " This tool cannot ask for less."
        return Problem(413, detail, code="result_too_large")

    def _error(self, problem: Problem, links: Links | None) -> CallResult:
        if self._definition.fixed:
            problem = self._definition.fixed.unnamed_in(problem)
        # The route's own words were redacted as they were read, but ours may quote an argument or a header.
        quoting = {name: each for name, each in problem.document.items() if name in ("detail", "errors", "location")}
        quoting |= {"location": self._unhidden(quoting["location"])} if "location" in quoting else {}
        document = problem.document | self._masker.refusal(quoting, self._carried)
        limit = self.limit if "response" in document else self._page_bytes
        problem.document = bounded(document, limit - (2 * len(jsontext.encode(links)) + 12 if links else 0))
        text = encode_exact(_with_links(problem.document, links)).decode()
        return CallResult([text_block(text), *_blocks(links)], problem=problem)


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def error_result(problem: Problem) -> CallResult:
    content = [text_block(encode_exact(problem.document).decode())]
    return CallResult(content, None, problem.status, problem.headers, problem)


def json_result(value: dict[str, Any]) -> CallResult:
    encoded = jsontext.encode(value)
    return CallResult([text_block(encoded.decode())], encoded)


def _blocks(links: Links | None) -> list[dict[str, Any]]:
    """The links alone are the last block of every kind of result, since a picture has no member to hold them."""
    return [text_block(jsontext.encode(links).decode())] if links else []


def _structured(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {"result": value}


def _with_decimals(value: Any) -> Any:
    return json.loads(encode_exact(value), parse_float=Decimal)


def _with_links(value: Any, links: Links | None) -> dict[str, Any]:
    document = _structured(value)
    return document | {free_name("_links", document): links} if links else document


def _no_content(result: Result) -> str:
    return f"The call succeeded (status {result.status}), with no content."


def _misfit(result: Result, members: dict[str, Any]) -> Problem:
    """A client throws away a success that does not fit the output schema, and never says that it ran."""
    detail = f"The operation did run, but its response (status {result.status}) does not fit the output schema."
    return Problem(502, detail, code="result_does_not_fit", members=members)
