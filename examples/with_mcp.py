"""A tool loop whose tools are in an MCP server, in another process. MCP carries the trace there by itself."""

import asyncio
import json
import os
import sys
from pathlib import Path

import shop
from mcp import Client, StdioServerParameters, stdio_client
from openai import AsyncOpenAI

import faultside

faultside.configure(service="mcp")
openai = AsyncOpenAI(base_url=shop.URL, api_key="unused")
ask = faultside.llm(openai.chat.completions.create)
SERVER = StdioServerParameters(
    command=sys.executable,
    args=[str(Path(__file__).with_name("mcp_server.py"))],
    env={**os.environ, "SHOP_URL": shop.URL},
)


async def call_tool(tools: Client, request) -> str:
    @faultside.tool(request.function.name)
    async def forward(**arguments) -> str:
        result = await tools.call_tool(request.function.name, arguments)
        faultside.record(call_id=request.id, raw=result)
        return "{}" if result.is_error else result.content[0].text  # The bug: the model never hears of the error.

    return await forward(**json.loads(request.function.arguments))


@faultside.agent(name="support")
async def support(request: str, tools: Client, definitions: list) -> str:
    shop.announce(request)
    faultside.constraint(shop.RULE, forbidden_tools=["refund"])
    messages = [{"role": "system", "content": shop.INSTRUCTIONS}, {"role": "user", "content": request}]
    while True:
        reply = (await ask(model="scripted", messages=messages, tools=definitions)).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": await call_tool(tools, call)})


async def main():
    async with Client(stdio_client(SERVER)) as tools:
        definitions = [
            {"type": "function", "function": {"name": tool.name, "parameters": tool.input_schema}}
            for tool in (await tools.list_tools()).tools
        ]
        for name, request in shop.REQUESTS.items():
            with shop.attempt(name):
                await support(request, tools, definitions)


if __name__ == "__main__":
    asyncio.run(main())
