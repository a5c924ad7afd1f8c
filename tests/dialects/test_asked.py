import pytest

from proxy.dialects import DIALECTS, dialect_for

FILES = {"type": "openrouter:files"}


@pytest.mark.parametrize("route", [route for route in DIALECTS if route != "generateContent"])
@pytest.mark.parametrize(
    ("body", "side_effects"),
    [
        ({"mcp_servers": [{"name": "files"}]}, True),
        ({"background": True}, True),
        ({"tools": [{"type": "function"}, {"type": "mcp"}]}, True),
        ({"tools": [{"type": "openrouter:datetime"}]}, True),
        ({"conversation": "c"}, True),
        ({"conversation": {"id": "c"}}, True),
        ({"container": "c"}, True),
        *(
            ({"tools": [{"type": kind}]}, True)
            for kind in ("shell", "local_shell", "code_interpreter", "code_execution_20250825", "MCP")
        ),
        ({"tools": [{"type": "openrouter:subagent", "parameters": {"tools": [FILES]}}]}, True),
        ({"tools": [{"type": "namespace", "tools": [{"type": "namespace", "tools": [FILES]}]}]}, True),
        ({"plugins": [{"id": "fusion", "tools": [FILES]}]}, True),
        ({"additional_tools": [FILES]}, True),
        ({"conversation": None, "container": None}, False),
        ({"tools": [{"type": "function", "parameters": {"default": {"tools": [FILES]}}}]}, False),
        ({"tools": [{"name": "shell", "input_schema": {"properties": {"tool": FILES}}}]}, False),
        ({"messages": [{"content": [{"type": "tool_use", "input": {"tools": [FILES]}}]}]}, False),
        ({"mcp_servers": [], "background": False, "tools": None}, False),
        ({"mcp_servers": None}, False),
        ({"tools": [{"name": "mcp"}, {"type": "function", "function": {"name": "openrouter:bash"}}]}, False),
        ({"tools": [{"type": "openrouter:web_search"}, {"type": "bash_20250124"}]}, False),
        ({"tools": ["mcp", {"type": ["mcp"]}], "response_format": {"type": []}, "text": 1}, False),
    ],
)
def test_side_effects(route, body, side_effects):
    assert DIALECTS[route].traits(body).side_effects is side_effects


@pytest.mark.parametrize(("tool", "side_effects"), [(FILES, True), ({"type": "function"}, False)])
def test_an_item_of_a_conversation_can_offer_tools(tool, side_effects):
    body = {"input": ["Hi", {"type": "additional_tools", "tools": [tool]}]}
    assert DIALECTS["responses"].traits(body).side_effects is side_effects


@pytest.mark.parametrize("kind", ["json_object", "json_schema", "text"])
def test_each_api_has_its_own_way_to_ask_for_json(kind):
    for body, routes in [
        ({"response_format": {"type": kind}}, {"chat/completions", "completions"}),
        ({"text": {"format": {"type": kind}}}, {"responses"}),
        ({"output_config": {"format": {"type": kind}}}, {"messages"}),
        ({"output_format": {"type": kind}}, {"messages"}),
    ]:
        asking = {route for route, dialect in DIALECTS.items() if dialect.traits(body).structure.wants_json}
        assert asking == (set() if kind == "text" else routes)


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("messages", "messages"),
        ("v1/messages", "messages"),
        ("openai/deployments/small/chat/completions", "chat/completions"),
        ("v1beta/openai/embeddings", "embeddings"),
        ("v1/threads/thread_1/messages", None),
        ("v1/messages/batches", None),
        ("presets/mine/chat/completions", None),
    ],
)
def test_a_dialect_matches_its_own_paths(path, route):
    assert dialect_for(path) is DIALECTS.get(route)
