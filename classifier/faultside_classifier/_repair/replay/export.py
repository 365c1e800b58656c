"""Stored runs as one trace file, and a pytest test that replays it."""

import json
from collections.abc import Iterable, Sequence
from typing import TextIO

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._repair.replay.naming import call_at_fault, is_safe_to_run
from faultside_classifier._repair.replay.recorded import RecordedRun
from faultside_classifier._repair.replay.result import judge, later_cause
from faultside_classifier._store.base import Session
from faultside_classifier._store.spans import stored_requests
from faultside_collector._otlp import decode_protobuf, encode_json
from faultside_collector._steps import CompactionStep

PROOF = "assert replayed.why_not_fixed() is None, replayed.why_not_fixed()"
_TEST = '''"""Replays a recording against the current code. It needs no key, and runs no tool unless it is named."""

from pathlib import Path

from faultside_classifier.testing import replay

HERE = Path(__file__).parent
TRACE = HERE / {trace!r}


def test_{name}():
{body}

if __name__ == "__main__":
    test_{name}()
'''


def write_trace(session: Session, run_ids: Iterable[str], out: TextIO) -> int:
    """OTLP's JSON, a span a line, so that a long run is never whole in memory. Gives the number of spans."""
    count = 0
    for run_id in run_ids:
        for request in stored_requests(session, run_id):
            out.write(json.dumps(encode_json(decode_protobuf(request)), separators=(",", ":")) + "\n")
            count += 1
    return count


def source_of_test(name: str, trace: str, turns: Sequence[tuple[RecordedRun, str]], classifier: Classifier) -> str:
    """Each turn has its entry. Paths are relative to the test. Trace text is only ever quoted."""
    blocks = []
    made = next(((recorded, cause) for recorded, _ in turns if (cause := later_cause(recorded, classifier))), None)
    for recorded, entry in turns:
        verdict, _ = judge(recorded, recorded.run, classifier)
        options, lines = [f"run_id={recorded.id!r}"] if len(turns) > 1 else [], []
        if (call := call_at_fault(recorded, verdict)) and is_safe_to_run(call):
            options.append(f"run={[call.step.name]!r}")
        elif call:
            lines.append(f"# The fault is within {call.step.name!r}. If its body is safe to run, name it in run=[...].")
        file, _, function = entry.rpartition(":")
        called = f"str(HERE / {file!r}) + {':' + function!r}" if file.endswith(".py") else repr(entry)
        lines += [f"with replay({', '.join(['TRACE', *options])}) as replayed:", f"    replayed.call({called})"]
        is_last = made is not None and made[0] is recorded
        if made and is_last:
            lines += [f"# This turn dropped what a later one needed: {made[1].mode}.", PROOF]
        elif verdict.fault_side == "harness" and verdict.root_cause:
            lines += [f"# The recorded run failed through the harness: {verdict.root_cause.mode}.", PROOF]
        elif not (made and recorded.run.of(CompactionStep)):  # which the fix may change as well
            lines.append("assert replayed.divergence is None, str(replayed.divergence)")
        blocks.append("".join(f"    {line}\n" for line in lines))
        if is_last:  # Later turns would read what the old code stored.
            break
    return _TEST.format(trace=trace, name=name, body="\n".join(blocks))
