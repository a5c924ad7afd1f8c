"""A cache bounded by bytes."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Lru(Generic[K, V]):
    """On every hit three of these are read, so `get` does as little as it can."""

    def __init__(self, capacity_bytes: int) -> None:
        self._capacity = capacity_bytes
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self.size = 0

    def get(self, key: K) -> V | None:
        item = self._items.get(key)
        if item is None:
            return None
        self._items.move_to_end(key)
        return item[0]

    def put(self, key: K, value: V, size: int) -> None:
        """An item that would push out a quarter of the rest is not kept."""
        self.drop(key)
        if size > self._capacity // 4:
            return
        self._items[key] = (value, size)
        self.size += size
        while self.size > self._capacity:
            self.size -= self._items.popitem(last=False)[1][1]

    def values(self) -> list[V]:
        return [value for value, _ in self._items.values()]

    def drop(self, key: K) -> None:
        if item := self._items.pop(key, None):
            self.size -= item[1]

    def clear(self) -> None:
        self._items.clear()
        self.size = 0
