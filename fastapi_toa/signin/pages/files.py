"""The page for a file link. Opening it runs nothing. Its button runs the call, with an upload or a download."""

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
from ...tools.catalog.toolbox import ToolboxCache
from ...tools.context import CallContext
from ...tools.files.links import BROWSER_HEADERS, FileLink
from ...tools.result.outcome import CallResult, FileInfo, ToolOutcome
from ...tools.tool_call import ToolCall
from ...tools.transfer import Transfer, Upload
from ..forms import FormFields, read_form, read_query
from ..store.grants import Grant
from ..store.links import StoredLinks
from ..tenant import Tenant
from .browser import FORM_FIELD, Browser, Message
from .login import Login
from .render import PageRenderer, error_message, see_other

logger = logging.getLogger("fastapi_toa")

_MAX_FILES = 100
# Room for the form's other fields, and for each part's headers.
_FORM_OVERHEAD_BYTES = 64 * 1024
_MAX_IN_MEMORY_BYTES = 64 * 1024
_DOWNLOAD_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"sandbox"),
    (b"x-content-type-options", b"nosniff"),
]


@dataclass(frozen=True)
class ToolAccess:
    """What the pages need from the MCP endpoint."""

    toolboxes: ToolboxCache
    runner: ToolRunner
    read_tool_list: ReadToolList
    # Returns the title and scopes of each tool that is not a route.
    added_tools: Callable[[], list[tuple[str, tuple[str, ...]]]]
    sink: AuditSink
    upload_bytes: int


