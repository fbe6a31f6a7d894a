"""One request for a page, and what we keep in the browser between two: cookies, and a sealed field in each form."""

import secrets
from dataclasses import asdict, dataclass
from typing import Any, Self
from urllib.parse import quote

from starlette.requests import cookie_parser
from starlette.responses import Response

from ...core.caller import Secret, SecretBytes
from ...core.problems import Problem
from ...core.sealing import Sealer, SecretKeys
from ...http.request import OuterRequest
from ..addresses import OwnAddresses, origin_of
from ..forms import Fields
from ..store.grants import SIGN_IN_SECONDS, hash_of

FORM_FIELD = "csrf_token"

# Ends the query of an address to which we have sent the browser, since it seemed to be at another host.
_MOVED = "toa_moved=1"
# Browsers keep 4,096 bytes of a cookie's name and value.
_LONGEST_COOKIE = 4000


@dataclass(frozen=True, kw_only=True)
class Session:
    """A person who is signed in, and the `name` by which the pages call them.

    `revocations` is the store's count of those, read before the app said who this is: a later one ends the session.
    `consent` is the key of the authorization request for which they typed their password, until they answer it.
    """

    id: str
    subject: str
    name: str
    grantable: list[str]
    auth_time: int
    revocations: int
    consent: str | None = None


@dataclass(frozen=True)
class Message:
    """What a page tells the person about their last step. With a `heading` it is a page of its own.

    `link` is the label and address of the next step. `typed` is the name that a refused sign-in was tried with.
    """

    text: str
    status: int = 200
    heading: str | None = None
    link: tuple[str, str] | None = None
    retry_after: str | None = None
    typed: str | None = None

    @classmethod
    def of(cls, problem: Problem, typed: str | None = None) -> Self:
        retry_after = dict(problem.headers).get(b"retry-after", b"").decode("latin-1")
        return cls(str(problem), problem.status, retry_after=retry_after or None, typed=typed)


class Seals:
    """The keys for one resource's forms and cookies."""

    def __init__(self, keys: SecretKeys, resource: str) -> None:
        self.forms = Sealer(keys, f"page form {resource}")
        self.cookies = Sealer(keys, f"page cookie {resource}")


