"""Works through a long list in slices, and lets the event loop serve other callers between them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# This many single values take a few milliseconds at most.
SLICE_LENGTH = 4000
# A shorter slice takes less time than a turn of the event loop.
_MIN_LENGTH_TO_PAUSE = 200


async def pause() -> None:
    await asyncio.sleep(0)


async def in_slices(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    for start in range(0, len(items), SLICE_LENGTH):
        if len(items) >= _MIN_LENGTH_TO_PAUSE:
            await pause()
        yield items[start : start + SLICE_LENGTH]


async def map_slices(function: Callable[..., Iterable[R]], *lists: Sequence[Any]) -> list[R]:
    """Calls `function` with the same slice of each list, and joins what it returns."""
    results: list[R] = []
    async for part in in_slices(range(len(lists[0]))):
        results += function(*(items[part[0] : part[-1] + 1] for items in lists))
    return results


async def gather(items: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    """The items at these indexes."""
    if indexes == range(len(items)):
        return items
    return await map_slices(lambda part: map(items.__getitem__, part), indexes)
