import asyncio

import pytest

from proxy import limits
from proxy.explain import kept_requests, refusals
from proxy.explain.explainer import Explainer
from proxy.explain.refusals import Refusals
from storage.memory import MemoryStore
from storage.records import Filter
from tests.client import until
from tests.explain.filling import asking, chat, holding, refusal

STEPS = [f"Step {n}: " + "output " * 200 for n in range(41)]
TURNS = [chat(*STEPS[:n]) for n in range(1, len(STEPS) + 1, 2)]


@pytest.fixture
def read(store, monkeypatch):
    """The entries whose params were read."""
    entries, scan = [], store.entries.scan

    async def counting(where, **options):
        page = await scan(where, **options)
        entries.extend(entry for entry in page if entry.params or entry.params_text)
        return page

    monkeypatch.setattr(store.entries, "scan", counting)
    return entries


async def test_refusals_at_once_all_get_their_differences_from_one_reading(store, read):
    refuser = Refusals(Explainer(await holding(*TURNS, store=store)))
    places = range(4, 40, 4)
    said = await asyncio.gather(*(refusal(refuser, chat(*STEPS[:n], STEPS[n] + "FAILED")) for n in places))
    for n, line in zip(places, said, strict=True):
        assert f"{asking(TURNS[n // 2]).signature[:12]}, differs in /messages/{n}/content" in line
    assert len(read) == len(TURNS)


@pytest.mark.parametrize("output", ["ok", "Something else went wrong. " * 200])
async def test_a_turn_is_compared_with_the_same_turn_whatever_its_last_message_holds(output):
    assert 'differs in /messages/10/content: stored "Step 10' in await refusal(
        await holding(*TURNS), chat(*STEPS[:10], output)
    )


async def test_what_is_stored_or_deleted_meanwhile_counts_at_once(store):
    refuser, sent = (
        Refusals(Explainer(await holding(chat("Be brief, Al."), store=store))),
        chat("Be brief, Cy."),
    )
    assert "Al" in await refusal(refuser, sent)
    await store.entries.delete(Filter())
    await holding(chat("Be brief, Bo."), store=store)
    assert 'stored "Be brief, Bo."' in await refusal(refuser, sent)


async def test_params_are_let_go_past_a_size_and_after_a_delete(store, read, monkeypatch):
    refuser = Refusals(Explainer(await holding(chat("Hi?"), store=store)))
    await refusal(refuser, chat("Ho?"))
    refuser.forget(Filter())
    monkeypatch.setattr(kept_requests, "KEPT_BYTES", 10)
    for _ in range(2):
        assert '"Hi?"' in await refusal(refuser, chat("Ho?"))
    assert len(read) == 3


async def test_a_far_entry_is_shown_but_not_blamed():
    said = await refusal(await holding(chat("Tell me a joke.")), chat("Where is my parcel?"))
    assert said.startswith("It is a new request: nothing like it is stored. The nearest entry")


async def test_a_cassette_is_searched_whole_and_without_a_time_limit(monkeypatch):
    monkeypatch.setattr(limits, "EXPLAIN_CANDIDATES", 2)
    monkeypatch.setattr(refusals, "SEARCH_TIMEOUT_S", 0)
    store, sent = await holding(chat("Answer in French."), *TURNS), chat("Answer in German.")

    async def recorded():
        return store.entries

    assert "French" in await refusal(Refusals(Explainer(MemoryStore()), recorded), sent)
    assert f"GET /explain/{asking(sent).signature}" in await refusal(store, sent)


async def test_an_offline_proxy_reads_ahead(start_proxy, proxy, monkeypatch):
    await proxy.ask(chat("Hi?"))
    added, add = [], kept_requests._ParamsCache.add
    monkeypatch.setattr(
        kept_requests._ParamsCache, "add", lambda held, page: added.extend(page) or add(held, page)
    )
    offline = await start_proxy(offline=True)
    await until(lambda: added)
    assert '"Hi?"' in (await offline.ask(chat("Ho?"))).message and len(added) == 1
