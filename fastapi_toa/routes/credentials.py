"""Decides from a name whether its value is a credential, for masking, edits, rules, `check` and the explorer."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from ..core.names import fold, name_words
from ..core.patterns import pattern_test
from . import vocabulary

# What a name says about its value. `is_secret_value` has the test for each kind of credential.
# A cursor is never masked. A position, such as `after`, is a cursor unless it lies under a credential's name.
Kind = Literal["password", "secret", "token", "bare token", "key", "cursor", "position"]
CREDENTIAL_KINDS = ("password", "secret", "token", "bare token", "key")
PAGING_KINDS = ("cursor", "position")

# A shorter text under a name such as `token` is ordinary data.
MIN_TOKEN_LENGTH = 16
# Only this many characters at the end of a name are checked.
MAX_NAME_LENGTH = 100

# The patterns are run by Pydantic's regex engine and by the explorer, so they use only common syntax.
_SEPARATOR = r"(?:[ _.:(-]|\\*/){0,2}"


def any_of(names: Iterable[str]) -> str:
    """A pattern for any of the names, with any separator or none between a name's words."""
    return "(?:" + "|".join(name.replace(" ", _SEPARATOR) for name in sorted(names)) + ")"


_SHORT_SECRET = any_of((*vocabulary.PASSWORD_NAMES, *vocabulary.SHORT_SECRET_NAMES))
_PASSWORD = rf"(?:{_SHORT_SECRET}|{any_of(vocabulary.PASS_OWNERS)}{_SEPARATOR}(?:pass|pw))"
_SECRET = any_of(vocabulary.SECRET_NAMES)
_TOKEN = any_of(vocabulary.TOKEN_NAMES)
_KEY = rf"{any_of(vocabulary.KEY_OWNERS)}{_SEPARATOR}key"
_ABBREVIATION = any_of(vocabulary.SECRET_ABBREVIATIONS)
_ANY_NAME = rf"(?:{_PASSWORD}|{_SECRET}|{_TOKEN}|{_KEY})"
_SUFFIX = rf"(?:s?{_SEPARATOR}{any_of(vocabulary.CREDENTIAL_SUFFIXES)}){{0,2}}s?(?:[_ -]?[0-9]{{1,2}})?[\])_ ]{{0,2}}"

# Environment variables, in which any word may come before KEY or PASS.
VARIABLE_NAME_PATTERN = r"[A-Z0-9]_(?:KEYS?|PASS|PW)(?:_?[0-9]{1,2})?"
# Matches the end of each credential's name, and of a few other names, also inside a longer text.
CREDENTIAL_NAME_PATTERN = rf"(?:(?i:{_ANY_NAME}{_SUFFIX}|{_ABBREVIATION})|{VARIABLE_NAME_PATTERN})"

# These two match a name in snake case. A cursor's word must be whole, since `nextcloud_token` is not a cursor.
CURSOR_NAME_PATTERN = (
    rf"(?:^|_)(?:start|end|last|first|new|next|prev|previous)?"
    rf"(?:{any_of(vocabulary.CURSOR_WORDS)}+s?_?token|{any_of(vocabulary.CURSOR_NAMES)})s?(?:_(?:value|id|url|uri))?$"
)
_INPUT_WORDS = (*vocabulary.SHORT_SECRET_NAMES, *vocabulary.SECRET_ABBREVIATIONS, *vocabulary.SECRET_INPUT_WORDS)
# Matches more names than results are masked by (`password_again`, `pin`), since masking an input loses no data.
SECRET_INPUT_PATTERN = (
    rf"{_ANY_NAME}{_SUFFIX}$|{any_of((*vocabulary.PASSWORD_NAMES, 'secret'))}(?!ar)"
    rf"|(?:^|_){any_of(_INPUT_WORDS)}(?:_|\d|$)"
)

# The names as single terms, such as `apikey`. `token` alone is too common, as in `include_token_usage`.
PASSWORD_TERMS = frozenset(map(fold, vocabulary.PASSWORD_NAMES))
SECRET_TERMS = PASSWORD_TERMS | set(
    map(fold, (*vocabulary.SHORT_SECRET_NAMES, *vocabulary.SECRET_NAMES, *vocabulary.TOKEN_NAMES))
) - {"token"}

