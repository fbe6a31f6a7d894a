"""Asks the user to confirm a call before the tool runs: in the client's form, or on the sign-in pages."""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from ...core.approvals import APPROVAL_SECONDS, Approvals, Question
from ...core.problems import Problem
from ...core.sealing import Sealer, SecretKeys
from ..auth import AppAuth
from ..bind import BoundCall
from ..context import CallContext
from ..each.entries import naming_entry
from ..identity import caller_digest
from ..requests import Requester
from ..result.outcome import InputRequired
from ..tool_call import Answer, EachCall, Entry, ToolCall
from .combine import combine_questions
from .preview import with_changes, with_read_error, with_record
from .question import build_question, confirmation_unavailable

# Marks a `requestState` as ours, and not that of a tool which was added to `toa.mcp` by hand.
STATE_PREFIX = "toa."

_CONFIRM_FIELD = "confirm"
_FORM_SCHEMA = {
    "type": "object",
    "properties": {_CONFIRM_FIELD: {"type": "boolean", "title": "Run this call", "default": False}},
    "required": [_CONFIRM_FIELD],
}


class Confirmation(NamedTuple):
    """The result of the confirm step."""

    # Goes into the audit log.
    status: Literal["asked", "confirmed", "declined"]
    # What the call returns instead of running. None if the user confirmed.
    reply: Problem | InputRequired | None = None


CONFIRMED = Confirmation("confirmed")


class Confirmer:
    """Asks through the client's form if the client has one, and otherwise through a link to the sign-in pages."""

    def __init__(self, requester: Requester, keys: SecretKeys | None, approvals: Approvals | None) -> None:
        self._requester = requester
        self._sealer = keys and Sealer(keys, "confirmation")
        self._approvals = approvals

    async def confirm(self, auth: AppAuth, call: ToolCall, bound: BoundCall) -> Confirmation:
        """Takes the user's answer, or asks for one. Raises a Problem if the user cannot be asked."""
        if call.transfer:
            # The user has pressed the button on the file link's page, which shows the question.
            return CONFIRMED
        question = build_question(bound)
        if call.entry:
            return _confirm_entry(call.entry, question)
        return await self._ask(auth.context, call, question, partial(self.add_preview, question, auth, call, bound))

    async def confirm_each(self, auth: AppAuth, each: EachCall, bound_entries: list[BoundCall]) -> Confirmation:
        """Asks one question about all the entries. After a yes, each entry may make the call that was shown."""
        questions = list(map(build_question, bound_entries))

        async def previewed() -> Question:
            shown = []
            for index, (question, bound) in enumerate(zip(questions, bound_entries, strict=True)):
                with naming_entry(index):
                    shown.append(await self.add_preview(question, auth, each.call, bound, is_brief=len(questions) > 1))
            return combine_questions(shown)

        confirmation = await self._ask(auth.context, each.call, combine_questions(questions), previewed)
        if confirmation is CONFIRMED:
            for call, question in zip(each.entries, questions, strict=True):
                assert call.entry
                call.entry.confirmed_digest = question.digest
        return confirmation

    async def _ask(
        self, context: CallContext, call: ToolCall, question: Question, previewed: Callable[[], Awaitable[Question]]
    ) -> Confirmation:
        """`previewed` reads the record, so it is called only when the user is about to see the question."""
        # A client that can show a form always has an `answer`, which is empty until the user has been asked.
        if call.answer is not None and self._sealer:
            caller = caller_digest(context, call.definition.operation)
            confirmation = await self._read_form_answer(self._sealer, [question.digest, caller], context, call.answer)
            return confirmation or _ask_with_form(self._sealer, await previewed(), caller)
        if not self._approvals or not context.bearer:
            raise confirmation_unavailable(
                "this client cannot ask the user: that needs MCP 2026-07-28 with form elicitation"
            )
        state, url = await self._approvals.ask(context.bearer, question, create=not call.definition.tool.preview)
        if state == "unasked":
            state, url = await self._approvals.ask(context.bearer, await previewed())
        if state != "pending":
            return CONFIRMED if state == "allowed" else _declined()
        detail = f"Nothing ran. Ask the user to open {url} and allow this call. Then make the same call again."
        return Confirmation("asked", Problem(403, detail, code="confirmation_required", members={"url": url}))

    async def add_preview(
        self, question: Question, auth: AppAuth, call: ToolCall, bound: BoundCall, *, is_brief: bool = False
    ) -> Question:
        """Adds a preview of the call's record to the question, if the tool has `preview=True`."""
        definition = bound.definition
        if not definition.tool.preview:
            return question
        if definition.read_plan:
            call.start_keep_alive()
        record = await self._requester.read_record(auth, bound)
        if isinstance(record, Problem):
            return with_read_error(question, record)
        if bound.change and definition.edit and definition.edit_reader:
            # The merge may raise a Problem. The user is then not asked about an edit that would be refused.
            return with_changes(question, definition.edit, record.stored, bound.merge(record.stored))
        return with_record(question, definition, record.stored, is_brief=is_brief)

    async def _read_form_answer(
        self, sealer: Sealer, digests: list[str], context: CallContext, answer: Answer
    ) -> Confirmation | None:
        """Reads the answer in a retried call. Returns None unless it is unused, unexpired and for these `digests`."""
        response = answer.responses.get(_CONFIRM_FIELD) if isinstance(answer.responses, dict) else None
        if response is None or not isinstance(answer.state, str) or not answer.state.startswith(STATE_PREFIX):
            return None
        # The state is the two digests, and then a nonce.
        state = sealer.open(answer.state.removeprefix(STATE_PREFIX), seconds=APPROVAL_SECONDS)
        if not state or state[:2] != digests or not await self._is_first_use(context, state[2]):
            return None
        return CONFIRMED if _is_yes(response) else _declined()

    async def _is_first_use(self, context: CallContext, nonce: str) -> bool:
        """Marks an answer as used, and returns whether it was unused. Always true without the sign-in store."""
        return not self._approvals or not context.bearer or await self._approvals.spend(context.bearer, nonce)


