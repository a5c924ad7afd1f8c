import json

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from proxy.admin.access import Shows
from proxy.admin.openapi import JSON
from proxy.admin.parameters import PARAMETERS
from proxy.admin.router import all_routes
from proxy.decision.scope import token_digest
from storage.interfaces import StoreError
from storage.records import AccessToken
from tests import answers
from tests.client import KEY, question

ADMIN = "admin-secret"
TOKEN = "runic_0123456789"
UNKNOWN = "0" * 64
DECISION = {"intent": "plan", "params": {"id": 1}}
OPERATIONS = set(
    """getSummary getReport listEvents getBypassed listFailures listEntries deleteEntries getDecision
    deleteDecision listSuggestions explainMiss listRuns getRun endRun getStep diffRuns lookUpArtifact
    storeArtifact getViewer getHealth getMetrics getDescription getDashboard getDashboardFile""".split()  # noqa: SIM905
)


class Described:
    """Calls a route, and fails unless the reply is as the description says."""

    def __init__(self, proxy, document):
        self.proxy = proxy
        self.document = document
        self.seen = set()

    def check(self, value, schema):
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(value)

    async def __call__(self, route, status=200, *, tail="", body=None, key=KEY, headers=None, **query):
        method, path = route.split()
        operation = self.document["paths"][path][method.lower()]
        target = path.partition("{")[0] + tail
        reply = await self.proxy.send(method, target, body, key=key, headers=headers, params=query)
        assert reply.status == status, (route, reply.body)
        media_type = reply.headers["Content-Type"].partition(";")[0]
        schema = operation["responses"][str(status)]["content"][media_type]["schema"]
        value = reply.json if media_type == JSON else reply.body.decode()
        self.check(value, schema)
        if status == 200:
            self.seen.add((route, media_type))
            if body is not None:
                self.check(body, operation["requestBody"]["content"][JSON]["schema"])
        return value


@pytest.fixture
async def api(start_proxy):
    proxy = await start_proxy(admin_token=ADMIN, upstream_key="sk-team")
    return Described(proxy, (await proxy.get("/openapi.json", key=None)).json)


