"""Guesses what a route does, from its method and from the English words in its function's name and its path."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from ..core.names import name_words
from .vocabulary import READ_VERBS, READ_WORDS, _words

# ---- Word lists, for vocabulary.py ----

# The verbs that tell a route's effect.
CREATE_VERBS = _words("create add new insert register upload clone copy duplicate fork")
UPDATE_VERBS = _words("update edit modify change set patch put replace rename save upsert")
DELETE_VERBS = _words("delete del remove rm destroy erase drop discard trash purge prune wipe truncate")
ACTION_VERBS = _words(
    "accept activate apply approve archive assign attach cancel check cleanup clear close convert deactivate "
    "decrement deploy detach disable download enable eval exec execute export generate grant import increment invoke "
    "lock login logout mark merge move notify pause pay pin publish refresh refund reject reload resend reset restart "
    "restore resume retry revoke rotate run send start stop submit sync test toggle trigger unarchive undo unlock "
    "unpin unpublish validate verify"
)
# Directly before a create, update or delete verb, these are nouns (`run_delete`) or introduce it (`trigger_update`).
WEAK_VERBS = _words(
    "archive change download execute export filter grant history import list lock pin query refund run search start "
    "submit sync test trigger upload"
)

# ---- End of the word lists ----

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
    segments = path_segments(path)
    for words in (name_words(function_name), *reversed(segments)):
        if verb := next(_verbs(words), None):
            return _VERB_EFFECTS[verb]
    ends_in_plural = re.search(r"[^su]s/?$", path) is not None
    return "create" if method == "POST" and (status_code == 201 or ends_in_plural) else "action"


def path_segments(path: str) -> list[list[str]]:
    """The words of each literal segment of a path. A colon starts a segment too, as in `/items/{id}:delete`."""
    return [words for words in map(name_words, re.split(r"\{\w+\}|[/:]", path)) if words]


def _verbs(words: list[str]) -> Iterator[str]:
    for word, following in pairwise([*words, ""]):
        is_weak = word in WEAK_VERBS and following in CREATE_VERBS | UPDATE_VERBS | DELETE_VERBS
        # In `find_and_delete` and `get_or_create`, the read only prepares the write.
        only_prepares = word in READ_VERBS | READ_WORDS and following in ("and", "or")
        if word in _VERB_EFFECTS and not (is_weak or only_prepares):
            yield word
