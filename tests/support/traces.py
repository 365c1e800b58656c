"""Writes the spans of a scripted run, the way an OTel GenAI instrumentation would."""

import json
from contextlib import contextmanager
from itertools import count

from faultside_classifier._core.classifier import Classifier
from faultside_collector._assembly import assemble
from faultside_collector._dialects import read_step
from faultside_collector._spans import Event, Span

TRACE_ID = "ab" * 16
SAME = object()


def text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def said(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def span(span_id, parent=None, name="work", start=0, end=100, attributes=None, error=None, **fields):
    """`error` is an exception's type and message."""
    made = Span(TRACE_ID, span_id, parent, name, start, end, attributes or {}, resource={"service.name": "depot"})
    for field, value in fields.items():
        setattr(made, field, value)
    if error:
        fail(made, error)
    return made


def fail(failing, error):
    failing.status_code = 2
    failing.events = [Event("exception", 0, {"exception.type": error[0], "exception.message": error[1]})]


def run_of(spans, **options):
    return assemble(TRACE_ID, map(read_step, spans), **options)


def strict(settings=None):
    """A classifier that lets a detector's exception fail the test."""

    def fail_the_test(_, error):
        raise error

    classifier = Classifier(settings)
    classifier.on_error = fail_the_test
    return classifier


def verdict_of(spans, settings=None):
    return strict(settings).verdict(run_of(spans))


def blame(verdict):
    """The verdict in brief: `ok`, `recovered`, or the side and the mode of a failure."""
    if verdict.outcome != "failed":
        return verdict.outcome
    return f"{verdict.fault_side} {verdict.root_cause.mode}" if verdict.root_cause else "unknown"


def detectors(verdict):
    return {finding.detector for finding in verdict.findings}


class Story:
    """One agent's conversation. `history` may be edited between calls, as a harness would."""

    def __init__(self, request="Where is crate K-4471?", *, tools=None, name="dispatcher", content=True, within=None):
        self.spans = within[0].spans if within else []
        self._clock = within[0]._clock if within else count(1_800_000_000 * 10**9, 10**7)
        self.name, self.tools, self.content = name, tools, content
        self.history = [said("system", f"You are the {name} of a freight depot."), said("user", request)]
        self.root = self._open(name, within and within[1], "invoke_agent", {"gen_ai.agent.name": name})

    def _open(self, name, parent, operation, attributes):
        if operation:
            attributes["gen_ai.operation.name"] = operation
        opened = span(f"{len(self.spans) + 1:016x}", parent and parent.span_id, name, next(self._clock), 0, attributes)
        self.spans.append(opened)
        return opened

    def _close(self, opened, error=None):
        opened.end_ns = next(self._clock)
        if error:
            fail(opened, error)
        return opened

    def model(self, parts, *, error=None, messages=None, **attributes):
        attributes = {f"gen_ai.{name.replace('__', '.')}": value for name, value in attributes.items()}
        attributes["gen_ai.request.model"] = "scripted"
        if self.tools and messages is None:
            listed = self.tools if isinstance(self.tools, dict) else {name: {} for name in self.tools}
            attributes["gen_ai.tool.definitions"] = text([{"name": n, "parameters": s} for n, s in listed.items()])
        if self.content:
            attributes["gen_ai.input.messages"] = text(messages or self.history)
        if not error and messages is None:
            self.history.append({"role": "assistant", "parts": parts})
        if not error and self.content:
            attributes["gen_ai.output.messages"] = text([{"role": "assistant", "parts": parts}])
        return self._close(self._open("chat", self.root, "chat", attributes), error)

    def say(self, answer, **attributes):
        self.model([{"type": "text", "content": answer}], **attributes)
        return self

    def ask(self, tool, arguments, **attributes):
        call_id = f"call-{len(self.spans)}"
        self.model([{"type": "tool_call", "id": call_id, "name": tool, "arguments": text(arguments)}], **attributes)
        return call_id

    def show(self, call_id, result):
        self.history.append(
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": result}]}
        )

    @contextmanager
    def executing(self, tool, call_id, arguments, result=None, error=None):
        attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id}
        if self.content:
            attributes["gen_ai.tool.call.arguments"] = text(arguments)
            if result is not None:
                attributes["gen_ai.tool.call.result"] = text(result)
        opened = self._open(tool, self.root, "execute_tool", attributes)
        yield opened
        self._close(opened, error)

    def http(self, parent, method, code, path="/crates"):
        attributes = {"http.request.method": method, "url.full": f"https://depot.test{path}"}
        if code:
            attributes["http.response.status_code"] = code
        return self._close(self._open(method, parent, None, attributes), None if code else ("ConnectError", "refused"))

    def call(self, tool, arguments, result=None, *, error=None, http=(), shown=SAME, ran_with=SAME, runs=1, **model):
        """One turn. `http` lists the tool's requests, as "GET 200"; `runs=0` is a call that the executor refused."""
        call_id = self.ask(tool, arguments, **model)
        for attempt in range(runs):
            given = result[attempt] if isinstance(result, tuple) else result
            with self.executing(tool, call_id, arguments if ran_with is SAME else ran_with, given, error) as opened:
                for method, code in map(str.split, [http] if isinstance(http, str) else http):
                    self.http(opened, method, int(code))
        if shown is SAME:
            shown = f"Error: {error[1]}" if error else text(result[-1] if isinstance(result, tuple) else result)
        self.show(call_id, shown)
        return self

    @contextmanager
    def delegating(self, request, *, gets=SAME, returns, name="customs"):
        call_id = self.ask(f"ask_{name}", {"question": request})
        with self.executing(f"ask_{name}", call_id, {"question": request}, returns) as opened:
            child = Story(request if gets is SAME else gets, name=name, within=(self, opened))
            yield child
            child.end()
        self.show(call_id, returns)

    def end(self, error=None):
        self._close(self.root, error)
        return self.spans

    def verdict(self, error=None, settings=None):
        return verdict_of(self.end(error), settings)

    def blame(self, error=None):
        return blame(self.verdict(error))
