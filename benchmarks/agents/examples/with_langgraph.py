"""An agent on LangGraph."""

import jobs
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

model = ChatOpenAI(model=jobs.MODEL, streaming=jobs.STREAMED).bind_tools(jobs.TOOLS)


def ask(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([SystemMessage(jobs.INSTRUCTIONS), *state["messages"]])]}


graph = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode(jobs.TOOLS))
graph.add_edge(START, "ask").add_edge("tools", "ask").add_conditional_edges("ask", tools_condition)
state = graph.compile().invoke({"messages": [jobs.TASK]}, {"recursion_limit": 50})
jobs.report(state["messages"][-1].content)
