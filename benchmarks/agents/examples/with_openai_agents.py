"""An agent on openai-agents, which uses the Responses API."""

import asyncio

import jobs
from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI


async def main() -> None:
    set_tracing_disabled(True)
    model = OpenAIResponsesModel(jobs.MODEL, AsyncOpenAI())
    tools = list(map(function_tool, jobs.TOOLS))
    agent = Agent(name="Builder", instructions=jobs.INSTRUCTIONS, model=model, tools=tools)
    if jobs.STREAMED:
        result = Runner.run_streamed(agent, jobs.TASK, max_turns=20)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, jobs.TASK, max_turns=20)
    jobs.report(result.final_output)


asyncio.run(main())
