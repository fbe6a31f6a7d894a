"""Renders the pages, with the headers that keep them out of frames and caches."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from ...core.headers import csp_hash
from ...core.problems import Problem
from ..addresses import SignInUrls, host_of, origin_of, return_host
from ..client_ids import is_declared_id
from .browser import Browser, Message

_STYLE = (files(__package__) / "templates" / "style.css").read_text(encoding="utf-8")
# The pages also work without their script.
_SCRIPT = (files(__package__) / "templates" / "script.js").read_text(encoding="utf-8")

_HEADERS = {
    "cache-control": "no-store",
    # No form-action: Chrome would apply it to the redirect that leads back to the client.
    "content-security-policy": (
        f"default-src 'none'; style-src {csp_hash(_STYLE)}; script-src {csp_hash(_SCRIPT)}; "
        "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    # Not no-referrer, under which a browser posts a form with `Origin: null`.
    "referrer-policy": "same-origin",
}


def templates(
    app_name: Callable[[], str], describe_scope: Callable[[str], str], *, has_logo: bool
) -> jinja2.Environment:
    """Returns the Jinja environment, with the values that every page of one app shows."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        described=describe_scope, host=host_of, origin=origin_of, return_host=return_host, moment=_format_time
    )
    environment.tests.update(declared=is_declared_id)
    environment.globals.update(app_name=app_name, has_logo=has_logo, style=Markup(_STYLE), script=Markup(_SCRIPT))
    return environment


class PageRenderer:
    """Renders the HTML responses of one resource."""

    def __init__(self, environment: jinja2.Environment, addresses: SignInUrls) -> None:
        self._environment = environment
        self._addresses = addresses

    def show(self, browser: Browser, template: str, /, **values: Any) -> Response:
        """Renders a page with the signed-in user's name. If the browser has a `message`, uses its text and status."""
        session = browser.session
        sign_out = session and browser.seal_form("sign-out")
        common_values = {
            "here": browser.address,
            "user_name": session and session.name,
            "sign_out": sign_out,
            "may_follow_click": browser.may_follow_click,
        }
        return self._render(template, browser.pop_message(), common_values | values)

    def redirect_with_message(self, browser: Browser, message: Message, address: str | None = None) -> Response | None:
        """Redirects the user to see the message at `address`, which defaults to the current page.

        Back and reload work only on a page that was loaded by GET. Returns None if the browser cannot carry the message
        through a redirect. Then `browser.message` is set, and the caller must render the page itself.
        """
        if not browser.can_carry_message(message):
            browser.message = message
            return None
        browser.flash(message, address or browser.address)
        return see_other(address or browser.address)

    def show_message(self, browser: Browser, message: Message) -> Response:
        """Shows a page with only this message, which must have a heading."""
        return self.redirect_with_message(browser, message) or self.show(browser, "message")

    def error(self, problem: Problem) -> Response:
        """Renders an error page for a request that has no `Browser`."""
        return self._render("message", error_message(problem), {"user_name": None, "may_follow_click": False})

    def _render(self, template: str, message: Message | None, values: dict[str, Any]) -> Response:
        values = {"message": message, "path_of": self._addresses.path_of} | values
        html = self._environment.get_template(f"{template}.html").render(values)
        retry_header = {"retry-after": message.retry_after} if message and message.retry_after else {}
        return HTMLResponse(html, message.status if message else 200, _HEADERS | retry_header)


def error_message(problem: Problem) -> Message:
    """Converts a Problem to a full-page message. Its `heading` and `again` members give the heading and retry URL."""
    again = problem.document.get("again")
    heading = problem.document.get("heading", "That did not work")
    return replace(Message.of(problem), heading=heading, link=again and ("Start again", again))


def see_other(address: str) -> Response:
    """Returns a 303 redirect. A 307 would post the password again to the new location."""
    return Response(status_code=303, headers={"location": address, **_HEADERS})


def _format_time(when: datetime | float, *, with_seconds: bool = False) -> Markup:
    """Returns a `<time>` element for a UTC datetime or a Unix timestamp. The script shows it in local time."""
    date = when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    attribute, clock = (" data-seconds", f"{date:%H:%M:%S}") if with_seconds else ("", f"{date:%H:%M}")
    return Markup(f'<time datetime="{date:%Y-%m-%dT%H:%M:%SZ}"{attribute}>{date.day} {date:%b %Y}, {clock} UTC</time>')