def _confirm_entry(entry: Entry, question: Question) -> Confirmation:
    """An entry of `each` runs once, and only as the user saw it."""
    confirmed_digest, entry.confirmed_digest = entry.confirmed_digest, None
    if question.digest != confirmed_digest:
        detail = "The server changed or repeated this entry after the user confirmed it, so the entry did not run."
        raise Problem(403, f"{detail} Make it as a call of its own.", code="confirmation_unavailable")
    return CONFIRMED


def _ask_with_form(sealer: Sealer, question: Question, caller: str) -> Confirmation:
    """Builds the `input_required` result. Its sealed state ties the answer to this call and this caller."""
    rows = []
    for row in question.rows:
        value = row.value if row.before is None else f"{row.before} → {row.value}"
        rows.append(f"{row.label}: {value}")
    call = [f"Tool: {question.tool}", *(f"{name}: {text}" for name, text in question.arguments)]
    parts = [question.text, "\n".join(rows), question.note, "\n".join(call)]
    params = {"mode": "form", "message": "\n\n".join(filter(None, parts)), "requestedSchema": _FORM_SCHEMA}
    result = {
        "resultType": "input_required",
        "inputRequests": {_CONFIRM_FIELD: {"method": "elicitation/create", "params": params}},
        "requestState": STATE_PREFIX + sealer.seal([question.digest, caller, secrets.token_urlsafe(16)]),
    }
    return Confirmation("asked", InputRequired(result))


def _is_yes(response: Any) -> bool:
    if not isinstance(response, dict) or response.get("action") != "accept":
        return False
    content = response.get("content")
    return isinstance(content, dict) and content.get(_CONFIRM_FIELD) is True


def _declined() -> Confirmation:
    detail = "The user did not confirm this call, so nothing ran. Do not try again unless they ask."
    return Confirmation("declined", Problem(403, detail, code="confirmation_declined"))
