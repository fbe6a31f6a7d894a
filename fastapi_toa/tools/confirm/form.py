"""Asks a question in the client's form, and reads the answer. The sealed `requestState` ties the two together."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...core.approvals import APPROVAL_SECONDS, Approvals, PreviewRow, Question, Snapshot
from ...core.sealing import Sealer, SecretKeys
from ...oauth.cache import ExpiringCache
from ..context import CallContext
from ..identity import caller_digest
from ..result.outcome import InputRequired
from ..tool_call import ToolCall

# Marks a `requestState` as ours, and not that of a tool which was added to `toa.mcp` by hand.
STATE_PREFIX = "toa."

_MAX_USED_ANSWERS = 100_000
_CONFIRM_FIELD = "confirm"
_FORM_SCHEMA = {
    "type": "object",
    "properties": {_CONFIRM_FIELD: {"type": "boolean", "title": "Allow this", "default": False}},
    "required": [_CONFIRM_FIELD],
}


class FormAnswer(NamedTuple):
    """The user's answer to a question that we asked about this call."""

    is_yes: bool
    was_used: bool
    shown: Sequence[Snapshot]


class Forms:
    """Asks questions in the client's form, and accepts each answer once.

    Without sign-in's `approvals`, only this worker knows which answers it has used.
    """

    def __init__(self, keys: SecretKeys, approvals: Approvals | None) -> None:
        self._sealer = Sealer(keys, "confirmation form")
        self._approvals = approvals
        self._used: ExpiringCache[bool] = ExpiringCache(_MAX_USED_ANSWERS)

    def ask(self, context: CallContext, call: ToolCall, question: Question) -> InputRequired:
        params = {"mode": "form", "message": _message(question), "requestedSchema": _FORM_SCHEMA}
        state = [_binding(context, call, question), secrets.token_urlsafe(16), question.snapshots]
        result = {
            "resultType": "input_required",
            "inputRequests": {_CONFIRM_FIELD: {"method": "elicitation/create", "params": params}},
            "requestState": STATE_PREFIX + self._sealer.seal(state),
        }
        return InputRequired(result)

    async def read_answer(self, context: CallContext, call: ToolCall, question: Question) -> FormAnswer | None:
        """Marks the answer as used. Returns None unless it is unexpired, and is for this call and this caller."""
        assert call.answer is not None
        sealed, responses = call.answer
        response = responses.get(_CONFIRM_FIELD) if isinstance(responses, dict) else None
        if response is None or not isinstance(sealed, str) or not sealed.startswith(STATE_PREFIX):
            return None
        state = self._sealer.open(sealed.removeprefix(STATE_PREFIX), seconds=APPROVAL_SECONDS)
        if not state:
            return None
        binding, nonce, shown = state
        if binding != _binding(context, call, question):
            return None
        return FormAnswer(_is_yes(response), not await self._spend(context, nonce), shown)

    async def _spend(self, context: CallContext, nonce: str) -> bool:
        """Marks an answer as used, and returns whether it was unused."""
        if self._approvals and context.bearer:
            return await self._approvals.spend(context.bearer, nonce)
        if self._used.get(nonce):
            return False
        # Keep it twice as long as necessary, because the clock of the worker that asked may be ahead.
        self._used.put(nonce, True, until=time.time() + 2 * APPROVAL_SECONDS)
        return True


def _binding(context: CallContext, call: ToolCall, question: Question) -> list[str]:
    return [question.digest, caller_digest(context, call.definition.operation)]


def _message(question: Question) -> str:
    """Each label and each value is on one line, so a model's text cannot start a line of its own."""
    paragraphs = [
        question.text,
        "\n".join(filter(None, [question.warning, _lines(question.differences)])),
        _lines(question.rows),
        question.note,
        _lines(PreviewRow(*pair) for pair in (("Action", question.title), *question.arguments)),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _lines(rows: Iterable[PreviewRow]) -> str:
    return "\n".join(
        f"{label}: {value}" if before is None else f"{label}: {before} → {value}" for label, value, before in rows
    )


def _is_yes(response: Any) -> bool:
    if not isinstance(response, dict) or response.get("action") != "accept":
        return False
    content = response.get("content")
    return isinstance(content, dict) and content.get(_CONFIRM_FIELD) is True
