"""Holds the most recently used values, within a number of bytes."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

RECENT_KEYS = 16_384

K = TypeVar("K")
V = TypeVar("V")


class Lru(Generic[K, V]):
    """A map that drops its least recently used values when their sizes add up to too much."""

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity = capacity_bytes
        self._items: OrderedDict[K, tuple[V, int, K]] = OrderedDict()
        self.size = 0

    def get(self, key: K) -> V | None:
        item = self._items.get(key)
        if item is None:
            return None
        self._items.move_to_end(item[2])  # The key that it holds is found without being compared again.
        return item[0]

    def put(self, key: K, value: V, size: int) -> None:
        """Keep a value, unless it would push out a quarter of the rest."""
        self.drop(key)
        if size > self._capacity // 4:
            return
        self._items[key] = (value, size, key)
        self.size += size
        while self.size > self._capacity:
            self.size -= self._items.popitem(last=False)[1][1]

    def values(self) -> list[V]:
        return [value for value, *_ in self._items.values()]

    def drop(self, key: K) -> None:
        if item := self._items.pop(key, None):
            self.size -= item[1]

    def clear(self) -> None:
        self._items.clear()
        self.size = 0


class RepeatDetector:
    """Tells which keys came before. A rerun asks for everything once, and keeping all that is wasted work."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()

    def is_repeat(self, key: Hashable) -> bool:
        if (number := hash(key)) in self._hashes:
            return True
        if len(self._hashes) >= RECENT_KEYS:
            self._hashes.clear()
        self._hashes.add(number)
        return False
