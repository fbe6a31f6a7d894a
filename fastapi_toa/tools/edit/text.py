"""Applies `text_edits` to a stored string, without touching or revealing its hidden parts."""

from itertools import accumulate, pairwise
from typing import NamedTuple

from ...redact.forms import Span
from ...redact.placeholder import HIDDEN
from .stored import Stored


class TextEdit(NamedTuple):
    """Replaces `old` with `new`. An empty `old` appends."""

    old: str
    new: str


class EditedText:
    """A stored string while it is being edited."""

    def __init__(self, stored: Stored) -> None:
        text: str = stored.value
        bounds = [0, *(position for span in stored.hidden_spans() for position in span), len(text)]
        # Visible and hidden parts alternate. The first and the last are visible, and may be empty.
        self._parts = [text[start:end] for start, end in pairwise(bounds)]

    @property
    def text(self) -> str:
        return "".join(self._parts)

    @property
    def hidden_spans(self) -> list[Span]:
        return list(pairwise(accumulate(map(len, self._parts))))[::2]

    def apply(self, edit: TextEdit) -> None:
        """Raises a ValueError that says why the edit cannot be made."""
        parts, has_hidden_part = self._parts, len(self._parts) > 1
        if has_hidden_part and not any(parts[::2]):
            raise ValueError("is hidden, so it cannot be changed in part. Send its whole new value")
        if has_hidden_part and HIDDEN in edit.new:
            raise ValueError(f"has a hidden part, so `new` cannot contain {HIDDEN}")
        if not edit.old:
            parts[-1] += edit.new
            return
        found = [index for index in range(0, len(parts), 2) if edit.old in parts[index]]
        if not found:
            outside = " outside its hidden parts" if has_hidden_part else ""
            raise ValueError(f"does not have `old`{outside}. Copy it exactly, with its spaces and line breaks")
        part = parts[found[0]]
        # `count` would miss occurrences that overlap, as those of "aa" in "aaa" do.
        if len(found) > 1 or part.find(edit.old) != part.rfind(edit.old):
            raise ValueError("has `old` more than once. Include more of the text around it")
        parts[found[0]] = part.replace(edit.old, edit.new)
