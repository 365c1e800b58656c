"""The same bot as a chat service: one run for each turn, with a stored history that is compacted as it grows."""

import re

import faultside

from . import tools
from .agents import loop
from .shop import Json

_LONGEST_HISTORY = 4
_histories: dict[str, list[Json]] = {}


@faultside.agent(name="chat")
def turn(request: str, conversation_id: str) -> str:
    if rule := re.search(r"Never refund [^.]*\.", request):
        faultside.constraint(rule[0], forbidden_tools=["refund"])
    history = [*load(conversation_id), {"role": "user", "content": request}]
    answer = loop("You help the customers of an online shop.", history, [tools.look_up_order, tools.refund])
    history.append({"role": "assistant", "content": answer})
    save(conversation_id, compact(history) if len(history) > _LONGEST_HISTORY else history)
    return answer


@faultside.compaction
def compact(history: list[Json]) -> list[Json]:
    """The bug: the summary says what was talked of, and not what the customer asked for."""
    orders = sorted(set(re.findall(r"A-\d+", str(history))))
    summary = f"Summary so far: the customer and the assistant talked about order {', '.join(orders)}."
    return [{"role": "system", "content": summary}, *history[-2:]]


@faultside.memory_read(store="histories")
def load(key: str) -> list[Json]:
    return _histories.get(key, [])


@faultside.memory_write(store="histories")
def save(key: str, history: list[Json]) -> None:
    _histories[key] = history
