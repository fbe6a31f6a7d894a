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


async def windows(length: int) -> AsyncIterator[slice]:
    """Yields the slices that cover a list of this length."""
    for start in range(0, length, SLICE_LENGTH):
        if length >= _MIN_LENGTH_TO_PAUSE:
            await pause()
        yield slice(start, start + SLICE_LENGTH)


async def in_slices(items: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    async for window in windows(len(items)):
        yield items[window]


async def map_slices(function: Callable[..., Iterable[R]], *lists: Sequence[Any]) -> list[R]:
    """Calls `function` with the same slice of each list, and joins what it returns."""
    results: list[R] = []
    async for window in windows(len(lists[0])):
        results += function(*(items[window] for items in lists))
    return results


async def gather(items: Sequence[T], indexes: Sequence[int]) -> Sequence[T]:
    """The items at these indexes."""
    if indexes == range(len(items)):
        return items
    return await map_slices(lambda part: [items[index] for index in part], indexes)
