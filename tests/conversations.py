"""Seeded text that compresses about as prose does, and the requests of an agent that writes it."""

import random

import orjson

_LETTERS = "eeeeetttaaaoooiiinnnsshhrrddllcumwfgypbvk"
_spelling = random.Random(0)
_WORDS = ["".join(_spelling.choices(_LETTERS, k=_spelling.randint(2, 9))) for _ in range(3000)]
_WEIGHTS = [1 / rank for rank in range(1, len(_WORDS) + 1)]


def prose(rng, size):
    return " ".join(rng.choices(_WORDS, _WEIGHTS, k=size // 3))[:size]


def conversation(turns, *, seed=0, stamped=False):
    """Each turn's params. `stamped` puts a time that changes into the middle of the system prompt."""
    rng = random.Random(seed)
    opening, closing = prose(rng, 4000), prose(rng, 4000)
    tools = [{"description": prose(rng, 500), "name": f"tool{n}"} for n in range(8)]
    history = []
    for turn in range(turns):
        system = {"content": f"{opening} It is {turn if stamped else 0}. {closing}", "role": "system"}
        history.append({"content": prose(rng, 1500), "role": "user"})
        yield orjson.dumps({"messages": [system, *history], "model": "acme/small", "tools": tools})
        history.append({"content": prose(rng, 400), "role": "assistant"})
