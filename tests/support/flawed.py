"""Whole runs with a known flaw, or with none, for tests of what happens to flaws."""

import time
import uuid

import httpx

from faultside_collector._otlp import encode_protobuf
from tests.support.server import PATIENCE_S, wait_for
from tests.support.traces import Story


def released(spans, *, service="depot", version="1.0", user=None, conversation=None, age_s=0):
    """The spans as a new run that ended `age_s` ago."""
    trace_id, shift = uuid.uuid4().hex, time.time_ns() - int(age_s * 1e9) - spans[0].end_ns
    for span in spans:
        span.trace_id, span.resource = trace_id, {"service.name": service, "service.version": version}
        span.start_ns, span.end_ns = span.start_ns + shift, span.end_ns + shift
    ids = {"user.id": user, "faultside.kind": user and "agent", "gen_ai.conversation.id": conversation}
    spans[0].attributes.update({name: value for name, value in ids.items() if value})
    return spans


def swallowed(request="Move crate K-4471 to bay 9.", *, tool="move_crate", **release):
    """The harness hides an HTTP 500 from the model."""
    story = Story(request).call(tool, {"crate": request}, {}, http="PUT 500").say("I have moved it.")
    return released(story.end(), **release)


def healthy(request="Where is crate K-4471?", **release):
    return released(Story(request).call("find_crate", {"crate": request}, {"bay": 9}).say("In bay 9.").end(), **release)


def client(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE_S)


def post(http, *runs):
    body = encode_protobuf([span for run in runs for span in run])
    http.post("/v1/traces", content=body, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()


def verdicts(http, *runs):
    """Sends the runs, and waits for them to close."""

    def closed(run_id):
        verdict = http.get(f"/api/runs/{run_id}").json()
        return verdict.get("outcome", "running") != "running" and verdict

    post(http, *runs)
    return [wait_for(lambda run=run: closed(run[0].trace_id), "a verdict") for run in runs]
