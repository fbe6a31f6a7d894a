"""What a model may see of a route's refusal, which may echo the request, quote a record, and be of any length."""

import re
from collections.abc import Sequence
from typing import Any

from ..core.names import fold
from ..routes.credentials import MIN_TOKEN_LENGTH
from ..values.numbers import encode_exact
from ..values.walk import texts_in
from .hide import Hider
from .mask import Masker
from .placeholder import HIDDEN

_LONGEST_ECHO = 200
# Pydantic's text of an error shows the two ends of its input, in which no whole secret can be found.
_INPUT_IN_TEXT = re.compile(r"(?<=input_value=).{1,200}?(?=, input_type=)", re.DOTALL)


def redact_error(body: Any, masker: Masker, hider: Hider | None, fixed: dict[str, Any], carried: Sequence[str]) -> Any:
    """A copy of an error's JSON or text without hidden fields, credentials, fixed values and the `carried` texts.

    `fixed` has the tool's fixed values, by their folded names.
    """
    body = _without_echoes(body, fixed, is_guarded=bool(fixed or carried or hider))
    # Any fixed value of this form may be a secret, whatever it is called.
    others = [text for text in texts_in(fixed) if len(text) >= MIN_TOKEN_LENGTH and " " not in text]
    if hider:
        detail = body.get("detail") if type(body) is dict else None
        # The text of `detail` is what tells a model what to do next, so it stays even where that name is hidden.
        if type(detail) is str:
            (body, detail), removed = hider.anywhere([{k: v for k, v in body.items() if k != "detail"}, detail])
            body["detail"] = detail
        else:
            body, removed = hider.anywhere(body)
        others += texts_in(removed)
    return masker.refusal(body, [*others, *carried])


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
