"""Combines the questions about the entries of `each` into one question."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.approvals import PreviewRow, Question
from ..identity import digest_of
from .question import confirmation_unavailable

_MAX_SHOWN_LENGTH = 30_000


def combine_questions(questions: Sequence[Question]) -> Question:
    """What all the entries share is shown once. The rest is shown under the entry's number.

    Raises a Problem if the question is too long to show.
    """
    first = questions[0]
    if len(questions) == 1:
        return first
    has_one_text = all(question.text == first.text for question in questions)
    has_one_note = all(question.note == first.note for question in questions)
    shared = [pair for pair in first.arguments if all(pair in question.arguments for question in questions)]
    rows, arguments = [], list(shared)
    for number, question in enumerate(questions, start=1):
        own_rows = list(question.rows)
        if not has_one_text:
            own_rows.insert(0, PreviewRow("Action", question.text))
        if question.note and not has_one_note:
            own_rows.append(PreviewRow("Note", question.note))
        rows += [row._replace(label=f"{number}. {row.label}") for row in own_rows]
        arguments += [(f"{number}. {name}", text) for name, text in question.arguments if (name, text) not in shared]
    if sum(len(text or "") for texts in (*rows, *arguments) for text in texts) > _MAX_SHOWN_LENGTH:
        raise confirmation_unavailable("its entries are too long to show together. Send fewer at a time")
    return replace(
        first,
        text=f"{len(questions)} actions: {first.text if has_one_text else first.title}",
        arguments=tuple(arguments),
        digest=digest_of([question.digest for question in questions]),
        # A denial also covers the same entries in another order.
        denial_digest=digest_of(sorted(question.denial_digest for question in questions)),
        arguments_digest="",
        rows=tuple(rows),
        record_name="",
        entry_names=[question.record_name or question.text for question in questions],
        snapshots=[snapshot for question in questions for snapshot in question.snapshots],
        note=first.note if has_one_note else "",
    )
