"""Asks the user to confirm a call before the tool runs: in the client's form, or on the sign-in pages."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from ...core.approvals import Approvals, ApprovalStatus, Question, Snapshot
from ...core.audit import Ending
from ...core.problems import Problem
from ...core.sealing import SecretKeys
from ..auth import AppAuth
from ..bind import BoundCall
from ..context import CallContext
from ..each.entries import naming_entry
from ..edit.stored import Stored
from ..requests import Requester
from ..result.outcome import InputRequired
from ..tool_call import EachCall, Entry, ToolCall
from .combine import combine_questions
from .form import Forms
from .preview import with_preview
from .question import build_question, confirmation_unavailable
from .snapshot import RecordChanged, check_unchanged, covering_unshown

_ALREADY_USED = "You have already answered this once. If you allowed it then, allowing it now may do it twice."


class Yes(NamedTuple):
    """The user's yes to a question."""

    question: Question
    # What the previews showed, for each record.
    shown: Sequence[Snapshot]
    # Only for a yes on the approval page: the approval's id, and the function that tells the page how the call ended.
    approval_id: str = ""
    settle: Callable[[Sequence[Ending], str | None], None] | None = None


class Confirmation(NamedTuple):
    """The result of the confirm step."""

    # Goes into the audit log.
    status: Literal["asked", "confirmed", "declined"]
    # What the call returns instead of running. None if the user confirmed.
    reply: Problem | InputRequired | None = None
    yes: Yes | None = None


