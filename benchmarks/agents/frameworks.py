"""Agents on five frameworks, for which Runic has no preset, and the script that their model follows."""

import json
import re
from pathlib import Path

from benchmarks.agents.programs import Launch, Program
from benchmarks.agents.streams import Json, Turn
from benchmarks.agents.workspace import DUMMY_KEY, Workspace

EXAMPLES = Path(__file__).with_name("examples")
PARTS = ("parser", "lexer", "printer")
TURNS = 4 * len(PARTS) + 1
TURNS_BEFORE_THE_SECOND_CHECK = 7


def _script(workspace: Workspace, request: Json) -> Turn:
    """Take four steps for each part, with the ids and paths that the tools' results gave."""
    text = json.dumps(request.get("messages") or request["input"])
    jobs = re.findall(r"Started job (\S+) for \w+ in (\S+) at", text)
    part, step = divmod(len(re.findall(r"Started job |Wrote \d|Checked \d|Finished job ", text)), 4)
    if part == len(PARTS):
        answer = " ".join(f"Job {job} built {folder}/main.c." for job, folder in jobs)
        ends_by_tool = "final_answer" in json.dumps(request["tools"])
        return Turn("That is all.", "final_answer", {"answer": answer}) if ends_by_tool else Turn(answer)
    if step == 0:
        return Turn(f"Next is the {PARTS[part]}.", "start_job", {"name": PARTS[part]})
    job, folder = jobs[-1]
    return [
        Turn(f"I will work in {folder}.", "write_file", {"path": f"{folder}/main.c", "text": f"// {job}"}),
        Turn("I will check it.", "check_job", {"job_id": job}),
        Turn(f"Job {job} can end.", "finish_job", {"job_id": job}),
    ][step - 1]


def is_right(output: str) -> bool:
    """Check that an agent's files and answer hold the ids and folders of its own run, and no others."""
    report = json.loads(output.splitlines()[-1])
    made = [(job, path, text) for job, files in report["files"].items() for path, text in files]
    return (
        len(made) == len(PARTS)
        and all(text == f"// {job}" for job, _, text in made)
        and report["answer"].endswith(" ".join(f"Job {job} built {path}." for job, path, _ in made))
    )


def _framework(name: str, file: str, *packages: str) -> Program:
    def launch(origin: str) -> Launch:
        return Launch([str(EXAMPLES / file)], {"OPENAI_API_KEY": DUMMY_KEY})

    command, installer = ("python", "pip") if file.endswith(".py") else ("node", "npm")
    return Program(name, command, installer, packages, launch, _script)


FRAMEWORKS = {
    program.name: program
    for program in (
        _framework("pydantic-ai", "with_pydantic_ai.py", "pydantic-ai-slim[openai]==2.85.0"),
        _framework("openai-agents", "with_openai_agents.py", "openai-agents==0.30.0"),
        _framework("langgraph", "with_langgraph.py", "langgraph==1.3.6", "langchain-openai==1.8.11"),
        _framework("smolagents", "with_smolagents.py", "smolagents[openai]==1.26.0"),
        _framework("ai-sdk", "with_ai_sdk.cjs", "ai@6.0.347", "@ai-sdk/openai@3.0.141", "zod@4.6.7"),
    )
}
