"""The marks that a model gets in place of a value, or of its end. `marks.py` keeps them out of writes."""

import re

HIDDEN = "[hidden]"
CUT_MARK = re.compile(r"\[cut: \d+ more characters\]")


def cut_mark(missing_characters: int) -> str:
    """The ending of a text that was shortened to fit a page."""
    return f"[cut: {missing_characters} more characters]"
