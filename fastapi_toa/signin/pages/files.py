"""The page of a file link. Opening it runs nothing. Its button makes the call, with the person's upload or download."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

import anyio
from starlette.background import BackgroundTask
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message as AsgiMessage
from starlette.types import Receive, Scope, Send

from ...core.audit import AuditSink
from ...core.headers import is_json, media_type_of
from ...core.problems import Header, Problem
from ...http.request import OuterRequest
from ...invoke.request import RawResponse
from ...tools.call import ToolRunner
from ...tools.catalog.tool_list import ReadToolList
from ...tools.catalog.toolbox import ToolCatalog
from ...tools.context import CallContext
from ...tools.files.links import BROWSERS_HEADERS, FileLink
from ...tools.result.outcome import CallResult, FileInfo, ToolOutcome
from ...tools.tool_call import ToolCall
from ...tools.transfer import Transfer, Upload
from ..forms import Fields, read_form, read_query
from ..store.grants import Grant
from ..store.links import StoredLinks
from ..tenant import Tenant
from .browser import FORM_FIELD, Browser, Message
from .login import Login
from .render import Pages, failure, see_other

logger = logging.getLogger("fastapi_toa")

_MOST_FILES = 100
# For the form's other fields, and each part's own headers.
_FORM_BYTES = 64 * 1024
_IN_MEMORY_BYTES = 64 * 1024
_DOWNLOAD_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"sandbox"),
    (b"x-content-type-options", b"nosniff"),
]


@dataclass(frozen=True)
class ToolAccess:
    """What the pages need of the MCP endpoint. `added_tools` gives the title and scopes of each that is no route."""

    catalog: ToolCatalog
    runner: ToolRunner
    read_tool_list: ReadToolList
    added_tools: Callable[[], list[tuple[str, tuple[str, ...]]]]
    sink: AuditSink
    upload_bytes: int


class FilePage:
    """The page `file`."""

    def __init__(self, tenant: Tenant, pages: Pages, login: Login, links: StoredLinks, access: ToolAccess) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._links = links
        self._access = access
        # The event loop holds its tasks only weakly.
        self._uploads: set[asyncio.Future[None]] = set()

    async def page(self, browser: Browser) -> Response:
        found = await self._links.open(str(read_query(browser.outer).get("id")))
        if found is None:
            raise _expired()
        link, grant = found
        undone = "nothing was uploaded" if link.call.files else "nothing was downloaded"
        session = await self._login.session_of(browser)
        if session is None:
            return self._login.ask(browser, undone=undone)
        if session.subject != grant.subject:
            return self._login.ask_for_another(browser, "This link")
        if not browser.is_posting:
            return self._show(browser, link, grant)
        if link.state != "pending":
            return see_other(browser.address)
        if link.call.files and media_type_of(browser.outer.header(b"content-type")) == "multipart/form-data":
            return await self._take_upload(browser, link, grant)
        form = await read_form(browser.outer)
        browser.open_form(f"file {link.id}", form, undone=undone)
        if link.call.download:
            return await self._download(browser, link, grant, link.call.download)
        if form.get("decision") != "deny":
            return self._show_again(browser, link, grant, Problem(400, "Choose a file to upload."))
        await self._links.move(link, "pending", "denied")
        return see_other(browser.address)

    def _show(self, browser: Browser, link: FileLink, grant: Grant) -> Response:
        sealed, most_bytes = browser.seal_form(f"file {link.id}"), self._access.upload_bytes
        return self._pages.show(browser, "file", link=link, grant=grant, sealed=sealed, most_bytes=most_bytes)

    def _show_again(self, browser: Browser, link: FileLink, grant: Grant, problem: Problem) -> Response:
        return self._pages.redirect_with(browser, Message.of(problem)) or self._show(browser, link, grant)

    async def _take_upload(self, browser: Browser, link: FileLink, grant: Grant) -> Response:
        limit = int(self._access.upload_bytes)
        try:
            form = await _read_files(browser.outer, limit)
        except Problem as problem:
            return self._show_again(browser, link, grant, problem)
        try:
            token = Fields(urlencode({FORM_FIELD: form.get(FORM_FIELD, "")}).encode())
            browser.open_form(f"file {link.id}", token, undone="nothing was uploaded")
            try:
                return await self._upload(browser, link, grant, _uploads_in(form, link, limit))
            except Problem as problem:
                return self._show_again(browser, link, grant, problem)
        finally:
            await form.close()

    async def _upload(self, browser: Browser, link: FileLink, grant: Grant, uploads: list[list[Upload]]) -> Response:
        """Makes the call, unless another request has. Raises a Problem where nothing ran, and the link still waits."""
        transfer, reply = Transfer(), see_other(browser.address)
        # A second click makes the browser drop the first request, and the call must not be cut short by that.
        outer = OuterRequest(browser.outer.scope, _never, browser.outer.send)
        context, call = await self._call_for(outer, link, grant, transfer)
        call.arguments = transfer.with_files(link.call.arguments, link.call.files, uploads)
        if not await self._links.move(link, "pending", "running"):
            return reply
        with anyio.CancelScope(shield=True):
            outcome, reply.background = await self._until_answered(context, call)
            if isinstance(outcome, Problem):
                await self._links.move(link, "running", "pending")
                raise outcome
            assert isinstance(outcome, CallResult), "A transfer asks no question."
            try:
                await self._links.move(link, "running", "done", outcome)
            except Problem:
                logger.error("The upload for %s ran, and its result could not be stored.", link.call.tool)
        return reply

    async def _until_answered(self, context: CallContext, call: ToolCall) -> tuple[ToolOutcome, BackgroundTask]:
        """A call's outcome, and the wait for the rest of it, such as its background tasks.

        The rest goes on meanwhile, since the app may hold a lock on the store's database until it ends.
        """
        answered: asyncio.Future[ToolOutcome] = asyncio.Future()

        async def deliver(outcome: ToolOutcome) -> None:
            answered.set_result(outcome)

        async def rest() -> None:
            await running

        running = asyncio.ensure_future(self._access.runner.call(context, call, deliver))
        self._uploads.add(running)
        running.add_done_callback(self._uploads.discard)
        either: list[asyncio.Future[Any]] = [answered, running]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not answered.done():
            running.result()
        return answered.result(), BackgroundTask(rest)

    async def _download(self, browser: Browser, link: FileLink, grant: Grant, file: FileInfo) -> Response:
        outer, download = browser.outer, _Download(file)
        context, call = await self._call_for(outer, link, grant, Transfer(download))

        async def deliver(outcome: ToolOutcome) -> None:
            assert isinstance(outcome, CallResult | Problem), "A transfer asks no question."
            if not download.has_begun:
                cause = outcome if isinstance(outcome, Problem) else outcome.problem
                page = self._no_file(browser, cause or Problem(502, "The app answered with no file."))
                await page(outer.scope, outer.receive, outer.send)
            # One that broke off is left unended, so that the browser does not take it for the whole file.
            elif outcome.status < 400:
                await download.end()

        download.run = lambda: self._access.runner.call(context, call, deliver)
        return download

    def _no_file(self, browser: Browser, cause: Problem) -> Response:
        status, detail = cause.status if cause.status >= 400 else 502, cause.document["detail"]
        problem = Problem(status, f"Nothing was downloaded. {detail}", headers=cause.headers)
        problem.document["again"] = browser.address
        return browser.with_cookies(self._pages.say(browser, failure(problem)))

    async def _call_for(
        self, outer: OuterRequest, link: FileLink, grant: Grant, transfer: Transfer
    ) -> tuple[CallContext, ToolCall]:
        """The link's call as its agent would make it now. Raises a Problem if it no longer could."""
        access, waiting = self._access, link.call
        bearer = await self._tenant.grants.bearer_for(grant.id, waiting.scope)
        toolbox = access.catalog.toolbox()
        definition = toolbox.find(waiting.tool)
        if bearer is None or definition is None or str(definition.operation) != waiting.address:
            raise _expired()
        is_offered = definition.operation in (await access.read_tool_list([definition.operation])).routes
        if not is_offered or (waiting.download and definition.tool.hide):
            raise _expired()
        # The browser's cookies say who the person is. The app must see only what it would see of the agent.
        headers = [each for each in outer.scope["headers"] if each[0] in BROWSERS_HEADERS]
        headers += [(name.encode(), value.encode("latin-1")) for name, value in waiting.headers]
        as_agent = OuterRequest({**outer.scope, "headers": headers}, outer.receive, outer.send)
        context = CallContext(as_agent, toolbox, self._tenant.gate, bearer, access.sink)
        return context, ToolCall(definition, waiting.arguments, waiting.beside, transfer=transfer)


