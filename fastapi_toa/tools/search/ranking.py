"""Ranks tools for a search. It does not check who may see a tool.

The base is BM25 over word stems. A tool then gains if it has the effect that the search's verb asks for, and a list
gains if the search has a plural.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple

from ...routes import vocabulary
from ...routes.operation import Operation
from .query import Query
from .tool_words import ToolWords, tool_words
from .words import stem_of

# BM25's k1 and b: how soon a repeated word stops counting, and how much a long text lowers a score.
_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75

# The weights of words, relative to a word of the description.
_NAME_WEIGHT = 2.0
_SCHEMA_WEIGHT = 0.3
# Every route under /orders has the word "orders", so the routes of /orders itself need a bonus to rank first.
_SUBJECT_BONUS = 0.5
# Splitting a compound may be wrong ("pass" and "word"), so a part weighs much less than the whole word.
_PART_WEIGHT = 0.1
_MIN_PART_LENGTH = 3
_MIN_UNKNOWN_PART_LENGTH = 4
_MAX_COMPOUND_LENGTH = 40

# Few routes have prose, so stop words look rare, and would outweigh the words that matter. They only break ties.
_STOP_WORD_IDF = 1e-6
# The weights of an everyday verb and of one such as "cancel", relative to the search's weakest noun.
_VERB_WEIGHT = 0.3
_ACTION_WEIGHT = 0.7

# The factors for a tool with the effect that was asked for, and for a read of one record or of a list, as asked.
_EFFECT_GAIN = 1.6
_NUMBER_GAIN = 1.25
_UNASKED_DELETE_FACTOR = 0.7
# For each noun of its path that the search lacks. "add note" means /notes more likely than /orders/{id}/notes.
_EXTRA_WORD_FACTOR = 0.93


class Match(NamedTuple):
    """A tool that a search found."""

    operation: Operation
    score: float
    # False for a delete that the search did not ask for. A model tends to call the first hit.
    may_be_first: bool


class _Kind(NamedTuple):
    """What a tool does."""

    effect: str
    is_list: bool
    # The first word of its name.
    verb: str


class SearchIndex:
    """An inverted index with each stem's score for each tool. A search adds up those scores."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self._operations = list(operations)
        texts = list(map(tool_words, self._operations))
        app_words = {word for text in texts for word in (*text.names, *text.tags, *text.prose, *text.schema)}
        app_words -= vocabulary.STOP_WORDS
        # The app's own words, as written and as stems, are the dictionary by which compounds are split.
        self._vocabulary = app_words | set(map(stem_of, app_words))
        counts = list(map(self._term_frequencies, texts))
        # Only whole words count towards a stem's frequency: "play" stays rare beside many playlists.
        with_whole_word: Counter[str] = Counter()
        for text in texts:
            with_whole_word.update({stem_of(word) for word in (*text.names, *text.tags, *text.prose)})
        with_any_match = Counter(chain(*counts))
        self._idf = {
            stem: _inverse_document_frequency(with_whole_word[stem] or with_any_match[stem], len(texts))
            for stem in with_any_match
        }
        self._idf |= dict.fromkeys(map(stem_of, vocabulary.STOP_WORDS), _STOP_WORD_IDF)
        total_length = sum(map(_length, texts))
        self._scores: dict[str, dict[int, float]] = defaultdict(dict)
        for position, text in enumerate(texts):
            relative_length = _length(text) * len(texts) / total_length
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative_length)
            subject = set(map(stem_of, text.subject))
            for stem, count in counts[position].items():
                bonus = _SUBJECT_BONUS / len(subject) if stem in subject else 0
                self._scores[stem][position] = self._idf[stem] * (count / (count + damping) + bonus)
        self._path_stems = [frozenset(map(stem_of, text.path)) for text in texts]
        self._name_stems = [frozenset(map(stem_of, text.names)) for text in texts]
        self._kinds = [
            _Kind(operation.effect, text.is_list, text.names[0])
            for operation, text in zip(self._operations, texts, strict=True)
        ]
        self._stems_of_deletes = {
            stem for stem, tools in self._scores.items() if all(self._kinds[tool].effect == "delete" for tool in tools)
        }

    def ranked(self, query: Query) -> list[Match]:
        """Returns the tools that have a noun of the search, best first. Ties keep their original order."""
        nouns = self._noun_weights(query)
        if query.nouns:
            telling_stems = (stem for stem in nouns if self._idf.get(stem) != _STOP_WORD_IDF)
            totals = dict.fromkeys(self._tools_with(telling_stems), 0.0)
        else:
            with_effect = (position for position, kind in enumerate(self._kinds) if kind.effect in query.effects)
            totals = dict.fromkeys({*with_effect, *self._tools_with(map(stem_of, query.verbs))}, 1.0)
        # Sorted, since a sum of floats depends on its order, and every worker must give the same ranking.
        for stem, weight in sorted((nouns | self._verb_weights(query)).items()):
            for position, score in self._scores.get(stem, {}).items():
                if position in totals:
                    totals[position] += weight * score
        with_later_noun = self._tools_with(map(stem_of, query.nouns[1:]))
        telling_nouns = set(query.nouns) - vocabulary.LIST_SEARCH_WORDS - vocabulary.FILLER_WORDS
        with_word_of_deletes = self._tools_with(self._stems_of_deletes.intersection(map(stem_of, telling_nouns)))
        noun_stems = set(map(stem_of, query.nouns))
        fully_named = {position for position in totals if noun_stems <= self._name_stems[position]}
        judge, matches = cache(partial(_judge, query)), []
        for position, total in sorted(totals.items()):
            names_another_tool = bool(fully_named) and position not in fully_named
            gain, may_be_first = judge(
                self._kinds[position], position in with_later_noun, position in with_word_of_deletes, names_another_tool
            )
            extra_words = len(self._path_stems[position].difference(nouns))
            score = total * gain * _EXTRA_WORD_FACTOR**extra_words
            matches.append(Match(self._operations[position], score, may_be_first))
        return sorted(matches, key=attrgetter("score"), reverse=True)

    def _tools_with(self, stems: Iterable[str]) -> set[int]:
        """The positions of the tools that have any of these stems."""
        return set().union(*(self._scores.get(stem, ()) for stem in set(stems)))

    def _term_frequencies(self, text: ToolWords) -> dict[str, float]:
        """Returns each stem's weighted count in a tool. Compounds are split in identifiers, but not in prose."""
        counts: dict[str, float] = defaultdict(float)
        for words, weight in ((text.names, _NAME_WEIGHT), (text.tags, 1), (text.schema, _SCHEMA_WEIGHT)):
            for word in words:
                counts[stem_of(word)] += weight
                for part in self._compound_parts(word) or self._parts_with_one_known(word):
                    counts[stem_of(part)] += weight * _PART_WEIGHT
        for word in text.prose:
            counts[stem_of(word)] += 1
        return counts

    def _noun_weights(self, query: Query) -> dict[str, float]:
        """Returns the weight of each stem but the everyday verbs. "meal plan" matches "mealplan", and vice versa."""
        nouns = [word for word in query.words if word not in query.verbs]
        weights: dict[str, float] = {}
        for word in nouns:
            for part in self._compound_parts(word):
                # The parts have full weight if no tool has the whole word.
                weights[stem_of(part)] = _PART_WEIGHT if stem_of(word) in self._scores else 1
        pairs = (pair for pair in pairwise(query.words) if not vocabulary.STOP_WORDS.issuperset(pair))
        return weights | dict.fromkeys(map(stem_of, (*nouns, *map("".join, pairs))), 1)

    def _verb_weights(self, query: Query) -> dict[str, float]:
        """Returns the weight of each verb's stem. A verb is often rarer than the nouns, but must not outweigh them."""
        verbs = {query.action: _ACTION_WEIGHT} if query.action else dict.fromkeys(query.verbs, _VERB_WEIGHT)
        weights = {stem_of(verb): weight for verb, weight in verbs.items() if stem_of(verb) in self._idf}
        noun_stems = set(map(stem_of, query.nouns)) - weights.keys()
        weakest = min((self._idf[stem] for stem in noun_stems if stem in self._idf), default=math.inf)
        return {stem: weight * min(1, weakest / self._idf[stem]) for stem, weight in weights.items()}

    def _compound_parts(self, word: str) -> tuple[str, ...]:
        """Splits a compound into two words that the app uses. Returns () if there is no such split."""
        known = self._vocabulary
        splits = _splits(word, _MIN_PART_LENGTH)
        return next(((start, end) for start, end in splits if start in known and stem_of(end) in known), ())

    def _parts_with_one_known(self, word: str) -> tuple[str, ...]:
        """Splits a compound where the app uses only one part, such as `mealplans` with `plan` but no `meal`."""
        parts: list[str] = []
        for start, end in _splits(word, _MIN_UNKNOWN_PART_LENGTH):
            if not self._vocabulary.isdisjoint((start, end, end.removesuffix("s"))):
                parts += (start, end)
        return tuple(parts)


