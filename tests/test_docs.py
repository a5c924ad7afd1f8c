"""The docs name all that a user can meet, and their links lead somewhere."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from proxy.admin.router import all_routes
from proxy.cli.main import build
from proxy.decision.controls import CONTROL_HEADERS
from proxy.decision.policy import Reason
from proxy.decision.signature import canonical, sign
from proxy.dialects import DIALECTS
from proxy.http.headers import RESULT_HEADERS
from proxy.observe.activity import Activity
from proxy.observe.metrics import Metrics
from proxy.reports.events import FIELDS
from proxy.reports.summary import Summary
from storage.records import Grouping, Outcome

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = sorted(DOCS.glob("*.md"))
RUNIC = get_command(build())
SERVE = RUNIC.commands["serve"].params


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def commands(command, name):
    if not hasattr(command, "commands"):
        return [name]
    return [leaf for word, child in command.commands.items() for leaf in commands(child, f"{name} {word}")]


def metrics():
    typed = re.findall(
        r"^# TYPE (\S+)", Metrics(Activity(), calls=int, queued=int).exposition().decode(), re.MULTILINE
    )
    return [name for name in typed if not name.endswith("_created")]


NAMES = {
    "flags": ("settings.md", [flag for option in SERVE for flag in (*option.opts, *option.secondary_opts)]),
    "variables": ("settings.md", [option.envvar for option in SERVE]),
    "commands": ("settings.md", commands(RUNIC, "runic")),
    "request headers": ("controls.md", CONTROL_HEADERS),
    "response headers": ("caching.md", RESULT_HEADERS),
    "cached routes": ("caching.md", list(DIALECTS)),
    "reasons": ("caching.md", list(Reason)),
    "outcomes": ("caching.md", list(Outcome)),
    "own routes": ("access.md", [route.path for route in all_routes()]),
    "event fields": ("ledger.md", FIELDS),
    "summary fields": ("ledger.md", list(Summary({}, Grouping.DAY).json())),
    "metrics": ("monitoring.md", metrics()),
}


@pytest.mark.parametrize("kind", NAMES)
def test_every_name_is_in_a_table_on_its_page(kind):
    page, names = NAMES[kind]
    rows = "\n".join(line for line in prose(DOCS / page).splitlines() if line.startswith("|"))
    assert names
    assert set(names) - set(re.findall(r"`([^`]+)`", rows)) == set(), f"docs/{page} lacks these {kind}"


def test_the_docs_and_the_code_have_the_same_runic_headers():
    def named_in(files):
        text = "\n".join(file.read_text("utf-8") for file in files)
        return set(re.findall(r"X-Runic(?:-[A-Z][a-z]+)+", text))

    assert named_in([README, *PAGES]) == named_in((ROOT / "proxy").rglob("*.py")) | set(CONTROL_HEADERS)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\(docs/(.+?)\)", prose(README), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_signature_snippet_prints_what_the_proxy_computes():
    (snippet,) = re.findall(r"```js\n(.*?)```", (DOCS / "caching.md").read_text("utf-8"), re.DOTALL)
    printed = subprocess.check_output(["node", "--input-type=module"], input=snippet, text=True, timeout=60)
    body = {"model": "openai/gpt-4o-mini", "messages": [{"role": "user", "content": "Say hello."}]}
    assert printed.strip() == sign("greet", canonical(body))
    assert f"// {printed}" in snippet
