"""An agent on pydantic-ai."""

import jobs
from pydantic_ai import Agent


async def drain(_, events):
    async for _ in events:
        pass


agent = Agent(f"openai-chat:{jobs.MODEL}", instructions=jobs.INSTRUCTIONS, tools=jobs.TOOLS)
jobs.report(agent.run_sync(jobs.TASK, event_stream_handler=drain if jobs.STREAMED else None).output)
