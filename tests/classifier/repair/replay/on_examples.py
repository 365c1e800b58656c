"""Run by test_examples.py with the frameworks' own interpreter: replays an example's runs, as it is and once fixed."""

import asyncio
import contextlib
import importlib
import json
import sys

import shop

from faultside_classifier._repair.replay import load_runs, replay

trace, example = sys.argv[1:]
asked = []
shop._Handler._send = lambda handler, *answer: asked.append(handler.path)


async def over_mcp(module, recorded, run):
    async with module.Client(module.stdio_client(module.SERVER)) as tools:
        listed = (await tools.list_tools()).tools
        definitions = [{"type": "function", "function": {"name": t.name, "parameters": t.input_schema}} for t in listed]
        with replay(recorded, run=run) as replayed, contextlib.suppress(Exception):
            await module.support(json.loads(recorded.agent.input.text)["request"], tools, definitions)
    return replayed


def summary(name, recorded, run=()):
    if example == "with_mcp":
        replayed = asyncio.run(over_mcp(importlib.import_module(name), recorded, run))
    else:
        with replay(recorded, run=run) as replayed:
            replayed.call(None if name == example else f"{name}.py:support")
    divergence = replayed.divergence and [replayed.divergence.kind, replayed.divergence.step]
    print(replayed.divergence, replayed.why_not_fixed(), replayed.notes, file=sys.stderr)
    return [divergence, replayed.verdict.fault_side]


runs = dict(zip(shop.REQUESTS, (run for run in load_runs(trace) if run.agent), strict=True))
with contextlib.redirect_stdout(sys.stderr):
    results = {name: summary(example, recorded) for name, recorded in runs.items()}
    results["named"] = summary(example, runs["hidden_error"], ["get_order"])
    results["fixed"] = summary("fixed", runs["hidden_error"], ["get_order"])
    results["fixed, healthy"] = summary("fixed", runs["healthy"], ["get_order"])
print(json.dumps({**results, "asked": asked}))
