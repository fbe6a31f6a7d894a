"""Chooses the hits of one or more searches: the best that the caller may call, and no weak ones."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...routes.operation import Operation
from ...routes.registry import Catalog
from ..catalog.definition import Definition
from ..context import CallContext
from ..listing import ToolLister
from .query import Query
from .ranking import Match, SearchIndex


class _Cutoff(NamedTuple):
    """Which of a search's hits are too weak to show."""

    # This many hits are shown, whatever their scores.
    always_kept: int
    # A later hit needs this share of the best score.
    share: float


_SINGLE_SEARCH = _Cutoff(always_kept=3, share=0.3)
_SEVERAL_SEARCHES = _Cutoff(always_kept=1, share=0.55)

# Each index is built at the first search, and is dropped with its catalog.
_indexes: WeakKeyDictionary[Catalog, SearchIndex] = WeakKeyDictionary()


class Selection(NamedTuple):
    """The hits of all the searches."""

    # Each search's best hit, then each one's second best, and so on.
    hits: list[Definition]
    # How many of the first hits are a search's best.
    best_count: int
    # The searches that found nothing.
    unmatched: list[Query]


async def select_hits(lister: ToolLister, context: CallContext, searches: Sequence[Query], limit: int) -> Selection:
    """Returns up to `limit` hits, and at least the best of each search. Guards run only until enough are allowed."""
    index, toolbox = _index_of(context.toolbox.catalog), context.toolbox
    rankings = [_with_safe_first(index.ranked(search)) for search in searches]
    ranked = await context.as_offered(list(filter(None, map(toolbox.for_operation, _take_turns(rankings)))))
    limit = max(limit, len(searches))
    found = await lister.allowed(context, ranked, limit)
    allowed = {definition.operation: definition for definition in found}
    unchecked = {tool.operation: tool for tool in ranked[ranked.index(found[-1]) + 1 :]} if len(found) == limit else {}

    chosen = []
    for search, ranking in zip(searches, rankings, strict=True):
        leaders = [match.operation for match in ranking if match.may_be_first]
        leaders = [operation for operation in leaders if operation in allowed or operation in unchecked]
        if leaders and leaders[0] not in allowed:
            # Guards refused this search's best matches, and other hits used up the limit.
            candidates = [allowed.get(operation) or unchecked[operation] for operation in leaders]
            allowed |= {tool.operation: tool for tool in await lister.allowed(context, candidates, 1)}
        matches = _with_safe_first([match for match in ranking if match.operation in allowed])
        chosen.append(_without_weak(matches, search, _SINGLE_SEARCH if len(searches) == 1 else _SEVERAL_SEARCHES))
    return Selection(
        hits=[allowed[operation] for operation in _take_turns(chosen)[:limit]],
        best_count=len({matches[0].operation for matches in chosen if matches}),
        unmatched=[search for search, matches in zip(searches, chosen, strict=True) if not matches],
    )


def _index_of(catalog: Catalog) -> SearchIndex:
    if catalog not in _indexes:
        _indexes[catalog] = SearchIndex(operation for _, operation in sorted(catalog.tools.items()))
    return _indexes[catalog]


def _with_safe_first(matches: list[Match]) -> list[Match]:
    """Moves the best match that may be first to the front. Returns no match if there is none."""
    for index, match in enumerate(matches):
        if match.may_be_first:
            return [match, *matches[:index], *matches[index + 1 :]]
    return []


def _without_weak(matches: list[Match], search: Query, cutoff: _Cutoff) -> list[Match]:
    # In a long search, each noun may need a tool of its own, which then has only a small part of the best score.
    share = min(cutoff.share, 2 / max(len(search.nouns), 1) ** 2)
    strong = [match for match in matches[cutoff.always_kept :] if match.score >= share * matches[0].score]
    return matches[: cutoff.always_kept] + strong


def _take_turns(rankings: Iterable[list[Match]]) -> list[Operation]:
    """Merges rankings: the first of each, then the second of each, and so on."""
    return list(dict.fromkeys(match.operation for match in chain(*zip_longest(*rankings)) if match))
