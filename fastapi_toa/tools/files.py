"""Files that pass between the person and the app, beside the model, which gets a link to a page in their place."""

from __future__ import annotations

import base64
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ..core.approvals import Question
from ..core.caller import Bearer
from ..core.problems import Problem, invalid_argument
from ..invoke.encoding import MEDIA_TYPE, Content
from ..invoke.invoker import Call
from ..invoke.request import ResponseSink, StreamedBody
from ..routes.signature import FILE
from .arguments import decoded
from .context import CallContext
from .definition import Definition, FileArgument
from .shaping import CallResult, FileInfo, json_result

if TYPE_CHECKING:
    from .call import ToolCall

LinkState = Literal["pending", "running", "done", "denied"]

# These tell where a request comes from, so they are the browser's. Every other header is the agent's.
BROWSERS_HEADERS = (
    *(b"host", b"forwarded", b"x-forwarded-for", b"x-forwarded-proto", b"x-forwarded-host", b"x-real-ip"),
    *(b"x-request-id", b"traceparent", b"tracestate"),
)
# Our errors about the answer of a route that succeeded.
_AFTER_SUCCESS = ("result_too_large", "stream_too_long", "unreadable_result")
_UNKNOWN_UPLOAD = (
    "names no upload of this tool, or one that has expired. If the person did send the file, check whether it "
    "arrived. Leave this out to get a new link"
)
_ANOTHER_CALL = (
    "names an upload for a call with other arguments, and a file serves one call. Give that call's arguments to get "
    "its result, or leave this out to get a new link"
)


@dataclass(frozen=True, repr=False)
class FileCall:
    """A call that waits behind a link. `address` is its route's method and path.

    `scope` is that of the agent's token, and `headers` are those of the agent's that the app is shown.
    An upload has the `files` that it lacks, and a download has the `download` that the route described.
    """

    tool: str
    address: str
    arguments: Mapping[str, Any]
    beside: Mapping[str, Any] | None
    scope: str
    headers: Sequence[tuple[str, str]]
    question: Question
    files: Sequence[FileArgument] = ()
    download: FileInfo | None = None


@dataclass(frozen=True, repr=False)
class FileLink:
    """A stored call, and how far it has come. `result` is that of an upload that is done."""

    id: str
    url: str
    state: LinkState
    call: FileCall
    result: CallResult | None = None

    @property
    def was_taken(self) -> bool | None:
        """Whether the app took the upload. None where that is not known, as after a crash."""
        if self.result is None:
            return None
        status, problem = self.result.status, self.result.problem
        if problem is None or status < 300 or problem.document["code"] in _AFTER_SUCCESS:
            return True
        return None if status >= 500 else False


class FileLinks(Protocol):
    """Where the links are kept. Each method may raise a Problem, such as 503 while the store is down."""

    async def add(self, bearer: Bearer, call: FileCall) -> FileLink: ...

    async def find(self, bearer: Bearer, link_id: str) -> FileLink | None:
        """None unless the link is live, and was made under this bearer's grant."""


# Gives the question that shows a call, or raises the Problem that the call would be refused with.
# It takes the arguments to show, and those to check, which have a stand-in for each file that is to come.
Describe = Callable[[Mapping[str, Any], Mapping[str, Any]], Awaitable[Question]]


async def upload_outcome(
    links: FileLinks, bearer: Bearer, context: CallContext, call: ToolCall, describe: Describe
) -> CallResult | Problem | None:
    """What a call gets in place of running: a link if it lacks a file, an upload's result, or else None."""
    definition, missing = call.definition, []
    names = {each.name for each in definition.uploads}
    arguments = {name: decoded(name, value) if name in names else value for name, value in call.arguments.items()}
    for each in definition.uploads:
        value = each.value_in(arguments)
        if each.key and not isinstance(arguments.get(each.name) or {}, dict):
            return None
        members = value if isinstance(value, list) else [value]
        if ids := [member["upload"] for member in members if isinstance(member, dict) and member.get("upload")]:
            link = await links.find(bearer, ids[0]) if isinstance(ids[0], str) else None
            if link is None or link.call.tool != definition.name or not link.call.files:
                return invalid_argument(each.name, _UNKNOWN_UPLOAD)
            if not _repeats(definition, arguments, link.call):
                return invalid_argument(each.name, _ANOTHER_CALL)
            return link.result or _not_done(link, await _shown_name(context, definition))
        if all(member in (None, "") or (isinstance(member, dict) and _is_empty(member)) for member in members):
            missing.append(each)
    if not missing:
        return None
    checked = arguments
    for each in missing:
        arguments = each.put(arguments, None)
        checked = each.put(checked, [{"base64": "AA=="}] if each.is_list else {"base64": "AA=="})
    question = await describe(arguments, checked)
    waiting = replace(_waiting(bearer, context, call, question), arguments=arguments, files=missing)
    return _not_done(await links.add(bearer, waiting), await _shown_name(context, definition), is_new=True)


