"""The stream worker in the test's own thread, on a clock that the test moves, and runs to feed it."""

import json
import uuid
from dataclasses import replace
from functools import partial

import httpx
import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.detector import Hit, detector
from faultside_classifier._metrics import Metrics
from faultside_classifier._store.runs import get_verdict
from faultside_classifier._store.spans import stored_spans
from faultside_classifier._stream import Limits, Worker
from faultside_collector._assembly import assemble
from faultside_collector._log import SqliteLog
from faultside_collector._otlp import decode_protobuf, encode_protobuf, read_protobuf
from faultside_collector._spans import Event, Span
from faultside_collector._step_reader import read_steps
from faultside_collector._steps import ToolStep
from tests.support.server import metric_sum, wait_for

SECOND = 10**9
LONG_AGO = 1_600_000_000 * SECOND


@detector("tool.crash", on=ToolStep, stability="stable", live=True)
def planted_fault(step, run):
    """Fires on a tool named `planted`, so that these tests do not depend on what the real detectors find."""
    if step.name == "choke":
        raise RuntimeError("the detector choked")
    return Hit(step, "a planted fault") if step.name == "planted" else None


class Fragile(Classifier):
    """Crashes, outside any detector, on a run with a tool named `poison`."""

    def verdict(self, run, *args, **options):
        if any(step.name == "poison" for step in run.steps):
            raise RuntimeError("the classifier choked")
        return super().verdict(run, *args, **options)


class Agent:
    """Writes the spans of one run, in OTel's GenAI conventions."""

    def __init__(self, run_id=None, *, service="shop", start_ns=LONG_AGO):
        self.id = run_id or uuid.uuid4().hex
        self.root_id = f"{1:016x}"
        self._count = 1
        self._start_ns = self._now_ns = start_ns
        self._resource = {"service.name": service}

    def span(self, name, attributes=None, *, parent=None, error=None, **fields):
        self._count += 1
        self._now_ns += SECOND
        return Span(
            self.id,
            f"{self._count:016x}",
            parent or self.root_id,
            name,
            self._now_ns - SECOND // 2,
            self._now_ns,
            attributes or {},
            status_code=2 if error else 0,
            status_message=error or "",
            events=fields.pop("events", [exception(error)] if error else ()),
            resource=self._resource,
            **fields,
        )

    def tool(self, name="lookup", *, result="found it", **fields):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps({"n": self._count}),
            "gen_ai.tool.call.result": result,
        }
        return self.span(f"execute_tool {name}", attributes, **fields)

    def http(self, host, code, **fields):
        attributes = {
            "http.request.method": "GET",
            "url.full": f"https://{host}/orders",
            "server.address": host,
            "http.response.status_code": code,
        }
        return self.span("GET", attributes, kind=3, error=f"HTTP {code}" if code >= 400 else None, **fields)

    def native(self, kind, name, attributes=None, **fields):
        """A span as the SDK writes it."""
        return self.span(name, {"faultside.kind": kind, "faultside.callee.name": name, **(attributes or {})}, **fields)

    def heartbeat(self, call):
        """The announcement that the call, which is one of `native`, is still running."""
        attributes = {**call.attributes, "faultside.status": "open", "faultside.heartbeat.start_time": call.start_ns}
        if call.parent_id:
            attributes["faultside.heartbeat.parent_id"] = call.parent_id
        return self.span(f"heartbeat {call.name}", attributes, parent=call.span_id)

    def root(self, *, error=None, span_count=None):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}
        if span_count:
            attributes |= {"faultside.kind": "agent", "faultside.span_count": span_count}
        span = self.span("invoke_agent clerk", attributes, error=error)
        return replace(span, span_id=self.root_id, parent_id=None, start_ns=self._start_ns)


def exception(message):
    kind, _, text = message.partition(": ")
    return Event("exception", LONG_AGO, {"exception.type": kind, "exception.message": text})


