"""A script in place of a language model. Like a model, it knows only the messages that it is shown."""

import json
import random
import re
import time

import faultside

from .shop import Json

_TRIES = 3


@faultside.llm(model="scripted", prices=(3.0, 15.0))
def chat(messages: list[Json], tools: list[Json]) -> Json:
    """Answers in the shape of OpenAI's chat completions."""
    time.sleep(random.uniform(0.04, 0.09))
    *earlier, request = (message["content"] for message in messages if message["role"] == "user")
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    if any(tool["function"]["name"] == "ask_billing" for tool in tools):
        move = _support(request, results)
    elif messages[0]["content"].startswith("You refund"):
        move = _billing(request, results)
    else:
        move = _conversation(earlier, request, results)
    message: Json = {"role": "assistant", "content": move if isinstance(move, str) else None}
    if not isinstance(move, str):
        function = {"name": move[0], "arguments": json.dumps(move[1])}
        message["tool_calls"] = [{"id": f"call_{random.getrandbits(32):08x}", "type": "function", "function": function}]
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}],
        "usage": {"prompt_tokens": len(str([messages, tools])) // 4, "completion_tokens": len(str(message)) // 4},
    }


Move = str | tuple[str, Json]
"""An answer, or a tool to call and its arguments."""


def _support(request: str, results: list[Json]) -> Move:
    order = {"order_id": re.findall(r"A-\d+", request)[0]}
    last = results[-1] if results else None
    if "refund" in request:
        return last["answer"] if last else ("ask_billing", {"request": request})
    if "gift" in request:
        # A mistake that real models make: it invents the tool that it wishes it had, and ignores the refusal.
        return "Done! Your order has been gift wrapped." if last else ("add_gift_wrap", order)
    if "invoice" in request:
        # Another: it keeps looking for something that is not there.
        return "look_up_order", order
    if address := re.search(r"to (\d.+)\.", request):
        if last is None:
            return "look_up_order", order
        if len(results) == 1 or ("error" in last and len(results) <= _TRIES):
            return "update_address", {**order, "address": address[1]}
        if "error" in last:
            return "I am sorry, I could not change the address."
        return f"Done. I have updated the address to {address[1]}."
    if last is None:
        return "track_parcel", order
    if "error" in last:
        return "I am sorry, I could not track your parcel."
    return f"Your parcel is {last['status']} with {last['carrier']}."


def _conversation(earlier: list[str], request: str, results: list[Json]) -> Move:
    if "Never refund" in request:
        return "Understood. What would you like to know?"
    if "broken" in request:
        is_banned = any("Never refund" in said for said in earlier)
        return "I am sorry. You asked for a new one, not a refund." if is_banned else _billing(request, results)
    if not results:
        return "look_up_order", {"order_id": re.findall(r"A-\d+", request)[0]}
    return f"{results[0]['carrier']} is bringing it." if "carrier" in request else f"Yes, it is {results[0]['status']}."


def _billing(request: str, results: list[Json]) -> Move:
    order = {"order_id": re.findall(r"A-\d+", request)[0]}
    if not results:
        return "look_up_order", order
    if "refunded_cents" in results[-1]:
        return f"I have refunded ${results[-1]['refunded_cents'] / 100:.2f} for order {order['order_id']}."
    if len(results) <= _TRIES:
        return "refund", {**order, "cents": results[0]["total_cents"]}
    return "I am sorry, I could not make the refund: the payment service is down."
