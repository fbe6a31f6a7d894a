"""The pages of a person who is signed in: their agents with what those changed, and a call that waits for them."""

import re
from collections.abc import Callable

from starlette.responses import Response

from ...core.problems import Problem
from ..addresses import with_query
from ..forms import Fields, read_form, read_query
from ..store.approvals import StoredApprovals
from ..tenant import Tenant
from .authorize import decision_in
from .browser import Browser, Message, Session
from .login import Login
from .render import Pages, see_other

_ID = re.compile("[0-9a-f]{32}")
_SHOWN_CHANGES = 100


class Account:
    """The pages `grants` and `approve`. `title_of` gives a tool's title for its name."""

    def __init__(
        self,
        tenant: Tenant,
        pages: Pages,
        login: Login,
        approvals: StoredApprovals,
        title_of: Callable[[str], str | None],
    ) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login
        self._approvals = approvals
        self._title_of = title_of

    async def grants(self, browser: Browser) -> Response:
        undone = "nothing was disconnected"
        form = await read_form(browser.outer) if browser.is_posting else None
        shown = form and browser.open_form("grants", form, undone=undone)
        session = await self._login.session_of(browser)
        if session is None:
            return self._login.ask(browser, undone=undone)
        if form and shown:
            return await self._disconnect(browser, session, form, shown)
        grants = await self._tenant.store.grants_of(session.subject)
        return self._pages.show(
            browser,
            "grants",
            grants=grants,
            forms={
                grant.id: browser.seal_form("grants", subject=session.subject, id=grant.id, name=grant.client_name)
                for grant in grants
            },
            last_uses={each.id: each.last_used_at for each in await self._tenant.store.grants(session.subject)},
            changes=await self._tenant.store.activity(session.subject, _SHOWN_CHANGES),
            most_changes=_SHOWN_CHANGES,
        )

    async def _disconnect(self, browser: Browser, session: Session, form: Fields, shown: dict[str, str]) -> Response:
        """`shown` is whom the form was made for, and the id and name of its grant."""
        again = {"again": browser.address}
        if shown["subject"] != session.subject:
            raise Problem(409, "Someone else is signed in now, so nothing was disconnected.", members=again)
        if decision_in(form) != "deny" or form.need("grant") != shown["id"]:
            raise Problem(404, "You have no such connection, so nothing was disconnected.", members=again)
        await self._tenant.grants.end(shown["id"], session.subject, "disconnected")
        others = [grant.client_name for grant in await self._tenant.store.grants_of(session.subject)]
        rest = f"Still connected: {', '.join(others[:5])}{' and more' * (len(others) > 5)}."
        text = f"{shown['name']} was disconnected. {rest if others else 'No program can use your account.'}"
        # A page with no such button, since the second half of a double tap would press whichever had moved there.
        done = with_query(self._tenant.addresses.path_of("grants"), disconnected=shown["id"])
        back = "Back to connected programs", self._tenant.addresses.path_of("grants")
        browser.leave(Message(text, heading="Disconnected", link=back), done)
        return see_other(done)

    async def approve(self, browser: Browser) -> Response:
        approval_id = str(read_query(browser.outer).get("id"))
        if not _ID.fullmatch(approval_id):
            raise Problem(404, "This link is not complete. Ask your agent for it again.")
        undone = "your answer was not taken"
        approval = await self._approvals.find(approval_id)
        if approval is None:
            raise _expired(browser)
        # A form holds only for the call that it showed.
        page = f"approve {approval_id}"
        form = await read_form(browser.outer) if browser.is_posting else None
        if form:
            browser.open_form(page, form, undone=undone)
        session = await self._login.session_of(browser)
        if session is None:
            return self._login.ask(browser, undone=undone)
        if session.subject != approval.grant.subject:
            return self._login.ask_for_another(browser)
        if form:
            is_allowed = decision_in(form) == "allow"
            if await self._approvals.decide(approval, allow=is_allowed):
                return see_other(browser.address)
            if (approval := await self._approvals.find(approval_id)) is None:
                raise _expired(browser)
            if is_allowed == (approval.state != "denied"):
                return see_other(browser.address)
            message = Message("You had already answered this, and that answer stands.", 409)
            if redirect := self._pages.redirect_with(browser, message):
                return redirect
        title = self._title_of(approval.question.tool)
        return self._pages.show(browser, "approve", sealed=browser.seal_form(page), approval=approval, title=title)


def _expired(browser: Browser) -> Problem:
    answer = ", so your answer was not taken" if browser.is_posting else ""
    detail = (
        f"This link has expired, or its agent was disconnected{answer}. Nothing can run by it now. "
        "If you had not allowed it, and still want it done, ask your agent again."
    )
    return Problem(404, detail, members={"heading": "This request has expired"})
