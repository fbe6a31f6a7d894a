"""Redacts a route's error response, which may echo the request, quote a record, and be of any length."""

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

_MAX_ECHO_BYTES = 200
# Pydantic's error text shows only the two ends of a long input, so a secret in it would not be recognized.
_INPUT_IN_TEXT = re.compile(r"(?<=input_value=).{1,200}?(?=, input_type=)", re.DOTALL)


def redact_error(body: Any, masker: Masker, hider: Hider | None, fixed: dict[str, Any], carried: Sequence[str]) -> Any:
    """A copy of an error's JSON or text without hidden fields, credentials, fixed values and the `carried` texts.

    `fixed` has the tool's fixed values, by their folded names.
    """
    body = _without_echoes(body, fixed, has_secrets=bool(fixed or carried or hider))
    # Any fixed value that is long and has no spaces may be a secret, whatever its name.
    secrets = [text for text in texts_in(fixed) if len(text) >= MIN_TOKEN_LENGTH and " " not in text]
    if hider:
        detail = body.get("detail") if type(body) is dict else None
        # The text of `detail` is what tells a model what to do next, so it stays even where that name is hidden.
        if type(detail) is str:
            (body, detail), removed = hider.anywhere(
                [{key: member for key, member in body.items() if key != "detail"}, detail]
            )
            body["detail"] = detail
        else:
            body, removed = hider.anywhere(body)
        secrets += texts_in(removed)
    return masker.error(body, [*secrets, *carried])


def _without_echoes(value: Any, fixed: dict[str, Any], *, has_secrets: bool) -> Any:
    """Removes echoes of the request from an error.

    The model knows what it sent. If the request `has_secrets`, the model must not learn the rest.
    """
    if type(value) is list:
        return [_without_echoes(member, fixed, has_secrets=has_secrets) for member in value]
    if type(value) is not dict:
        return _INPUT_IN_TEXT.sub(HIDDEN, value) if has_secrets and type(value) is str else value
    kept = {}
    for key, member in value.items():
        if key == "input" and "loc" in value and (has_secrets or len(encode_exact(member)) > _MAX_ECHO_BYTES):
            continue
        if fold(key) not in fixed or member != fixed[fold(key)]:
            kept[key] = _without_echoes(member, fixed, has_secrets=has_secrets)
    return kept
