"""Removes the Unicode characters that can carry a message which a model reads and a user cannot see."""

import re

_TAGS = "\U000e0000-\U000e007f"
_VARIATION_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"


def _flag(region: str) -> str:
    return "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"


# Unicode recommends only these three tag sequences. Keeping any other would let a row of flags spell a message.
_FLAGS = "|".join(map(_flag, ("gbeng", "gbsct", "gbwls")))
# One variation selector picks a glyph, but a run of them encodes bytes.
_INVISIBLE = re.compile(f"({_FLAGS})|([{_VARIATION_SELECTORS}])[{_VARIATION_SELECTORS}{_TAGS}]+|[{_TAGS}]+")

# Matches any text or JSON that `without_invisible` may change.
INVISIBLE_HINT = rf"[{_TAGS}]|[{_VARIATION_SELECTORS}]{{2}}|\\u(?i:db40|fe0.\\ufe0)"


def without_invisible(text: str) -> str:
    """The text without tag characters and runs of variation selectors. Flag emoji stay."""
    return text if text.isascii() else _INVISIBLE.sub(r"\1\2", text)
