"""Splits text into words and stems, in any script. A tool's text and a query are read in the same way."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise

import snowballstemmer

from ...routes.vocabulary import STOP_WORDS

# Each script is stemmed as its most used language. Other scripts use English, which changes only Latin endings.
_LANGUAGES = {"ARABIC": "arabic", "CYRILLIC": "russian", "DEVANAGARI": "hindi", "GREEK": "greek", "TAMIL": "tamil"}
_HAN = "\u3400-\u9fff\U00020000-\U000323af"
# Scripts with no space between words (Thai, Lao, Burmese, Khmer, kana, Han), or before a particle (Hangul).
_UNSPACED = re.compile(f"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af{_HAN}]+)")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
# Marks that people often leave out: accents, and the vowel points of Hebrew and Arabic.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")
# Matches in a word's outline: A is a capital, s is "s" or a digit, a is anything else. "IDs" and "EC2" stay whole.
_CAMEL_BREAK = re.compile("(?<=[as])(?=A)|(?<=A)(?=As*a)")


def words_in(text: str) -> list[str]:
    """Splits text into words, without case or accents."""
    plain = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text)))
    runs = ("".join(run) for inside, run in groupby(plain, _is_in_word) if inside)
    return [word for run in runs for word in _words_of_run(run)]


def _is_in_word(character: str) -> bool:
    """Whether a character is part of a word. Unlike `\\w`, excludes "_" and includes Indic vowel signs."""
    return character.isalnum() or unicodedata.category(character) in ("Mn", "Mc")


@lru_cache(maxsize=4096)
def _words_of_run(run: str) -> tuple[str, ...]:
    pieces = _UNSPACED.split(run)
    spaced = [part.casefold() for piece in pieces[::2] if piece for part in _camel_parts(piece)]
    return (*spaced, *(word for piece in pieces[1::2] for word in _likely_words(piece)))


def _camel_parts(word: str) -> list[str]:
    """Splits a camelCase word. The whole word is kept too, so that "github" finds GitHub."""
    outline = "".join(map(_outline_letter, word))
    breaks = [match.start() for match in _CAMEL_BREAK.finditer(outline)]
    return [word, *(word[start:end] for start, end in pairwise([0, *breaks, len(word)]))] if breaks else [word]


def _outline_letter(character: str) -> str:
    if character.isupper():
        return "A"
    return "s" if character == "s" or character.isdigit() else "a"


def _likely_words(unspaced: str) -> Iterator[str]:
    """Yields each pair of characters, and each Han character, as a word, since there is no dictionary to split by."""
    yield from map("".join, pairwise(unspaced))
    yield from unspaced if len(unspaced) == 1 else _HAN_CHARACTER.findall(unspaced)


@lru_cache(maxsize=8192)
def stem_of(word: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    # A stemmer is not thread-safe, so each call makes its own.
    return str(snowballstemmer.stemmer(_LANGUAGES.get(script, "english")).stemWord(word))


def is_plural(word: str) -> bool:
    """Whether an English word looks like a plural. "status", "address" and "analysis" do not."""
    return re.fullmatch("[a-z]{2,}[^sui]s", word) is not None


def adds_words(text: str, known: str) -> bool:
    """Whether a text says anything that the `known` text, such as a name, does not."""
    words = set(words_in(text)) - STOP_WORDS
    return not set(map(stem_of, words)) <= set(map(stem_of, words_in(known)))