class Confirmer:
    """Asks through the client's form if the client has one, and otherwise through a link to the sign-in pages."""

    def __init__(self, requester: Requester, keys: SecretKeys | None, approvals: Approvals | None) -> None:
        self._requester = requester
        self._forms = Forms(keys, approvals) if keys else None
        self._approvals = approvals

    async def confirm(self, auth: AppAuth, call: ToolCall, bound: BoundCall) -> Confirmation:
        """Takes the user's answer, or asks for one. Raises a Problem if the user cannot be asked."""
        if call.transfer:
            # The user has pressed the button on the file link's page, which shows the question.
            return Confirmation("confirmed", yes=Yes(call.shown, call.shown.snapshots) if call.shown else None)
        question = build_question(bound)
        if call.entry:
            return _confirm_entry(call.entry, question)
        return await self._ask(auth.context, call, question, partial(self.add_preview, question, auth, call, bound))

    async def check_record(self, auth: AppAuth, call: ToolCall, bound: BoundCall, yes: Yes | None) -> None:
        """Raises RecordChanged unless the record is still what the user was shown.

        An edit is checked in the request step instead, against the very read that its write is built from.
        """
        if not yes or not yes.shown:
            return

        def check(record: Stored | Problem) -> None:
            now = with_preview(yes.question, bound, record)
            check_unchanged(now, list(map(covering_unshown, yes.shown, now.snapshots)))

        if bound.is_merged:
            bound.check_record = check
        else:
            check(await self._read(auth, call, bound))

    async def confirm_each(self, auth: AppAuth, each: EachCall, bound_entries: list[BoundCall]) -> Confirmation:
        """Asks one question about all the entries."""
        questions = list(map(build_question, bound_entries))
        previewed = partial(self._preview_each, auth, each, bound_entries, questions)
        return await self._ask(auth.context, each.call, combine_questions(questions), previewed)

    async def check_each(self, auth: AppAuth, each: EachCall, bound_entries: list[BoundCall], yes: Yes) -> None:
        """Raises RecordChanged if any record has changed. Otherwise each entry may make the call that was shown."""
        questions = list(map(build_question, bound_entries))
        if yes.shown and each.call.definition.tool.preview:
            check_unchanged(await self._preview_each(auth, each, bound_entries, questions), yes.shown)
        for index, (call, question) in enumerate(zip(each.entries, questions, strict=True)):
            assert call.entry
            call.entry.confirmed_digest, call.entry.shown = question.digest, yes.shown[index : index + 1]

    async def ask_again(self, context: CallContext, call: ToolCall, yes: Yes, changed: RecordChanged) -> Confirmation:
        """Asks about a call whose record changed after the yes. If that cannot be done, the reply says why."""
        if yes.approval_id:
            assert self._approvals
            assert context.bearer
            try:
                status = await self._approvals.ask_again(context.bearer, changed.question, yes.approval_id)
            except Problem as problem:
                return Confirmation("confirmed", problem, yes)
            return _link_reply(status, "Nothing ran, because the record changed after the user allowed this call.")
        if call.answer is not None and self._forms and not call.entry:
            return Confirmation("asked", self._forms.ask(context, call, changed.question))
        return Confirmation("confirmed", changed, yes)

    async def add_preview(
        self, question: Question, auth: AppAuth, call: ToolCall, bound: BoundCall, *, is_brief: bool = False
    ) -> Question:
        """Adds a preview of the call's record to the question, if the tool has `preview=True`."""
        if not bound.definition.tool.preview:
            return question
        return with_preview(question, bound, await self._read(auth, call, bound), is_brief=is_brief)

    async def _read(self, auth: AppAuth, call: ToolCall, bound: BoundCall) -> Stored | Problem:
        if bound.definition.read_plan:
            call.start_keep_alive()
        record = await self._requester.read_record(auth, bound)
        return record if isinstance(record, Problem) else record.stored

    async def _preview_each(
        self, auth: AppAuth, each: EachCall, bound_entries: list[BoundCall], questions: list[Question]
    ) -> Question:
        shown = []
        for index, (question, bound) in enumerate(zip(questions, bound_entries, strict=True)):
            with naming_entry(index):
                shown.append(await self.add_preview(question, auth, each.call, bound, is_brief=len(questions) > 1))
        return combine_questions(shown)

    async def _ask(
        self, context: CallContext, call: ToolCall, question: Question, previewed: Callable[[], Awaitable[Question]]
    ) -> Confirmation:
        """`previewed` reads the record, so it is called only when the user is about to see the question."""
        # A client that can show a form always has an `answer`, which is empty until the user has been asked.
        if call.answer is not None and self._forms:
            answer = await self._forms.read_answer(context, call, question)
            if answer and not answer.was_used:
                return Confirmation("confirmed", yes=Yes(question, answer.shown)) if answer.is_yes else _declined()
            shown = replace(await previewed(), warning=_ALREADY_USED if answer else "")
            return Confirmation("asked", self._forms.ask(context, call, shown))
        if not self._approvals or not context.bearer:
            raise confirmation_unavailable(
                "this client cannot ask the user: that needs MCP 2026-07-28 with form elicitation"
            )
        status = await self._approvals.ask(context.bearer, question, create=not call.definition.tool.preview)
        if status.state == "unasked":
            status = await self._approvals.ask(context.bearer, await previewed())
        if status.state != "allowed":
            return _link_reply(status, "Nothing ran.")
        settle = partial(self._approvals.settle, context.bearer, status.id)
        return Confirmation("confirmed", yes=Yes(question, status.snapshots, status.id, settle))


def _confirm_entry(entry: Entry, question: Question) -> Confirmation:
    """An entry of `each` runs once, and only as the user saw it."""
    confirmed_digest, entry.confirmed_digest = entry.confirmed_digest, None
    if question.digest != confirmed_digest:
        detail = "The server changed or repeated this entry after the user confirmed it, so the entry did not run."
        raise Problem(403, f"{detail} Make it as a call of its own.", code="confirmation_unavailable")
    return Confirmation("confirmed", yes=Yes(question, entry.shown))


def _link_reply(status: ApprovalStatus, opening: str) -> Confirmation:
    """The reply for a question on the approval page that is pending or denied."""
    if status.state == "denied":
        return _declined(" The same call is declined for 10 minutes after their answer.")
    detail = f"{opening} Ask the user to open {status.url} and allow this call. Then make the same call again."
    return Confirmation("asked", Problem(403, detail, code="confirmation_required", members={"url": status.url}))


def _declined(more: str = "") -> Confirmation:
    detail = f"The user did not confirm this call, so nothing ran. Do not try again unless they ask.{more}"
    return Confirmation("declined", Problem(403, detail, code="confirmation_declined"))
