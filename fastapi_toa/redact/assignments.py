"""Finds the values that follow a credential's name in a text, such as `DB_PASS=...` and `password: ...`.

Source code has the same shape, so a value that is a variable, a call, a type or a placeholder does not count.
"""

import re
from collections.abc import Iterator

from ..core.names import fold
from ..routes.credentials import (
    CREDENTIAL_NAME_PATTERN,
    PAGING_KINDS,
    Kind,
    is_credential_name,
    is_secret_value,
    looks_random,
    name_kind,
)
from .forms import Span

# Matches any text, or its JSON, in which this module finds a credential. A JSON key is followed by a number, `true`
# or `null` too often to count here, as in `"max_tokens": 5`.
_GAP = r"""(?:[\s\\"'\]*]|\\[nrt]|%5[dD])*"""
ASSIGNMENT_HINT = (
    rf"""{CREDENTIAL_NAME_PATTERN}(?:{_GAP}(?:=|:=|%3[dD]|:{_GAP}b?["']|,?{_GAP}(?i:value){_GAP}[:=])"""
    r"""|(?:[ \]*]|\\+t|\t|%5[dD])*:|>)"""
    rf"|--[A-Za-z0-9_.-]*{CREDENTIAL_NAME_PATTERN} "
)

_NAME = re.compile(
    r"""(?<![\w.-])(?=(?P<flag>--)?)(?P<name>[\w.-]++)(?P<name_quote>\\*+["'])?+(?:\]|%5[dD])?+(?:
        (?P<row>,?[ \t\r\n]{0,40}+(?:\\*+["'])?(?i:value)(?:\\*+["'])?[ ]?[:=][ ]?)  # name: DB_PASS, value: ...
        | (?P<tight>=(?![=>\s])|%3[dD])
        | (?P<equals>[ \t]{0,40}+(?:=>|:=|=(?!=))[ \t]{0,40}+)
        | (?P<annotated>:[ ][\w\[\]| ]{1,40}+=[ ]?(?=["']))                   # password: str = "..."
        | (?P<colon>(?:\*\*)?[ ]?:(?!:)(?:\*\*)?(?(name_quote)[ \t\r\n]|[ \t]){0,40}+)
        | (?P<element>>)
        | (?(flag)[ ](?!-)|(?!))                                              # --password ...
    )""",
    re.VERBOSE | re.ASCII,
)
_WORD_BEFORE = re.compile(r"[A-Za-z]+ \Z")

_QUOTED = re.compile(r"""b?(?P<quote>\\{0,7}["'`])(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n]))*+)(?P=quote)""")
_ELEMENT = re.compile(r"(?P<value>[^<>\s][^<>]*+)</")
# In a connection string, a value may have spaces or braces.
_BEFORE_SEMICOLON = re.compile(r"""(?:\{[^{}\n]{1,200}+\}|[^\s;="'][^;="'\n]{0,200}+)(?=;)""")
# A value without quotes ends at a space, a closing quote or tag, or the next `name=`.
_BARE_UP_TO = (
    r"""(?:(?i:bearer|basic|token) )?"""
    r"""(?:(?![%s][\w .%%\[\]-]{1,40}=|</|<br|\\{1,8}[nr"'])[^\s"'`]|(?<=\w)["'](?=\w))++"""
)
_BARE = re.compile(_BARE_UP_TO % "&;,")
_BARE_VARIABLE = re.compile(_BARE_UP_TO % ";")
# Only this much of a value is read until it proves to be a secret, or `pwd=[pwd=[...` would take quadratic time.
_JUDGED_LENGTH = 80

_PLACEHOLDER = re.compile(
    r"(?:(?i:bearer|basic|token) )?(?:\$?\{\{.*|[$#%]\{.*|\$\(.*|\{[A-Za-z_.]*(?:[\[(].*)?\}"
    r"|\$[A-Z_][A-Z_0-9]*|\$[a-z_]+|\$\d|%s|%\(.*|%[A-Z_]+%|<[A-Za-z _-]+>?|\[[A-Za-z]*\]|[*.…?]+)"
)
# What lies between two strings, as in `"password=" + password + "&"`.
_BETWEEN_STRINGS = re.compile(r"[),;]?\s.*|\)[),;.].*|\+.*\+")
# The start of a call or an index, such as `os.environ[` and `get_secret(`.
_LOOKUP = re.compile(r"(?=\w*[_.])[A-Za-z_][\w.]*(?:[()\[]|\?\.)")
_EXPRESSION = re.compile(
    r"""[A-Za-z]+[(\[<)][\w.,:=*(){}\[\]<>|/+-]*        # Optional[str], but not a random password
    | \w+\((?:[a-z_]+[.(].*)?                           # b64encode(
    | [(\[{].* | :[a-z_]+ | \W+                         # A list or an object, an SQL parameter, or an operator
    """,
    re.VERBOSE,
)
_VARIABLE = re.compile(r"[!*&]?(?:[A-Za-z_.]+|(?=.*[_.])[A-Za-z_][\w.]*[A-Za-z_])")
# The name of a setting, which a constant may hold.
_SETTING_NAME = re.compile(r"[A-Z0-9]+(?:_[A-Z0-9]+)+|[a-z0-9_]+(?:\.[a-z0-9_]+)+")
_CLASS_NAME = re.compile(r"(?:[A-Z]++[a-z]++){2,}")
_ARGUMENT_END = re.compile(r",(?!\w{1,40}=)|\s{0,40}+[)}]")
_LINE_END = re.compile(r"[ \t]{0,40}+(?:[\r\n#]|\\[rn]|\Z)")


