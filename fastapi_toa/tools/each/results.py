"""Builds the result of `each`: every entry's outcome, in one page."""

import json
from collections.abc import Sequence
from typing import Any

from ...core.problems import Problem
from ...routes import vocabulary
from ...routes.matching import is_id_name
from ...routes.records import wrapper_path
from ...values.numbers import encode_exact, exact_value
from ..result.errors import shortened_problem
from ..result.outcome import CallResult, error_result, has_run, problem_of, text_block

_SHORT_VALUE_BYTES = 100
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
    results = [*(_entry_result(outcome, share) for outcome in ran), *ending]
    headers = last.headers if isinstance(last, CallResult) else ()
    if not ending:
        encoded = encode_exact({"results": results})
        return CallResult([text_block(encoded.decode())], encoded, headers=headers)
    detail = f"Stopped at each[{len(ran)}]. {len(ran)} of {entry_count} entries ran"
    detail += ", and were not undone. Do not send those again." if ran else "."
    status = failure.status if failure else 400
    return error_result(Problem(status, detail, code="each_stopped", headers=headers, members={"results": results}))


def _entry_result(outcome: CallResult | Problem, share: int) -> dict[str, Any]:
    """The entry of `results` for a call that ran, in about `share` bytes."""
    entry: dict[str, Any] = {"outcome": "ran"}
    if isinstance(outcome, Problem) or outcome.problem:
        return entry | {"result": None, "cut": True, "note": f"The result cannot be shown: {problem_of(outcome)}"}
    texts = [block.get("text") for block in outcome.content] or [""]
    # The blocks after the first are notes, or repeat members of the result such as `_links`.
    notes = [text for text in texts[1:] if text and not text.startswith("{")]
    if notes:
        entry["note"] = " ".join(notes)
    if texts[0] is None:
        return entry | {"result": None, "cut": True}
    value = texts[0] if outcome.structured is None else _parse(texts[0])
    room = share - _ENTRY_FRAME_BYTES - len(entry.get("note", "").encode())
    if _size(value) <= room:
        return entry | {"result": value}
    return entry | {"result": _short_values(value, room), "cut": True}


def _parse(text: str) -> Any:
    """A result's JSON value, or its text if middleware wrote something else there."""
    try:
        return exact_value(text, json.loads(text))
    except ValueError:
        return text


def _short_values(value: Any, room: int) -> Any:
    """A record's id, and those of its short values that fit. None for a value that is not a record."""
    if type(value) is not dict:
        return None
    for key in wrapper_path(value)[:1]:
        return {key: _short_values(value[key], room - _size({key: 0}))}
    short = [key for key, member in value.items() if _size(member) <= _SHORT_VALUE_BYTES]
    kept = set()
    for key in sorted(short, key=lambda key: (_rank(key), value[key] is None, _size(value[key]))):
        room -= _size({key: value[key]})
        if room < 0:
            break
        kept.add(key)
    return {key: member for key, member in value.items() if key in kept}


def _rank(key: str) -> int:
    """The record's own id comes first, then its name, then other records' ids."""
    if key.lower().lstrip("_") in vocabulary.ID_WORDS:
        return 0
    if key in vocabulary.NAMING_FIELDS:
        return 1
    return 2 if is_id_name(key) else 3


def _size(value: Any) -> int:
    return len(encode_exact(value))
