"""Makes a caller's text safe to show in a question, so that no character can hide or reorder other text."""

import json
import re
import unicodedata

# Letters and marks that draw nothing: joiners, fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def spell_out_invisible(text: str) -> str:
    """Replaces each control, separator or blank character, except the space, with its JSON escape."""
    return "".join(json.dumps(char)[1:-1] if _is_invisible(char) else char for char in text).replace("\x7f", "\\u007f")


def _is_invisible(character: str) -> bool:
    return character != " " and (unicodedata.category(character)[0] in "CZ" or bool(_BLANK.match(character)))
