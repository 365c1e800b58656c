"""What `faultside replay` prints."""

import dataclasses
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from faultside_classifier._core.facts.ledger import Entry
from faultside_classifier._core.wording import counted
from faultside_classifier._repair.replay import RecordedRun, Replayed
from faultside_classifier._repair.replay.trials import Experiment
from faultside_collector._steps import ModelStep
from faultside_console._terminal import bold, safe, safe_lines, table

_SHOWN_BREACHES = 20
_BEARINGS = {"supports": "supports", "refutes": "refutes", "open": "leaves open"}


def steps(recorded: RecordedRun) -> list[str]:
    rows = []
    for call in recorded.calls:
        step = call.step
        given = counted(len(step.messages or ()), "message") if isinstance(step, ModelStep) else step.input.text
        rows.append((str(call.number), safe(call.title), safe(given or "", 60), step.status.value))
    return [bold(f"Run {recorded.id}"), *table(("step", "call", "given", "status"), rows)]


def replayed(result: Replayed) -> list[str]:
    lines = [bold(f"Run {result.recorded.id}")]
    if divergence := result.divergence:
        lines += [safe(f"Differs at step {divergence.step}: {divergence.summary}.", 500), ""]
        lines += [*(f"  {line}" for line in safe_lines(divergence.diff).splitlines()), ""]
    else:
        lines.append(f"No difference in {counted(len(result.recorded.calls), 'step')}.")
    lines += _ledger("Recorded ledger", result.recorded_ledger) + _ledger("Replayed ledger", result.ledger)
    cause = result.later_cause or result.recorded_verdict.root_cause
    if cause and cause.fault_side == "harness":
        why_not = result.why_not_fixed()
        state = f"not shown to be gone: {why_not.splitlines()[0]}" if why_not else "gone"
        lines.append(safe(f"The recorded fault, {cause.mode}, is {state}", 600).removesuffix(".") + ".")
        if why_not and (call := result.call_to_name):
            lines.append(safe(f"It lies within {call}, whose body did not run. If that is safe, add --run.", 300))
    return [*lines, *(safe(note, 500) for note in result.notes)]


def _ledger(title: str, entries: Sequence[Entry]) -> list[str]:
    fates = Counter(entry.fate for entry in entries)
    breaches = [safe(f"{entry.item} {entry.fate}: {entry.summary}", 300) for entry in entries if entry.is_breach]
    counts = ", ".join(f"{count} {fate}" for fate, count in fates.most_common()) or "empty"
    return [f"{title}: {counts}.", *(f"  {breach}" for breach in breaches[:_SHOWN_BREACHES])]


def to_dict(result: Replayed) -> dict[str, Any]:
    is_flawed = result.recorded_verdict.fault_side == "harness" or result.later_cause
    return {
        "run_id": result.recorded.id,
        "divergence": result.divergence and dataclasses.asdict(result.divergence),
        "fixed": result.why_not_fixed() is None if is_flawed else None,
        "ledger": [
            {"item": entry.item, "fate": entry.fate, "subject": entry.subject, "summary": entry.summary}
            for entry in result.ledger
        ],
        "notes": result.notes,
        "verdict": result.verdict.to_dict(),
    }


def experiment(tried: Experiment, folder: Path | None) -> list[str]:
    endings = {True: "failed", False: "succeeded", None: "undecided"}
    rows = [
        (trial.cell, "yes" if trial.took_effect else "no", endings[trial.failed], safe(trial.note, 100))
        for trial in tried.trials
    ]
    lines = [bold(f"Run {tried.verdict.run_id}, live from step {tried.start}")]
    lines += [*table(("cell", "took effect", "run", "why"), rows), ""]
    lines.append(f"This {_BEARINGS[tried.bearing]} the verdict's side ({tried.verdict.fault_side}). {tried.reason}")
    if folder:
        cells = dict.fromkeys(trial.cell for trial in tried.trials if trial.took_effect and trial.failed is not None)
        files = shlex.join(str(folder / name) for name in ("labels.jsonl", "traces.jsonl"))
        flags = " ".join(f"--{cell.replace('_', '-')} {cell}" for cell in cells)
        lines += ["", "After the same for other runs:", "  " + safe(f"faultside compare {files} {flags}")]
    return lines
