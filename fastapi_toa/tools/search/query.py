"""Reads a search's text: the words that say what it is about, and the verbs that say what to do."""

import re
from dataclasses import dataclass

from ...core.problems import invalid_argument
from ...routes import vocabulary
from .words import is_plural, words_in

MAX_SEARCHES = 10
_MAX_SEARCH_LENGTH = 1000

_VERB_EFFECTS = {verb: effect for effect, verbs in vocabulary.SEARCH_VERBS.items() for verb in verbs}


@dataclass(frozen=True)
class Query:
    """One search."""

    text: str
    words: list[str]
    # The everyday verbs among the words, and the effects that they ask for.
    verbs: set[str]
    effects: set[str]
    # The other words, without those such as "the".
    nouns: list[str]
    wants_list: bool
    # The first word, if it is a verb such as "cancel" and a noun follows. It is also among the nouns.
    action: str | None

    @classmethod
    def parse(cls, text: str) -> "Query":
        all_words = words_in(text)
        words = [word for word in all_words if word not in vocabulary.QUESTION_WORDS]
        verbs = {
            word
            for position, word in enumerate(words)
            if word in _VERB_EFFECTS and (position == 0 or word not in vocabulary.ALSO_SEARCH_NOUNS)
        }
        nouns = [word for word in words if word not in verbs and word not in vocabulary.STOP_WORDS]
        effects = {_VERB_EFFECTS[verb] for verb in verbs}
        has_list_word = not vocabulary.LIST_SEARCH_WORDS.isdisjoint(all_words[:2])
        action = words[0] if len(nouns) > 1 and words[0] in vocabulary.SEARCH_ACTIONS and not verbs else None
        wants_list = effects <= {"read"} and not action and (has_list_word or any(map(is_plural, nouns)))
        return cls(text, words, verbs, effects, nouns, wants_list, action)


def parse_searches(query: str) -> list[Query]:
    """Splits the `query` of `search_tools` into its searches. Raises a Problem if there are too many."""
    texts = [text[:_MAX_SEARCH_LENGTH].strip() for text in re.split("[;\N{FULLWIDTH SEMICOLON}]", query)]
    texts = list(dict.fromkeys(filter(None, texts)))
    if len(texts) > MAX_SEARCHES:
        raise invalid_argument("query", f"has {len(texts)} searches, and the limit is {MAX_SEARCHES}")
    return list(map(Query.parse, texts))
