"""Ranks tools for a query, with BM25 over word stems. It does not check who may see a tool."""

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

MAX_QUERY_LENGTH = 1000

# BM25's k1 and b: how soon a repeated word stops counting, and how much a long text lowers a score.
_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75

# The weights of words, relative to a word of the description.
_NAME_WEIGHT = 2.0
_SCHEMA_WEIGHT = 0.3
# Every route under /orders has the word "orders", so the routes of /orders itself need a bonus to rank first.
_SUBJECT_BONUS = 0.2
# Splitting a compound may be wrong ("pass" and "word"), so a part weighs much less than the whole word.
_PART_WEIGHT = 0.1
_MIN_PART_LENGTH = 3
_MIN_UNKNOWN_PART_LENGTH = 4
_MAX_COMPOUND_LENGTH = 40

# Few routes have prose, so stop words look rare, and would outweigh the words that matter. They only break ties.
_STOP_WORD_IDF = 1e-6


class _ToolWords(NamedTuple):
    """The words of one tool, not yet stemmed."""

    names: list[str]
    tags: list[str]
    prose: list[str]
    # From the names of its arguments and models, without duplicates.
    schema: list[str]
    # From the path's last literal segment, which says what the route is about.
    subject: list[str]

    @property
    def length(self) -> float:
        return _NAME_WEIGHT * len(self.names) + len(self.tags) + len(self.prose)


class SearchIndex:
    """An inverted index with each stem's score for each tool. A query only adds up those scores."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self._operations = list(operations)
        texts = list(map(_tool_words, self._operations))
        app_words = {word for text in texts for part in text for word in part} - vocabulary.STOP_WORDS
        # The app's own words, as written and as stems, are the dictionary by which compounds are split.
        self._vocabulary = app_words | set(map(stem_of, app_words))
        counts = list(map(self._term_frequencies, texts))
        # Only whole words count towards a stem's frequency: "play" stays rare beside many playlists.
        with_whole_word: Counter[str] = Counter()
        for text in texts:
            with_whole_word.update({stem_of(word) for word in (*text.names, *text.tags, *text.prose)})
        with_any_match = Counter(chain(*counts))
        idf = {
            stem: _inverse_document_frequency(with_whole_word[stem] or with_any_match[stem], len(texts))
            for stem in with_any_match
        }
        idf |= dict.fromkeys(map(stem_of, vocabulary.STOP_WORDS), _STOP_WORD_IDF)
        total_length = sum(text.length for text in texts)
        self._scores: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for position, text in enumerate(texts):
            relative_length = text.length * len(texts) / total_length
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative_length)
            subject = set(map(stem_of, text.subject))
            for stem, count in counts[position].items():
                bonus = _SUBJECT_BONUS / len(subject) if stem in subject else 0
                self._scores[stem].append((position, idf[stem] * (count / (count + damping) + bonus)))

    def ranked(self, query: str) -> list[Operation]:
        """Returns the operations that share a word with the query, best first. Ties keep their original order."""
        totals = [0.0] * len(self._operations)
        # Sorted, since a sum of floats depends on its order, and every worker must give the same ranking.
        for stem, weight in sorted(self._query_weights(query).items()):
            for position, score in self._scores.get(stem, ()):
                totals[position] += weight * score
        found = sorted(compress(range(len(totals)), totals), key=totals.__getitem__, reverse=True)
        return [self._operations[position] for position in found]

    def _term_frequencies(self, text: _ToolWords) -> dict[str, float]:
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

    def _query_weights(self, query: str) -> dict[str, float]:
        """Returns the weight of each stem of a query. "meal plan" also matches "mealplan", and vice versa."""
        words = words_in(query[:MAX_QUERY_LENGTH])
        weights: dict[str, float] = {}
        for word in words:
            for part in self._compound_parts(word):
                # The parts have full weight if no tool has the whole word.
                weights[stem_of(part)] = _PART_WEIGHT if stem_of(word) in self._scores else 1
        joined = (first + second for first, second in pairwise(words) if not {first, second} <= vocabulary.STOP_WORDS)
        return weights | dict.fromkeys(map(stem_of, (*words, *joined)), 1)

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


def _inverse_document_frequency(tools_with: int, tools: int) -> float:
    return math.log(1 + (tools - tools_with + 0.5) / (tools_with + 0.5))


def _splits(word: str, min_length: int) -> Iterator[tuple[str, str]]:
    """Yields each way to split a word in two. A suffix is not a part: "listings" is not "list" and "ings"."""
    if len(word) <= _MAX_COMPOUND_LENGTH:
        for index in range(min_length, min(len(word) - min_length + 1, len(stem_of(word)))):
            yield word[:index], word[index:]


def _tool_words(operation: Operation) -> _ToolWords:
    tool, signature = operation.tool, operation.signature
    assert tool is not None
    action = vocabulary.EFFECT_SEARCH_WORDS[operation.effect]
    if not operation.read_only:
        action += " " + vocabulary.METHOD_SEARCH_WORDS.get(operation.method, "")
    names = [name for name in signature.by_tool_name if name not in tool.fixed and name not in tool.withheld]
    if signature.body:
        names += _model_names(signature.body.schema | {"$defs": signature.definitions})
    names += _model_names(operation.output.schema)
    literal_segments = re.sub(r"\{.*?\}", "", operation.path).split("/")
    subject = next(filter(None, map(words_in, reversed(literal_segments))), [])
    self_words = vocabulary.SELF_SEARCH_WORDS if len(subject) == 1 and subject[0] in vocabulary.SELF_PATH_TERMS else ""
    return _ToolWords(
        names=words_in(f"{tool.name} {operation.path} {tool.title}"),
        tags=words_in(" ".join(operation.tags)),
        prose=words_in(f"{tool.description} {action} {self_words}"),
        schema=list(dict.fromkeys(words_in(" ".join(names)))),
        subject=subject,
    )


def is_vague(text: str) -> bool:
    """Whether a text, such as "Update One", says what is done and not to what."""
    return vocabulary.VAGUE_WORDS.issuperset(words_in(re.sub("(?<=[a-z])(?=[A-Z])", " ", text)))


def _model_names(schema: Schema) -> list[str]:
    """Returns the titles of the top-level models, and of those one level down, as in a wrapper or a page."""

    def models(node: Schema) -> list[Schema]:
        choices = choices_of(node, schema.get("$defs", {}), through_lists=True)
        return [choice for choice in choices if "properties" in choice]

    top = models(schema)
    inner = models({"anyOf": [field for model in top for field in model["properties"].values()]})
    return [str(model.get("title", "")) for model in (*top, *inner)]
