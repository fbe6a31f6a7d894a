"""Ranks tools for a query, with BM25 over the stems of words. Knows nothing of who may see them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress, pairwise
from typing import NamedTuple

from ...routes import vocabulary
from ...routes.operation import Operation
from ...schema.choices import choices_of
from ...schema.walk import Schema
from .words import stem_of, words_in

QUERY_CHARACTERS = 1000

# BM25's usual constants: how soon a repeated word stops counting, and how much a long text is held against a tool.
_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75

# What a word counts for, where one of the description counts 1.
_NAME_WEIGHT = 2.0
_SCHEMA_WEIGHT = 0.3
# Every route beneath /orders repeats that word until it stops counting, so the orders' own routes need more.
_SUBJECT_BONUS = 0.2
# A split may be wrong, as that of "password" is, so a part counts for much less than its word.
_PART_WEIGHT = 0.1
_SHORTEST_PART, _SHORTEST_UNKNOWN_PART, _LONGEST_COMPOUND = 3, 4, 40

# Few routes have prose, so stop words look rare, and would outweigh the words that matter. They only break ties.
_STOP_WORD_RARITY = 1e-6


class _Text(NamedTuple):
    """The words of one tool, not yet stemmed. `schema` has those of its arguments' and models' names, once each.

    `subject` has those of its path's last fixed segment, which says what the route is about.
    """

    names: list[str]
    tags: list[str]
    prose: list[str]
    schema: list[str]
    subject: list[str]

    @property
    def length(self) -> float:
        return _NAME_WEIGHT * len(self.names) + len(self.tags) + len(self.prose)


class SearchIndex:
    """Each word's score for each tool is worked out here, once. A query only adds them up."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self._operations = list(operations)
        texts = list(map(_text_of, self._operations))
        written = {word for text in texts for part in text for word in part} - vocabulary.STOP_WORDS
        # The app's own words, as written and as stems, are the dictionary by which compounds are split.
        self._vocabulary = written | set(map(stem_of, written))
        counts = list(map(self._counts, texts))
        # Only whole words make one common: "play" stays rare beside many playlists.
        tools_with = Counter(
            stem for text in texts for stem in set(map(stem_of, (*text.names, *text.tags, *text.prose)))
        )
        rarity = {
            stem: _rarity(tools_with[stem] or lesser, len(texts)) for stem, lesser in Counter(chain(*counts)).items()
        }
        rarity |= dict.fromkeys(map(stem_of, vocabulary.STOP_WORDS), _STOP_WORD_RARITY)
        total_length = sum(text.length for text in texts)
        self._scores: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for position, text in enumerate(texts):
            relative_length = text.length * len(texts) / total_length
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative_length)
            subject = set(map(stem_of, text.subject))
            for stem, count in counts[position].items():
                bonus = _SUBJECT_BONUS / len(subject) if stem in subject else 0
                self._scores[stem].append((position, rarity[stem] * (count / (count + damping) + bonus)))

    def ranked(self, query: str) -> list[Operation]:
        """All that share a word with the query, best first. Ties keep the order in which they were given."""
        totals = [0.0] * len(self._operations)
        # Sorted, since a sum of floats depends on its order, and every worker must give the same ranking.
        for stem, weight in sorted(self._weights(query).items()):
            for position, score in self._scores.get(stem, ()):
                totals[position] += weight * score
        found = sorted(compress(range(len(totals)), totals), key=totals.__getitem__, reverse=True)
        return [self._operations[position] for position in found]

    def _counts(self, text: _Text) -> dict[str, float]:
        """How often a tool has each stem. Prose is not split, since only identifiers run words together."""
        counts: dict[str, float] = defaultdict(float)
        for words, weight in ((text.names, _NAME_WEIGHT), (text.tags, 1), (text.schema, _SCHEMA_WEIGHT)):
            for word in words:
                counts[stem_of(word)] += weight
                for part in self._parts(word) or self._parts_with_one_known(word):
                    counts[stem_of(part)] += weight * _PART_WEIGHT
        for word in text.prose:
            counts[stem_of(word)] += 1
        return counts

    def _weights(self, query: str) -> dict[str, float]:
        """What each stem of a query counts for. "meal plan" also looks for "mealplan", and the other way round."""
        words = words_in(query[:QUERY_CHARACTERS])
        weights = {
            stem_of(part): _PART_WEIGHT if stem_of(word) in self._scores else 1
            for word in words
            for part in self._parts(word)
        }
        joined = (first + second for first, second in pairwise(words) if not {first, second} <= vocabulary.STOP_WORDS)
        return weights | dict.fromkeys(map(stem_of, (*words, *joined)), 1)

    def _parts(self, word: str) -> tuple[str, ...]:
        """The two words of the app that this one is made of, if there are such."""
        known = self._vocabulary
        cuts = _cuts(word, _SHORTEST_PART)
        return next(((start, end) for start, end in cuts if start in known and stem_of(end) in known), ())

    def _parts_with_one_known(self, word: str) -> tuple[str, ...]:
        """An app may have `mealplans` and `plan`, and never write `meal` alone."""
        known = self._vocabulary
        cuts = _cuts(word, _SHORTEST_UNKNOWN_PART)
        return tuple(part for cut in cuts if not known.isdisjoint((*cut, cut[1].removesuffix("s"))) for part in cut)


def _rarity(tools_with: int, tools: int) -> float:
    return math.log(1 + (tools - tools_with + 0.5) / (tools_with + 0.5))


def _cuts(word: str, shortest: int) -> Iterator[tuple[str, str]]:
    """Each way to cut a word in two. An ending is no part: "listings" has the stem of "list"."""
    if len(word) <= _LONGEST_COMPOUND:
        for cut in range(shortest, min(len(word) - shortest + 1, len(stem_of(word)))):
            yield word[:cut], word[cut:]


def _text_of(operation: Operation) -> _Text:
    tool, signature = operation.tool, operation.signature
    assert tool is not None
    action = (
        vocabulary.READ_SEARCH_WORDS
        if operation.read_only
        else vocabulary.WRITE_SEARCH_WORDS.get(operation.method, operation.method)
    )
    names = [name for name in signature.by_tool_name if name not in tool.fixed and name not in tool.withheld]
    if signature.body:
        names += _model_names(signature.body.schema | {"$defs": signature.definitions})
    names += _model_names(operation.output.schema)
    subject = next(filter(None, map(words_in, reversed(re.sub(r"\{.*?\}", "", operation.path).split("/")))), [])
    own = vocabulary.SELF_SEARCH_WORDS if len(subject) == 1 and subject[0] in vocabulary.SELF_PATH_TERMS else ""
    return _Text(
        names=words_in(f"{tool.name} {operation.path} {tool.title}"),
        tags=words_in(" ".join(operation.tags)),
        prose=words_in(f"{tool.description} {action} {own}"),
        schema=list(dict.fromkeys(words_in(" ".join(names)))),
        subject=subject,
    )


def is_vague(text: str) -> bool:
    """Whether a text, such as "Update One", says what is done and not to what."""
    return vocabulary.VAGUE_WORDS.issuperset(words_in(re.sub("(?<=[a-z])(?=[A-Z])", " ", text)))


def _model_names(schema: Schema) -> list[str]:
    """Those at the top, and one level down, where a wrapper or a page holds its records."""

    def models(place: Schema) -> list[Schema]:
        found = choices_of(place, schema.get("$defs", {}), through_lists=True)
        return [each for each in found if "properties" in each]

    top = models(schema)
    inner = models({"anyOf": [field for model in top for field in model["properties"].values()]})
    return [str(model.get("title", "")) for model in (*top, *inner)]