def walk(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk(item)


async def test_it_is_valid_and_its_schemas_are_closed(api):
    validate(api.document)
    records = [node for node in walk(api.document) if "properties" in node]
    assert records and all(record["additionalProperties"] is False for record in records)


async def test_it_has_every_route_with_its_parameters_and_no_other(api):
    described = {
        (method.upper(), path, tuple(p["name"] for p in operation["parameters"] if p["in"] == "query"))
        for path, methods in api.document["paths"].items()
        for method, operation in methods.items()
    }
    assert described == {(route.method, route.path, tuple(route.parameters)) for route in all_routes()}
    nodes = list(walk(api.document["paths"]))
    assert set(PARAMETERS) == {node["name"] for node in nodes if node.get("in") in ("path", "query")}
    # A generated client calls the routes by these, which come from the names of the handlers.
    assert {node["operationId"] for node in nodes if "operationId" in node and node["summary"]} == OPERATIONS


async def test_real_replies_match(api, upstream):
    proxy = api.proxy
    await proxy.service.store.tokens.add(AccessToken(token_digest(TOKEN.encode()), "robot", "acme", 0))
    first = await proxy.ask(question(user="a", top_k=1))
    await proxy.ask(question(user="b", top_k=1))
    last = await proxy.ask(question(user="c", seed=1, stream=True), session="other")
    await proxy.ask(question(user="a", top_k=1))
    await proxy.ask({"input": "No model"}, path="/v1/embeddings", key=TOKEN)
    upstream.reply(answers.chat(""))
    await proxy.ask(question("Empty?"))

    assert not (await api("POST /decisions/lookup", body=DECISION))["hit"]
    stored = await api("POST /decisions/store", body=DECISION | {"artifact": [1], "tokensSpent": 5})
    assert (await api("POST /decisions/lookup", body=DECISION))["hit"]

    for run, texts in (("first", ["Same?", "Old?"]), ("second", ["Same?", "New?", "More?"])):
        for text in texts:
            await proxy.ask(question(text), run=run)
    await api("PUT /runs/{name}", tail="second", body={"command": ["true"], "exitStatus": 0})
    assert (await api("GET /runs", limit=1))["next"]
    assert (await api("GET /runs/{name}", tail="second"))["calls"]
    assert (await api("GET /runs/{name}/steps/{step}", tail="second/steps/1"))["body"]
    assert (await api("GET /runs/{a}/diff/{b}", tail="first/diff/second"))["partings"]

    await api("GET /summary")
    assert await api("GET /summary", by="model", sort="hits", limit=1, format="csv")
    for by in PARAMETERS["by"].schema["enum"]:
        assert (await api("GET /summary", by=by, since="7d", key=ADMIN))["groups"]
    for order in PARAMETERS["order"].schema["enum"]:
        assert (await api("GET /ledger", order=order, limit=1))["next"]
    assert (await api("GET /ledger", q="empty", preview="true", kind="miss"))["searched"]
    assert (await api("GET /entries", q="hi"))["entries"]
    upstream.reply(answers.chat(""))
    await proxy.ask(cache="off")
    await api("GET /report")
    assert (await api("GET /bypassed"))["groups"]
    upstream.reply(b"{}", status=429)
    await proxy.ask(cache="off")
    await proxy.ask(key="runic_unknown")
    proxy.service.activity.flush()
    assert len((await api("GET /failures", key=ADMIN))["failures"]) == 2
    events = (await api("GET /ledger", key=ADMIN))["events"]
    assert [
        json.loads(line) for line in (await api("GET /ledger", format="jsonl", key=ADMIN)).splitlines()
    ] == events
    heading = (await api("GET /ledger", format="csv")).splitlines()[0].replace('"', "")
    assert heading.split(",") == api.document["components"]["schemas"]["Event"]["required"]

    assert (await api("GET /entries", limit=1))["next"]
    for entry in (await api("GET /entries", key=ADMIN))["entries"]:
        for route in ("GET /entries/{signature}", "GET /explain/{signature}"):
            await api(route, tail=entry["signature"], scope=entry["scope"], key=ADMIN)
    explanation = await api("GET /explain/{signature}", tail=last.signature)
    assert explanation["differences"] and explanation["other"]
    assert (await api("GET /explain"))["suggestions"]
    for signature in (first.signature, stored["signature"]):
        await api("DELETE /entries/{signature}", tail=signature)
    await api("DELETE /entries", all="true")

    for key in (KEY, TOKEN, ADMIN):
        await api("GET /whoami", key=key)
    for route in ("GET /healthz", "GET /metrics", "GET /openapi.json", "GET /"):
        await api(route, key=ADMIN)
    for name in ("main.js", "page.css", "icon.svg"):
        await api("GET /dashboard/{file}", tail=name)
    assert api.seen == {
        (f"{method.upper()} {path}", media_type)
        for path, methods in api.document["paths"].items()
        for method, operation in methods.items()
        for media_type in operation["responses"]["200"]["content"]
    }


async def test_real_errors_match(api):
    for route in all_routes():
        name, tail = f"{route.method} {route.path}", UNKNOWN if "{" in route.path else ""
        await api(name, 400, tail=tail, misspelt="1")
        needs_access = route.shows is not Shows.NOTHING
        await api(name, 401 if needs_access else 400, tail=tail, key=None, misspelt="1")
        assert bool(api.document["paths"][route.path][route.method.lower()]["security"]) == needs_access
        if route.path != "/healthz":
            await api(name, 403, tail=tail, headers={"Host": "elsewhere.example"})
        if tail and route.method == "GET":
            await api(name, 404, tail=tail)
        if route.method == "POST":
            await api(name, 400, body=b"[")
    await api("GET /metrics", 403)
    await api("DELETE /entries", 400)


async def test_replies_in_trouble_match(api, monkeypatch):
    async def fail(*_):
        raise StoreError("the disk is gone")

    service = api.proxy.service
    with monkeypatch.context() as patch:
        patch.setattr(service.store.ledger, "totals", fail)
        await api("GET /summary", 503)
        service.cache.health.fail("reach", "the disk is gone")
        assert (await api("GET /healthz"))["status"] == "degraded"
        patch.setattr(type(service.cache), "full", True)
        assert (await api("GET /healthz", 503))["status"] == "refusing"
        patch.setattr(service.admission, "draining", True)
        assert "error" in await api("GET /healthz", 503)
