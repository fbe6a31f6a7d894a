"""Gets a person's yes before a tool runs: by the client's form, or at the sign-in pages."""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fastapi.security import APIKeyHeader

from ..compat import fastapi as fastapi_compat
from ..core.approvals import APPROVAL_SECONDS, Approvals, Question
from ..core.problems import Problem
from ..core.sealing import Sealer, SecretKeys
from ..routes import vocabulary
from ..routes.operation import Operation
from .context import CallContext
from .question import digest_of, unavailable

# Tells our states from those of tools that were added by hand.
STATE_PREFIX = "toa."


_KEY = "confirm"
_FORM = {
    "type": "object",
    "properties": {_KEY: {"type": "boolean", "title": "Run this call", "default": False}},
    "required": [_KEY],
}


class Answer(NamedTuple):
    """What a retry brings, each as it was sent."""

    state: Any = None
    responses: Any = None


@dataclass(frozen=True)
class InputRequired:
    """A question for the client's form, as the result of `tools/call`."""

    result: dict[str, Any]


class Confirmation(NamedTuple):
    """What came of asking. `word` is for the audit record; unless it is `confirmed`, `reply` is the call's outcome."""

    word: Literal["asked", "confirmed", "declined"]
    reply: Problem | InputRequired | None = None


CONFIRMED = Confirmation("confirmed")

# Gives the question with its preview. It is called only when a person is about to see that.
Preview = Callable[[], Awaitable[Question]]


class Confirmer:
    def __init__(self, keys: SecretKeys | None, approvals: Approvals | None) -> None:
        self._sealer = keys and Sealer(keys, "confirmation")
        self._approvals = approvals

    async def confirm(
        self,
        question: Question,
        operation: Operation,
        context: CallContext,
        answer: Answer | None,
        preview: Preview | None = None,
    ) -> Confirmation:
        """Takes the person's answer, or else asks for one. Raises a Problem where nobody can be asked.

        `answer` is None for a client that cannot show a form.
        """
        if answer is not None and self._sealer:
            who = _who(context, operation)
            answered = await self._from_form(self._sealer, [question.digest, who], context, answer)
            return answered or _form(self._sealer, await preview() if preview else question, who)
        if not self._approvals or not context.bearer:
            raise unavailable("this client cannot ask: it takes MCP 2026-07-28 with form elicitation")
        state, url = await self._approvals.ask(context.bearer, question, create=False) if preview else ("unasked", "")
        if state == "unasked":
            state, url = await self._approvals.ask(context.bearer, await preview() if preview else question)
        if state != "pending":
            return CONFIRMED if state == "allowed" else _declined()
        detail = f"Nothing ran. Ask the person to open {url} and allow this call. Then make the same call again."
        return Confirmation("asked", Problem(403, detail, code="confirmation_required", members={"url": url}))

    async def _from_form(
        self, sealer: Sealer, asked: list[str], context: CallContext, answer: Answer
    ) -> Confirmation | None:
        """None unless the retry brings a fresh answer to the question that was `asked`."""
        response = answer.responses.get(_KEY) if isinstance(answer.responses, dict) else None
        opened = None
        if response is not None and isinstance(answer.state, str) and answer.state.startswith(STATE_PREFIX):
            opened = sealer.open(answer.state.removeprefix(STATE_PREFIX), seconds=APPROVAL_SECONDS)
        if opened and opened[:2] == asked and await self._is_first_use(context, opened[2]):
            return CONFIRMED if _is_yes(response) else _declined()
        return None

    async def _is_first_use(self, context: CallContext, nonce: str) -> bool:
        """Whether this answer is used for the first time. Always true without a store, which alone can tell."""
        return not self._approvals or not context.bearer or await self._approvals.spend(context.bearer, nonce)


def _form(sealer: Sealer, question: Question, who: str) -> Confirmation:
    rows = [f"{row.label}: {'' if row.before is None else f'{row.before} → '}{row.value}" for row in question.rows]
    call = [f"Tool: {question.tool}", *(f"{name}: {text}" for name, text in question.arguments)]
    parts = [question.text, "\n".join(rows), question.note, "\n".join(call)]
    params = {"mode": "form", "message": "\n\n".join(filter(None, parts)), "requestedSchema": _FORM}
    asking = {
        "resultType": "input_required",
        "inputRequests": {_KEY: {"method": "elicitation/create", "params": params}},
        "requestState": STATE_PREFIX + sealer.seal([question.digest, who, secrets.token_urlsafe(16)]),
    }
    return Confirmation("asked", InputRequired(asking))


def _is_yes(response: Any) -> bool:
    if not isinstance(response, dict) or response.get("action") != "accept":
        return False
    return isinstance(content := response.get("content"), dict) and content.get(_KEY) is True


def _declined() -> Confirmation:
    detail = "The person did not confirm this call, so nothing ran. Do not try again unless they ask."
    return Confirmation("declined", Problem(403, detail, code="confirmation_declined"))


def _who(context: CallContext, operation: Operation) -> str:
    """A digest of who is asked: under OAuth the person and the agent, and otherwise the request's credentials."""
    if context.bearer:
        caller = context.bearer.caller
        return digest_of([caller.claims.get("iss"), caller.subject, caller.client_id])
    declared = _declared_headers(operation)
    credentials = context.outer.credentials()
    identifying = (each for each in credentials.headers if _may_identify(each[0].decode("latin-1"), declared))
    # Stable, since of two headers of one name an app reads the first.
    headers = sorted(identifying, key=lambda each: each[0])
    query = credentials.query_credentials(operation.credential_keys)
    return digest_of([[(name.hex(), value.hex()) for name, value in headers], query])


def _declared_headers(operation: Operation) -> set[str]:
    """The headers that the route, its dependencies and its security schemes declare, with dashes for underscores."""
    endpoint = fastapi_compat.dependant_of(operation.route)
    names: set[str] = set()
    for dependant in (endpoint, *fastapi_compat.walk_dependencies(endpoint)):
        names |= fastapi_compat.needs_of(dependant).headers
        if isinstance(scheme := fastapi_compat.security_scheme_of(dependant), APIKeyHeader):
            names.add(scheme.model.name.lower().replace("_", "-"))
    return names


def _may_identify(header: str, declared: set[str]) -> bool:
    """Whether a header may tell callers apart. Middleware reads headers that no route declares, so names count too."""
    header = header.replace("_", "-")
    if any(part in header for part in vocabulary.PER_REQUEST_HEADER_PARTS):
        return False
    return header in declared or (
        header != "user-agent" and any(part in header for part in vocabulary.IDENTITY_HEADER_PARTS)
    )
