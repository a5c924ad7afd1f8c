class RunError(Exception):
    """The benchmark cannot go on. The message is one line that names the cause and the cure."""


class CapReachedError(Exception):
    """The next calls could take the spend past the cap, so they were not made."""


class NoEmbeddingsError(Exception):
    """The upstream gave no vectors with a token count. Many servers have only chat, so the run goes on."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the upstream gave no embeddings with usage for --embedding-model (HTTP {status})")
