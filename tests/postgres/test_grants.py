"""Hosts such as Supabase grant every new table to roles that the whole web can use."""

import asyncio
from pathlib import Path

import asyncpg
import pytest

from storage.records import Filter

USABLE = """
    SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND CASE
        WHEN relkind = 'S' THEN has_sequence_privilege('anon', oid, 'USAGE, SELECT, UPDATE')
        WHEN relkind <> 'i' THEN has_table_privilege('anon', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
    END"""


@pytest.mark.parametrize("sample", [None, "postgres-1", "postgres-2"])
@pytest.mark.parametrize("grantee", ["anon", "PUBLIC"])
async def test_other_roles_can_use_no_table(open_store, url, admin, sample, grantee):
    await admin.execute(
        f"""DO $$ BEGIN CREATE ROLE anon; EXCEPTION WHEN duplicate_object THEN END $$;
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO {grantee};
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO {grantee}"""
    )
    if sample:
        await admin.execute((Path(__file__).parent.parent / "formats" / f"{sample}.sql").read_text("utf-8"))
        await admin.execute("RESET ALL")
        assert len(await admin.fetch(USABLE)) > 9
    store, *_ = await asyncio.gather(*(open_store(url) for _ in range(3)))
    await admin.execute("CREATE TABLE of_another_program (a int)")
    await open_store(url)
    assert [name for (name,) in await admin.fetch(USABLE)] == ["of_another_program"]
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await admin.execute("SET ROLE anon; SELECT FROM entries")
    assert await store.entries.count(Filter()) >= bool(sample)
