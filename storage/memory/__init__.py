"""A store that lasts as long as the process. Also the plain statement of what the SQL must compute."""

from storage.memory.store import MemoryStore

__all__ = ["MemoryStore"]
