"""Tool calls."""

from typing import Any, ClassVar

from faultside import _attributes as attr
from faultside._content import label
from faultside._recording import Recording
from faultside._state import counters
from faultside._target import Target
from faultside._values import to_json

_PLAIN_TYPES = frozenset({str, int, float, bool, list, dict, type(None)})
_FRAMEWORK_CONTEXTS = frozenset({"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Context"})
"""Arguments that a framework adds. The model did not write them."""


class ToolCall(Recording):
    kind = callee_kind = "tool"
    edge = "model-tool"
    operation = "execute_tool"
    facts = frozenset({"call_id", "raw"})
    text_keys: ClassVar = {attr.INPUT: attr.TOOL_ARGUMENTS, attr.OUTPUT: attr.TOOL_RESULT}
    reads_returned_errors = True

    @classmethod
    def declare(cls, name: str, target: Target | None, options: dict[str, Any]) -> dict[str, Any]:
        for flag in ("irreversible", "idempotent", "polling"):
            options[flag] = options[flag] or None
        return {attr.TOOL_NAME: name}

    def opened(self) -> None:
        if self.parent is None and getattr(self.span, "parent", True) is None:
            counters["parentless_tools"] += 1

    def begin(self, arguments: dict[str, Any]) -> None:
        call_id = arguments.pop("tool_call_id", None)
        if not _PLAIN_TYPES.issuperset(map(type, arguments.values())):
            for name in [name for name, value in arguments.items() if type(value).__name__ in _FRAMEWORK_CONTEXTS]:
                call_id = getattr(arguments.pop(name), "tool_call_id", None) or call_id
        if isinstance(call_id, str):
            self.attributes[attr.TOOL_CALL_ID] = label(call_id)
        self.put(attr.INPUT, arguments)

    def raised(self, error: BaseException) -> None:
        super().raised(error)
        target = self.plan.target
        if target is None or self.failure is None:
            return
        # Both help to tell a tool that crashed from one that was called wrongly.
        if isinstance(error, TypeError) and self.passed and target.refuses(*self.passed):
            self.attributes[attr.ERROR_CAUSE] = "arguments"
        if schema := target.schema():
            self.attributes[attr.SCHEMA] = to_json(schema)
