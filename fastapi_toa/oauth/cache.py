"""A bounded cache in which each entry has its own expiry."""

import threading
import time
from collections.abc import Hashable
from typing import Generic, TypeVar

from cachetools import TLRUCache

T = TypeVar("T")

MAX_ENTRIES = 4096


class ExpiringCache(Generic[T]):
    """A thread-safe cache that evicts the least recently used entry when it is full."""

    def __init__(self, size: int | None = None) -> None:
        self._entries: TLRUCache[Hashable, tuple[float, T]] = TLRUCache(
            size or MAX_ENTRIES, lambda key, entry, now: entry[0], time.time
        )
        # Without the lock, a race between two threads can stop the cache's clock permanently.
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            try:
                return self._entries[key][1]
            except KeyError:
                return None

    def put(self, key: Hashable, value: T, *, until: float) -> None:
        with self._lock:
            self._entries[key] = until, value

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
