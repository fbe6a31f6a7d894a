"""The signed-in user's pages: their connected agents and activity, and a call that waits for approval."""

import re
from collections.abc import Callable

from starlette.responses import Response

from ...core.problems import Problem
from ..addresses import with_query
from ..forms import FormFields, read_form, read_query
from ..store.approvals import StoredApprovals
from ..tenant import Tenant
from .authorize import read_decision
from .browser import Browser, LoginSession, Message
from .login import Login
from .render import PageRenderer, see_other

_APPROVAL_ID = re.compile("[0-9a-f]{32}")
_MAX_CHANGES_SHOWN = 100


class AccountPages:
    """The `grants` and `approve` pages. `tool_title` returns a tool's title for its name."""

    def __init__(
        self,
        tenant: Tenant,
        pages: PageRenderer,
        login: Login,
        approvals: StoredApprovals,
        tool_title: Callable[[str], str | None],
    ) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._approvals = approvals
        self._tool_title = tool_title

    async def grants(self, browser: Browser) -> Response:
        consequence = "nothing was disconnected"
        form = await read_form(browser.outer) if browser.is_post else None
        sealed = form and browser.open_form("grants", form, consequence=consequence)
        session = await self._login.load_session(browser)
        if session is None:
            return self._login.ask(browser, consequence=consequence)
        if form and sealed:
            return await self._disconnect(browser, session, form, sealed)
        grants = await self._tenant.store.grants_of(session.subject)
        return self._pages.show(
            browser,
            "grants",
            grants=grants,
            forms={
                grant.id: browser.seal_form("grants", subject=session.subject, id=grant.id, name=grant.client_name)
                for grant in grants
            },
            last_uses={info.id: info.last_used_at for info in await self._tenant.store.grants(session.subject)},
            changes=await self._tenant.store.activity(session.subject, _MAX_CHANGES_SHOWN),
            max_changes=_MAX_CHANGES_SHOWN,
        )

    async def _disconnect(
        self, browser: Browser, session: LoginSession, form: FormFields, sealed: dict[str, str]
    ) -> Response:
        """Ends a grant. `sealed` has the subject that the form was made for, and the grant's id and name."""
        again = {"again": browser.address}
        if sealed["subject"] != session.subject:
            raise Problem(409, "Someone else is signed in now, so nothing was disconnected.", members=again)
        if read_decision(form) != "deny" or form.require("grant") != sealed["id"]:
            raise Problem(404, "You have no such connection, so nothing was disconnected.", members=again)
        await self._tenant.grants.end(sealed["id"], session.subject, "disconnected")
        others = [grant.client_name for grant in await self._tenant.store.grants_of(session.subject)]
        if others:
            more = " and more" if len(others) > 5 else ""
            remaining = f"Still connected: {', '.join(others[:5])}{more}."
        else:
            remaining = "No program can use your account."
        text = f"{sealed['name']} was disconnected. {remaining}"
        # Redirect to a page with no Disconnect button, or a double tap could disconnect the next grant in the list.
        done_url = with_query(self._tenant.addresses.path_of("grants"), disconnected=sealed["id"])
        back_link = "Back to connected programs", self._tenant.addresses.path_of("grants")
        browser.flash(Message(text, heading="Disconnected", link=back_link), done_url)
        return see_other(done_url)

    async def approve(self, browser: Browser) -> Response:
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
