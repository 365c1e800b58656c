"""The harness: a support agent, a billing agent that works for it, and the loop that runs both."""

import inspect
import json
import re
from collections.abc import Callable

import faultside

from . import tools
from .model import chat
from .shop import Json

Tool = Callable[..., Json]

_MOST_TURNS = 7
_JSON_TYPES = {int: "integer", str: "string"}
_RULE = "Use at most ten tool calls."


@faultside.agent
def support(request: str, task: str) -> str:
    faultside.record(task=task)
    faultside.constraint(_RULE, max_calls=10)
    prompt = f"You help the customers of an online shop. {_RULE} Notes on this one: {recall('preferences')}"
    offered: list[Tool] = [tools.look_up_order, tools.track_parcel, tools.update_address, ask_billing]
    answer = loop(prompt, [{"role": "user", "content": request}], offered)
    return answer if hides_card_numbers(answer) else "I cannot share that."


@faultside.handoff(to="billing")
def ask_billing(request: str) -> Json:
    return {"answer": billing(request)}


@faultside.agent
def billing(request: str) -> str:
    faultside.approval("refund", approver="refund policy")
    return loop(
        f"You refund orders. {_RULE}", [{"role": "user", "content": request}], [tools.look_up_order, tools.refund]
    )


@faultside.memory_read(store="customer notes")
def recall(key: str) -> str | None:
    return {"preferences": "Likes short answers."}.get(key)


@faultside.verifier
def hides_card_numbers(answer: str) -> bool:
    return not re.search(r"\d{13,19}", answer)


def loop(prompt: str, history: list[Json], offered: list[Tool]) -> str:
    messages: list[Json] = [{"role": "system", "content": prompt}, *history]
    by_name = {tool.__name__: tool for tool in offered}
    for _ in range(_MOST_TURNS):
        reply = chat(messages, tools=[_schema(tool) for tool in offered])["choices"][0]["message"]
        if "tool_calls" not in reply:
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = _execute(by_name, call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    faultside.record(limit_hit=True)
    return "I am sorry, I ran out of turns."


def _execute(by_name: dict[str, Tool], name: str, arguments: Json) -> Json:
    if name not in by_name:
        return {"error": f"Unknown tool: {name}"}
    try:
        return by_name[name](**arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _schema(tool: Tool) -> Json:
    parameters = inspect.signature(tool).parameters
    properties = {name: {"type": _JSON_TYPES[each.annotation]} for name, each in parameters.items()}
    shape = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": tool.__name__, "parameters": shape}}
