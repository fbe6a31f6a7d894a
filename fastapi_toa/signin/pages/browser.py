"""One request for a page, and the state that the browser keeps: cookies, and a sealed field in each form."""

import secrets
from dataclasses import asdict, dataclass
from typing import Any, Self
from urllib.parse import quote

from starlette.requests import cookie_parser
from starlette.responses import Response

from ...core.caller import Secret, SecretBytes
from ...core.problems import Problem, internal_error
from ...core.sealing import Sealer, SecretKeys
from ...http.request import OuterRequest
from ..addresses import SignInUrls, origin_of
from ..forms import FormFields, is_oauth_error
from ..store.grants import SIGN_IN_SECONDS, hash_of

FORM_FIELD = "csrf_token"

# Appended to the query when a browser is redirected from another host to the resource's origin.
_REDIRECTED_MARKER = "toa_moved=1"
# Browsers keep 4,096 bytes of a cookie's name and value.
_MAX_COOKIE_BYTES = 4000
_INVALID_REQUEST = (
    "We cannot use this request, so nothing was done. Go back to the program that sent you, and try again."
)
_FAILED = "Something went wrong on our side."
_UNAVAILABLE = "This page is not available just now. Try again shortly."


@dataclass(frozen=True, kw_only=True)
class LoginSession:
    """A signed-in user. The fields are sealed in the session cookie."""

    id: str
    subject: str
    # The name that the pages show for the user.
    name: str
    grantable: list[str]
    auth_time: int
    # The store's revocation count, read before the app identified the user. A later revocation ends the session.
    revocations: int
    # A hash of the address of the page for which the user typed their password.
    consent: str | None = None


@dataclass(frozen=True)
class Message:
    """What a page tells the user about their last action."""

    text: str
    status: int = 200
    # A message with a heading is shown as a page of its own.
    heading: str | None = None
    # The label and URL of the next step.
    link: tuple[str, str] | None = None
    retry_after: str | None = None
    # The username that was typed for a failed sign-in.
    typed: str | None = None
    # The technical cause, for a developer. The page keeps it folded away.
    details: str | None = None

    @classmethod
    def of(cls, problem: Problem, typed: str | None = None) -> Self:
        """Converts a Problem. One that was written for a program or an operator gets words for the user."""
        text, details = str(problem), None
        if is_oauth_error(problem):
            text, details = _INVALID_REQUEST, text
        elif problem.code == "store_unavailable":
            text = _UNAVAILABLE
        elif problem.document == internal_error().document:
            text = _FAILED
        retry_after = dict(problem.headers).get(b"retry-after", b"").decode("latin-1")
        return cls(text, problem.status, retry_after=retry_after or None, typed=typed, details=details)


class PageSealers:
    """The sealers for one resource's forms and cookies."""

    def __init__(self, keys: SecretKeys, resource: str) -> None:
        self.forms = Sealer(keys, f"page form {resource}")
        self.cookies = Sealer(keys, f"page cookie {resource}")


