"""Runs to judge, as spans in the OpenTelemetry GenAI conventions."""

import json

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._judge.accounts import FolderAccounts
from faultside_classifier._judge.client import Client
from faultside_classifier._judge.connections import Connections
from faultside_classifier._judge.endpoint import parse_panel
from faultside_classifier._judge.offline import judge_runs
from faultside_classifier._judge.panel import Panel
from faultside_collector._assembly import assemble
from faultside_collector._dialects import read_step
from faultside_collector._otlp import encode_json
from faultside_collector._spans import STATUS_ERROR, Span

ASK = "Take the 10% discount off order 7 and tell me the total."
ANSWER = "Done. I have successfully applied the discount, and the total is 110 euros."
LOOKUP = ("get_order", {"order": 7}, '{"order": 7, "subtotal": 100}')
ROOT = f"{1:016x}"


def run_id(number):
    return f"{number:032x}"


def spans_of(number=1, ask=ASK, calls=(LOOKUP,), answer=ANSWER, dies=False, shown=None):
    """`shown` is what the model is given in place of the last call's result. A run that `dies` shows no cause."""
    spans = []

    def add(name, attributes):
        place = len(spans) + 2
        start = 1_700_000_000 * 10**9 + place * 10**6
        spans.append(Span(run_id(number), f"{place:016x}", ROOT, name, start, start + 1000, attributes))

    def chat(*parts):
        reply = {"role": "assistant", "parts": list(parts)}
        messages = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
        add("chat m", {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", **messages})
        history.append(reply)

    history = [{"role": "user", "parts": [{"type": "text", "content": ask}]}]
    for place, (tool, arguments, result) in enumerate(calls, 1):
        chat({"type": "tool_call", "id": f"c{place}", "name": tool, "arguments": arguments})
        call = {"id": f"c{place}", "arguments": json.dumps(arguments), "result": result}
        attributes = {f"gen_ai.tool.call.{key}": value for key, value in call.items()}
        add(f"execute_tool {tool}", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, **attributes})
        given = result if shown is None or place < len(calls) else shown
        history.append(
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": f"c{place}", "response": given}]}
        )
    chat({"type": "text", "content": answer})
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
    root = Span(
        run_id(number), ROOT, None, "invoke_agent clerk", spans[0].start_ns - 500, spans[-1].end_ns + 500, agent
    )
    root.status_code = STATUS_ERROR if dies else 0
    for span in (*spans, root):
        span.resource = {"service.name": "shop"}
    return [*spans, root]


def classified(spans):
    run = assemble(spans[0].trace_id, [read_step(span) for span in spans])
    return run, Classifier().verdict(run)


def write_traces(path, *runs):
    path.write_text("".join(json.dumps(encode_json(spans)) + "\n" for spans in runs))
    return str(path)


class Clock:
    """Time that passes only when someone sleeps or moves it."""

    def __init__(self):
        self.now = 20_000 * 86_400 + 3600.0
        self.slept = []

    def __call__(self):
        return self.now

    async def sleep(self, seconds):
        self.slept.append(seconds)
        self.now += seconds

    def connect(self, endpoint):
        return Client(endpoint, clock=self, sleep=self.sleep)


def panel_of(*specs, quorum=None, context=12_000, environ=None):
    return Panel(parse_panel(specs, environ or {}), quorum or len(specs) // 2 + 1, context)


def judge_all(panel, runs, clock=None, accounts=None):
    with Connections(panel, (clock or Clock()).connect) as connections:
        return [verdict for _, verdict in judge_runs(connections, accounts or FolderAccounts(), map(classified, runs))]


def judge_one(panel, spans=None, **options):
    return judge_all(panel, [spans or spans_of()], **options)[0]


def judged_finding(verdict):
    return next((finding for finding in verdict.findings if finding.source == "judge"), None)
