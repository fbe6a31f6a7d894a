"""Guesses what a route does, from its method and from the English words in its function's name and its path."""

import re
from itertools import pairwise
from typing import Literal

from ..core.names import name_words
from .vocabulary import READ_VERBS, READ_WORDS, _words

# ---- Word lists, for vocabulary.py ----

# The verbs that tell a route's effect.
CREATE_VERBS = _words("create add new insert register upload clone copy duplicate fork")
UPDATE_VERBS = _words("update edit modify change set patch put replace rename save upsert")
DELETE_VERBS = _words(
    "delete del remove rm destroy erase drop discard trash purge prune wipe truncate deregister unregister uninstall"
)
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

# In a write's function name or path. Each term is singular, and has no separator.
# With `search=True`, such a write asks the user first.
CONFIRM_TERMS = _words("all sync import restore revoke deactivate clear cleanup")
# A rule leaves such a write out.
CODE_TERMS = _words("execute exec eval shell")
ACCESS_TERMS = _words("access acl role grant")
WIPE_TERMS = _words("reset purge prune wipe truncate")
# Beside "key", these create one even if the route's effect is not "create".
KEY_MAKING_TERMS = _words("generate regenerate gen rotate renew issue mint make post")
# The optional body fields that a rule does not offer, as `fold` writes them.
ACCESS_FIELDS = _words("accessgrants accesscontrol acl grants permissions")

# What users type for a route with each effect. An action has only its own words.
EFFECT_SEARCH_WORDS = {
    "read": "get list read fetch show find",
    "create": "create add",
    "update": "update change edit",
    "delete": "delete remove",
    "action": "",
}
# More such words for a write with each method.
METHOD_SEARCH_WORDS = {"POST": "post", "PUT": "put set replace", "PATCH": "patch modify"}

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
