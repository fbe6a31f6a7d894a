"""Compares and builds identifiers, whatever case and separators an app uses."""

import re
from collections.abc import Container, Iterable

_SEPARATOR = re.compile(r"(?<=[^.])[ _-]")
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")


def fold(name: str) -> str:
    """Removes a name's case and separators, so `shareToken` equals `share_token`. `_id` still differs from `id`."""
    return _SEPARATOR.sub("", name).lower()


def name_words(name: str) -> list[str]:
    """The words of an identifier, in lower case: `apiKey`, `API_KEY` and `APIKey` all give api and key."""
    return [word.lower() for word in _WORD.findall(name)]


def unique_name(name: str, taken: Container[str]) -> str:
    """The name, with a number after it if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def as_names(names: Iterable[str]) -> tuple[str, ...]:
    """A setting that takes several names, as a tuple. A lone string is one name, not a sequence of letters."""
    return (names,) if isinstance(names, str) else tuple(names)
