"""Makes a caller's text safe to show in a question: no character in it can hide or rearrange anything."""

import json
import re
import unicodedata

# Letters and marks that draw nothing: joiners, fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def spell_out_invisible(text: str) -> str:
    return "".join(json.dumps(each)[1:-1] if _is_unseen(each) else each for each in text).replace("\x7f", "\\u007f")


def _is_unseen(character: str) -> bool:
    return character != " " and (unicodedata.category(character)[0] in "CZ" or bool(_BLANK.match(character)))
