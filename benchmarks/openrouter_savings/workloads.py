"""The workloads. How much each can save is set here, by how often it repeats itself."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.openrouter_savings import prompts
from benchmarks.openrouter_savings.client import Client, Message
from benchmarks.openrouter_savings.errors import NoEmbeddingsError

BURST_CALLERS = 12
BATCH_INPUTS = 16


class Workload(NamedTuple):
    intent: str
    description: str
    requests: int
    run: Callable[[Client], Awaitable[None]]
    headers: Mapping[str, str] = {}


def _chat(system: str, user: str) -> list[Message]:
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


async def _pull_requests(client: Client) -> None:
    system = "Summarize this pull request for a reviewer in two sentences, and name its main risk."
    for number in prompts.PULL_REQUEST_EVENTS:
        await client.ask(_chat(system, prompts.PULL_REQUESTS[number]), max_tokens=64)


async def _converse(client: Client, messages: list[Message], observations: Sequence[str]) -> None:
    """Each step quotes the model's earlier answers, so a second run hits only if those replay exactly."""
    for observation in observations:
        step = await client.ask(messages, max_tokens=40, stream=True)
        messages.append({"role": "assistant", "content": step.strip() or "Continue."})
        messages.append({"role": "user", "content": observation})


async def _agent(client: Client) -> None:
    system = "You are a coding agent. After each observation, state your next step in one sentence."
    for steps in (prompts.AGENT_STEPS_BEFORE_CRASH, len(prompts.AGENT_OBSERVATIONS)):
        await _converse(client, _chat(system, prompts.AGENT_TASK), prompts.AGENT_OBSERVATIONS[:steps])


async def _rerun(client: Client) -> None:
    for run in prompts.RERUN_RUNS:
        messages = _chat(prompts.RERUN_SYSTEM.format(**run), prompts.RERUN_TASK)
        await _converse(client, messages, [text.format(**run) for text in prompts.RERUN_OBSERVATIONS])


_BATCHES = [
    chunks[start : start + BATCH_INPUTS]
    for chunks in (prompts.CHUNKS, prompts.CHUNKS_EDITED)
    for start in range(0, len(chunks), BATCH_INPUTS)
]


async def _reindex(client: Client) -> None:
    for batch in _BATCHES:
        exchange = await client.embed(batch)
        if batch is _BATCHES[0] and not (exchange.answer.vectors and exchange.answer.tokens):
            raise NoEmbeddingsError(exchange.status)


async def _eval(client: Client) -> None:
    system = "Label the support ticket as billing, bug, feature or account. Answer with the label alone."
    for case in (*prompts.EVAL_CASES, *prompts.EVAL_CASES_EDITED):
        await client.ask(_chat(system, case), max_tokens=16)


async def _burst(client: Client) -> None:
    messages = _chat("Write a short status page update from these notes.", prompts.STATUS_NOTES)
    await client.ask(messages, max_tokens=64, stream=True, callers=BURST_CALLERS)
    # The latecomer shows whether the shared answer was stored, which decides if sharing it was a saving.
    await client.ask(messages, max_tokens=64, stream=True)


async def _control(client: Client) -> None:
    # The prompts are one or two digits apart, which a cache that matched loosely would take for repeats.
    for number in prompts.ORDER_NUMBERS:
        messages = _chat("You write one-line notices for a shop.", f"Say that order {number} has shipped.")
        await client.ask(messages, max_tokens=24, stream=number % 2 == 0)


CONTROL = Workload("control", "similar prompts, none repeated", len(prompts.ORDER_NUMBERS), _control)
_RERUN_REQUESTS = len(prompts.RERUN_RUNS) * len(prompts.RERUN_OBSERVATIONS)
UNDER_RULES = Workload(
    "rerun-rules",
    "the same, with a rename, a mask and a preset",
    _RERUN_REQUESTS,
    _rerun,
    prompts.RERUN_RULES,
)
PER_INPUT = Workload(
    "reindex-input", "the same, input by input", len(_BATCHES), _reindex, {"X-Runic-Embeddings": "per-input"}
)
WORKLOADS = (
    Workload(
        "pr-summaries",
        f"{len(prompts.PULL_REQUESTS)} pull requests summarized on every CI run",
        len(prompts.PULL_REQUEST_EVENTS),
        _pull_requests,
    ),
    Workload(
        "agent-resume",
        f"an agent crashes after {prompts.AGENT_STEPS_BEFORE_CRASH} steps and starts again",
        prompts.AGENT_STEPS_BEFORE_CRASH + len(prompts.AGENT_OBSERVATIONS),
        _agent,
    ),
    Workload(
        "eval-rerun",
        "an eval is run again after a few cases are edited",
        len(prompts.EVAL_CASES) + len(prompts.EVAL_CASES_EDITED),
        _eval,
    ),
    Workload("burst", f"{BURST_CALLERS} callers ask at once, and one asks late", BURST_CALLERS + 1, _burst),
    Workload("rerun", "an agent runs again a day later, in another folder", _RERUN_REQUESTS, _rerun),
    UNDER_RULES,
    Workload(
        "reindex",
        f"{len(prompts.CHUNKS)} chunks, then again with two edited and one added",
        len(_BATCHES),
        _reindex,
    ),
    PER_INPUT,
    CONTROL,
)
