"""Reads `?tags=` and `?read_only=`, with which the MCP endpoint's URL selects a part of the app's tools."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from ..core.names import name_words
from ..core.problems import Problem, excerpt

_TRUE = ("true", "1", "yes", "on", "")
_FALSE = ("false", "0", "no", "off")
_PARAMETERS = {"tags": "tags", "tag": "tags", "readonly": "read_only"}
# One of our parameters inside the value of another, as in `?tenant=a?read_only=true`.
_MISPLACED = re.compile(r"[?;&, ](?:tags?|read.?only)=")
_MIN_SIMILARITY = 0.75
_MAX_COMPARED_LENGTH = 64


class ToolSubset(NamedTuple):
    """The part of the tools that a URL selects."""

    # A tool needs any one of these tags. If there are none, tags do not matter.
    tags: frozenset[str]
    read_only: bool

    def includes(self, tags: Iterable[str], *, is_read_only: bool) -> bool:
        has_tag = not self.tags or not self.tags.isdisjoint(tags)
        return has_tag and (is_read_only or not self.read_only)

    def __str__(self) -> str:
        kind = "read-only tools" if self.read_only else "tools"
        return f"{kind} with the tags {excerpt(', '.join(sorted(self.tags)))}" if self.tags else kind


class SubsetQuery(NamedTuple):
    """What a query string asks for. Its mistakes are kept, to be reported after the token is checked."""

    # Each value of `tags`, which may be a list with commas.
    tag_values: list[str]
    read_only: bool
    mistakes: list[str]

    def resolve(self, known_tags: Collection[str]) -> ToolSubset:
        """Raises a 400 Problem for a mistake. A mistyped URL must never offer more tools than its author meant."""
        if self.mistakes:
            raise _invalid_url(self.mistakes[0])
        tags = (_known_spelling(tag, known_tags) for tag in self._tags(known_tags))
        return ToolSubset(frozenset(tags), self.read_only)

    def has_only_known_tags(self, known_tags: Collection[str]) -> bool:
        """Whether each tag in the query is exactly one of these."""
        return all(tag in known_tags for tag in self._tags(known_tags))

    def _tags(self, known_tags: Collection[str]) -> list[str]:
        # A tag may itself have a comma.
        lists = ([value] if value in known_tags else _split(value) for value in self.tag_values)
        return [tag for tags in lists for tag in tags]


def read_subset_query(query_string: bytes) -> SubsetQuery | None:
    """Returns None if the query string selects nothing. Other parameters, such as an API key, are ignored."""
    tag_values, read_only, mistakes = [], False, []
    for name, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
        parameter, is_misspelled = _parameter_for(name[:_MAX_COMPARED_LENGTH])
        answer = value.strip().lower()
        if is_misspelled:
            mistakes.append(f"The parameter {excerpt(name)!r} is unknown. Did you mean {parameter}?")
        elif parameter == "tags" and not _split(value):
            mistakes.append("tags is empty. Name a tag, or remove the parameter.")
        elif parameter == "tags":
            tag_values.append(value)
        elif parameter == "read_only" and answer not in _TRUE + _FALSE:
            mistakes.append(f"read_only must be true or false, not {excerpt(value)!r}.")
        elif parameter is None and _letters(answer[:_MAX_COMPARED_LENGTH]) == "readonly":
            mistakes.append(f"The parameter {excerpt(name)!r} is unknown. Did you mean read_only=true?")
        elif parameter is None and _MISPLACED.search(answer):
            mistakes.append(f"The value of {excerpt(name)!r} holds another parameter. Put & between parameters.")
        if parameter == "read_only" and answer not in _FALSE:
            read_only = True
    return SubsetQuery(tag_values, read_only, mistakes) if tag_values or read_only or mistakes else None


@lru_cache(maxsize=64)
def _parameter_for(name: str) -> tuple[str | None, bool]:
    """The parameter that a name stands for, and whether the name only resembles that parameter."""
    letters = _letters(name)
    if letters in _PARAMETERS:
        return _PARAMETERS[letters], False
    # These two also catch a URL that was escaped once too often, as in `&amp;read_only` or `tags%3Dorders`.
    if "readonly" in letters or "onlyread" in letters:
        return "read_only", True
    if "tags" in name_words(name):
        return "tags", True
    similar = get_close_matches(letters, ("tags", "readonly"), n=1, cutoff=_MIN_SIMILARITY)
    return (_PARAMETERS[similar[0]], True) if similar else (None, False)


def _known_spelling(tag: str, known_tags: Collection[str]) -> str:
    """The app's spelling of a tag. Case matters only between two tags that differ in nothing else."""
    matches = [tag] if tag in known_tags else [known for known in known_tags if known.casefold() == tag.casefold()]
    if len(matches) != 1:
        raise _invalid_url(f"No tool has the tag {excerpt(tag)!r}.")
    return matches[0]


def _letters(text: str) -> str:
    return "".join(name_words(text))


def _split(value: str) -> list[str]:
    return [tag for part in value.split(",") if (tag := part.strip())]


def _invalid_url(mistake: str) -> Problem:
    return Problem(400, f"The MCP server's URL has a mistake. {mistake}", code="invalid_url")
