"""Decides from a name whether its value is a credential, for masking, edits, rules, `check` and the explorer."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from ..core.names import fold, name_words
from ..core.patterns import pattern_test
from . import vocabulary

# ---- Start of the word lists ----


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Credentials. A name ends in one of these, in any case and with any separators. `credentials.py` does the matching.

# What a user signs in with.
PASSWORD_NAMES = ("pass word", "pass wd", "pass phrase", "pass code", "pwd")
# Other secrets, which may be short or contain spaces.
SHORT_SECRET_NAMES = (
    *("private key", "otp", "totp", "cvv", "cvc", "mnemonic", "pw hash", "pass hash"),
    *("recovery code", "backup code", "reset code", "verification code"),
)
# Secrets that have no spaces, and are long or mix letters and digits.
SECRET_NAMES = (
    *("secret", "credential", "basic auth", "api auth", "proxy auth"),
    *("api key", "access key", "signing key", "encryption key", "license key", "master key", "session key"),
)
# These also name ordinary data, so only a long value without spaces counts as a credential.
TOKEN_NAMES = (
    *("token", "authorization", "jwt"),
    *("connection string", "database string", "db string", "auth string", "session string"),
    *("auth header", "auth cookie", "session header", "session cookie"),
)
# What may follow one of those names, as in `password_hash` and `SECRET_KEY_BASE`.
CREDENTIAL_SUFFIXES = _words(
    "hash hashed digest salt value key code header json pem base base64 b64 data encrypted enc plain plaintext "
    "confirm confirmation old new prod production staging dev live"
)
# Abbreviations that count only as a whole word: `nas_pass`, but not `bypass`.
SECRET_ABBREVIATIONS = _words("pass pw pat creds")
# Before "pass" or "key", these make the name a credential's: `db_pass`, `openai_key`.
PASS_OWNERS = _words(
    "db database sql pg postgres mongo redis rabbitmq smtp imap mail ftp ssh ldap proxy vpn wifi admin root user login "
    "auth keystore"
)
KEY_OWNERS = _words(
    "auth app application client consumer account subscription service role admin server shared ssh ssl tls hmac aes "
    "fernet crypto webhook deploy openai anthropic gemini groq mistral google azure aws stripe sendgrid mailgun"
)
# Before "pass" or "key", these make the name ordinary, also in capitals: `BOARDING_PASS`, `PUBLIC_KEY`.
ORDINARY_QUALIFIERS = _words(
    "boarding day season annual monthly bus rail ski gate guest visitor parking event vip mountain first second last "
    "next render test qa qc public pub publishable site primary foreign sort partition cache idempotency object routing"
)
# A name that starts with one of these is a flag, such as `has_password`.
FLAG_WORDS = _words("has is needs requires uses")
# Secret when a user types it, but too often ordinary data to hide in a result.
SECRET_INPUT_WORDS = _words("pin")

# Directly before "token", these name a position in a list, which is not a credential.
CURSOR_WORDS = _words("next prev previous page paging pagination cursor continuation sync skip delta resume scroll")
# Other endings of the names of cursors, next-page URLs, and the objects that hold them.
CURSOR_NAMES = (
    *("cursor", "continuation", "paging", "pagination", "page info", "scroll id", "starting after", "ending before"),
    *("next page", "prev page", "previous page", "next link", "delta link", "next url", "next key"),
)
# The last words of names that may hold a cursor, or anything else.
POSITION_WORDS = _words("next prev previous after before page offset marker bookmark start since position")

# In a row such as `{"key": "DB_PASS", "value": ...}`: the last word of the name's field, and a word of the value's.
ROW_NAME_WORDS = _words("key k name label field setting option variable var param parameter property header path type")
ROW_VALUE_WORDS = _words("value values val v default current old new before after")
# The last word of the field that lists a table's columns.
COLUMN_LIST_WORDS = _words("columns cols headers header fields keys names")
# The fields that hold one row of such a table.
ROW_LIST_NAMES = _words("values row cells")
# A few words that start with one of these are a caption and not a name, as in "Forgot password".
CAPTION_WORDS = _words("forgot reset change update set enter show create generate rotate revoke invalid wrong expired")
# The last words of a credential's fields that are never secret, and of those that are secret only if they look random.
PUBLIC_FIELD_WORDS = _words(
    "id ids uuid uid name names type types kind title format at on by time date timestamp created updated modified "
    "expires expiry expiration used owner address fingerprint prefix ref"
)
DESCRIPTIVE_FIELD_WORDS = _words(
    "description summary label hint placeholder message msg error errors status state scope scopes permissions role "
    "roles tags user username login email account provider service host port region database bucket project url uri "
    "endpoint path file version algorithm method mode policy strength pattern required enum enabled env environment"
)
# Where a credential could stand, these are a keyword, a type or a message.
NON_VALUES = _words(
    "true false yes no on off 0 1 enabled disabled none null nil undefined str string bytes int number bool boolean "
    "any text secretstr varchar asc desc await new not lambda required optional missing invalid incorrect"
)

# ---- End of the word lists ----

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
_SEPARATOR = r"(?:[ _.:-]|\\*/){0,2}"


def any_of(names: Iterable[str]) -> str:
    """A pattern for any of the names, with any separator or none between a name's words."""
    return "(?:" + "|".join(name.replace(" ", _SEPARATOR) for name in sorted(names)) + ")"


