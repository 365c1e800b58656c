"""The keywords of the decorators and of `record()`: one table of their attributes and the values they accept."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypedDict, get_args

from faultside import _attributes as attr
from faultside._content import label
from faultside._state import UsageError

Edge = Literal[
    "model-owner", "model-grader", "model-third_party", "model-context", "model-memory", "model-tool", "model-peer",
    "model-subagent", "model-external", "model-local",
]  # fmt: skip
Component = Literal["local", "external", "third_party"]
Driver = Literal["harness", "model"]
Item = Literal[
    "request", "instructions", "arguments", "result", "history", "retrieved", "stored", "handoff", "reply", "answer"
]
ITEMS: tuple[Item, ...] = get_args(Item)
"""The kinds of thing that a harness carries, and may say that it alters."""
Status = Literal["ok", "timeout", "cancelled", "interrupted"]


class Facts(TypedDict, total=False):
    """What `record()` takes."""

    input: object
    output: object
    error: BaseException | str | None
    status: Status | None
    deadline: float | None
    conversation_id: str | None
    user_id: str | int | None
    task: str | None
    variant: str | None
    # agent
    limit_hit: bool | None
    # llm
    model: str | None
    tools: object
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    # tool
    call_id: str | None
    # tool, memory_read and retrieval
    raw: object
    # retrieval
    documents: object
    # handoff
    to: str | None
    # memory_read and memory_write
    store: str | None
    key: object
    revision: int | float | str | None
    age: float | None
    hit: bool | None
    # verifier
    passed: bool | None


def amount(value: Any) -> float:
    if isinstance(value, bool | str) or not math.isfinite(value) or value < 0:
        raise ValueError("a number, zero or more")
    return float(value)


def count(value: Any) -> int:
    return min(int(amount(value)), 2**63 - 1)


def revision(value: Any) -> int | float | str:
    if type(value) is float or (type(value) is int and value.bit_length() < 64):
        return value
    return label(value)


def one_of(choices: object) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if value not in get_args(choices):
            raise ValueError(f"one of {', '.join(get_args(choices))}")
        return str(value)

    return check


def _items(value: Any) -> list[str]:
    return list(map(one_of(Item), [value] if isinstance(value, str) else value))


_PLAIN: dict[str, tuple[str, Callable[[Any], object]]] = {
    "version": (attr.CALLEE_VERSION, label),
    "edge": (attr.EDGE, one_of(Edge)),
    "status": (attr.STATUS, one_of(Status)),
    "deadline": (attr.DEADLINE, amount),
    "conversation_id": (attr.CONVERSATION_ID, label),
    "user_id": (attr.USER_ID, label),
    "alters": (attr.ALTERS, _items),
    "task": (attr.TASK, label),
    "variant": (attr.VARIANT, label),
    "limit_hit": (attr.LIMIT_HIT, bool),
    "model": (attr.REQUEST_MODEL, label),
    "provider": (attr.PROVIDER, label),
    "input_tokens": (attr.INPUT_TOKENS, count),
    "output_tokens": (attr.OUTPUT_TOKENS, count),
    "cost_usd": (attr.COST, amount),
    "call_id": (attr.TOOL_CALL_ID, label),
    "writes": (attr.WRITES, bool),
    "irreversible": (attr.IRREVERSIBLE, bool),
    "idempotent": (attr.IDEMPOTENT, bool),
    "polling": (attr.POLLING, bool),
    "component": (attr.COMPONENT, one_of(Component)),
    "to": (attr.TRANSFER_TARGET, label),
    "store": (attr.MEMORY_STORE, label),
    "revision": (attr.MEMORY_REVISION, revision),
    "age": (attr.MEMORY_AGE, amount),
    "hit": (attr.MEMORY_HIT, bool),
    "driver": (attr.DRIVER, one_of(Driver)),
    "passed": (attr.PASSED, bool),
    "required": (attr.REQUIRED, bool),
}


def checked(name: str, convert: Callable[[Any], Any], value: object) -> Any:
    try:
        return convert(value)
    except ValueError as error:
        raise UsageError(f"{name} must be {error}") from None
    except (TypeError, OverflowError):
        raise UsageError(f"{name} cannot be a {type(value).__name__}") from None


def attribute(name: str, value: object) -> tuple[str, Any]:
    key, convert = _PLAIN[name]
    return key, checked(name, convert, value)
