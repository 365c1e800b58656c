"""Describes failure modes for `faultside explain` and for docs/modes.md, from the taxonomy and the detectors.

Write the page again with `python -m faultside_console._modes > docs/modes.md`.
"""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from faultside_classifier._core.detector import Detector
from faultside_classifier._core.detectors import BUILT_IN
from faultside_classifier._core.taxonomy import CREDIT, MAST, MODES, Mode
from faultside_classifier._doctor.evidence import needs_of, titles

_STABLE, _PREVIEW, _JUDGE = "stable rule", "preview rule", "judge only"

_INTRODUCTION = """\
# Failure modes

<!-- Generated. Change the taxonomy or a detector, then run: python -m faultside_console._modes > docs/modes.md -->

A mode names the edge that broke and the way it broke. `faultside explain MODE` prints the same text, and
`faultside doctor FILE` says which modes your own traces can show.

| Found by | Modes | Meaning |
|---|--:|---|
| stable rule | {stable} | A `stable` detector can fail a run, set its fault side, and so page someone. |
| preview rule | {preview} | Its findings are shown and counted, and decide nothing. |
| judge only | {judge} | No rule looks for it. Only an [LLM judge](judges.md) or a person can name it. |

A rule sees the forms of a mode that its description names, and no others. [Accuracy](accuracy.md) has the bar for
`stable` and the measurements. [Settings](settings.md) shows how to switch a detector off or change its options.

{credit}
"""


def detection(detectors: Sequence[Detector]) -> str:
    if not detectors:
        return _JUDGE
    return _STABLE if any(detector.stability == "stable" for detector in detectors) else _PREVIEW


def facts(mode: Mode, detectors: Sequence[Detector]) -> list[tuple[str, str]]:
    side = mode.fault_side + (f" or {mode.other_side}" if mode.other_side else "")
    operator = f' The operator is "{mode.operator}", in the {mode.layer} layer.' if mode.operator else ""
    source = "Added by faultside" if mode.extension else '"Model or Harness?", arXiv:2607.28802'
    return [
        ("Meaning", mode.meaning),
        ("Fault side", f"{side}, on the {mode.edge} edge"),
        ("Example", mode.example),
        ("Evidence", mode.evidence),
        ("Repair", mode.repair + operator),
        ("Source", source + (f". Nearest MAST mode: {mode.mast}, {MAST[mode.mast]}." if mode.mast else ".")),
        ("Found by", _found_by(mode, detectors)),
    ]


def _found_by(mode: Mode, detectors: Sequence[Detector]) -> str:
    if not detectors:
        return "No rule. Only an LLM judge or a person can name it."
    rules = "The rules below" if len(detectors) > 1 else "The rule below"
    if mode.tier == "J":
        return f"{rules}, in a few of its forms. The others take an LLM judge."
    return f"{rules}."


def about_detector(detector: Detector) -> str:
    parts = [" ".join(detector.doc.split())]
    if needs := titles(needs_of(detector)):
        parts.append(f"Needs {', '.join(needs)}.")
    if detector.live:
        parts.append("Also fires while the run is going.")
    if detector.options:
        options = (f"`{name} = {json.dumps(value)}`" for name, value in _options(detector).items())
        parts.append(f"Options: {', '.join(options)}.")
    return " ".join(parts)


def _options(detector: Detector) -> Any:
    def plain(value: Any) -> Any:
        return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)

    return json.loads(json.dumps(dict(detector.options), default=plain))


def to_dict(mode: Mode, detectors: Sequence[Detector]) -> dict[str, Any]:
    names = ("edge", "fault_side", "meaning", "example", "evidence", "repair", "operator", "layer", "mast", "extension")
    return {
        "mode": mode.id,
        **{name: getattr(mode, name) for name in names},
        "detectors": [
            {
                "name": detector.name,
                "stability": detector.stability,
                "description": " ".join(detector.doc.split()),
                "needs": sorted(needs_of(detector)),
                "live": detector.live,
                "options": _options(detector),
            }
            for detector in detectors
        ],
    }


def page(detectors: Sequence[Detector] = BUILT_IN) -> str:
    own = {mode: [detector for detector in detectors if detector.mode == mode] for mode in MODES}
    counts = Counter(map(detection, own.values()))
    ends = list(dict.fromkeys(mode.far_end for mode in MODES.values()))
    modes = sorted(MODES.values(), key=lambda mode: ends.index(mode.far_end))
    lines = [
        _INTRODUCTION.format(stable=counts[_STABLE], preview=counts[_PREVIEW], judge=counts[_JUDGE], credit=CREDIT),
        "| Mode | Fault side | Found by |",
        "|---|---|---|",
        *(f"| [`{m.id}`](#{m.id.replace('.', '')}) | {m.fault_side} | {detection(own[m.id])} |" for m in modes),
    ]
    for edge, on_edge in groupby(modes, key=lambda mode: mode.edge):
        lines += ["", f"## {edge}"]
        for mode in on_edge:
            (_, meaning), *others = facts(mode, own[mode.id])
            lines += ["", f"### {mode.id}", "", meaning, "", *(f"- **{label}:** {text}" for label, text in others)]
            lines += [f"  - `{each.name}` ({each.stability}): {about_detector(each)}" for each in own[mode.id]]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
