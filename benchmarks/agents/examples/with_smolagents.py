"""An agent on smolagents, which sends tool calls and their results back as plain text."""

import jobs
from smolagents import OpenAIModel, ToolCallingAgent, tool

agent = ToolCallingAgent(
    list(map(tool, jobs.TOOLS)),
    OpenAIModel(jobs.MODEL),
    instructions=jobs.INSTRUCTIONS,
    stream_outputs=jobs.STREAMED,
    verbosity_level=-1,
)
jobs.report(agent.run(jobs.TASK))