def _expired() -> Problem:
    detail = (
        "This link has expired, or its agent was disconnected. Nothing can be sent by it now. "
        "If you had not used it, and still want this, ask your agent again."
    )
    return Problem(404, detail, members={"heading": "This link has expired"})


async def _never() -> AsgiMessage:
    await anyio.sleep_forever()
    raise AssertionError


async def _read_files(outer: OuterRequest, limit: int) -> FormData:
    """The posted form, with its files spooled to disk."""
    declared = outer.headers.get(b"content-length", b"")
    if declared.isdigit() and float(declared) > limit + _FORM_BYTES:
        raise _too_large(limit)

    async def chunks() -> AsyncGenerator[bytes]:
        length = 0
        async for chunk in Request(outer.scope, outer.receive).stream():
            if (length := length + len(chunk)) > limit + _FORM_BYTES:
                raise _too_large(limit)
            yield chunk

    headers = Headers({"content-type": outer.header(b"content-type")})
    parser = MultiPartParser(headers, chunks(), max_files=_MOST_FILES, max_fields=10, max_part_size=_FORM_BYTES)
    parser.spool_max_size = _IN_MEMORY_BYTES
    try:
        return await parser.parse()
    except (MultiPartException, ValueError):
        raise Problem(400, f"That could not be read as at most {_MOST_FILES} files. Nothing was uploaded.") from None