def sample_run(rng):
    """The spans of a run that is healthy, or goes wrong in one of several ways, in the order in which they end."""
    agent = Agent(f"{rng.getrandbits(128):032x}", service=rng.choice(["shop", "bank"]))
    spans, failed = [], False
    for _ in range(rng.randint(1, 12)):
        match rng.choices(["tool", "node", "remote", "crash", "planted", "slow"], [8, 3, 2, 1, 1, 1])[0]:
            case "tool":
                spans.append(agent.tool(rng.choice(["lookup", "search", "quote"])))
            case "node":
                node = agent.span("graph node")
                spans += [agent.tool(parent=node.span_id), node]
            case "remote":
                code = rng.choice([200, 503])
                tool = agent.tool("fetch", error="HTTPError: 503 Service Unavailable" if code == 503 else None)
                spans += [agent.http("orders.test", code, parent=tool.span_id), tool]
            case "crash":
                spans.append(agent.tool("total", error="KeyError: 'price'"))
                failed = rng.random() < 0.5
            case "planted":
                spans.append(agent.tool("planted"))
            case "slow":
                call = agent.native("tool", "export")
                spans += [agent.heartbeat(call), agent.heartbeat(call), call]
    if rng.random() < 0.9:
        spans.append(agent.root(error="KeyError: 'price'" if failed else None))
    return spans


def interleaved(runs, rng, at_once=20):
    """Batches in which about `at_once` runs are under way together."""
    timed = [
        (start + rng.uniform(0, at_once) * i / len(run), span)
        for start, run in enumerate(runs)
        for i, span in enumerate(run)
    ]
    spans = [span for _, span in sorted(timed, key=lambda entry: entry[0])]
    return [spans[start : start + 10] for start in range(0, len(spans), 10)]


def send_until_acknowledged(server, batches, acknowledged):
    """As an exporter does: a batch is sent again until it gets a 200, and never after."""

    def is_accepted(batch):
        try:
            return server.post(encode_protobuf(batch)).status_code == 200
        except httpx.TransportError:
            return False

    for batch in batches:
        wait_for(partial(is_accepted, batch), "a batch to be accepted")
        acknowledged.append(batch)


def classified(spans, classifier=None):
    """The verdict that `faultside classify` gives the spans of one run, as comparable JSON."""
    steps = read_steps(decode_protobuf(encode_protobuf(spans)))
    return comparable((classifier or Classifier()).verdict(assemble(spans[0].trace_id, steps)).to_dict())


def comparable(verdict):
    """Without the two fields that depend on the order of arrival."""
    return {name: value for name, value in verdict.items() if name not in ("revision", "notes")}


class Pipeline:
    def __init__(self, store, folder, *, classifier=None, **limits):
        self.store = store
        self.now = 1_800_000_000.0
        self.classifier = classifier or Fragile(plugins=[planted_fault])
        self.limits = Limits(**limits)
        self.log = SqliteLog(folder / "log.sqlite", clock=lambda: self.now)
        self._all_metrics = []
        self.restart()

    def restart(self):
        """All that the worker held in memory is lost. `metric` adds up the counters of every life."""
        self.metrics = Metrics(lambda: self.now)
        self._all_metrics.append(self.metrics)
        self.worker = Worker(self.log, self.store, self.classifier, self.metrics, self.limits, clock=lambda: self.now)

    def append(self, *spans):
        self.log.append(read_protobuf(encode_protobuf(spans)).spans)

    def send(self, *spans):
        self.append(*spans)
        self.settle()

    def settle(self):
        while self.worker.turn():
            pass

    def wait(self, seconds):
        """With the worker watching, as it would be."""
        self.settle()
        end = self.now + seconds
        while self.now < end:
            self.now = min(end, self.now + self.limits.max_clock_step)
            self.settle()

    def verdict(self, run_id):
        with self.store.read() as session:
            return get_verdict(session, run_id)

    def stored(self, run_id):
        with self.store.read() as session:
            return stored_spans(session, run_id)

    def rows(self, sql, *params):
        with self.store.read() as session:
            return session.rows(sql, params)

    def count(self, table):
        return self.rows(f"SELECT COUNT(*) FROM {table}")[0][0]

    def metric(self, name, **labels):
        lives = self._all_metrics if name.endswith("_total") else [self.metrics]
        return sum(metric_sum(metrics.render()[0].decode(), name, **labels) for metrics in lives)


@pytest.fixture
def make_pipeline(store, tmp_path):
    made = []

    def make(**options):
        made.append(Pipeline(store, tmp_path, **options))
        return made[-1]

    yield make
    for pipeline in made:
        pipeline.log.close()


@pytest.fixture
def pipeline(make_pipeline):
    """With the default limits, on each store in turn."""
    return make_pipeline()