_PASSWORD = rf"(?:{any_of((*PASSWORD_NAMES, *SHORT_SECRET_NAMES))}|{any_of(PASS_OWNERS)}{_SEPARATOR}(?:pass|pw))"
_SECRET = any_of(SECRET_NAMES)
_TOKEN = any_of(TOKEN_NAMES)
_KEY = rf"{any_of(KEY_OWNERS)}{_SEPARATOR}key"
_ABBREVIATION = any_of(SECRET_ABBREVIATIONS)
_ANY_NAME = rf"(?:{_PASSWORD}|{_SECRET}|{_TOKEN}|{_KEY})"
_SUFFIX = rf"(?:s?{_SEPARATOR}{any_of(CREDENTIAL_SUFFIXES)}){{0,2}}s?(?:[_ -]?[0-9]{{1,2}})?[\]_ ]{{0,2}}"

# Environment variables, in which any word may come before KEY or PASS.
VARIABLE_NAME_PATTERN = r"[A-Z0-9]_(?:KEYS?|PASS|PW)(?:_?[0-9]{1,2})?"
# Matches the end of each credential's name, and of a few other names, also inside a longer text.
CREDENTIAL_NAME_PATTERN = rf"(?:(?i:{_ANY_NAME}{_SUFFIX}|{_ABBREVIATION})|{VARIABLE_NAME_PATTERN})"

# These two match a name in snake case. A cursor's word must be whole, since `nextcloud_token` is not a cursor.
CURSOR_NAME_PATTERN = (
    rf"(?:^|_)(?:start|end|last|first|new|next|prev|previous)?"
    rf"(?:{any_of(CURSOR_WORDS)}+s?_?token|{any_of(CURSOR_NAMES)})s?(?:_(?:value|id|url|uri))?$"
)
# Matches more names than results are masked by (`password_again`, `pin`), since masking an input loses no data.
SECRET_INPUT_PATTERN = (
    rf"{_ANY_NAME}{_SUFFIX}$|{any_of((*PASSWORD_NAMES, 'secret'))}(?!ar)"
    rf"|(?:^|_){any_of((*SHORT_SECRET_NAMES, *SECRET_ABBREVIATIONS, *SECRET_INPUT_WORDS))}(?:_|\d|$)"
)

# The names as single terms, such as `apikey`. `token` alone is too common, as in `include_token_usage`.
PASSWORD_TERMS = frozenset(map(fold, PASSWORD_NAMES))
SECRET_TERMS = PASSWORD_TERMS | set(map(fold, (*SHORT_SECRET_NAMES, *SECRET_NAMES, *TOKEN_NAMES))) - {"token"}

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
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?")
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
    if not words or words[0] in FLAG_WORDS:
        return None
    if _is_cursor_name("_".join(words)):
        return "cursor"
    if not _may_be_credential_name(name):
        is_position = words[-1] in POSITION_WORDS or words[0] == "next" or "cursor" in words
        return "position" if is_position else None
    if len(words) > 1 and words[-2] in ORDINARY_QUALIFIERS and words[-1] in ("pass", "key", "keys"):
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
    if kind not in CREDENTIAL_KINDS or not text or text.lower() in NON_VALUES:
        return False
    if _TIME.fullmatch(text) or (_PATH.fullmatch(text) and not looks_random(text)):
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


def is_often_masked(name: str) -> bool:
    """Whether an app may show the value of this field only as a mask, such as "***"."""
    words = vocabulary.AMBIGUOUS_SECRET_WORDS | vocabulary.OFTEN_MASKED_WORDS
    return is_credential_name(name) or not words.isdisjoint(name_words(name)[-1:])
