"""Ranks tools for a query, with BM25 over the stems of words. Knows nothing of who may see them."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, compress, groupby, pairwise
from typing import NamedTuple

import snowballstemmer

from ..routes import vocabulary
from ..routes.operation import Operation
from ..schema.choices import choices_of
from ..schema.walk import Schema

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


# A script stands for its most used language. Any other is stemmed as English, which changes only Latin endings.
_LANGUAGES = {"ARABIC": "arabic", "CYRILLIC": "russian", "DEVANAGARI": "hindi", "GREEK": "greek", "TAMIL": "tamil"}

_HAN = "\u3400-\u9fff\U00020000-\U000323af"
# Scripts with no space between words (Thai, Lao, Burmese, Khmer, kana, Han), or before a particle (Hangul).
_UNSPACED = re.compile(f"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af{_HAN}]+)")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")

# Marks that people often leave out: accents, and the vowel points of Hebrew and Arabic.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")

# Reads a word's outline, where A is a capital, s an "s" or a digit, and a the rest. "IDs" and "EC2" stay whole.
_CAMEL_BREAK = re.compile("(?<=[as])(?=A)|(?<=A)(?=As*a)")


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
        self._vocabulary = written | set(map(_stem, written))
        counts = list(map(self._counts, texts))
        # Only whole words make one common: "play" stays rare beside many playlists.
        tools_with = Counter(stem for text in texts for stem in set(map(_stem, (*text.names, *text.tags, *text.prose))))
        rarity = {
            stem: _rarity(tools_with[stem] or lesser, len(texts)) for stem, lesser in Counter(chain(*counts)).items()
        }
        rarity |= dict.fromkeys(map(_stem, vocabulary.STOP_WORDS), _STOP_WORD_RARITY)
        total_length = sum(text.length for text in texts)
        self._scores: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for position, text in enumerate(texts):
            relative_length = text.length * len(texts) / total_length
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative_length)
            subject = set(map(_stem, text.subject))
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
                counts[_stem(word)] += weight
                for part in self._parts(word) or self._parts_with_one_known(word):
                    counts[_stem(part)] += weight * _PART_WEIGHT
        for word in text.prose:
            counts[_stem(word)] += 1
        return counts

    def _weights(self, query: str) -> dict[str, float]:
        """What each stem of a query counts for. "meal plan" also looks for "mealplan", and the other way round."""
        words = _words(query[:QUERY_CHARACTERS])
        weights = {
            _stem(part): _PART_WEIGHT if _stem(word) in self._scores else 1
            for word in words
            for part in self._parts(word)
        }
        joined = (first + second for first, second in pairwise(words) if not {first, second} <= vocabulary.STOP_WORDS)
        return weights | dict.fromkeys(map(_stem, (*words, *joined)), 1)

    def _parts(self, word: str) -> tuple[str, ...]:
        """The two words of the app that this one is made of, if there are such."""
        known = self._vocabulary
        cuts = _cuts(word, _SHORTEST_PART)
        return next(((start, end) for start, end in cuts if start in known and _stem(end) in known), ())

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
        for cut in range(shortest, min(len(word) - shortest + 1, len(_stem(word)))):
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
    subject = next(filter(None, map(_words, reversed(re.sub(r"\{.*?\}", "", operation.path).split("/")))), [])
    own = vocabulary.SELF_SEARCH_WORDS if len(subject) == 1 and subject[0] in vocabulary.SELF_PATH_TERMS else ""
    return _Text(
        names=_words(f"{tool.name} {operation.path} {tool.title}"),
        tags=_words(" ".join(operation.tags)),
        prose=_words(f"{tool.description} {action} {own}"),
        schema=list(dict.fromkeys(_words(" ".join(names)))),
        subject=subject,
    )


def is_vague(text: str) -> bool:
    """Whether a text, such as "Update One", says what is done and not to what."""
    return vocabulary.VAGUE_WORDS.issuperset(_words(re.sub("(?<=[a-z])(?=[A-Z])", " ", text)))


def _model_names(schema: Schema) -> list[str]:
    """Those at the top, and one level down, where a wrapper or a page holds its records."""

    def models(place: Schema) -> list[Schema]:
        found = choices_of(place, schema.get("$defs", {}), through_lists=True)
        return [each for each in found if "properties" in each]

    top = models(schema)
    inner = models({"anyOf": [field for model in top for field in model["properties"].values()]})
    return [str(model.get("title", "")) for model in (*top, *inner)]


def _words(text: str) -> list[str]:
    """Text as words, without case or accents. A tool's text and a query are read alike."""
    plain = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text)))
    runs = ("".join(run) for inside, run in groupby(plain, _is_in_word) if inside)
    return [word for run in runs for word in _words_of_run(run)]


def _is_in_word(character: str) -> bool:
    """`\\w` would not do: it takes the underscore, and leaves out the vowel signs of Indic scripts."""
    return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")


@lru_cache(maxsize=4096)
def _words_of_run(run: str) -> tuple[str, ...]:
    pieces = _UNSPACED.split(run)
    spaced = [part.casefold() for piece in pieces[::2] if piece for part in _camel_parts(piece)]
    return (*spaced, *(word for piece in pieces[1::2] for word in _likely_words(piece)))


def _camel_parts(word: str) -> list[str]:
    """The whole word is kept beside its parts, so that "github" finds GitHub."""
    outline = "".join("A" if each.isupper() else "s" if each == "s" or each.isdigit() else "a" for each in word)
    breaks = [match.start() for match in _CAMEL_BREAK.finditer(outline)]
    return [word, *(word[start:end] for start, end in pairwise([0, *breaks, len(word)]))] if breaks else [word]


def _likely_words(unspaced: str) -> Iterator[str]:
    """With no dictionary to find the words, each pair of characters stands for one. So does a Han character."""
    yield from map("".join, pairwise(unspaced))
    yield from unspaced if len(unspaced) == 1 else _HAN_CHARACTER.findall(unspaced)


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    # A stemmer holds the word that it works on, so threads cannot share one.
    return str(snowballstemmer.stemmer(_LANGUAGES.get(script, "english")).stemWord(word))