class Browser:
    """One request for a page.

    `address` is the page's path and query. `message` is what the page is to say, and `session` is who is signed in,
    once `Login.session_of` has been asked.
    """

    def __init__(self, outer: OuterRequest, addresses: OwnAddresses, seals: Seals, page: str) -> None:
        self.outer = outer
        self.is_posting: bool = outer.scope["method"] == "POST"
        self.session: Session | None = None
        self._origin = origin_of(addresses.origin)
        self._seals = seals
        self._is_secure = addresses.origin.startswith("https:")
        # A browser lets no sibling domain set a cookie with this prefix.
        self._prefix = "__Host-toa_" if self._is_secure else "toa_"
        self._header = SecretBytes(b"; ".join(value for name, value in outer.scope["headers"] if name == b"cookie"))
        self._cookies = {
            name.removeprefix(self._prefix): Secret(value)
            for name, value in cookie_parser(self._header.decode("latin-1")).items()
            if name.startswith(self._prefix)
        }
        self._keeps_cookies = bool(self._cookies)
        self._to_set: dict[str, tuple[int | None, bool]] = {}
        query = quote(outer.scope.get("query_string", b""), safe=":/?@!$&'()*+,;=%")
        self._was_moved = query.endswith(_MOVED)
        query = query.removesuffix(_MOVED).removesuffix("&") if self._was_moved else query
        self.address = addresses.path_of(page) + (f"?{query}" if query else "")
        left = None if self.is_posting else self.recall(_message_cookie(self.address), SIGN_IN_SECONDS)
        self.message = Message(**left) if left else None

    # Where the request comes from

    def check_reader(self) -> None:
        """Refuses a script of another origin, to which a proxy's or a parent app's CORS headers would open the page."""
        header = self.outer.header
        if header(b"sec-fetch-mode") == "cors" and header(b"sec-fetch-site") in ("cross-site", "same-site"):
            raise Problem(403, "This page is for a person. Open it in the browser, and not from a script.")

    def address_at_origin(self) -> str | None:
        """This page at the resource's origin, if it was opened at another, where no form of ours would work.

        A proxy may rewrite `Host`, so a browser that has been sent there once is taken to have arrived.
        """
        header, own_scheme = self.outer.header, "https" if self._is_secure else "http"
        scheme = "http" if header(b"x-forwarded-proto") == "http" else own_scheme
        hosts = (header(b"host"), header(b"x-forwarded-host"))
        if self.is_posting or self._was_moved or any(origin_of(f"{scheme}://{each}") == self._origin for each in hosts):
            return None
        return f"{self._origin}{self.address}{'&' if '?' in self.address else '?'}{_MOVED}"

    @property
    def apps_cookies(self) -> SecretBytes:
        """The `Cookie` header without our own cookies."""
        pairs = map(bytes.strip, self._header.split(b";"))
        return SecretBytes(b"; ".join(pair for pair in pairs if pair and not pair.startswith(self._prefix.encode())))

    # Forms

    def seal_form(self, page: str, **content: Any) -> str:
        """The value of a form's hidden field, which only this browser can post, and only to this page."""
        if not self._form_keys():
            # The name ends at random: two tabs that open at once each set one, and neither may replace the other's.
            self.set_cookie(f"csrf_{secrets.token_hex(4)}", secrets.token_urlsafe(32), None)
        return self._seals.forms.seal({"page": page, "browser": self._form_keys()[0], "content": content})

    def open_form(
        self,
        page: str,
        form: Fields,
        *,
        again: str | None = None,
        undone: str = "nothing was done",
        seconds: int | None = SIGN_IN_SECONDS,
    ) -> dict[str, Any]:
        """What was sealed in a posted form. A refusal says `undone`, and offers to start `again`: by default, here."""
        header = self.outer.header
        if header(b"origin") not in ("", self._origin) or header(b"sec-fetch-site") not in ("", "same-origin", "none"):
            raise Problem(403, f"This form was not sent from a page of {self._origin}, so {undone}.")
        opened = self._seals.forms.open(form.get(FORM_FIELD) or "", seconds=seconds)
        if not opened or opened["page"] != page or opened["browser"] not in self._form_keys():
            cause = "The page was open for too long" if self._form_keys() else "Your browser did not keep our cookie"
            raise Problem(403, f"{cause}, so {undone}.", members={"again": again or self.address})
        return dict(opened["content"])

    def _form_keys(self) -> list[str]:
        """The hashes of the cookies to which this browser's forms are tied."""
        return [hash_of(value) for name, value in self._cookies.items() if value and name.startswith("csrf_")]

    # Messages

    def leave(self, message: Message, address: str) -> None:
        """Has the page at this address say the message once, when it is next opened."""
        self.remember(_message_cookie(address), asdict(message), SIGN_IN_SECONDS)

    def can_be_redirected_with(self, message: Message) -> bool:
        """Whether this is a person's browser that would bring the message back. A program reads the reply itself."""
        wants_a_page = self.is_posting and self._keeps_cookies and "text/html" in self.outer.header(b"accept")
        return wants_a_page and len(self._seal(_message_cookie(""), asdict(message))) < _LONGEST_COOKIE

    def take_message(self) -> Message | None:
        if not self.is_posting:
            self.forget(_message_cookie(self.address))
        return self.message

    # Cookies. Their names are given without our prefix.

    def remember(self, name: str, value: Any, seconds: int | None) -> None:
        """Sets a sealed cookie. With no `seconds`, it lasts until the browser closes."""
        self.set_cookie(name, self._seal(name, value), seconds)

    def recall(self, name: str, seconds: int | None) -> Any:
        """What was remembered under this name within `seconds`, or None."""
        opened = self.cookie(name) and self._seals.cookies.open(self.cookie(name), seconds=seconds)
        return opened[1] if opened and opened[0] == name else None

    def forget(self, name: str) -> None:
        if self.cookie(name):
            self.set_cookie(name, "", 0)

    def cookie(self, name: str) -> str:
        return self._cookies.get(name, "")

    def set_cookie(self, name: str, value: str, seconds: int | None, *, for_script: bool = False) -> None:
        self._cookies[name] = Secret(value)
        self._to_set[name] = seconds, for_script

    def script_cookie(self, name: str, seconds: int) -> str:
        """What a page assigns to `document.cookie` to set this cookie, once it has put the value after the `=`."""
        return f"{self._prefix}{name}=; Max-Age={seconds}; Path=/; SameSite=Lax" + "; Secure" * self._is_secure

    def with_cookies(self, response: Response) -> Response:
        for name, (seconds, for_script) in self._to_set.items():
            # Lax, since a person comes here by a link on another site.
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
        return Secret(self._seals.cookies.seal([name, value]))


def _message_cookie(address: str) -> str:
    """Each address has its own, so that one tab does not show another's."""
    return f"message_{hash_of(address)[:12]}"
