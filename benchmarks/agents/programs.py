"""The programs: how each is installed and started, and what the model tells it to do."""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.agents.streams import Json, Turn
from benchmarks.agents.workspace import DUMMY_KEY, RIGHT, TASK, TEST_COMMAND, WRONG, Workspace

_EVAL = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import model_graded_fact, model_graded_qa

samples = [Sample(input=f"What is {n} + {n}?", target=str(2 * n)) for n in range(10)]
task = Task(dataset=samples, scorer=[model_graded_qa(include_history=True), model_graded_fact()])
(log,) = eval(task, model="openrouter/acme/coder", display="none")
assert log.status == "success", log.error
print([[score.value for score in sample.scores.values()] for sample in log.samples])
"""


class Launch(NamedTuple):
    """How to start a program so that it calls the proxy, and nothing else."""

    arguments: list[str]
    environment: dict[str, str]
    home_files: dict[str, str] = {}  # noqa: RUF012
    typed: str = ""
    """Its standard input."""


class Program(NamedTuple):
    """A real program, under the name of its preset if it has one."""

    name: str
    command: str
    installer: str
    packages: tuple[str, ...]
    launch: Callable[[str], Launch]
    """Given the proxy's origin."""
    script: Callable[[Workspace, Json], Turn]


def _following(steps: Callable[[Path], list[Turn]], workspace: Workspace, request: Json) -> Turn:
    """The step after those that the conversation holds. A request without tools asks for a title."""
    if not request.get("tools"):
        return Turn("A bug in calc.py")
    done = sum(turn.get("role") == "assistant" for turn in request.get("messages") or request["input"])
    return [*steps(workspace.source), Turn(f"I changed {workspace.source}.")][done]


def _five_steps(read: Turn, edit: Turn, shell: Callable[[str], Turn]) -> list[Turn]:
    return [read, shell("ls -l"), shell(TEST_COMMAND), edit, shell(TEST_COMMAND)]


def _claude_steps(file: Path) -> list[Turn]:
    return _five_steps(
        Turn(f"I will read {file}.", "Read", {"file_path": str(file)}),
        Turn("Here is the fix.", "Edit", {"file_path": str(file), "old_string": WRONG, "new_string": RIGHT}),
        lambda command: Turn("I will run this.", "Bash", {"command": command}),
    )


def _claude_launch(origin: str) -> Launch:
    return Launch(
        ["-p", TASK, "--allowedTools", "Read,Edit,Bash", "--permission-mode", "acceptEdits"],
        {
            "ANTHROPIC_BASE_URL": f"{origin}/api",
            "ANTHROPIC_AUTH_TOKEN": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    )


def _codex_steps(file: Path) -> list[Turn]:
    def shell(command: str) -> Turn:
        arguments = {"cmd": command, "workdir": str(file.parent), "login": False, "yield_time_ms": 30_000}
        return Turn("I will run this.", "exec_command", arguments)

    return _five_steps(shell(f"cat '{file}'"), shell(f"perl -pi -e 's/{WRONG}/{RIGHT}/' '{file}'"), shell)


def _codex_launch(origin: str) -> Launch:
    config = f"""
        model = "openai/gpt-5"
        model_provider = "runic"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        features.plugins = false

        [model_providers.runic]
        name = "Runic"
        base_url = "{origin}/api/v1"
        env_key = "OPENROUTER_API_KEY"
    """
    return Launch(["exec", "--sandbox", "workspace-write", TASK], {}, {".codex/config.toml": config})


def _opencode_steps(file: Path) -> list[Turn]:
    return _five_steps(
        Turn(f"I will read {file}.", "read", {"filePath": str(file)}),
        Turn("Here is the fix.", "edit", {"filePath": str(file), "oldString": WRONG, "newString": RIGHT}),
        lambda command: Turn("I will run this.", "bash", {"command": command, "description": "Run it"}),
    )


def _opencode_launch(origin: str) -> Launch:
    provider = {"options": {"baseURL": "{env:OPENROUTER_BASE_URL}"}, "models": {"acme/coder": {}}}
    config = {"provider": {"openrouter": provider}, "share": "disabled"}
    return Launch(
        ["run", "--model", "openrouter/acme/coder", TASK],
        {
            "OPENROUTER_BASE_URL": f"{origin}/api/v1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        },
        {".config/opencode/opencode.json": json.dumps(config)},
    )


def _aider_script(workspace: Workspace, request: Json) -> Turn:
    """Aider has no tools: it applies the edits in an answer, and then asks for a commit message."""
    if len(request["messages"]) <= 2:
        return Turn("Add, and do not subtract")
    if TASK not in request["messages"][-1]["content"]:
        return Turn("I have read it.")
    edit = f"<<<<<<< SEARCH\n    return {WRONG}\n=======\n    return {RIGHT}\n>>>>>>> REPLACE"
    return Turn(f"Here is the fix.\n\ncalc.py\n```python\n{edit}\n```\n")


def _aider_launch(origin: str) -> Launch:
    model = "openrouter/acme/coder"
    flags = "--no-analytics --no-check-update --no-show-release-notes --no-fancy-input --yes-always"
    facts = {model: {"litellm_provider": "openrouter", "max_input_tokens": 100_000}}
    test = f"/run {TEST_COMMAND}"
    return Launch(
        [*flags.split(), "--model", model, "--edit-format", "diff", "calc.py"],
        {"OPENROUTER_API_BASE": f"{origin}/api/v1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        {".aider.model.metadata.json": json.dumps(facts)},
        "\n".join(("Read it.", "/run ls -l", "What is here?", test, TASK, test, "Is it done?", "/exit\n")),
    )


def _inspect_script(workspace: Workspace, request: Json) -> Turn:
    """A grader asked twice would seldom give every grade again."""
    return Turn(f"GRADE: {random.choice('CI')}" if "GRADE" in json.dumps(request) else "It is four.")


def _inspect_launch(origin: str) -> Launch:
    return Launch(["-c", _EVAL], {"OPENROUTER_BASE_URL": f"{origin}/api/v1"})


INSPECT = Program(
    "inspect", "python", "pip", ("inspect_ai==0.3.298", "openai==3.76.1"), _inspect_launch, _inspect_script
)
_AGENTS = (
    Program(
        "claude-code",
        "claude",
        "npm",
        ("@anthropic-ai/claude-code@2.1.358",),
        _claude_launch,
        partial(_following, _claude_steps),
    ),
    Program(
        "codex", "codex", "npm", ("@openai/codex@0.177.3",), _codex_launch, partial(_following, _codex_steps)
    ),
    Program(
        "opencode",
        "opencode",
        "npm",
        ("opencode-ai@1.19.5",),
        _opencode_launch,
        partial(_following, _opencode_steps),
    ),
    Program("aider", "aider", "pip", ("aider-chat==0.86.2",), _aider_launch, _aider_script),
)
PROGRAMS = {program.name: program for program in (*_AGENTS, INSPECT)}