def _uploads_in(form: FormData, link: FileLink, limit: int) -> list[list[Upload]]:
    """The files for each of the link's file arguments."""
    uploads, size = [], 0
    for number, argument in enumerate(link.call.files, 1):
        # A field in which nothing was chosen is sent as a file with no name.
        files = [each for each in form.getlist(f"file{number}") if isinstance(each, UploadFile) and each.filename]
        if not files or (len(files) > 1 and not argument.is_list):
            raise Problem(400, f"Choose {'the files' if argument.is_list else 'one file'} for {argument.label}.")
        size += sum(each.size or 0 for each in files)
        uploads.append([Upload(str(each.filename), each.content_type, each.file) for each in files])
    if size > limit:
        raise _too_large(limit)
    return uploads


def _too_large(limit: int) -> Problem:
    return Problem(413, f"That is over the limit of {limit:,} bytes, so nothing was uploaded. Choose a smaller file.")


class _Download(Response):
    """A reply that makes its call as it is sent, and passes the route's body on as an attachment.

    `run` makes the call, and `file` is what the route answered with when the link was made.
    """

    run: Callable[[], Awaitable[None]]
    _send: Send

    def __init__(self, file: FileInfo) -> None:
        super().__init__()
        self.has_begun = False
        self._media_type = media_type_of(file.content_type)
        self._disposition = "attachment"
        if filename := file.filename:
            is_plain = quote(filename, safe=" ") == filename
            self._disposition += (
                f'; filename="{filename}"' if is_plain else f"; filename*=utf-8''{quote(filename, safe='')}"
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await self.run()

    async def start(self, response: RawResponse) -> None:
        # A sign-in page, or word that the file is being made, must not be saved under the file's name.
        is_message = is_json(response.media_type) or response.media_type == "text/html"
        if response.status in (202, 204) or (is_message and response.media_type != self._media_type):
            return
        self.has_begun = True
        kept = (b"content-type", b"content-length", b"content-encoding")
        headers: list[Header] = [header for header in response.headers if header[0] in kept]
        headers += [(b"content-disposition", self._disposition.encode()), *_DOWNLOAD_HEADERS]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    async def write(self, chunk: bytes) -> None:
        if self.has_begun:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self) -> None:
        await self._send({"type": "http.response.body", "body": b""})