async def _shown_name(context: CallContext, definition: Definition) -> str:
    """The name by which the model can call this tool, which it may have reached through another."""
    shown = await context.directory.shown([definition]) if context.directory else ()
    return (shown[0] if shown else definition).name


def _waiting(bearer: Bearer, context: CallContext, call: ToolCall, question: Question) -> FileCall:
    forwarded = context.gate.forwarded(context.outer) if context.gate else []
    headers = [(name.decode(), value.decode("latin-1")) for name, value in forwarded if name not in BROWSERS_HEADERS]
    definition, scope = call.definition, bearer.caller.claims["scope"]
    return FileCall(definition.name, str(definition.operation), call.arguments, call.beside, scope, headers, question)


def _repeats(definition: Definition, arguments: Mapping[str, Any], waiting: FileCall) -> bool:
    """Whether a call that asks for an upload's result gives only what that upload's call gave."""
    given = {name: value for name, value in arguments.items() if name not in definition.result_arguments}
    for each in definition.uploads:
        given = each.put(given, None)
    return _is_part_of(given, waiting.arguments)


def _is_part_of(given: Any, stored: Any) -> bool:
    if isinstance(given, dict):
        members = stored if isinstance(stored, dict) else {}
        return all(_is_part_of(value, members.get(key)) for key, value in given.items())
    return given in (None, "", [], stored) or str(given) == str(stored)


def _is_empty(file: dict[str, Any]) -> bool:
    """A host in strict mode sends each member of a file that its model left out."""
    return not file.get("base64") and file.keys() <= {*FILE["properties"], "upload"}


def _not_done(link: FileLink, name: str, *, is_new: bool = False) -> Problem:
    if link.state == "denied":
        detail = "The person chose not to upload the file, so nothing ran. Do not try again unless they ask."
        return Problem(403, detail, code="confirmation_declined")
    first = link.call.files[0]
    again = f'call {name} with {{"upload": "{link.id}"}} as {first.label} to get the result.'
    if link.state == "running":
        detail = f"The file has come, and its result is still awaited. In a moment, {again}"
    else:
        opening = "This call waits for its file, and has not run." if is_new else "The file is still awaited."
        detail = f"{opening} Ask the person to open {link.url} and upload the file there. Then {again}"
    return Problem(428, detail, code="upload_required", members={"url": link.url, "upload": link.id})


async def download_result(
    links: FileLinks, bearer: Bearer, context: CallContext, call: ToolCall, file: FileInfo, question: Question
) -> CallResult:
    """A link in place of a file that is too large for a model."""
    link = await links.add(bearer, replace(_waiting(bearer, context, call, question), download=file))
    return json_result({"url": link.url, "content_type": file.content_type, "filename": file.filename})


class Upload(NamedTuple):
    """One file as the person's browser sent it."""

    filename: str
    content_type: str | None
    content: IO[bytes]


@dataclass(repr=False)
class Transfer:
    """The file's side of a call that a person makes at a link's page: what they upload, or where a download goes.

    The body is encoded as any other, with a random mark as each file's content. Each file then takes its mark's place.
    """

    sink: ResponseSink | None = None
    _by_mark: dict[bytes, IO[bytes]] = field(default_factory=dict)

    def with_files(self, call: FileCall, uploads: Sequence[Sequence[Upload]]) -> Mapping[str, Any]:
        """The call's arguments with these uploads, which are in the order of its `files`."""
        arguments = call.arguments
        for argument, files in zip(call.files, uploads, strict=True):
            marked = [self._marked(file) for file in files]
            arguments = argument.put(arguments, marked if argument.is_list else marked[0])
        return arguments

    def _marked(self, file: Upload) -> dict[str, Any]:
        mark = secrets.token_hex(16).encode()
        self._by_mark[mark] = file.content
        content_type = file.content_type if MEDIA_TYPE.fullmatch(file.content_type or "") else None
        return {"filename": file.filename, "content_type": content_type, "base64": base64.b64encode(mark).decode()}

    def attach(self, request: Call, content: Content | None) -> None:
        """Has the request carry the files. `content` is its body as the marked arguments make it."""
        request.sink = self.sink
        if self._by_mark and content:
            for file in self._by_mark.values():
                file.seek(0)  # A read may be tried twice.
            pieces = re.split(b"(%b)" % b"|".join(self._by_mark), content.data)
            request.body = StreamedBody(
                content.content_type, [self._by_mark.get(each, each) for each in pieces if each]
            )
