"""The Model Context Protocol over standard input and output, by the official SDK."""

from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from llm_explainer.agents.toolbox import INSTRUCTIONS, Toolbox
from llm_explainer.core.errors import ExplainerError


def serve_over_stdio(toolbox: Toolbox) -> None:
    """Returns when the client leaves. Meanwhile the SDK sends whatever a classifier prints to standard error."""

    async def list_tools(_context: Any, _request: Any) -> types.ListToolsResult:
        tools = [types.Tool(name=t.name, description=t.description, input_schema=t.parameters) for t in toolbox.tools]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            call = partial(toolbox.call, request.name, request.arguments or {})
            text, is_error = await anyio.to_thread.run_sync(call, abandon_on_cancel=True), False
        except ExplainerError as error:
            text, is_error = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)

    async def run() -> None:
        handlers: Any = {"on_list_tools": list_tools, "on_call_tool": call_tool}
        server = Server("llm-explainer", version=version("llm-explainer"), instructions=INSTRUCTIONS, **handlers)
        async with stdio_server() as (reading, writing):
            try:
                await server.run(reading, writing, server.create_initialization_options())
            finally:
                toolbox.close()

    anyio.run(run)