def _judge(
    query: Query, kind: _Kind, has_later_noun: bool, has_word_of_deletes: bool, names_another_tool: bool
) -> tuple[float, bool]:
    """Returns the factor for a tool's score, and whether the tool may be first."""
    if query.effects:
        has_effect = kind.effect in query.effects
    elif kind.effect == "read":
        # Despite its plural, "sales export" means the tool that has both words in its name, and not the list of sales.
        has_effect = query.wants_list and kind.is_list and not names_another_tool
    else:
        # "close task" means an action of that name on tasks, or else an update.
        is_own_verb = query.words[0] == kind.verb and has_later_noun
        has_effect = is_own_verb or bool(query.action and kind.effect == "update")
    factor = _EFFECT_GAIN if has_effect else 1
    wants_one = not query.wants_list and query.effects == {"read"}
    if kind.effect == "read" and (query.wants_list if kind.is_list else wants_one):
        factor *= _NUMBER_GAIN
    is_asked_for = "delete" in query.effects or kind.verb in query.words or (has_word_of_deletes and not query.effects)
    if kind.effect == "delete" and not is_asked_for:
        return factor * _UNASKED_DELETE_FACTOR, False
    return factor, True


def _inverse_document_frequency(tools_with: int, tools: int) -> float:
    return math.log(1 + (tools - tools_with + 0.5) / (tools_with + 0.5))


def _splits(word: str, min_length: int) -> Iterator[tuple[str, str]]:
    """Yields each way to split a word in two. A suffix is not a part: "listings" is not "list" and "ings"."""
    if len(word) <= _MAX_COMPOUND_LENGTH:
        for index in range(min_length, min(len(word) - min_length + 1, len(stem_of(word)))):
            yield word[:index], word[index:]


def _length(text: ToolWords) -> float:
    return _NAME_WEIGHT * len(text.names) + len(text.tags) + len(text.prose)
