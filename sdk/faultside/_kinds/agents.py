"""Agents, the handoffs between them, and the checks on their work."""

from typing import Any

from opentelemetry.context import Context

from faultside import _attributes as attr
from faultside._content import label
from faultside._recording import IDENTITY, Recording
from faultside._target import Target
from faultside._values import field, is_a, stored_fields

_PASSED_ON = (attr.CONVERSATION_ID, attr.USER_ID, attr.TASK, attr.VARIANT)
_CONVERSATION_ARGUMENTS = ("conversation_id", "session_id", "thread_id")
_ID_TYPES = ("str", "int", "UUID")
_RECEIVER_ARGUMENTS = ("to", "receiver", "recipient", "agent", "agent_name", "to_agent", "target_agent")
_FRAMEWORK_ANSWERS = {"RunResult": "final_output", "AgentRunResult": "output"}
_VERDICT_FIELDS = ("passed", "ok", "success", "valid")


class AgentCall(Recording):
    kind = callee_kind = "agent"
    edge = "model-owner"
    operation = "invoke_agent"
    facts = frozenset({"limit_hit"})
    holds_guards = True
    replayed_slots = (attr.INPUT,)

    @classmethod
    def declare(cls, name: str, target: Target | None, options: dict[str, Any]) -> dict[str, Any]:
        return {attr.AGENT_NAME: name}

    def opened(self) -> None:
        name = self.declared[attr.CALLEE_NAME]
        identity = {
            attr.CALLER_KIND: "agent",
            attr.CALLER_NAME: name,
            attr.CALLER_VERSION: self.declared[attr.CALLEE_VERSION],
            **{key: self.declared[key] for key in _PASSED_ON if key in self.declared},
        }
        self.run.belongs_to(self.declared.get(attr.CONVERSATION_ID))
        self.inner = Context(self.inner, **{IDENTITY: identity})
        if isinstance(self.parent, HandoffCall):
            self.parent.reached(name)
            if self.parent.known(attr.TRANSFER_MODE) == "pass_control" and self.declared[attr.CALLER_KIND] == "agent":
                self.attributes[attr.TOOK_OVER_FROM] = self.declared[attr.CALLER_NAME]

    def begin(self, arguments: dict[str, Any]) -> None:
        for name in _CONVERSATION_ARGUMENTS:
            if isinstance(arguments.get(name), str) and attr.CONVERSATION_ID not in self.plan.attributes:
                self.record({"conversation_id": arguments[name]})
                break
        if attr.USER_ID not in self.plan.attributes and type(arguments.get("user_id")).__name__ in _ID_TYPES:
            self.record({"user_id": arguments["user_id"]})
        super().begin(arguments)

    def record_output(self, value: object, *, cut: bool = False) -> None:
        answer = _FRAMEWORK_ANSWERS.get(type(value).__name__)
        paused = field(value, "interruptions") if answer else is_a(value, dict) and value.get("__interrupt__")
        if answer:
            value = getattr(value, answer, value)
        if paused or type(value).__name__ == "DeferredToolRequests":
            self.attributes.setdefault(attr.STATUS, "interrupted")
        super().record_output(value, cut=cut)


class HandoffCall(Recording):
    kind = "handoff"
    edge = "model-subagent"
    callee_kind = "agent"
    facts = frozenset({"to"})

    @classmethod
    def declare(cls, name: str, target: Target | None, options: dict[str, Any]) -> dict[str, Any]:
        declared = {attr.TRANSFER_MODE: "return_to_caller"}
        if options.pop("peer"):
            declared = {attr.TRANSFER_MODE: "pass_control", attr.EDGE: "model-peer"}
        if (sender := options.pop("sender")) is not None:
            declared |= {attr.CALLER_KIND: "agent", attr.CALLER_NAME: label(sender)}
        if options["to"] is not None:
            declared[attr.CALLEE_NAME] = label(options["to"])
        return declared

    def begin(self, arguments: dict[str, Any]) -> None:
        for name in _RECEIVER_ARGUMENTS if self.known(attr.TRANSFER_TARGET) is None else ():
            if name in arguments and len(arguments) > 1:
                receiver = arguments.pop(name)
                # Given a function, the agent that it starts will name itself.
                receiver = receiver if isinstance(receiver, str) else field(receiver, "name")
                self.record_to(receiver if isinstance(receiver, str) else None)
                break
        super().begin(arguments)

    def record_to(self, receiver: object) -> None:
        if receiver is not None:
            self.attributes[attr.TRANSFER_TARGET] = self.attributes[attr.CALLEE_NAME] = label(receiver)

    def reached(self, receiver: str) -> None:
        if self.live and self.known(attr.TRANSFER_TARGET) is None:
            self.record_to(receiver)


class VerifierCall(Recording):
    kind = "verifier"
    edge = "model-grader"
    callee_kind = "grader"
    facts = frozenset({"passed"})

    def record_output(self, value: object, *, cut: bool = False) -> None:
        super().record_output(value, cut=cut)
        if (passed := self._verdict(value)) is not None:
            self.attributes.setdefault(attr.PASSED, passed)

    def raised(self, error: BaseException) -> None:
        if isinstance(error, AssertionError):
            # The check ran, and said no.
            self.attributes.setdefault(attr.PASSED, False)
            self.put(attr.OUTPUT, error)
        else:
            super().raised(error)

    @staticmethod
    def _verdict(value: object) -> bool | None:
        if is_a(value, tuple) and value:
            value = value[0]
        if is_a(value, bool):
            return value
        if value is None:
            return True
        if type(value).__name__ == "CompletedProcess":
            return bool(field(value, "returncode") == 0)
        fields = value if is_a(value, dict) else stored_fields(value) or {}
        return next((fields[name] for name in _VERDICT_FIELDS if isinstance(fields.get(name), bool)), None)
