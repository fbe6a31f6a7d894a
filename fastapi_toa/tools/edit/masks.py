"""Recognizes a mask: a string such as `***-**-6789` that the app returns in place of the stored value."""

import re
from collections.abc import Iterable
from typing import Any

from ...core.names import name_words
from ...core.patterns import pattern_test
from ...routes.credentials import is_credential_name
from ...routes.vocabulary import OFTEN_MASKED_WORDS
from ...values.numbers import encode_exact

_MAX_MASK_LENGTH = 300
_JSON_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_REDACTED = re.compile(r"\W*REDACTED\W*|[\[<(](?i:redacted|masked|hidden)[\]>)]")
_BULLETS = re.compile(r"[•●]{3,}")
_RUN = re.compile(r"[*•●]{3,}")
_RUN_BESIDE_DIGIT = re.compile(r"[*•●]{3}[ )-]{0,2}\d\d|\d\d[ (-]{0,2}[*•●]{3}|^[*•●]{2}\d{2,}$")
# Three letters X are ordinary, as in a size, a Roman numeral or a bank's code.
_X_RUN = re.compile(r"X{4}|XXX[ -]XX|XX[ -]XXX")
_DIGIT_OR_AT = re.compile(r"[\d@]")
_WORD_AND_SPACE = re.compile(r"(?<!\S)[^\W\dX]{2,} ")
_EMPHASIS = re.compile(r"(?<![\w*])\*{3}(\w[^*]*)(?<![ -])\*{3}(?![\w*])")
# One word, perhaps after another such as "Bearer", or groups of stars.
_MASKED_SECRET = re.compile(r"(?:\w+ )?\S*(?:[*•●]{3}|X{4}|XXX-XX|\.\.\.|…)\S*|[*•●X -]+")

# A quick test of a string or of a whole record's JSON. False means that there is no mask.
may_hold_mask = pattern_test(
    r"\*\*\*|[•●]{3}|XXX|REDACTED|[\[<(](?i:redacted|masked|hidden)[\]>)]"
    r'|(?:^|")(?:[*•●]{2}[0-9]+|(?:\w+ )?[^\s"]*(?:\.\.\.|…)[^\s"]*)(?:"|$)'
)


def is_mask(text: str, *, is_secret: bool) -> bool:
    """Whether a string is a mask. Where a secret is expected, stars alone or an ellipsis count too."""
    if len(text) > _MAX_MASK_LENGTH or "\n" in text or not may_hold_mask(text):
        return False
    if _REDACTED.fullmatch(text) or _BULLETS.fullmatch(text):
        return True
    if is_secret and _MASKED_SECRET.fullmatch(text):
        return True
    if _X_RUN.search(text) and _DIGIT_OR_AT.search(text) and not _WORD_AND_SPACE.search(text):
        return True
    # Markdown's ***emphasis*** is not a mask, and neither is a run of stars in a sentence.
    text = _EMPHASIS.sub(r"\1", text)
    is_in_every_word = all(map(_RUN.search, text.split()))
    return any(map(str.isalnum, text)) and (is_in_every_word or _RUN_BESIDE_DIGIT.search(text) is not None)


def has_possible_mask(value: Any) -> bool:
    """Whether any string within a value would be a mask, at least where a secret is expected."""
    json = encode_exact(value).decode()
    strings = _JSON_STRING.findall(json) if may_hold_mask(json) else ()
    return any(is_mask(text, is_secret=True) for text in filter(may_hold_mask, strings))


def has_secret_name(names: Iterable[str | int]) -> bool:
    """Whether a field, or a field around it, is named like a credential or another value that apps often mask."""
    return any(
        is_credential_name(name) or not OFTEN_MASKED_WORDS.isdisjoint(name_words(name)[-1:])
        for name in names
        if isinstance(name, str)
    )
