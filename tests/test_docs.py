"""The docs name all that a user can meet, show only what exists, and link to what is there."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest

from proxy import limits, presets
from proxy.admin.router import all_routes
from proxy.billing.settler import MAX_WAITING
from proxy.cli.main import runic
from proxy.decision.controls import CONTROL_HEADERS
from proxy.decision.policy import Reason
from proxy.decision.rules.shaping import MAX_MATCHES, MAX_NAMES
from proxy.decision.signature import canonical, sign
from proxy.dialects import DIALECTS
from proxy.http.headers import RESULT_HEADERS
from proxy.limits import KIB, MIB
from proxy.observe.activity import Activity
from proxy.observe.metrics import Metrics
from proxy.reports.fields import EVENT_FIELDS
from proxy.reports.summary import Summary
from proxy.run.environment import SDK_OF
from storage.records import MAX_COST_NANO_USD, MAX_TOKENS, NANO_PER_USD, Grouping, Outcome

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
README = ROOT / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))
RUNIC = click.Group(commands={name: runic.get_command(None, name) for name in runic.list_commands(None)})
EVERY_PAGE = pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def code_words(page):
    return re.findall(r"`([^`]+)`", prose(page))


def commands(command=RUNIC, name="runic"):
    if not hasattr(command, "commands"):
        return [name]
    return [leaf for word, child in command.commands.items() for leaf in commands(child, f"{name} {word}")]


def flags(command):
    names = [name for option in command.params for name in (*option.opts, *option.secondary_opts)]
    return [name for name in names if name.startswith("-")]


def metrics():
    exposition = Metrics(Activity()).exposition()[0].decode()
    typed = re.findall(r"^# TYPE (\S+)", exposition, re.MULTILINE)
    return [name for name in typed if not name.endswith("_created")]


NAMES = {
    "flags": ("reference/settings.md", flags(RUNIC.commands["serve"]) + flags(RUNIC.commands["run"])),
    "commands": ("reference/settings.md", commands()),
    "base URL variables": ("reference/settings.md", SDK_OF),
    "headers": ("reference/headers.md", [*CONTROL_HEADERS, *RESULT_HEADERS]),
    "reasons": ("reference/headers.md", list(Reason)),
    "outcomes": ("reference/matching.md", list(Outcome)),
    "routes": ("reference/routes.md", [*DIALECTS, *(route.path for route in all_routes())]),
    "event fields": ("reference/routes.md", [field.name for field in EVENT_FIELDS]),
    "summary fields": ("reference/routes.md", [*Summary({}, Grouping.DAY).json(), *Grouping]),
    "presets": ("reruns.md", [file.stem for file in Path(presets.__file__).parent.glob("*.toml")]),
    "metrics": ("service.md", metrics()),
    "layers": ("architecture.md", [path.stem for path in (ROOT / "proxy").glob("[a-z]*")]),
}


@pytest.mark.parametrize("kind", NAMES)
def test_every_name_is_on_its_page(kind):
    page, names = NAMES[kind]
    assert names
    assert set(names) - set(code_words(DOCS / page)) == set(), f"docs/{page} lacks these {kind}"


@pytest.mark.parametrize("command", ["serve", "run"])
def test_each_flag_is_also_a_variable_of_the_same_name(command):
    for option in (each for each in RUNIC.commands[command].params if isinstance(each, click.Option)):
        assert option.envvar == "RUNIC_" + option.opts[0].removeprefix("--").replace("-", "_").upper()


def test_the_docs_and_the_code_have_the_same_runic_headers():
    def named_in(files):
        text = "\n".join(file.read_text("utf-8") for file in files)
        return set(re.findall(r"X-Runic(?:-[A-Z][a-z]+)+", text))

    assert named_in([README, *PAGES]) == named_in((ROOT / "proxy").rglob("*.py")) | set(CONTROL_HEADERS)


def test_the_table_of_limits_has_the_values_in_force():
    values = re.findall(r"^\| .+? \| (\d.*?) \|", prose(DOCS / "reference/limits.md"), re.MULTILINE)
    assert values == [
        f"{limits.MAX_BODY_BYTES // MIB} MiB",
        f"{limits.MAX_JSON_VALUES:,}",
        f"{limits.MAX_JSON_DEPTH} levels",
        f"{limits.MAX_HEADER_BYTES // KIB} KiB",
        f"{limits.MAX_NAME_BYTES} bytes",
        f"{limits.MAX_SAMPLE:,}",
        f"{limits.MAX_IGNORED_POINTERS}",
        f"{limits.MAX_PATTERNS}, of {limits.MAX_PATTERN_BYTES:,} bytes each",
        f"{MAX_MATCHES:,}, or {MAX_NAMES:,} names",
        f"{limits.MAX_ENTRY_BYTES // MIB} MiB",
        f"{limits.MAX_VECTOR_BATCH_BYTES // MIB} MiB",
        f"{MAX_TOKENS:,} tokens, or ${MAX_COST_NANO_USD // NANO_PER_USD:,}",
        f"{limits.UPSTREAM_CONNECT_S:g} s",
        f"{limits.UPSTREAM_SILENCE_S / 60:g} minutes",
        f"{limits.CALLER_SILENCE_S / 60:g} minutes",
        f"{limits.MAX_CALLS:,}",
        f"{limits.MAX_BUFFERED_BYTES / MIB / KIB:g} GiB",
        f"{limits.MAX_QUEUED_EVENTS:,} events or {limits.MAX_QUEUED_BYTES // MIB} MiB",
        f"{MAX_WAITING:,}",
        f"{limits.MAX_PAGE_SIZE:,}",
    ]


@EVERY_PAGE
def test_the_commands_shown_and_their_flags_exist(page):
    lines = [line for snippet in snippets(page, "(?:sh|console)") for line in snippet.splitlines()]
    for shown in re.findall(r"(?:^|\$ )runic ([a-z].*)", "\n".join(lines + code_words(page)), re.MULTILINE):
        command, words = RUNIC, shlex.split(shown.partition(" -- ")[0], comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= set(flags(command)), shown


@EVERY_PAGE
def test_the_make_targets_shown_exist(page):
    shown = re.findall(
        r"(?:^|`)make ([a-z-]+)", "\n".join([prose(page), *snippets(page, "sh")]), re.MULTILINE
    )
    assert set(shown) <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@EVERY_PAGE
def test_relative_links_lead_to_a_file_and_a_heading(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {ROOT / link for link in links(README)} == set()


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_signature_snippet_prints_what_the_proxy_computes():
    (snippet,) = snippets(DOCS / "reference/matching.md", "js")
    printed = subprocess.check_output(["node", "--input-type=module"], input=snippet, text=True, timeout=60)
    body = {"model": "openai/gpt-4o-mini", "messages": [{"role": "user", "content": "Say hello."}]}
    assert printed.strip() == sign("greet", canonical(body))
    assert f"// {printed}" in snippet
