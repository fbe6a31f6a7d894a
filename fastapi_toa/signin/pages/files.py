"""The page for a file link. Opening it runs nothing. Its button runs the call, with an upload or a download."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import urlencode

import anyio
from starlette.responses import Response
from starlette.types import Message as AsgiMessage

from ...core.audit import AuditSink
from ...core.headers import media_type_of
from ...core.problems import Problem
from ...http.request import OuterRequest
from ...tools.call import ToolRunner
from ...tools.catalog.tool_list import ReadToolList
from ...tools.catalog.toolbox import ToolboxCache
from ...tools.confirm.snapshot import RecordChanged
from ...tools.identity import digest_of
from ...tools.result.outcome import CallResult
from ...tools.transfer import Transfer, Upload
from ..forms import FormFields, read_form, read_query
from ..outcomes import failure_reason
from ..store.links import LiveLink, StoredLinks
from ..store.receipts import Outcome, Receipt, upload_outcome_of
from ..tenant import Tenant
from .browser import FORM_FIELD, Browser, Message
from .file_calls import LinkCall, LinkCalls
from .file_download import DownloadResponse
from .file_form import collect_uploads, filenames_of, fingerprint_of, input_for, read_files, size_in_words
from .login import Login
from .render import PageRenderer, see_other

logger = logging.getLogger("fastapi_toa")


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
    """The `file` page. It shows a form while the link can be used, and the link's receipt after that."""

    def __init__(
        self, tenant: Tenant, pages: PageRenderer, login: Login, links: StoredLinks, access: ToolAccess
    ) -> None:
        self._pages = pages
        self._login = login
        self._links = links
        self._calls = LinkCalls(tenant, access.toolboxes, access.runner, access.read_tool_list, access.sink)
        self._upload_bytes = access.upload_bytes

    async def page(self, browser: Browser) -> Response:
        receipt, live = await self._open(str(read_query(browser.outer).get("id")))
        consequence = "nothing was uploaded" if receipt.is_upload else "nothing was downloaded"
        session = await self._login.load_session(browser)
        if session is None:
            return self._login.ask(browser, consequence=consequence)
        if session.subject != receipt.subject:
            return self._login.ask_for_other_account(browser, "This link")
        if not browser.is_post:
            return self._show(browser, receipt, live)
        if receipt.is_upload and media_type_of(browser.outer.header(b"content-type")) == "multipart/form-data":
            return await self._handle_upload(browser, receipt, live)
        form = await read_form(browser.outer)
        browser.open_form(f"file {receipt.id}", form, consequence=consequence, seconds=None)
        if not receipt.is_upload:
            return await self._download(browser, receipt, live)
        if form.get("decision") == "deny":
            return await self._decline(browser, receipt)
        return await self._show_error(browser, receipt.id, Problem(400, "Choose a file to upload."))

    async def _open(self, link_id: str) -> tuple[Receipt, LiveLink | None]:
        if found := await self._links.open(link_id):
            return found
        detail = "It may be incomplete, or too old. If you still need a link, ask the program for a new one."
        raise Problem(404, detail, members={"heading": "This link was not found"})

    def _show(self, browser: Browser, receipt: Receipt, live: LiveLink | None) -> Response:
        reason = failure_reason(receipt.status)
        if live and receipt.allows_use:
            return self._pages.show(
                browser,
                "file",
                receipt=receipt,
                reason=reason,
                live=live,
                inputs=[input_for(file) for file in live.link.call.files],
                max_size=size_in_words(self._upload_bytes),
                sealed=browser.seal_form(f"file {receipt.id}", preview=_preview_digest(live)),
            )
        response = self._pages.show(browser, "file_receipt", receipt=receipt, reason=reason)
        if receipt.allows_use:
            # The link has expired. A script that expects the form can tell by the status.
            response.status_code = 404
        return response

    async def _show_error(self, browser: Browser, link_id: str, problem: Problem) -> Response:
        """Shows the link as it now stands, with a message about the user's last action."""
        redirect = self._pages.redirect_with_message(browser, Message.of(problem))
        return redirect or self._show(browser, *await self._open(link_id))

    async def _decline(self, browser: Browser, receipt: Receipt) -> Response:
        if not await self._links.claim(receipt.then("declined", filenames=(), fingerprint="")):
            receipt, _ = await self._open(receipt.id)
            if receipt.outcome != "declined" and not receipt.allows_use:
                problem = Problem(409, "This link had already been used, so Deny changed nothing.")
                return await self._show_error(browser, receipt.id, problem)
        return see_other(browser.address)

    async def _handle_upload(self, browser: Browser, receipt: Receipt, live: LiveLink | None) -> Response:
        limit = int(self._upload_bytes)
        try:
            form = await read_files(browser.outer, limit)
        except Problem as problem:
            return await self._show_error(browser, receipt.id, problem)
        try:
            token = FormFields(urlencode({FORM_FIELD: form.get(FORM_FIELD, "")}).encode())
            shown = browser.open_form(f"file {receipt.id}", token, consequence="nothing was uploaded", seconds=None)
            try:
                if live is None:
                    raise Problem(404, "This link is no longer open, so the file you just chose was not uploaded.")
                # Another tab, or the first of two clicks, may have found a change that this form did not show.
                if receipt.allows_use and shown.get("preview") != _preview_digest(live):
                    raise _in_our_words("Nothing was uploaded.", Problem(412))
                return await self._upload(browser, receipt, live, collect_uploads(form, live.link.call.files, limit))
            except Problem as problem:
                return await self._show_error(browser, receipt.id, problem)
        finally:
            await form.close()

    async def _upload(
        self, browser: Browser, receipt: Receipt, live: LiveLink, uploads: list[list[Upload]]
    ) -> Response:
        """Runs the call, unless another request has. Raises a Problem if these files did not reach the app."""
        fingerprint = await anyio.to_thread.run_sync(fingerprint_of, uploads)
        started = receipt.then("started", filenames=filenames_of(uploads), fingerprint=fingerprint)
        # A second click makes the browser drop the first request, which must not cancel the call.
        outer = OuterRequest(browser.outer.scope, _never_disconnect, browser.outer.send)
        call = await self._calls.prepare(outer, live, Transfer(), uploads)
        response = see_other(browser.address)
        with anyio.CancelScope(shield=True):
            if not await self._links.claim(started):
                await self._check_is_repeat(started)
                return response
            result, response.background = await call.run()
            if isinstance(result, RecordChanged):
                asked_again = replace(live.link.call, question=result.question)
                await self._links.finish(started.then("refused", status=412), None, asked_again)
                raise _in_our_words("Nothing was uploaded.", Problem(412))
            if isinstance(result, Problem):
                await self._links.finish(started.then("refused", status=result.status), None)
                raise _in_our_words("Nothing was uploaded.", result)
            await self._finish_upload(started, call, result)
        return response

    async def _check_is_repeat(self, attempt: Receipt) -> None:
        """Raises a Problem unless the link was used for the very files of this attempt, as after a double click."""
        receipt, _ = await self._open(attempt.id)
        if receipt.fingerprint == attempt.fingerprint:
            return
        chosen = ", ".join(attempt.filenames) if len(attempt.filenames) <= 3 else f"{len(attempt.filenames)} files"
        cause = "had already been used" if receipt.filenames else "is no longer open"
        raise Problem(409, f"What you just chose ({chosen}) was not uploaded, because this link {cause}.")

    async def _finish_upload(self, started: Receipt, call: LinkCall, result: CallResult) -> None:
        outcome = upload_outcome_of(result)
        if outcome == "unknown" and call.is_read_only:
            outcome = "refused"
        try:
            await self._links.finish(started.then(outcome, status=None if outcome == "ran" else result.status), result)
        except Problem:
            logger.error("The upload for %s ran, and its result could not be stored.", call.tool_name)

    async def _download(self, browser: Browser, receipt: Receipt, live: LiveLink | None) -> Response:
        if live is None or live.link.call.download is None:
            problem = Problem(404, "This link is no longer open, so nothing was downloaded just now.")
            return await self._show_error(browser, receipt.id, problem)
        download = DownloadResponse(live.link.call.download)
        try:
            call = await self._calls.prepare(browser.outer, live, Transfer(download))
        except Problem as problem:
            return await self._show_error(browser, receipt.id, problem)
        await self._links.note_download(receipt.then("started"))
        download.run = partial(self._send_download, browser, receipt, live, call, download)
        return download

    async def _send_download(
        self, browser: Browser, receipt: Receipt, live: LiveLink, call: LinkCall, download: DownloadResponse
    ) -> None:
        result, rest_of_call = await call.run()
        if not download.has_started:
            cause = (result if isinstance(result, Problem) else result.problem) or Problem(502)
            problem = _in_our_words("Nothing was downloaded.", cause)
            await self._note_download_end(receipt, "refused", problem.status)
            page = self._pages.redirect_with_message(browser, Message.of(problem)) or self._show(browser, receipt, live)
            await browser.with_cookies(page)(browser.outer.scope, browser.outer.receive, browser.outer.send)
        elif result.status < 400:
            await self._note_download_end(receipt, "ran")
            await download.end()
        else:
            # The response is left unfinished, so that the browser does not mistake it for the whole file.
            await self._note_download_end(receipt, "unknown")
        await rest_of_call()

    async def _note_download_end(self, receipt: Receipt, outcome: Outcome, status: int | None = None) -> None:
        # The store has logged its failure, and the receipt then says that the outcome is not known.
        with suppress(Problem):
            await self._links.note_download(receipt.then(outcome, status=status))


def _preview_digest(live: LiveLink) -> str:
    return digest_of(live.link.call.question.snapshots)


def _in_our_words(consequence: str, cause: Problem) -> Problem:
    """Replaces an error's text, which is meant for a model or a developer."""
    status = cause.status if cause.status >= 400 else 502
    return Problem(status, f"{consequence} {failure_reason(status)}", headers=cause.headers)


async def _never_disconnect() -> AsgiMessage:
    await anyio.sleep_forever()
    raise AssertionError