_is_cursor_name = pattern_test(CURSOR_NAME_PATTERN)
_may_be_credential_name = pattern_test(rf"{CREDENTIAL_NAME_PATTERN}$")
# The first pattern that matches decides.
_NAME_KINDS: list[tuple[re.Pattern[str], Kind]] = [
    (re.compile(rf"(?i:{_PASSWORD}{_SUFFIX})$|[A-Z0-9]_(?:PASS|PW)[_0-9]*$"), "password"),
    # An environment variable's secret may be a plain word, as in `SECRET_KEY=changeme`.
    (re.compile(r"(?:[A-Z0-9]_SECRET|(?:SECRET|API)_KEY)$"), "password"),
    (re.compile(rf"(?i:{_SECRET}{_SUFFIX}|(?:^|[^a-z]){_ABBREVIATION})$|[a-z](?:Pass|Pat|PAT|Creds)$"), "secret"),
    (re.compile(r"(?i:^tokens?)$"), "bare token"),
    # `token0` and `token1` are the two sides of a currency pair.
    (re.compile(rf"(?i:(?!token[01]$){_TOKEN}{_SUFFIX})$"), "token"),
    (re.compile(rf"(?:(?i:{_KEY}{_SUFFIX})|{VARIABLE_NAME_PATTERN})$"), "key"),
]

_TOKEN_VALUE = re.compile(rf"(?:(?i:bearer|basic|token) )?\S{{{MIN_TOKEN_LENGTH},}}")
# Letters with a digit or a symbol, and not an app's own mask such as `sk-...a1b2`.
_MIXED = re.compile(r"(?=.*[A-Za-z])(?=.*[0-9!#$%&@^])(?!.*(?:\*\*|\.\.\.))[!-~]{6,}")
# A word may follow a tokenizer's mark, as in `##ization`. Five consonants in a row show random letters.
_PLAIN_WORD = re.compile(r"(?!.*[bcdfgj-np-tvwxz]{5})[#▁Ġ]{0,2}[^\W\d_][^\W\d_A-Z]{1,27}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?P<clock>[T ][\d:.]+(?:Z|[+-][\d:]+)?)?")
_PATH = re.compile(r"/(?:[a-z]+|Users)(?:/[\w.-]+)+|/app|/root")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{12,200}")
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


def name_kind(name: str) -> Kind | None:
    """What a name says about its value, or None for an ordinary name."""
    return _name_kind(name[-MAX_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _name_kind(name: str) -> Kind | None:
    words = name_words(name)
    if not words or words[0] in vocabulary.FLAG_WORDS:
        return None
    if _is_cursor_name("_".join(words)):
        return "cursor"
    if not _may_be_credential_name(name):
        is_position = words[-1] in vocabulary.POSITION_WORDS or words[0] == "next" or "cursor" in words
        return "position" if is_position else None
    if len(words) > 1 and words[-2] in vocabulary.ORDINARY_QUALIFIERS and words[-1] in ("pass", "key", "keys"):
        return None
    return next((kind for pattern, kind in _NAME_KINDS if pattern.search(name)), None)


def is_credential_name(name: str) -> bool:
    """Whether text under this name may be a credential."""
    return name_kind(name) in CREDENTIAL_KINDS


def is_credential(name: str, value: Any) -> bool:
    """Whether this value is a credential, judging by its name."""
    return type(value) is str and is_secret_value(name_kind(name), value)


def is_secret_value(kind: Kind | None, text: str) -> bool:
    """Whether this text is a credential when it has a name of this kind."""
    if kind not in CREDENTIAL_KINDS or not text or text.lower() in vocabulary.NON_VALUES:
        return False
    # A password may well be a date.
    is_time = (time := _TIME.fullmatch(text)) and (time["clock"] or kind != "password")
    if is_time or (_PATH.fullmatch(text) and not looks_random(text)):
        return False
    if kind == "password":
        return True
    if not looks_like_token(text):
        return kind == "secret" and _MIXED.fullmatch(text) is not None
    if kind == "key":
        # A digit does not make a key of a URL, a host or a file's name.
        return looks_random(text) or ("." not in text and _MIXED.fullmatch(text) is not None)
    return kind != "bare token" or not _PLAIN_WORD.fullmatch(text)


def looks_like_token(text: str) -> bool:
    return _TOKEN_VALUE.fullmatch(text) is not None


def looks_random(text: str) -> bool:
    """Whether a part of the text was generated, and is not made of words as `sk-learn-tutorial-2024` is."""
    for run in _LONG_RUN.findall(text):
        pieces = _WORD_OR_NUMBER.findall(run)
        is_long_mix = len(run) >= MIN_TOKEN_LENGTH and not run.isalpha()
        if is_long_mix or len(run) <= 3 * len(pieces) or max(map(len, pieces)) > 20:
            return True
    return _UUID.search(text) is not None
