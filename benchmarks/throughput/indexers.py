"""Embeds texts with LangChain, LlamaIndex or the OpenAI SDK, in an environment that has them.

Each line of its input is a job, as JSON. Each line of its output says how long one took, and what it got.
"""

import json
import sys
import time
import zlib
from array import array
from collections.abc import Callable
from importlib.metadata import version
from itertools import chain

import openai
from langchain_classic.embeddings import CacheBackedEmbeddings
from langchain_classic.storage import LocalFileStore
from langchain_openai import OpenAIEmbeddings
from llama_index.embeddings.openai import OpenAIEmbedding

MODEL = "text-embedding-3-small"
KEY = "sk-bench"

Embed = Callable[[list[str]], list[list[float]]]


def _client(name: str, base_url: str, folder: str) -> Embed:
    # Unless told not to, LangChain downloads a tokenizer and sends tokens.
    langchain = OpenAIEmbeddings(
        model=MODEL, base_url=base_url, api_key=KEY, check_embedding_ctx_length=False
    )
    sdk = openai.OpenAI(base_url=base_url, api_key=KEY)
    file_cache = CacheBackedEmbeddings.from_bytes_store(
        langchain, LocalFileStore(folder), key_encoder="sha256"
    )
    clients: dict[str, Embed] = {
        "LangChain": langchain.embed_documents,
        "LlamaIndex": OpenAIEmbedding(model=MODEL, api_base=base_url, api_key=KEY).get_text_embedding_batch,
        "CacheBackedEmbeddings": file_cache.embed_documents,
        "OpenAI SDK": lambda texts: [
            item.embedding for item in sdk.embeddings.create(model=MODEL, input=texts).data
        ],
    }
    return clients[name]


def main() -> None:
    packages = {"LangChain": "langchain-classic", "LlamaIndex": "llama-index-core"}
    print(json.dumps({name: version(package) for name, package in packages.items()}), flush=True)
    for line in sys.stdin:
        job = json.loads(line)
        embed = _client(job["client"], job["baseUrl"], job["folder"])
        started = time.perf_counter()
        vectors = embed(job["texts"])
        seconds = time.perf_counter() - started
        checksum = zlib.crc32(array("f", chain.from_iterable(vectors)))
        print(json.dumps({"seconds": seconds, "checksum": checksum}), flush=True)
        del vectors


if __name__ == "__main__":
    main()
