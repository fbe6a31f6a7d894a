"""Refuses a write that holds one of our own marks, `[hidden]` or `[cut: ...]`, in place of the real value."""

from typing import Any

from ..core.problems import Problem, invalid_at
from ..routes.credentials import is_credential_name
from ..values.walk import Location, walk_value
from .mask import Masker
from .placeholder import CUT_MARK, HIDDEN

# Has the length of a credential but no well-known form, so it is masked only because of where it stands.
_PROBE = "q7Lm2Xv9Rt4Kp8Zw3Hn6"


def may_hold_mark(text: str) -> bool:
    """A quick test of a string, or of a value's JSON."""
    return HIDDEN in text or "[cut: " in text


def refuse_marks(value: Any, at: Location) -> None:
    """Raises a Problem if a key or a string within the value at this location has a mark."""
    for location, part in walk_value(value):
        if location:
            refuse_marked_key((*at, *location))
        if type(part) is str:
            refuse_marked_text(part, (*at, *location))


def refuse_marked_key(at: Location) -> None:
    if type(at[-1]) is str and HIDDEN in at[-1]:
        raise hidden_not_allowed(at)


def refuse_marked_text(text: str, at: Location) -> None:
    """`[hidden]` is a mark only where a credential could stand. Elsewhere it is the user's own text, such as CSS."""
    if CUT_MARK.search(text):
        message = "is a shortened text, which would replace the whole one. Read all of it, or change only a part"
        raise invalid_at(at, message)
    if HIDDEN not in text:
        return
    is_credential_field = any(type(name) is str and is_credential_name(name) for name in at)
    masked = Masker().text(text.replace(HIDDEN, _PROBE))
    if is_credential_field or text.strip() == HIDDEN or masked.count(_PROBE) < text.count(HIDDEN):
        raise hidden_not_allowed(at)


def hidden_not_allowed(at: Location) -> Problem:
    return invalid_at(at, f"contains {HIDDEN}, which stands for a value that you were not shown. It cannot be saved")
