"""A coding agent's run at its real size: each turn reads 4 KB of source code, and each model call resends it all."""

import json
import os
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from faultside_collector._spans import Event, Span

TURN_BYTES = 4096
_SYSTEM = "You are a coding agent. Read the files that you need, then answer."
_REQUEST = "Find out why the import is slow."


@cache
def _source() -> str:
    """Python's own library, where `token = ...` and text that is not ASCII turn up as they do in anyone's code."""
    library = Path(sysconfig.get_path("stdlib"))
    files = [*sorted(library.glob("*.py")), *sorted(library.glob("[aehlu]*/*.py"))]
    return "".join(file.read_text(errors="replace") for file in files)


def page(turn: int) -> str:
    start = turn * TURN_BYTES % (len(_source()) - TURN_BYTES)
    return f"api_key = None\n{_source()[start : start + TURN_BYTES]}"


def _in_parts(message: dict) -> dict:
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    elif calls := message.get("tool_calls"):
        parts = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in calls]
    else:
        parts = [{"type": "text", "content": message["content"]}]
    return {"role": message["role"], "parts": parts}


class _GenAI:
    """OpenTelemetry's conventions: the history is one JSON text."""

    def __init__(self, window=None):
        self._window, self._encoded = window, []

    def shown(self, history, encode):
        self._encoded += (json.dumps(encode(each), ensure_ascii=False) for each in history[len(self._encoded) :])
        kept = self._encoded if not self._window else [*self._encoded[:2], *self._encoded[2:][-2 * self._window :]]
        return f"[{', '.join(kept)}]"

    def chat(self, history, reply):
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.input.messages": self.shown(history, _in_parts),
            "gen_ai.output.messages": json.dumps([_in_parts(reply)]),
            "gen_ai.usage.input_tokens": 500 * len(history),
            "gen_ai.usage.output_tokens": 40,
        }


class _OpenInference(_GenAI):
    """The history twice: as the request's JSON, and as a few attributes for each message."""

    def chat(self, history, reply):
        attributes = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o"}
        attributes["input.value"] = f'{{"messages": {self.shown(history, dict)}, "model": "gpt-4o"}}'
        for side, messages in (("input", history), ("output", [reply])):
            for place, message in enumerate(messages):
                flat = {key: value for key, value in message.items() if key != "tool_calls"}
                for call in message.get("tool_calls", ()):
                    flat["tool_calls.0.tool_call.id"] = call["id"]
                    flat |= {f"tool_calls.0.tool_call.function.{key}": each for key, each in call["function"].items()}
                attributes |= {f"llm.{side}_messages.{place}.message.{key}": value for key, value in flat.items()}
        return attributes


FORMS = {"genai": _GenAI, "window": lambda: _GenAI(window=100), "openinference": _OpenInference}


def long_run(turns: int, form: str = "genai", *, first_page: int = 0) -> Iterator[Span]:
    """Its last tool raises, and the run dies of it: a run that is cut short anywhere loses its fault.

    Runs are turns of one conversation, in the order of their first pages.
    """
    trace_id, writer, resource, count = os.urandom(16).hex(), FORMS[form](), {"service.name": "coder"}, 1
    start = (1_700_000_000 + 10 * first_page) * 10**9
    crash = {"exception.type": "KeyError", "exception.message": "'path'"}
    failed = {"status_code": 2, "events": [Event("exception", start, crash)]}

    def span(name, attributes, **fields):
        nonlocal count
        count += 1
        at = start + count * 10**9
        return Span(
            trace_id, f"{count:016x}", f"{1:016x}", name, at, at + 10**8, attributes, resource=resource, **fields
        )

    history = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": _REQUEST}]
    for turn in range(turns):
        call_id, arguments = f"call_{os.urandom(12).hex()}", json.dumps({"path": f"lib/module_{turn}.py"})
        call = {"id": call_id, "type": "function", "function": {"name": "read_file", "arguments": arguments}}
        reply = {"role": "assistant", "tool_calls": [call]}
        yield span("chat gpt-4o", writer.chat(history, reply))
        tool = {"operation.name": "execute_tool", "tool.name": "read_file", "tool.call.id": call_id}
        tool["tool.call.arguments"] = arguments
        if turn < turns - 1:
            tool["tool.call.result"] = page(first_page + turn)
            history += reply, {"role": "tool", "tool_call_id": call_id, "content": tool["tool.call.result"]}
        attributes = {f"gen_ai.{key}": value for key, value in tool.items()}
        yield span("execute_tool read_file", attributes, **(failed if turn == turns - 1 else {}))
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "coder", "gen_ai.conversation.id": "work"}
    end = start + (count + 1) * 10**9
    yield Span(trace_id, f"{1:016x}", None, "invoke_agent coder", start, end, agent, resource=resource, **failed)
