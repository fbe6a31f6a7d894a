"""Gets a person's yes before a tool runs: by the client's form, or at the sign-in pages."""

from __future__ import annotations

import secrets
from functools import partial
from typing import Any, Literal, NamedTuple

from ...core.approvals import APPROVAL_SECONDS, Approvals, Question
from ...core.problems import Problem
from ...core.sealing import Sealer, SecretKeys
from ..bind import BoundCall
from ..context import CallContext
from ..edit.merge import Stored
from ..requests import Requester
from ..result.outcome import InputRequired
from ..session import Session
from ..tool_call import Answer, ToolCall
from .digests import caller_digest
from .preview import with_preview
from .question import question_for, unavailable

# Tells our states from those of tools that were added by hand.
STATE_PREFIX = "toa."


_KEY = "confirm"
_FORM = {
    "type": "object",
    "properties": {_KEY: {"type": "boolean", "title": "Run this call", "default": False}},
    "required": [_KEY],
}


class Confirmation(NamedTuple):
    """What came of asking. `status` is for the audit log; unless it is `confirmed`, `reply` is the call's outcome."""

    status: Literal["asked", "confirmed", "declined"]
    reply: Problem | InputRequired | None = None


CONFIRMED = Confirmation("confirmed")


class Confirmer:
    """Asks through the client's form where it has one, and otherwise through a link to the sign-in pages."""

    def __init__(self, requester: Requester, keys: SecretKeys | None, approvals: Approvals | None) -> None:
        self._requester = requester
        self._sealer = keys and Sealer(keys, "confirmation")
        self._approvals = approvals

    async def confirm(self, session: Session, call: ToolCall, bound: BoundCall) -> Confirmation:
        """Takes the user's answer, or asks for one. Raises a Problem if the user cannot be asked."""
        if call.transfer:
            # The user has pressed the button on the file link's page, which shows the question.
            return CONFIRMED
        context, question = session.context, question_for(bound)
        # The preview reads the record, so it is made only when the user is about to see the question.
        previewed = partial(self.previewed, question, session, call, bound)
        if call.answer is not None and self._sealer:
            who = caller_digest(context, call.definition.operation)
            answered = await self._from_form(self._sealer, [question.digest, who], context, call.answer)
            return answered or _form(self._sealer, await previewed(), who)
        if not self._approvals or not context.bearer:
            raise unavailable("this client cannot ask: it takes MCP 2026-07-28 with form elicitation")
        state, url = await self._approvals.ask(context.bearer, question, create=not call.definition.tool.preview)
        if state == "unasked":
            state, url = await self._approvals.ask(context.bearer, await previewed())
        if state != "pending":
            return CONFIRMED if state == "allowed" else _declined()
        detail = f"Nothing ran. Ask the person to open {url} and allow this call. Then make the same call again."
        return Confirmation("asked", Problem(403, detail, code="confirmation_required", members={"url": url}))

    async def previewed(self, question: Question, session: Session, call: ToolCall, bound: BoundCall) -> Question:
        """The question with the record that the call is about, if the tool has `preview=True`."""
        definition = bound.definition
        if not definition.tool.preview:
            return question
        if definition.record_reader:
            call.begin()
        is_edit = bool(bound.change and definition.reader)
        record = await self._requester.read_record(session, bound, to_edit=is_edit)
        if is_edit and isinstance(record, Stored):
            # This raises if the edit would be refused, so that the user is not asked in vain.
            bound.write_arguments(record)
        return with_preview(question, definition, bound.change, record)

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
