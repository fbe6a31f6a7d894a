"""`[hidden]`, which a model gets in place of a value, and which is never written to the app."""

from typing import Any

from ..core.problems import Problem, invalid_at
from ..values.walk import Location, walk_value

HIDDEN = "[hidden]"


def cut_mark(missing_characters: int) -> str:
    """The ending of a text that was shortened to fit a page."""
    return f"[cut: {missing_characters} more characters]"


def refuse_hidden(value: Any, at: Location, *, in_text: bool = True) -> None:
    """Raises a Problem if `[hidden]` is in any key of the value at this location, or with `in_text` in any string."""
    for location, part in walk_value(value):
        in_key = bool(location) and HIDDEN in str(location[-1])
        if in_key or (in_text and type(part) is str and HIDDEN in part):
            raise hidden_not_allowed((*at, *location))


def hidden_not_allowed(at: Location) -> Problem:
    return invalid_at(at, f"contains {HIDDEN}, which stands for a value that you were not shown. It cannot be saved")
