"""Guesses what a route does, from its method and from the English words in its function's name and its path."""

import re
from itertools import pairwise
from typing import Literal

from ..core.names import name_words
from .vocabulary import ACTION_VERBS, CREATE_VERBS, DELETE_VERBS, READ_VERBS, READ_WORDS, UPDATE_VERBS, WEAK_VERBS

Effect = Literal["read", "create", "update", "delete", "action"]

_METHOD_EFFECTS: dict[str, Effect] = {"PUT": "update", "PATCH": "update", "DELETE": "delete"}
_VERB_EFFECTS: dict[str, Effect] = {
    # A route that writes is not a read, whatever its name says.
    **dict.fromkeys(READ_VERBS | READ_WORDS | ACTION_VERBS, "action"),
    **dict.fromkeys(CREATE_VERBS, "create"),
    **dict.fromkeys(UPDATE_VERBS, "update"),
    **dict.fromkeys(DELETE_VERBS, "delete"),
}


def effect_of_write(method: str, function_name: str, path: str, status_code: int | None) -> Effect:
    """The effect of a route that is not read-only.

    The method decides. For a POST, the first verb in the function's name decides, or else the last verb in the path.
    """
    if method in _METHOD_EFFECTS:
        return _METHOD_EFFECTS[method]
    for words in (name_words(function_name), *reversed(path_segments(path))):
        if effect := effect_of_first_verb(words):
            return effect
    ends_in_plural = re.search(r"[^su]s/?$", path) is not None
    return "create" if method == "POST" and (status_code == 201 or ends_in_plural) else "action"


def path_segments(path: str) -> list[list[str]]:
    """The words of each literal segment of a path. A colon starts a segment too, as in `/items/{id}:delete`."""
    return [words for words in map(name_words, re.split(r"\{\w+\}|[/:]", path)) if words]


def effect_of_first_verb(words: list[str]) -> Effect | None:
    for word, following in pairwise([*words, ""]):
        is_weak = word in WEAK_VERBS and following in CREATE_VERBS | UPDATE_VERBS | DELETE_VERBS
        # In `find_and_delete` and `get_or_create`, the read only prepares the write.
        only_prepares = word in READ_VERBS | READ_WORDS and following in ("and", "or")
        if word in _VERB_EFFECTS and not (is_weak or only_prepares):
            return _VERB_EFFECTS[word]
    return None