def assigned_values(text: str) -> Iterator[tuple[Kind, Span]]:
    """Yields each credential that follows its name, and the start of each cursor, with the kind of the name."""
    position = 0
    while match := _NAME.search(text, position):
        position = match.end()
        kind = _kind_of(match)
        if kind in PAGING_KINDS:
            quoted = _QUOTED.match(text, position)
            start = quoted.start("value") if quoted else position
            yield kind, (start, start)
        elif kind and (span := _secret_after(match, kind)):
            yield kind, span
            position = span[1]


def _text_before(match: re.Match[str], length: int) -> str:
    return match.string[max(match.start() - length, 0) : match.start()]


def _kind_of(match: re.Match[str]) -> Kind | None:
    # In a URL, the first two characters may belong to an escape.
    name = match["name"][2:] if _text_before(match, 1) == "%" else match["name"]
    kind = name_kind(name)
    if kind in (None, "secret") and name.isalpha() and (word := _WORD_BEFORE.search(_text_before(match, 16))):
        # A name may have two words, such as `API key`.
        return name_kind(word[0] + name) or kind
    return kind


def _secret_after(match: re.Match[str], kind: Kind) -> Span | None:
    """The span of the value after a credential's name, if that value is a secret."""
    text, start, before = match.string, match.end(), _text_before(match, 4)
    if match["element"]:
        delimited = _ELEMENT.match(text, start) if before.endswith(("<", ":")) else None
    elif (delimited := _QUOTED.match(text, start)) is None:
        return None if match["name_quote"] and not match["row"] else _bare_secret(match, kind)
    # In `hide ? "password" : "text"`, the first string is no name.
    if delimited is None or before[:-1].endswith("? "):
        return None
    value = delimited["value"]
    if _PLACEHOLDER.fullmatch(value) or (not match["name_quote"] and _BETWEEN_STRINGS.fullmatch(value)):
        return None
    names_setting = _SETTING_NAME.fullmatch(value) and is_credential_name(value)
    return delimited.span("value") if is_secret_value(kind, value) and not names_setting else None


def _bare_secret(match: re.Match[str], kind: Kind) -> Span | None:
    """The span of a value without quotes, if that value is a secret."""
    text, start = match.string, match.end()
    if match["tight"] and ";" in _text_before(match, 2) and (whole := _BEFORE_SEMICOLON.match(text, start)):
        is_secret = is_secret_value(kind, whole[0]) and not _PLACEHOLDER.fullmatch(whole[0])
        return whole.span() if is_secret else None
    is_variable_line = match["tight"] and match["name"].isupper() and not _text_before(match, 1).strip()
    pattern = _BARE_VARIABLE if is_variable_line else _BARE
    head = pattern.match(text, start, start + _JUDGED_LENGTH)
    value = _without_punctuation(head[0]) if head else ""
    if not is_secret_value(kind, value) or _PLACEHOLDER.fullmatch(value) or not _is_data(match, value):
        return None
    whole = pattern.match(text, start)
    return whole and (start, start + len(_without_punctuation(whole[0])))


def _without_punctuation(value: str) -> str:
    """The value without the punctuation of the sentence or the call around it."""
    return value.rstrip(".,;:)" + ("" if "{" in value else "}") + ("" if "[" in value else "]"))


def _is_data(match: re.Match[str], value: str) -> bool:
    """Whether a value without quotes is data, and not source code or prose."""
    text, name, before = match.string, match["name"], _text_before(match, 1)
    end = match.end() + len(value)
    ends_argument = (before == "(" and text.startswith(",", end)) or _ARGUMENT_END.match(text, end) is not None
    # An option of a command, or a part of a URL or a connection string.
    if match["tight"] and (match["flag"] or before in ("?", "&", "#", "%", ";")):
        return True
    if "." in value and (_LOOKUP.match(value) or (_VARIABLE.fullmatch(value) and is_credential_name(value))):
        return False
    # An environment variable.
    if match["tight"] and name.isupper() and (before in ("", "\n") or not ends_argument):
        return True
    if _LOOKUP.match(value) or _EXPRESSION.fullmatch(value):
        return False
    if match["colon"] == ":":
        # With no space, it may be a scope or a resource's name, such as `password:reset`.
        return not before.strip() and not _VARIABLE.fullmatch(value.replace("-", "_").replace(":", "_"))
    if looks_random(value):
        return True
    ends_line = _LINE_END.match(text, end) is not None
    if not _VARIABLE.fullmatch(value):
        is_prose = len(value) < 4 or value.replace("-", "").replace("'", "").isalpha()
        return bool(match["tight"]) or ends_line or not is_prose
    # What remains is a word, which may be a weak password or a variable.
    if fold(value.lstrip("!")) == fold(name.rpartition(".")[2]) or name.startswith(("self.", "this.")):
        return False
    if match["tight"]:
        return not ends_argument
    is_compound = "." in value or (match["equals"] and "_" in value)
    is_annotation = match["colon"] and name.islower() and _CLASS_NAME.fullmatch(value)
    return ends_line and not is_compound and not is_annotation
