"""Small apps under the real decorators, and the verdicts on them."""

import asyncio
import contextlib

import faultside
from faultside.testing import capture
from faultside_classifier.testing import verdicts
from tests.support.traces import blame


def judged(body):
    with capture() as captured, contextlib.suppress(Exception):
        result = faultside.agent(name="dispatcher")(body)()
        if asyncio.iscoroutine(result):
            asyncio.run(result)
    [verdict] = verdicts(captured.spans)
    return verdict


def blamed(body):
    return blame(judged(body))


@faultside.llm(model="scripted")
def model(messages, tools=(), call=None, answer=None):
    calls = [{"id": f"c{len(messages)}", "type": "function", "function": {"name": call, "arguments": "{}"}}]
    message = {"role": "assistant", "content": answer, **({"tool_calls": calls} if call else {})}
    messages.append(message)
    return {"choices": [{"message": message, "finish_reason": "tool_calls" if call else "stop"}]}


def told(*texts):
    return [{"role": "user", "content": text} for text in texts]


def scripted_tool(name, *results, **declared):
    """Gives each result in turn, and raises those that are exceptions."""
    left = list(results)

    def run(crate):
        result = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(result, Exception):
            raise result
        return result

    return faultside.tool(name=name, **declared)(run)


def scripted_model(*replies, finish="stop"):
    left = list(replies)

    @faultside.llm(model="scripted")
    def complete(messages):
        reply = left.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return {"choices": [{"message": {"role": "assistant", "content": reply}, "finish_reason": finish}]}

    return lambda *texts: complete([{"role": "user", "content": text} for text in texts])["choices"][0]["message"][
        "content"
    ]
