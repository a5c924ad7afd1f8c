import asyncio

from proxy.cache.health import SPILL, Health
from proxy.cache.lookup import AnswerFinder
from proxy.cache.outage import LateWrites
from storage.memory import MemoryStore
from storage.spill import Write
from tests.records import miss


async def test_nobody_waits_for_a_spill_file_that_has_failed(tmp_path):
    (tmp_path / "file").touch()
    store, health = MemoryStore(), Health()
    late = LateWrites(tmp_path / "file" / "spill-", store, AnswerFinder(store, health), health, None)
    first, second = asyncio.Future(), asyncio.Future()
    late.add([Write(miss())], [first])
    assert not first.done()
    assert not await late.save() and first.done() and SPILL in health.faults
    late.add([Write(miss())], [second])
    assert second.done()
