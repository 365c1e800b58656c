"""Answers the requests of named calls, and of model calls that are not decorated. Others go out unless offline."""

import json
import threading
from typing import Any
from urllib.parse import urlsplit

import faultside
from faultside import _attributes as attr
from faultside._recording import current
from faultside._shapes import request_line
from faultside_classifier._core.wording import listed
from faultside_classifier._repair.replay.answers import model_answer, model_request
from faultside_classifier._repair.replay.differences import masked
from faultside_classifier._repair.replay.network import Answer
from faultside_classifier._repair.replay.recorded import RecordedCall, ReplayError
from faultside_classifier._repair.replay.session import Session
from faultside_classifier._repair.replay.values import recorded_value, whole_text
from faultside_classifier._repair.replay.wire import Api
from faultside_collector._steps import UNRECORDED, Content
from faultside_collector._values import identity, parse_json

_MODEL_PATHS: dict[str, Api] = {"/chat/completions": "chat", "/responses": "responses", "/v1/messages": "messages"}
_EXPORTER_THREADS = ("faultside-", "Otel")

_as_model_call = faultside.llm(model_request)


class Upstream:
    def __init__(self, session: Session, offline: bool) -> None:
        self._session = session
        self._offline = offline
        self._unused: dict[RecordedCall, list[dict[str, Any]]] = {}

    def http(self, method: str, url: str, body: object) -> Answer | None:
        running = self._running()
        request = _model_request(method, url, body)
        if request and (running is None or (running.kind != "llm" and not running.exchanges())):
            answer: Answer = _as_model_call(**request)
            return answer
        if running is None:
            self._outside_calls(request_line(method, url, None))
            return None
        with self._session.deciding():
            if request and running.kind == "llm":
                return model_answer(running, request)
            return self._exchange(running, request_line(method, url, body))

    def mcp(self, tool: str, arguments: object) -> object | None:
        if (running := self._running()) is None:
            self._outside_calls(f"the MCP call {tool}")
            return None
        with self._session.deciding():
            step, shape = running.step, running.attributes.get(attr.RAW + attr.TYPE)
            same = tool == step.name and identity(Content(json.dumps(arguments or {}))) == identity(step.input)
            if not same or "CallToolResult" not in str(shape) or running in self._unused:
                raise ReplayError(f"refused the MCP call {tool} in {running}: the recording has no answer to it")
            self._unused[running] = []
            answer: object = recorded_value(getattr(step, "raw", UNRECORDED), shape, f"the MCP result in {running}")
            return answer

    def connection(self, to: str) -> None:
        if running := self._running():
            with self._session.deciding():
                raise ReplayError(f"refused a connection to {to} in {running}: the recording has no answer to it")
        self._outside_calls(f"a connection to {to}")

    def _outside_calls(self, what: str) -> None:
        if self._offline and not _is_exporting():
            with self._session.deciding():
                raise ReplayError(f"refused {what}: the replay is offline, and no decorated call made it")

    def _running(self) -> RecordedCall | None:
        """The named call that is at work. A thread that was not given the run may be working for any of them."""
        call, ran = current(), self._session.ran.copy()
        if call is None and not _is_exporting():
            return next((recorded for named, recorded in ran.items() if named.live), None)
        while call is not None and call not in ran:
            call = call.parent
        return ran[call] if call else None

    def _exchange(self, running: RecordedCall, line: str) -> Answer:
        unused, ignore = self._unused.setdefault(running, running.exchanges()), self._session.ignore
        for each in unused:
            if masked([each["request"]], ignore) == masked([line], ignore):
                unused.remove(each)
                text = whole_text(Content(each["body"] or "", cut=each["body"] is None), f"the response to {line}")
                return Answer(each["status"], each["type"], text.encode())
        known = [each["request"] for each in unused]
        hint = f"it has {listed(known)}" if known else "responses are recorded by faultside.record(raw=response)"
        raise ReplayError(f"refused {line} in {running}: the recording has no answer to it; {hint}")


def _is_exporting() -> bool:
    return threading.current_thread().name.startswith(_EXPORTER_THREADS)


def _model_request(method: str, url: str, body: object) -> dict[str, Any] | None:
    api = next((api for path, api in _MODEL_PATHS.items() if urlsplit(url).path.endswith(path)), None)
    request = parse_json(body.decode(errors="replace") if isinstance(body, bytes) else body) if api else None
    return {**request, "api": api} if method == "POST" and isinstance(request, dict) and "model" in request else None
