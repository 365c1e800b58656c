"""The turns of recorded conversations, to be sent to the stream."""

import gzip
import json
from functools import cache

import pytest

from faultside_classifier._core.batch import verdicts_on
from faultside_classifier._core.classifier import Classifier
from faultside_collector._files import read_runs
from faultside_collector._otlp import decode_json
from tests.support.paths import ROOT

CHAT = ROOT / "tests/recorded/chat"


@cache
def recorded():
    """Each turn's label, spans and the verdict that `classify` gives it."""
    labels = {row["run_id"]: row for row in map(json.loads, (CHAT / "labels.jsonl").read_text().splitlines())}
    spans = {}
    for line in gzip.decompress((CHAT / "chat.otlp.jsonl.gz").read_bytes()).splitlines():
        for span in decode_json(json.loads(line)):
            spans.setdefault(span.trace_id, []).append(span)
    runs = [
        (run, lambda run=run: (run.memo.clear(), run)[1])
        for run in read_runs([CHAT / "chat.otlp.jsonl.gz"], pytest.fail)
    ]
    verdicts = {run.id: verdict.to_dict() for run, verdict in verdicts_on(runs, Classifier())}
    return labels, spans, verdicts
