"""The page on which a user allows or denies a call that waits for approval."""

import re
from collections.abc import Callable

from starlette.responses import Response

from ...core.problems import Problem
from ..forms import read_form, read_query
from ..store.approvals import StoredApprovals
from .authorize import read_decision
from .browser import Browser, Message
from .login import Login
from .render import PageRenderer, see_other

_APPROVAL_ID = re.compile("[0-9a-f]{32}")


class ApprovePage:
    """The `approve` page. `tool_title` returns a tool's title for its name."""

    def __init__(
        self,
        pages: PageRenderer,
        login: Login,
        approvals: StoredApprovals,
        tool_title: Callable[[str], str | None],
    ) -> None:
        self._pages = pages
        self._login = login
        self._approvals = approvals
        self._tool_title = tool_title

    async def page(self, browser: Browser) -> Response:
        approval_id = str(read_query(browser.outer).get("id"))
        if not _APPROVAL_ID.fullmatch(approval_id):
            raise Problem(404, "This link is not complete. Ask your agent for it again.")
        consequence = "your answer was not taken"
        approval = await self._approvals.find(approval_id)
        if approval is None:
            raise _expired(browser)
        # A form is valid only for the call that it showed.
        page = f"approve {approval_id}"
        form = await read_form(browser.outer) if browser.is_post else None
        if form:
            browser.open_form(page, form, consequence=consequence)
        session = await self._login.load_session(browser)
        if session is None:
            return self._login.ask(browser, consequence=consequence)
        if session.subject != approval.grant.subject:
            return self._login.ask_for_other_account(browser)
        if form:
            is_allowed = read_decision(form) == "allow"
            if await self._approvals.decide(approval, allow=is_allowed):
                return see_other(browser.address)
            if (approval := await self._approvals.find(approval_id)) is None:
                raise _expired(browser)
            was_allowed = approval.state != "denied"
            if is_allowed == was_allowed:
                return see_other(browser.address)
            message = Message("You had already answered this, and that answer stands.", 409)
            if redirect := self._pages.redirect_with_message(browser, message):
                return redirect
        title = self._tool_title(approval.question.tool)
        return self._pages.show(browser, "approve", sealed=browser.seal_form(page), approval=approval, title=title)


def _expired(browser: Browser) -> Problem:
    answer = ", so your answer was not taken" if browser.is_post else ""
    detail = (
        f"This link has expired, or its agent was disconnected{answer}. Nothing can run by it now. "
        "If you had not allowed it, and still want it done, ask your agent again."
    )
    return Problem(404, detail, members={"heading": "This request has expired"})
