"""The whole comparison. Its JSON is a public contract: fields may be added, never changed."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from faultside_classifier._core.wording import listed
from faultside_classifier._repair.compare.contrast import RULES, Contrast, contrast
from faultside_classifier._repair.compare.factorial import Cell, TwoByTwo, two_by_two
from faultside_classifier._repair.compare.gate import Gate, Repair, gate
from faultside_classifier._repair.compare.variants import Summary, Trial, Variant, group_variants, summarise


class CompareError(ValueError):
    """The runs cannot answer the question that was asked."""


@dataclass(slots=True, kw_only=True)
class Comparison:
    variants: dict[str, Summary]
    baseline: str | None = None
    against_baseline: dict[str, Contrast] = field(default_factory=dict)
    rules: list[str] = field(default_factory=list)
    two_by_two: TwoByTwo | None = None
    gate: Gate | None = None
    notes: list[str] = field(default_factory=list)


def compare(
    trials: Iterable[Trial],
    *,
    baseline: str | None = None,
    candidates: Iterable[str] = (),
    cells: Mapping[Cell, str | None] | None = None,
    repair: Repair | None = None,
) -> Comparison:
    """With `candidates` or `cells`, only those variants and the baseline are looked at."""
    variants = group_variants(trials)
    if not variants:
        raise CompareError("There are no runs to compare.")
    candidates = list(candidates)
    for name in (baseline, *candidates):
        if name is not None and name not in variants:
            raise CompareError(_not_found(name, variants))
    in_cells = [name for name in (cells or {}).values() if name is not None]
    notes = [_not_found(name, variants) for name in in_cells if name not in variants]
    if candidates or in_cells:
        variants = {name: variants[name] for name in (baseline, *candidates, *in_cells) if name and name in variants}

    result = Comparison(variants={name: summarise(variant) for name, variant in variants.items()}, notes=notes)
    if baseline is None:
        return result
    base = variants[baseline]
    result.baseline, result.rules = baseline, list(RULES)
    result.against_baseline = {name: contrast(base, other) for name, other in variants.items() if name != baseline}
    if not result.against_baseline:
        notes.append(f"There is no other variant to measure against {baseline!r}.")
    if cells:
        named = {cell: None if name is None else variants.get(name) for cell, name in cells.items()}
        result.two_by_two = two_by_two({"baseline": base, **named})
    if repair:
        if len(result.against_baseline) != 1:
            raise CompareError("--flaw checks one repair against the baseline; name it with --candidate.")
        [(name, against)] = result.against_baseline.items()
        result.gate = gate(repair, base, variants[name], against)
    return result


def _not_found(name: str, variants: Mapping[str, Variant]) -> str:
    if close := difflib.get_close_matches(name, variants, n=1):
        return f"No runs of {name!r} were found. Did you mean {close[0]!r}?"
    return f"No runs of {name!r} were found. There are runs of {listed(list(variants))}."
