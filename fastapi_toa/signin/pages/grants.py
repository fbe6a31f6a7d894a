"""The page that lists a user's connected agents and their activity."""

from starlette.responses import Response

from ...core.problems import Problem
from ..forms import FormFields, read_form
from ..tenant import Tenant
from .authorize import read_decision
from .browser import Browser, LoginSession, Message
from .login import Login
from .render import PageRenderer, see_other

_MAX_CHANGES_SHOWN = 100


class GrantsPage:
    """The `grants` page."""

    def __init__(self, tenant: Tenant, pages: PageRenderer, login: Login) -> None:
        self._tenant = tenant
        self._pages = pages
        self._login = login

    async def page(self, browser: Browser) -> Response:
        consequence = "nothing was disconnected"
        form = await read_form(browser.outer) if browser.is_post else None
        sealed = form and browser.open_form("grants", form, consequence=consequence, seconds=None)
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
        browser.flash(Message(f"{sealed['name']} was disconnected."), browser.address)
        return see_other(browser.address)
