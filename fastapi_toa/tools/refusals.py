"""What a model may see of a route's refusal, which may echo the request, quote a record, and be of any length."""

import re
from typing import Any

from ..core.names import fold
from ..core.problems import excerpt
from ..routes.credentials import MIN_TOKEN_LENGTH
from ..values.numbers import encode_exact
from ..values.walk import texts_in
from .output import ToolOutput
from .secrets import HIDDEN, Masker

_PROBLEM_MEMBERS = ("type", "title", "status", "detail", "code")
_LONGEST_ECHO = 200
# Pydantic's text of an error shows the two ends of its input, in which no whole secret can be found.
_INPUT_IN_TEXT = re.compile(r"(?<=input_value=).{1,200}?(?=, input_type=)", re.DOTALL)


def redacted(body: Any, output: ToolOutput, masker: Masker, carried: list[str]) -> Any:
    """A copy of a refusal's JSON or text without hidden fields, credentials, fixed values and the `carried` texts."""
    tool, arguments = output.tool, output.operation.signature.by_tool_name
    fixed = {fold(key): value for name, value in tool.fixed.items() for key in (name, arguments[name].wire_name)}
    body = _without_echoes(body, fixed, is_guarded=bool(fixed or carried or output.hider))
    # Any fixed value of this form may be a secret, whatever it is called.
    others = [text for text in texts_in(fixed) if len(text) >= MIN_TOKEN_LENGTH and " " not in text]
    if output.hider:
        detail = body.get("detail") if type(body) is dict else None
        # The text of `detail` is what tells a model what to do next, so it stays even where that name is hidden.
        if type(detail) is str:
            (body, detail), removed = output.hider.anywhere([{k: v for k, v in body.items() if k != "detail"}, detail])
            body["detail"] = detail
        else:
            body, removed = output.hider.anywhere(body)
        others += texts_in(removed)
    return masker.refusal(body, [*others, *carried])


def bounded(document: dict[str, Any], limit: int) -> dict[str, Any]:
    """A problem within `limit` bytes. One that lost members says `"shortened": true`."""
    if len(encode_exact(document)) <= limit:
        return document
    brief = {name: document[name] for name in _PROBLEM_MEMBERS} | {"shortened": True}
    brief["detail"] = excerpt(str(brief["detail"]), min(2000, max(limit // 4, 200)))
    others = {name: member for name, member in document.items() if name not in brief}
    return brief | (_pruned(others, limit - len(encode_exact(brief))) or {})


def _without_echoes(value: Any, fixed: dict[str, Any], *, is_guarded: bool) -> Any:
    """A model knows what it sent. The rest of the request, if the tool `is_guarded`, it must not learn."""
    if type(value) is list:
        return [_without_echoes(member, fixed, is_guarded=is_guarded) for member in value]
    if type(value) is not dict:
        return _INPUT_IN_TEXT.sub(HIDDEN, value) if is_guarded and type(value) is str else value
    kept = {}
    for key, member in value.items():
        if key == "input" and "loc" in value and (is_guarded or len(encode_exact(member)) > _LONGEST_ECHO):
            continue
        if fold(key) not in fixed or member != fixed[fold(key)]:
            kept[key] = _without_echoes(member, fixed, is_guarded=is_guarded)
    return kept


def _pruned(value: Any, budget: int) -> Any:
    """The smallest members of an object, or the first of a list, that fit. None if nothing does."""
    if len(encode_exact(value)) <= budget:
        return value
    kept: dict[Any, Any] = {}
    if type(value) in (dict, list):
        is_list = type(value) is list
        for key in range(len(value)) if is_list else sorted(value, key=lambda key: len(encode_exact(value[key]))):
            budget -= len(encode_exact(key)) + 2
            member = _pruned(value[key], budget - 2)
            if member is None and (value[key] is not None or budget < 6):
                break
            kept[key], budget = member, budget - len(encode_exact(member))
    return (list(kept.values()) if type(value) is list else kept) or None
