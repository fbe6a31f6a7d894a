"""Decides from a name whether its value is a credential, for masking, edits, rules, `check` and the explorer."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from ..core.names import fold, name_words
from . import vocabulary

# A shorter text under a name such as `token` is ordinary data.
MIN_TOKEN_LENGTH = 16
# Only this many characters at the end of a name are checked.
MAX_NAME_LENGTH = 100

# The patterns are also run by Pydantic's regex engine and by the explorer, so they use only common syntax.
_SEPARATOR = r"[ _./:-]{0,2}"


def _any_of(names: Iterable[str]) -> str:
    return "(?:" + "|".join(name.replace(" ", _SEPARATOR) for name in sorted(names)) + ")"


_SHORT_SECRET = _any_of((*vocabulary.PASSWORD_NAMES, *vocabulary.SHORT_SECRET_NAMES))
_TOKEN = _any_of(vocabulary.TOKEN_NAMES)
_SUFFIX = rf"(?:s?{_SEPARATOR}{_any_of(vocabulary.CREDENTIAL_SUFFIXES)})?s?[\]_ ]{{0,2}}"

# Matches the end of a credential's name, also inside a longer text.
CREDENTIAL_NAME_PATTERN = rf"(?i:(?:{_SHORT_SECRET}|{_TOKEN}){_SUFFIX})"

# These two match a name in snake case. A cursor's word must be whole, since `nextcloud_token` is not a cursor.
CURSOR_NAME_PATTERN = rf"(?:^|_)(?:start|last|first|new)?{_any_of(vocabulary.CURSOR_WORDS)}+s?_?tokens?$"
# Matches more names than results are masked by (`password_confirm`, `pin`), since masking an input loses no data.
SECRET_INPUT_PATTERN = (
    rf"(?:{_SHORT_SECRET}|{_TOKEN}){_SUFFIX}$|{_any_of((*vocabulary.PASSWORD_NAMES, 'secret'))}(?!ar)"
    rf"|(?:^|_){_any_of((*vocabulary.SHORT_SECRET_NAMES, *vocabulary.AMBIGUOUS_SECRET_WORDS))}(?:_|\d|$)"
)

_SHORT_SECRET_NAME = re.compile(rf"{_SHORT_SECRET}{_SUFFIX}$", re.IGNORECASE)
_TOKEN_NAME = re.compile(rf"{_TOKEN}{_SUFFIX}$", re.IGNORECASE)
_CURSOR_NAME = re.compile(CURSOR_NAME_PATTERN)
_TOKEN_VALUE = re.compile(rf"(?:(?i:bearer|basic|token) )?\S{{{MIN_TOKEN_LENGTH},}}")
_PLAIN_WORD = re.compile(r"\W*[^\W\d_]+")

# The names as single terms, such as `apikey`. `token` alone is too common, as in `include_token_usage`.
PASSWORD_TERMS = frozenset(map(fold, vocabulary.PASSWORD_NAMES))
SECRET_TERMS = PASSWORD_TERMS | set(map(fold, (*vocabulary.SHORT_SECRET_NAMES, *vocabulary.TOKEN_NAMES))) - {"token"}


def is_credential_name(name: str) -> bool:
    """Whether text under this name may be a credential."""
    return _credential_kind(name[-MAX_NAME_LENGTH:]) is not None


def is_credential(name: str, value: Any) -> bool:
    """Whether this value is a credential, judging by its name."""
    if type(value) is not str or not value:
        return False
    # A field named `tokens` often holds a tokenizer's output, in which a long token is an ordinary word.
    if name.lower() == "tokens" and _PLAIN_WORD.fullmatch(value) and value[2:].islower():
        return False
    kind = _credential_kind(name[-MAX_NAME_LENGTH:])
    return kind == "short secret" or (kind == "token" and looks_like_token(value))


def looks_like_token(text: str) -> bool:
    return _TOKEN_VALUE.fullmatch(text) is not None


def is_often_masked(name: str) -> bool:
    """Whether an app may show the value of this field only as a mask, such as "***"."""
    words = vocabulary.AMBIGUOUS_SECRET_WORDS | vocabulary.OFTEN_MASKED_WORDS
    return is_credential_name(name) or not words.isdisjoint(name_words(name)[-1:])


@lru_cache(maxsize=4096)
def _credential_kind(name: str) -> Literal["short secret", "token"] | None:
    if _SHORT_SECRET_NAME.search(name):
        return "short secret"
    if _TOKEN_NAME.search(name) and not _CURSOR_NAME.search("_".join(name_words(name))):
        return "token"
    return None
