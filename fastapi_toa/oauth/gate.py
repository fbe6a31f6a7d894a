"""Every OAuth decision at the MCP endpoint: who gets in, which tools are theirs, and what the app is shown."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..calls.dispatcher import Dispatcher
from ..calls.envelope import Envelope, Sender
from ..calls.roundtrip import crashed
from ..headers import for_call
from ..problems import Header, Problem, excerpt
from ..registry.operation import Tool
from .caller import Caller
from .claims import check_chain
from .exchange import Exchanger
from .issuer import Issuer
from .settings import OAuth
from .verification import ChosenVerification, KeyVerification

logger = logging.getLogger("fastapi_toa")
audit_log = logging.getLogger("fastapi_toa.audit")

_FORWARDED = (
    *("host", "user-agent", "accept-language", "forwarded", "x-forwarded-for", "x-forwarded-proto"),
    *("x-forwarded-host", "x-real-ip", "x-request-id", "traceparent", "tracestate"),
)


@dataclass(frozen=True, slots=True)
class Grant:
    caller: Caller
    token: str = field(repr=False)


class Gate:
    def __init__(self, oauth: OAuth, dispatcher: Dispatcher) -> None:
        self.oauth = oauth
        self._dispatcher = dispatcher
        issuer = Issuer(oauth)
        self._verification = (
            ChosenVerification(oauth, oauth.verifier) if oauth.verifier else KeyVerification(oauth, issuer)
        )
        self._exchanger = None if oauth.exchange is None else Exchanger(oauth, issuer, oauth.exchange)
        self._forwarded = {name.encode() for name in (*_FORWARDED, *oauth.forward_headers)}
        self._metadata_url = oauth.metadata_url(dispatcher.settings.mcp or "")

    async def admit(self, envelope: Envelope) -> Grant:
        """Raises the refusal, having logged it."""
        caller = None
        try:
            token = _bearer_token(envelope)
            caller = await self._verification.caller_of(token)
            check_chain(caller, self.oauth)
        except Problem as problem:
            audit(caller, None, problem.code)
            raise self.with_challenge(problem) from None
        except Exception:
            logger.exception("A token's claims could not be judged")
            audit(None, None, (failure := crashed()).code)
            raise failure from None
        return Grant(caller, token)

    def refusal(self, caller: Caller, tool: Tool) -> Problem | None:
        if tool.person_only and caller.unattended:
            return Problem(403, f"{tool.name} needs a person, and this token is a machine's.", code="person_required")
        if caller.scopes.issuperset(tool.scopes):
            return None
        missing = [scope for scope in tool.scopes if scope not in caller.scopes]
        challenge = self._challenge("insufficient_scope", tool.scopes)
        return Problem(
            403,
            f"{tool.name} needs scopes that this token lacks: {' '.join(missing)}.",
            code="insufficient_scope",
            headers=[challenge] if self.oauth.step_up else [],
            members={"required_scopes": list(tool.scopes)},
        )

    def is_step_up(self, refusal: Problem) -> bool:
        return self.oauth.step_up and refusal.code == "insufficient_scope"

    async def sender(self, envelope: Envelope, grant: Grant, *, in_batch: bool) -> Sender:
        offered = (header for header in envelope.scope["headers"] if header[0] in self._forwarded)
        headers = for_call(offered, in_batch=in_batch)
        if self._exchanger:
            exchanged = await self._exchanger.exchange(grant.token, grant.caller)
            headers.append((b"authorization", b"Bearer " + exchanged.encode()))
        return Sender(headers, caller=grant.caller)

    def with_challenge(self, problem: Problem) -> Problem:
        """Every 401 of this endpoint must lead a client to the issuer, even one that the app gave."""
        if problem.status == 401:
            error = None if problem.code == "token_required" else "invalid_token"
            others = [header for header in problem.headers if header[0] != b"www-authenticate"]
            problem.headers = [*others, self._challenge(error, self._starting_scopes())]
        return problem

    async def serve_metadata(self, envelope: Envelope) -> None:
        if envelope.scope["method"] not in ("GET", "HEAD"):
            return await envelope.refuse(Problem(405, "This document takes GET."), [(b"allow", b"GET, HEAD")])
        document: dict[str, object] = {
            "resource": self.oauth.resource,
            "resource_name": self._dispatcher.app.title,
            "authorization_servers": [self.oauth.issuer],
            "bearer_methods_supported": ["header"],
        }
        if scopes := self._starting_scopes():
            document["scopes_supported"] = scopes
        return await envelope.reply_json(document, [(b"access-control-allow-origin", b"*")])

    def _starting_scopes(self) -> list[str]:
        """With step-up an agent begins by reading. Without, it would never see a tool that it did not ask for."""
        operations = self._dispatcher.catalog.tools.values()
        tools = [each.tool for each in operations if each.tool and (each.read_only or not self.oauth.step_up)]
        return sorted({scope for tool in tools for scope in tool.scopes})

    def _challenge(self, error: str | None, scopes: Iterable[str]) -> Header:
        fields = {"resource_metadata": self._metadata_url, "error": error, "scope": " ".join(scopes)}
        text = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return b"www-authenticate", f"Bearer {text}".encode()


def audit(caller: Caller | None, tool: str | None, outcome: str) -> None:
    if not audit_log.isEnabledFor(logging.INFO):
        return
    fields = {
        "subject": caller and caller.subject,
        "client": caller and caller.client_id,
        "tool": tool and excerpt(tool),
        "outcome": excerpt(outcome),
    }
    audit_log.info("subject=%r client=%r tool=%r outcome=%r", *fields.values(), extra=fields)


def _bearer_token(envelope: Envelope) -> str:
    credentials = [value for name, value in envelope.scope["headers"] if name == b"authorization"]
    words = credentials[0].decode("latin-1").split() if len(credentials) == 1 else []
    if len(words) != 2 or words[0].lower() != "bearer":
        raise Problem(401, "Send one access token, as Authorization: Bearer.", code="token_required")
    return str(words[1])
