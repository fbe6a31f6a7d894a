"""The page on which a user allows or denies a call, and later sees what came of it."""

import re
import time
from collections.abc import Callable
from typing import Literal

from starlette.responses import Response

from ...core.approvals import APPROVAL_SECONDS
from ...core.audit import Ending
from ...core.problems import Problem
from ...routes.operation import Tool
from ..forms import read_form, read_query
from ..outcomes import failure_reason
from ..scopes import Scopes
from ..store.approvals import Approval, StoredApprovals
from .authorize import read_decision
from .browser import Browser, Message
from .login import Login
from .render import PageRenderer, see_other

_APPROVAL_ID = re.compile("[0-9a-f]{32}")
_CONSEQUENCE = "your answer was not taken"

# What the page shows. The last five are also the states of an `Ending`.
_View = Literal[
    "pending",
    "allowed",
    "denied",
    "expired",
    "forbidden",
    "replaced",
    "running",
    "done",
    "refused",
    "failed",
    "unsent",
    "started",
]


class ApprovePage:
    """The `approve` page. `find_tool` returns the route's tool that has a name."""

    def __init__(
        self,
        pages: PageRenderer,
        login: Login,
        approvals: StoredApprovals,
        scopes: Scopes,
        find_tool: Callable[[str], Tool | None],
    ) -> None:
        self._pages = pages
        self._login = login
        self._approvals = approvals
        self._scopes = scopes
        self._find_tool = find_tool

    async def page(self, browser: Browser) -> Response:
        approval = await self._find(str(read_query(browser.outer).get("id")))
        form = await read_form(browser.outer) if browser.is_post else None
        if form:
            # The form needs no age limit of its own, since it is valid only for this approval.
            browser.open_form(_form_name(approval), form, consequence=_CONSEQUENCE, seconds=None)
        session = await self._login.load_session(browser)
        if session is None:
            return self._login.ask(browser, consequence=_CONSEQUENCE)
        if session.subject != approval.history.subject:
            return self._login.ask_for_other_account(browser)
        if form and form.get("decision") == "withdraw":
            return await self._withdraw(browser, approval)
        if form:
            return await self._decide(browser, approval, is_allowed=read_decision(form) == "allow")
        return self._show(browser, approval)

    async def _find(self, approval_id: str) -> Approval:
        if not _APPROVAL_ID.fullmatch(approval_id):
            raise Problem(404, "This link is not complete. Ask the program for it again.")
        if approval := await self._approvals.find(approval_id):
            return approval
        detail = (
            "We have no record of this link, so we cannot say what came of it, and nothing can be done by it. "
            "It may have expired, since links are kept for 30 days."
        )
        raise Problem(404, detail, members={"heading": "This link is not known"})

    async def _decide(self, browser: Browser, approval: Approval, *, is_allowed: bool) -> Response:
        if await self._approvals.decide(approval, allow=is_allowed):
            return see_other(browser.address)
        approval = await self._find(approval.id)
        state = approval.history.state
        if state == "pending":
            message = Message(f"It was too late, so {_CONSEQUENCE}.", 404)
        elif is_allowed == (state == "denied"):
            message = Message("You had already answered this, and that answer stands.", 409)
        else:
            return see_other(browser.address)
        return self._pages.redirect_with_message(browser, message) or self._show(browser, approval)

    async def _withdraw(self, browser: Browser, approval: Approval) -> Response:
        """Turns a yes that the agent has not used into a no."""
        await self._approvals.decide(approval, allow=False, if_state="allowed")
        approval = await self._find(approval.id)
        if approval.history.state != "used":
            return see_other(browser.address)
        message = Message("It was too late to withdraw your approval.", 409)
        return self._pages.redirect_with_message(browser, message) or self._show(browser, approval)

    def _has_lost_scope(self, approval: Approval) -> bool:
        """Whether the user has since narrowed the grant, so that the agent can no longer make this call."""
        tool = self._find_tool(approval.history.summary.tool)
        return bool(
            tool
            and approval.live
            and not self._scopes.with_implied(approval.live.grant.scope.split()).issuperset(tool.scopes)
        )

    def _show(self, browser: Browser, approval: Approval) -> Response:
        history, view = approval.history, _view_of(approval)
        if view in ("pending", "allowed") and self._has_lost_scope(approval):
            view = "forbidden"
        ending, tool = _first_not_done(approval), self._find_tool(history.summary.tool)
        response = self._pages.show(
            browser,
            "approve",
            sealed=browser.seal_form(_form_name(approval)),
            view=view,
            history=history,
            live=approval.live,
            title=history.summary.title or (tool and tool.title),
            stopped_at=history.endings.index(ending) if ending else len(history.endings),
            reason=failure_reason(ending.status) if ending and ending.status else None,
        )
        if view == "expired":
            # The status tells a script, such as the test client, that the link can no longer be answered.
            response.status_code = 404
        return response


def _form_name(approval: Approval) -> str:
    return f"approve {approval.id}"


def _first_not_done(approval: Approval) -> Ending | None:
    return next((ending for ending in approval.history.endings if ending.state != "done"), None)


def _view_of(approval: Approval) -> _View:
    history = approval.history
    if history.state in ("pending", "allowed"):
        return history.state if approval.live else "expired"
    if history.state != "used":
        return history.state
    if not history.endings:
        return "running" if time.time() < history.at + APPROVAL_SECONDS else "started"
    ending = _first_not_done(approval)
    return ending.state if ending else "done"