class FilePage:
    """The `file` page."""

    def __init__(
        self, tenant: Tenant, pages: PageRenderer, login: Login, links: StoredLinks, access: ToolAccess
    ) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._links = links
        self._access = access
        # The event loop keeps only weak references to tasks.
        self._upload_tasks: set[asyncio.Future[None]] = set()

    async def page(self, browser: Browser) -> Response:
        found = await self._links.open(str(read_query(browser.outer).get("id")))
        if found is None:
            raise _expired()
        link, grant = found
        consequence = "nothing was uploaded" if link.call.files else "nothing was downloaded"
        session = await self._login.load_session(browser)
        if session is None:
            return self._login.ask(browser, consequence=consequence)
        if session.subject != grant.subject:
            return self._login.ask_for_other_account(browser, "This link")
        if not browser.is_post:
            return self._show(browser, link, grant)
        if link.state != "pending":
            return see_other(browser.address)
        if link.call.files and media_type_of(browser.outer.header(b"content-type")) == "multipart/form-data":
            return await self._handle_upload(browser, link, grant)
        form = await read_form(browser.outer)
        browser.open_form(f"file {link.id}", form, consequence=consequence)
        if link.call.download:
            return await self._download(browser, link, grant, link.call.download)
        if form.get("decision") != "deny":
            return self._show_again(browser, link, grant, Problem(400, "Choose a file to upload."))
        await self._links.move(link, "pending", "denied")
        return see_other(browser.address)

    def _show(self, browser: Browser, link: FileLink, grant: Grant) -> Response:
        sealed, max_bytes = browser.seal_form(f"file {link.id}"), self._access.upload_bytes
        return self._pages.show(browser, "file", link=link, grant=grant, sealed=sealed, max_bytes=max_bytes)

    def _show_again(self, browser: Browser, link: FileLink, grant: Grant, problem: Problem) -> Response:
        return self._pages.redirect_with_message(browser, Message.of(problem)) or self._show(browser, link, grant)

    async def _handle_upload(self, browser: Browser, link: FileLink, grant: Grant) -> Response:
        limit = int(self._access.upload_bytes)
        try:
            form = await _read_files(browser.outer, limit)
        except Problem as problem:
            return self._show_again(browser, link, grant, problem)
        try:
            token = FormFields(urlencode({FORM_FIELD: form.get(FORM_FIELD, "")}).encode())
            browser.open_form(f"file {link.id}", token, consequence="nothing was uploaded")
            try:
                return await self._upload(browser, link, grant, _collect_uploads(form, link, limit))
            except Problem as problem:
                return self._show_again(browser, link, grant, problem)
        finally:
            await form.close()

    async def _upload(self, browser: Browser, link: FileLink, grant: Grant, uploads: list[list[Upload]]) -> Response:
        """Runs the call, unless another request has. Raises a Problem if nothing ran, and the link stays pending."""
        transfer, response = Transfer(), see_other(browser.address)
        # A second click makes the browser drop the first request, which must not cancel the call.
        outer = OuterRequest(browser.outer.scope, _never_disconnect, browser.outer.send)
        context, call = await self._prepare_call(outer, link, grant, transfer)
        call.arguments = transfer.with_files(link.call.arguments, link.call.files, uploads)
        if not await self._links.move(link, "pending", "running"):
            return response
        with anyio.CancelScope(shield=True):
            outcome, response.background = await self._run_until_outcome(context, call)
            if isinstance(outcome, Problem):
                await self._links.move(link, "running", "pending")
                raise outcome
            assert isinstance(outcome, CallResult), "A file transfer never asks for confirmation."
            try:
                await self._links.move(link, "running", "done", outcome)
            except Problem:
                logger.error("The upload for %s ran, and its result could not be stored.", link.call.tool)
        return response

    async def _run_until_outcome(self, context: CallContext, call: ToolCall) -> tuple[ToolOutcome, BackgroundTask]:
        """Starts a call. Returns its outcome, and a task that waits for the rest, such as its background tasks.

        The call keeps running meanwhile, since the app may hold a lock on the store's database until the call ends.
        """
        outcome_ready: asyncio.Future[ToolOutcome] = asyncio.Future()

        async def on_outcome(outcome: ToolOutcome) -> None:
            outcome_ready.set_result(outcome)

        async def wait_for_task() -> None:
            await task

        task = asyncio.ensure_future(self._access.runner.call(context, call, on_outcome))
        self._upload_tasks.add(task)
        task.add_done_callback(self._upload_tasks.discard)
        either: list[asyncio.Future[Any]] = [outcome_ready, task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not outcome_ready.done():
            task.result()
        return outcome_ready.result(), BackgroundTask(wait_for_task)

    async def _download(self, browser: Browser, link: FileLink, grant: Grant, file: FileInfo) -> Response:
        outer, download = browser.outer, _DownloadResponse(file)
        context, call = await self._prepare_call(outer, link, grant, Transfer(download))

        async def on_outcome(outcome: ToolOutcome) -> None:
            assert isinstance(outcome, CallResult | Problem), "A file transfer never asks for confirmation."
            if not download.has_started:
                cause = outcome if isinstance(outcome, Problem) else outcome.problem
                page = self._download_error_page(browser, cause or Problem(502, "The app answered with no file."))
                await page(outer.scope, outer.receive, outer.send)
            # A failed download is left unfinished, so that the browser does not mistake it for the whole file.
            elif outcome.status < 400:
                await download.end()

        download.run = lambda: self._access.runner.call(context, call, on_outcome)
        return download

    def _download_error_page(self, browser: Browser, cause: Problem) -> Response:
        status = cause.status if cause.status >= 400 else 502
        detail = cause.document["detail"]
        problem = Problem(status, f"Nothing was downloaded. {detail}", headers=cause.headers)
        problem.document["again"] = browser.address
        return browser.with_cookies(self._pages.show_message(browser, error_message(problem)))

    async def _prepare_call(
        self, outer: OuterRequest, link: FileLink, grant: Grant, transfer: Transfer
    ) -> tuple[CallContext, ToolCall]:
        """Builds the link's call as its agent would make it now. Raises a Problem if the agent no longer could."""
        access, file_call = self._access, link.call
        bearer = await self._tenant.grants.bearer_for(grant.id, file_call.scope)
        toolbox = access.toolboxes.current()
        definition = toolbox.find(file_call.tool)
        if bearer is None or definition is None or str(definition.operation) != file_call.address:
            raise _expired()
        is_offered = definition.operation in (await access.read_tool_list([definition.operation])).routes
        if not is_offered or (file_call.download and definition.tool.hide):
            raise _expired()
        # The browser's cookies identify the user. The app must see only what it would see from the agent.
        headers = [header for header in outer.scope["headers"] if header[0] in BROWSER_HEADERS]
        headers += [(name.encode(), value.encode("latin-1")) for name, value in file_call.headers]
        agent_request = OuterRequest({**outer.scope, "headers": headers}, outer.receive, outer.send)
        context = CallContext(agent_request, toolbox, self._tenant.gate, bearer, access.sink)
        return context, ToolCall(definition, file_call.arguments, file_call.beside, transfer=transfer)


def _expired() -> Problem:
    detail = (
        "This link has expired, or its agent was disconnected. Nothing can be sent by it now. "
        "If you had not used it, and still want this, ask your agent again."
    )
    return Problem(404, detail, members={"heading": "This link has expired"})


async def _never_disconnect() -> AsgiMessage:
    await anyio.sleep_forever()
    raise AssertionError


async def _read_files(outer: OuterRequest, limit: int) -> FormData:
    """Parses the posted form, and spools its files to disk."""
    content_length = outer.headers.get(b"content-length", b"")
    if content_length.isdigit() and float(content_length) > limit + _FORM_OVERHEAD_BYTES:
        raise _too_large(limit)

    async def chunks() -> AsyncGenerator[bytes]:
        length = 0
        async for chunk in Request(outer.scope, outer.receive).stream():
            length += len(chunk)
            if length > limit + _FORM_OVERHEAD_BYTES:
                raise _too_large(limit)
            yield chunk

    headers = Headers({"content-type": outer.header(b"content-type")})
    parser = MultiPartParser(headers, chunks(), max_files=_MAX_FILES, max_fields=10, max_part_size=_FORM_OVERHEAD_BYTES)
    parser.spool_max_size = _MAX_IN_MEMORY_BYTES
    try:
        return await parser.parse()
    except (MultiPartException, ValueError):
        raise Problem(400, f"That could not be read as at most {_MAX_FILES} files. Nothing was uploaded.") from None


def _collect_uploads(form: FormData, link: FileLink, limit: int) -> list[list[Upload]]:
    """Returns the uploaded files for each of the link's file arguments."""
    uploads, size = [], 0
    for number, argument in enumerate(link.call.files, 1):
        # A field in which nothing was chosen is sent as a file with no name.
        files = [file for file in form.getlist(f"file{number}") if isinstance(file, UploadFile) and file.filename]
        if not files or (len(files) > 1 and not argument.is_list):
            raise Problem(400, f"Choose {'the files' if argument.is_list else 'one file'} for {argument.label}.")
        size += sum(file.size or 0 for file in files)
        uploads.append([Upload(str(file.filename), file.content_type, file.file) for file in files])
    if size > limit:
        raise _too_large(limit)
    return uploads


def _too_large(limit: int) -> Problem:
    return Problem(413, f"That is over the limit of {limit:,} bytes, so nothing was uploaded. Choose a smaller file.")


def _content_disposition(filename: str | None) -> str:
    if not filename:
        return "attachment"
    if quote(filename, safe=" ") == filename:
        return f'attachment; filename="{filename}"'
    return f"attachment; filename*=utf-8''{quote(filename, safe='')}"


class _DownloadResponse(Response):
    """A response that runs its call while it is sent, and streams the route's body as an attachment."""

    # Runs the call.
    run: Callable[[], Awaitable[None]]
    _send: Send

    def __init__(self, file: FileInfo) -> None:
        """`file` describes what the route returned when the link was created."""
        super().__init__()
        self.has_started = False
        self._media_type = media_type_of(file.content_type)
        self._disposition = _content_disposition(file.filename)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await self.run()

    async def start(self, response: RawResponse) -> None:
        # A login page, or a notice that the file is not ready, must not be saved under the file's name.
        is_message = is_json(response.media_type) or response.media_type == "text/html"
        if response.status in (202, 204) or (is_message and response.media_type != self._media_type):
            return
        self.has_started = True
        copied_names = (b"content-type", b"content-length", b"content-encoding")
        headers: list[Header] = [header for header in response.headers if header[0] in copied_names]
        headers += [(b"content-disposition", self._disposition.encode()), *_DOWNLOAD_HEADERS]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    async def write(self, chunk: bytes) -> None:
        if self.has_started:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self) -> None:
        await self._send({"type": "http.response.body", "body": b""})
