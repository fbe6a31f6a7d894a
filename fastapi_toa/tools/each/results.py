"""Builds the result of `each`: every entry's outcome, in one page."""

import json
from collections.abc import Sequence
from typing import Any

from ...core.problems import Problem
from ...values.numbers import encode_exact, exact_value
from ..result.errors import shortened_problem
from ..result.outcome import CallResult, error_result, has_run, problem_of, text_block
from .shorten import shortened, size_of

# What a result needs beside its entries, and an entry beside its result.
_FRAME_BYTES = 400
_ENTRY_FRAME_BYTES = len('{"outcome":"ran","result":,"cut":true},')


def each_result(outcomes: Sequence[CallResult | Problem], entry_count: int, page_bytes: int) -> CallResult:
    """The result for these outcomes, of which only the last can be a failure.

    A failure is never a bare Problem. That could become an HTTP status, after which a client sends the message again.
    """
    last = outcomes[-1]
    failure = None if has_run(last) else problem_of(last)
    ran = outcomes[:-1] if failure else outcomes
    ending: list[dict[str, Any]] = [{"outcome": "not_tried"}] * (entry_count - len(outcomes))
    if failure:
        ending.insert(0, {"outcome": "failed", "error": shortened_problem(failure.document, page_bytes // 4)})
    share = (page_bytes - _FRAME_BYTES - len(encode_exact(ending))) // max(len(ran), 1)
    given_notes: set[str] = set()
    results = [*(_entry_result(outcome, share, given_notes) for outcome in ran), *ending]
    headers = last.headers if isinstance(last, CallResult) else ()
    if not ending:
        encoded = encode_exact({"results": results})
        return CallResult([text_block(encoded.decode())], encoded, headers=headers)
    detail = f"Stopped at each[{len(ran)}]."
    if ran:
        detail += f" The {len(ran)} before it ran, and were not undone. Do not send those again."
    if failure and (failure.may_have_written or failure.code == "tool_error"):
        detail += " That entry may have taken effect, so check before you send it again."
    status = failure.status if failure else 400
    return error_result(Problem(status, detail, code="each_stopped", headers=headers, members={"results": results}))


def _entry_result(outcome: CallResult | Problem, share: int, given_notes: set[str]) -> dict[str, Any]:
    """The entry of `results` for a call that ran, in about `share` bytes. A note is given only the first time."""
    entry: dict[str, Any] = {"outcome": "ran"}
    texts: list[str | None]
    if isinstance(outcome, Problem) or outcome.problem:
        texts = [None, f"The result cannot be shown: {problem_of(outcome)}"]
    else:
        texts = [block.get("text") for block in outcome.content] or [""]
    # The blocks after the first are notes, or repeat members of the result such as `_links`.
    notes = [text for text in texts[1:] if text and not text.startswith("{") and text not in given_notes]
    if notes:
        entry["note"] = " ".join(notes)
        given_notes.update(notes)
    if texts[0] is None or isinstance(outcome, Problem):
        return entry | {"result": None, "cut": True}
    value = texts[0] if outcome.structured is None else _parse(texts[0])
    room = share - _ENTRY_FRAME_BYTES - len(entry.get("note", "").encode())
    if size_of(value) <= room:
        return entry | {"result": value}
    return entry | {"result": shortened(value, room), "cut": True}


def _parse(text: str) -> Any:
    """A result's JSON value, or its text if middleware wrote something else there."""
    try:
        return exact_value(text, json.loads(text))
    except ValueError:
        return text