class Browser:
    """One request for a page, with the browser's cookies."""

    def __init__(self, outer: OuterRequest, addresses: SignInUrls, sealers: PageSealers, page: str) -> None:
        self.outer = outer
        self.is_post: bool = outer.scope["method"] == "POST"
        # The signed-in user. `Login.load_session` sets this.
        self.session: LoginSession | None = None
        self._origin = origin_of(addresses.origin)
        self._sealers = sealers
        self._is_secure = addresses.origin.startswith("https:")
        # Browsers do not let a sibling domain set a cookie with the `__Host-` prefix.
        self._prefix = "__Host-toa_" if self._is_secure else "toa_"
        self._cookie_header = SecretBytes(
            b"; ".join(value for name, value in outer.scope["headers"] if name == b"cookie")
        )
        self._cookies = {
            name.removeprefix(self._prefix): Secret(value)
            for name, value in cookie_parser(self._cookie_header.decode("latin-1")).items()
            if name.startswith(self._prefix)
        }
        self._accepts_cookies = bool(self._cookies)
        self._cookies_to_set: dict[str, tuple[int | None, bool]] = {}
        query = quote(outer.scope.get("query_string", b""), safe=":/?@!$&'()*+,;=%")
        self._was_redirected = query.endswith(_REDIRECTED_MARKER)
        query = query.removesuffix(_REDIRECTED_MARKER).removesuffix("&") if self._was_redirected else query
        # The page's path and query.
        self.address = addresses.path_of(page) + (f"?{query}" if query else "")
        pending_message = None if self.is_post else self.recall(_message_cookie(self.address), SIGN_IN_SECONDS)
        # The message for the page to show.
        self.message = Message(**pending_message) if pending_message else None

    # Where the request comes from

    def reject_cross_origin_script(self) -> None:
        """Rejects a cross-origin script, which a proxy's or a parent app's CORS headers could let read the page."""
        header = self.outer.header
        if header(b"sec-fetch-mode") == "cors" and header(b"sec-fetch-site") in ("cross-site", "same-site"):
            raise Problem(403, "This page is for a person. Open it in the browser, and not from a script.")

    def canonical_redirect_url(self) -> str | None:
        """Returns this page's URL at the resource's origin, if it was opened at another origin, where forms fail.

        A proxy may rewrite `Host`, so a browser is redirected only once.
        """
        header, own_scheme = self.outer.header, "https" if self._is_secure else "http"
        scheme = "http" if header(b"x-forwarded-proto") == "http" else own_scheme
        hosts = (header(b"host"), header(b"x-forwarded-host"))
        is_at_origin = any(origin_of(f"{scheme}://{host}") == self._origin for host in hosts)
        if self.is_post or self._was_redirected or is_at_origin:
            return None
        return f"{self._origin}{self.address}{'&' if '?' in self.address else '?'}{_REDIRECTED_MARKER}"

    @property
    def may_follow_click(self) -> bool:
        """Whether a click on another page may have opened this page, so that a second click could land here."""
        return self.outer.header(b"sec-fetch-site") != "none"

    @property
    def app_cookies(self) -> SecretBytes:
        """The `Cookie` header without our own cookies."""
        pairs = map(bytes.strip, self._cookie_header.split(b";"))
        return SecretBytes(b"; ".join(pair for pair in pairs if pair and not pair.startswith(self._prefix.encode())))

    # Forms

    def seal_form(self, page: str, **content: Any) -> str:
        """Returns the value of a form's hidden field, which only this browser can post, and only to this page."""
        if not self._form_keys():
            # The name has a random suffix, so that two tabs that open at once do not overwrite each other's cookie.
            self.set_cookie(f"csrf_{secrets.token_hex(4)}", secrets.token_urlsafe(32), None)
        return self._sealers.forms.seal({"page": page, "browser": self._form_keys()[0], "content": content})

    def open_form(
        self,
        page: str,
        form: FormFields,
        *,
        again: str | None = None,
        consequence: str = "nothing was done",
        seconds: int | None = SIGN_IN_SECONDS,
    ) -> dict[str, Any]:
        """Checks a posted form, and returns the content that was sealed in it.

        An error message ends with `consequence`, and links to `again`, which defaults to the current page.
        """
        header = self.outer.header
        if header(b"origin") not in ("", self._origin) or header(b"sec-fetch-site") not in ("", "same-origin", "none"):
            raise Problem(403, f"This form was not sent from a page of {self._origin}, so {consequence}.")
        opened = self._sealers.forms.open(form.get(FORM_FIELD) or "", seconds=seconds)
        if not opened or opened["page"] != page or opened["browser"] not in self._form_keys():
            cause = "The page was open for too long" if self._form_keys() else "Your browser did not keep our cookie"
            raise Problem(403, f"{cause}, so {consequence}.", members={"again": again or self.address})
        return dict(opened["content"])

    def _form_keys(self) -> list[str]:
        """Returns the hashes of the cookies to which this browser's forms are tied."""
        return [hash_of(value) for name, value in self._cookies.items() if value and name.startswith("csrf_")]

    # Messages

    def flash(self, message: Message, address: str) -> None:
        """Saves a message for the page at `address` to show once, when that page is next opened."""
        self.remember(_message_cookie(address), asdict(message), SIGN_IN_SECONDS)

    def can_carry_message(self, message: Message) -> bool:
        """Whether the message would survive a redirect, in a cookie. A script reads the response itself instead."""
        is_browser_post = self.is_post and self._accepts_cookies and "text/html" in self.outer.header(b"accept")
        return is_browser_post and len(self._seal(_message_cookie(""), asdict(message))) < _MAX_COOKIE_BYTES

    def pop_message(self) -> Message | None:
        if not self.is_post:
            self.forget(_message_cookie(self.address))
        return self.message

    # Cookies. Their names are given without our prefix.

    def remember(self, name: str, value: Any, seconds: int | None) -> None:
        """Sets a sealed cookie. With no `seconds`, it lasts until the browser closes."""
        self.set_cookie(name, self._seal(name, value), seconds)

    def recall(self, name: str, seconds: int | None) -> Any:
        """Returns the value of a sealed cookie that was set within `seconds`, or None."""
        opened = self.cookie(name) and self._sealers.cookies.open(self.cookie(name), seconds=seconds)
        return opened[1] if opened and opened[0] == name else None

    def forget(self, name: str) -> None:
        if self.cookie(name):
            self.set_cookie(name, "", 0)

    def cookie(self, name: str) -> str:
        return self._cookies.get(name, "")

    def set_cookie(self, name: str, value: str, seconds: int | None, *, for_script: bool = False) -> None:
        self._cookies[name] = Secret(value)
        self._cookies_to_set[name] = seconds, for_script

    def script_cookie(self, name: str, seconds: int) -> str:
        """Returns the `document.cookie` string that sets this cookie. The script inserts the value after the `=`."""
        cookie = f"{self._prefix}{name}=; Max-Age={seconds}; Path=/; SameSite=Lax"
        return f"{cookie}; Secure" if self._is_secure else cookie

    def with_cookies(self, response: Response) -> Response:
        for name, (seconds, for_script) in self._cookies_to_set.items():
            # Lax, since users arrive by a link from another site.
            response.set_cookie(
                self._prefix + name,
                self._cookies[name],
                seconds,
                secure=self._is_secure,
                httponly=not for_script,
                samesite="lax",
            )
        return response

    def _seal(self, name: str, value: Any) -> Secret:
        return Secret(self._sealers.cookies.seal([name, value]))


def _message_cookie(address: str) -> str:
    """Returns the name of a page's message cookie. Each URL has its own, so tabs do not mix up their messages."""
    return f"message_{hash_of(address)[:12]}"
